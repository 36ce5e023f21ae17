package lineproto

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
)

// commitTime, as the time column, is the event's own time.
const commitTime = "ts_ms"

// columns maps a change event to a point.
type columns struct {
	// names holds the tags, then the fields, then the time if it is named.
	names        []string
	tags, fields int
	indexes      map[string]int
}

func readColumns(f fields.Reader) *columns {
	tags, values, at := f.Strings(fieldTagColumns), f.Strings(fieldFieldColumns), f.String(fieldTimeColumn)
	if len(values) == 0 {
		if len(tags) > 0 || at != "" {
			f.Check(fieldFieldColumns, errors.New("a point needs a field, so name at least one column"))
		}
		return nil
	}
	c := &columns{names: slices.Concat(tags, values), tags: len(tags), fields: len(values), indexes: map[string]int{}}
	if at != "" {
		c.names = append(c.names, at)
	}
	for index, name := range c.names {
		if _, twice := c.indexes[name]; twice {
			f.Check(fieldFieldColumns, fmt.Errorf("the column %q is named twice among the tag, field and time columns", name))
		}
		c.indexes[name] = index
	}
	return c
}

func (e *encoder) readChange(item *message.Item) (isPoint bool, err error) {
	event, err := item.ReadChange()
	if err != nil {
		return false, err
	}
	if event.Op == change.Delete || !event.Op.IsRow() {
		e.skips[event.Op.String()]++
		return false, nil
	}
	if err := e.fromRow(&event); err != nil {
		return false, err
	}
	if !slices.ContainsFunc(e.point.Fields, func(f point.Field) bool { return f.Kind != point.Null }) {
		e.skips["null_fields"]++
		return false, nil
	}
	return true, nil
}

func (e *encoder) fromRow(event *change.Event) (err error) {
	c, p := e.columns, &e.point
	// The named columns go first, in their order, and a missing one has no Key. The row follows.
	count := len(c.names)
	e.row, err = point.AppendMembers(append(e.row[:0], make([]point.Field, count)...), event.After)
	if err != nil {
		return failure.Rejectf("the change's after cannot be read: %w", err)
	}
	for _, column := range e.row[count:] {
		if index, named := c.indexes[column.Key]; named {
			e.row[index] = column
		}
	}
	p.Reset()
	p.Measurement = event.Table
	for i, v := range e.row[:count] {
		name, isField := c.names[i], i >= c.tags && i < c.tags+c.fields
		switch {
		case v.Key == "" && name == commitTime && i == c.tags+c.fields:
			p.Time = event.TimeMS * 1e6
		case v.Key == "" && (!isField || !event.Partial):
			return failure.Rejectf("the change of %s.%s has no column %q", event.Database, event.Table, name).
				WithFix("spell it as the table does, or keep this table from the output")
		case isField:
			p.Fields = append(p.Fields, v)
		case i < c.tags:
			p.Tags = append(p.Tags, point.Tag{Key: name, Value: v.Unescaped().Text})
		default:
			p.Time, err = e.times.Nanoseconds(v.Unescaped())
			if err != nil {
				return failure.Rejectf("the column %q: %w", name, err)
			}
		}
	}
	return nil
}

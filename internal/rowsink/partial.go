package rowsink

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// FixWholeRows is the cure for rows with columns left out.
const FixWholeRows = "have the source log whole rows (binlog_row_image=FULL, or REPLICA IDENTITY FULL)"

// errLeftOut marks a change that cannot be written for want of columns. The
// source logs every row that way, so it is no reject.
var errLeftOut = errors.New("the source left columns out of the row")

// lacksColumns looks closer than `partial`, which a short `before` sets too.
func lacksColumns(e *change.Event) bool {
	if !e.Partial || e.Shape == nil {
		return e.Partial
	}
	present := gjson.Parse(e.After).Map()
	return slices.ContainsFunc(e.Shape.Columns, func(column change.Column) bool { return !present[column.Name].Exists() })
}

// leavesOut reports whether the image lacks something that the piece reads. An
// expression with a fallback would otherwise give the wrong name, and no error.
func (i image) leavesOut(p *piece) bool {
	if !i.event.Partial {
		return i.row == "" && p.columns != nil
	}
	return p.readsKey && i.event.Key == "" || slices.ContainsFunc(p.columns, func(column string) bool {
		return column == wholeRow || !gjson.Get(i.row, column).Exists()
	})
}

// KnownAfter adds to a partial update the columns that only its old row has,
// since those did not change.
func KnownAfter(e *change.Event) string {
	if !e.Partial || e.Op != change.Update {
		return e.After
	}
	var members []string
	changed := gjson.Parse(e.After).Map()
	for name, value := range gjson.Parse(e.Before).ForEach {
		if !changed[name.Str].Exists() {
			members = append(members, name.Raw+":"+value.Raw)
		}
	}
	for name, value := range gjson.Parse(e.After).ForEach {
		members = append(members, name.Raw+":"+value.Raw)
	}
	return "{" + strings.Join(members, ",") + "}"
}

// planPartial adds what can rightly be done with a row that lacks columns.
func (s *Sink) planPartial(p *plan, write Write, e *change.Event, moved bool) error {
	var obstacle string
	switch {
	case s.layout.Patches == nil:
		s.skipPartial(p, e, "Their keys are deleted, not written")
		p.writes = append(p.writes, Write{Change: write.Change, Location: write.Location, Action: Delete})
		return nil
	case s.layout.Mapping != nil:
		obstacle = "the mapping needs all of them"
	case moved:
		obstacle = "it has moved away from the copy that has them"
	case e.Op != change.Update && s.onPartial == choiceStop:
		obstacle = "it is new, so no copy has them"
	case !s.layout.Patches(write.Change):
		obstacle = "the output cannot merge the others under a version"
	default:
		write.Action = Patch
		p.writes = append(p.writes, write)
		return nil
	}
	return fmt.Errorf("%w, and %s", errLeftOut, obstacle)
}

// leftOut stops at a change that failed with errLeftOut, or passes over it.
func (s *Sink) leftOut(p *plan, e *change.Event, cause error) error {
	if s.onPartial == choiceIgnore {
		s.skipPartial(p, e, "Those that cannot be written are passed over, as "+fieldOnPartial+" is "+choiceIgnore)
		return nil
	}
	return failure.Stopf("the %s of a row of %s cannot be written: %w", e.Op, tableOf(e), cause).
		WithFix("%s; get past the rows that it has logged already with %s: %s on the output, and then load the table again with `connect snapshot`",
			FixWholeRows, fieldOnPartial, choiceIgnore)
}

// skipPartial counts a row, and warns once for each table.
func (s *Sink) skipPartial(p *plan, e *change.Event, fate string) {
	p.skipped = append(p.skipped, "partial_row")
	warning := tableOf(e) + " with columns left out. " + fate
	if _, warned := s.warned.LoadOrStore(warning, true); !warned {
		s.log.Warnf("The source sends rows of %s; fix: %s", warning, FixWholeRows)
	}
}

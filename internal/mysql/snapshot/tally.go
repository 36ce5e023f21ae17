package snapshot

import (
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/server"
)

// tally holds the changes to a table during a search, as rows that come and go.
type tally struct {
	table   *Table
	changes []rowChange
	bytes   int
	batch   change.Batch
}

// rowChange adds one row, or takes one away.
type rowChange struct {
	// group is where its transaction starts.
	group binlog.Position
	// identity is empty if the row is not known.
	identity string
	row      image
	count    int
}

func (t *tally) add(group binlog.Position, c rows.Change) {
	if c.Rejected == nil && !c.Before.IsPartial() && !c.After.IsPartial() && t.bytes < maxWindowBytes {
		t.addRow(group, c.Before, -1)
		t.addRow(group, c.After, +1)
	} else if last := len(t.changes) - 1; last < 0 || t.changes[last].group != group || t.changes[last].identity != "" {
		t.changes = append(t.changes, rowChange{group: group})
	}
}

func (t *tally) addRow(group binlog.Position, row *change.Row, count int) {
	const changeBytes = 128
	if row == nil {
		return
	}
	t.batch.SetOrigin(change.Origin{})
	t.batch.AddRow(change.Snapshot, nil, row, 0)
	events := t.batch.Take()
	c := rowChange{group, string(t.table.appendIdentity(nil, &events, 0)), imageAfter(&events, 0), count}
	t.changes, t.bytes = append(t.changes, c), t.bytes+changeBytes+len(c.identity)+len(c.row.text)
}

// appendIdentity writes a text that is the same only for equal rows. It leaves out virtual
// columns, which a SELECT may work out differently from the session that wrote the row.
func (t *Table) appendIdentity(dst []byte, events *change.Batch, i int) []byte {
	isStored := func(column int) bool {
		return column >= len(t.definition.Columns) || !t.definition.Columns[column].Virtual
	}
	if t.inServerZone {
		column := 0
		for _, value := range members(string(events.After(i))) {
			if isStored(column) {
				dst = append(append(dst, value...), ',')
			}
			column++
		}
	} else {
		dst = append(dst, events.After(i)...)
	}
	_, jsonNulls := events.JSONNulls(i)
	for _, column := range jsonNulls {
		if isStored(column) {
			dst = change.AppendInt(append(dst, ' '), int64(column))
		}
	}
	return dst
}

// firstInDoubt is the first change that a view may not see. It sees all before floor. Only the
// transactions on this table are counted as unsure, which can only reach further back.
func (t *tally) firstInDoubt(floor int, bounds server.View) int {
	first := len(t.changes)
	for first > floor && t.changes[first-1].group.Compare(bounds.From) >= 0 {
		first--
	}
	for unsure := bounds.Unsure; first > floor && unsure > 0; unsure-- {
		for group := t.changes[first-1].group; first > floor && t.changes[first-1].group == group; {
			first--
		}
	}
	return first
}

func (t *tally) isKnownFrom(first int) bool {
	return !slices.ContainsFunc(t.changes[first:], func(c rowChange) bool { return c.identity == "" })
}

// inDoubt has the rows whose number a view does not tell, each with a count of 0.
func (t *tally) inDoubt(v *view) countedRows {
	doubted := countedRows{}
	for _, c := range t.changes[v.from:v.to] {
		doubted[c.identity] = &countedRow{row: c.row}
	}
	return doubted
}

func (t *tally) shareARow(a, b *view) bool {
	doubted := t.inDoubt(a)
	return slices.ContainsFunc(t.changes[b.from:b.to], func(c rowChange) bool { return doubted[c.identity] != nil })
}

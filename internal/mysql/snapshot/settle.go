package snapshot

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
)

// countedRows has rows by their identity.
type countedRows map[string]*countedRow

type countedRow struct {
	row   image
	count int
}

// finder returns a function that looks up the row of an event. That is nil for any other row.
func (c countedRows) finder(t *Table) func(events *change.Batch, i int) *countedRow {
	var identity []byte
	return func(events *change.Batch, i int) *countedRow {
		identity = t.appendIdentity(identity[:0], events, i)
		return c[string(identity)]
	}
}

// settle tells how many there are of each row that is in doubt in a view, at the stream's position.
func (s *search) settle(found, anchor *view) (countedRows, error) {
	doubted := s.tally.inDoubt(found)
	find := doubted.finder(s.table)
	counter := s.newRunWriter(s.table, nil, change.Origin{}, new(change.Batch), Output{Send: func(Run) error { return nil }})
	counter.leavesOut = func(events *change.Batch, i int) bool {
		if row := find(events, i); row != nil {
			row.count++
		}
		return true
	}
	if err := s.table.fit(anchor.conn); err != nil {
		return nil, err
	}
	if err := anchor.conn.Select(s.table.among(doubted), &spooler{runs: counter, hasRoom: func() bool { return true }}); err != nil {
		return nil, err
	}
	for _, c := range s.tally.changes[anchor.to:] {
		row := doubted[c.identity]
		if row == nil {
			continue
		}
		row.count += c.count
		if row.count < 0 { // the table has lost or changed a row that the binlog did not tell of
			return nil, ErrBusy
		}
	}
	return doubted, nil
}

// among selects at least these rows. It only spares the server sending the others, so it
// compares a few columns of the plainest kinds, or none.
func (t *Table) among(wanted countedRows) string {
	const maxColumns, maxBytes = 4, 64 << 10
	conditions := []string{"TRUE"}
	for i, c := range t.Shape.Columns {
		declared := &t.definition.Columns[i]
		isText := (c.Kind == change.KindChar || c.Kind == change.KindVarChar) && declared.Charset == "utf8mb4"
		if declared.Virtual || !isText && c.Kind != change.KindInteger || len(conditions) > maxColumns {
			continue
		}
		literals := map[string]bool{}
		for _, w := range wanted {
			if value := gjson.Get(w.row.text, gjson.Escape(c.Name)); value.Type != gjson.Null {
				literals[t.literal(i, value.Raw)] = true
			}
		}
		if list := strings.Join(slices.Collect(maps.Keys(literals)), ", "); list != "" && len(list) < maxBytes {
			conditions = append(conditions, "("+t.nameOf(i)+" IN ("+list+") OR "+t.nameOf(i)+" IS NULL)")
		}
	}
	// Some others come too, since a server that says nothing during a long scan would pass for dead.
	return t.all() + " WHERE " + strings.Join(conditions, " AND ") + " OR RAND() < 0.01"
}

// addCounted adds each row as often as it is counted.
func (w *runWriter) addCounted(counted countedRows) error {
	var row change.Row
	for _, identity := range slices.Sorted(maps.Keys(counted)) {
		_ = new(edit).apply(&row, w.decoder.table.Shape, counted[identity].row, nil) // no such row is rejected
		for range counted[identity].count {
			w.batch.AddRow(change.Snapshot, nil, &row, w.to.FirstRow+w.run.Rows)
			w.run.Rows++
			if err := w.flushIfFull(); err != nil {
				return err
			}
		}
	}
	return nil
}

package mysqlbinlog

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/snapshot"
)

const (
	// maxIncomplete is how many keys may wait to be read again before the whole table is.
	maxIncomplete  = 2000
	maxWindowBytes = 16 << 20
)

// window holds the changes to a table that a SELECT may or may not see. Applying
// all of them to a row gives its state at the window's end, whichever it saw.
type window struct {
	edits map[string]*edit // by key
	bytes int
	// spoiled is set if rows cannot be brought up to date, as after DDL.
	spoiled bool
}

type edit struct {
	// gone is set for a row that the stream has deleted, or inserted anew, and
	// incomplete if that insert left columns out.
	gone, incomplete bool
	// updates are the images that the stream has given the row, oldest first.
	updates  []string
	whole    bool
	rejected error
}

// piece is a run of rows, or with a reason one row that has no exact JSON.
type piece struct {
	change.Batch
	rejected error
}

type pieces []piece

func (all *pieces) add(batch *change.Batch, rejected error) {
	if batch.Len() > 0 {
		*all = append(*all, piece{batch.Take(), rejected})
	}
}

// observe sees each change to the table being read.
func (r *reader) observe(c rows.Change) {
	w := r.load.window
	if w == nil && (c.Op != change.Update || !c.After.IsPartial()) {
		return
	}
	events := &r.load.scratch
	events.SetOrigin(change.Origin{})
	events.AddRow(c.Op, c.Before, c.After, 0)
	defer events.Take()
	keyChanged := events.Len() == 2
	if keyChanged && c.After.IsPartial() {
		r.noteIncomplete(string(events.Key(1)))
	}
	for i := 0; w != nil && !w.spoiled && i < events.Len(); i++ {
		e := w.editOf(events.Key(i))
		if c.Op == change.Update && !keyChanged {
			w.update(e, string(events.After(i)), c)
		} else {
			e.gone, e.incomplete = true, e.incomplete || c.Op == change.Insert && c.After.IsPartial()
		}
		w.spoiled = w.bytes > maxWindowBytes
	}
}

func (w *window) editOf(key []byte) *edit {
	const editBytes = 128
	e := w.edits[string(key)]
	if e == nil {
		if e = (&edit{}); w.edits == nil {
			w.edits = map[string]*edit{}
		}
		w.edits[string(key)], w.bytes = e, w.bytes+editBytes+len(key)
	}
	return e
}

func (w *window) update(e *edit, after string, c rows.Change) {
	e.updates, w.bytes = append(e.updates, after), w.bytes+len(after)
	if whole := !c.After.IsPartial(); whole || c.Rejected != nil {
		e.whole, e.rejected = e.whole || whole, c.Rejected
	}
}

func (r *reader) noteIncomplete(key string) {
	r.editProgress(func(p *tableProgress) {
		if p.Incomplete = append(slices.Clip(p.Incomplete), key); len(p.Incomplete) > maxIncomplete {
			*p = tableProgress{Table: p.Table}
			r.load.spoil()
		}
	})
}

// settleRows brings rows up to date.
func (r *reader) settleRows(w *window, table *change.Table, selected pieces) (settled pieces) {
	if w.edits == nil {
		return selected
	}
	var edited, rejected change.Batch
	var row change.Row
	edited.SetOrigin(r.snapshotOrigin())
	rejected.SetOrigin(r.snapshotOrigin())
	for _, p := range selected {
		p.DropFunc(func(i int) bool {
			e := w.edits[string(p.Key(i))]
			if e != nil && e.incomplete {
				r.noteIncomplete(string(p.Key(i)))
			}
			if e == nil || e.gone {
				return e != nil
			}
			e.apply(&row, table, string(p.After(i)))
			if !e.whole && e.rejected == nil {
				e.rejected = p.rejected
			}
			if e.rejected == nil {
				edited.AddRow(change.Snapshot, nil, &row, p.Row(i))
			} else {
				rejected.AddRow(change.Snapshot, nil, &row, p.Row(i))
				settled.add(&rejected, e.rejected)
			}
			return true
		})
		if settled.add(&edited, nil); p.Len() > 0 {
			settled = append(settled, p)
		}
	}
	return settled
}

func (e *edit) apply(into *change.Row, table *change.Table, selected string) {
	values := maps.Collect(snapshot.Members(selected))
	for _, after := range e.updates {
		maps.Insert(values, snapshot.Members(after))
	}
	into.Reset(table)
	for i, column := range table.Columns {
		into.End(i, append(into.Begin(i), values[column.Name]...))
	}
}

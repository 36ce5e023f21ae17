package inputcanal

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/input_canal/rows"
	"github.com/sluice/sluice/input_canal/snapshot"
	"github.com/sluice/sluice/internal/change"
)

// maxIncomplete is how many keys may wait to be read again before the whole table is.
const maxIncomplete = 2000

// window holds the rows of one SELECT while the stream goes through the
// transactions that the SELECT may or may not have seen. Applying all of those
// to a row gives its state at the window's end, whichever it saw.
type window struct {
	pieces []piece
	rows   int
	bytes  int
	// edits has every key in pieces, once a change to the table has appeared.
	edits map[string]*edit
	// spoiled is set if the rows cannot be brought up to date, as after DDL.
	spoiled bool
}

// piece is a run of rows, or with a reason one row that has no exact JSON.
type piece struct {
	change.Batch
	rejected error
}

type edit struct {
	// gone is set for a row that the stream has deleted, or inserted anew.
	gone bool
	// values are the JSON of the columns that updates have set.
	values   map[string]string
	whole    bool
	rejected error
}

func (w *window) add(batch *change.Batch, rejected error) {
	if batch.Len() > 0 {
		w.rows, w.bytes = w.rows+batch.Len(), w.bytes+batch.TextSize()
		w.pieces = append(w.pieces, piece{batch.Take(), rejected})
	}
}

// editOf returns nil for a key that the window does not hold.
func (w *window) editOf(key []byte) *edit {
	if w.edits == nil {
		w.edits = make(map[string]*edit, w.rows)
		for p := range w.pieces {
			for i := range w.pieces[p].Len() {
				w.edits[string(w.pieces[p].Key(i))] = nil
			}
		}
	}
	e, held := w.edits[string(key)]
	if held && e == nil {
		e = &edit{values: map[string]string{}}
		w.edits[string(key)] = e
	}
	return e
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
	for i := range events.Len() {
		var e *edit
		if w != nil {
			e = w.editOf(events.Key(i))
		}
		isInsert := c.Op == change.Insert || i == 1
		if isInsert && c.After.IsPartial() && (keyChanged || e != nil) {
			r.noteIncomplete(string(events.Key(i)))
		}
		switch {
		case e == nil:
		case c.Op != change.Update || keyChanged:
			e.gone = true
		default:
			w.update(e, string(events.After(i)), c)
		}
	}
}

func (w *window) update(e *edit, after string, c rows.Change) {
	if len(e.values) == 0 {
		w.bytes += len(after)
	}
	maps.Insert(e.values, snapshot.Members(after))
	if whole := !c.After.IsPartial(); whole || c.Rejected != nil {
		e.whole, e.rejected = e.whole || whole, c.Rejected
	}
	w.spoiled = w.spoiled || w.bytes > 4*maxChunkBytes
}

func (r *reader) noteIncomplete(key string) {
	r.editProgress(func(p *tableProgress) {
		if p.Incomplete = append(slices.Clip(p.Incomplete), key); len(p.Incomplete) > maxIncomplete {
			*p = tableProgress{Table: p.Table}
			r.load.spoil()
		}
	})
}

// settle brings the rows up to date.
func (w *window) settle(table *change.Table, origin change.Origin) {
	if w.edits == nil {
		return
	}
	var edited, rejected change.Batch
	var row change.Row
	edited.SetOrigin(origin)
	rejected.SetOrigin(origin)
	var result window
	for _, p := range w.pieces {
		p.DropFunc(func(i int) bool {
			e := w.edits[string(p.Key(i))]
			if e == nil || e.gone {
				return e != nil
			}
			values := maps.Collect(snapshot.Members(string(p.After(i))))
			maps.Copy(values, e.values)
			row.Reset(table)
			for i, column := range table.Columns {
				row.End(i, append(row.Begin(i), values[column.Name]...))
			}
			if !e.whole && e.rejected == nil {
				e.rejected = p.rejected
			}
			if e.rejected == nil {
				edited.AddRow(change.Snapshot, nil, &row, p.Row(i))
			} else {
				rejected.AddRow(change.Snapshot, nil, &row, p.Row(i))
				result.add(&rejected, e.rejected)
			}
			return true
		})
		if result.add(&edited, nil); p.Len() > 0 {
			result.pieces = append(result.pieces, p)
		}
	}
	w.pieces = result.pieces
}

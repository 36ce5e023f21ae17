package snapshot

import (
	"maps"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/rows"
)

// Run is some rows of a read, as snapshot events.
type Run struct {
	Batch change.Batch
	// Rejected is empty, or one more row, which has no exact JSON for this Reason.
	Rejected change.Batch
	Reason   error
	// Rows counts those selected up to the key Last, with those that the stream has dealt with.
	Rows int
	Last Cursor
	// Incomplete are keys of rows to read again, which the stream gave without all their columns.
	Incomplete []string
}

// Output says where a read's rows go.
type Output struct {
	// FirstRow is the number in the first event's position.
	FirstRow int
	// A Run ends at MaxRows rows or MaxText bytes of JSON.
	MaxRows, MaxText int
	Send             func(Run) error
	// HasRoom reports whether one more Run could be sent without a wait. While it could not, the rows
	// of a pass, which cannot be resumed, go to SpillPath, so that its SELECT ends whatever the sink does.
	HasRoom   func() bool
	SpillPath string
}

// runWriter brings selected rows up to date, and gathers them into runs.
type runWriter struct {
	to      Output
	decoder *decoder
	edits   map[string]*edit
	origin  change.Origin
	batch   *change.Batch
	run     Run
}

func (r *Reader) newRunWriter(t *Table, to Output) *runWriter {
	at := r.Stream.Position()
	origin := change.Origin{TimeMS: time.Now().UnixMilli(), Position: change.NewPosition(at.File, at.Offset)}
	r.batch.Truncate(0)
	r.batch.SetOrigin(origin)
	w := &runWriter{to: to, edits: r.window.edits, origin: origin, batch: &r.batch}
	w.decoder = t.newDecoder(w.add)
	return w
}

func (w *runWriter) add(row *change.Row, rejected error) error {
	i, number := w.batch.Len(), w.to.FirstRow+w.run.Rows
	w.run.Rows++
	w.batch.AddRow(change.Snapshot, nil, row, number)
	switch e := w.edits[string(w.batch.Key(i))]; {
	case e == nil:
	case e.isGone:
		if e.isIncomplete {
			w.run.Incomplete = append(w.run.Incomplete, string(w.batch.Key(i)))
		}
		w.batch.Truncate(i)
		rejected = nil
	default:
		selected := string(w.batch.After(i))
		row = new(change.Row) // the decoder's own holds the key as selected
		rejected = e.apply(row, w.decoder.table.Shape, selected, rejected)
		w.batch.Truncate(i)
		w.batch.AddRow(change.Snapshot, nil, row, number)
	}
	if rejected != nil {
		w.batch.Truncate(i)
		w.run.Reason = rejected
		w.run.Rejected.SetOrigin(w.origin)
		w.run.Rejected.AddRow(change.Snapshot, nil, row, number)
	} else if w.batch.TextSize() < w.to.MaxText && w.run.Rows < w.to.MaxRows {
		return nil
	}
	return w.flush()
}

func (w *runWriter) flush() error {
	run := w.run
	if run.Rows == 0 {
		return nil
	}
	run.Batch, run.Last = w.batch.Take(), w.decoder.lastKey()
	w.run = Run{}
	w.to.FirstRow += run.Rows
	return w.to.Send(run)
}

const maxWindowBytes = 16 << 20

// window holds the changes to a table that a SELECT may or may not see. Applying
// all of them to a row gives its state at the window's end, whichever it saw.
type window struct {
	isOpen bool
	// isSpoiled is set if rows cannot be brought up to date, as after DDL.
	isSpoiled bool
	edits     map[string]*edit // by the JSON of the key
	bytes     int
}

// edit is what a window does to one row.
type edit struct {
	// isGone is set for a row that the stream has deleted, or inserted anew, and
	// isIncomplete if that insert left columns out.
	isGone, isIncomplete bool
	// updates are the images that the stream has given the row, oldest first.
	updates []string
	// isWhole is set once an update has replaced every column.
	isWhole  bool
	rejected error
}

// add takes a change, of which events holds the one or two messages.
func (w *window) add(c rows.Change, events *change.Batch) {
	const editBytes = 128
	for i := range events.Len() {
		key := events.Key(i)
		e := w.edits[string(key)]
		if e == nil {
			e = &edit{}
			w.edits[string(key)] = e
			w.bytes += editBytes + len(key)
		}
		if events.Op(i) != change.Update {
			e.isGone, e.isIncomplete = true, e.isIncomplete || c.Op == change.Insert && c.After.IsPartial()
			continue
		}
		e.updates = append(e.updates, string(events.After(i)))
		w.bytes += len(events.After(i))
		if isWhole := !c.After.IsPartial(); isWhole || c.Rejected != nil {
			e.isWhole, e.rejected = e.isWhole || isWhole, c.Rejected
		}
	}
	w.isSpoiled = w.bytes > maxWindowBytes
}

// apply brings a selected row up to date. It returns why that has no exact JSON, if it has none.
func (e *edit) apply(row *change.Row, table *change.Table, selected string, rejected error) error {
	values := maps.Collect(members(selected))
	for _, after := range e.updates {
		maps.Insert(values, members(after))
	}
	row.Reset(table)
	for i, column := range table.Columns {
		row.End(i, append(row.Begin(i), values[column.Name]...))
	}
	if e.isWhole || e.rejected != nil {
		return e.rejected
	}
	return rejected
}

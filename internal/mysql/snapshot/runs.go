package snapshot

import (
	"time"

	"github.com/sluice/sluice/internal/change"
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
	// IsReread is set for the rows of such keys, which are not the table's next.
	IsReread bool
}

// Output says where a read's rows go.
type Output struct {
	// FirstRow is the number in the first event's position.
	FirstRow int
	Send     func(Run) error
}

// runWriter brings selected rows up to date, and gathers them into runs.
type runWriter struct {
	to Output
	// A Run ends at maxRows rows or maxText bytes of JSON.
	maxRows, maxText int
	decoder          *decoder
	edits            map[string]*edit
	origin           change.Origin
	batch            *change.Batch
	run              Run
}

// origin is that of rows which are sent now.
func (r *Reader) origin() change.Origin {
	at := r.stream.Position()
	return change.Origin{TimeMS: time.Now().UnixMilli(), Position: change.NewPosition(at.File, at.Offset)}
}

func (s *shared) newRunWriter(t *Table, edits map[string]*edit, origin change.Origin, batch *change.Batch, to Output) *runWriter {
	batch.Truncate(0)
	batch.SetOrigin(origin)
	w := &runWriter{to: to, maxRows: s.limits.ChunkRows, maxText: s.limits.RunText, edits: edits, origin: origin, batch: batch, decoder: t.newDecoder()}
	w.decoder.emit = w.add
	return w
}

func (w *runWriter) add(row *change.Row, rejected error) error {
	i, number := w.batch.Len(), w.to.FirstRow+w.run.Rows
	w.run.Rows++
	w.batch.AddRow(change.Snapshot, nil, row, number)
	var e *edit
	if len(w.edits) > 0 {
		e = w.edits[string(w.batch.Key(i))]
	}
	switch {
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
	} else if w.batch.TextSize() < w.maxText && w.run.Rows < w.maxRows {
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

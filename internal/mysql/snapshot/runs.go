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
	// leavesOut, if set, is shown each row that has an exact JSON.
	leavesOut func(events *change.Batch, i int) bool
}

// origin is that of rows which are sent now.
func (r *Reader) origin() change.Origin {
	at := r.stream.Position()
	return change.Origin{TimeMS: time.Now().UnixMilli(), Position: change.NewPosition(at.File, at.Offset)}
}

func (s *shared) newRunWriter(t *Table, edits map[string]*edit, origin change.Origin, batch *change.Batch, to Output) *runWriter {
	batch.Truncate(0)
	batch.SetOrigin(origin)
	return &runWriter{to: to, maxRows: s.limits.ChunkRows, maxText: s.limits.RunText, edits: edits, origin: origin, batch: batch, decoder: t.newDecoder()}
}

func (w *runWriter) setOrigin(origin change.Origin) {
	w.origin = origin
	w.batch.SetOrigin(origin)
}

func (w *runWriter) add(data []byte) error {
	d, i, number := w.decoder, w.batch.Len(), w.to.FirstRow+w.run.Rows
	d.row = data
	w.batch.AddSnapshot(d.table.Shape, d, number)
	if d.isMisfit {
		return errMisfit
	}
	if len(d.jsonNulls) > 0 {
		w.batch.SetJSONNulls(nil, d.jsonNulls)
	}
	if w.leavesOut != nil && d.rejected == nil && w.leavesOut(w.batch, i) {
		w.batch.Truncate(i)
		return nil
	}
	w.run.Rows++
	if len(w.edits) > 0 || d.rejected != nil {
		w.amend(i, number)
	}
	return w.flushIfFull()
}

func (w *runWriter) flushIfFull() error {
	if w.run.Reason == nil && w.batch.TextSize() < w.maxText && w.run.Rows < w.maxRows {
		return nil
	}
	return w.flush()
}

// amend brings event i, the last, up to date, and moves it out of the batch if it has no exact JSON.
func (w *runWriter) amend(i, number int) {
	e, rejected := w.edits[string(w.batch.Key(i))], w.decoder.rejected
	switch {
	case e == nil && rejected == nil:
		return
	case e == nil:
		e = &edit{}
	case e.isGone:
		if e.isIncomplete {
			w.run.Incomplete = append(w.run.Incomplete, string(w.batch.Key(i)))
		}
		w.batch.Truncate(i)
		return
	}
	var row change.Row
	w.run.Reason = e.apply(&row, w.decoder.table.Shape, imageAfter(w.batch, i), rejected)
	w.batch.Truncate(i)
	to := w.batch
	if w.run.Reason != nil {
		to = &w.run.Rejected
		to.SetOrigin(w.origin)
	}
	to.AddRow(change.Snapshot, nil, &row, number)
}

func (w *runWriter) flush() (err error) {
	run := w.run
	if run.Rows == 0 {
		return nil
	}
	if w.decoder.table.InChunks() {
		run.Last, err = w.decoder.keyOf(w.decoder.row)
		if err != nil {
			return err
		}
	}
	run.Batch = w.batch.Take()
	w.run = Run{}
	w.to.FirstRow += run.Rows
	return w.to.Send(run)
}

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

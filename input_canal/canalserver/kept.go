package canalserver

import (
	"cmp"
	"context"
	"slices"
	"sort"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/plugin"
)

// Canal has its own cursor, and sends again what it was not told of in time. So the
// position that an output keeps only says which of those changes to pass over.

// cursor is a place among canal's changes. Later releases must read it.
type cursor struct {
	// Position is that of an entry, and Changes counts those that it has given so far.
	binlog.Position
	Changes int `json:"changes"`
	// TimeMS is the latest time of any entry so far.
	TimeMS        int64 `json:"time_ms"`
	InTransaction bool  `json:"in_transaction,omitempty"`
	// Dropped are the later rollbacks of XA transactions whose rows were never passed on.
	Dropped []binlog.Position `json:"dropped,omitempty"`
}

// mark says that a chunk's change at an index comes right after a cursor.
type mark struct {
	index int
	cursor
}

var (
	_ plugin.Resumer       = (*source)(nil)
	_ plugin.Transactional = (*chunk)(nil)
)

func (s *source) KeepIn(kept *checkpoint.Kept) { s.keptIn = kept }

func (*source) Rereads() bool { return false }

func (c *chunk) EndsInTransaction() bool { return c.endsInTransaction }

// after is the cursor after the first n changes, of which there must be one.
func (c *chunk) after(n int) cursor {
	m := c.marks[sort.Search(len(c.marks), func(i int) bool { return c.marks[i].index >= n })-1]
	m.Changes += n - m.index
	m.InTransaction = m.InTransaction && !c.IsLastOfTransaction(n-1)
	return m.cursor
}

// follow moves the cursor over the first n of a chunk's changes.
func (at *cursor) follow(c *chunk, n int) {
	if n > 0 {
		*at = c.after(n)
	}
	if n == c.Len() {
		at.InTransaction = c.endsInTransaction
	}
}

func (s *source) StoreAfter(ctx context.Context, runs plugin.Runs, store checkpoint.Store) error {
	at := s.committed
	for _, run := range runs {
		if c, ok := run.Chunk.(*chunk); ok {
			at.follow(c, run.First+run.Count)
		}
	}
	return checkpoint.Save(ctx, store, checkpoint.Position, inputName, at)
}

// openLane goes on from the position that an output keeps, if one does.
func (s *source) openLane(ctx context.Context, in *plugin.Input) error {
	if s.keptIn == nil {
		s.lane = in.NewLane(s.lease)
		return nil
	}
	book, err := s.keptIn.Open(ctx, nil)
	if err != nil {
		return err
	}
	stored, err := checkpoint.Load[cursor](ctx, book, checkpoint.Position, inputName)
	if err != nil {
		_ = book.Close() // it cannot fail
		return err
	}
	s.committed = *cmp.Or(stored, &cursor{})
	s.book, s.queued, s.lane = book, new(s.committed), in.NewCommitter(s, book).NewLane(s.lease)
	return nil
}

// repeats passes over the changes of one connection that the lane has had already. A nil one passes over nothing.
type repeats struct {
	// queued is after the last change that the lane was given, on any connection.
	queued *cursor
	// until is where the repeats end, and isOver is set from there on.
	until             cursor
	isOver, hasPassed bool
	// at is after the last change that was decoded.
	at cursor
}

func newRepeats(queued *cursor) *repeats {
	if queued == nil {
		return nil
	}
	return &repeats{queued: queued, until: *queued, at: *queued, isOver: queued.File == ""}
}

// see takes each entry. If it has changes, they are counted from then on.
func (r *repeats) see(file string, e *entry, hasChanges bool) error {
	here := binlog.Position{File: file, Offset: e.offset}
	wasAtEnd := r.at.Position == r.until.Position
	if hasChanges {
		dropped := slices.DeleteFunc(slices.Clone(r.at.Dropped), func(p binlog.Position) bool { return p.Compare(here) < 0 })
		r.at = cursor{Position: here, TimeMS: max(r.at.TimeMS, e.timeMS), Dropped: dropped}
	}
	switch {
	case r.isOver:
	// After a failover of MySQL the offsets may fall, but not the times.
	case here.Compare(r.until.Position) <= 0 && (e.timeMS <= r.until.TimeMS || !hasChanges):
		r.hasPassed = r.hasPassed || hasChanges
	case r.hasPassed && !wasAtEnd:
		return failure.Stopf("canal has gone past %v, the last change that the output has, without sending it. It seems to read "+
			"another MySQL server now, so some of what was passed over as a repeat may have been new", r.until.Position).
			WithFix("move canal's cursor to a time before that switch, and give the output a new id; its tables need keys for that")
	default:
		r.isOver = true
	}
	return nil
}

// isBehind reports whether the lane has had all changes so far, and so many more.
func (r *repeats) isBehind(more int) bool {
	return r != nil && !r.isOver && (r.at.Position != r.until.Position || r.at.Changes+more <= r.until.Changes)
}

// keep takes the changes that the decoder has added to c from an index on, or drops them as repeats.
func (r *repeats) keep(c *chunk, from int, inTransaction bool) {
	if r == nil || c.Len() == from {
		return
	}
	before := r.at
	before.InTransaction = inTransaction
	r.at.Changes += c.Len() - from
	if r.isBehind(0) {
		c.Truncate(from)
	} else if len(c.marks) == 0 || c.marks[len(c.marks)-1].Position != before.Position {
		c.marks = append(c.marks, mark{from, before})
	}
}

func positionOf(e *entry) binlog.Position {
	return binlog.Position{File: validText(e.file), Offset: e.offset}
}

// isPast reports whether the lane had a change from e, or from after it, before this connection.
func (r *repeats) isPast(e *entry) bool {
	return r != nil && !r.isOver && positionOf(e).Compare(r.until.Position) <= 0 && e.timeMS <= r.until.TimeMS
}

// hasFinished is isPast, with no more changes to come from e.
func (r *repeats) hasFinished(e *entry) bool {
	return r.isPast(e) && (positionOf(e) != r.until.Position || !r.until.InTransaction)
}

// drop notes a rollback that has come in time. Changes from before it may be committed
// first, and a later connection could then not tell whether there are rows to undo.
func (r *repeats) drop(rollback cursor) {
	if r != nil && !slices.Contains(r.at.Dropped, rollback.Position) {
		r.at.Dropped = append(slices.Clip(r.at.Dropped), rollback.Position)
		r.at.TimeMS = max(r.at.TimeMS, rollback.TimeMS)
	}
}

// hasDropped reports whether drop was told of a rollback before this connection.
func (r *repeats) hasDropped(rollback *entry) bool {
	return r != nil && slices.Contains(r.until.Dropped, positionOf(rollback))
}

// isOpen tells whether the lane's last change is in an open transaction, given whether the decoder is in one.
func (r *repeats) isOpen(inTransaction bool) bool {
	if r != nil && !r.isOver {
		return r.until.InTransaction
	}
	return inTransaction
}

func (c *chunk) takeMarks() []mark {
	marks := slices.Clone(c.marks)
	c.marks = c.marks[:0]
	return marks
}

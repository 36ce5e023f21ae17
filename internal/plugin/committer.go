package plugin

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/standby"
)

// idleCommits spaces out those that only move the position. Where the source's server is
// the sink's too, each of them moves it again.
const idleCommits = time.Second

// finishTimeout keeps a sink that hangs from holding up a shutdown.
const finishTimeout = 2 * time.Second

// Committer commits what one lane has delivered to a Keeper, with the position after it.
type Committer struct {
	in     *Input
	source Resumer
	book   *checkpoint.Book

	// state is what the last commit has left.
	state openness
	// forgetsOpen is set until the sink has dropped what an earlier lane left open.
	forgetsOpen bool
	// isSound is set unless the book may be ahead of what the sink has been sent.
	isSound     bool
	committedAt time.Time
	// halt is a stop that waits for the transactions before it.
	halt *checkpoint.Halt
	// ends are those of the next commits, where the ledger overlaps them.
	ends []int64
}

var _ lane.Committer[message.Chunk] = (*Committer)(nil)

// NewCommitter is for a book that has just been taken.
func (in *Input) NewCommitter(source Resumer, book *checkpoint.Book) *Committer {
	c := &Committer{in: in, source: source, book: book, state: open, isSound: true}
	if source.Rereads() {
		c.Restart()
	}
	return c
}

// NewLane is Input's, with commits.
func (c *Committer) NewLane(lease *standby.Lease) *Lane {
	if c.in.settings.lane.Lanes > 1 {
		c.in.log.Warnf("Not using %s: the output commits whole transactions in their order", safety.FieldLanes)
	}
	c.ends = nil
	return c.in.lanes.StartCommitting(cmp.Or(lease, c.in.term.Load().lease), c)
}

// Rewind implements lane.Holder.
func (c *Committer) Rewind(first int64) { c.book.Ledger.Rewind(first) }

// Restart tells that the source will send the open transaction again from its start. Nothing may be queued.
func (c *Committer) Restart() { c.state, c.forgetsOpen = closed, true }

// Begin stores the position at which the source starts. Nothing may be queued.
func (c *Committer) Begin(ctx context.Context) error {
	if err := c.source.StoreAfter(ctx, nil, c.book); err != nil {
		return err
	}
	return c.flush(ctx)
}

// Finish stores a position that has moved with no message since the last commit. The lane must have ended.
func (c *Committer) Finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, finishTimeout)
	defer cancel()
	_ = c.flush(ctx) // without it, the next start only reads more that has no change
}

func (c *Committer) flush(ctx context.Context) error {
	if !c.isSound || c.book.IsCurrent() {
		return nil
	}
	return c.book.Commit(ctx, &checkpoint.Commit{})
}

// Commit implements lane.Committer.
func (c *Committer) Commit(ctx context.Context, first int64, runs Runs) (Runs, error) {
	// A retry must end where the first try did, which may have gone through.
	if c.isSound {
		c.ends = planEnds(first, runs, c.state, c.ends, c.book.Ledger.Overlap())
	}
	for {
		limit, ahead := int64(noLimit), []int64(nil)
		if c.halt != nil {
			limit = c.halt.Number
		} else if len(c.ends) > 0 {
			limit, ahead = c.ends[0], c.ends[1:]
		}
		step := planCommit(first, runs, limit, c.state)
		step.Ahead = ahead
		if c.halt != nil && (!step.IsWhole || step.End == first && c.state == closed) {
			return nil, c.halt
		}
		if len(step.runs) == 0 {
			return nil, nil
		}
		err := c.commit(ctx, first, step)
		if halt, ok := errors.AsType[*checkpoint.Halt](err); ok && halt.Number < limit {
			c.halt = halt
		} else if err != nil {
			return nil, err
		} else {
			c.ends = ahead
			return step.runs, nil
		}
	}
}

func (c *Committer) commit(ctx context.Context, first int64, step commitPlan) error {
	c.isSound = false
	if step.IsWhole || !c.source.Rereads() {
		if err := c.source.StoreAfter(ctx, step.runs, c.book); err != nil {
			return err
		}
	}
	if c.isDue(step) {
		step.ForgetsOpen = c.forgetsOpen
		step.SetAside = func(ctx context.Context, rejected checkpoint.Rejected, inRow int) error {
			return c.in.lanes.SetAside(ctx, letterOf(rejected, first, step.runs), inRow)
		}
		if err := c.book.Commit(ctx, &step.Commit); err != nil {
			return err
		}
		c.forgetsOpen, c.committedAt = false, time.Now()
		c.state = step.leaves
	} else if c.state != closed {
		c.state = step.leaves
	}
	c.isSound = true
	return nil
}

// isDue is false for a commit that would only move the position, and can be left to a later one.
func (c *Committer) isDue(step commitPlan) bool {
	if c.book.Ledger.Holds(step.End) || len(step.Loads) > 0 || step.IsWhole && c.state != closed {
		return true
	}
	// A source that cannot read again must not hear of a transaction's start before the sink does.
	isUrgent := !c.source.Rereads() && slices.ContainsFunc(step.runs, func(run lane.Run[message.Chunk]) bool {
		chunk, ok := run.Chunk.(Transactional)
		return ok && chunk.EndsInTransaction()
	})
	return !c.book.IsCurrent() && (isUrgent || time.Since(c.committedAt) >= idleCommits)
}

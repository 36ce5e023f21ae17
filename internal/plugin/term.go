package plugin

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// Exclusive is a Source that only one process may run. If its checkpoint is in
// a cache with leases, it runs only while this process leads. When the lease is
// lost it is closed, with a context that has ended, and the next term gets a
// newly built one.
type Exclusive interface {
	Checkpoint() checkpoint.Config
}

// Elector is an Exclusive source whose own system can choose the process that leads.
type Elector interface {
	// Candidate is nil if the choice is left to the checkpoint.
	Candidate() standby.Candidate
}

// term is one source, from when it is built until it is closed.
type term struct {
	source Source
	// won and its lease are nil until this process leads, and where there are no leases.
	won   standby.Term
	lease *standby.Lease
}

// Term is the one that the running source leads in, or nil where there are no leases.
func (in *Input) Term() standby.Term { return in.term.Load().won }

// close has the source store its position, and then hands the lease over.
func (t *term) close() error {
	if t.source == nil {
		return nil
	}
	ctx, cancel := t.lease.Bind(context.Background())
	defer cancel(nil)
	ctx, stop := context.WithTimeout(ctx, closeTimeout)
	defer stop()
	err := t.source.Close(ctx)
	if t.won == nil {
		return err
	}
	if t.lease.Err() != nil {
		err = nil // the next leader repeats what was not stored
	}
	return errors.Join(err, t.won.Close())
}

// serve runs the source to its end.
func (in *Input) serve() error {
	if err := in.stream.Await(in.reading, &in.pipeline.sender); err != nil {
		return err
	}
	first := in.term.Load()
	in.introduce(first.source)
	if elector, ok := first.source.(Elector); ok && elector.Candidate() != nil {
		return standby.Run(in.reading, elector.Candidate(), &contender{Input: in})
	}
	if exclusive, ok := first.source.(Exclusive); ok {
		switch candidate, err := exclusive.Checkpoint().Candidate(in.reading); {
		case err != nil:
			return err
		case candidate != nil:
			return standby.Run(in.reading, candidate, &contender{Input: in})
		}
	}
	return in.serveTerm(first)
}

// contender is an input with an Exclusive source, as an election sees it.
type contender struct {
	*Input
	// mayStandBy is set once there is something to take over. Until the leader has stored
	// a position a change could still be missed, so the input does not count as ready.
	mayStandBy bool
	lastCause  string
}

var _ standby.Process = (*contender)(nil)

func (c *contender) Waiting(ctx context.Context, cause error) error {
	source, isInUse := c.term.Load().source, errors.Is(cause, standby.ErrInUse)
	_, hasPosition := source.(Positioned)
	if isInUse && !c.mayStandBy && (hasPosition || !errors.Is(cause, standby.ErrNoLeader)) {
		isStored, err := source.(Exclusive).Checkpoint().Watch(ctx)
		if failure.ClassOf(err) == failure.Stop {
			return err
		}
		c.mayStandBy = isStored
	}
	switch {
	case !isInUse:
		c.health.Disconnected(cause)
	case c.mayStandBy:
		c.health.StandBy()
	default:
		c.health.Disconnected(fmt.Errorf("no position is stored yet: %w", cause))
	}
	switch {
	case cause.Error() == c.lastCause:
	case isInUse:
		c.log.Infof("Standing by: %v", cause)
	default:
		c.Retrying("Asking for the lease", cause)
	}
	c.lastCause = cause.Error()
	return nil
}

func (c *contender) Lead(won standby.Term) error {
	t := &term{source: c.term.Load().source, won: won, lease: won.Lease()}
	if store, ok := won.(checkpoint.Store); ok {
		t.source.(Exclusive).Checkpoint().Lend(store)
	}
	c.term.Store(t)
	c.mayStandBy, c.lastCause = false, ""
	c.health.Recovered()
	c.log.Infof("Leading, with token %d", won.Token())
	return c.serveTerm(t)
}

// StepDown waits for the batch in flight, which must not overtake a later term's.
func (c *contender) StepDown(cause error) error {
	c.log.Warnf("No longer leading: %v", cause)
	c.health.Deposed(cause)
	if err := c.lanes.Close(c.reading); err != nil {
		return err
	}
	if err := c.term.Swap(&term{}).close(); err != nil {
		return err
	}
	source, err := c.rebuild()
	if err != nil {
		return failure.Stopf("preparing to lead again: %w", err)
	}
	c.introduce(source)
	c.term.Store(&term{source: source})
	return nil
}

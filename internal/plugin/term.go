package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// Exclusive is a Source that only one process may run. If its checkpoint is in
// a cache with leases, it runs only while this process leads. When the lease is
// lost it is closed, with a context that has ended, and the next term gets a
// newly built one.
type Exclusive interface {
	Checkpoint() checkpoint.Config
}

// Elector is an Exclusive source whose own system can choose the process that leads.
// The lease is lent to its checkpoint, as a cache's is.
type Elector interface {
	// Candidate is nil if the choice is left to the checkpoint.
	Candidate() checkpoint.Candidate
}

// term is one source, from when it is built until it is closed.
type term struct {
	source Source
	// lease is nil until this process leads, and where there are no leases.
	lease checkpoint.Lease
}

// deposed is not nil once another process may be leading.
func (t *term) deposed() error {
	if t == nil || t.lease == nil {
		return nil
	}
	return t.lease.Err()
}

// within returns a context that also ends with the lease.
func (t *term) within(parent context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(parent)
	if t.lease == nil {
		return ctx, cancel
	}
	unhook := context.AfterFunc(t.lease.Context(), cancel)
	return ctx, func() {
		unhook()
		cancel()
	}
}

// close has the source store its position, and then hands the lease over.
func (t *term) close() error {
	if t.source == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	ctx, leave := t.within(ctx)
	defer leave()
	if t.deposed() != nil {
		leave()
	}
	err := t.source.Close(ctx)
	if t.lease == nil {
		return err
	}
	if t.deposed() != nil {
		err = nil // the next leader repeats what was not stored
	}
	return errors.Join(err, t.lease.Close())
}

// serve runs the source to its end, in as many terms as that takes.
func (in *Input) serve() error {
	if err := in.stream.Await(in.reading, &in.pipeline.sender); err != nil {
		return err
	}
	in.introduce(in.term.Load().source)
	candidate, err := in.candidate()
	if err != nil {
		return err
	}
	if candidate == nil {
		return in.serveTerm(in.term.Load())
	}
	for {
		t, err := in.awaitLead(candidate)
		if err != nil {
			return err
		}
		err = in.serveTerm(t)
		lost := t.deposed()
		if lost == nil || in.reading.Err() != nil {
			return err
		}
		in.log.Warnf("No longer leading: %v", lost)
		in.health.Deposed(lost)
		if err := in.stepDown(t); err != nil {
			return err
		}
	}
}

func (in *Input) candidate() (checkpoint.Candidate, error) {
	if elector, ok := in.term.Load().source.(Elector); ok && elector.Candidate() != nil {
		return elector.Candidate(), nil
	}
	if exclusive, ok := in.term.Load().source.(Exclusive); ok {
		return exclusive.Checkpoint().Candidate(in.reading)
	}
	return nil, nil
}

// awaitLead counts as a standby, which is ready, only once there is something to take
// over. Until the leader has stored a position, a change could still be missed.
func (in *Input) awaitLead(candidate checkpoint.Candidate) (*term, error) {
	ctx, refuse := context.WithCancelCause(in.reading)
	defer refuse(nil)
	source, last, mayStandBy := in.term.Load().source, "", false
	_, hasPosition := source.(Positioned)
	lease, err := candidate.Await(ctx, func(cause error) {
		isWaiting := errors.Is(cause, checkpoint.ErrInUse)
		if isWaiting && !mayStandBy && (hasPosition || !errors.Is(cause, checkpoint.ErrNoLeader)) {
			var err error
			if mayStandBy, err = source.(Exclusive).Checkpoint().Watch(ctx); failure.ClassOf(err) == failure.Stop {
				refuse(err)
				return
			}
		}
		switch {
		case !isWaiting:
			in.health.Disconnected(cause)
		case mayStandBy:
			in.health.StandBy()
		default:
			in.health.Disconnected(fmt.Errorf("no position is stored yet: %w", cause))
		}
		switch {
		case cause.Error() == last:
		case isWaiting:
			in.log.Infof("Standing by: %v", cause)
		default:
			in.Retrying("Asking for the lease", cause)
		}
		last = cause.Error()
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	t := &term{source: source, lease: lease}
	t.source.(Exclusive).Checkpoint().Lend(lease)
	in.term.Store(t)
	in.health.Recovered()
	in.log.Infof("Leading, with token %d", lease.Token())
	return t, nil
}

// stepDown waits for the batch in flight, which must not overtake a later term's.
func (in *Input) stepDown(t *term) error {
	if err := in.lanes.Close(in.reading); err != nil {
		return err
	}
	in.term.Store(&term{})
	if err := t.close(); err != nil {
		return err
	}
	source, err := in.rebuild()
	if err != nil {
		return failure.Stopf("preparing to lead again: %w", err)
	}
	in.introduce(source)
	in.term.Store(&term{source: source})
	return nil
}

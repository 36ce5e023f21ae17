package gate

import (
	"cmp"
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

// ErrUnbuilt means that a later component of the stream was refused, or failed to build.
var ErrUnbuilt = errors.New("the stream could not be built")

// Join adds the input that is being built with res to its stream, which calls abort if it
// cannot be finished. A resource joins the stream that first names it. If none has, the
// result is nil.
func Join(res *service.Resources, input *message.Sender, abort func()) *Stream {
	s := cmp.Or(StreamOf(res), processOf(res).underConstruction())
	if s != nil {
		input.Enter(s)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inputs[input] = abort
	}
	return s
}

// Leave undoes Join.
func (s *Stream) Leave(input *message.Sender) {
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.inputs, input)
}

// HasOurInput reports whether res's component is in a stream with an input of Sluice's.
// It relies on Benthos building a stream's input first.
func HasOurInput(res *service.Resources) bool {
	s := StreamOf(res)
	if s == nil {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inputs) > 0 || len(s.versionedPlan().plan.Sources) > 0
}

// Await holds an input back until the stream is built, and so has its whole plan.
func (s *Stream) Await(ctx context.Context, input *message.Sender) error {
	if s == nil {
		return nil
	}
	select {
	case <-s.built:
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.isGone.Load() {
		return ErrUnbuilt
	}
	if !input.AllowsUnsafe {
		s.announce()
	}
	return nil
}

var _ message.Stream = (*Stream)(nil)

// Policy implements message.Stream.
func (s *Stream) Policy() (policy lane.Policy, ok bool) {
	if s.isGone.Load() {
		return policy, false
	}
	plan := s.Plan()
	policy = lane.Policy{OneAtATime: plan.OneAtATime, InFlight: plan.InFlight(), IsBulk: plan.IsBulk, Linger: plan.Linger}
	if s.swells.Load() {
		policy = forSwollen(policy, plan)
	} else if s.isLean.Load() {
		policy.WindowBytes = leanWindowBytes
	}
	return policy, true
}

// letIn fails the ticket of a batch that the stream's plan does not allow. Its input
// may not have known that plan: it can be a resource, or on the other side of inproc.
func (s *Stream) letIn(ctx context.Context, a *message.Attempt) {
	if s == nil || a.Sender == nil {
		return
	}
	if err := s.Await(ctx, a.Sender); err != nil {
		a.Fail(failure.Retryf("%w", err), lane.NoSuspect, nil)
		return
	}
	a.Sender.Enter(s)
	switch plan := s.Plan(); {
	case a.IsLenient():
	case len(plan.Refusals) > 0:
		a.Fail(plan.Refusals[0], lane.NoSuspect, nil)
	case plan.OneAtATime && a.Count > 1:
		a.Fail(lane.ErrTooMany, lane.NoSuspect, nil)
	}
}

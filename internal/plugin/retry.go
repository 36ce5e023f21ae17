package plugin

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/status"
)

// Persist retries work in place, for a component whose retry has to be the very
// same request. first is the first message that the work is about.
func Persist(ctx context.Context, res *service.Resources, first *service.Message, work func() error) error {
	if a := message.AttemptOf(first); a != nil {
		return a.Persist(ctx, message.StampOf(first).Position, work)
	}
	err := work()
	if err == nil {
		return nil
	}
	return (&runner{res: res}).persist(ctx, err, work)
}

// runner runs the work of a processor or an output. Behind a stock input there is no
// lane to act on a failure. A retry then blocks here, and any other failure is a stop.
type runner struct {
	res    *service.Resources
	health status.Component
	// stopped keeps out later batches, since a stock input goes on reading after a nack.
	stopped atomic.Pointer[error]
}

// run reports whether the batch has a ticket to take a failure to its lane.
func (r *runner) run(ctx context.Context, batch service.MessageBatch, work func() error) (hasTicket bool, err error) {
	if cause := r.stopped.Load(); cause != nil {
		return gate.Fail(batch, &failure.Error{Class: failure.Stop, Err: *cause}), *cause
	}
	err = work()
	if err == nil || gate.Fail(batch, err) {
		return true, err
	}
	err = r.persist(ctx, err, work)
	if failure.ClassOf(err) != failure.Retry && r.stopped.CompareAndSwap(nil, new(err)) {
		r.health.Stopped(err)
		status.Watch(LocationOf(r.res), &r.health)
		gate.ReportStop(r.res, err)
	}
	return false, err
}

// persist retries work, which has failed with err, and shows that in the status meanwhile.
func (r *runner) persist(ctx context.Context, err error, work func() error) error {
	at := LocationOf(r.res)
	defer status.Unwatch(at, &r.health)
	defer r.health.Recovered()
	return lane.Persist(ctx, err, work, func(cause error) {
		r.res.Logger().Warnf("Failed and will retry: %v", cause)
		r.health.Disconnected(cause)
		status.Watch(at, &r.health)
	})
}

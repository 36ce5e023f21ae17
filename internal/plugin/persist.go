package plugin

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

// Persist retries work in place, for a component whose retry has to be the very
// same request. first is the first message that the work is about. The retries
// show in the status as the input's own do. They end once the batch has failed
// elsewhere or its lane is closing, as another process may then be writing.
func Persist(ctx context.Context, res *service.Resources, first *service.Message, work func() error) error {
	err := work()
	if err == nil || failure.ClassOf(err) != failure.Retry || ctx.Err() != nil {
		return err
	}
	lane := laneOf(first)
	var notify func(error)
	if lane != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(lane.closing, cancel)()
		chunk, index, _ := SourceOf(first)
		notify = func(err error) { lane.retryingInPlace(chunk.Position(index), err) }
	} else if stampOf(first) != nil {
		return err // a replay, whose caller is waiting to hear of it
	} else {
		at, w := placeOf(res), &worker{res: res}
		defer watched.CompareAndDelete(at, w)
		notify = func(err error) {
			res.Logger().Warnf("Failed and will retry: %v", err)
			w.health.disconnected(err)
			watched.Store(at, w)
		}
	}
	for pause := failure.NewBackoff(); err != nil && failure.ClassOf(err) == failure.Retry && ctx.Err() == nil; err = work() {
		notify(err)
		if pause.Wait(ctx, err) != nil || doomOf(service.MessageBatch{first}) != nil {
			break
		}
	}
	return err
}

func (l *Lane) retryingInPlace(position string, cause error) {
	l.in.counters.retries.Add(1)
	l.in.Retrying("Delivery of "+position, cause)
	// An error is an answer, so the sink is not hung.
	if sent := l.sent.Load(); sent != nil {
		l.sent.CompareAndSwap(sent, new(time.Now()))
	}
}

// laneOf is nil behind a stock input, and for a message that Send has sent.
func laneOf(msg *service.Message) *Lane {
	if s := stampOf(msg); s != nil {
		return s.segment.ticket.lane
	}
	return nil
}

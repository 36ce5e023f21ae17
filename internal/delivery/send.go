package delivery

import (
	"context"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

// IsInspecting reports whether components are built only to be looked at.
func IsInspecting(res *service.Resources) bool { return supervisorOf(res).Inspect != nil }

// Send passes a chunk through the pipeline beside the lanes, and returns how
// many of its messages were delivered. The first failure goes to the caller:
// nothing is retried, set aside or stopped. A batch that was out when ctx ended
// may still be written.
func (in *Input) Send(ctx context.Context, chunk Chunk) (delivered int, err error) {
	q := queue{shrunk: make(chan struct{})}
	q.add(entry{chunk: chunk, count: chunk.Len(), size: chunk.Size()})
	pace := newPace(in.settings.maxBatchCount)
	for delivered < chunk.Len() {
		a := newAttempt(q.head)
		q.fill(a, pace.next())
		count, sent := a.count, time.Now()
		switch suspect, err := in.sendOnce(ctx, a); {
		case err == nil:
			pace.succeeded(count, time.Since(sent), 0)
			pace.passed(count)
			q.advance(count)
			delivered += count
		case failure.ClassOf(err) == failure.Reject && count > 1:
			pace.failed(count, suspect)
		default:
			return delivered, fmt.Errorf("delivering %s: %w", chunk.Position(delivered), err)
		}
	}
	return delivered, nil
}

func (in *Input) sendOnce(ctx context.Context, a *attempt) (suspect int, err error) {
	select {
	case in.batches <- a:
	case <-in.reading.Done():
		return nobody, ErrLaneClosed
	case <-ctx.Done():
		return nobody, fmt.Errorf("the pipeline did not take it: %w", ctx.Err())
	}
	select {
	case nack := <-a.acked:
		return a.outcome(nack)
	case <-in.delivering.Done():
		err = ErrLaneClosed
	case <-ctx.Done():
		err = fmt.Errorf("the output did not answer: %w", ctx.Err())
	}
	select {
	case nack := <-a.acked:
		return a.outcome(nack)
	default:
		a.ticket.report(err, nobody) // so that our components drop what is left of it
		return nobody, err
	}
}

// outcome lets a failure on the ticket override the ack.
func (a *attempt) outcome(nack error) (suspect int, err error) {
	if suspect, err = a.ticket.verdict(); err != nil {
		return suspect, err
	}
	return nobody, nack
}

package plugin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/secret"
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
		pace.follow(in.policy())
		q.fill(a, pace.next())
		count, sent := a.count, time.Now()
		a.issue(in)
		suspect, err := in.sendOnce(ctx, a)
		if _, unsynced := a.leftovers(); err == nil {
			err = unsynced.sync()
		}
		switch {
		case err == nil:
			pace.succeeded(count, time.Since(sent), 0)
			pace.passed(count)
			q.advance(count)
			delivered += count
		case errors.Is(err, errTooMany), failure.ClassOf(err) == failure.Reject && count > 1:
			pace.failed(count, suspect)
		default:
			return delivered, &unsent{chunk.Position(delivered), err}
		}
	}
	return delivered, nil
}

// unsent is why Send did not deliver a message.
type unsent struct {
	position string
	cause    error
}

func (u *unsent) Error() string { return fmt.Sprintf("delivering %s: %v", u.position, u.cause) }
func (u *unsent) Unwrap() error { return u.cause }

// ForCaller words an error for someone who sent a request from outside. What the
// pipeline said is left out, since it can quote a secret or a message's values.
func ForCaller(err error) error {
	switch failed, ok := errors.AsType[*unsent](err); {
	case err == nil:
		return nil
	case !ok:
		return errors.New(secret.Redact(err.Error()))
	case failure.ClassOf(err) == failure.Reject:
		return fmt.Errorf("%s was rejected; the log says why", failed.position)
	default:
		return fmt.Errorf("%s could not be delivered; the log says why", failed.position)
	}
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
		a.report(err, nobody) // so that our components drop what is left of it
		return nobody, err
	}
}

func (a *attempt) issue(in *Input) { a.input, a.isLenient = in, in.settings.allowUnsafe }

// outcome lets a failure on the ticket override the ack.
func (a *attempt) outcome(nack error) (suspect int, err error) {
	if suspect, err = a.verdict(); err != nil {
		return suspect, err
	}
	return nobody, nack
}

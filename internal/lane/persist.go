package lane

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// Persist retries work in place, after it has failed with err. It is for a component behind
// a stock input, which has no lane to send the batch again. retrying hears of each pause.
func Persist(ctx context.Context, err error, work func() error, retrying func(cause error)) error {
	for pause := failure.NewBackoff(); err != nil && failure.ClassOf(err) == failure.Retry && ctx.Err() == nil; {
		retrying(err)
		if pause.Wait(ctx, err) == nil {
			err = work()
		}
	}
	return err
}

// Persist runs work and retries it in place, for a component whose retry has to be the very
// same request. It gives up once the batch has failed elsewhere or the lane is closing, as
// another process may then be writing.
func (t *Ticket) Persist(ctx context.Context, position func() string, work func() error) error {
	err := work()
	if err == nil || t.link.retrying == nil {
		return err
	}
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	defer context.AfterFunc(t.link.closing, giveUp)()
	return Persist(ctx, err, func() error {
		if t.Err() != nil {
			giveUp()
		} else {
			err = work()
		}
		return err
	}, func(cause error) {
		t.heard(time.Now()) // an error is an answer
		t.link.retrying(position(), cause)
	})
}

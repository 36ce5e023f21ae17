package lane

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/failure"
)

// Point stands, by its address, for a place in a pipeline that the batches of a lane
// must pass in order.
type Point struct{ _ byte }

// Await returns once each earlier batch has passed the point or is answered. With nil
// it waits for their answers. An error is that of Err.
//
// It can hold up a thread that Benthos shares, so batches must come to it in order.
func (t *Ticket) Await(ctx context.Context, point *Point) error {
	for earlier := t.previous.Load(); earlier != nil; earlier = earlier.previous.Load() {
		if err := earlier.awaitPass(ctx, point); err != nil {
			t.Fail(failure.Retryf("waiting for an earlier batch: %w", err), NoSuspect, nil)
			break
		}
	}
	return t.Err()
}

func (t *Ticket) awaitPass(ctx context.Context, point *Point) error {
	for {
		t.mu.Lock()
		if t.isAnswered || slices.Contains(t.passed, point) {
			t.mu.Unlock()
			return nil
		}
		if t.moved == nil {
			t.moved = make(chan struct{})
		}
		moved := t.moved
		t.mu.Unlock()
		select {
		case <-moved:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Pass lets the next batch come to the point. Any failure there must be on the ticket first.
func (t *Ticket) Pass(point *Point) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.Contains(t.passed, point) {
		t.passed = append(t.passed, point)
		t.tellWaiters()
	}
}

// tellWaiters is called with mu held.
func (t *Ticket) tellWaiters() {
	if t.moved != nil {
		close(t.moved)
		t.moved = nil
	}
}

// ID is the same for all batches of one lane, and for no others.
type ID struct{ link *link }

// Lane identifies the ticket's lane.
func (t *Ticket) Lane() ID { return ID{t.link} }

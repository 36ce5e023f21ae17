package plugin

import (
	"context"

	"github.com/sluice/sluice/internal/lane"
)

// Overlapper is an Output that keeps the order of several batches in flight. Its Write
// is called for them at once, and orders them with TurnOf.
type Overlapper interface{ OverlapsBatches() }

// Turn orders one call of an Overlapper's Write among those of its lane. Behind a stock
// input it is the zero Turn, which never waits.
type Turn struct {
	ticket *lane.Ticket
	points *turnPoints
}

// turnPoints are passed when a batch's writes are queued, and when its Write has returned.
type turnPoints struct{ queued, finished lane.Point }

type turnKey struct{}

// TurnOf takes the context that Write was given.
func TurnOf(ctx context.Context) Turn {
	turn, _ := ctx.Value(turnKey{}).(Turn)
	return turn
}

// Await returns once each earlier batch has called Pass or finished its Write. After
// an error the batch must not be written.
func (t Turn) Await(ctx context.Context) error {
	if t.ticket == nil {
		return nil
	}
	return t.ticket.Await(ctx, &t.points.queued)
}

// AwaitEarlier is Await, but waits until each earlier batch has finished its Write.
func (t Turn) AwaitEarlier(ctx context.Context) error {
	if t.ticket == nil {
		return nil
	}
	return t.ticket.Await(ctx, &t.points.finished)
}

// Pass tells that the batch's writes are queued where no later one can overtake them.
func (t Turn) Pass() {
	if t.ticket != nil {
		t.ticket.Pass(&t.points.queued)
	}
}

// Lane is the same for the batches that the turn orders, and for no others.
func (t Turn) Lane() lane.ID {
	if t.ticket == nil {
		return lane.ID{}
	}
	return t.ticket.Lane()
}

func (t Turn) finish() {
	if t.ticket != nil {
		t.Pass()
		t.ticket.Pass(&t.points.finished)
	}
}

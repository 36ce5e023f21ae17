package lane

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/failure"
)

// Group is the lanes of one input.
type Group[C Chunk] struct {
	config Config[C]
	// ctx ends all lanes at once, with no wait for a batch in flight.
	ctx    context.Context
	totals totals

	mu    sync.Mutex // guards lanes
	lanes map[*Lane[C]]bool
}

// NewGroup has no lane yet.
func NewGroup[C Chunk](ctx context.Context, config Config[C]) *Group[C] {
	return &Group[C]{config: config, ctx: ctx, lanes: map[*Lane[C]]bool{}}
}

// Start runs a new lane until it is closed, or its lease is lost. lease may be nil.
func (g *Group[C]) Start(lease Lease) *Lane[C] { return g.StartCommitting(lease, nil) }

// StartCommitting is Start with a Committer. A commit covers all before it, so keys are not spread.
func (g *Group[C]) StartCommitting(lease Lease, committer Committer[C]) *Lane[C] {
	l := newLane(g.ctx, g.config, &g.totals, lease, committer, false)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.lanes[l] = true
	go func() {
		defer close(l.done)
		if lease != nil {
			defer context.AfterFunc(lease.Context(), l.close)()
		}
		if err := l.run(); failure.ClassOf(err) == failure.Stop {
			g.config.Observer.Stop(err)
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		delete(g.lanes, l)
	}()
	return l
}

// Send delivers a chunk beside the lanes, and returns how many of its messages were
// delivered. The first failure goes to the caller: nothing is retried, set aside or
// stopped. A batch that was in flight when ctx ended may still be written.
func (g *Group[C]) Send(ctx context.Context, chunk C) (delivered int, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(g.ctx, func() { cancel(ErrClosed) })()
	l := newLane(ctx, g.config, &totals{}, nil, nil, true)
	l.Add(chunk)
	err = l.run()
	delivered = int(l.dealer.backlog.head)
	if delivered == chunk.Len() {
		return delivered, nil
	}
	if err == ErrClosed && ctx.Err() != nil { //nolint:errorlint // one that is wrapped has its cause
		err = context.Cause(ctx)
	}
	return delivered, err
}

func (g *Group[C]) running() []*Lane[C] {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.lanes))
}

// Drain waits until each lane has delivered all that it holds, or has ended.
func (g *Group[C]) Drain(ctx context.Context) {
	for _, l := range g.running() {
		_ = l.Drain(ctx) // a lane that cannot drain has reported a stop, or is being closed
	}
}

// Close closes each lane.
func (g *Group[C]) Close(ctx context.Context) error {
	for _, l := range g.running() {
		if err := l.Close(ctx); err != nil {
			return err
		}
	}
	return nil
}

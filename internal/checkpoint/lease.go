package checkpoint

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// ErrLeaseLost marks work that was refused because this process no longer leads.
var ErrLeaseLost = errors.New("this process no longer holds the lease")

// ErrNoLeader comes with ErrInUse from a candidate that waits although nobody leads.
var ErrNoLeader = errors.New("nobody leads")

// Arbiter is a cache that picks one leader among the processes that share a key.
type Arbiter interface {
	// View needs no lease, and cannot write Position.
	View(key string) Store
	Candidate(key string) Candidate
}

// Candidate is one input's bid to lead. It remembers the newest checkpoint that
// it has seen, and puts that back in a cache that has lost it.
type Candidate interface {
	// Await returns once this candidate leads. Until then it tells notify of
	// each try: the failure, which is ErrInUse while another leads.
	Await(ctx context.Context, notify func(error)) (Lease, error)
	// Seize takes the lease at once, or fails with ErrInUse.
	Seize(ctx context.Context) (Lease, error)
}

// Lease is a Store that works only while its holder leads. It renews itself
// until Close, which hands it over.
type Lease interface {
	Store
	// Token is higher for each new leader.
	Token() int64
	// Err is nil only while no other process can have taken over. It reads the
	// clock, so it is right even just after the process was paused.
	Err() error
	// Context ends when Err stops being nil.
	Context() context.Context
}

type arbiterKey struct{ label string }

// OfferArbiter makes the cache that is being built with res give hot standby.
func OfferArbiter(res *service.Resources, arbiter Arbiter) {
	res.SetGeneric(arbiterKey{res.Label()}, arbiter)
}

// arbiter is nil for a directory and for a plain cache.
func (c Config) arbiter(ctx context.Context) (Arbiter, error) {
	if c.Cache == "" {
		return nil, nil
	}
	if _, err := OpenCache(ctx, c.res, c.Cache, c.Key); err != nil {
		return nil, err
	}
	value, _ := c.res.GetGeneric(arbiterKey{c.Cache})
	arbiter, _ := value.(Arbiter)
	return arbiter, nil
}

// Candidate is nil unless the checkpoint is in a cache that has leases.
func (c Config) Candidate(ctx context.Context) (Candidate, error) {
	arbiter, err := c.arbiter(ctx)
	if arbiter == nil {
		return nil, err
	}
	return arbiter.Candidate(c.Key), nil
}

// seat is shared by the copies of a Config.
type seat struct {
	lease atomic.Pointer[lent]
	claim atomic.Pointer[Claim]
}

// lent is a lease that its borrower cannot hand over.
type lent struct{ Lease }

func (lent) Close() error { return nil }

// Lend makes Open return lease's store, here and in each copy of c.
func (c Config) Lend(lease Lease) { c.seat.lease.Store(&lent{lease}) }

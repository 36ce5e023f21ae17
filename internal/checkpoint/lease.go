package checkpoint

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/standby"
)

// Arbiter is a cache that picks one leader among the processes that share a key.
type Arbiter interface {
	// View needs no lease, and cannot write Position.
	View(key string) Swapper
	Candidate(key string) Candidate
}

// Candidate is an Arbiter's. Each term that it wins is also a Store, which works only
// while the lease holds.
type Candidate interface {
	standby.Candidate
	// Seize takes the lease at once, or fails with standby.ErrInUse.
	Seize(ctx context.Context) (Store, error)
}

type arbiterKey struct{ label string }

// OfferArbiter makes the cache that is being built with res give hot standby.
func OfferArbiter(res *service.Resources, arbiter Arbiter) {
	res.SetGeneric(arbiterKey{res.Label()}, arbiter)
}

// Candidate is nil unless the checkpoint is in a cache that has leases.
func (c Config) Candidate(ctx context.Context) (Candidate, error) {
	if c.Cache == "" {
		return nil, nil
	}
	cache, err := OpenCache(ctx, c.res, c.Cache, c.Key)
	if err != nil || cache.arbiter == nil {
		return nil, err
	}
	return cache.arbiter.Candidate(c.Key), nil
}

// lent is the store of a term, which its borrower cannot end.
type lent struct{ Store }

func (lent) Close() error { return nil }

// Lend makes Open return the store of a term, here and in each copy of c.
func (c Config) Lend(term Store) { c.shared.term.Store(&lent{term}) }

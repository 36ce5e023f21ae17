package inputdts

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
)

// saveTimeout keeps a store that hangs from holding up a shutdown or a rebalance.
const saveTimeout = 4 * time.Second

// keeper holds the acknowledged position and copies it to the stores. Saves to
// one store never overlap.
type keeper struct {
	log      *service.Logger
	failures *service.MetricCounter
	// storedAt is when a store last held the position that was acknowledged then.
	storedAt moment

	mu    sync.Mutex // guards all below
	acked position
	// saved is what this process last wrote to each store.
	saved [len(stores{})]position
}

func (k *keeper) acknowledge(p position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.acked = p
}

func (k *keeper) position() position {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.acked
}

// restart takes a new position, which every store is then owed.
func (k *keeper) restart(p position) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.acked = p
	clear(k.saved[:])
}

// owed returns the acknowledged position, and whether a store has yet to take it.
func (k *keeper) owed(kind storeKind) (p position, isBehind bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.acked, k.acked.seconds != 0 && k.saved[kind] != k.acked
}

// isStored reports whether any store has taken the acknowledged position.
func (k *keeper) isStored() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.acked.seconds == 0 || slices.Contains(k.saved[:], k.acked)
}

// saveTo logs and counts a failure, and returns it only if it needs a person.
func (k *keeper) saveTo(ctx context.Context, kind storeKind, to store) error {
	if p, isBehind := k.owed(kind); isBehind {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
		defer cancel()
		if err := to.save(ctx, p); err != nil {
			k.failures.Incr(1, storeLabels[kind])
			k.log.Warnf("The position could not be stored in %s: %v", to, err)
			if failure.ClassOf(err) == failure.Stop {
				return fmt.Errorf("storing the position: %w", err)
			}
			return nil
		}
		k.mu.Lock()
		k.saved[kind] = p
		k.mu.Unlock()
	}
	k.storedAt.set()
	return nil
}

// save writes to the stores side by side.
func (k *keeper) save(ctx context.Context, to stores) error {
	var stops [len(to)]error
	var saving sync.WaitGroup
	for kind, s := range to.inUse {
		saving.Go(func() { stops[kind] = k.saveTo(ctx, kind, s) })
	}
	saving.Wait()
	return errors.Join(stops[:]...)
}

// keepSaving gives each store its own pace, so that one which hangs delays no
// other. The result saves a last time, and waits for that.
func (k *keeper) keepSaving(ctx context.Context, to stores, period time.Duration) (finish func()) {
	finishing := make(chan struct{})
	var saving sync.WaitGroup
	for kind, s := range to.inUse {
		save := func() { _ = k.saveTo(ctx, kind, s) } // it has logged what failed
		saving.Go(func() {
			every(period, finishing, save)
			save()
		})
	}
	return func() {
		close(finishing)
		saving.Wait()
	}
}

func every(period time.Duration, until <-chan struct{}, work func()) {
	for ticks := time.Tick(period); ; {
		select {
		case <-ticks:
			work()
		case <-until:
			return
		}
	}
}

package inputdts

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// saveTimeout keeps a store that hangs from holding up a shutdown or a rebalance.
const saveTimeout = 4 * time.Second

// watermark is the position up to which the output has acknowledged everything. It is
// zero until a start is found.
func (s *source) watermark() position { return *s.acked.Load() }

// has reports whether the store has taken p. A zero position needs no storing.
func (st *store) has(p position) bool {
	saved := st.saved.Load()
	return p.seconds == 0 || saved != nil && *saved == p
}

// isStored reports whether any store has taken the watermark.
func (s *source) isStored() bool {
	return slices.ContainsFunc(s.all(), func(to *store) bool { return to.has(s.watermark()) })
}

// newStore gives a store a saver of its own, so that one which hangs delays no other.
func (s *source) newStore(label string) *store {
	to := &store{label: label}
	to.saver = checkpoint.Saver{Period: s.checkpointPeriod, Timeout: saveTimeout, Write: func(ctx context.Context) error {
		p := s.watermark()
		if to.has(p) {
			return nil
		}
		if err := to.save(ctx, p); err != nil {
			s.saveFailures.Incr(1, label)
			s.log.Warnf("The position could not be stored in %s: %v", to, err)
			return err
		}
		to.saved.Store(&p)
		return nil
	}}
	return to
}

// saveAll saves to the stores side by side, with Save or Finish. Each failure is
// logged, and only one that needs an operator is returned.
func (s *source) saveAll(save func(*checkpoint.Saver, context.Context) error) error {
	var saving errgroup.Group
	for _, to := range inUse(s.all()...) {
		saving.Go(func() error {
			if err := save(&to.saver, context.Background()); failure.ClassOf(err) == failure.Stop {
				return fmt.Errorf("storing the position: %w", err)
			}
			return nil
		})
	}
	return saving.Wait()
}

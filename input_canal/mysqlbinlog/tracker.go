package mysqlbinlog

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/plugin"
)

// versionLease is how many versions a stored checkpoint reserves. Versions start
// from the clock in nanoseconds and count two for each message, so they fall
// ever further behind it: any later process starts above them, even with no
// checkpoint, and one that was paused cannot catch up with its successor. The
// stored ceiling covers a clock that is set back.
const versionLease = 100_000_000

// chunk is a run of changes, and the steps that they make.
type chunk struct {
	plugin.Changes
	tracker *tracker
	steps   []step
	// applied counts the steps that the tracker has taken.
	applied int
}

func (c *chunk) Size() int {
	// A new catalog has a table's definition and a path through its tree to itself.
	const stepSize, factsSize, catalogSize = 88, 160, 4 << 10
	size := c.Batch.Size() + stepSize*len(c.steps)
	for i := range c.steps {
		s, before := &c.steps[i], &c.steps[max(i-1, 0)]
		if s.xa != nil {
			size += s.xa.size()
		}
		if s.facts == before.facts {
			continue
		}
		if size += factsSize; s.facts.catalog != before.facts.catalog {
			size += catalogSize
		}
	}
	return size
}

func (c *chunk) Delivered(n int) { c.tracker.advance(c, n) }

// tracker holds the acknowledged place and stores it.
type tracker struct {
	// nextVersion is the reader's to raise, but never past versionCeiling.
	nextVersion, versionCeiling atomic.Int64

	saving  sync.Mutex // guards archive, which is nil if nothing is stored
	archive *archive

	mu        sync.Mutex // guards all below
	acked     *place
	storedAt  time.Time
	idleAt    time.Time
	snapshots snapshotMeter
}

func newTracker(start *place, a *archive, log *service.Logger) *tracker {
	t := &tracker{acked: start, archive: a, snapshots: snapshotMeter{log: log}}
	t.nextVersion.Store(time.Now().UnixNano())
	if a != nil {
		t.nextVersion.Store(max(t.nextVersion.Load(), a.versionCeiling()))
	}
	return t
}

func (t *tracker) advance(c *chunk, delivered int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for ; c.applied < len(c.steps) && int(c.steps[c.applied].index) <= delivered; c.applied++ {
		s := &c.steps[c.applied]
		if s.facts != t.acked.facts {
			t.snapshots.observe(&s.facts.snapshots)
		}
		if t.acked.apply(s); s.kind == idled {
			t.idleAt = time.Now()
		}
	}
	if c.applied > 0 {
		if s := &c.steps[c.applied-1]; s.kind == rowsBegan {
			t.acked.partial.Messages = int(s.messages-s.index) + delivered
		}
	}
}

func (t *tracker) place() *place {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.acked.clone()
}

// save stores the acknowledged place. Once a version has been asked for, it
// also reserves more whenever half are used.
func (t *tracker) save(ctx context.Context, needsVersions bool) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	now, ceiling := time.Now(), t.versionCeiling.Load()
	if next := t.nextVersion.Load(); (needsVersions || ceiling != 0) && ceiling-next < versionLease/2 {
		ceiling = next + versionLease
	}
	if t.archive != nil {
		r := recordOf(t.place())
		r.place.Version = ceiling
		if err := t.archive.save(ctx, r); err != nil {
			return err
		}
		t.mu.Lock()
		t.storedAt = now
		t.mu.Unlock()
	}
	t.versionCeiling.Store(ceiling)
	return nil
}

// takeVersions returns the first of count versions.
func (t *tracker) takeVersions(ctx context.Context, count int) (int64, error) {
	if t.nextVersion.Load()+int64(count) > t.versionCeiling.Load() {
		if err := t.save(ctx, true); err != nil {
			return 0, err
		}
	}
	return t.nextVersion.Add(int64(count)) - int64(count), nil
}

func (t *tracker) state(retention *time.Duration) plugin.SourceState {
	t.mu.Lock()
	defer t.mu.Unlock()
	state := plugin.SourceState{Position: t.acked.String(), StoredAt: t.storedAt, Snapshots: t.snapshots.states(&t.acked.snapshots)}
	// A file expires only after its last write.
	if written := max(int64(t.acked.time), int64(t.acked.file.Created), t.idleAt.Unix()); retention != nil && written > 0 {
		state.PurgeAt = time.Unix(written, 0).Add(*retention)
	}
	return state
}

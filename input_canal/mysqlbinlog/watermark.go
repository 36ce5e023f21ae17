package mysqlbinlog

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/status"
)

const saveInterval = 500 * time.Millisecond

// reservedVersions is how many versions a checkpoint reserves. Versions start from
// the clock in nanoseconds and count two for each message, so they fall ever
// further behind it: any later process starts above them, even with no checkpoint,
// and one that was paused cannot catch up with its successor. The stored ceiling
// covers a clock that is set back.
const reservedVersions = 100_000_000

// watermark holds the point up to which all is acknowledged, and stores it.
type watermark struct {
	saver checkpoint.Saver
	// store is nil if nothing is stored. Only the saver uses it.
	store *pointStore

	// nextVersion is the stream's to raise, but never past versionCeiling.
	nextVersion, versionCeiling atomic.Int64
	// usesVersions is set by the first message, so that an idle start leaves the checkpoint as it is.
	usesVersions atomic.Bool

	mu        sync.Mutex // guards all below
	acked     *resumePoint
	idleAt    time.Time
	snapshots snapshotMeter
}

func newWatermark(start *resumePoint, store *pointStore, log *service.Logger) *watermark {
	w := &watermark{acked: start, store: store, snapshots: snapshotMeter{log: log}}
	w.saver.Write, w.saver.Period = w.write, saveInterval
	w.nextVersion.Store(max(time.Now().UnixNano(), store.versionCeiling()))
	return w
}

func (w *watermark) advance(c *chunk, delivered int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c.applied = c.move(w.acked, delivered, func(s *step) {
		if s.shared != w.acked.shared {
			w.snapshots.observe(s.shared.snapshots)
		}
		if s.kind == idled {
			w.idleAt = time.Now()
		}
	})
}

// reset is for while nothing is queued.
func (w *watermark) reset(p *resumePoint) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.acked = p
}

func (w *watermark) point() *resumePoint {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.acked.clone()
}

// write stores the point, and reserves more versions whenever half are used.
func (w *watermark) write(ctx context.Context) error {
	ceiling := w.versionCeiling.Load()
	if next := w.nextVersion.Load(); w.usesVersions.Load() && ceiling-next < reservedVersions/2 {
		ceiling = next + reservedVersions
	}
	if w.store != nil {
		r := recordOf(w.point())
		r.point.Version = ceiling
		if err := w.store.save(ctx, r); err != nil {
			return err
		}
	}
	w.versionCeiling.Store(ceiling)
	return nil
}

// takeVersions returns the first of count versions.
func (w *watermark) takeVersions(ctx context.Context, count int) (int64, error) {
	if w.nextVersion.Load()+int64(count) > w.versionCeiling.Load() {
		w.usesVersions.Store(true)
		if err := w.saver.Save(ctx); err != nil {
			return 0, err
		}
	}
	return w.nextVersion.Add(int64(count)) - int64(count), nil
}

func (w *watermark) state(retention *time.Duration) status.Source {
	w.mu.Lock()
	defer w.mu.Unlock()
	state := status.Source{Position: w.acked.String(), Snapshots: w.snapshots.states(w.acked.shared.snapshots)}
	if w.store != nil {
		state.StoredAt = w.saver.CurrentAt()
	}
	// A file expires only after its last write.
	if written := max(w.acked.lastTime(), w.idleAt.Unix()); retention != nil && written > 0 {
		state.PurgeAt = time.Unix(written, 0).Add(*retention)
	}
	return state
}

// A chunk is full at this much JSON, or this many steps.
const (
	chunkText  = 256 << 10
	chunkSteps = 2048
)

// chunk is a run of changes, and the steps that they make.
type chunk struct {
	message.Changes
	steps []step
	// rejected is set for one message that can never succeed.
	rejected error
	// ownsText is set if the part that made the changes has kept nothing of them.
	ownsText bool

	watermark *watermark
	// applied counts the steps that the watermark has taken.
	applied int
}

var _ message.Chunk = (*chunk)(nil)

func newChunk(batch change.Batch, steps []step, rejected error) *chunk {
	return &chunk{Changes: message.Changes{Batch: batch}, steps: slices.Clone(steps), rejected: rejected}
}

func takeChunk(batch *change.Batch, steps []step, rejected error) *chunk {
	c := newChunk(batch.Take(), steps, rejected)
	c.ownsText = true
	return c
}

func (c *chunk) Size() int {
	// A new catalog has a table's definition and a path through its tree to itself.
	const stepSize, stateSize, catalogSize = 88, 160, 4 << 10
	size := c.Batch.Size() + stepSize*len(c.steps)
	for i := range c.steps {
		s, before := &c.steps[i], &c.steps[max(i-1, 0)]
		if s.xa != nil {
			size += s.xa.size()
		}
		if s.shared != before.shared {
			size += stateSize
		}
		if s.shared.catalog != before.shared.catalog {
			size += catalogSize
		}
	}
	return size
}

// move takes a point from where the watermark is to after so many of the chunk's messages. It
// shows each step to before, and returns the count of steps that the point has then taken.
func (c *chunk) move(p *resumePoint, messages int, before func(*step)) int {
	applied := c.applied
	for ; applied < len(c.steps) && int(c.steps[applied].index) <= messages; applied++ {
		before(&c.steps[applied])
		p.apply(&c.steps[applied])
	}
	if applied > 0 && c.steps[applied-1].kind == rowsBegan {
		s := &c.steps[applied-1]
		p.partial.Messages = int(s.messages-s.index) + messages
	}
	return applied
}

func (c *chunk) Delivered(n int) {
	c.watermark.advance(c, n)
	if n == c.Len() && c.ownsText {
		c.RecycleIfUnshared()
	}
}

// sender gives chunks their versions and queues them in the lane.
type sender struct {
	ctx       context.Context
	lane      *plugin.Lane
	watermark *watermark

	// held is a chunk whose last change may be the last of its transaction, as when
	// only a versioned table's history follows. It waits for the next chunk to tell,
	// because the end cannot be marked once it is queued.
	held *chunk
	// err is set once a part of the stream is lost. If a later chunk were sent, its
	// steps would move the watermark past that part.
	err error
}

func (s *sender) send(c *chunk) {
	if s.held != nil {
		end := slices.IndexFunc(c.steps, func(next step) bool { return next.kind == groupEnded })
		if end >= 0 && c.steps[end].index == 0 {
			s.held.EndTransaction()
		} else if c.Len() == 0 {
			return // its steps only pass over rows with no message, and any later step covers them
		}
	}
	s.release()
	s.held = c
	if !c.AwaitsEnd() {
		s.release()
	}
}

// release queues the held chunk as it is.
func (s *sender) release() {
	if s.held != nil && s.err == nil {
		s.err = s.push(s.held)
	}
	s.held = nil
}

func (s *sender) push(c *chunk) (err error) {
	c.watermark = s.watermark
	if c.Len() > 0 {
		c.FirstVersion, err = s.watermark.takeVersions(s.ctx, change.VersionStep*c.Len())
	}
	if err == nil {
		err = s.lane.WaitBelow(s.ctx, lane.QueueBytes)
	}
	switch {
	case err != nil:
	case c.rejected != nil:
		s.lane.AddRejected(c, c.rejected)
	default:
		s.lane.Add(c)
	}
	return err
}

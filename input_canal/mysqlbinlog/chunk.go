package mysqlbinlog

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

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

	watermark *watermark
	// applied counts the steps that the watermark has taken.
	applied int
}

var _ message.Chunk = (*chunk)(nil)

func newChunk(batch change.Batch, steps []step, rejected error) *chunk {
	return &chunk{Changes: message.Changes{Batch: batch}, steps: slices.Clone(steps), rejected: rejected}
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

func (c *chunk) Delivered(n int) { c.watermark.advance(c, n) }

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

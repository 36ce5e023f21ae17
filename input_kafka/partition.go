package inputkafka

import (
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/plugin"
)

// partition is one of this member's, from its assignment to its handover.
type partition struct {
	partitionID
	topicID kadm.TopicID // zero if the broker does not tell
	lane    *plugin.Lane
	wake    func()

	// The lane writes these.
	delivered atomic.Pointer[kgo.EpochOffset]
	movedAt   atomic.Pointer[time.Time]
	queued    atomic.Int64 // bytes

	next      int64 // the offset to read; guarded by member.mu
	paused    bool  // guarded by member.mu
	committed int64 // guarded by member.saver
}

// newPartition is called with m.mu held.
func (m *member) newPartition(id partitionID, topicID kadm.TopicID, position kgo.EpochOffset) *partition {
	p := &partition{partitionID: id, topicID: topicID, lane: m.in.NewLane(m.lease.current()), wake: m.wake, next: position.Offset, committed: position.Offset}
	p.delivered.Store(&position)
	if m.overdue[id] {
		p.paused = true
		m.client.PauseFetchPartitions(map[string][]int32{id.topic: {id.number}})
	}
	return p
}

func (p *partition) add(r records) {
	p.next = r.end.Offset
	if p.queued.Add(int64(r.size)) == int64(r.size) {
		p.movedAt.Store(new(time.Now()))
	}
	p.lane.Add(&chunk{records: r, owner: p})
}

// chunk is records that move the group.
type chunk struct {
	records
	owner *partition
}

func (c *chunk) Delivered(n int) {
	p := c.owner
	p.delivered.Store(new(c.after(n)))
	p.movedAt.Store(new(time.Now()))
	if n == c.Len() {
		p.queued.Add(-int64(c.size))
		p.wake()
	}
}

package inputkafka

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// reserved names are never taken from headers: a copied kafka_tombstone would
// turn a record into a delete.
var reserved = []string{
	kafkaclient.MetaTopic, kafkaclient.MetaPartition, kafkaclient.MetaOffset, kafkaclient.MetaKey,
	kafkaclient.MetaTimestamp, kafkaclient.MetaTombstone, kafkaclient.MetaReplay,
}

var (
	_ kafkaclient.Records = (*records)(nil)
	_ message.Keyed       = (*records)(nil)
	_ message.Headed      = (*records)(nil)
	_ lane.Timed          = (*records)(nil)
)

type record struct {
	key, value     []byte
	offset, timeMS int64
	epoch          int32
	headersEnd     int32 // its headers follow those of the record before
}

type header struct{ name, value string }

// records is a run of one partition's records. It holds a copy of their bytes,
// because the client's records would keep a whole fetch of all partitions alive.
type records struct {
	// topic and partition are boxed once for all messages.
	topic, partition any
	list             []record
	headers          []header
	text             []byte
	size             int
	// surcharge is the memory that the pipeline adds to each record.
	surcharge int
	// end is the position after the last record, transaction markers included.
	end kgo.EpochOffset
}

func sizeOf(r *kgo.Record) (text, total int) {
	text = len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		text += len(h.Key) + len(h.Value)
	}
	return text, text + int(unsafe.Sizeof(record{})) + len(r.Headers)*int(unsafe.Sizeof(header{}))
}

// copyRecords copies from the start of fetched until its weight is limit, and
// says how many it took: at least one.
func copyRecords(fetched []*kgo.Record, limit, surcharge int) (c records, taken int) {
	c.surcharge = surcharge
	var textBytes, headers int
	for ; taken < len(fetched) && (taken == 0 || c.size+surcharge*taken < limit); taken++ {
		text, total := sizeOf(fetched[taken])
		textBytes, c.size, headers = textBytes+text, c.size+total, headers+len(fetched[taken].Headers)
	}
	last := fetched[taken-1]
	c.topic, c.partition, c.end = last.Topic, int64(last.Partition), kgo.EpochOffset{Epoch: last.LeaderEpoch, Offset: last.Offset + 1}
	c.list, c.headers, c.text = make([]record, 0, taken), make([]header, 0, headers), make([]byte, 0, textBytes)
	for _, r := range fetched[:taken] {
		if r.Attrs.IsControl() {
			continue
		}
		for _, h := range r.Headers {
			if !slices.Contains(reserved, h.Key) {
				c.headers = append(c.headers, header{jsonscan.String(c.keep([]byte(h.Key))), jsonscan.String(c.keep(h.Value))})
			}
		}
		c.list = append(c.list, record{
			key: c.keep(r.Key), value: c.keep(r.Value), offset: r.Offset,
			timeMS: r.Timestamp.UnixMilli(), epoch: r.LeaderEpoch, headersEnd: int32(len(c.headers)),
		})
	}
	return c, taken
}

// keep preserves the difference between null and empty.
func (c *records) keep(data []byte) []byte {
	if data == nil {
		return nil
	}
	start := len(c.text)
	c.text = append(c.text, data...)
	return c.text[start:len(c.text):len(c.text)]
}

func (c *records) Len() int  { return len(c.list) }
func (c *records) Size() int { return c.size }

func (c *records) RecordKey(i int) []byte { return c.list[i].key }

func (c *records) Topic() string { return c.topic.(string) }

// weight is the memory that the records take on their way through the pipeline.
func (c *records) weight() int64 { return int64(c.size + c.surcharge*len(c.list)) }

func (c *records) Body(i int) []byte { return c.list[i].value }

func (c *records) Message(ctx context.Context, i int) *service.Message {
	r := &c.list[i]
	metadata := map[string]any{
		kafkaclient.MetaTopic: c.topic, kafkaclient.MetaPartition: c.partition, kafkaclient.MetaOffset: r.offset, kafkaclient.MetaTimestamp: r.timeMS,
	}
	if r.key != nil {
		metadata[kafkaclient.MetaKey] = jsonscan.String(r.key)
	}
	if r.value == nil {
		metadata[kafkaclient.MetaTombstone] = true
	}
	for _, h := range c.headersOf(i) {
		metadata[h.name] = h.value
	}
	return engine.NewMessage(ctx, r.value, metadata)
}

func (c *records) headersOf(i int) []header {
	if i == 0 {
		return c.headers[:c.list[0].headersEnd]
	}
	return c.headers[c.list[i-1].headersEnd:c.list[i].headersEnd]
}

// Header returns the last header of a name, since that is the one in the metadata.
func (c *records) Header(i int, name string) (value string, found bool) {
	for _, h := range slices.Backward(c.headersOf(i)) {
		if h.name == name {
			return h.value, true
		}
	}
	return "", false
}

func (c *records) Time(i int) time.Time { return time.UnixMilli(c.list[i].timeMS) }

func (c *records) Position(i int) string {
	return fmt.Sprintf("%s:%d:%d", c.topic, c.partition, c.list[i].offset)
}

// after is where to go on once the first n records are done with.
func (c *records) after(n int) kgo.EpochOffset {
	if n == len(c.list) {
		return c.end
	}
	return kgo.EpochOffset{Epoch: c.list[n-1].epoch, Offset: c.list[n-1].offset + 1}
}

// partition is one of this member's, from its assignment to its handover.
type partition struct {
	partitionID
	topicID     kadm.TopicID // zero if the broker does not tell
	hasSiblings bool
	lane        *plugin.Lane
	wake        func()

	// The lane writes these.
	delivered atomic.Pointer[kgo.EpochOffset]
	movedAt   atomic.Pointer[time.Time]
	queued    atomic.Int64 // the weight of its chunks

	next      int64 // the offset to read; guarded by member.mu
	paused    bool  // guarded by member.mu
	committed int64 // guarded by member.saver
}

// newPartition is called with m.mu held.
func (m *member) newPartition(id partitionID, topic kadm.TopicDetail, position kgo.EpochOffset) *partition {
	p := &partition{partitionID: id, topicID: topic.ID, lane: m.in.NewLane(m.lease.current()), wake: m.wake, next: position.Offset, committed: position.Offset}
	p.hasSiblings = len(topic.Partitions) != 1
	p.delivered.Store(&position)
	if m.overdue[id] {
		p.paused = true
		m.client.PauseFetchPartitions(map[string][]int32{id.topic: {id.number}})
	}
	return p
}

func (p *partition) add(r records) {
	p.next = r.end.Offset
	if p.queued.Add(r.weight()) == r.weight() {
		p.movedAt.Store(new(time.Now()))
	}
	p.lane.Add(&chunk{records: r, owner: p})
}

// chunk is records that move the group.
type chunk struct {
	records
	owner *partition
}

var _ message.Partitioned = (*chunk)(nil)

func (c *chunk) HasSiblings() bool { return c.owner.hasSiblings }

func (c *chunk) Delivered(n int) {
	p := c.owner
	p.delivered.Store(new(c.after(n)))
	p.movedAt.Store(new(time.Now()))
	if n == c.Len() {
		p.queued.Add(-c.weight())
		p.wake()
	}
}

package inputdts

import (
	"bytes"
	"context"
	"strconv"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/plugin"
)

// chunkBytes of records make a chunk, so that delivery starts, and memory is
// freed, sooner than once a fetch.
const chunkBytes = 256 << 10

// reader moves records from one DStore into a lane.
type reader struct {
	*source
	lane  *plugin.Lane
	turn  *turn
	floor int64
	// at is after the last record decoded, and passed counts up to there.
	at     position
	passed tally
	// events is reused for each chunk.
	events change.Batch
	// excluded counts the changes to other tables since the last chunk.
	excluded int64
}

// run fetches the next records while it decodes the last.
func (r *reader) run(ctx context.Context, from *fetcher) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.passed = r.stats.out.load()
	raw := make(chan []*kgo.Record)
	var fetchErr error
	go func() {
		defer close(raw)
		fetchErr = from.run(ctx, raw)
	}()

	var err error
	for records := range raw {
		for len(records) > 0 && err == nil {
			if records, err = r.decode(ctx, records); err != nil {
				cancel()
			}
		}
	}
	if err != nil {
		return err
	}
	return fetchErr
}

// decode queues a chunk of the first records, and returns the rest.
func (r *reader) decode(ctx context.Context, records []*kgo.Record) ([]*kgo.Record, error) {
	count, size := 0, 0
	for ; count < len(records) && size < chunkBytes; count++ {
		size += len(records[count].Value)
	}
	c := &chunk{source: r.source, before: make([]progress, 0, count)}
	for i, rec := range records[:count] {
		before := r.progress()
		mark, err := r.decoder.Append(&r.events, rec.Value, rec.Offset)
		if err != nil {
			if err := r.push(ctx, c); err != nil {
				return nil, err
			}
			return records[i+1:], r.reject(ctx, rec, err)
		}
		for len(c.before) < r.events.Len() {
			c.before = append(c.before, before)
		}
		r.pass(rec, mark)
	}
	return records[count:], r.push(ctx, c)
}

func (r *reader) progress() progress { return progress{r.at, r.passed} }

func (r *reader) pass(rec *kgo.Record, mark record.Mark) {
	r.at.pass(rec.Offset, mark, r.floor)
	if mark.Excluded {
		r.excluded++
	}
	r.passed.records++
	r.passed.bytes += int64(len(rec.Value))
}

func (r *reader) push(ctx context.Context, c *chunk) error {
	if r.turn.isOverdue() {
		return errSilenced
	}
	c.Batch, c.end = r.events.Take(), r.progress()
	r.stats.decoded.Store(r.passed.records)
	if r.excluded > 0 {
		r.skips.Incr(r.excluded, "excluded_table")
		r.excluded = 0
	}
	return r.lane.Push(ctx, c)
}

func (r *reader) reject(ctx context.Context, rec *kgo.Record, reason error) error {
	if err := r.lane.WaitBelow(ctx, plugin.QueueBytes); err != nil {
		return err
	}
	r.pass(rec, record.Mark{})
	r.stats.decoded.Store(r.passed.records)
	r.lane.AddRejected(&undecodable{source: r.source, value: bytes.Clone(rec.Value), end: r.progress()},
		&failure.Error{Class: failure.Reject, Err: reason})
	return nil
}

// progress is a position, and the count of the records up to it.
type progress struct {
	position
	tally
}

func (s *source) delivered(p progress) {
	s.keeper.acknowledge(p.position)
	s.stats.out.store(p.tally)
}

// chunk is the events of a run of records.
type chunk struct {
	plugin.Changes
	source *source
	// before is for each event the progress ahead of its record, so a record that
	// makes two events is passed only with the second.
	before []progress
	end    progress
}

func (c *chunk) Size() int { return c.Batch.Size() + cap(c.before)*int(unsafe.Sizeof(progress{})) }

func (c *chunk) Delivered(n int) {
	if n < len(c.before) {
		c.source.delivered(c.before[n])
	} else {
		c.source.delivered(c.end)
	}
}

// undecodable is one record as it came, for the dead letter.
type undecodable struct {
	source *source
	value  []byte
	end    progress
}

func (*undecodable) Len() int        { return 1 }
func (u *undecodable) Size() int     { return len(u.value) }
func (u *undecodable) Delivered(int) { u.source.delivered(u.end) }

func (u *undecodable) Position(int) string {
	return "offset " + strconv.FormatInt(u.end.offset, 10)
}

func (u *undecodable) Message(ctx context.Context, _ int) *service.Message {
	return service.NewMessage(u.value).WithContext(ctx)
}

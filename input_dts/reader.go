package inputdts

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// chunkBytes of records make a chunk, so that delivery starts, and memory is
// freed, sooner than once a fetch.
const chunkBytes = 256 << 10

// endWait is how long a chunk waits to learn whether its last change ends a transaction.
const endWait = 2 * time.Second

// reader moves records from one DStore into a lane.
type reader struct {
	*source
	lane  *plugin.Lane
	floor int64
	// at is after the last record decoded, and passed counts up to there.
	at     position
	passed tally
	// events is reused for each chunk.
	events change.Batch
	// excluded counts the changes to other tables since the last chunk.
	excluded int64
	// held is the last chunk while its last change may be the last of the open
	// transaction. It goes to the lane once a later record tells, or at overdue.
	held    *chunk
	overdue <-chan time.Time
}

// run fetches the next records while it decodes the last.
func (r *reader) run(ctx context.Context, d *dstore, next, end int64) error {
	ctx, cancel := context.WithCancel(ctx)
	r.passed = tally{r.stats.out.records.Load(), r.stats.out.bytes.Load()}
	r.decoder.Resume(r.at.inTransaction)
	raw, due := make(chan []*kgo.Record), r.at.offset+1
	var fetchErr error
	go func() {
		defer close(raw)
		fetchErr = r.fetch(ctx, d, next, due, end, raw)
	}()

	err := r.decodeAll(ctx, raw)
	cancel()
	for range raw { // until the fetching has ended
		continue
	}
	return cmp.Or(err, fetchErr)
}

func (r *reader) decodeAll(ctx context.Context, raw <-chan []*kgo.Record) (err error) {
	for err == nil {
		select {
		case <-r.overdue:
			err = r.release(ctx)
		case records, more := <-raw:
			if !more {
				return r.release(ctx)
			}
			for len(records) > 0 && err == nil {
				records, err = r.decode(ctx, records)
			}
		}
	}
	return err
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
			if err := cmp.Or(r.push(ctx, c), r.release(ctx)); err != nil {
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
	if r.keptIn != nil {
		r.at.landmark.pass(rec.Value)
	}
	if mark.Begins || mark.Ends {
		r.newest().EndTransaction()
	}
	if mark.Excluded {
		r.excluded++
	}
	r.passed.records++
	r.passed.bytes += int64(len(rec.Value))
}

// newest is the batch with the last change, of those that the lane does not have yet.
func (r *reader) newest() *change.Batch {
	if r.events.Len() == 0 && r.held != nil {
		return &r.held.Batch
	}
	return &r.events
}

// push ends a chunk. One with no change joins the held one, or it would move the
// position past changes that are not delivered.
func (r *reader) push(ctx context.Context, c *chunk) error {
	c.Batch = r.events.Take()
	r.stats.decoded.Store(r.passed.records)
	if r.excluded > 0 {
		r.skips.Incr(r.excluded, "excluded_table")
		r.excluded = 0
	}
	if c.Len() > 0 || r.held == nil {
		if err := r.release(ctx); err != nil {
			return err
		}
		r.held, r.overdue = c, time.After(endWait)
	}
	r.held.end = r.progress()
	if r.at.inTransaction && r.held.AwaitsEnd() {
		return nil
	}
	return r.release(ctx)
}

// release gives the held chunk to the lane.
func (r *reader) release(ctx context.Context) error {
	c := r.held
	if c == nil {
		return nil
	}
	r.held, r.overdue = nil, nil
	return r.lane.Push(ctx, c)
}

func (r *reader) reject(ctx context.Context, rec *kgo.Record, reason error) error {
	if err := r.lane.WaitBelow(ctx, lane.QueueBytes); err != nil {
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
	s.acked.Store(new(p.position))
	s.stats.out.records.Store(p.records)
	s.stats.out.bytes.Store(p.bytes)
}

// chunk is the events of a run of records.
type chunk struct {
	message.Changes
	source *source
	// before is for each event the progress ahead of its record, so a record that
	// makes two events is passed only with the second.
	before []progress
	end    progress
}

var _ lane.Timed = (*chunk)(nil)

func (c *chunk) Size() int { return c.Batch.Size() + cap(c.before)*int(unsafe.Sizeof(progress{})) }

// after is the progress once the first n events are delivered.
func (c *chunk) after(n int) progress {
	if n < len(c.before) {
		return c.before[n]
	}
	return c.end
}

func (c *chunk) Delivered(n int) {
	c.source.delivered(c.after(n))
	if n >= len(c.before) {
		c.RecycleIfUnshared()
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

// fetch brings a DStore's records to the reader, from next until end. After a seek by
// time, next may lie among records that are delivered already; due is the first that is not.
func (s *source) fetch(ctx context.Context, d *dstore, next, due, end int64, raw chan<- []*kgo.Record) error {
	for heardAt := time.Now(); next < end; {
		s.watchdog.wait()
		records, after, err := d.fetch(ctx, next)
		if err != nil {
			return err
		}
		newest := newestRecord(records)
		if newest != nil && newest.Offset >= due {
			s.watchdog.reset()
			s.watchdog.last, d.patience = fingerprintOf(d.cluster, newest), s.stallTimeout
		}
		for len(records) > 0 && records[0].Offset < due {
			records = records[1:]
		}
		if len(records) > 0 {
			s.stats.fetched(records)
			raw <- records
		}
		isCatchingUp := next < due && next < after
		if newest != nil || isCatchingUp {
			heardAt = time.Now()
		} else if time.Since(heardAt) > d.patience {
			return silentAt(next, heardAt)
		}
		next = after
	}
	return nil
}

// newestRecord passes over filler, which is no sign that the task runs.
func newestRecord(records []*kgo.Record) *kgo.Record {
	for _, r := range slices.Backward(records) {
		if !record.IsFiller(r.Value) {
			return r
		}
	}
	return nil
}

package inputkafka

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// slowStorageError asks for a new client, since one's fetch wait cannot be changed.
type slowStorageError struct {
	partitionID
	fetchWait time.Duration
}

func (e slowStorageError) Error() string {
	return fmt.Sprintf("topic %s partition %d is in tiered storage, which needs a fetch to wait %v", e.topic, e.number, e.fetchWait)
}

// standstills finds out why a partition with records to go gets none.
type standstills struct {
	*member
	// emptyTo is what earlier probes found.
	emptyTo offsets
}

func (m *member) watchStandstills(ctx context.Context) error {
	s := standstills{m, offsets{}}
	var before offsets
	for failure.Sleep(ctx, healthPeriod/2) == nil {
		now := s.waiting()
		still := maps.Clone(now)
		maps.DeleteFunc(still, func(id partitionID, offset int64) bool {
			earlier, waited := before[id]
			return !waited || earlier != offset
		})
		if err := s.explain(ctx, still); err != nil {
			return err
		}
		before = now
	}
	return nil
}

// waiting has the offset of each partition that is short of its end and has nothing
// queued. With stop_at_end that includes other members', whose commits stay short too.
func (s standstills) waiting() offsets {
	s.mu.Lock()
	defer s.mu.Unlock()
	waiting := offsets{}
	note := func(id partitionID, offset, end int64) {
		if offset := max(offset, s.emptyTo[id]); offset < end {
			waiting[id] = offset
		}
	}
	if total, _, _ := s.load(); total >= sharedBytes {
		return waiting // it is polling that waits
	}
	for id, p := range s.partitions {
		if p.queued.Load() == 0 && !p.paused {
			note(id, p.next, s.latest[id])
		}
	}
	for id, end := range s.ends {
		if offset, found := s.others[id]; found && s.partitions[id] == nil {
			note(id, offset, end)
		}
	}
	return waiting
}

func (s standstills) explain(ctx context.Context, still offsets) error {
	if len(still) == 0 {
		return nil
	}
	client, err := s.connection.Open(s.log, fetchOptions(shortFetchWait)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for id, offset := range still {
		found, err := probe(ctx, client, id, offset, s.fetchWait)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // reading has ended
		case err != nil:
			s.in.Retrying(fmt.Sprintf("Reading topic %s partition %d", id.topic, id.number), err)
		case found.slowRead > 0 && s.mayRejoinFor(id):
			return slowStorageError{id, min(4*max(found.slowRead, s.fetchWait), longestFetchWait).Round(time.Millisecond)}
		case found.emptyTo > offset:
			// The group is not moved, so a mistake here could skip no record.
			s.emptyTo[id] = found.emptyTo
			s.mu.Lock()
			s.pass(id, found.emptyTo)
			s.mu.Unlock()
			s.wake()
		default:
			return nil // it only waits for its fetch, and probing more would slow all down
		}
	}
	return nil
}

// mayRejoinFor is false while a batch is stuck, which the new member would not know of.
func (m *member) mayRejoinFor(id partitionID) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.partitions {
		if p.queued.Load() > 0 && time.Since(*p.movedAt.Load()) >= stuckAfter {
			return false
		}
	}
	return m.partitions[id] != nil && len(m.overdue) == 0 && m.fetchWait < longestFetchWait
}

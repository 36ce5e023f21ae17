package inputkafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/lane"
)

// Read-ahead is bounded in three steps, since the last two drop what the client
// has fetched already, and cost a second read. Past sharedBytes, polling waits.
// If that lasts, partitions that hold their share are paused, so a stuck one does
// not hold up the rest. But a fetch can be far larger than a share, so once stuck
// partitions hold tightBytes, each takes only its share of a fetch.
const (
	// sharedBytes is for all partitions, from the poll until delivery. Up to windowBytes more
	// may be in flight, or a distant sink would get little for each round trip.
	sharedBytes = 12 << 20
	windowBytes = 2 * sharedBytes
	tightBytes  = 2 * sharedBytes
	// Each record counts with resultBytes for what components make of it, and with
	// messageBytes if the pipeline holds it as a Benthos message with metadata.
	resultBytes, messageBytes = 128, 512
	// pollRecords leaves the rest of a fetch in the client, which asks that broker for no more meanwhile.
	pollRecords = 4096
	// pauseDelay spares a fast output the cost of pausing and resuming.
	pauseDelay = 250 * time.Millisecond
	// A partition that has not moved for stuckAfter is not waited for.
	stuckAfter = 2 * time.Second
	// chunkBytes lets a large fetch be freed piece by piece.
	chunkBytes = 1 << 20
)

var errAtEnd = errors.New("the end is reached")

// read polls until a failure or the end. The membership outlives it.
func (m *member) read(ctx context.Context) error {
	if err := m.ping(ctx); err != nil {
		return err
	}
	work, ctx := errgroup.WithContext(ctx)
	var pollErr error
	work.Go(func() error {
		pollErr = m.poll(ctx)
		return pollErr
	})
	work.Go(func() error { return m.tend(ctx) })
	work.Go(func() error { return m.watch(ctx) })
	work.Go(func() error { return m.watchStandstills(ctx) })
	switch err := work.Wait(); {
	case failure.ClassOf(pollErr) == failure.Stop:
		return pollErr // the client reports it only once, so no retry may hide it
	case errors.Is(err, errAtEnd):
		return nil
	default:
		return err
	}
}

func (m *member) poll(ctx context.Context) error {
	for ctx.Err() == nil {
		m.awaitRoom(ctx)
		fetches := m.client.PollRecords(ctx, pollRecords)
		m.client.UpdateFetchMaxBytes(m.sizer.next(), fetchBytes)
		err := m.admit(fetches)
		m.client.AllowRebalance()
		if err != nil {
			return err
		}
	}
	return nil
}

// admit queues all that was fetched, also when it returns a failure.
func (m *member) admit(fetches kgo.Fetches) (err error) {
	surcharge := resultBytes
	if m.in.BuildsMessages() {
		surcharge += messageBytes
	}
	m.mu.Lock()
	share, rewind := m.share(), map[string]map[int32]kgo.EpochOffset{}
	total, _, _ := m.load()
	fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
		id := partitionID{fetched.Topic, fetched.Partition}
		p := m.partitions[id]
		for rest := fetched.Records; p != nil && len(rest) > 0; {
			limit := int64(math.MaxInt64)
			if total >= tightBytes {
				limit = share - p.queued.Load()
			}
			if _, cut := rewind[id.topic][id.number]; cut || limit <= 0 {
				if rewind[id.topic] == nil {
					rewind[id.topic] = map[int32]kgo.EpochOffset{}
				}
				rewind[id.topic][id.number] = kgo.EpochOffset{Epoch: -1, Offset: p.next}
				break
			}
			copied, taken := copyRecords(rest, int(min(limit, chunkBytes)), surcharge)
			p.add(copied)
			rest = rest[taken:]
		}
		if fetched.Err != nil && failure.ClassOf(err) != failure.Stop {
			err = cmp.Or(m.classify(fetched.Err, id, p), err)
		}
	})
	m.mu.Unlock()
	m.client.SetOffsets(rewind)
	return err
}

func (m *member) classify(err error, id partitionID, p *partition) error {
	err = m.client.Explain(err, time.Now())
	if id.topic == "" {
		return kafkaclient.Classify("reading as a member of group "+m.group, err)
	}
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		return gone(m.group, id, loss.ConsumedTo)
	}
	if errors.Is(err, kerr.OffsetOutOfRange) && p != nil {
		return gone(m.group, id, p.next)
	}
	if errors.Is(err, kerr.UnknownTopicID) || kafkaclient.IsMissingTopic(err) {
		return nil // watch reports it, and the other topics are read on
	}
	work := "reading " + id.String()
	if errors.Is(err, kgo.ErrMaxDecompress) {
		return failure.Stopf("%s: %w", work, err).WithFix("move the group past that batch with kafka-consumer-groups.sh --reset-offsets")
	}
	return kafkaclient.Classify(work, err)
}

// share and load are called with m.mu held.
func (m *member) share() int64 {
	return int64(min(sharedBytes/max(len(m.partitions), 1), lane.QueueBytes))
}

// load returns the bytes queued, whether any of them are on the move, and the
// partitions that are full and still being fetched.
func (m *member) load() (total int64, moving bool, full []*partition) {
	share, inFlight := m.share(), 0
	for _, p := range m.partitions {
		queued := p.queued.Load()
		total, inFlight = total+queued, inFlight+p.lane.WindowBytes()
		moving = moving || queued > 0 && time.Since(*p.movedAt.Load()) < stuckAfter
		if queued >= share && !p.paused {
			full = append(full, p)
		}
	}
	return total - int64(min(inFlight, windowBytes)), moving, full
}

func (m *member) awaitRoom(ctx context.Context) {
	for started := time.Now(); !m.makeRoom(time.Since(started) >= pauseDelay); {
		select {
		case <-m.wakeReader:
		case <-time.After(pauseDelay):
		case <-ctx.Done():
			return
		}
	}
}

// makeRoom reports whether to poll now.
func (m *member) makeRoom(mayPause bool) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	total, moving, full := m.load()
	if total < sharedBytes {
		return true
	}
	if len(full) > 0 {
		if !mayPause || len(full) == len(m.partitions) {
			return false
		}
		m.client.PauseFetchPartitions(setPaused(full, true))
	}
	return total < tightBytes || !moving
}

func setPaused(partitions []*partition, paused bool) map[string][]int32 {
	ids := map[string][]int32{}
	for _, p := range partitions {
		p.paused = paused
		ids[p.topic] = append(ids[p.topic], p.number)
	}
	return ids
}

// tend does what cannot wait for a poll to return: it reports readiness,
// resumes partitions and sees the end.
func (m *member) tend(ctx context.Context) error {
	ready := false
	for {
		settled, atEnd := m.review()
		if settled && !ready {
			m.in.Ready()
		}
		if settled && atEnd {
			return errAtEnd
		}
		ready = settled
		select {
		case <-m.wakeTender:
		case <-ctx.Done():
			return nil
		}
	}
}

func (m *member) review() (settled, atEnd bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	var drained []*partition
	share := m.share()
	for id, p := range m.partitions {
		if p.paused && p.queued.Load() <= share/2 && !m.overdue[id] {
			drained = append(drained, p)
		}
		m.pass(id, p.delivered.Load().Offset)
	}
	if len(drained) > 0 {
		m.client.ResumeFetchPartitions(setPaused(drained, false))
	}
	return m.settled, m.in.StopAtEnd() && len(m.ends) == 0
}

// pass notes how far a partition is delivered. It is called with m.mu held.
func (m *member) pass(id partitionID, offset int64) {
	if end, awaited := m.ends[id]; awaited && offset >= end {
		delete(m.ends, id)
	}
}

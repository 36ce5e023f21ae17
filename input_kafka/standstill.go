package inputkafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

// slowStorageError asks for a new client, since one's fetch wait cannot be changed.
type slowStorageError struct {
	partitionID
	fetchWait time.Duration
}

func (e slowStorageError) Error() string {
	return fmt.Sprintf("%v is in tiered storage, which needs a fetch to wait %v", e.partitionID, e.fetchWait)
}

// watchStandstills finds out why a partition with records to go gets none.
func (m *member) watchStandstills(ctx context.Context) error {
	emptyTo := offsets{} // what earlier probes found
	var before offsets
	for failure.Sleep(ctx, healthPeriod/2) == nil {
		now := m.waiting(emptyTo)
		still := maps.Clone(now)
		maps.DeleteFunc(still, func(id partitionID, offset int64) bool {
			earlier, waited := before[id]
			return !waited || earlier != offset
		})
		if err := m.explain(ctx, still, emptyTo); err != nil {
			return err
		}
		before = now
	}
	return nil
}

// waiting has the offset of each partition that is short of its end and has nothing
// queued. With stop_at_end that includes other members', whose commits stay short too.
func (m *member) waiting(emptyTo offsets) offsets {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting := offsets{}
	note := func(id partitionID, offset, end int64) {
		if offset := max(offset, emptyTo[id]); offset < end {
			waiting[id] = offset
		}
	}
	if total, _, _ := m.load(); total >= sharedBytes {
		return waiting // it is polling that waits
	}
	for id, p := range m.partitions {
		if p.queued.Load() == 0 && !p.paused {
			note(id, p.next, m.latest[id])
		}
	}
	for id, end := range m.ends {
		if offset, found := m.others[id]; found && m.partitions[id] == nil {
			note(id, offset, end)
		}
	}
	return waiting
}

func (m *member) explain(ctx context.Context, still, emptyTo offsets) error {
	if len(still) == 0 {
		return nil
	}
	client, err := m.connection.Open(m.log, fetchOptions(shortFetchWait)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for id, offset := range still {
		found, err := probe(ctx, client, id, offset, m.fetchWait)
		switch {
		case ctx.Err() != nil:
			return nil //nolint:nilerr // reading has ended
		case err != nil:
			m.in.Retrying("Reading "+id.String(), err)
		case found.slowRead > 0 && m.mayRejoinFor(id):
			return slowStorageError{id, min(4*max(found.slowRead, m.fetchWait), longestFetchWait).Round(time.Millisecond)}
		case found.emptyTo > offset:
			// The group is not moved, so a mistake here could skip no record.
			emptyTo[id] = found.emptyTo
			m.mu.Lock()
			m.pass(id, found.emptyTo)
			m.mu.Unlock()
			m.wake()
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

const (
	// longestFetchWait is the most that a read from tiered storage may take.
	longestFetchWait = 30 * time.Second
	// untoldFetchWait is for brokers that cannot say what is in tiered storage.
	untoldFetchWait = 5 * time.Second

	// A ListOffsets request for this time gives the first offset on the broker's own disk.
	earliestLocal        = -4
	earliestLocalVersion = 8
)

// probed says why reading gets no records at an offset below the end. The client
// cannot: it shows neither empty answers nor empty batches.
type probed struct {
	// emptyTo is the offset up to which there is no record, as compaction leaves it.
	emptyTo int64
	// slowRead is set if records come only with a longer wait, and is how long they took.
	// Before 3.8 a broker cancels a read from tiered storage when the fetch's wait is over.
	slowRead time.Duration
	// isBlank is set if there was not even a batch, though the offset is below the end.
	isBlank bool
}

// target is an offset of a partition, and the broker that has it.
type target struct {
	partitionID
	topicID kadm.TopicID
	offset  int64
	client  *kafkaclient.Client
	leader  *kgo.Broker
}

// probe needs a client that reads nothing else, since a fetch holds up its connection.
func probe(ctx context.Context, client *kafkaclient.Client, id partitionID, offset int64, usualWait time.Duration) (found probed, err error) {
	started := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 2*longestFetchWait+kafkaclient.RequestTimeout)
	defer cancel()
	topics, err := client.Admin.ListTopics(ctx, id.topic)
	if partition, exists := topics[id.topic].Partitions[id.number]; exists {
		found, err = target{id, topics[id.topic].ID, offset, client, client.Broker(int(partition.Leader))}.examine(ctx, usualWait)
	} else if err == nil {
		err = kerr.UnknownTopicOrPartition
	}
	return found, kafkaclient.Classify(fmt.Sprintf("fetching offset %d", offset), client.Explain(err, started))
}

func (at target) examine(ctx context.Context, usualWait time.Duration) (probed, error) {
	found, err := at.fetch(ctx, usualWait)
	if err != nil || !found.isBlank {
		return found, err
	}
	localStart, isTold, err := at.localStart(ctx)
	if err != nil || isTold && at.offset >= localStart {
		return found, err
	}
	wait := untoldFetchWait
	if isTold {
		wait = longestFetchWait
	}
	started := time.Now()
	found, err = at.fetch(ctx, max(wait, usualWait))
	if !found.isBlank {
		found.slowRead = time.Since(started)
	} else if isTold && err == nil {
		err = failure.Retryf("the broker's tiered storage gave nothing in %v", wait).WithFix("look for the cause in the broker's log")
	}
	return found, err
}

// fetch finds the first record, or else where the empty batches end. It takes a blank
// answer to mean that there is no record up to the end.
func (at target) fetch(ctx context.Context, wait time.Duration) (probed, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = at.number, at.offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = int32(wait.Milliseconds()), 1, fetchBytes, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: at.topic, TopicID: at.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, at.leader)
	if err != nil {
		return probed{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		// A client over its quota gets such an answer, which says nothing.
		return probed{emptyTo: at.offset}, kerr.ErrorForCode(response.ErrorCode)
	}
	raw := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{Offset: at.offset, KeepControlRecords: true, IsolationLevel: kgo.ReadCommitted()}
	parsed, next := kgo.ProcessFetchPartition(options, raw, at.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), nil)
	if len(parsed.Records) > 0 {
		next = parsed.Records[0].Offset
	}
	if len(raw.RecordBatches) == 0 && at.offset < raw.LastStableOffset {
		return probed{emptyTo: raw.LastStableOffset, isBlank: true}, parsed.Err
	}
	return probed{emptyTo: next}, parsed.Err
}

func (at target) localStart(ctx context.Context) (offset int64, isTold bool, err error) {
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Partition, partition.Timestamp = at.number, earliestLocal
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: at.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, at.leader)
	switch {
	case err != nil || response.Version < earliestLocalVersion:
		return 0, false, err
	case len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1:
		return 0, false, errors.New("the broker's answer lacks the partition")
	}
	listed := response.Topics[0].Partitions[0]
	return listed.Offset, true, kerr.ErrorForCode(listed.ErrorCode)
}

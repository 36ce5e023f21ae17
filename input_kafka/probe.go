package inputkafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

const (
	// longestFetchWait is the most that a read from tiered storage may take.
	longestFetchWait = 30 * time.Second
	// untoldFetchWait is for brokers that cannot say what is in tiered storage.
	untoldFetchWait = 5 * time.Second

	// A ListOffsets request for this time gives the first offset on the broker's own disk.
	earliestLocal        = -4
	earliestLocalVersion = 8
)

var errNoAnswer = errors.New("the broker's answer lacks the partition")

// probed says why reading gets no records at an offset below the end. The client
// cannot: it shows neither empty answers nor empty batches.
type probed struct {
	// emptyTo is the offset up to which there is no record, as compaction leaves it.
	emptyTo int64
	// slowRead is set if records come only with a longer wait, and is how long they took.
	// Before 3.8 a broker cancels a read from tiered storage when the fetch's wait is over.
	slowRead time.Duration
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
	got, err := at.fetch(ctx, usualWait)
	if err != nil || !got.isBlank {
		return probed{emptyTo: got.next}, err
	}
	localStart, isTold, err := at.localStart(ctx)
	if err != nil {
		return probed{}, err
	}
	if isTold && at.offset >= localStart {
		return probed{emptyTo: got.end}, nil
	}
	wait := untoldFetchWait
	if isTold {
		wait = longestFetchWait
	}
	started := time.Now()
	got, err = at.fetch(ctx, max(wait, usualWait))
	switch {
	case err != nil:
		return probed{}, err
	case !got.isBlank:
		return probed{emptyTo: got.next, slowRead: time.Since(started)}, nil
	case isTold:
		return probed{}, failure.Retryf("the broker's tiered storage gave nothing in %v", wait).WithFix("look for the cause in the broker's log")
	}
	return probed{emptyTo: got.end}, nil
}

type answer struct {
	// next is where the first record is, or else where the empty batches end.
	next, end int64
	// isBlank is set if there was not even a batch, though the offset is below the end.
	isBlank bool
}

func (at target) fetch(ctx context.Context, wait time.Duration) (answer, error) {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.Partition, partition.FetchOffset, partition.PartitionMaxBytes = at.number, at.offset, fetchBytes
	request := kmsg.NewPtrFetchRequest()
	request.MaxWaitMillis, request.MinBytes, request.MaxBytes, request.IsolationLevel = int32(wait.Milliseconds()), 1, fetchBytes, 1
	request.Topics = []kmsg.FetchRequestTopic{{Topic: at.topic, TopicID: at.topicID, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, at.leader)
	if err != nil {
		return answer{}, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		// A client over its quota gets such an answer, which says nothing.
		return answer{next: at.offset}, kerr.ErrorForCode(response.ErrorCode)
	}
	raw := &response.Topics[0].Partitions[0]
	options := kgo.ProcessFetchPartitionOpts{Offset: at.offset, KeepControlRecords: true, IsolationLevel: kgo.ReadCommitted()}
	parsed, next := kgo.ProcessFetchPartition(options, raw, at.client.OptValue(kgo.WithDecompressor).(kgo.Decompressor), nil)
	if len(parsed.Records) > 0 {
		next = parsed.Records[0].Offset
	}
	return answer{next: next, end: raw.LastStableOffset, isBlank: len(raw.RecordBatches) == 0 && at.offset < raw.LastStableOffset}, parsed.Err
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
		return 0, false, errNoAnswer
	}
	listed := response.Topics[0].Partitions[0]
	return listed.Offset, true, kerr.ErrorForCode(listed.ErrorCode)
}

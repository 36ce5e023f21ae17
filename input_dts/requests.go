package inputdts

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/kafkaclient"
)

const (
	// The times that ListOffsets takes for the two ends of the log.
	logStart, logEnd = -2, -1

	fetchBytes = 1 << 20
	fetchWait  = time.Second
	// emptyFetchPause keeps a store that ignores fetchWait from being asked in a tight loop.
	emptyFetchPause = 100 * time.Millisecond
	// DTS sends heartbeats, so a store that is silent for this long may have
	// been replaced and left running.
	suspiciousSilence = 10 * time.Second
)

var (
	errNoPartition = errors.New("the answer lacks partition 0")
	decompressor   = kgo.DefaultDecompressor()
)

// offsetAt returns the first offset at or after a time, or -1. Unlike Kafka, DTS
// takes seconds.
func (d *dstore) offsetAt(ctx context.Context, seconds int64) (int64, error) {
	const work = "looking up an offset"
	partition := kmsg.NewListOffsetsRequestTopicPartition()
	partition.Timestamp = seconds
	request := kmsg.NewPtrListOffsetsRequest()
	request.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: d.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{partition}}}
	response, err := request.RequestWith(ctx, d.leader)
	if err == nil && (len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1) {
		err = errNoPartition
	}
	if err != nil {
		return 0, kafkaclient.Classify(work, err)
	}
	answer := response.Topics[0].Partitions[0]
	return answer.Offset, kafkaclient.Classify(work, kerr.ErrorForCode(answer.ErrorCode))
}

// fetch returns records from an offset on, or none after fetchWait, and the offset
// to go on from. They are known to be of this store.
func (d *dstore) fetch(ctx context.Context, offset int64) (records []*kgo.Record, next int64, err error) {
	asked := time.Now()
	records, next, err = d.fetchUnverified(ctx, offset)
	if err == nil && next == offset {
		err = failure.Sleep(ctx, emptyFetchPause-time.Since(asked))
	}
	if err != nil {
		return records, next, kafkaclient.Classify(fmt.Sprintf("fetching offset %d", offset), err)
	}
	if d.dials.Load() != d.verifiedDials || next == offset && time.Since(d.verifiedAt) > suspiciousSilence {
		err = d.verify(ctx)
	}
	return records, next, err
}

func (d *dstore) fetchUnverified(ctx context.Context, offset int64) ([]*kgo.Record, int64, error) {
	for limit := fetchBytes; limit <= maxResponseBytes; limit *= 4 {
		partition := kmsg.NewFetchRequestTopicPartition()
		partition.FetchOffset, partition.PartitionMaxBytes = offset, int32(limit)
		request := kmsg.NewPtrFetchRequest()
		request.MaxWaitMillis, request.MinBytes, request.MaxBytes = int32(fetchWait.Milliseconds()), 1, int32(limit)
		request.Topics = []kmsg.FetchRequestTopic{{Topic: d.topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(ctx, d.leader)
		if err != nil {
			return nil, 0, err
		}
		if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
			return nil, 0, errors.Join(kerr.ErrorForCode(response.ErrorCode), errNoPartition)
		}
		answer := &response.Topics[0].Partitions[0]
		parsed, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Offset: offset}, answer, decompressor, nil)
		// Kafka sends a first batch whole, whatever the limit. DTS is not known to.
		if isCutShort := next == offset && len(answer.RecordBatches) >= limit; !isCutShort || parsed.Err != nil {
			return parsed.Records, next, parsed.Err
		}
	}
	return nil, 0, fmt.Errorf("the record is larger than %d bytes", maxResponseBytes)
}

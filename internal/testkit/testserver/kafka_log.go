package testserver

import (
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// The hooks in here make kfake's logs behave as a broker's do. They are for
// partition 0, and for a consumer that reads nothing else from its broker.

// fetchFilter returns the batches to answer a fetch with, or false to leave it to kfake.
type fetchFilter func(offset int64, wait time.Duration) (batches []byte, answers bool)

func (k *Kafka) filterFetches(topic string, filter fetchFilter) {
	id := k.Fake.TopicInfo(topic).TopicID
	k.Fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		request := r.(*kmsg.FetchRequest)
		// With no session each request names its offsets. A full session cache does the same.
		request.SessionID, request.SessionEpoch = 0, -1
		if len(request.Topics) != 1 || request.Topics[0].Topic != topic && request.Topics[0].TopicID != id {
			return nil, nil, false
		}
		asked, log := request.Topics[0].Partitions[0], k.Fake.PartitionInfo(topic, 0)
		if asked.Partition != 0 || asked.FetchOffset >= log.HighWatermark {
			return nil, nil, false
		}
		wait := time.Duration(request.MaxWaitMillis) * time.Millisecond
		batches, answers := filter(asked.FetchOffset, wait)
		if !answers {
			return nil, nil, false
		}
		if len(batches) == 0 {
			k.sleep(wait)
		}
		partition := kmsg.NewFetchResponseTopicPartition()
		partition.HighWatermark, partition.LastStableOffset, partition.RecordBatches = log.HighWatermark, log.HighWatermark, batches
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: topic, TopicID: id, Partitions: []kmsg.FetchResponseTopicPartition{partition}}}
		return response, nil, true
	})
}

// sleep delays one answer, and no other connection's.
func (k *Kafka) sleep(duration time.Duration) {
	k.Fake.SleepControl(func() { time.Sleep(duration) })
}

// CompactTail has fetches from an offset on find no records, as when the log cleaner
// has removed the last ones. The cleaner keeps an empty batch for an idempotent
// producer, and in later releases for any. Fetches from earlier offsets are kfake's.
func (k *Kafka) CompactTail(topic string, from int64, keepsEmptyBatch bool) {
	end := k.Fake.PartitionInfo(topic, 0).HighWatermark
	var batches []byte
	if keepsEmptyBatch {
		const lengthEnd, crcEnd, headerEnd = 12, 21, 61
		batch := kmsg.RecordBatch{FirstOffset: from, Length: headerEnd - lengthEnd, Magic: 2, LastOffsetDelta: int32(end - from - 1)}
		batch.CRC = int32(crc32.Checksum(batch.AppendTo(nil)[crcEnd:], crc32.MakeTable(crc32.Castagnoli)))
		batches = batch.AppendTo(nil)
	}
	k.filterFetches(topic, func(offset int64, _ time.Duration) ([]byte, bool) {
		return batches, offset >= from && offset < end
	})
}

// TierAway moves what a topic holds to a storage that takes so long to read. As in
// Kafka 3.6 and 3.7, a fetch that waits less gets an empty answer.
func (k *Kafka) TierAway(topic string, readTime time.Duration) {
	localStart := k.Fake.PartitionInfo(topic, 0).HighWatermark
	k.filterFetches(topic, func(offset int64, wait time.Duration) ([]byte, bool) {
		if offset < localStart && wait >= readTime {
			k.sleep(readTime)
		}
		return nil, offset < localStart && wait < readTime
	})
	k.Fake.ControlKey(kmsg.ListOffsets.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		k.Fake.KeepControl()
		const earliestLocal = -4
		request := r.(*kmsg.ListOffsetsRequest)
		if request.Topics[0].Topic != topic || request.Topics[0].Partitions[0].Timestamp != earliestLocal {
			return nil, nil, false
		}
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: topic, Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: localStart}}}}
		return response, nil, true
	})
}

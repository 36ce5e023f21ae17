package testdts

import (
	"encoding/binary"
	"sort"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wireLog is a store's record batches, as they are sent.
type wireLog struct {
	bytes []byte
	// starts has the first offset of each batch, and where in bytes it is. The last is the log's end.
	starts []batchStart
}

type batchStart struct {
	offset int64
	at     int
}

// ServeFromMemory answers fetches of the present records from one buffer. kfake copies
// each answer twice more, on cores that a real store would not share with its client.
func (d *DStore) ServeFromMemory() {
	d.tb.Helper()
	log := d.readAll()
	end := log.starts[len(log.starts)-1].offset
	d.Fake.ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		d.Fake.KeepControl()
		fetch := request.(*kmsg.FetchRequest)
		if len(fetch.Topics) == 0 || fetch.Topics[0].Partitions[0].FetchOffset >= end {
			return nil, nil, false
		}
		asked, answer := fetch.Topics[0].Partitions[0], kmsg.NewFetchResponseTopicPartition()
		answer.HighWatermark, answer.LastStableOffset, answer.RecordBatches = end, end, log.from(asked.FetchOffset, int(asked.PartitionMaxBytes))
		response := fetch.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: Topic, Partitions: []kmsg.FetchResponseTopicPartition{answer}}}
		return response, nil, true
	})
}

// from returns the batch that holds offset, and as many more as fit the limit.
func (l *wireLog) from(offset int64, limit int) []byte {
	end := sort.Search(len(l.starts), func(i int) bool { return l.starts[i].offset > offset })
	start := l.starts[end-1].at
	for end+1 < len(l.starts) && l.starts[end+1].at-start <= limit {
		end++
	}
	return l.bytes[start:l.starts[end].at]
}

func (d *DStore) readAll() *wireLog {
	// These are places in the header of a batch. Its length counts what follows that field.
	const lengthAt, afterLength, lastDeltaAt = 8, 12, 23
	log := &wireLog{starts: []batchStart{{}}}
	for {
		next := log.starts[len(log.starts)-1]
		partition, request := kmsg.NewFetchRequestTopicPartition(), kmsg.NewPtrFetchRequest()
		partition.FetchOffset, partition.PartitionMaxBytes = next.offset, 8<<20
		request.Topics = []kmsg.FetchRequestTopic{{Topic: Topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
		response, err := request.RequestWith(d.tb.Context(), d.client)
		require.NoError(d.tb, err)
		batches := response.Topics[0].Partitions[0].RecordBatches
		if len(batches) == 0 {
			return log
		}
		log.bytes = append(log.bytes, batches...)
		for next.at < len(log.bytes) {
			header := log.bytes[next.at:]
			next.offset += int64(binary.BigEndian.Uint32(header[lastDeltaAt:])) + 1
			next.at += afterLength + int(binary.BigEndian.Uint32(header[lengthAt:]))
			log.starts = append(log.starts, next)
		}
	}
}

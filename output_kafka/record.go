package outputkafka

import (
	"cmp"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"strconv"
	"time"
	"unsafe"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
)

// framingBytes is the most that a batch and its one record add to the data.
const framingBytes = 96

// layout says how a message becomes a record.
type layout struct {
	topic, key, partition *service.InterpolatedString
	canal                 *canalPartitioner // nil unless it is configured
	headers               *service.MetadataFilter
	tombstones            bool
}

// appendRecords converts the whole batch before any of it is sent, so that a
// reject leaves nothing written.
func (l *layout) appendRecords(records []kgo.Record, batch service.MessageBatch, lookUp func(name string, since time.Time) (*topic, error)) ([]kgo.Record, error) {
	started := time.Now()
	now := started.Truncate(time.Millisecond)
	var target *topic
	for _, msg := range batch {
		name, err := fields.Evaluate(fieldTopic, l.topic, msg)
		if err == nil && (target == nil || target.name != name) {
			target, err = lookUp(name, started.Add(-topicMaxAge))
		}
		if err != nil {
			return nil, message.Blame(msg, err)
		}
		longer, err := l.appendRecord(records, msg, target, now)
		if err != nil && target.seen.Before(started) {
			// The topic may have been given a higher limit or more partitions, as a reject advises.
			target, err = lookUp(name, started)
			if err == nil {
				longer, err = l.appendRecord(records, msg, target, now)
			}
		}
		if err != nil {
			return nil, message.Blame(msg, err)
		}
		records = longer
	}
	return records, nil
}

func (l *layout) appendRecord(records []kgo.Record, msg *service.Message, target *topic, now time.Time) ([]kgo.Record, error) {
	key, err := l.keyOf(msg)
	if err != nil {
		return nil, err
	}
	first, record := len(records), kgo.Record{Topic: target.name, Timestamp: now, Key: key, Value: kafkaclient.ValueOf(msg), Headers: l.headersOf(msg)}
	records, err = l.assign(records, msg, record, target.partitions)
	if err != nil {
		return nil, err
	}
	for i := first; i < len(records); i++ {
		if size := sizeOf(&records[i]); size > target.maxBytes {
			return nil, failure.Rejectf("a record of %d bytes is over the limit of %d for topic %s", size, target.maxBytes, target.name).
				WithFix("raise the topic's max.message.bytes, and %s if it is set", fieldMaxRecordBytes)
		}
	}
	if l.tombstones && record.Key != nil && record.Value != nil {
		if op, _ := msg.MetaGet(change.MetaOp); op == change.OpNames[change.Delete] {
			records = append(records, records[first])
			records[len(records)-1].Value = nil
		}
	}
	return records, nil
}

func (l *layout) headersOf(msg *service.Message) []kgo.RecordHeader {
	if l.headers.IsEmpty() {
		return nil
	}
	var headers []kgo.RecordHeader
	_ = l.headers.Walk(msg, func(name, value string) error {
		headers = append(headers, kgo.RecordHeader{Key: name, Value: bytesOf(value)})
		return nil
	})
	slices.SortFunc(headers, func(a, b kgo.RecordHeader) int { return cmp.Compare(a.Key, b.Key) })
	return headers
}

func sizeOf(record *kgo.Record) int {
	size := framingBytes + len(record.Key) + len(record.Value)
	for _, header := range record.Headers {
		size += len(header.Key) + len(header.Value) + 2*binary.MaxVarintLen32
	}
	return size
}

func (l *layout) keyOf(msg *service.Message) ([]byte, error) {
	if l.key != nil {
		key, err := fields.Evaluate(fieldKey, l.key, msg)
		if key == "" {
			return nil, err
		}
		return bytesOf(key), err
	}
	key, found := msg.MetaGet(change.MetaKey)
	if !found || isHeader(msg, key) {
		key, found = msg.MetaGet(kafkaclient.MetaKey)
	}
	if !found {
		return nil, nil
	}
	return bytesOf(key), nil
}

// isHeader reports whether the metadata `key` is only a consumed record's header
// of that name, which must not move the record away from others of its own key.
func isHeader(msg *service.Message, key string) bool {
	chunk, index, _ := message.SourceOf(msg)
	records, consumed := chunk.(kafkaclient.Records)
	if !consumed {
		return false
	}
	header, found := records.Header(index, change.MetaKey)
	return found && header == key
}

// bytesOf shares text's memory, which the client only reads. It is never nil.
func bytesOf(text string) []byte {
	if text == "" {
		return []byte{}
	}
	return unsafe.Slice(unsafe.StringData(text), len(text))
}

// javaHash keeps no state for a record that has a key.
var javaHash = kgo.StickyKeyPartitioner(nil).ForTopic("")

// assign appends a record to records, in one of the count partitions of its topic.
// It must choose the same again on a retry, and is called by several lanes at once.
func (l *layout) assign(records []kgo.Record, msg *service.Message, record kgo.Record, count int) (_ []kgo.Record, err error) {
	if l.canal != nil {
		return l.canal.assign(records, record, count)
	}
	records = append(records, record)
	switch last := &records[len(records)-1]; {
	case l.partition != nil:
		last.Partition, err = l.numberOf(msg, last.Topic, count)
	case last.Key != nil:
		last.Partition = int32(javaHash.Partition(last, count))
	default:
		last.Partition = int32(hashOrigin(msg) % uint32(count))
	}
	return records, err
}

// hashOrigin keeps records with no key in the order of their table or partition.
func hashOrigin(msg *service.Message) (sum uint32) {
	for _, name := range []string{change.MetaDatabase, change.MetaTable, kafkaclient.MetaTopic} {
		text, _ := msg.MetaGet(name)
		sum = crc32.Update(sum, crc32.IEEETable, bytesOf(text))
	}
	source, _ := msg.MetaGetMut(kafkaclient.MetaPartition)
	number, _ := source.(int64)
	return sum + uint32(number)
}

func (l *layout) numberOf(msg *service.Message, topic string, count int) (int32, error) {
	text, err := fields.Evaluate(fieldPartition, l.partition, msg)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseInt(text, 10, 32)
	if err != nil || number < 0 || int(number) >= count {
		return 0, failure.Rejectf("topic %s has partitions 0 to %d, and not %.40q", topic, count-1, text).
			WithFix("correct the %s setting, or add partitions", fieldPartition)
	}
	return int32(number), nil
}

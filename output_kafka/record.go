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
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
)

// framingBytes is the most that a batch and its one record add to the data.
const framingBytes = 96

// layout says how a message becomes a record.
type layout struct {
	topic, key, partition *mapper.Text
	canal                 *canalPartitioner // nil unless it is configured
	headers               *service.MetadataFilter
	tombstones            bool
	// dependsOnOrder tells of the Bloblang in the fields, and isTopicBySubject of that in topic.
	dependsOnOrder, isTopicBySubject bool
}

// appendRecords converts the whole batch before any of it is sent, so that a
// reject leaves nothing written.
func (l *layout) appendRecords(records []kgo.Record, batch service.MessageBatch, lookUp func(name string, since time.Time) (*topic, error)) ([]kgo.Record, error) {
	started, names := time.Now(), map[change.Subject]string{}
	var target *topic
	for _, item := range message.Items(batch) {
		name, err := l.topicOf(&item, names)
		if err == nil && (target == nil || target.name != name) {
			target, err = lookUp(name, started.Add(-topicMaxAge))
		}
		if err != nil {
			return nil, message.Blame(item.Message(), err)
		}
		longer, err := l.appendRecord(records, &item, target)
		if err != nil && target.seen.Before(started) {
			// The topic may have been given a higher limit or more partitions, as a reject advises.
			target, err = lookUp(name, started)
			if err == nil {
				longer, err = l.appendRecord(records, &item, target)
			}
		}
		if err != nil {
			return nil, message.Blame(item.Message(), err)
		}
		records = longer
	}
	return records, nil
}

func (l *layout) topicOf(item *message.Item, known map[change.Subject]string) (name string, err error) {
	if name, isStatic := l.topic.Static(); isStatic {
		return name, nil
	}
	subject, hasSubject := item.Subject()
	if name, isKnown := known[subject]; isKnown && hasSubject {
		return name, nil
	}
	name, err = fields.Evaluate(fieldTopic, l.topic, item.Message())
	if hasSubject && l.isTopicBySubject {
		known[subject] = name
	}
	return name, err
}

func (l *layout) appendRecord(records []kgo.Record, item *message.Item, target *topic) ([]kgo.Record, error) {
	key, err := l.keyOf(item)
	if err != nil {
		return nil, err
	}
	first, value := len(records), item.Body()
	if len(value) == 0 {
		value = kafkaclient.ValueOf(item.Message())
	}
	records = append(records, kgo.Record{Topic: target.name, Key: key, Value: value, Headers: l.headersOf(item)})
	records, err = l.assign(records, item, target.partitions)
	if err != nil {
		return nil, err
	}
	for i := first; i < len(records); i++ {
		if size := sizeOf(&records[i]); size > target.maxBytes {
			return nil, failure.Rejectf("a record of %d bytes is over the limit of %d for topic %s", size, target.maxBytes, target.name).
				WithFix("raise the topic's max.message.bytes, and %s if it is set", fieldMaxRecordBytes)
		}
	}
	if l.tombstones && key != nil && value != nil && isDelete(item) {
		records = append(records, records[first])
		records[len(records)-1].Value = nil
	}
	return records, nil
}

func isDelete(item *message.Item) bool {
	chunk, index, _ := item.Source()
	if changes := message.ChangesIn(chunk); changes != nil {
		return changes.Op(index) == change.Delete
	}
	op, _ := item.Message().MetaGet(change.MetaOp)
	return op == change.OpNames[change.Delete]
}

func (l *layout) headersOf(item *message.Item) []kgo.RecordHeader {
	if l.headers.IsEmpty() {
		return nil
	}
	var headers []kgo.RecordHeader
	_ = l.headers.Walk(item.Message(), func(name, value string) error {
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

func (l *layout) keyOf(item *message.Item) ([]byte, error) {
	if l.key != nil {
		key, err := fields.Evaluate(fieldKey, l.key, item.Message())
		if key == "" {
			return nil, err
		}
		return bytesOf(key), err
	}
	chunk, index, _ := item.Source()
	if changes := message.ChangesIn(chunk); changes != nil {
		if key := changes.Key(index); len(key) > len("null") {
			return key, nil
		}
	} else if consumed, ok := chunk.(kafkaclient.Records); ok {
		return consumed.RecordKey(index), nil
	}
	msg := item.Message()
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

// assign puts the last of records in one of the count partitions of its topic. It must
// choose the same again on a retry, and is called by several lanes at once.
func (l *layout) assign(records []kgo.Record, item *message.Item, count int) (_ []kgo.Record, err error) {
	switch last := &records[len(records)-1]; {
	case l.canal != nil:
		return l.canal.assign(records[:len(records)-1], *last, count)
	case l.partition != nil:
		last.Partition, err = l.numberOf(item.Message(), last.Topic, count)
	case count == 1:
	case last.Key != nil:
		last.Partition = int32(javaHash.Partition(last, count))
	default:
		last.Partition = int32(hashOrigin(item.Message()) % uint32(count))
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

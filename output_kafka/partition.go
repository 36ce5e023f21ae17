package outputkafka

import (
	"errors"
	"hash/crc32"
	"strconv"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/kafkaclient"
)

// partitioner appends a record to records, in one of the count partitions of
// its topic. It must choose the same again on a retry, and is called by several
// lanes at once.
type partitioner func(records []kgo.Record, msg *service.Message, record kgo.Record, count int) ([]kgo.Record, error)

func readPartitioner(f fields.Reader) partitioner {
	number, canal := f.Interpolated(fieldPartition), readCanal(f.Object(fieldCanal))
	switch {
	case number != nil && canal != nil:
		f.Check(fieldPartition, errors.New("cannot be combined with "+fieldCanal))
	case number != nil:
		return byNumber(number)
	case canal != nil:
		return canal
	}
	return byKey
}

// javaHash keeps no state for a record that has a key.
var javaHash = kgo.StickyKeyPartitioner(nil).ForTopic("")

func byKey(records []kgo.Record, msg *service.Message, record kgo.Record, count int) ([]kgo.Record, error) {
	records = append(records, record)
	if last := &records[len(records)-1]; last.Key != nil {
		last.Partition = int32(javaHash.Partition(last, count))
	} else {
		last.Partition = int32(hashOrigin(msg) % uint32(count))
	}
	return records, nil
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

func byNumber(number *service.InterpolatedString) partitioner {
	return func(records []kgo.Record, msg *service.Message, record kgo.Record, count int) ([]kgo.Record, error) {
		text, err := fields.Evaluate(fieldPartition, number, msg)
		if err != nil {
			return nil, err
		}
		partition, err := strconv.ParseInt(text, 10, 32)
		if err != nil || partition < 0 || int(partition) >= count {
			return nil, failure.Rejectf("topic %s has partitions 0 to %d, and not %.40q", record.Topic, count-1, text).
				WithFix("correct the %s setting, or add partitions", fieldPartition)
		}
		record.Partition = int32(partition)
		return append(records, record), nil
	}
}

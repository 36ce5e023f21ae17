package kafkaclient

import "github.com/redpanda-data/benthos/v4/public/service"

// The metadata of a message that came from Kafka. MetaKey is absent for a null
// key. MetaTombstone and MetaReplay are true or absent.
const (
	MetaTopic     = "kafka_topic"
	MetaPartition = "kafka_partition"
	MetaOffset    = "kafka_offset"
	MetaKey       = "kafka_key"
	MetaTimestamp = "kafka_timestamp_ms"
	MetaTombstone = "kafka_tombstone"
	MetaReplay    = "kafka_replay"
)

// Records is a chunk of consumed records.
type Records interface {
	Topic() string
	// RecordKey is nil for a null key.
	RecordKey(i int) []byte
	// Header returns the header that gave record i's message its metadata of that name.
	Header(i int, name string) (value string, found bool)
}

// IsTombstone reports whether a message is a record with a null value, which no
// processor has given a body since.
func IsTombstone(msg *service.Message) bool {
	if body, _ := msg.AsBytes(); len(body) > 0 {
		return false
	}
	flag, _ := msg.MetaGet(MetaTombstone)
	return flag == "true"
}

// ValueOf returns a message's body as a record's value, which is nil only for a tombstone.
func ValueOf(msg *service.Message) []byte {
	if body, _ := msg.AsBytes(); len(body) > 0 {
		return body
	}
	if IsTombstone(msg) {
		return nil
	}
	return []byte{}
}

package kafkaclient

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

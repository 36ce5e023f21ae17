// Package outputkafka is the kafka_producer output, and the Bloblang method escape_topic.
package outputkafka

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	fieldTopic          = "topic"
	fieldKey            = "key"
	fieldPartition      = "partition"
	fieldMetadata       = "metadata"
	fieldTombstones     = "tombstones_on_delete"
	fieldCompression    = "compression"
	fieldMaxRecordBytes = "max_record_bytes"
	fieldIdempotent     = "idempotent"
	fieldTimeout        = "timeout"
)

var (
	codecs = map[string]kgo.CompressionCodec{
		"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
		"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}
	codecNames = slices.Sorted(maps.Keys(codecs))
)

func init() {
	spec := service.NewConfigSpec().
		Categories("Services").
		Summary("Writes messages to Kafka in order, idempotently, and waits for all in-sync replicas.").
		Description("An empty message whose metadata `kafka_tombstone` is true is written with a null value.").
		Fields(
			service.NewInterpolatedStringField(fieldTopic).
				Description("The topic. One that does not exist is created only if the brokers create topics automatically. `escape_topic()` makes any name legal, and keeps distinct names distinct.").
				Example("cdc.${! @database.escape_topic() }.${! @table.escape_topic() }"),
			service.NewInterpolatedStringField(fieldKey).
				Description("The record's key; an empty result means none. By default it is the metadata `key`, or else `kafka_key`.").
				Optional(),
			service.NewInterpolatedStringField(fieldPartition).
				Description("The partition's number. By default the key is hashed as Java's client does, and records with no key stay together by table or by source partition.").
				Optional(),
			canalField(),
			service.NewMetadataFilterField(fieldMetadata).Description("The metadata to write as headers."),
			service.NewBoolField(fieldTombstones).
				Description("Follow each delete with a null value under the same key, so that compaction removes the key.").
				Default(false),
			fields.NewEnum(fieldCompression, codecNames...).Description("How to compress record batches.").Default("snappy"),
			service.NewIntField(fieldMaxRecordBytes).
				Description("The largest record before compression; a larger one is a reject. By default it is the topic's `max.message.bytes`, or Kafka's default for that if the user may not read it.").
				Optional().Advanced(),
			fields.NewDuration(fieldTimeout).
				Description("How long a batch may take, once those before it are written, until it is reported as failed and sent again.").
				Default("10s").Advanced(),
			service.NewBoolField(fieldIdempotent).
				Description("Turn this off only for brokers that refuse idempotent writes. One request is then sent to a broker at a time; a lost answer repeats records, and a request that was given up on can land after a later one.").
				Default(true).Advanced(),
		).
		Fields(kafkaclient.Fields()...)
	plugin.RegisterOutput("kafka_producer", spec, newProducer)

	escape := bloblang.NewPluginSpec().Category("String Manipulation").
		Description("Makes a name fit to be one part of a Kafka topic. Letters, digits, hyphens and underscores stay as they are, and distinct names stay distinct.")
	bloblang.MustRegisterMethodV2("escape_topic", escape, func(*bloblang.ParsedParams) (bloblang.Method, error) {
		return bloblang.StringMethod(func(name string) (any, error) { return kafkaclient.EscapeTopic(name), nil }), nil
	})
}

func newProducer(conf *service.ParsedConfig, res *service.Resources) (*producer, error) {
	connection, err := kafkaclient.ReadConnection(conf)
	f := fields.Read(conf)
	p := &producer{
		connection: connection, log: res.Logger(),
		codec:      codecs[f.Enum(fieldCompression, codecNames...)],
		timeout:    f.DurationAtLeast(fieldTimeout, 100*time.Millisecond),
		idempotent: f.Bool(fieldIdempotent),
		topics:     topics{maxRecordBytes: f.IntAtLeast(fieldMaxRecordBytes, 1024)},
		layout: layout{
			topic:      f.Text(fieldTopic),
			key:        f.Text(fieldKey),
			partition:  f.Text(fieldPartition),
			canal:      readCanal(f.Object(fieldCanal)),
			headers:    fields.Get(f, fieldMetadata, (*service.ParsedConfig).FieldMetadataFilter),
			tombstones: f.Bool(fieldTombstones),
		},
	}
	p.layout.isTopicBySubject = gate.IsBySubject(f.String(fieldTopic))
	p.layout.dependsOnOrder = slices.ContainsFunc([]string{fieldTopic, fieldKey, fieldPartition}, func(field string) bool {
		return mapping.AnalyzeAny(f.String(field)).DependsOnOrder()
	})
	if p.layout.partition != nil && p.layout.canal != nil {
		f.Check(fieldPartition, errors.New("cannot be combined with "+fieldCanal))
	}
	if f.String(fieldTopic) == "" {
		f.Check(fieldTopic, errors.New("is empty"))
	}
	return p, errors.Join(err, f.Err())
}

// Package inputkafka is the kafka_consumer input, with its hooks and replay.
package inputkafka

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/channel"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	inputName = "kafka_consumer"

	fieldTopics         = "topics"
	fieldGroup          = "group"
	fieldStartFrom      = "start_from"
	fieldOnStartup      = "on_startup"
	fieldOnShutdown     = "on_shutdown"
	fieldInstanceID     = "instance_id"
	fieldSessionTimeout = "session_timeout"
	fieldCommitPeriod   = "commit_period"
	fieldTopicRefresh   = "topic_refresh_period"
)

func init() {
	spec := service.NewConfigSpec().
		Categories("Services").
		Summary("Reads Kafka topics in a consumer group, each partition in order, and commits only what the output has acknowledged.").
		Description("Records of aborted or open transactions are not read. Messages carry the metadata `kafka_topic`, `kafka_partition`, `kafka_offset`, `kafka_key`, `kafka_timestamp_ms` and the record's headers. A tombstone also has `kafka_tombstone`, and a replayed record `kafka_replay`.").
		Fields(
			service.NewStringListField(fieldTopics).
				Description("Topic names, or regular expressions between slashes.").
				Example([]string{"orders", `/^cdc\./`}),
			service.NewStringField(fieldGroup).Description("The consumer group. Its members share the partitions."),
			service.NewStringField(fieldStartFrom).
				Description("Where a group starts on a topic that it has never read: `earliest`, `latest` or a time ("+timetext.Forms+"). `committed` refuses such a topic. Partitions that appear later are read from their start.").
				Default("earliest"),
			service.NewProcessorListField(fieldOnStartup).
				Description("Processors that run once, on the message `{}`, before the first read. A failure stops the input, unless it asks for a retry.").
				Default([]any{}),
			service.NewProcessorListField(fieldOnShutdown).
				Description("Processors that run once, on the message `{}`, after the last commit.").
				Default([]any{}),
			channel.InputsField(),
			replayField(),
		).
		Fields(kafkaclient.Fields()...).
		Fields(
			fields.NewText(fieldInstanceID,
				"Makes this a static member, whose partitions wait for it through a restart shorter than `session_timeout`. Each process needs its own.").Advanced(),
			fields.NewDuration(fieldSessionTimeout).
				Description("How long the group waits for a silent member before it gives the partitions to others.").
				Default("45s").Advanced(),
			fields.NewDuration(fieldCommitPeriod).
				Description("How often to commit. A crash repeats about this much.").
				Default("1s").Advanced(),
			fields.NewDuration(fieldTopicRefresh).
				Description("How often to look for new partitions, and for new topics that match.").
				Default("30s").Advanced(),
		)
	plugin.RegisterInput(inputName, spec, newConsumer)
}

type settings struct {
	res                                        *service.Resources
	log                                        *service.Logger
	connection                                 kafkaclient.Connection
	topics                                     topicSet
	group, instanceID                          string
	sessionTimeout, commitPeriod, topicRefresh time.Duration
	// startAt is set if startFrom is a time, and not one of the words.
	startFrom string
	startAt   timetext.Time
}

func newConsumer(conf *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
	f := fields.Read(conf)
	connection, connectionErr := kafkaclient.ReadConnection(conf)
	topics, err := parseTopics(f.Strings(fieldTopics))
	f.Check(fieldTopics, err)
	from, at := readStart(f)
	c := &consumer{
		fetchWait: shortFetchWait,
		settings: settings{
			res: res, log: res.Logger(), connection: connection, topics: topics, startFrom: from, startAt: at,
			group: f.String(fieldGroup), instanceID: f.String(fieldInstanceID),
			sessionTimeout: f.DurationAtLeast(fieldSessionTimeout, time.Second),
			commitPeriod:   f.DurationAtLeast(fieldCommitPeriod, 10*time.Millisecond),
			topicRefresh:   f.DurationAtLeast(fieldTopicRefresh, time.Second),
		},
		replay:     readReplay(f.Object(fieldReplay)),
		onStartup:  handler.New(fields.Get(f, fieldOnStartup, (*service.ParsedConfig).FieldProcessorList)),
		onShutdown: handler.New(fields.Get(f, fieldOnShutdown, (*service.ParsedConfig).FieldProcessorList)),
	}
	if c.group == "" {
		f.Check(fieldGroup, errors.New("is empty"))
	}
	if err := errors.Join(connectionErr, f.Err()); err != nil {
		return nil, err
	}
	c.channel, err = channel.New(conf, res)
	return c, err
}

func readStart(f fields.Reader) (from string, at timetext.Time) {
	from = strings.ToLower(strings.TrimSpace(f.String(fieldStartFrom)))
	at, err := timetext.Parse(f.String(fieldStartFrom))
	if err != nil && from != "earliest" && from != "latest" && from != "committed" {
		f.Check(fieldStartFrom, fmt.Errorf("must be committed, earliest, latest or a time: %w", err))
	}
	return from, at
}

// Package inputdts is aliyun_dts, which reads a change tracking task of Aliyun's
// Data Transmission Service.
package inputdts

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/input_dts/record"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/tablefilter"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	inputName = "aliyun_dts"

	fieldBroker           = "broker"
	fieldTopic            = "topic"
	fieldSID              = "sid"
	fieldUser             = "user"
	fieldPassword         = "password"
	fieldMode             = "mode"
	fieldStartFrom        = "start_from"
	fieldForceStart       = "force_start"
	fieldCheckpointPeriod = "checkpoint_period"
	fieldStatsPeriod      = "stats_period"
	fieldSessionTimeout   = "session_timeout"
	fieldKafkaVersion     = "kafka_version"

	modeAssign    = "assign"
	modeSubscribe = "subscribe"
	earliest      = "earliest"
)

// kafkaVersions are among those that DTS supports, 0.11 to 2.7.
var kafkaVersions = []string{"0.11.0", "1.0.0", "1.1.0", "2.0.0", "2.4.0", "2.7.0"}

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Streams row changes from an Aliyun DTS change tracking task.").
		Description("The acknowledged position goes to a local file, to the DTS server and, if `checkpoint.cache` is set, to that cache under `checkpoint.key`, which defaults to the sid. All three are in the forms of Aliyun's Java SDK."+change.MetadataDocs).
		Fields(
			service.NewStringField(fieldBroker).Description("The task's endpoint, as `host:port`.").Example("dts-cn-hangzhou.aliyuncs.com:18001"),
			service.NewStringField(fieldTopic).Description("The task's topic."),
			service.NewStringField(fieldSID).Description("The ID of the consumer group."),
			service.NewStringField(fieldUser).Description("The consumer group's account, without the sid."),
			service.NewStringField(fieldPassword).Description("That account's password.").Secret(),
			fields.NewEnum(fieldMode, modeAssign, modeSubscribe).
				Description("`assign` reads directly, and is for one process. `subscribe` joins the group, so that of several processes one reads and another takes over when it dies.").
				Default(modeAssign),
			service.NewStringField(fieldStartFrom).
				Description("Where to start when no position is stored: `earliest`, or a time as "+timetext.Forms+".").
				Default(earliest),
			service.NewBoolField(fieldForceStart).
				Description("Start at `start_from` each time the process starts, whatever is stored. It has no effect in subscribe mode.").
				Default(false),
			checkpoint.Field(),
		).
		Fields(fields.NewTableFilter()...).
		Fields(decodingFields()...).
		Fields(
			fields.NewDuration(fieldCheckpointPeriod).Description("How often a position that has moved is stored.").Default("5s").Advanced(),
			fields.NewDuration(fieldStatsPeriod).Description("How often the statistics are logged and their metrics updated.").Default("5s").Advanced(),
			fields.NewDuration(fieldSessionTimeout).Description("In subscribe mode, how long the reader may be silent before another takes over.").Default("30s").Advanced(),
			fields.NewEnum(fieldKafkaVersion, kafkaVersions...).Description("The newest Kafka protocol to speak.").Default(kafkaVersions[0]).Advanced(),
		)
}

func init() {
	plugin.RegisterInput(inputName, spec(), func(conf *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		return newSource(conf, res)
	})
}

type settings struct {
	broker, topic, sid, account, password string
	subscribe, forceStart                 bool
	// startFrom is nil for earliest.
	startFrom  *timetext.Time
	checkpoint checkpoint.Config
	decoding   record.Options
	versions   *kversion.Versions

	checkpointPeriod, statsPeriod, sessionTimeout, stallTimeout time.Duration
}

// reliesOnServer reports whether the members of a group share no store but the server's.
func (s *settings) reliesOnServer() bool { return s.subscribe && s.checkpoint.Cache == "" }

var namePattern = regexp.MustCompile(`^[\w.-]+$`)

func readSettings(conf *service.ParsedConfig, res *service.Resources) (*settings, error) {
	f := fields.Read(conf)
	text := func(field string) string { return strings.TrimSpace(f.String(field)) }
	s := &settings{
		broker: text(fieldBroker), topic: text(fieldTopic), sid: text(fieldSID), account: text(fieldUser), password: f.String(fieldPassword),
		subscribe:        f.Enum(fieldMode, modeAssign, modeSubscribe) == modeSubscribe,
		forceStart:       f.Bool(fieldForceStart),
		checkpoint:       checkpoint.Read(f, res, inputName),
		decoding:         readDecoding(f),
		versions:         kversion.FromString(f.Enum(fieldKafkaVersion, kafkaVersions...)),
		checkpointPeriod: f.DurationAtLeast(fieldCheckpointPeriod, 10*time.Millisecond),
		statsPeriod:      f.DurationAtLeast(fieldStatsPeriod, 10*time.Millisecond),
		sessionTimeout:   f.DurationAtLeast(fieldSessionTimeout, time.Second),
		stallTimeout:     f.DurationAtLeast(plugin.FieldStallTimeout, 0),
	}
	if _, port, err := net.SplitHostPort(s.broker); err != nil || port == "" || strings.Contains(s.broker, "/") {
		f.Check(fieldBroker, errors.New("write it as host:port, as in dts-cn-hangzhou.aliyuncs.com:18001"))
	}
	for _, field := range []string{fieldTopic, fieldSID} {
		if !namePattern.MatchString(text(field)) {
			f.Check(field, fmt.Errorf("%q is not a name of letters, digits, dots, hyphens and underscores: copy it from the DTS console", text(field)))
		}
	}
	for _, field := range []string{fieldUser, fieldPassword} {
		if text(field) == "" {
			f.Check(field, errors.New("it is empty: give that of the consumer group"))
		}
	}
	// Configs for plain Kafka clients have the sid appended already.
	s.account = strings.TrimSuffix(s.account, "-"+s.sid)
	if !s.checkpoint.KeyGiven {
		s.checkpoint.Key = s.sid
	}
	var err error
	s.startFrom, err = parseStart(text(fieldStartFrom))
	f.Check(fieldStartFrom, err)
	return s, f.Err()
}

// parseStart takes the SDK's `seconds@offset` too, and like the SDK goes by the time.
func parseStart(text string) (*timetext.Time, error) {
	if strings.EqualFold(text, earliest) {
		return nil, nil
	}
	text, _, _ = strings.Cut(text, "@")
	start, err := timetext.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("it takes %s or a time, and %w", earliest, err)
	}
	return &start, nil
}

const (
	fieldLogicalTables   = "logical_tables"
	fieldShardNames      = "shard_names"
	fieldTextColumns     = "text_columns"
	fieldFallbackCharset = "fallback_charset"
	fieldTimeZones       = "time_zones"

	fieldName    = "name"
	fieldShards  = "shards"
	fieldColumns = "columns"
	fieldCharset = "charset"
)

// namings is indexed by record.Naming.
var namings = []string{"auto", "logical", "physical"}

// decodingFields tell what the records leave open.
func decodingFields() []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewEnum(fieldShardNames, namings...).
			Description("Which name the events of a sharded table bear. `auto` gives the logical name to a shard that is in `logical_tables`, or that `tables` selects only by that name.").
			Default(namings[record.AsConfigured]).Advanced(),
		service.NewObjectListField(fieldLogicalTables,
			service.NewStringField(fieldName).Description("The logical name, as `database.table`."),
			service.NewStringListField(fieldShards).Description("The physical tables, in the form of the input's `tables`.")).
			Description("The logical names of shards, for records that do not carry them. The first match is used.").
			Default([]any{}).Advanced(),
		service.NewObjectListField(fieldTextColumns,
			service.NewStringListField(fields.Tables).Description("The tables, in the form of the input's `tables`."),
			service.NewStringListField(fieldColumns).Description("The columns' names."),
			service.NewStringField(fieldCharset).Description("Their charset, or `binary` for base64.").Default("utf8mb4")).
			Description("Columns whose text DTS sends as a binary object, or with an empty or unknown charset. The first match is used.").
			Default([]any{}).Advanced(),
		service.NewStringField(fieldFallbackCharset).
			Description("The charset of any other text that comes with an empty or unknown one, or `binary` for base64. Without it such a record is a reject.").
			Example("gbk").Default("").Advanced(),
		service.NewStringMapField(fieldTimeZones).
			Description("What the source means by a time zone's name that is unknown or has several meanings. The name `\"\"` stands for none.").
			Example(map[string]any{"CST": "Asia/Shanghai"}).Default(map[string]any{}).Advanced(),
	}
}

func readDecoding(f fields.Reader) record.Options {
	options := record.Options{
		Tables:        f.TableFilter(),
		ShardNames:    record.Naming(slices.Index(namings, f.Enum(fieldShardNames, namings...))),
		LogicalTables: readEntries(f, fieldLogicalTables, readLogicalTable),
		TextColumns:   readEntries(f, fieldTextColumns, readTextColumns),
		Zones:         map[string]string{},
	}
	if strings.TrimSpace(f.String(fieldFallbackCharset)) != "" {
		options.Fallback = readEncoding(f, fieldFallbackCharset)
	}
	for name, meaning := range fields.Get(f, fieldTimeZones, (*service.ParsedConfig).FieldStringMap) {
		if strings.TrimSpace(meaning) == "" || record.CheckZone(meaning) != nil {
			f.Check(fieldTimeZones, fmt.Errorf(`%q is no time zone: give a name such as Asia/Shanghai, or an offset such as "+08:00"`, meaning))
		}
		options.Zones[strings.ToUpper(strings.TrimSpace(name))] = meaning
	}
	return options
}

func readEntries[T any](f fields.Reader, field string, read func(fields.Reader) T) (entries []T) {
	for i, conf := range fields.Get(f, field, (*service.ParsedConfig).FieldObjectList) {
		entry := fields.Read(conf)
		entries = append(entries, read(entry))
		f.Check(fmt.Sprintf("%s, entry %d", field, i+1), entry.Err())
	}
	return entries
}

func readLogicalTable(f fields.Reader) record.LogicalTable {
	name := strings.TrimSpace(f.String(fieldName))
	database, table, _ := strings.Cut(name, ".")
	if database == "" || table == "" || strings.ContainsAny(table, ".*") || strings.Contains(database, "*") {
		f.Check(fieldName, fmt.Errorf("%q is not one database.table, such as shop.orders", name))
	}
	return record.LogicalTable{Database: database, Name: table, Shards: readPatterns(f, fieldShards)}
}

func readTextColumns(f fields.Reader) record.TextColumns {
	rule := record.TextColumns{Tables: readPatterns(f, fields.Tables), Columns: f.Strings(fieldColumns), Encoding: readEncoding(f, fieldCharset)}
	if len(rule.Columns) == 0 || slices.Contains(rule.Columns, "*") {
		f.Check(fieldColumns, errors.New("list the columns by name"))
	}
	return rule
}

func readPatterns(f fields.Reader, field string) tablefilter.Filter {
	patterns, err := tablefilter.Compile(f.Strings(field))
	if err == nil && len(patterns) == 0 {
		err = errors.New("it is empty: list at least one table")
	}
	f.Check(field, err)
	return tablefilter.Filter{Include: patterns}
}

func readEncoding(f fields.Reader, field string) *record.Encoding {
	encoding, err := record.ParseEncoding(strings.TrimSpace(f.String(field)))
	if err != nil {
		f.Check(field, fmt.Errorf("%w: give a name such as utf8mb4 or gbk, or binary", err))
	}
	return encoding
}

// Package changeformat is the change_format processor, which rewrites change
// events as canal's flat JSON or Debezium's envelope.
package changeformat

import (
	"runtime"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	fieldFormat = "format"

	formatCanal   = "canal"
	fieldTimeZone = "time_zone"
	fieldMaxRows  = "max_rows"

	formatDebezium = "debezium"
	fieldName      = "name"
	fieldDecimal   = "decimal_mode"
	fieldUnsigned  = "bigint_unsigned_mode"
	fieldTime      = "time_precision_mode"
	fieldTombstone = "tombstones"
	fieldTruncate  = "truncates"

	modeExact    = "exact"
	modePrecise  = "precise"
	modeString   = "string"
	modeDouble   = "double"
	modeLong     = "long"
	modeAdaptive = "adaptive_time_microseconds"
	modeConnect  = "connect"
)

var (
	formats       = []string{formatCanal, formatDebezium}
	decimalModes  = []string{modeExact, modePrecise, modeString, modeDouble}
	unsignedModes = []string{modeExact, modePrecise, modeLong}
	timeModes     = []string{modeAdaptive, modeConnect}
)

func init() { plugin.RegisterProcessor("change_format", spec(), newProcessor) }

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Parsing").
		Summary("Rewrites change events as canal's flat JSON or Debezium's envelope, for consumers that expect those.").
		Description("Place it last, in the pipeline of `mysql_binlog`, `canal_server` or `aliyun_dts`: it needs the column types that travel beside each change.").
		Fields(
			fields.NewEnum(fieldFormat, formats...).Description("The format to write.").Default(formatCanal),
			service.NewObjectField(formatCanal,
				service.NewStringField(fieldTimeZone).
					Description("The zone to write TIMESTAMP values in, which is that of the canal server being replaced. The default is the `time_zone` of a `canal_server` input, and otherwise UTC.").
					Examples("Asia/Shanghai", "+08:00").Default(""),
				service.NewIntField(fieldMaxRows).
					Description("The most rows of one source event that share a message. Above 1, messages have no `key` metadata, so Kafka partitions them by table.").
					Default(1),
			).Description("Settings of the canal format."),
			service.NewObjectField(formatDebezium,
				service.NewStringField(fieldName).Description("The envelope's `source.name`: Debezium's `topic.prefix`.").Default("sluice"),
				fields.NewEnum(fieldDecimal, decimalModes...).
					Description("`exact` writes a DECIMAL as a JSON number with every digit. The others are those of `decimal.handling.mode`, whose default, `precise`, is base64 without the scale.").
					Default(modeExact),
				fields.NewEnum(fieldUnsigned, unsignedModes...).
					Description("`exact` writes a BIGINT UNSIGNED as its number. The others are those of `bigint.unsigned.handling.mode`, whose default, `long`, wraps from 2^63.").
					Default(modeExact),
				fields.NewEnum(fieldTime, timeModes...).
					Description("As `time.precision.mode`. `connect` writes every TIME and DATETIME in milliseconds, and drops finer digits.").
					Default(modeAdaptive),
				service.NewBoolField(fieldTombstone).Description("Follow each delete with a tombstone, as `tombstones.on.delete` does.").Default(true),
				service.NewBoolField(fieldTruncate).
					Description("Write a truncate as the op `t`. Debezium skips it by default, and many consumers fail on it.").
					Default(false),
			).Description("Settings of the Debezium format."))
}

func newProcessor(conf *service.ParsedConfig, res *service.Resources) (plugin.Processor, error) {
	f := fields.Read(conf)
	read := func() format {
		if f.Enum(fieldFormat, formats...) == formatDebezium {
			return readDebezium(f.Object(formatDebezium), res)
		}
		return readCanal(f.Object(formatCanal))
	}
	p := &processor{idle: make(chan format, min(runtime.GOMAXPROCS(0), mostFormats))}
	for range cap(p.idle) {
		p.idle <- read()
	}
	return p, f.Err()
}

func readCanal(f fields.Reader) *canal {
	c := &canal{maxRows: f.IntAtLeast(fieldMaxRows, 1)}
	if text := f.String(fieldTimeZone); text != "" {
		zone, err := timetext.ParseZone(text)
		f.Check(fieldTimeZone, err)
		c.zone = zone
	}
	return c
}

func readDebezium(f fields.Reader, res *service.Resources) *debezium {
	return &debezium{
		name: f.String(fieldName), tombstones: f.Bool(fieldTombstone), truncates: f.Bool(fieldTruncate),
		modes: debeziumModes{
			decimal: f.Enum(fieldDecimal, decimalModes...), unsigned: f.Enum(fieldUnsigned, unsignedModes...), time: f.Enum(fieldTime, timeModes...),
		},
		skipped: plugin.NewSkipCounter(res), log: res.Logger(),
	}
}

// Package lineproto is the line_protocol output.
package lineproto

import (
	"fmt"
	"os"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/point"
)

const (
	fieldTarget             = "target"
	fieldURL                = "url"
	fieldDatabase           = "database"
	fieldRetentionPolicy    = "retention_policy"
	fieldOrg                = "org"
	fieldBucket             = "bucket"
	fieldCategory           = "category"
	fieldRetention          = "retention"
	fieldMaxLabels          = "max_labels"
	fieldMaxLabelValueBytes = "max_label_value_bytes"
	fieldMaxPointBytes      = "max_point_bytes"
	fieldMeasurement        = "measurement"
	fieldTagColumns         = "tag_columns"
	fieldFieldColumns       = "field_columns"
	fieldTimeColumn         = "time_column"
	fieldIntegerFields      = "integer_fields"
	fieldUnsignedFields     = "unsigned_fields"
	fieldFloatFields        = "float_fields"
	fieldStringFields       = "string_fields"
	fieldMaxBodyBytes       = "max_body_bytes"
	fieldGzip               = "gzip"
)

func spec() *service.ConfigSpec {
	connection := httpclient.Fields("The server's address, without the path of its write API. Every target but `stdout` needs it.")
	connection[0] = connection[0].Default("")
	return service.NewConfigSpec().
		Categories("Services").
		Summary("Writes points as line protocol to InfluxDB, VictoriaMetrics or DataKit.").
		Description("A message is a point, `{measurement, tags, fields, time}`, or with `field_columns` a change event. Numbers are floats unless they are declared, here or in the metadata that `http_handle` sets. A point that the server would change or drop in silence is a reject.").
		Field(fields.NewEnum(fieldTarget, targetNames...).Description("The kind of server. `stdout` prints the lines.")).
		Fields(connection...).
		Fields(
			fields.NewText(fieldDatabase, "The database, for InfluxDB 1 and 3. VictoriaMetrics stores it as the label `db`."),
			fields.NewText(fieldRetentionPolicy, "The retention policy, for InfluxDB 1.").Advanced(),
			fields.NewText(fieldOrg, "The organization, for InfluxDB 2."),
			fields.NewText(fieldBucket, "The bucket, for InfluxDB 2."),
			fields.NewEnum(fieldCategory, categories...).
				Description("For DataKit, the category of a message with no metadata `category`.").
				Default("metric").Advanced(),
			fields.NewDuration(fieldRetention).
				Description("The age beyond which a point is a reject. If unset, VictoriaMetrics and InfluxDB 3, which take such a point and never show it, are asked for their own retention.").
				Optional().Advanced(),
			service.NewIntField(fieldMaxLabels).
				Description("For VictoriaMetrics, its `-maxLabelsPerTimeseries`. If unset, the server is asked.").
				Optional().Advanced(),
			service.NewIntField(fieldMaxLabelValueBytes).
				Description("For VictoriaMetrics, its `-maxLabelValueLen`. If unset, the server is asked.").
				Optional().Advanced(),
			service.NewIntField(fieldMaxPointBytes).
				Description("For DataKit, its `dataway.max_raw_body_size`. It drops a larger point, so that is a reject.").
				Default(1<<20).Advanced(),
			fields.NewTexts(fieldIntegerFields, "Fields to write as integers."),
			fields.NewTexts(fieldUnsignedFields, "Fields to write as unsigned integers. InfluxDB 1 has none, and gets signed ones.").Advanced(),
			fields.NewTexts(fieldFloatFields, "Fields to write as floats even if that rounds them, or if they are strings, as DECIMAL columns are."),
			fields.NewTexts(fieldStringFields, "Fields to write as strings."),
			service.NewInterpolatedStringField(fieldMeasurement).
				Description("The measurement of every point. If unset, it is the point's own, or a change's table.").
				Example("${! @database }_${! @table }").Optional(),
			fields.NewTexts(fieldFieldColumns, "The columns to write as fields. With these, each message must be a change event: an insert, update or snapshot gives a point, and the rest are skipped."),
			fields.NewTexts(fieldTagColumns, "The columns to write as tags."),
			fields.NewText(fieldTimeColumn, "The column with the point's time, or `ts_ms` for the time of the commit. If empty, it is the time of the write."),
			service.NewIntField(fieldMaxBodyBytes).
				Description("The most bytes in a request, before compression. It falls by itself when the server answers 413.").
				Default(5_000_000).Advanced(),
			service.NewBoolField(fieldGzip).Description("Compress requests.").Default(false).Advanced(),
		).
		Fields(point.TimeFields()...)
}

func init() { plugin.RegisterOutput("line_protocol", spec(), newOutput) }

func newOutput(conf *service.ParsedConfig, res *service.Resources) (*output, error) {
	f := fields.Read(conf)
	t := targets[f.Enum(fieldTarget, targetNames...)]
	o := &output{
		target: t, res: res, skipped: plugin.NewSkipCounter(res),
		clock: newClock(max(t.tick, time.Nanosecond)), stdout: os.Stdout,
		times:       point.ReadTimeFormat(f),
		declared:    readDeclared(f),
		measurement: f.Text(fieldMeasurement),
		columns:     readColumns(f),
	}
	o.dependsOnOrder = mapping.AnalyzeAny(f.String(fieldMeasurement)).DependsOnOrder()
	query := t.readQuery(f)
	if t.path == "" {
		return o, f.Err()
	}
	o.server = &server{
		target: t, client: httpclient.New(f, t.product, t.tokenScheme), res: res, query: query, gzip: f.Bool(fieldGzip),
		requests: res.Metrics().NewCounter("sluice_line_protocol_requests_total", "status"),
	}
	o.server.maxBytes.Store(int64(f.IntAtLeast(fieldMaxBodyBytes, 1)))
	o.limits = newLimitsProbe(f, o.server)
	if t.byCategory {
		// DataKit can give a point the time of its arrival, and keeps the last of an object.
		o.dataKit = newDataKit(f, res)
	} else {
		o.flights = new(plugin.Lanes[flights])
	}
	return o, f.Err()
}

func readDeclared(f fields.Reader) map[string]point.Kind {
	declared := map[string]point.Kind{}
	for list, kind := range map[string]point.Kind{
		fieldIntegerFields: point.Integer, fieldUnsignedFields: point.Unsigned, fieldFloatFields: point.Number, fieldStringFields: point.String,
	} {
		for _, name := range f.Strings(list) {
			if other, ok := declared[name]; ok && other != kind {
				f.Check(list, fmt.Errorf("%q is declared with another type too", name))
			}
			declared[name] = kind
		}
	}
	return declared
}

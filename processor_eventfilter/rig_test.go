package eventfilter_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/plugin"
)

// run is one stream: a chunk, a processor's config, and what came of them. Only
// one runs at a time.
type run struct {
	chunk message.Chunk
	// input has more fields for the input, in flow style.
	input string
	// onCall is the processor `call`.
	onCall func(service.MessageBatch) error
	// output replaces `kept`, and onItem is the output `items`.
	output string
	onItem func(*message.Item)
	// onChanges is the Go functions `each_change` and `all_changes`, and onEvent is `each_event`.
	onChanges func([]sluice.Change) error
	onEvent   func(sluice.Event) error

	out  service.MessageBatch
	stop error

	mu     sync.Mutex
	counts map[string]int64
}

var current *run

func init() {
	none := func() *service.ConfigSpec { return service.NewConfigSpec() }
	plugin.RegisterInput("given", none(), func(_ *service.ParsedConfig, res *service.Resources) (plugin.Source, error) {
		r := current
		gate.Supervise(res, gate.Supervisor{OnStop: func(cause error) { r.stop = cause }})
		return r, nil
	})
	plugin.RegisterProcessor("call", none().Field(service.NewObjectField("").Default(map[string]any{})),
		func(*service.ParsedConfig, *service.Resources) (plugin.Processor, error) { return current, nil })
	plugin.RegisterOutput("kept", none(), func(*service.ParsedConfig, *service.Resources) (plugin.Output, error) { return current, nil })
	plugin.RegisterOutput("items", none(), func(*service.ParsedConfig, *service.Resources) (itemReader, error) { return itemReader{current}, nil })
	sluice.RegisterChangeHandler("each_change", func(_ context.Context, c sluice.Change) error { return current.onChanges([]sluice.Change{c}) })
	sluice.RegisterBatchHandler("all_changes", func(_ context.Context, all []sluice.Change) error { return current.onChanges(all) })
	sluice.RegisterSubscriber("each_event", func(_ context.Context, e sluice.Event) error { return current.onEvent(e) })
	service.MustRegisterMetricsExporter("counts", none(), func(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) { return current, nil })
}

func (r *run) Run(ctx context.Context, in *plugin.Input) error {
	in.Ready()
	return in.NewLane(nil).Push(ctx, r.chunk)
}

func (r *run) Process(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	return batch, r.onCall(batch)
}

func (r *run) Write(_ context.Context, batch service.MessageBatch) error {
	r.out = append(r.out, batch...)
	return nil
}

func (*run) Close(context.Context) error { return nil }

type itemReader struct{ *run }

func (itemReader) ReadsRuns() {}

func (r itemReader) Write(_ context.Context, batch service.MessageBatch) error {
	for _, item := range message.Items(batch) {
		r.onItem(&item)
	}
	return nil
}

type metric func(int64)

func (m metric) Incr(n int64)      { m(n) }
func (metric) IncrFloat64(float64) {}
func (metric) Set(int64)           {}
func (metric) SetFloat64(float64)  {}
func (metric) Timing(int64)        {}

func (r *run) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	return func(values ...string) service.MetricsExporterCounter {
		series := name
		for i, label := range labels {
			if label != "path" && label != "label" {
				series += " " + values[i]
			}
		}
		return metric(func(n int64) {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.counts[series] += n
		})
	}
}

func (*run) NewTimerCtor(string, ...string) service.MetricsExporterTimerCtor {
	return func(...string) service.MetricsExporterTimer { return metric(nil) }
}

func (*run) NewGaugeCtor(string, ...string) service.MetricsExporterGaugeCtor {
	return func(...string) service.MetricsExporterGauge { return metric(nil) }
}

// counted returns the series of one counter.
func (r *run) counted(name string) map[string]int64 {
	series := map[string]int64{}
	for key, count := range maps.All(r.counts) {
		if labels, ok := strings.CutPrefix(key, name+" "); ok {
			series[labels] = count
		}
	}
	return series
}

func (r *run) try(tb testing.TB, processors string) error {
	current, r.counts = r, map[string]int64{}
	builder := service.NewStreamBuilder()
	if err := builder.SetYAML(fmt.Sprintf(
		"input: {given: {%s}}\npipeline: {processors: [%s]}\noutput: %s\nlogger: {level: 'off'}\nmetrics: {counts: {}}",
		r.input, processors, cmp.Or(r.output, "{kept: {}}"),
	)); err != nil {
		return err
	}
	stream, err := builder.Build()
	if err == nil {
		err = stream.Run(tb.Context())
	}
	if err != nil {
		return err
	}
	return r.stop
}

func (r *run) through(tb testing.TB, processors string) *run {
	tb.Helper()
	require.NoError(tb, r.try(tb, processors), processors)
	return r
}

func textOf(msg *service.Message) string {
	body, _ := msg.AsBytes()
	return string(body)
}

func meta(msg *service.Message, name string) string {
	value, _ := msg.MetaGet(name)
	return value
}

func describe(batch service.MessageBatch, one func(*service.Message) string) (all []string) {
	for _, msg := range batch {
		all = append(all, one(msg))
	}
	return all
}

const tombstone = "\x00"

// texts is a chunk of messages with no metadata.
type texts []string

func (c texts) Len() int            { return len(c) }
func (texts) Size() int             { return 1 }
func (texts) Position(i int) string { return fmt.Sprint("text ", i) }
func (texts) Delivered(int)         {}

func (c texts) Message(ctx context.Context, i int) *service.Message {
	if c[i] != tombstone {
		return service.NewMessage([]byte(c[i])).WithContext(ctx)
	}
	msg := service.NewMessage(nil)
	msg.MetaSetMut("kafka_tombstone", true)
	return msg.WithContext(ctx)
}

func given(messages ...string) *run { return &run{chunk: texts(messages)} }

// changes is a chunk as a change source makes it.
type changes struct{ message.Changes }

func (*changes) Delivered(int) {}

const firstVersion = 1000

func newChanges() *changes {
	c := &changes{message.Changes{Batch: change.Batch{FirstVersion: firstVersion}}}
	c.SetOrigin(change.Origin{TimeMS: 5, Position: change.NewPosition("log", 4)})
	return c
}

// newTable takes each column as NAME or NAME:TYPE. The first is the key.
func newTable(name string, columns ...string) *change.Table {
	shape := change.Shape{Database: "shop", Name: name, Key: []int{0}}
	for _, column := range columns {
		name, kind, _ := strings.Cut(column, ":")
		shape.Columns = append(shape.Columns, change.Column{Name: name, Kind: schema.KindOf(kind)})
	}
	return change.NewTable(shape)
}

// add takes each row as JSON values with spaces between, and - for one left out.
func (c *changes) add(t *change.Table, op change.Op, before, after string) *changes {
	rowOf := func(values string) *change.Row {
		if values == "" {
			return nil
		}
		row := &change.Row{}
		row.Reset(t)
		for i, value := range strings.Fields(values) {
			if value != "-" {
				row.End(i, append(row.Begin(i), value...))
			}
		}
		return row
	}
	c.AddRow(op, rowOf(before), rowOf(after), c.Len())
	return c
}

func (c *changes) run() *run { return &run{chunk: c} }

// readBack has the same changes without their table shapes, as from a topic.
func (c *changes) readBack() *run {
	var bodies []string
	for i := range c.Len() {
		bodies = append(bodies, string(c.Body(i)))
	}
	return given(bodies...)
}

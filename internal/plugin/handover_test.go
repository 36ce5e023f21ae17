package plugin_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/plugin"
)

// whole is an output of ours that writes all of a batch.
type whole struct{ component }

func (w whole) Write(ctx context.Context, batch service.MessageBatch) error {
	for _, msg := range batch {
		if err := w.component.Write(ctx, msg); err != nil {
			return err
		}
	}
	return nil
}

// totals is a metrics exporter that sums each counter by name and path.
type totals struct{ sync.Map }

type total struct{ atomic.Int64 }

func (t *total) Incr(n int64) { t.Add(n) }
func (*total) Set(int64)      {}
func (*total) Timing(int64)   {}

var counted *totals

func (all *totals) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	return func(values ...string) service.MetricsExporterCounter {
		sum, _ := all.LoadOrStore(name+" "+values[slices.Index(labels, "path")], &total{})
		return sum.(*total)
	}
}

func (*totals) NewTimerCtor(string, ...string) service.MetricsExporterTimerCtor {
	return func(...string) service.MetricsExporterTimer { return &total{} }
}

func (*totals) NewGaugeCtor(string, ...string) service.MetricsExporterGaugeCtor {
	return func(...string) service.MetricsExporterGauge { return &total{} }
}

func (*totals) Close(context.Context) error { return nil }

func init() {
	plugin.RegisterOutput("whole_sink", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Output, error) {
		return whole{component{current}}, nil
	})
	service.MustRegisterMetricsExporter("totals", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
		return counted, nil
	})
}

func passAll(service.MessageBatch) error { return nil }

func TestEveryChainOfComponentsGetsEveryMessage(t *testing.T) {
	const total, archive = 400, "{archive: {format: lines}}"
	// The stock steps fail on an empty message, as a bundle would be.
	steps := []string{"{ours: {}}", "{mapping: root = this}", "{handler: [{ours: {}}, {mapping: root = this}]}", "{try: [{ours: {}}]}"}
	outputs := []string{"whole_sink: {}", "sink: {}", "reject_errored: {whole_sink: {}}", "broker: {outputs: [{whole_sink: {}, processors: [{mapping: root = this}]}]}"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		var sections [3][]string
		for i := range sections {
			for range random.IntN(3) {
				sections[i] = append(sections[i], steps[max(random.IntN(len(steps)+2)-2, 0)])
			}
		}
		if random.IntN(3) == 0 {
			sections[2] = append(sections[2], archive)
		}
		config := fmt.Sprintf("input: {numbers: {}, processors: [%s]}\npipeline: {processors: [%s]}\noutput: {%s, processors: [%s]}",
			strings.Join(sections[0], ","), strings.Join(sections[1], ","), outputs[random.IntN(len(outputs))], strings.Join(sections[2], ","))
		config = strings.ReplaceAll(config, ", processors: []", "")
		r := &rig{total: total, process: passAll}
		r.run(t, config)
		require.NoError(t, r.stop, config)
		require.Equal(t, sequence(total), strings.Split(strings.Join(r.written, "\n"), "\n"), config)
	}
}

func TestBenthosCountsEveryMessageOfABundle(t *testing.T) {
	const count = 3000
	counted = &totals{}
	(&rig{total: count, process: passAll}).run(t,
		"input: {numbers: {}}\npipeline: {processors: [{ours: {}}]}\noutput: {whole_sink: {}}\nmetrics: {totals: {}}")
	for _, name := range []string{
		"input_received root.input", "processor_received root.pipeline.processors.0", "processor_sent root.pipeline.processors.0", "output_sent root.output",
	} {
		sum, found := counted.Load(name)
		require.True(t, found, name)
		require.EqualValues(t, count, sum.(*total).Load(), name)
	}
}

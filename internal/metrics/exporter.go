// Package metrics is sluice_prometheus, the binary's default metrics exporter.
package metrics

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/status"
)

// Name is the exporter's name in a config.
const Name = "sluice_prometheus"

const componentHelp = "Reported by a component."

// nanosecondBuckets go from 0.1 ms to 26 s.
var nanosecondBuckets = prometheus.ExponentialBuckets(1e5, 4, 10)

func init() {
	spec := service.NewConfigSpec().
		Summary("Serves Prometheus metrics on `/metrics`: the state of each of Sluice's inputs, and what components report.").
		Description("It is the `connect` binary's default.").
		Field(service.NewObjectField("").Default(map[string]any{}))
	service.MustRegisterMetricsExporter(Name, spec, func(*service.ParsedConfig, *service.Logger) (service.MetricsExporter, error) {
		return &exporter{}, nil
	})
}

// exporter keeps a vector for each name and set of labels. Components may give
// one name different labels, which a registry would refuse.
type exporter struct{ vectors sync.Map }

var _ service.MetricsExporter = (*exporter)(nil)

// collector gives the state of the inputs, and the series of an exporter: all, or only those that anyone may read.
type collector struct {
	*exporter
	onlyOpen bool
}

func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range status.All() {
		collectInput(s, metrics)
	}
	for key, vector := range c.vectors.Range {
		if !c.onlyOpen || key.(vectorKey).isOpen() {
			vector.(prometheus.Collector).Collect(metrics)
		}
	}
}

func (e *exporter) HandlerFunc() http.HandlerFunc {
	serve := func(onlyOpen bool) http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(collector{e, onlyOpen}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	}
	whole, open := serve(false), sync.OnceValue(func() http.Handler { return serve(true) })
	return func(w http.ResponseWriter, r *http.Request) {
		if r.Context().Value(withoutDataKey{}) != nil {
			open().ServeHTTP(w, r)
		} else {
			whole.ServeHTTP(w, r)
		}
	}
}

func (*exporter) Close(context.Context) error { return nil }

type vectorKey struct{ kind, name, labels string }

func share[V prometheus.Collector](e *exporter, kind, name string, labels []string, vector V) V {
	shared, _ := e.vectors.LoadOrStore(vectorKey{kind, name, strings.Join(labels, ",")}, vector)
	return shared.(V)
}

// series records the values of one metric.
type series func(float64)

// dropped stands for what Prometheus cannot take, such as a label that is not UTF-8.
var dropped = series(func(float64) {})

func (s series) Incr(count int64)          { s(float64(max(count, 0))) }
func (s series) IncrFloat64(count float64) { s(max(count, 0)) }
func (s series) Set(value int64)           { s(float64(value)) }
func (s series) SetFloat64(value float64)  { s(value) }
func (s series) Timing(nanoseconds int64)  { s(float64(nanoseconds)) }

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	vector := share(e, "counter", name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: componentHelp}, labels))
	return func(values ...string) service.MetricsExporterCounter {
		if counter, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series(counter.Add)
		}
		return dropped
	}
}

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	vector := share(e, "gauge", name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: componentHelp}, labels))
	return func(values ...string) service.MetricsExporterGauge {
		if gauge, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series(gauge.Set)
		}
		return dropped
	}
}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	options := prometheus.HistogramOpts{Name: name, Help: componentHelp, Buckets: nanosecondBuckets}
	vector := share(e, "timer", name, labels, prometheus.NewHistogramVec(options, labels))
	return func(values ...string) service.MetricsExporterTimer {
		if histogram, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series(histogram.Observe)
		}
		return dropped
	}
}

// IsChosenBy reports whether a config's parsed `metrics` section names this exporter.
func IsChosenBy(section any) bool {
	if node, isNode := section.(*yaml.Node); isNode && node.Decode(&section) != nil {
		return false
	}
	settings, _ := section.(map[string]any)
	_, isNamed := settings[Name]
	return isNamed || settings["type"] == Name
}

type withoutDataKey struct{}

// WithoutMessageData makes the exporter answer r with no series whose labels
// could come from messages, as those of a `metric` processor can.
func WithoutMessageData(r *http.Request) *http.Request {
	return r.WithContext(context.WithValue(r.Context(), withoutDataKey{}, true))
}

// fixedLabels are the labels whose values come from the config or from the code,
// by the prefix of the metrics that have them.
var fixedLabels = map[string][]string{
	"":              {"stream", "label", "path"},
	"batch_created": {"mechanism"},
	"cache_":        {"operation"},
}

func (k vectorKey) isOpen() bool {
	if strings.HasPrefix(k.name, "sluice_") {
		return true
	}
	labels := strings.FieldsFunc(k.labels, func(r rune) bool { return r == ',' })
	for prefix, fixed := range fixedLabels {
		if strings.HasPrefix(k.name, prefix) {
			labels = slices.DeleteFunc(labels, func(label string) bool { return slices.Contains(fixed, label) })
		}
	}
	return len(labels) == 0
}

// collectInput asks the input at each scrape, so that ages keep rising in a
// stall and what is not known is absent.
func collectInput(s status.Status, metrics chan<- prometheus.Metric) {
	// emit takes any label beyond the usual ones as its name and its value.
	emit := func(kind prometheus.ValueType, name string, value float64, help string, label ...string) {
		labels := prometheus.Labels{"stream": s.Stream, "label": s.Label, "path": s.Path}
		if len(label) > 0 {
			labels[label[0]] = label[1]
		}
		if metric, err := prometheus.NewConstMetric(prometheus.NewDesc("sluice_"+name, help, nil, labels), kind, value); err == nil {
			metrics <- metric
		}
	}
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue

	emit(gauge, "ready", oneIf(s.State.Ready()), "1 unless the input is starting, stalled or stopped.")
	for _, candidate := range status.States {
		emit(gauge, "state", oneIf(s.State == candidate), "1 for the input's present state.", "state", string(candidate))
	}
	emit(gauge, "lag_seconds", s.LagSeconds, "Age of the oldest change that is not delivered, or how long the source has been out of reach.")
	if s.Input == "" {
		return
	}
	emit(gauge, "leader", oneIf(s.Leader), "1 while this process is the one that reads the source.")
	emit(gauge, "queue_messages", float64(s.QueuedMessages), "Messages read and not yet delivered.")
	emit(gauge, "queue_bytes", float64(s.QueuedBytes), "Size of the messages read and not yet delivered.")
	emit(counter, "read_messages_total", float64(s.Read), "Messages read from the source.")
	emit(counter, "read_bytes_total", float64(s.ReadBytes), "Size of the messages read from the source.")
	emit(counter, "delivered_messages_total", float64(s.Delivered), "Source messages that the pipeline is done with.")
	emit(counter, "delivered_bytes_total", float64(s.DeliveredBytes), "Size, as read, of the messages that the pipeline is done with.")
	emit(counter, "retries_total", float64(s.Retries), "Batches that failed and were sent again.")
	emit(counter, "rejects_total", float64(s.Rejects), "Messages that were rejected, and then skipped or dead-lettered.")
	if s.CheckpointAgeSeconds != nil {
		emit(gauge, "checkpoint_age_seconds", *s.CheckpointAgeSeconds, "Time since the stored position was last known to be current.")
	}
	if s.PurgeInSeconds != nil {
		emit(gauge, "purge_in_seconds", *s.PurgeInSeconds, "Time left before the source may drop the stored position.")
	}
	for _, snapshot := range s.Snapshots {
		emit(gauge, "snapshot_progress_ratio", snapshot.Fraction(), "How much of a table's snapshot is delivered.", "table", snapshot.Table)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

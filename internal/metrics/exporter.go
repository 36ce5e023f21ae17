// Package metrics is sluice_prometheus, the binary's default metrics exporter.
package metrics

import (
	"context"
	"net/http"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/redpanda-data/benthos/v4/public/service"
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

func (*exporter) Describe(chan<- *prometheus.Desc) {}

func (e *exporter) Collect(metrics chan<- prometheus.Metric) {
	for _, vector := range e.vectors.Range {
		vector.(prometheus.Collector).Collect(metrics)
	}
}

func (e *exporter) HandlerFunc() http.HandlerFunc {
	serve := func(components prometheus.Collector) http.Handler {
		registry := prometheus.NewRegistry()
		registry.MustRegister(components, inputCollector{}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		return promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
	}
	whole, open := serve(e), sync.OnceValue(func() http.Handler { return serve(openSeries{e}) })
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

// series drops what Prometheus cannot take, such as a label that is not UTF-8.
type series struct{ record func(float64) }

func (s series) put(value float64) {
	if s.record != nil {
		s.record(value)
	}
}

func (s series) Incr(count int64)          { s.put(float64(max(count, 0))) }
func (s series) IncrFloat64(count float64) { s.put(max(count, 0)) }
func (s series) Set(value int64)           { s.put(float64(value)) }
func (s series) SetFloat64(value float64)  { s.put(value) }
func (s series) Timing(nanoseconds int64)  { s.put(float64(nanoseconds)) }

func (e *exporter) NewCounterCtor(name string, labels ...string) service.MetricsExporterCounterCtor {
	vector := share(e, "counter", name, labels, prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: componentHelp}, labels))
	return func(values ...string) service.MetricsExporterCounter {
		if counter, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series{counter.Add}
		}
		return series{}
	}
}

func (e *exporter) NewGaugeCtor(name string, labels ...string) service.MetricsExporterGaugeCtor {
	vector := share(e, "gauge", name, labels, prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: componentHelp}, labels))
	return func(values ...string) service.MetricsExporterGauge {
		if gauge, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series{gauge.Set}
		}
		return series{}
	}
}

func (e *exporter) NewTimerCtor(name string, labels ...string) service.MetricsExporterTimerCtor {
	options := prometheus.HistogramOpts{Name: name, Help: componentHelp, Buckets: nanosecondBuckets}
	vector := share(e, "timer", name, labels, prometheus.NewHistogramVec(options, labels))
	return func(values ...string) service.MetricsExporterTimer {
		if histogram, err := vector.GetMetricWithLabelValues(values...); err == nil {
			return series{histogram.Observe}
		}
		return series{}
	}
}

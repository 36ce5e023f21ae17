package metrics

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"gopkg.in/yaml.v3"
)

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

// openSeries are those that anyone may read.
type openSeries struct{ *exporter }

func (s openSeries) Collect(metrics chan<- prometheus.Metric) {
	for key, vector := range s.vectors.Range {
		if key.(vectorKey).isOpen() {
			vector.(prometheus.Collector).Collect(metrics)
		}
	}
}

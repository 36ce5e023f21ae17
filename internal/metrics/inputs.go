package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/status"
)

// inputCollector asks the inputs at each scrape, so that ages keep rising in a
// stall and what is not known is absent.
type inputCollector struct{}

var _ prometheus.Collector = inputCollector{}

func (inputCollector) Describe(chan<- *prometheus.Desc) {}

func (inputCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, s := range status.All() {
		collect(s, metrics)
	}
}

func collect(s status.Status, metrics chan<- prometheus.Metric) {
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

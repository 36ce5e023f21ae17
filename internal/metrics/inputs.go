package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/status"
)

func describe(name, help string, moreLabels ...string) *prometheus.Desc {
	return prometheus.NewDesc("sluice_"+name, help, append([]string{"stream", "label", "path"}, moreLabels...), nil)
}

var (
	ready             = describe("ready", "1 unless the input is starting, stalled or stopped.")
	state             = describe("state", "1 for the input's present state.", "state")
	leader            = describe("leader", "1 while this process is the one that reads the source.")
	lag               = describe("lag_seconds", "Age of the oldest change that is not delivered, or how long the source has been out of reach.")
	checkpointAge     = describe("checkpoint_age_seconds", "Time since the stored position was last known to be current.")
	purgeIn           = describe("purge_in_seconds", "Time left before the source may drop the stored position.")
	queueMessages     = describe("queue_messages", "Messages read and not yet delivered.")
	queueBytes        = describe("queue_bytes", "Size of the messages read and not yet delivered.")
	readMessages      = describe("read_messages_total", "Messages read from the source.")
	readBytes         = describe("read_bytes_total", "Size of the messages read from the source.")
	deliveredMessages = describe("delivered_messages_total", "Source messages that the pipeline is done with.")
	deliveredBytes    = describe("delivered_bytes_total", "Size, as read, of the messages that the pipeline is done with.")
	retries           = describe("retries_total", "Batches that failed and were sent again.")
	rejects           = describe("rejects_total", "Messages that were rejected, and then skipped or dead-lettered.")
	snapshotProgress  = describe("snapshot_progress_ratio", "How much of a table's snapshot is delivered.", "table")
)

// inputCollector asks the inputs at each scrape, so that ages keep rising in a
// stall and what is not known is absent.
type inputCollector struct{}

func (inputCollector) Describe(chan<- *prometheus.Desc) {}

func (inputCollector) Collect(metrics chan<- prometheus.Metric) {
	for _, status := range status.All() {
		collect(status, metrics)
	}
}

func collect(s status.Status, metrics chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, kind prometheus.ValueType, value float64, more ...string) {
		if metric, err := prometheus.NewConstMetric(desc, kind, value, append([]string{s.Stream, s.Label, s.Path}, more...)...); err == nil {
			metrics <- metric
		}
	}
	gauge := func(desc *prometheus.Desc, value float64, more ...string) {
		emit(desc, prometheus.GaugeValue, value, more...)
	}
	counter := func(desc *prometheus.Desc, value int64) { emit(desc, prometheus.CounterValue, float64(value)) }

	gauge(ready, oneIf(s.State.Ready()))
	for _, candidate := range status.States {
		gauge(state, oneIf(s.State == candidate), string(candidate))
	}
	gauge(lag, s.LagSeconds)
	if s.Input == "" {
		return
	}
	gauge(leader, oneIf(s.Leader))
	gauge(queueMessages, float64(s.QueuedMessages))
	gauge(queueBytes, float64(s.QueuedBytes))
	counter(readMessages, s.Read)
	counter(readBytes, s.ReadBytes)
	counter(deliveredMessages, s.Delivered)
	counter(deliveredBytes, s.DeliveredBytes)
	counter(retries, s.Retries)
	counter(rejects, s.Rejects)
	if s.CheckpointAgeSeconds != nil {
		gauge(checkpointAge, *s.CheckpointAgeSeconds)
	}
	if s.PurgeInSeconds != nil {
		gauge(purgeIn, *s.PurgeInSeconds)
	}
	for _, snapshot := range s.Snapshots {
		gauge(snapshotProgress, snapshot.Fraction(), snapshot.Table)
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

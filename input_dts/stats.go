package inputdts

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/plugin"
)

// tally counts records, heartbeats and transaction marks among them.
type tally struct{ records, bytes int64 }

// flow is the records that have passed one point.
type flow struct {
	records, bytes atomic.Int64

	// Only report touches the rest.
	reported               tally
	recordTotal, byteTotal *service.MetricCounter
	recordRate, byteRate   *service.MetricGauge
}

func newFlow(metrics *service.Metrics, name string) *flow {
	return &flow{
		recordTotal: metrics.NewCounter(name + "_records_total"), byteTotal: metrics.NewCounter(name + "_bytes_total"),
		recordRate: metrics.NewGauge(name + "_records_per_second"), byteRate: metrics.NewGauge(name + "_bytes_per_second"),
	}
}

func (f *flow) load() tally { return tally{f.records.Load(), f.bytes.Load()} }

func (f *flow) store(t tally) {
	f.records.Store(t.records)
	f.bytes.Store(t.bytes)
}

// report updates the metrics, and words them under the SDK's names.
func (f *flow) report(name string, elapsed time.Duration) string {
	now := f.load()
	records, bytes := now.records-f.reported.records, now.bytes-f.reported.bytes
	recordRate, byteRate := float64(records)/elapsed.Seconds(), float64(bytes)/elapsed.Seconds()
	f.reported = now
	f.recordTotal.Incr(records)
	f.byteTotal.Incr(bytes)
	f.recordRate.Set(int64(recordRate))
	f.byteRate.Set(int64(byteRate))
	return fmt.Sprintf("%[1]sCounts=%[2]d %[1]sBytes=%[3]d %[1]sRps=%.1[4]f %[1]sBps=%.0[5]f", name, now.records, now.bytes, recordRate, byteRate)
}

// statistics are those of the SDK.
type statistics struct {
	log     *service.Logger
	in, out *flow
	// decoded counts on from out. dropped is what was fetched and then given up,
	// on losing the partition.
	decoded, dropped atomic.Int64

	rawQueue, decodedQueue, consumerSlow *service.MetricGauge
	reportedAt                           time.Time
}

func newStatistics(res *service.Resources) *statistics {
	metrics := res.Metrics()
	return &statistics{
		log: res.Logger(), in: newFlow(metrics, "sluice_dts_in"), out: newFlow(metrics, "sluice_dts_out"),
		rawQueue: metrics.NewGauge("sluice_dts_raw_queue_records"), decodedQueue: metrics.NewGauge("sluice_dts_decoded_queue_records"),
		consumerSlow: metrics.NewGauge("sluice_dts_consumer_slow"), reportedAt: time.Now(),
	}
}

func (s *statistics) fetched(records []*kgo.Record) {
	size := 0
	for _, r := range records {
		size += len(r.Value)
	}
	s.in.records.Add(int64(len(records)))
	s.in.bytes.Add(int64(size))
}

func (s *statistics) dropQueued() {
	out := s.out.records.Load()
	s.decoded.Store(out)
	s.dropped.Store(s.in.records.Load() - out)
}

func (s *statistics) report(queuedBytes int, isSilent bool) {
	elapsed, fetchedBefore := time.Since(s.reportedAt), s.in.reported.records
	s.reportedAt = time.Now()
	in, out := s.in.report("in", elapsed), s.out.report("out", elapsed)
	decoded, dropped, delivered := s.decoded.Load(), s.dropped.Load(), s.out.reported.records
	rawDepth, decodedDepth := max(s.in.reported.records-dropped-decoded, 0), max(decoded-delivered, 0)
	s.rawQueue.Set(rawDepth)
	s.decodedQueue.Set(decodedDepth)

	// Records are piling up, or some have waited for a whole period.
	verdict, isConsumerSlow := "source slow (the pipeline is waiting for DTS)", int64(0)
	if queuedBytes >= plugin.QueueBytes/2 || delivered < fetchedBefore-dropped {
		verdict, isConsumerSlow = "consumer slow (records are waiting for the processors or the output)", 1
	} else if isSilent {
		verdict = "source slow (stalled: DTS sends nothing, not even a heartbeat)"
	}
	s.consumerSlow.Set(isConsumerSlow)
	s.log.Infof("Statistics: %s %s DStoreRecordQueue=%d DefaultUserRecordQueue=%d; %s", in, out, rawDepth, decodedDepth, verdict)
}

package inputdts

import (
	"fmt"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/status"
)

// tally counts records, heartbeats and transaction marks among them.
type tally struct{ records, bytes int64 }

// total is a count with its metrics. Any goroutine may change the count.
type total struct {
	atomic.Int64
	reported int64
	meter    status.Meter
	counter  *service.MetricCounter
	rate     *service.MetricGauge
}

func newTotal(metrics *service.Metrics, name string) *total {
	t := &total{meter: status.Meter{Window: 1}, counter: metrics.NewCounter(name + "_total"), rate: metrics.NewGauge(name + "_per_second")}
	t.meter.Record(0)
	return t
}

func (t *total) report() (now int64, rate float64) {
	now = t.Load()
	t.meter.Record(now)
	t.counter.Incr(now - t.reported)
	t.rate.Set(int64(t.meter.Rate()))
	t.reported = now
	return now, t.meter.Rate()
}

// flow is the records that have passed one point.
type flow struct {
	name           string
	records, bytes *total
}

func newFlow(metrics *service.Metrics, name string) flow {
	return flow{name, newTotal(metrics, "sluice_dts_"+name+"_records"), newTotal(metrics, "sluice_dts_"+name+"_bytes")}
}

// report updates the metrics, and words them under the SDK's names.
func (f flow) report() string {
	records, recordRate := f.records.report()
	bytes, byteRate := f.bytes.report()
	return fmt.Sprintf("%[1]sCounts=%[2]d %[1]sBytes=%[3]d %[1]sRps=%.1[4]f %[1]sBps=%.0[5]f", f.name, records, bytes, recordRate, byteRate)
}

// statistics are those of the SDK.
type statistics struct {
	log     *service.Logger
	in, out flow
	// decoded counts on from out. dropped is what was fetched and then given up,
	// on losing the partition.
	decoded, dropped atomic.Int64

	rawQueue, decodedQueue, consumerSlow *service.MetricGauge
}

func newStatistics(res *service.Resources) *statistics {
	metrics := res.Metrics()
	return &statistics{
		log: res.Logger(), in: newFlow(metrics, "in"), out: newFlow(metrics, "out"),
		rawQueue: metrics.NewGauge("sluice_dts_raw_queue_records"), decodedQueue: metrics.NewGauge("sluice_dts_decoded_queue_records"),
		consumerSlow: metrics.NewGauge("sluice_dts_consumer_slow"),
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
	fetchedBefore := s.in.records.reported
	in, out := s.in.report(), s.out.report()
	decoded, dropped, delivered := s.decoded.Load(), s.dropped.Load(), s.out.records.reported
	rawDepth, decodedDepth := max(s.in.records.reported-dropped-decoded, 0), max(decoded-delivered, 0)
	s.rawQueue.Set(rawDepth)
	s.decodedQueue.Set(decodedDepth)

	// Records are piling up, or some have waited for a whole period.
	verdict, isConsumerSlow := "source slow (the pipeline is waiting for DTS)", int64(0)
	if queuedBytes >= lane.QueueBytes/2 || delivered < fetchedBefore-dropped {
		verdict, isConsumerSlow = "consumer slow (records are waiting for the processors or the output)", 1
	} else if isSilent {
		verdict = "source slow (stalled: DTS sends nothing, not even a heartbeat)"
	}
	s.consumerSlow.Set(isConsumerSlow)
	s.log.Infof("Statistics: %s %s DStoreRecordQueue=%d DefaultUserRecordQueue=%d; %s", in, out, rawDepth, decodedDepth, verdict)
}

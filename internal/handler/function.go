package handler

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/status"
)

// RegisterFunction registers a processor that runs the program's own code. Its results
// must be some of the messages that it got, unchanged and in order.
func RegisterFunction(name string, spec *service.ConfigSpec, takesBatch bool, build func(*service.Resources) plugin.Processor) {
	plugin.RegisterProcessor(name, spec, func(_ *service.ParsedConfig, res *service.Resources) (plugin.Processor, error) {
		built := build(res)
		res.SetGeneric(functionKey{name, plugin.LocationOf(res)}, built)
		return built, nil
	})
	traits := safety.Calls
	if takesBatch {
		traits |= safety.Batchwise
	}
	safety.Trust(engine.Processor, name, traits)
}

type functionKey struct {
	name     string
	location status.Location
}

// function is called directly, since the way through Benthos costs more than most functions do.
type function struct {
	plugin.Processor
	gate           *gate.Processor
	received, sent *service.MetricCounter // Benthos's own
}

// functionBehind is nil unless g is around a function.
func functionBehind(g *gate.Processor) *function {
	if g == nil {
		return nil
	}
	name, res := g.Built()
	built, found := res.GetGeneric(functionKey{name, plugin.LocationOf(res)})
	if !found {
		return nil
	}
	return &function{built.(plugin.Processor), g, res.Metrics().NewCounter("processor_received"), res.Metrics().NewCounter("processor_sent")}
}

// run reports no skips, since a function counts its own.
func (f *function) run(ctx context.Context, batch service.MessageBatch) (kept service.MessageBatch, _ int, err error) {
	err = f.gate.Call(ctx, batch, func() (err error) {
		f.received.Incr(int64(len(batch)))
		kept, err = f.Process(ctx, batch)
		f.sent.Incr(int64(len(kept)))
		return err
	})
	return kept, 0, err
}

package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
)

// RegisterFunction registers a processor that runs the program's own code. Its results
// must be some of the messages that it got, unchanged and in order.
func RegisterFunction(name string, spec *service.ConfigSpec, takesBatch bool, build func(*service.Resources) Processor) {
	RegisterProcessor(name, spec, func(_ *service.ParsedConfig, res *service.Resources) (Processor, error) {
		built := build(res)
		res.SetGeneric(functionKey{placeOf(res)}, &function{
			Processor: built, received: res.Metrics().NewCounter("processor_received"), sent: res.Metrics().NewCounter("processor_sent"),
		})
		return built, nil
	})
	traits := safety.Calls
	if takesBatch {
		traits |= safety.Batchwise
	}
	safety.Trust(engine.Processor, name, traits)
}

type function struct {
	Processor
	received, sent *service.MetricCounter // Benthos's own
}

type functionKey struct{ place }

// takeFunction returns the function that has just been built with res, or nil.
func takeFunction(res *service.Resources) *function {
	key := functionKey{placeOf(res)}
	value, found := res.GetGeneric(key)
	if found {
		res.SetGeneric(key, nil)
	}
	built, _ := value.(*function)
	return built
}

// callDirectly is for a batch with a ticket, which the gate has admitted.
func (g *processorGate) callDirectly(ctx context.Context, batch service.MessageBatch) (kept service.MessageBatch, _ int, err error) {
	t := ticketOf(batch)
	g.function.received.Incr(int64(len(batch)))
	if kept, err = g.function.Process(ctx, batch); err != nil {
		fail(batch, err)
		t.charge(g.site())
		return nil, 0, err
	}
	g.function.sent.Incr(int64(len(kept)))
	t.passed(g.site())
	return kept, 0, nil // it counts its own skips
}

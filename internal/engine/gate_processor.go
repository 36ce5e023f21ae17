package engine

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Process runs a processor. An error from it fails the batch.
type Process func(context.Context, service.MessageBatch) ([]service.MessageBatch, error)

// ProcessorGate decides what a processor gets, and what becomes of its results.
type ProcessorGate interface {
	// Surround gives the gate its processor, before any batch comes.
	Surround(inner Process)
	Process(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error)
}

type processor[B any] interface {
	ProcessBatch(context.Context, B) ([]B, error)
	Close(context.Context) error
}

type gatedProcessor[R processor[B], B ~[]P, P any] struct {
	inner R
	gate  ProcessorGate
}

func gatingProcessor[C, M any, R processor[B], B ~[]P, P any](stock, replacement func(C, M) (R, error)) gating[C, M, R] {
	return func(conf C, mgr M, gates func() Gates) (R, error) {
		build := constructorOf(Processor, as(aProcConf, &conf).Type, stock, replacement)
		built, err := build(conf, mgr)
		if err != nil {
			return built, err
		}
		if around := gates(); around.Processor != nil {
			gated := &gatedProcessor[R, B, P]{built, around.Processor}
			var standIn Process
			if stock := mappingProcessorOf(built); stock != nil && around.Mapping != nil {
				standIn = around.Mapping(stock)
			}
			if standIn == nil {
				standIn = gated.next
			}
			around.Processor.Surround(standIn)
			built = as(built, gated)
		}
		return built, nil
	}
}

func (g *gatedProcessor[R, B, P]) ProcessBatch(ctx context.Context, batch B) ([]B, error) {
	results, err := g.gate.Process(ctx, publicBatch(batch))
	return convertEach(results, internalBatch[B]), err
}

func (g *gatedProcessor[R, B, P]) next(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	results, err := g.inner.ProcessBatch(ctx, internalBatch[B](batch))
	return convertEach(results, publicBatch[B]), err
}

func convertEach[From, To any](batches []From, convert func(From) To) (converted []To) {
	for _, batch := range batches {
		converted = append(converted, convert(batch))
	}
	return converted
}

func (g *gatedProcessor[R, B, P]) Close(ctx context.Context) error { return g.inner.Close(ctx) }

// UnwrapProc lets a workflow find the branch behind a resource.
func (g *gatedProcessor[R, B, P]) UnwrapProc() R { return g.inner }

// gated is a gatedProcessor, whatever its type parameters.
type gated interface{ processorGate() ProcessorGate }

func (g *gatedProcessor[R, B, P]) processorGate() ProcessorGate { return g.gate }

// GateOf returns the gate around a child processor, or nil.
func GateOf(child *service.OwnedProcessor) ProcessorGate {
	if processor, ok := invoke(child.XUnwrapper(), "Unwrap")[0].Interface().(gated); ok {
		return processor.processorGate()
	}
	return nil
}

package engine

import (
	"context"
	"errors"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Nack, returned by a processor, refuses the batch. Benthos would otherwise
// flag the batch, write it and acknowledge it.
type Nack struct{ Err error }

func (n *Nack) Error() string { return n.Err.Error() }
func (n *Nack) Unwrap() error { return n.Err }

type part interface{ ErrorGet() error }

type processor[B any] interface {
	ProcessBatch(context.Context, B) ([]B, error)
	Close(context.Context) error
}

// wrappedProcessor works on Benthos's own batches, so it costs no allocation.
type wrappedProcessor[B ~[]P, P part] struct {
	processor[B]
	screen func(service.MessageBatch) bool
}

func wrapProcessors[C, M any, R processor[B], B ~[]P, P part](
	hooks Interceptor, name string, build func(C, M) (R, error),
) func(C, M) (R, error) {
	return func(conf C, mgr M) (R, error) {
		built, err := build(conf, mgr)
		screen := hooks.Screen(name)
		if err != nil || screen == nil && !hooks.MayNack(name) {
			return built, err
		}
		return as(built, wrappedProcessor[B, P]{built, screen}), nil
	}
}

func (w wrappedProcessor[B, P]) ProcessBatch(ctx context.Context, batch B) ([]B, error) {
	if w.screen != nil && anyFlagged(batch) && !w.screen(publicBatch(batch)) {
		return nil, nil
	}
	results, err := w.processor.ProcessBatch(ctx, batch)
	if len(results) > 0 && len(results[0]) > 0 {
		if nack, ok := errors.AsType[*Nack](results[0][0].ErrorGet()); ok {
			return nil, nack.Err
		}
	}
	return results, err
}

func anyFlagged[P part](batch []P) bool {
	for _, p := range batch {
		if p.ErrorGet() != nil {
			return true
		}
	}
	return false
}

func publicBatch[P part](batch []P) service.MessageBatch {
	messages := make(service.MessageBatch, len(batch))
	for i, p := range batch {
		messages[i] = service.NewInternalMessage(as(aPart, p))
	}
	return messages
}

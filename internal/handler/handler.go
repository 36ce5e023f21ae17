// Package handler runs the user's processors in a rule or a subscription: in order, and
// not again on a message that they have finished when its batch is sent again.
package handler

import (
	"context"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// Handler is the processors of one rule or subscription.
type Handler struct {
	steps  gate.Steps
	traits func() safety.Traits
	// function is set if a Go function is the only step.
	function *function
}

// New takes over the processors, and closes them when it is closed.
func New(processors []*service.OwnedProcessor) *Handler {
	h := &Handler{steps: processors, traits: sync.OnceValue(func() (all safety.Traits) {
		for _, step := range processors {
			if g := gate.Of(step); g != nil {
				all |= g.Traits()
			}
		}
		return all
	})}
	if len(processors) == 1 {
		h.function = functionBehind(gate.Of(processors[0]))
	}
	return h
}

// Close closes the processors.
func (h *Handler) Close(ctx context.Context) error { return h.steps.Close(ctx) }

// IsEmpty reports whether the handler passes on what it gets.
func (h *Handler) IsEmpty() bool { return len(h.steps) == 0 }

// IsDirect reports whether the handler is no more than a Function.
func (h *Handler) IsDirect() bool { return h.IsEmpty() || h.function != nil }

// hasSideEffects reports whether anyone could tell that the handler ran twice.
func (h *Handler) hasSideEffects() bool { return h.traits().Has(safety.Calls | safety.Reports) }

// TakesSingles reports whether the handler finishes with a message of a, which may be nil,
// before it starts on the next. That keeps its calls in order, and a failure
// leaves no message half done.
func (h *Handler) TakesSingles(a *message.Attempt) bool {
	return h.hasSideEffects() && !h.traits().Has(safety.Batchwise) && (a == nil || !a.IsLenient())
}

// Run returns what is left of the batch, and how many messages asked to be skipped.
func (h *Handler) Run(ctx context.Context, batch service.MessageBatch) (result service.MessageBatch, skipped int, err error) {
	if h.IsEmpty() || len(batch) == 0 {
		return batch, 0, nil
	}
	if !h.hasSideEffects() {
		return h.steps.Run(ctx, batch)
	}
	a := message.AttemptOf(batch...)
	if h.function != nil && a != nil {
		defer h.CountCalls()
		result, err = Function(h.Call).Process(ctx, batch)
		return result, 0, err // a function counts its own skips
	}
	done, singly := memoOf(a), h.TakesSingles(a)
	result = make(service.MessageBatch, 0, len(batch))
	for outcomes := make([]outcome, 0, 1); len(batch) > 0; {
		count := 1
		got, skips, isKnown := done.recall(h, batch[0])
		if !isKnown {
			if !singly {
				count = len(batch)
			}
			outcomes = done.begin(outcomes[:0], h, batch[:count])
			got, skips, err = h.steps.Run(ctx, batch[:count:count])
			if err != nil {
				return nil, 0, err
			}
			got = done.end(outcomes, got, skips)
		}
		result, skipped, batch = append(result, got...), skipped+skips, batch[count:]
	}
	return result, skipped, nil
}

package plugin

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/safety"
)

type steps []*service.OwnedProcessor

func (s steps) Close(ctx context.Context) (err error) {
	for _, step := range s {
		err = errors.Join(err, step.Close(ctx))
	}
	return err
}

// Handler is the user's processors in a rule or subscription.
type Handler struct {
	steps
	traits func() safety.Traits
	// function is set if a Function is the only step. It is then called directly, as the
	// way through Benthos would cost more than most such functions do.
	function *processorGate
}

// NewHandler takes over the processors, and closes them when it is closed.
func NewHandler(processors []*service.OwnedProcessor) *Handler {
	h := &Handler{steps: processors, traits: sync.OnceValue(func() (all safety.Traits) {
		for _, step := range processors {
			if g, ok := engine.GateOf(step).(*processorGate); ok {
				all |= g.traits()
			}
		}
		return all
	})}
	if len(processors) == 1 {
		if g, ok := engine.GateOf(processors[0]).(*processorGate); ok && g.function != nil {
			h.function = g
		}
	}
	return h
}

// IsEmpty reports whether the handler passes on what it gets.
func (h *Handler) IsEmpty() bool { return len(h.steps) == 0 }

// shows reports whether anyone could tell that the handler ran twice.
func (h *Handler) shows() bool { return h.traits().Has(safety.Calls | safety.Reports) }

// TakesSingles reports whether the handler finishes with msg before it starts on the
// next. That keeps its calls in order, and a failure leaves no message half done.
func (h *Handler) TakesSingles(msg *service.Message) bool {
	if h.IsEmpty() || !h.shows() || h.traits().Has(safety.Batchwise) {
		return false
	}
	s := stampOf(msg)
	return s == nil || !s.segment.ticket.isLenient
}

// Run returns what is left of the batch, and how many messages asked to be skipped.
// It does not run again on a message that it finished in an earlier attempt.
func (h *Handler) Run(ctx context.Context, batch service.MessageBatch) (result service.MessageBatch, skipped int, err error) {
	if h.IsEmpty() || len(batch) == 0 {
		return batch, 0, nil
	}
	if !h.shows() {
		return h.runSteps(ctx, batch)
	}
	run, t := h.runSteps, ticketOf(batch)
	if h.function != nil && t != nil {
		if doom := h.function.admit(ctx, t, batch); doom != nil {
			return nil, 0, doom
		}
		run = h.function.callDirectly
	}
	done, singly := finishedOf(batch[0]), h.TakesSingles(batch[0])
	result = make(service.MessageBatch, 0, len(batch))
	for outcomes := make([]outcome, 0, 1); len(batch) > 0; {
		count := 1
		got, skips, isKnown := done.recall(h, batch[0])
		if !isKnown {
			if !singly {
				count = len(batch)
			}
			outcomes = done.begin(outcomes[:0], h, batch[:count])
			if got, skips, err = run(ctx, batch[:count:count]); err != nil {
				return nil, 0, err
			}
			got = done.end(outcomes, batch[:count], got, skips)
		}
		result, skipped, batch = append(result, got...), skipped+skips, batch[count:]
	}
	return result, skipped, nil
}

// runSteps acts at once on a skip or a retry that was asked for. Any other error
// waits for a later processor to catch it.
func (h *Handler) runSteps(ctx context.Context, batch service.MessageBatch) (_ service.MessageBatch, skipped int, _ error) {
	ctx, inner := newScope(ctx, "")
	for _, step := range h.steps {
		if len(batch) == 0 {
			break
		}
		batches, err := step.ProcessBatch(ctx, batch)
		if err != nil {
			return nil, 0, err
		}
		batch = slices.Concat(batches...)
		kept := batch[:0]
		for _, msg := range batch {
			switch flag := inner.failureOf(msg); {
			case flag == nil:
			case causeOf(flag) == askedToSkip:
				skipped++
				continue
			case causeOf(flag) != outage && failure.ClassOf(classifyFlag(flag)) != failure.Reject:
				return nil, 0, Blame(msg, classifyFlag(flag))
			}
			kept = append(kept, msg)
		}
		batch = kept
	}
	if err := inner.firstFailure(batch); err != nil {
		return nil, 0, err
	}
	return batch, skipped, nil
}

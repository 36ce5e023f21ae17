package handler

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/status"
)

// Copy is a message on its way through a Function.
type Copy struct {
	message.Item
	IsSkipped bool
}

// CopiesOf lists the messages of runs.
func CopiesOf(runs ...message.Run) []*Copy {
	count := 0
	for i := range runs {
		count += runs[i].Len()
	}
	all, copies := make([]Copy, count), make([]*Copy, 0, count)
	for r := range runs {
		for i := range runs[r].Len() {
			c := &all[len(copies)]
			c.Item, copies = runs[r].Item(i), append(copies, c)
		}
	}
	return copies
}

// Function runs the program's own code. It changes no message, and marks and counts those that it skips.
type Function func(context.Context, []*Copy) error

// Process implements plugin.Processor.
func (f Function) Process(ctx context.Context, batch service.MessageBatch) (kept service.MessageBatch, err error) {
	copies := CopiesOf(message.RunOf(batch))
	if err := f(ctx, copies); err != nil {
		return nil, err
	}
	for _, c := range copies {
		if !c.IsSkipped {
			kept = append(kept, c.Message())
		}
	}
	return kept, nil
}

// Close implements plugin.Processor.
func (Function) Close(context.Context) error { return nil }

// RegisterFunction registers a processor that is a Function.
func RegisterFunction(name string, spec *service.ConfigSpec, takesBatch bool, build func(*service.Resources) Function) {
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
	call           Function
	gate           *gate.Processor
	received, sent tally
}

// tally gathers for one of Benthos's own counters, each use of which costs more than a call.
type tally struct {
	atomic.Int64
	counter *service.MetricCounter
}

func (t *tally) flush() {
	if t.Load() > 0 {
		t.counter.Incr(t.Swap(0))
	}
}

// CountCalls brings the metrics up to date with Call.
func (h *Handler) CountCalls() {
	if h.function != nil {
		h.function.received.flush()
		h.function.sent.flush()
	}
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
	return &function{
		call: built.(Function), gate: g,
		received: tally{counter: res.Metrics().NewCounter("processor_received")}, sent: tally{counter: res.Metrics().NewCounter("processor_sent")},
	}
}

// Call is Run for a handler that IsDirect, behind one of Sluice's inputs. It builds no message.
// CountCalls must follow.
func (h *Handler) Call(ctx context.Context, copies []*Copy) error {
	if h.IsEmpty() {
		return nil
	}
	first, _ := copies[0].Stamp()
	done, singly := memoOf(first.Attempt()), h.TakesSingles(first.Attempt())
	// The record is written once, as its lock would cost more than a call.
	var received, sent int64
	unrecorded, finished := copies, 0
	defer func() {
		done.endCalls(h, unrecorded[:finished])
		h.function.received.Add(received)
		h.function.sent.Add(sent)
	}()
	for finished < len(unrecorded) {
		rest := unrecorded[finished:]
		if o := done.find(h, &rest[0].Item); o != nil {
			done.endCalls(h, unrecorded[:finished])
			rest[0].IsSkipped, unrecorded, finished = !o.isUnchanged, rest[1:], 0
			continue
		}
		if singly {
			rest = rest[:1]
		}
		stamp, _ := rest[0].Stamp()
		if err := h.function.gate.Call(stamp.Attempt(), func() error {
			received += int64(len(rest))
			return h.function.call(ctx, rest)
		}); err != nil {
			return err
		}
		for _, c := range rest {
			if !c.IsSkipped {
				sent++
			}
		}
		finished += len(rest)
	}
	return nil
}

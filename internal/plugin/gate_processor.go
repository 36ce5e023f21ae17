package plugin

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
)

// processorGate stands around every processor. It keeps a message that has failed away
// from the processor, gives it one message at a time where a batch would lose its
// order, and learns why a message failed. Behind a stock input it does so only in handlers.
type processorGate struct {
	*gate
	// traits are judged on first use, when the resources that it names are built.
	traits func() safety.Traits
	// hasScope is set if other processors may run inside it.
	hasScope bool
	// These are what package safety says of it.
	isOurs, isForeign, callsOut, isTransparent, readsErrors bool
	// getsForExists is set on a cache processor that saferFields has changed.
	getsForExists bool
	// function is nil unless it is a Go function.
	function *function
	// groups stands in for group_by_value.
	groups engine.Process
}

func newProcessorGate(res *service.Resources, c engine.Component) *processorGate {
	g := &processorGate{
		gate:   newGate(res, c),
		traits: sync.OnceValue(func() safety.Traits { return processOf(res).planFor(c).Traits }),
		isOurs: safety.IsOurs(c), isForeign: safety.IsForeign(c), callsOut: safety.CallsOut(c),
		isTransparent: safety.IsTransparent(c), readsErrors: safety.ReadsErrors(c),
		function: takeFunction(res), groups: consecutiveGroups(c), getsForExists: asksIfKeyExists(c) && mayCarryChanges(res, c),
	}
	g.hasScope = !g.isOurs && (len(c.Children) > 0 || g.isForeign || slices.Contains([]string{"resource", "workflow", catchName}, c.Name))
	return g
}

// nack, returned by one of our processors behind a stock input, refuses the batch.
// Benthos would otherwise flag the batch, write it and acknowledge it.
type nack struct{ error }

func (n *nack) Unwrap() error { return n.error }

func (g *processorGate) run(ctx context.Context, batch service.MessageBatch, next engine.Process) ([]service.MessageBatch, error) {
	results, err := next(ctx, batch)
	if g.getsForExists {
		answerExists(g.component, slices.Concat(results...), scopeOf(ctx))
	}
	if g.isOurs && len(results) > 0 && len(results[0]) > 0 {
		if refused, ok := errors.AsType[*nack](results[0][0].GetError()); ok {
			return nil, refused.error
		}
	}
	return results, err
}

func (g *processorGate) Process(ctx context.Context, batch service.MessageBatch, next engine.Process) ([]service.MessageBatch, error) {
	outer, t := scopeOf(ctx), ticketOf(batch)
	if outer == nil && t == nil || len(batch) == 0 {
		return g.run(ctx, batch, next)
	}
	if doom := g.admit(ctx, t, batch); doom != nil {
		return giveUp(outer, doom)
	}
	isStrict := t != nil && !t.isLenient
	if isStrict && g.groups != nil {
		next = g.groups
	}
	singly := isStrict && g.takesSingles()
	var results []service.MessageBatch
	for rest := batch; len(rest) > 0; {
		run, isPassedOver := g.nextRun(outer, rest, singly)
		rest = rest[len(run):]
		got, err := []service.MessageBatch{run}, error(nil)
		if !isPassedOver {
			got, err = g.call(ctx, t, run, next)
		} else if g.component.Name == guardName {
			return nil, run[0].GetError()
		}
		if err == nil && doomOf(batch) == nil {
			err = g.finalFailure(outer, t, got, len(rest) > 0)
		}
		if err != nil && !fail(batch, err) {
			return nil, err
		}
		if doom := g.doomOf(t, batch); doom != nil {
			return giveUp(outer, doom)
		}
		if len(results) == 1 && len(got) == 1 && !g.traits().Has(safety.Cuts) {
			results[0] = append(results[0], got[0]...)
		} else {
			results = append(results, got...)
		}
	}
	return results, nil
}

// giveUp ends the work on a batch whose ticket has failed. Inside another processor
// that takes an error, or `cached` would store the empty result. But each error ends
// one of `parallel`'s workers, and with none left it hangs.
func giveUp(outer *scope, doom error) ([]service.MessageBatch, error) {
	if outer == nil || outer.owner == "parallel" {
		return nil, nil
	}
	return nil, doom
}

func (g *processorGate) takesSingles() bool {
	traits := g.traits()
	return g.isForeign || g.component.Name == "group_by" || !g.isOurs && traits.Has(safety.Calls) && !traits.Has(safety.Batchwise)
}

// nextRun returns the first messages of rest that the processor gets, or is spared, together.
func (g *processorGate) nextRun(outer *scope, rest service.MessageBatch, singly bool) (run service.MessageBatch, isPassedOver bool) {
	if g.cases != nil && outer.failureOf(rest[0]) == nil {
		if _, err := g.cases.match(rest[0]); err != nil {
			new(flag{site: g.site()}).mark(rest[0], err)
		}
	}
	hasFailed := outer.failureOf(rest[0]) != nil
	switch {
	case g.isTransparent && !singly:
		return rest, false
	case g.isTransparent, g.readsErrors && hasFailed:
		return rest[:1:1], false
	}
	count, isPassedOver := 1, hasFailed != (g.component.Name == catchName)
	for (isPassedOver || !singly) && count < len(rest) && (outer.failureOf(rest[count]) != nil) == hasFailed {
		count++
	}
	return rest[:count:count], isPassedOver
}

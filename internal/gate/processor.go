package gate

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// Processor is the gate around a processor. It keeps a message that has failed away
// from the processor, gives it one message at a time where a batch would lose its
// order, and learns why a message failed. Behind a stock input it does so only in handlers.
type Processor struct {
	*gate
	// traits are planned on first use, when the resources that it names are built.
	traits func() safety.Traits
	inner  engine.Process
	// mayDefer is set if the processor is in the chain of an output's gate.
	mayDefer bool
	// hasScope is set if other processors may run inside it.
	hasScope bool
	// These are what package safety says of it.
	isOurs, isForeign, callsOut, isTransparent, readsErrors bool
	res                                                     *service.Resources
	// groups stands in for group_by_value.
	groups engine.Process
}

func newProcessorGate(res *service.Resources, c engine.Component) *Processor {
	g := &Processor{
		gate:   newGate(res, c),
		traits: sync.OnceValue(func() safety.Traits { return processOf(res).planFor(c).Traits }),
		isOurs: safety.IsOurs(c), isForeign: safety.IsForeign(c), callsOut: safety.CallsOut(c),
		isTransparent: safety.IsTransparent(c), readsErrors: safety.ReadsErrors(c),
		groups: consecutiveGroups(c), res: res,
	}
	g.hasScope = !g.isOurs && (len(c.Children) > 0 || g.isForeign || slices.Contains([]string{"resource", "workflow", catchName}, c.Name))
	// The pieces of a batch come to later gates one by one, and no gate can tell the last.
	g.awaitsAnswers = func() bool { return g.traits().Has(safety.Cuts) }
	return g
}

// Of returns the gate around a processor that another holds, or nil.
func Of(child *service.OwnedProcessor) *Processor {
	g, _ := engine.GateOf(child).(*Processor)
	return g
}

// Traits are what package safety knows of the processor, and of those inside it.
func (g *Processor) Traits() safety.Traits { return g.traits() }

// Built returns the processor's name, and the resources that it was built with.
func (g *Processor) Built() (name string, res *service.Resources) { return g.component.Name, g.res }

// Call passes work, which stands for one of our processors, through the gate. The
// processor that holds this one has let the attempt into the stream.
func (g *Processor) Call(a *message.Attempt, work func() error) error {
	if err := a.Err(); err != nil {
		return err
	}
	if err := work(); err != nil {
		a.FailWith(err, g.identity)
		return err
	}
	a.Succeeded(g.identity)
	return nil
}

// Nack is how one of Sluice's processors refuses a batch behind a stock input.
// Benthos would otherwise flag the batch, write it and acknowledge it.
type Nack struct{ Cause error }

func (n *Nack) Error() string { return n.Cause.Error() }
func (n *Nack) Unwrap() error { return n.Cause }

func (g *Processor) run(ctx context.Context, batch service.MessageBatch, next engine.Process) ([]service.MessageBatch, error) {
	results, err := next(ctx, batch)
	if g.isOurs && len(results) > 0 && len(results[0]) > 0 {
		if refused, ok := errors.AsType[*Nack](results[0][0].GetError()); ok {
			return nil, refused.Cause
		}
	}
	return results, err
}

// Surround implements engine.ProcessorGate.
func (g *Processor) Surround(inner engine.Process) { g.inner = withOutlines(g.component, inner) }

// Process implements engine.ProcessorGate.
func (g *Processor) Process(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	if g.mayDefer && defersProcessors(batch) {
		return []service.MessageBatch{batch}, nil
	}
	return g.process(ctx, batch)
}

func (g *Processor) process(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	outer, a, next := scopeOf(ctx), message.AttemptOf(batch...), g.inner
	if outer == nil && a == nil || len(batch) == 0 {
		return g.run(ctx, batch, next)
	}
	if outer != nil && outer.owner == switchName {
		mapper.DropOutlines(batch)
	}
	if outer == nil && !g.traits().IsPure() { // one inside another has that one's turn
		g.awaitTurn(ctx, a)
		defer a.Pass(&g.point)
	}
	if failed := g.admit(ctx, a, batch); failed != nil {
		return giveUp(outer, failed)
	}
	isStrict := a != nil && !a.IsLenient()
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
			got, err = g.call(ctx, a, run, next)
		} else if g.component.Name == guardName {
			return nil, run[0].GetError()
		}
		if err == nil && message.Failure(batch) == nil {
			err = g.finalFailure(outer, a, got, len(rest) > 0)
		}
		if err != nil && !Fail(batch, err) {
			return nil, err
		}
		if failed := g.charge(a, batch); failed != nil {
			return giveUp(outer, failed)
		}
		if len(results) == 1 && len(got) == 1 && !g.traits().Has(safety.Cuts) {
			results[0] = append(results[0], got[0]...)
		} else {
			results = append(results, got...)
		}
	}
	return results, nil
}

// giveUp ends the work on a batch whose ticket has failed. Inside another processor it
// returns an error, or `cached` would store the empty result. The exception is `parallel`,
// which loses a worker to each error, and hangs when it has none left.
func giveUp(outer *scope, failed error) ([]service.MessageBatch, error) {
	if outer == nil || outer.owner == "parallel" {
		return nil, nil
	}
	return nil, failed
}

func (g *Processor) takesSingles() bool {
	traits := g.traits()
	return g.isForeign || g.component.Name == "group_by" || !g.isOurs && traits.Has(safety.Calls) && !traits.Has(safety.Batchwise)
}

// nextRun returns the first messages of rest that the processor gets, or is spared, together.
func (g *Processor) nextRun(outer *scope, rest service.MessageBatch, singly bool) (run service.MessageBatch, isPassedOver bool) {
	if g.cases != nil && outer.failureOf(rest[0]) == nil {
		if _, err := g.cases.match(rest[0]); err != nil {
			new(flag{charged: g.identity}).mark(rest[0], err)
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

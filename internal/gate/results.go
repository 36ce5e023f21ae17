package gate

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// call runs the processor, and says on each message that it failed why that was.
func (g *Processor) call(ctx context.Context, a *message.Attempt, run service.MessageBatch, next engine.Process) ([]service.MessageBatch, error) {
	outer, first := scopeOf(ctx), run[0]
	var handled *flag
	if g.readsErrors {
		handled = flagOf(outer.failureOf(first))
	}
	var inner *scope
	if g.hasScope {
		ctx, inner = newScope(ctx, g.component.Name)
	}
	if g.component.Name == "jq" {
		unshare(run)
	}
	results, err := g.run(ctx, run, next)
	merges := a != nil && a.Count > 1 && len(run) > 1 && !g.isOurs && g.traits().Has(safety.Merges)
	// A message that a filter drops shows nothing of whether the filter can work.
	succeeded := err == nil && (len(results) > 0 || g.traits().Has(safety.Calls))
	for i, batch := range results {
		for j, msg := range batch {
			if g.isForeign && message.AttemptOf(batch[j:]...) != a { // made with NewMessage, or kept from before
				msg = msg.WithContext(first.Context())
			}
			if merges {
				msg = msg.WithContext(message.AsMerged(msg))
			}
			batch[j] = msg
			f := g.judge(ctx, outer, inner, msg)
			if f == nil {
				continue
			}
			if handled != nil {
				f.inherit(handled)
			}
			if outer != nil && f.cause.mayPass() {
				outer.passing.Store(f)
			}
			succeeded = succeeded && i+j > 0 // what follows the first may never be delivered
		}
	}
	if succeeded && a != nil {
		a.Succeeded(g.identity)
	}
	return results, err
}

// judge returns nil unless msg has failed, and then makes sure that its error is a flag.
func (g *Processor) judge(ctx context.Context, outer, inner *scope, msg *service.Message) *flag {
	err := outer.failureOf(msg)
	if err == nil && g.component.Name == "workflow" {
		err = workflowFailure(g.component, msg)
	}
	if err == nil {
		return nil
	}
	f := flagOf(err)
	switch {
	case f == nil:
		f = new(g.explain(ctx, inner, msg, err))
		f.mark(msg, err)
	case !f.isPinned && g.hasScope && g.component.Name != catchName:
		f.charged = g.identity
	}
	return f
}

func (g *Processor) explain(ctx context.Context, inner *scope, msg *service.Message, err error) flag {
	if inner != nil && inner.passing.Load() != nil {
		return *inner.passing.Load()
	}
	f := flag{cause: causeOf(err), charged: g.identity, isPinned: g.callsOut || g.isForeign}
	switch name := g.component.Name; {
	case ctx.Err() != nil, name == "sleep", name == "rate_limit": // they fail only in a shutdown
		f.cause = outage
	case g.callsOut && f.cause == badMessage && !g.isAtFault(msg, err):
		f.cause = outage
	}
	return f
}

// finalFailure returns the first failure in results that ends the batch here.
func (g *Processor) finalFailure(outer *scope, a *message.Attempt, results []service.MessageBatch, hasMore bool) error {
	for _, batch := range results {
		for _, msg := range batch {
			err := outer.failureOf(msg)
			if err == nil {
				continue
			}
			// Later changes must not go ahead during an outage. If there is a catch,
			// it gets this one when it is sent again, alone.
			holdsUp := hasMore && a != nil && a.Count > 1 && causeOf(err).mayPass() && g.traits().Has(safety.Calls)
			if holdsUp || outer == nil && g.stream != nil && !g.stream.Plan().Catches {
				return message.Blame(msg, classifyFlag(err))
			}
		}
	}
	return nil
}

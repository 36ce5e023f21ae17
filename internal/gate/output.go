package gate

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// byTicket lets the pieces of one batch through a gate one after another. Benthos
// would hand them to several threads, or write them all at once.
type byTicket struct{}

func (byTicket) OrderKey(first *service.Message) any {
	if a := message.AttemptOf(first); a != nil {
		return a
	}
	return nil
}

func (byTicket) End() {}

// inOrder hands the batches of a lane on in the order in which they were sent. A later
// batch that got ahead could wait for its turn in a thread that the earlier one needs.
type inOrder struct {
	byTicket
	point lane.Point
}

// handOn leaves a batch that has failed meanwhile to the next gate.
func (g *inOrder) handOn(ctx context.Context, batch service.MessageBatch, next engine.Write) error {
	a := message.AttemptOf(batch...)
	_ = a.Await(ctx, &g.point)
	return next(batch, func() { a.Pass(&g.point) })
}

// inputGate follows an input that may cut a batch in pieces, or bring one from elsewhere.
type inputGate struct {
	inOrder
	stream *Stream
}

func (g *inputGate) Pass(ctx context.Context, batch service.MessageBatch, next engine.Write) error {
	g.stream.letIn(ctx, message.AttemptOf(batch...))
	if failed := message.Failure(batch); failed != nil {
		return failed
	}
	return g.handOn(ctx, batch, next)
}

// processorsGate stands before an output's processors.
type processorsGate struct {
	inOrder
	// copies gives them messages of their own. A sequential fan-out would show its
	// next output what they did to them.
	copies bool
}

func (g *processorsGate) Pass(ctx context.Context, batch service.MessageBatch, next engine.Write) error {
	if g.copies {
		batch = batch.Copy()
	}
	return g.handOn(ctx, batch, next)
}

// outputGate stands before every output. It lets no failed message through, and
// writes a failure on the ticket in place of passing it up. So a broker or a retry
// around the output sees none, and the input does all retrying, in order.
type outputGate struct {
	byTicket
	*gate
	portion    func() safety.Portion
	processors chain
}

func newOutputGate(res *service.Resources, c engine.Component) *outputGate {
	g := &outputGate{gate: newGate(res, c)}
	g.awaitsAnswers = func() bool { return c.Name == "inproc" } // the other stream has threads of its own
	if safety.PolicyField(c) != "" && !mayCarryChanges(res, c) {
		g.refusal = failure.Stopf("%s %s has batching that was set up for a stream with another kind of input", c.Path, c.Label).
			WithFix("give this stream an output of its own")
	}
	g.portion = sync.OnceValue(func() safety.Portion { return safety.PortionFor(c, processOf(res).planFor(c)) })
	return g
}

func (g *outputGate) Pass(ctx context.Context, batch service.MessageBatch, next engine.Write) error {
	a := message.AttemptOf(batch...)
	batches, err := g.processors.runDeferred(ctx, batch)
	if err != nil {
		return err
	}
	for _, batch := range batches {
		if err := g.write(ctx, a, batch, next); err != nil {
			return err
		}
	}
	return nil
}

func (g *outputGate) write(ctx context.Context, a *message.Attempt, batch service.MessageBatch, next engine.Write) error {
	g.awaitTurn(ctx, a)
	defer a.Pass(&g.point)
	if g.admit(ctx, a, batch) != nil {
		return nil //nolint:nilerr // the ticket has the failure
	}
	var taken func()
	if g.portion() == safety.Whole && safety.PassesTurnOn(g.component) {
		taken = func() { a.Pass(&g.point) }
	}
	pieces, err := g.cut(batch, a.IsLenient())
	if err != nil {
		Fail(batch, err)
		a.Charge(g.identity)
	}
	for _, piece := range pieces {
		err := g.classify(piece, next(piece, taken))
		if err != nil && a.IsLenient() && message.Failure(piece) == nil {
			a.Charge(g.identity)
			return err // for a fallback to act on
		}
		if err != nil {
			Fail(piece, err)
		}
		if g.charge(a, piece) != nil {
			break
		}
		a.Succeeded(g.identity)
	}
	return nil //nolint:nilerr // the ticket has the failure
}

// End is how a stream that was deleted is forgotten.
func (g *outputGate) End() {
	if g.component.Path == "output" {
		g.stream.isGone.Store(true)
	}
}

// cut returns the pieces in which the output gets a batch, or the failure of the first
// message that must not be written.
func (g *outputGate) cut(batch service.MessageBatch, isLenient bool) (pieces []service.MessageBatch, err error) {
	if err := (*scope)(nil).firstFailure(batch); err != nil {
		return nil, err
	}
	portion := g.portion()
	if isLenient {
		portion = safety.Whole
	}
	start, last := 0, (*routeCase)(nil)
	for i := 0; i < len(batch) && (g.cases != nil || portion != safety.Whole); i++ {
		taker, err := g.cases.match(batch[i])
		if err == nil && taker == nil && g.cases != nil && safety.NeedsACase(g.component) {
			err = errors.New("no case takes the message, and strict_mode is on")
		}
		if err != nil {
			return nil, message.Blame(batch[i], failure.Rejectf("%s: %w", g.component.Path, err))
		}
		if i > 0 && (portion == safety.OneMessage || portion == safety.OneCase && taker != last) {
			pieces, start = append(pieces, batch[start:i:i]), i
		}
		last = taker
	}
	return append(pieces, batch[start:]), nil
}

// classify finds the rejects among a stock output's failures. The rest may be outages.
func (g *outputGate) classify(piece service.MessageBatch, err error) error {
	if err == nil || safety.IsOurs(g.component) || isFileOutput(g.component) || len(g.component.Children) > 0 && safety.PolicyField(g.component) == "" {
		return err
	}
	reject := func(msg *service.Message) error { return message.Blame(msg, failure.Rejectf("%w", err)) }
	if i := slices.IndexFunc(piece, g.cannotInterpolate); i >= 0 {
		return reject(piece[i])
	}
	if httpclient.IsReject(engine.HTTPAnswer(err)) || isBadURL(err) {
		return reject(piece[0])
	}
	if len(piece) == 1 {
		return message.Blame(piece[0], withRedirectFix(err))
	}
	return withRedirectFix(err)
}

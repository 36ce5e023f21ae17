// Package gate makes stock components safe for changes. Benthos has no way to fail a batch
// from a processor, and many of its components reorder or hide failures. So a gate stands
// around each processor and before each output, and a stream gets a plan as it is built.
package gate

import (
	"context"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// gate is what the gates of processors and outputs share.
type gate struct {
	component engine.Component
	// identity stands for the component in its lanes' counts of rejects.
	identity *lane.Component
	stream   *Stream
	// refusal covers a component that the stream's plan could not see, as in a template.
	refusal error
	cases   cases
	// point orders the batches of a lane here. If awaitsAnswers, one comes only when all
	// before it are answered, so nothing further on sees two at once.
	point         lane.Point
	awaitsAnswers func() bool
	// interpolations are parsed when a message first fails.
	interpolations func() []*service.InterpolatedString
}

func newGate(res *service.Resources, c engine.Component) *gate {
	g := &gate{component: c, identity: &lane.Component{Path: c.Path}, stream: StreamOf(res), refusal: safety.Refusal(c), cases: casesOf(res, c)}
	g.interpolations = sync.OnceValue(func() (parsed []*service.InterpolatedString) {
		for _, text := range safety.Texts(c) {
			_, varies := mapping.Prefix(text)
			expression, err := service.NewInterpolatedString(text)
			if varies && err == nil {
				parsed = append(parsed, expression)
			}
		}
		return parsed
	})
	return g
}

// awaitTurn leaves any failure on the ticket, for admit.
func (g *gate) awaitTurn(ctx context.Context, a *message.Attempt) {
	point := &g.point
	if g.awaitsAnswers() {
		point = nil
	}
	_ = a.Await(ctx, point)
}

// admit returns the failure of a batch that must not reach the component.
func (g *gate) admit(ctx context.Context, a *message.Attempt, batch service.MessageBatch) error {
	if a == nil {
		return nil
	}
	if g.refusal != nil && !a.IsLenient() {
		a.Fail(g.refusal, lane.NoSuspect, nil)
	}
	g.stream.letIn(ctx, a)
	return message.Failure(batch)
}

// charge returns the batch's failure, and lays it on this component unless one inside has it.
func (g *gate) charge(a *message.Attempt, batch service.MessageBatch) error {
	failed := message.Failure(batch)
	if failed != nil {
		a.Charge(g.identity)
	}
	return failed
}

// cannotInterpolate reports whether one of the component's fields fails on msg,
// which is the message's fault whatever the component made of it.
func (g *gate) cannotInterpolate(msg *service.Message) bool {
	return slices.ContainsFunc(g.interpolations(), func(expression *service.InterpolatedString) bool {
		_, err := expression.TryString(msg)
		return err != nil
	})
}

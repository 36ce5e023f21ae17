package plugin

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
)

// site stands for a component in the count of rejects.
type site *gate

// gate is what the gates of processors and outputs share.
type gate struct {
	component engine.Component
	stream    *stream
	// refusal covers a component that the stream's plan could not see, as in a template.
	refusal error
	cases   cases
	// interpolations are parsed when a message first fails.
	interpolations func() []*service.InterpolatedString
}

func newGate(res *service.Resources, c engine.Component) *gate {
	g := &gate{component: c, stream: streamOf(res), refusal: safety.Refusal(c), cases: casesOf(res, c)}
	g.interpolations = sync.OnceValue(func() (parsed []*service.InterpolatedString) {
		for _, text := range safety.Texts(c) {
			if expression, err := service.NewInterpolatedString(text); err == nil && strings.Contains(text, "${!") {
				parsed = append(parsed, expression)
			}
		}
		return parsed
	})
	return g
}

func (g *gate) site() site { return g }

// admit returns the failure of a batch that must not reach the component.
func (g *gate) admit(ctx context.Context, t *ticket, batch service.MessageBatch) error {
	if t == nil {
		return nil
	}
	if g.refusal != nil && !t.isLenient {
		t.report(g.refusal, nobody)
	}
	g.stream.letIn(ctx, t)
	return doomOf(batch)
}

// doomOf charges a new failure of the ticket to this component.
func (g *gate) doomOf(t *ticket, batch service.MessageBatch) error {
	doom := doomOf(batch)
	if doom != nil {
		t.charge(g.site())
	}
	return doom
}

// cannotInterpolate reports whether one of the component's fields fails on msg,
// which is the message's fault whatever the component made of it.
func (g *gate) cannotInterpolate(msg *service.Message) bool {
	return slices.ContainsFunc(g.interpolations(), func(expression *service.InterpolatedString) bool {
		_, err := expression.TryString(msg)
		return err != nil
	})
}

package gate

import (
	"context"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/message"
)

// chain is the processors before an output, in order. Benthos runs them on a few threads,
// or on one, where lanes that wait for a server would wait for each other. So a batch of
// an input with `lanes` passes them untouched, and the output's gate runs them in the
// batch's own goroutine.
type chain []*Processor

func defersProcessors(batch service.MessageBatch) bool {
	a := message.AttemptOf(batch...)
	return a != nil && a.Sender != nil && a.Sender.DefersProcessors
}

func (c chain) runDeferred(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	batches := []service.MessageBatch{batch}
	if !defersProcessors(batch) {
		return batches, nil
	}
	for _, step := range c {
		var results []service.MessageBatch
		for _, batch := range batches {
			got, err := step.process(ctx, batch)
			if err != nil {
				return nil, err
			}
			results = append(results, got...)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		batches = results
	}
	return batches, nil
}

// site is where a component stands. A template and what it stands for have the same.
type site struct{ stream, path string }

// construction is what stands at a site while it is being built.
type construction struct {
	depth int
	// output is built before its processors.
	output *outputGate
}

func (p *process) beginBuild(res *service.Resources, c engine.Component) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := site{engine.StreamName(res), c.Path}
	if p.building[at] == nil {
		p.building[at] = &construction{}
	}
	p.building[at].depth++
}

func (p *process) endBuild(res *service.Resources, c engine.Component) {
	p.mu.Lock()
	defer p.mu.Unlock()
	at := site{engine.StreamName(res), c.Path}
	p.building[at].depth--
	if p.building[at].depth == 0 {
		delete(p.building, at)
	}
}

func (p *process) noteOutput(res *service.Resources, g *outputGate) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.building[site{engine.StreamName(res), g.component.Path}].output = g
	if g.component.Path == "output" {
		g.stream.output = g
	}
}

var processorPath = regexp.MustCompile(`^(.+)\.processors\.\d+$`)

func (p *process) noteProcessor(res *service.Resources, g *Processor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, match := engine.StreamName(res), processorPath.FindStringSubmatch(g.component.Path)
	if match == nil || p.building[site{name, g.component.Path}].depth > 1 { // its template runs it
		return
	}
	if owner := p.building[site{name, match[1]}]; owner != nil && owner.output != nil {
		owner.output.processors, g.mayDefer = append(owner.output.processors, g), true
	} else if match[1] == "input" || match[1] == "pipeline" {
		g.stream.processors = append(g.stream.processors, g)
	}
}

// deferProcessors is called with mu held, before any batch moves.
func (s *Stream) deferProcessors() {
	if plan := s.versionedPlan().plan; !plan.HasLanes() || !plan.IsDirect() || s.output == nil {
		return
	}
	for _, g := range s.processors {
		g.mayDefer = true
	}
	s.output.processors = append(s.processors, s.output.processors...)
	for sender := range s.inputs {
		sender.DefersProcessors = true
	}
}

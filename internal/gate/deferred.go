package gate

import (
	"context"
	"regexp"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Benthos runs processors on a few threads, or on one. Lanes whose handlers wait for a
// server would then wait for each other. So in a stream with `lanes`, a batch passes the
// processors untouched, and the output's gate runs them in the batch's own goroutine.

var isChainPath = regexp.MustCompile(`^(input|pipeline|output)\.processors\.\d+$`).MatchString

func (s *Stream) noteProcessor(g *Processor) {
	if s == nil || !isChainPath(g.component.Path) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.chain) - 1; last >= 0 && s.chain[last].component.Path == g.component.Path {
		s.chain = s.chain[:last] // g is the template that it stands for
	}
	s.chain = append(s.chain, g)
}

// deferProcessors is called with mu held, before any batch moves.
func (s *Stream) deferProcessors() {
	if plan := s.versionedPlan().plan; plan.HasLanes() && plan.IsDirect() {
		s.isDeferred = true
		for _, g := range s.chain {
			g.isDeferred = true
		}
	}
}

func (s *Stream) runDeferred(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
	batches := []service.MessageBatch{batch}
	for i := 0; s.isDeferred && i < len(s.chain); i++ {
		var results []service.MessageBatch
		for _, batch := range batches {
			got, err := s.chain[i].process(ctx, batch)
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

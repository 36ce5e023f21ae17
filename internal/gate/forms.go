package gate

import (
	"context"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/safety"
)

// Stage is one of Sluice's components, with its place in the chain of its stream.
type Stage struct {
	// Next is the form in which it hands a batch on. It is set once, as the last step
	// of building the stream, and no batch of Sluice's moves before that.
	Next message.Form
	// ReadsRuns is set as the component is built, if it can take the form Runs.
	// WritesRuns is set if it can also hand that on.
	ReadsRuns, WritesRuns bool
	// filter is set on an input whose runs go to a component that writes runs.
	filter *Stage
	// IsLean is set if it is an output that keeps no copy of the runs in flight.
	IsLean bool
	// nextReads is a reading, for a mapping.
	nextReads atomic.Uint32
}

// NewStage adds the component that is being built with res to its stream.
func NewStage(res *service.Resources) *Stage {
	stage := &Stage{}
	if s := StreamOf(res); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stages[engine.Path(res)] = stage
	}
	return stage
}

// BuildsMessages reports whether the next component needs a message for each, or that after a filter does.
func (s *Stage) BuildsMessages() bool {
	return s.Next == message.Plain || s.Next == message.Bundle || s.filter != nil && s.filter.BuildsMessages()
}

// chooseForms is called with mu held.
func (s *Stream) chooseForms(res *service.Resources) {
	var chain []engine.Component // in the order in which a batch passes them
	for _, root := range s.roots {
		if root.Kind == engine.Output {
			chain = append(append(chain, root.Processors...), root)
		} else {
			chain = append(append(chain, root), root.Processors...)
		}
	}
	stages := make([]*Stage, len(chain))
	for i, c := range chain {
		if safety.IsOurs(c) || isRunOutput(c) || safety.IsMapping(c) {
			stages[i] = s.stages[c.Path]
		}
	}
	defer s.planMappings(chain, stages)
	if len(chain) < 2 || stages[0] == nil {
		return
	}
	for i, next := range chain[1:] {
		switch {
		case stages[i] == nil:
		case next.Name == "archive" && next.Config["format"] == "lines":
			stages[i].Next = message.Lines
		case stages[i+1] != nil && !isTraced(res):
			stages[i].Next = message.Bundle
		}
	}
	input, first := stages[0], stages[1]
	if input.Next == message.Bundle && (isRunOutput(chain[1]) || safety.IsMapping(chain[1]) || first.ReadsRuns) {
		input.Next = message.Runs
		if first.WritesRuns {
			input.filter = first
		}
	}
	s.isLean.Store(input.Next == message.Runs && len(chain) == 2 && first.IsLean)
	if input.Next == message.Lines && len(chain) == 3 && writesLinesToOneFile(chain[2]) && !isTraced(res) {
		input.Next = message.ArchivedRuns
	}
}

// isTraced reports whether a tracer needs to see each message. A span that is never ended is not exported.
func isTraced(res *service.Resources) bool {
	_, span := res.OtelTracer().Tracer("").Start(context.Background(), "")
	return span.SpanContext().IsValid()
}

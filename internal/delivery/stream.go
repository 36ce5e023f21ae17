package delivery

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/secret"
)

// Install adds the guard and the config refusals to the global environment.
// The first input does that anyway; doing it sooner covers what is built before.
func Install() { engine.Intercept(service.MockResources(), interceptor{}) }

// stream is what has been built so far of one Benthos stream.
type stream struct {
	mu         sync.Mutex // guards all below
	inputs     []*Input
	components []engine.Component
	// sharedPaths have had several components, as when one wraps another.
	sharedPaths map[string]bool
	// ignorers are the paths of components that need no metadata.
	ignorers []string
}

type streamKey struct{ name string }

func streamOf(res *service.Resources) *stream {
	value, _ := res.GetOrSetGeneric(streamKey{engine.StreamName(res)}, &stream{sharedPaths: map[string]bool{}})
	return value.(*stream)
}

func (s *stream) adopt(in *Input) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = append(s.inputs, in)
	return s.check()
}

func (s *stream) forget(in *Input) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inputs = slices.DeleteFunc(s.inputs, func(other *Input) bool { return other == in })
}

func (s *stream) hasOurInput() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.inputs) > 0
}

func (s *stream) check() error {
	if !slices.ContainsFunc(s.inputs, func(in *Input) bool { return !in.settings.allowUnsafe }) {
		return nil
	}
	return safety.Check(s.components, IsOurs)
}

// CheckConfig returns the refusals that building these components would give.
func CheckConfig(components []engine.Component) error {
	for _, c := range components {
		if c.Kind == "input" && ours[c.Name] && c.Config[fieldAllowUnsafe] != true {
			return safety.Check(components, IsOurs)
		}
	}
	return nil
}

type interceptor struct{}

func (interceptor) Admit(res *service.Resources, c engine.Component) error {
	secret.LearnConfig("", c.Config)
	if c.Kind == "cache" || supervisorOf(res).Surveyor != nil {
		return nil
	}
	s := streamOf(res)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.Path == "input" {
		s.components, s.ignorers = nil, nil // the stream is being built again
		clear(s.sharedPaths)
		ForgetEnded(func(stream string) bool { return stream == engine.StreamName(res) })
	}
	if slices.ContainsFunc(s.components, func(known engine.Component) bool { return known.Path == c.Path }) {
		s.sharedPaths[c.Path] = true
	}
	replaced := func(known engine.Component) bool { return known.Path == c.Path && known.Label == c.Label }
	s.components = append(slices.DeleteFunc(s.components, replaced), c)
	return s.check()
}

func (interceptor) StandIn(res *service.Resources, c engine.Component, failed error) bool {
	surveyor := supervisorOf(res).Surveyor
	return surveyor != nil && surveyor.Meet(c, failed)
}

// Abandon closes the inputs of a stream that will not run, which frees their
// checkpoints for the corrected config. Resources are built on first use, by a
// stream that does run, and their user reports the failure.
func (interceptor) Abandon(res *service.Resources, c engine.Component) {
	if strings.Contains(c.Path, "_resources") {
		return
	}
	s := streamOf(res)
	s.mu.Lock()
	inputs := slices.Clone(s.inputs)
	s.mu.Unlock()
	for _, in := range inputs {
		_ = in.Close(context.Background())
	}
}

// OutputGuard spares the guard's cost where no processor can leave a flag.
func (interceptor) OutputGuard(res *service.Resources, c engine.Component, hasProcessors bool) string {
	s := streamOf(res)
	s.mu.Lock()
	defer s.mu.Unlock()
	mayFlag := func(c engine.Component) bool { return c.Kind == "processor" && !ours[c.Name] }
	if hasProcessors || c.Path == "output" && slices.ContainsFunc(s.components, mayFlag) {
		return guardName
	}
	return ""
}

// Screen guards archive, which keeps only the flag of its first message.
func (interceptor) Screen(processor string) func(service.MessageBatch) bool {
	if processor == "archive" {
		return screen
	}
	return nil
}

func (interceptor) MayNack(processor string) bool { return ours[processor] }

package gate

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/safety"
	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/status"
)

// Install adds the gates and the config refusals to the global environment.
// The first input does that anyway; doing it sooner covers what is built before.
func Install() { InstallIn(service.MockResources()) }

// InstallIn is Install for the environment of res.
func InstallIn(res *service.Resources) { engine.Intercept(res, interceptor{}) }

var isRootPath = regexp.MustCompile(`^(input|buffer|pipeline\.processors\.\d+|output)$`).MatchString

// PlanOf judges a config, given as its components in any order and to any depth.
func PlanOf(components []engine.Component) *safety.Plan {
	p := process{resources: map[engine.ResourceID]engine.Component{}}
	var roots []engine.Component
	for _, c := range components {
		if c.IsResource() {
			p.resources[engine.ResourceID{Kind: c.Kind, Label: c.Label}] = c
		} else if isRootPath(c.Path) && !slices.ContainsFunc(roots, func(root engine.Component) bool { return root.Path == c.Path }) {
			roots = append(roots, c)
		}
	}
	return p.judge(roots...)
}

type interceptor struct{}

func isDryRun(res *service.Resources) bool { return SupervisorOf(res).DryRun != nil }

func (interceptor) Admit(res *service.Resources, c engine.Component) error {
	secret.LearnConfig("", []any{c.Config, c.List})
	processOf(res).beginBuild(res, c)
	switch p := processOf(res); {
	case c.Kind == engine.Cache || isDryRun(res):
		return nil
	case c.IsResource():
		return p.admitResource(res, c)
	case isRootPath(c.Path):
		return admitRoot(res, c)
	}
	return nil
}

// admitResource refuses before the build, from which on an output may act.
func (p *process) admitResource(res *service.Resources, c engine.Component) (err error) {
	user := p.underConstruction()
	p.mu.Lock()
	p.resources[engine.ResourceID{Kind: c.Kind, Label: c.Label}] = c
	p.version.Add(1)
	if user != nil {
		err = user.refusals()
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return buildResources(res, c)
}

func admitRoot(res *service.Resources, c engine.Component) error {
	s := StreamOf(res)
	s.mu.Lock()
	if c.Path == "input" && s.depth == 0 && len(s.roots) > 0 { // the stream is being built again
		s.isGone.Store(true)
		delete(s.streams, engine.StreamName(res))
		s.mu.Unlock()
		return admitRoot(res, c)
	}
	s.depth++
	switch {
	case s.depth == 1:
		s.roots = append(s.roots, c)
	case c.Path == "input" && len(s.roots[0].Children) == 0 && s.roots[0].Name != c.Name:
		s.roots[0] = c // what a template stands for
	}
	s.version.Add(1)
	s.mu.Unlock()
	if c.Path == "input" {
		status.ForgetEnded(func(stream string) bool { return stream == engine.StreamName(res) })
	}
	if err := buildResources(res, c); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.refusals()
}

// buildResources builds the resources that c names. Benthos would do so on first
// use, when the plan is made already and a failure is only logged.
func buildResources(res *service.Resources, c engine.Component) error {
	for _, named := range processOf(res).planFor(c).Missing {
		if err := engine.BuildResource(context.Background(), res, engine.ResourceID{Kind: named.Kind, Label: named.Text}); err != nil {
			return fmt.Errorf("%s resource %q: %w", named.Kind, named.Text, err)
		}
	}
	return nil
}

func (interceptor) StandIn(res *service.Resources, c engine.Component, failed error) bool {
	dryRun := SupervisorOf(res).DryRun
	return dryRun != nil && dryRun.Note(c, failed)
}

func (interceptor) Built(res *service.Resources, c engine.Component, failed error) {
	processOf(res).endBuild(res, c)
	switch p := processOf(res); {
	case c.Kind == engine.Cache || isDryRun(res):
	case c.IsResource() && failed != nil:
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.resources, engine.ResourceID{Kind: c.Kind, Label: c.Label})
	case isRootPath(c.Path):
		StreamOf(res).finishRoot(res, c, failed)
	}
}

// finishRoot closes the inputs of a stream that will not run, which frees their
// checkpoints for the corrected config.
func (s *Stream) finishRoot(res *service.Resources, c engine.Component, failed error) {
	s.mu.Lock()
	s.depth--
	if s.depth > 0 || failed == nil && c.Path != "output" {
		s.mu.Unlock()
		return
	}
	s.chooseForms(res)
	s.deferProcessors()
	inputs := maps.Clone(s.inputs)
	s.mu.Unlock()
	s.isGone.Store(failed != nil)
	close(s.built)
	if failed != nil {
		for _, abort := range inputs {
			abort()
		}
	}
}

func (interceptor) Rewrite(res *service.Resources, c engine.Component) (rewrite engine.Rewrite) {
	if c.Kind == engine.Processor && c.Name == "cached" {
		rewrite.Append = guardName // or it would keep a failed message, without its error
	}
	policy, fields := safety.PolicyField(c), withoutRedirects(c)
	if (policy != "" || fields != nil) && mayCarryChanges(res, c) {
		// Benthos's batcher waits for more while the input waits for an acknowledgement, and
		// gives none for a batch that its processors have dropped. So the input applies the policy.
		rewrite.Unbatch, rewrite.Set = policy, fields
	}
	return rewrite
}

// mayCarryChanges reports whether messages from one of our inputs could reach c.
func mayCarryChanges(res *service.Resources, c engine.Component) bool {
	p, s := processOf(res), StreamOf(res)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case c.Kind == engine.Input:
		plan := p.judge(c)
		return len(plan.Sources) > 0 || plan.Borrows
	case s != nil:
		return s.mayCarryChanges()
	}
	return slices.ContainsFunc(slices.Collect(maps.Values(p.streams)), (*Stream).mayCarryChanges)
}

func (interceptor) Gates(res *service.Resources, c engine.Component) engine.Gates {
	if isDryRun(res) {
		return engine.Gates{}
	}
	switch c.Kind {
	case engine.Processor:
		g := newProcessorGate(res, c)
		processOf(res).noteProcessor(res, g)
		return engine.Gates{Processor: g, Mapping: func(stock *engine.MappingProcessor) engine.Process { return standInForMapping(res, c, stock) }}
	case engine.Input:
		if len(c.Processors) > 0 || safety.PolicyField(c) != "" || c.Name == "inproc" || c.Name == "resource" {
			return engine.Gates{Outer: &inputGate{stream: StreamOf(res)}}
		}
	case engine.Output:
		g := newOutputGate(res, c)
		processOf(res).noteOutput(res, g)
		return engine.Gates{Inner: g, Outer: &processorsGate{copies: c.Path != "output"}}
	}
	return engine.Gates{}
}

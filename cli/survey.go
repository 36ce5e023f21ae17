package cli

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
)

const checkTimeout = time.Minute

// wrappers are the stock inputs and outputs that touch nothing themselves.
var wrappers = []string{"batched", "broker", "drop_on", "fallback", "read_until", "reject_errored", "resource", "retry", "sequence", "switch"}

// survey collects a config's components as Benthos builds them.
type survey struct {
	mu    sync.Mutex
	parts []*part
}

type part struct {
	engine.Component
	checker preflight.Checker
	// unbuilt is why the component could not be built.
	unbuilt  error
	findings preflight.Findings
}

func (s *survey) find(path, label string) *part {
	for _, p := range s.parts {
		if p.Path == path && p.Label == label {
			return p
		}
	}
	return nil
}

func (s *survey) Meet(c engine.Component, failed error) (standIn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.find(c.Path, c.Label)
	if p == nil {
		p = &part{Component: c, checker: stockChecker(c)}
		s.parts = append(s.parts, p)
	}
	if failed != nil {
		p.unbuilt, p.checker = failed, nil
		if cause := errors.Unwrap(failed); cause != nil && strings.HasPrefix(failed.Error(), "failed to init ") {
			p.unbuilt = cause // the rest repeats the path
		}
	}
	return failed != nil || actsOnceBuilt(c)
}

func actsOnceBuilt(c engine.Component) bool {
	if c.Kind == "input" || c.Kind == "output" {
		return !safety.IsOurs(c) && !slices.Contains(wrappers, c.Name)
	}
	return c.Name == "subprocess"
}

func (s *survey) Offer(path, label string, checker preflight.Checker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if p := s.find(path, label); p != nil {
		p.checker = checker
	}
}

func (s *survey) since(known int) []*part {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.parts[known:])
}

// diagnose goes in rounds, since Benthos builds a resource only when it is used.
func (s *survey) diagnose(ctx context.Context, conf *service.ParsedConfig) []diagnosis {
	res := conf.Resources()
	caches, _ := conf.FieldAnyList("cache_resources")
	for _, cache := range caches {
		label, _ := cache.FieldString("label")
		_ = res.AccessCache(ctx, label, func(service.Cache) {}) // Meet hears of a failure
	}
	for done := 0; len(s.since(done)) > 0; {
		round := s.since(done)
		done += len(round)
		var checks sync.WaitGroup
		for _, p := range round {
			if planned, ok := p.checker.(plugin.Planned); ok {
				planned.SetPlan(s.plan())
			}
			checks.Go(func() { p.check(ctx, res) })
		}
		checks.Wait()
	}
	return s.diagnoses()
}

func (p *part) check(ctx context.Context, res *service.Resources) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	p.findings.Fail(p.unbuilt)
	switch {
	case p.checker != nil:
		p.findings = p.checker.Check(ctx)
	case p.Name == "resource" && p.unbuilt == nil:
		p.findings.Fail(engine.BuildResource(ctx, res, engine.ResourceID{Kind: p.Kind, Label: p.Text}))
	}
}

func (s *survey) plan() *safety.Plan {
	var components []engine.Component
	for _, p := range s.since(0) {
		components = append(components, p.Component)
	}
	return plugin.PlanOf(components)
}

func (s *survey) diagnoses() []diagnosis {
	diagnoses := []diagnosis{}
	for _, p := range s.parts {
		checked := p.checker != nil || len(p.findings) > 0
		if touchesOutside := p.Kind == "cache" || p.Kind != "processor" && !slices.Contains(wrappers, p.Name); checked || touchesOutside {
			diagnoses = append(diagnoses, diagnosis{Path: p.Path, Label: p.Label, Name: p.Name, Checked: checked, Problems: s.ownProblems(p)})
		}
	}
	var findings preflight.Findings
	if plan := s.plan(); plan.IsStrict() {
		for _, refusal := range plan.Refusals {
			findings.Fail(refusal)
		}
		for i := 0; len(plan.Refusals) == 0 && i < len(plan.Slowdowns); i++ {
			findings.Warn(plan.Slowdowns[i])
		}
	}
	return append(diagnoses, diagnosis{Path: "ordered delivery", Checked: true, Problems: problemsOf(findings)})
}

// ownProblems lists each fault once: an input repeats those of its cache.
func (s *survey) ownProblems(p *part) []problem {
	var own preflight.Findings
	for _, finding := range p.findings {
		same := func(other preflight.Finding) bool { return strings.Contains(finding.Err.Error(), other.Err.Error()) }
		ofACache := func(other *part) bool { return other.Kind == "cache" && slices.ContainsFunc(other.findings, same) }
		if !slices.ContainsFunc(own, same) && (p.Kind != "input" || !slices.ContainsFunc(s.parts, ofACache)) {
			own = append(own, finding)
		}
	}
	return problemsOf(own)
}

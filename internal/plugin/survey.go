package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
)

// Surveyor looks a config over while Benthos builds it. No input of Sluice's
// runs, and nothing is refused.
type Surveyor interface {
	// Meet is told of each component, and again with the cause if it could not
	// be built. It returns true to have one that does nothing built in its place.
	Meet(c engine.Component, failed error) (standIn bool)
	// Offer gives the checks of the component at a path.
	Offer(path, label string, checker preflight.Checker)
}

// OfferChecks hands the checks of the component that is being built with res to
// the surveyor, if there is one. Inputs, processors and outputs that are
// registered here need not call it.
func OfferChecks(res *service.Resources, component any) {
	checker, hasChecks := component.(preflight.Checker)
	if surveyor := supervisorOf(res).Surveyor; surveyor != nil && hasChecks {
		surveyor.Offer(engine.Path(res), res.Label(), checker)
	}
}

// sourceChecks adds the checkpoint store's checks to a source's own.
type sourceChecks struct {
	Source
	label string
}

// Planned is a checker that needs the plan of its config before it checks.
type Planned interface{ SetPlan(*safety.Plan) }

func (s sourceChecks) SetPlan(plan *safety.Plan) { introduce(s.Source, s.label, plan) }

func (s sourceChecks) Check(ctx context.Context) (findings preflight.Findings) {
	if checker, ok := s.Source.(preflight.Checker); ok {
		findings = checker.Check(ctx)
	}
	if optional, ok := s.Source.(Positioned); ok && !optional.StoresPosition() {
		return findings
	}
	if exclusive, ok := s.Source.(Exclusive); ok {
		if err := exclusive.Checkpoint().Check(ctx); err != nil {
			findings.Fail(err)
		} else if editor, ok := s.Source.(checkpoint.Editor); ok {
			_, err := editor.ShowCheckpoint(ctx)
			findings.Fail(err)
		}
	}
	return findings
}

// idleInput never connects.
type idleInput struct{ service.BatchInput }

func (idleInput) Close(context.Context) error { return nil }

func (idleInput) Connect(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

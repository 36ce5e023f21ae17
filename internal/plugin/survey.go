package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
)

// OfferChecks hands the checks of the component that is being built with res to
// the surveyor, if there is one. Inputs, processors and outputs that are
// registered here need not call it.
func OfferChecks(res *service.Resources, component any) {
	checker, hasChecks := component.(preflight.Checker)
	if surveyor := gate.SupervisorOf(res).Surveyor; surveyor != nil && hasChecks {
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

// IsInspecting reports whether components are built only to be looked at.
func IsInspecting(res *service.Resources) bool { return gate.SupervisorOf(res).Inspect != nil }

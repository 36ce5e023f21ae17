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
// the dry run, if there is one. Inputs, processors and outputs that are
// registered here need not call it.
func OfferChecks(res *service.Resources, component service.Closer) {
	checker, hasChecks := component.(preflight.Checker)
	if dryRun := gate.SupervisorOf(res).DryRun; dryRun != nil && hasChecks {
		dryRun.Offer(engine.Path(res), res.Label(), checker)
	}
}

// SourceChecks adds the checkpoint store's checks to a source's own.
type SourceChecks struct {
	Source
	res *service.Resources
}

var _ preflight.Checker = SourceChecks{}

// SetPlan must come before Check.
func (s SourceChecks) SetPlan(plan *safety.Plan) { introduce(s.Source, s.res, plan) }

// SetKeeper is the part of SetPlan that lets a command find a position which an output keeps.
func (s SourceChecks) SetKeeper(plan *safety.Plan) { introduceKeeper(s.Source, s.res, plan) }

// Check changes nothing.
func (s SourceChecks) Check(ctx context.Context) (findings preflight.Findings) {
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

// Snapshotter is a Source that can read its tables again.
type Snapshotter interface {
	// RequestSnapshot returns the tables that the patterns stand for.
	RequestSnapshot(ctx context.Context, patterns []string) ([]string, error)
}

// idleInput never connects.
type idleInput struct{ service.BatchInput }

func (idleInput) Close(context.Context) error { return nil }

func (idleInput) Connect(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

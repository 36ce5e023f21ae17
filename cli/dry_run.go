package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
)

// wrappers are the stock inputs and outputs that touch nothing themselves.
var wrappers = []string{"batched", "broker", "drop_on", "fallback", "read_until", "reject_errored", "resource", "retry", "sequence", "switch"}

// dryRun is a stream that is built in a sandbox, where nothing is read, written or
// connected. The doctor, the checkpoint commands and each change to a stream use one.
type dryRun struct {
	sandbox *engine.Sandbox

	mu    sync.Mutex // some stock inputs build their children in the background
	parts []*part
}

var _ gate.DryRun = (*dryRun)(nil)

// part is one component of a dry run.
type part struct {
	engine.Component
	// checker is nil unless the component is one of Sluice's, and has checks.
	checker preflight.Checker
	// unbuilt is why the component could not be built, and unresolved why the
	// resource that it names could not.
	unbuilt, unresolved error
}

// startDryRun builds a stream, the resources in build, and those that any of them
// names. It goes on past a fault where it can. The caller closes the sandbox.
func startDryRun(name string, s *stream, resources []engine.Resource, build []engine.ResourceID) (*dryRun, error) {
	sandbox, err := engine.NewSandbox(name, s.conf, resources)
	if err != nil {
		return nil, err
	}
	d, res := &dryRun{sandbox: sandbox}, sandbox.Resources
	gate.Supervise(res, gate.Supervisor{DryRun: d})
	engine.SetConfigFile(res, name, s.file)
	if err := sandbox.Start(); err != nil {
		sandbox.Close()
		return nil, err
	}
	for _, id := range build {
		if err := engine.BuildResource(context.Background(), res, id); err != nil {
			d.Note(engine.Component{Kind: id.Kind, Label: id.Label, Path: id.Kind + "_resources"}, err)
		}
	}
	// Benthos builds a resource on first use, which adds to the parts.
	for i := 0; i < len(d.list()); i++ {
		p := d.list()[i]
		p.unresolved = buildResourceOf(res, p.Component)
	}
	return d, nil
}

func (d *dryRun) find(path, label string) *part {
	for _, p := range d.parts {
		if p.Path == path && p.Label == label {
			return p
		}
	}
	return nil
}

func (d *dryRun) Note(c engine.Component, failed error) (standIn bool) {
	if c.Path == "" { // from BuildAlone
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	p := d.find(c.Path, c.Label)
	if p == nil {
		p = &part{Component: c}
		d.parts = append(d.parts, p)
	}
	p.unbuilt = cmp.Or(p.unbuilt, engine.BuildCause(failed))
	return failed != nil || actsOnceBuilt(c)
}

func (d *dryRun) Offer(path, label string, checker preflight.Checker) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if p := d.find(path, label); p != nil {
		p.checker = checker
	}
}

func (d *dryRun) list() []*part {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clip(d.parts)
}

func (d *dryRun) plan() *safety.Plan {
	var components []engine.Component
	for _, p := range d.list() {
		components = append(components, p.Component)
	}
	return gate.PlanOf(components)
}

// firstFault is why the stream would not start.
func (d *dryRun) firstFault() error {
	for _, p := range d.list() {
		err := cmp.Or(p.unbuilt, p.unresolved)
		// These were left out. Of the stock inputs, only generate reads nothing that a running stream needs.
		if err == nil && actsOnceBuilt(p.Component) && (p.Kind == engine.Output || p.Name == "generate") {
			err = engine.BuildCause(d.sandbox.BuildAlone(p.Component))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", strings.TrimSpace(p.Path+" "+p.Label), err)
		}
	}
	if plan := d.plan(); plan.IsStrict() {
		return plan.Err()
	}
	return nil
}

func actsOnceBuilt(c engine.Component) bool {
	if c.Kind == engine.Input || c.Kind == engine.Output {
		return !safety.IsOurs(c) && !slices.Contains(wrappers, c.Name)
	}
	return c.Name == "subprocess"
}

func buildResourceOf(res *service.Resources, c engine.Component) error {
	ctx := context.Background()
	if c.Name == "resource" {
		return engine.BuildResource(ctx, res, engine.ResourceID{Kind: c.Kind, Label: c.Text})
	}
	// An input looks for the cache of its checkpoint only once it runs.
	store, _ := c.Config[checkpoint.FieldName].(map[string]any)
	if label, _ := store["cache"].(string); label != "" && safety.IsOurs(c) {
		_, err := checkpoint.OpenCache(ctx, res, label, "")
		return err
	}
	// Stock components check that these exist, but do not build them.
	for _, field := range []string{"resource", "target", "cache", "rate_limit"} {
		switch label, _ := c.Config[field].(string); {
		case res.HasCache(label):
			return engine.BuildResource(ctx, res, engine.ResourceID{Kind: engine.Cache, Label: label})
		case res.HasRateLimit(label):
			return engine.BuildResource(ctx, res, engine.ResourceID{Kind: "rate_limit", Label: label})
		}
	}
	return nil
}

package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/safety"
)

// try builds what differs between two deployments in a sandbox. It reaches no
// server, so an outage holds up no change.
func (d *deployer) try(previous, next deployment) error {
	for _, id := range next.resourceIDs() {
		if next.resources[id] == previous.resources[id] {
			continue
		}
		err := d.inSandbox(next, func(sandbox *engine.Sandbox) error {
			return engine.BuildResource(context.Background(), sandbox.Resources(), id)
		})
		if err != nil {
			return inResource(id, err)
		}
	}
	sameResources := maps.Equal(previous.resources, next.resources)
	for _, name := range next.streamNames() {
		isNew := next.streams[name] != previous.streams[name]
		if !isNew && sameResources {
			continue
		}
		// A fault that a stream has already must not block the repair of another's.
		if err := d.tryStream(next, name); err != nil && (isNew || d.tryStream(previous, name) == nil) {
			return inStream(name, err)
		}
	}
	return nil
}

func (d *deployer) tryStream(in deployment, name string) error {
	return d.inSandbox(in, func(sandbox *engine.Sandbox) error {
		engine.SetConfigFile(sandbox.Resources(), name, in.streams[name].file)
		return sandbox.Start(name, in.streams[name].conf)
	})
}

func (d *deployer) inSandbox(in deployment, build func(*engine.Sandbox) error) error {
	var resources []engine.Resource
	for _, id := range in.resourceIDs() {
		resources = append(resources, in.resources[id].Resource)
	}
	sandbox, err := d.streams.NewSandbox(d.command.Parser, resources)
	if err != nil {
		return err
	}
	defer sandbox.Close()
	var t trial
	plugin.Supervise(sandbox.Resources(), plugin.Supervisor{Surveyor: &t})
	if err := build(sandbox); err != nil {
		return err
	}
	// Benthos builds a resource on first use, which adds to the list.
	for i := 0; i < len(t.met()); i++ {
		c := t.met()[i]
		if err := buildResourcesOf(sandbox.Resources(), c); err != nil {
			return fmt.Errorf("%s: %w", c.Path, err)
		}
	}
	components := t.met()
	if err := plugin.CheckConfig(components); err != nil {
		return err
	}
	for _, c := range components {
		// Of the stock inputs, only generate reads nothing that the old stream needs.
		if actsOnceBuilt(c) && (c.Kind == "output" || c.Name == "generate") {
			if err := sandbox.BuildAlone(c); err != nil {
				return fmt.Errorf("%s: %w", c.Path, err)
			}
		}
	}
	return nil
}

// trial lists a config's components, and keeps them from acting.
type trial struct {
	mu         sync.Mutex
	components []engine.Component
}

func (t *trial) Meet(c engine.Component, failed error) (standIn bool) {
	if isAlone := c.Path == ""; isAlone || failed != nil {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !slices.ContainsFunc(t.components, func(met engine.Component) bool {
		return met.Path == c.Path && met.Label == c.Label && met.Name == c.Name
	}) {
		t.components = append(t.components, c)
	}
	return actsOnceBuilt(c)
}

func (*trial) Offer(string, string, preflight.Checker) {}

func (t *trial) met() []engine.Component {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.components)
}

func buildResourcesOf(res *service.Resources, c engine.Component) error {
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
			return engine.BuildResource(ctx, res, engine.ResourceID{Kind: "cache", Label: label})
		case res.HasRateLimit(label):
			return engine.BuildResource(ctx, res, engine.ResourceID{Kind: "rate_limit", Label: label})
		}
	}
	return nil
}

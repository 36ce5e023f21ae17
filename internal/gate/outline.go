package gate

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/jsontree"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/mapping"
)

const switchName = "switch"

// withOutlines spares `switch` and `branch` the slow parse that their own Bloblang would
// start. A switch gets only what its checks read, and the gates of its children take that away.
func withOutlines(c engine.Component, inner engine.Process) engine.Process {
	want := &jsontree.Want{}
	switch c.Name {
	case switchName:
		var checks []string
		for _, entry := range c.List {
			fields, _ := entry.(map[string]any)
			if check, _ := fields["check"].(string); check != "" {
				checks = append(checks, check)
			}
		}
		want = mapping.WantOfChecks(checks)
	case "branch":
		request, _ := c.Config["request_map"].(string)
		want.Whole = mapping.Analyze(request).Fields != nil
	}
	outliner := mapper.NewOutliner(want)
	if outliner == nil {
		return inner
	}
	return func(ctx context.Context, batch service.MessageBatch) ([]service.MessageBatch, error) {
		if scopeOf(ctx) == nil { // the children's gates would not know where they are
			return inner(ctx, batch)
		}
		outliner.Outline(batch)
		results, err := inner(ctx, batch)
		mapper.DropOutlines(batch)
		for _, result := range results {
			mapper.DropOutlines(result)
		}
		return results, err
	}
}

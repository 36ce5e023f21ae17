package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/safety"
)

// lintDelivery gives the refusals that `run` would. They depend on the whole
// config, and a Benthos lint rule sees only its own field. Benthos reports
// files that cannot be read or parsed.
func lintDelivery(patterns []string) error {
	paths, err := configPaths(patterns)
	if err != nil {
		return err
	}
	var plans []*safety.Plan
	for _, path := range paths {
		plans = append(plans, planOf(path))
	}
	var refusals []error
	reached := safety.Reached(plans)
	for i, plan := range plans {
		if err := plan.Err(); err != nil && slices.Contains(reached, plan) {
			refusals = append(refusals, fmt.Errorf("%s: %w", paths[i], err))
		}
	}
	return errors.Join(refusals...)
}

func planOf(path string) *safety.Plan {
	text, _ := readConfig(path)
	return plugin.PlanOf(engine.ComponentsOf(text))
}

func hasOurInput(path string) bool { return len(planOf(path).Sources) > 0 }

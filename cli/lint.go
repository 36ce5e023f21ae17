package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/gate"
	"github.com/sluice/sluice/internal/safety"
)

// lintDelivery gives the refusals that `run` would. They depend on the whole
// config, and a Benthos lint rule sees only its own field. Benthos reports
// files that cannot be read or parsed.
func lintDelivery(paths []string) error {
	var plans []*safety.Plan
	for _, path := range paths {
		text, _ := readConfig(path)
		plans = append(plans, gate.PlanOf(engine.ComponentsOf(text)))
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

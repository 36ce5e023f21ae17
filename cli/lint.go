package cli

import (
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/engine"
)

// lintDelivery gives the refusals that `run` would. They depend on the whole
// config, and a Benthos lint rule sees only its own field. Benthos reports
// files that cannot be read or parsed.
func lintDelivery(patterns []string) error {
	paths, err := configPaths(patterns)
	if err != nil {
		return err
	}
	var refusals []error
	for _, path := range paths {
		if text, err := readConfig(path); err == nil {
			if err := delivery.CheckConfig(componentsOf(text)); err != nil {
				refusals = append(refusals, fmt.Errorf("%s: %w", path, err))
			}
		}
	}
	return errors.Join(refusals...)
}

func componentsOf(config []byte) (components []engine.Component) {
	_ = configSchema().NewStreamConfigWalker().WalkComponentsYAML(config, func(walked *service.WalkedComponent) error {
		whole, err := walked.ConfigAny()
		named, _ := whole.(map[string]any)
		body, _ := named[walked.Name].(map[string]any)
		components = append(components, engine.Component{
			Kind: walked.ComponentType, Name: walked.Name, Label: walked.Label, Path: walked.Path, Config: body,
		})
		return err
	})
	return components
}

func hasOurInput(path string) bool {
	text, _ := readConfig(path)
	return slices.ContainsFunc(componentsOf(text), func(c engine.Component) bool {
		return c.Kind == "input" && delivery.IsOurs(c.Name)
	})
}

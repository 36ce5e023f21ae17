package engine

import "github.com/redpanda-data/benthos/v4/public/service"

// LintRule is field.LintRule, but the rule is parsed only if a config has the
// field. Parsing those of every field would double the time to start.
func LintRule(field *service.ConfigField, rule string) *service.ConfigField {
	if errVersion != nil {
		return field
	}
	spec := unwrap(aComponentSpec.Config, field.XUnwrapper())
	spec.Linter = rule
	return service.NewInternalField(spec)
}

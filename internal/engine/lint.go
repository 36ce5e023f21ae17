package engine

import "github.com/redpanda-data/benthos/v4/public/service"

// LintRule is spec.LintRule, but the rule is parsed only if a config has the
// field. Parsing those of every field would double the time to start.
func LintRule(spec *service.ConfigField, rule string) *service.ConfigField {
	field(spec, "field").FieldByName("Linter").SetString(rule)
	return spec
}

package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/xrash/smetrics"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/specs"
)

// variable is ${NAME} or ${NAME:default}, whose braces are not YAML's.
var variable = regexp.MustCompile(`\$\{[\w.]+[^}\n]*\}`)

// withAdvice adds to a command's failure what Benthos leaves out: the valid choices
// for a mistyped name or value, and the line of a bad duration. The failure is nil
// if Benthos has printed it.
func withAdvice(failure error, paths ...string) error {
	if len(paths) == 0 {
		return failure
	}
	described, _ := configSchema().MarshalJSONV0()
	schema, _ := specs.Parse(described) // with no schema there is no advice
	a := advisor{schema: schema, failure: fmt.Sprint(failure), advice: []error{failure}}
	for _, path := range paths {
		var document yaml.Node
		if yaml.Unmarshal(variable.ReplaceAll(readRegular(path), []byte("VARIABLE")), &document) != nil || len(document.Content) == 0 {
			continue
		}
		a.path, a.lints = path, nil
		if filled, err := readConfig(path); err == nil {
			a.lints, _ = configSchema().NewStreamConfigLinter().LintYAML(filled)
		}
		a.value("the config", schema.Root, document.Content[0])
	}
	return errors.Join(a.advice...)
}

// configPaths expands operands as `lint` and `streams` do.
func configPaths(operands []string) ([]string, error) {
	var patterns []string
	for _, operand := range operands {
		if info, err := os.Stat(operand); err == nil && info.IsDir() {
			operand += "/..."
		}
		if dir, isTree := strings.CutSuffix(operand, "..."); isTree {
			patterns = append(patterns, dir+"**/*.yaml", dir+"**/*.yml")
		} else {
			patterns = append(patterns, operand)
		}
	}
	return service.Globs(service.OSFS(), patterns...)
}

type advisor struct {
	schema  specs.Schema
	failure string
	advice  []error
	// path is the file at hand, and lints are what Benthos finds in it.
	path  string
	lints []service.Lint
}

func (a *advisor) linted(node *yaml.Node, types ...service.LintType) bool {
	return slices.ContainsFunc(a.lints, func(lint service.Lint) bool { return lint.Line == node.Line && slices.Contains(types, lint.Type) })
}

// isBadChoice also takes LintMissingEnvVar, which is the type that Benthos gives to this lint by mistake.
func (a *advisor) isBadChoice(node *yaml.Node, choices []string) bool {
	isChosen := slices.ContainsFunc(choices, func(choice string) bool { return strings.EqualFold(choice, node.Value) })
	return len(choices) > 0 && !isChosen && a.linted(node, service.LintInvalidOption, service.LintMissingEnvVar)
}

// isBadDuration goes by the failure, since Benthos's schema does not tell which fields are durations.
func (a *advisor) isBadDuration(text string) bool {
	_, err := time.ParseDuration(text)
	return err != nil && strings.Contains(a.failure, err.Error())
}

func (a *advisor) say(node *yaml.Node, format string, args ...any) {
	a.advice = append(a.advice, fmt.Errorf("%s(%d,%d) %s", a.path, node.Line, node.Column, fmt.Sprintf(format, args...)))
}

func (a *advisor) value(name string, field specs.Field, node *yaml.Node) {
	components := a.schema.OfType(field.Type)
	switch {
	case !field.IsScalar():
		for i, item := range node.Content {
			if field.IsList() || i%2 == 1 {
				a.value(name, field.Item(), item)
			}
		}
	case node.Kind == yaml.MappingNode && len(components) > 0:
		a.component(field.Type, components, node)
	case node.Kind == yaml.MappingNode && len(field.Children) > 0:
		a.object(name, field.Children, node)
	case node.Kind != yaml.ScalarNode:
	case a.isBadChoice(node, field.Choices()):
		a.say(node, "%s is one of %s", name, strings.Join(field.Choices(), ", "))
	case field.Type == "string" && a.isBadDuration(node.Value):
		a.say(node, "%s: %q is not a duration: write a number and one of ms, s, m, h, as in 500ms or 1m30s", name, node.Value)
	}
}

func (a *advisor) component(kind string, components []specs.Field, node *yaml.Node) {
	common := []specs.Field{{Name: "label"}}
	if kind == "input" || kind == "output" {
		common = append(common, specs.Field{Name: "processors", Type: "processor", Kind: "array"})
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if component, found := specs.Named(components, pair[0].Value); found {
			a.object("the "+kind, append(common, component), node)
			return
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if _, found := specs.Named(common, pair[0].Value); !found && a.linted(node, service.LintComponentMissing) {
			a.say(pair[0], "there is no %s %q%s", kind, pair[0].Value, choicesFor(pair[0].Value, components))
		}
	}
}

func (a *advisor) object(name string, fields []specs.Field, node *yaml.Node) {
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if field, found := specs.Named(fields, key.Value); found {
			a.value(key.Value, field, pair[1])
		} else if a.linted(key, service.LintUnknown) {
			a.say(key, "%s has no field %q%s", name, key.Value, choicesFor(key.Value, fields))
		}
	}
}

func choicesFor(typed string, fields []specs.Field) string {
	const mostSlips, longestName = 2, 64
	var names []string
	guess, fewest := ".", mostSlips+1
	for _, field := range fields {
		if field.Deprecated {
			continue
		}
		names = append(names, field.Name)
		if slips := smetrics.WagnerFischer(strings.ToLower(typed[:min(len(typed), longestName)]), field.Name, 1, 1, 1); slips < fewest {
			guess, fewest = "; did you mean "+field.Name+"?", slips
		}
	}
	return guess + " The choices are " + strings.Join(names, ", ")
}

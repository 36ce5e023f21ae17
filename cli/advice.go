package cli

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/xrash/smetrics"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/specs"
)

// variable is ${NAME} or ${NAME:default}, whose braces are not YAML's.
var variable = regexp.MustCompile(`\$\{[\w.]+[^}\n]*\}`)

// adviseOn follows a failed command with what Benthos leaves out: the valid
// choices for a mistyped name or value, and the line of a bad duration. It
// refuses nothing by itself.
func adviseOn(operands []string, failure error) error {
	paths, _ := configPaths(operands)
	var advice []error
	for _, path := range paths {
		text := readRegular(path)
		var document yaml.Node
		if yaml.Unmarshal(variable.ReplaceAll(text, []byte("VARIABLE")), &document) != nil || len(document.Content) == 0 {
			continue
		}
		a := advisor{path: path}
		if filled, err := readConfig(path); err == nil {
			a.lints, _ = configSchema().NewStreamConfigLinter().LintYAML(filled)
		}
		if failure != nil && strings.Contains(failure.Error(), "duration") {
			a.durationFailure = failure.Error()
		}
		if len(a.lints) == 0 && a.durationFailure == "" {
			continue
		}
		schema, err := configSchema().MarshalJSONV0()
		if err == nil {
			a.schema, err = specs.Parse(schema)
		}
		a.value("the config", a.schema.Root, document.Content[0])
		advice = append(append(advice, err), a.advice...)
	}
	return errors.Join(advice...)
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
	path            string
	schema          specs.Schema
	lints           []service.Lint
	durationFailure string
	advice          []error
}

func (a *advisor) linted(node *yaml.Node, text string) bool {
	return slices.ContainsFunc(a.lints, func(lint service.Lint) bool {
		return lint.Line == node.Line && strings.Contains(lint.What, text)
	})
}

func (a *advisor) say(node *yaml.Node, format string, args ...any) {
	a.advice = append(a.advice, fmt.Errorf("%s(%d,%d) %s", a.path, node.Line, node.Column, fmt.Sprintf(format, args...)))
}

func (a *advisor) value(name string, field specs.Field, node *yaml.Node) {
	components := a.schema.OfType(field.Type)
	switch {
	case field.Kind != "scalar" && field.Kind != "":
		isMap := field.Kind == "map"
		field.Kind = map[string]string{"2darray": "array"}[field.Kind]
		for i, item := range node.Content {
			if !isMap || i%2 == 1 {
				a.value(name, field, item)
			}
		}
	case node.Kind == yaml.MappingNode && len(components) > 0:
		a.component(field.Type, components, node)
	case node.Kind == yaml.MappingNode && len(field.Children) > 0:
		a.object(name, field.Children, node)
	case node.Kind != yaml.ScalarNode:
	case a.linted(node, node.Value+" is not a valid option") && len(field.Choices()) > 0:
		a.say(node, "%s is one of %s", name, strings.Join(field.Choices(), ", "))
	case strings.Contains(a.durationFailure, "duration "+strconv.Quote(node.Value)) && field.Type == "string":
		a.say(node, "%s: %q is not a duration: write a number and one of ms, s, m, h, as in 500ms or 1m30s", name, node.Value)
	}
}

func (a *advisor) component(kind string, components []specs.Field, node *yaml.Node) {
	common := []specs.Field{{Name: "label"}}
	if kind == "input" || kind == "output" {
		common = append(common, specs.Field{Name: "processors", Type: "processor", Kind: "array"})
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if component, found := fieldNamed(components, pair[0].Value); found {
			a.object("the "+kind, append(common, component), node)
			return
		}
	}
	for pair := range slices.Chunk(node.Content, 2) {
		if _, found := fieldNamed(common, pair[0].Value); !found && a.linted(node, pair[0].Value) {
			a.say(pair[0], "there is no %s %q%s", kind, pair[0].Value, choicesFor(pair[0].Value, components))
		}
	}
}

func (a *advisor) object(name string, fields []specs.Field, node *yaml.Node) {
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		if field, found := fieldNamed(fields, key.Value); found {
			a.value(key.Value, field, pair[1])
		} else if a.linted(key, "field "+key.Value+" ") {
			a.say(key, "%s has no field %q%s", name, key.Value, choicesFor(key.Value, fields))
		}
	}
}

func fieldNamed(fields []specs.Field, name string) (specs.Field, bool) {
	if i := slices.IndexFunc(fields, func(f specs.Field) bool { return f.Name == name }); i >= 0 {
		return fields[i], true
	}
	return specs.Field{}, false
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

package engine

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/Jeffail/gabs/v2"
	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// Parser reads configs by the schema and the components of a binary.
type Parser struct {
	env *service.Environment
	// sections are Benthos's specs of the fields at the top of a config.
	sections func() reflect.Value
}

func newParser(options reflect.Value) *Parser {
	env := service.NewEmptyEnvironment()
	field(env, "internal").Set(field(options, "Environment"))
	env.UseBloblangEnvironment(bloblang.XWrapEnvironment(as(aBloblangEnv, field(options, "BloblEnvironment").Interface())))
	return &Parser{env: env, sections: sync.OnceValue(func() reflect.Value { return field(options, "MainConfigSpecCtor").Call(nil)[0] })}
}

// Schema is that of a config that may have only the named sections, or any if
// none is named.
func (p *Parser) Schema(only ...string) *service.ConfigSchema {
	schema := &service.ConfigSchema{}
	schema.SetEnvironment(p.env)
	sections := field(schema, "fields")
	for _, section := range p.sections().Seq2() {
		if len(only) == 0 || slices.Contains(only, field(section, "Name").String()) {
			sections.Set(reflect.Append(sections, section))
		}
	}
	return schema
}

// Override applies values of --set to a config.
func (p *Parser) Override(root *yaml.Node, overrides []string) error {
	for _, override := range overrides {
		path, text, _ := strings.Cut(override, "=")
		var value yaml.Node
		if path == "" || yaml.Unmarshal([]byte(text), &value) != nil || len(value.Content) == 0 {
			return fmt.Errorf("--set %s is not followed by = and a YAML value; fix: write it as PATH=VALUE, with text in quotes", path)
		}
		args := []any{field(p.env, "internal"), root, &value}
		for _, key := range gabs.DotPathToSlice(path) {
			args = append(args, key)
		}
		if err := errorIn(invoke(p.sections(), "SetYAMLPath", args...)); err != nil {
			return fmt.Errorf("--set %s: %w", path, err)
		}
	}
	return nil
}

// ServesHTTP gives http.enabled, or its default. It is false for a config that
// Benthos will refuse.
func (p *Parser) ServesHTTP(root *yaml.Node) bool {
	parsed := invoke(p.sections(), "ParsedConfigFromAny", root)
	return errorIn(parsed) == nil && invoke(parsed[0], "FieldBool", "http", "enabled")[0].Bool()
}

// Config is a stream and resources that are parsed and not built.
type Config struct {
	builder *service.StreamBuilder
	// source is what GET /streams/{id} shows.
	source any
}

// Parse does not lint. The text must hold no reference to a variable.
func (p *Parser) Parse(text string) (Config, error) {
	c := Config{builder: p.env.NewStreamBuilder()}
	c.builder.DisableLinting()
	if err := c.builder.SetYAML(text); err != nil {
		return Config{}, err
	}
	_ = yaml.Unmarshal([]byte(text), &c.source) // as in Benthos, what does not decode is not shown
	return c, nil
}

// stream fills in Benthos's config of a stream, whose type is given.
func (c Config) stream(configType reflect.Type) reflect.Value {
	conf := reflect.New(configType).Elem()
	field(conf, "Input").Set(field(c.builder, "inputs").Index(0))
	field(conf, "Buffer").Set(field(c.builder, "buffer"))
	field(conf, "Pipeline", "Threads").Set(field(c.builder, "threads"))
	field(conf, "Pipeline", "Processors").Set(field(c.builder, "processors"))
	field(conf, "Output").Set(field(c.builder, "outputs").Index(0))
	field(conf, "rawSource").Set(reflect.ValueOf(&c.source).Elem())
	return conf
}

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

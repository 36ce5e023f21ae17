package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"
)

// The kinds of component.
const (
	Input     = "input"
	Buffer    = "buffer"
	Processor = "processor"
	Output    = "output"
	Cache     = "cache"
)

// Component is a piece of a config, as the user wrote it: without defaults.
type Component struct {
	Kind, Name, Label string
	Path              string // such as pipeline.processors.0
	// Field is where its parent's config has it, such as rules.0.processors.1.
	Field string
	// A component takes an object, a list or, like resource, a string.
	Config map[string]any
	List   []any
	Text   string
	// Children are the components in its config, and Processors those listed beside it.
	Children, Processors []Component
}

// IsInResource reports whether c is a resource, or inside one.
func (c Component) IsInResource() bool {
	section, _, _ := strings.Cut(c.Path, ".")
	return strings.HasSuffix(section, "_resources")
}

// IsResource reports whether c is an entry of a list such as output_resources.
func (c Component) IsResource() bool {
	_, rest, _ := strings.Cut(c.Path, ".")
	return c.IsInResource() && !strings.Contains(rest, ".") && c.Label != ""
}

// ComponentsOf returns the stream and the resources of a config, each with its
// children. It leaves out what it cannot read, which Benthos reports.
func ComponentsOf(config []byte) (components []Component) {
	var document map[string]any
	_ = yaml.Unmarshal(config, &document)
	d := describer{service.MockResources()}
	pipeline, _ := document["pipeline"].(map[string]any)
	components = slices.Concat(
		d.one(Input, "input", document["input"]), d.one(Buffer, "buffer", document["buffer"]),
		d.list(Processor, "pipeline.processors", pipeline["processors"]), d.one(Output, "output", document["output"]))
	for _, kind := range []string{Input, Processor, Output} {
		components = append(components, d.list(kind, kind+"_resources", document[kind+"_resources"])...)
	}
	return components
}

// describer finds components by the specs of an environment.
type describer struct{ res *service.Resources }

// spec returns the config field of a component, or nil if there is no such component.
func (d describer) spec(kind, name string) any {
	spec, found := managerOf(d.res).Environment().GetDocs(name, ofType(aComponentSpec.Type, kind))
	if !found {
		return nil
	}
	return spec.Config
}

func (d describer) list(kind, path string, value any) (components []Component) {
	entries, _ := value.([]any)
	for i, entry := range entries {
		components = append(components, d.one(kind, path+"."+strconv.Itoa(i), entry)...)
	}
	return components
}

func (d describer) one(kind, path string, value any) []Component {
	entry, _ := value.(map[string]any)
	name, _ := entry["type"].(string)
	for _, key := range slices.Sorted(maps.Keys(entry)) {
		// The key is a list beside an input or output, and also a processor's name.
		if name == "" && (key != "processors" || kind == Processor) && d.spec(kind, key) != nil {
			name = key
		}
	}
	if name == "" {
		return nil
	}
	config := entry[name]
	if config == nil {
		config = entry["plugin"]
	}
	label, _ := entry["label"].(string)
	c := d.component(kind, name, label, path, config)
	if kind != Processor {
		c.Processors = d.list(Processor, path+".processors", entry["processors"])
	}
	return []Component{c}
}

func (d describer) component(kind, name, label, path string, config any) Component {
	c := Component{Kind: kind, Name: name, Label: label, Path: path}
	c.Config, _ = config.(map[string]any)
	c.List, _ = config.([]any)
	c.Text, _ = config.(string)
	if spec := d.spec(kind, name); spec != nil {
		inside := path + "." + name
		c.Children = d.within(spec, inside, config)
		for i := range c.Children {
			c.Children[i].Field = strings.TrimPrefix(c.Children[i].Path[len(inside):], ".")
		}
	}
	return c
}

// within returns the components in the value of a field.
func (d describer) within(spec any, path string, value any) (found []Component) {
	field := as(aComponentSpec.Config, spec)
	object, _ := value.(map[string]any)
	switch kind, shape := string(field.Type), string(field.Kind); {
	case shape == "array" || shape == "2darray":
		field.Kind = ofType(field.Kind, map[string]string{"2darray": "array"}[shape])
		entries, _ := value.([]any)
		for i, entry := range entries {
			found = append(found, d.within(field, path+"."+strconv.Itoa(i), entry)...)
		}
	case shape == "map":
		field.Kind = ""
		for _, key := range slices.Sorted(maps.Keys(object)) {
			found = append(found, d.within(field, path+"."+key, object[key])...)
		}
	case kind == Input || kind == Processor || kind == Output:
		return d.one(kind, path, value)
	default:
		for _, child := range field.Children {
			if value, given := object[child.Name]; given {
				found = append(found, d.within(child, path+"."+child.Name, value)...)
			}
		}
	}
	return found
}

// describe reads one of Benthos's own config structs.
func (d describer) describe(conf any, path string) (c Component, err error) {
	read := func(kind, name, label string, plugin any) {
		if node, ok := plugin.(*yaml.Node); ok {
			plugin = nil
			if failed := node.Decode(&plugin); failed != nil {
				err = fmt.Errorf("%s: %w", path, failed)
			}
		}
		c = d.component(kind, name, label, path, plugin)
	}
	processors := zeroAt(anInputConf).Processors
	if input, ok := tryAs(anInputConf, conf); ok {
		read(Input, input.Type, input.Label, input.Plugin)
		processors = input.Processors
	} else if output, ok := tryAs(anOutputConf, conf); ok {
		read(Output, output.Type, output.Label, output.Plugin)
		processors = output.Processors
	} else if processor, ok := tryAs(aProcConf, conf); ok {
		read(Processor, processor.Type, processor.Label, processor.Plugin)
	} else if cache, ok := tryAs(aCacheConf, conf); ok {
		read(Cache, cache.Type, cache.Label, cache.Plugin)
	} else {
		buffer := as(aBufferConf, conf)
		read(Buffer, buffer.Type, "", buffer.Plugin)
	}
	for i := 0; err == nil && i < len(processors); i++ {
		var processor Component
		processor, err = d.describe(&processors[i], path+".processors."+strconv.Itoa(i))
		c.Processors = append(c.Processors, processor)
	}
	return c, err
}

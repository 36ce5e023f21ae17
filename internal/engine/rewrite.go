package engine

import (
	"maps"
	"slices"

	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/configtext"
)

// Rewrite is a change to a component's config, made just before it is built.
type Rewrite struct {
	// Unbatch names a field with a batch policy. The policy is taken out, and its
	// processors join the component's own, in the place where they would have run.
	Unbatch string
	// Append names a processor to add to the component's field `processors`.
	Append string
	// Set has fields to give a processor or an output.
	Set map[string]any
}

// apply edits copies of a config's nodes, since Benthos may build the original again.
func (r Rewrite) apply(conf any) error {
	if r.Unbatch == "" && r.Append == "" && len(r.Set) == 0 {
		return nil
	}
	plugin := field(conf, "Plugin").Addr().Interface().(*any)
	config, err := nodeOf(*plugin)
	if err != nil {
		return err
	}
	set := map[string]any{}
	maps.Copy(set, r.Set)
	if policy := configtext.Get(config, r.Unbatch); policy != nil {
		moveProcessors(conf, configtext.Get(policy, "processors"))
		set[r.Unbatch] = map[string]int{"count": 1} // a policy with no trigger at all is an error for `batched`
	}
	for name, value := range set {
		node, err := nodeOf(value)
		if err != nil {
			return err
		}
		config = configtext.With(config, name, node)
	}
	if r.Append != "" {
		config = configtext.Appended(config, "processors", configtext.List(configtext.With(configtext.Mapping(), r.Append, configtext.Mapping())))
	}
	*plugin = config
	return nil
}

// moveProcessors adds a batch policy's processors, if it has any, to an input's or an output's own.
func moveProcessors(conf any, list *yaml.Node) {
	if list == nil || len(list.Content) == 0 {
		return
	}
	moved := zeroAt(aProcConf)
	moved.Type, moved.Plugin = "processors", list
	if output, ok := tryAs(anOutputConf, conf); ok {
		output.Processors = append(slices.Clip(output.Processors), moved)
	} else {
		input := as(anInputConf, conf)
		input.Processors = slices.Insert(slices.Clone(input.Processors), 0, moved)
	}
}

func nodeOf(value any) (*yaml.Node, error) {
	if node, ok := value.(*yaml.Node); ok {
		return node, nil
	}
	node := &yaml.Node{}
	return node, node.Encode(value)
}

package engine

import (
	"cmp"
	"errors"
	"slices"

	"gopkg.in/yaml.v3"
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

func (r Rewrite) apply(conf any) error {
	if c, ok := tryAs(aProcConf, conf); ok {
		return errors.Join(setFields(&c.Plugin, r.Set), appendProcessor(&c.Plugin, r.Append))
	}
	if c, ok := tryAs(anOutputConf, conf); ok {
		if err := setFields(&c.Plugin, r.Set); err != nil {
			return err
		}
	}
	if r.Unbatch == "" {
		return nil
	}
	moved := zeroAt(aProcConf)
	if c, ok := tryAs(anOutputConf, conf); ok {
		list, err := unbatch(&c.Plugin, r.Unbatch)
		if moved.Type, moved.Plugin = "processors", list; list != nil {
			c.Processors = append(slices.Clip(c.Processors), moved)
		}
		return err
	}
	c := as(anInputConf, conf)
	list, err := unbatch(&c.Plugin, r.Unbatch)
	if moved.Type, moved.Plugin = "processors", list; list != nil {
		c.Processors = slices.Insert(slices.Clone(c.Processors), 0, moved)
	}
	return err
}

// unbatch leaves a policy that passes on each batch as it comes, and returns the
// processors of the old one, if it had any.
func unbatch(plugin *any, name string) (processors *yaml.Node, err error) {
	policy, err := editField(plugin, name)
	if policy == nil {
		return nil, err
	}
	if list := fieldOf(policy, "processors"); list != nil && len((*list).Content) > 0 {
		processors = *list
	}
	// A policy with no trigger at all is an error for `batched`.
	return processors, policy.Encode(map[string]int{"count": 1})
}

func appendProcessor(plugin *any, name string) error {
	if name == "" {
		return nil
	}
	list, err := editField(plugin, "processors")
	if list == nil {
		return err
	}
	added := &yaml.Node{}
	list.Content = append(slices.Clip(list.Content), added)
	return added.Encode(map[string]struct{}{name: {}})
}

func setFields(plugin *any, fields map[string]any) error {
	for name, value := range fields {
		node, err := editField(plugin, name)
		if err != nil {
			return err
		}
		if node == nil {
			config := (*plugin).(*yaml.Node)
			node = &yaml.Node{}
			config.Content = append(config.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: name}, node)
		}
		if err := node.Encode(value); err != nil {
			return err
		}
	}
	return nil
}

// editField replaces a config with a copy, and returns a field of it that may be
// changed, or nil. The original stays as it is, since Benthos may build it again.
func editField(plugin *any, name string) (*yaml.Node, error) {
	original, err := nodeOf(*plugin)
	if err != nil {
		return nil, err
	}
	config := new(*cmp.Or(original.Alias, original))
	config.Content = slices.Clone(config.Content)
	*plugin = config
	value := fieldOf(config, name)
	if value == nil {
		return nil, nil
	}
	*value = new(**value)
	return *value, nil
}

func nodeOf(plugin any) (*yaml.Node, error) {
	if node, ok := plugin.(*yaml.Node); ok {
		return node, nil
	}
	node := &yaml.Node{}
	return node, node.Encode(plugin)
}

// fieldOf returns where a mapping holds the value of a key, or nil.
func fieldOf(mapping *yaml.Node, key string) **yaml.Node {
	for i := 0; i+1 < len(mapping.Content); i += 2 {
		if value := &mapping.Content[i+1]; mapping.Content[i].Value == key {
			*value = cmp.Or((*value).Alias, *value)
			return value
		}
	}
	return nil
}

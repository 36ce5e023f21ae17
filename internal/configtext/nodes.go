package configtext

import (
	"iter"
	"slices"

	"gopkg.in/yaml.v3"
)

// Resolve gives the node that an alias stands for, and any other node itself.
func Resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// Text makes a string.
func Text(value string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value}
}

// Mapping makes an empty mapping.
func Mapping() *yaml.Node { return &yaml.Node{Kind: yaml.MappingNode} }

// List makes a list.
func List(items ...*yaml.Node) *yaml.Node { return &yaml.Node{Kind: yaml.SequenceNode, Content: items} }

// Get gives the value of a mapping's key, or nil.
func Get(mapping *yaml.Node, key string) *yaml.Node {
	if mapping := Resolve(mapping); mapping.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if pair[0].Value == key {
				return Resolve(pair[1])
			}
		}
	}
	return nil
}

// Without copies a mapping, but for some keys.
func Without(mapping *yaml.Node, keys ...string) *yaml.Node {
	rest := &yaml.Node{Kind: yaml.MappingNode, Line: mapping.Line, Column: mapping.Column}
	mapping = Resolve(mapping)
	if mapping.Kind != yaml.MappingNode {
		return mapping // for the linter to refuse
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		if !slices.Contains(keys, pair[0].Value) {
			rest.Content = append(rest.Content, pair...)
		}
	}
	return rest
}

// With copies a mapping, with a key set.
func With(mapping *yaml.Node, key string, value *yaml.Node) *yaml.Node {
	result := Without(mapping, key)
	if result.Kind == yaml.MappingNode {
		result.Content = append(result.Content, Text(key), value)
	}
	return result
}

// Appended copies a mapping, with the items of a list after those that a key has.
func Appended(mapping *yaml.Node, key string, list *yaml.Node) *yaml.Node {
	if own := Get(mapping, key); own != nil {
		list = List(slices.Concat(own.Content, list.Content)...)
	}
	return With(mapping, key, list)
}

// Merge lays patch over a copy of base. Mappings are joined, and anything else
// is replaced.
func Merge(base, patch *yaml.Node) *yaml.Node {
	// An alias replaces too, since it may lead back to its own mapping.
	if base == nil || base.Kind != yaml.MappingNode || patch.Kind != yaml.MappingNode {
		return patch
	}
	for pair := range slices.Chunk(patch.Content, 2) {
		base = With(base, pair[0].Value, Merge(Get(base, pair[0].Value), pair[1]))
	}
	return base
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// descend yields a node and all below it. It follows no alias.
func descend(root *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) { visit(root, yield) }
}

func visit(node *yaml.Node, yield func(*yaml.Node) bool) (goOn bool) {
	return yield(node) && !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !visit(child, yield) })
}

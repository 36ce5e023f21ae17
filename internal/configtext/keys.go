package configtext

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// checkKeys refuses a key that its mapping has twice, of which Benthos would
// take one in silence.
func checkKeys(root *yaml.Node, written string) error {
	for node := range descend(root) {
		if node.Kind != yaml.MappingNode {
			continue
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := Resolve(pair[0])
			if key.Kind != yaml.ScalarNode || isMerge(key) {
				continue
			}
			if first, isRepeated := lines[key.Value]; isRepeated {
				name := "from a variable"
				if strings.Contains(written, key.Value) {
					name = strconv.Quote(key.Value)
				}
				return fmt.Errorf("line %d repeats the key %s of line %d; fix: keep one of the two, or join their values", pair[0].Line, name, first)
			}
			lines[key.Value] = pair[0].Line
		}
	}
	return nil
}

func isMerge(key *yaml.Node) bool { return key.Tag == "!!merge" }

// descend yields a node and all below it. It follows no alias.
func descend(root *yaml.Node) iter.Seq[*yaml.Node] {
	return func(yield func(*yaml.Node) bool) { visit(root, yield) }
}

func visit(node *yaml.Node, yield func(*yaml.Node) bool) (goOn bool) {
	return yield(node) && !slices.ContainsFunc(node.Content, func(child *yaml.Node) bool { return !visit(child, yield) })
}

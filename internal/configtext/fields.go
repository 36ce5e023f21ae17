package configtext

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/specs"
)

var topLevel = sync.OnceValue(func() specs.Field {
	// With no components, since describing them all would slow every start.
	text, _ := service.NewEmptyEnvironment().FullConfigSchema("", "").MarshalJSONV0()
	schema, _ := specs.Parse(text)
	return schema.Root
})

var componentKinds = map[string]func(*service.Environment, string) (*service.ConfigView, bool){
	"buffer":     (*service.Environment).GetBufferConfig,
	"cache":      (*service.Environment).GetCacheConfig,
	"input":      (*service.Environment).GetInputConfig,
	"metrics":    (*service.Environment).GetMetricsConfig,
	"output":     (*service.Environment).GetOutputConfig,
	"processor":  (*service.Environment).GetProcessorConfig,
	"rate_limit": (*service.Environment).GetRateLimitConfig,
	"scanner":    (*service.Environment).GetScannerConfig,
	"tracer":     (*service.Environment).GetTracerConfig,
}

var (
	textField = specs.Field{Type: "string"}
	// besideComponents are the keys that any component may have.
	besideComponents = map[string]specs.Field{
		"label": textField, "type": textField, "processors": {Type: "processor", Kind: "array"},
	}
)

func isKnown(f specs.Field) bool { return !f.IsScalar() || f.Type != "" && f.Type != "unknown" }

// use is what a scalar stands for.
type use struct {
	field specs.Field
	// key is that of the nearest mapping.
	key string
	// inFlowList is set between [ and ], where a variable may give several items.
	inFlowList bool
}

// walker finds the use of each scalar that may hold a reference.
type walker struct {
	vars *references
	// walked tells whether a node's field was known. An anchor in a section that
	// nothing reads takes the field of its first alias.
	walked map[*yaml.Node]bool
	uses   map[*yaml.Node]use
}

func (w *walker) walk(node *yaml.Node, u use) {
	if node.Kind == yaml.AliasNode {
		node, u.inFlowList = node.Alias, false
	}
	wasKnown, again := w.walked[node]
	if again && (wasKnown || !isKnown(u.field)) {
		return
	}
	w.walked[node] = isKnown(u.field)
	switch node.Kind {
	case yaml.SequenceNode:
		for _, item := range node.Content {
			w.walk(item, use{field: u.field.Item(), key: u.key, inFlowList: node.Style&yaml.FlowStyle != 0 && item.Anchor == ""})
		}
	case yaml.MappingNode:
		for pair := range slices.Chunk(node.Content, 2) {
			w.walk(pair[0], use{field: textField})
			if key := w.vars.withValues(pair[0].Value); isMerge(pair[0]) {
				w.walk(pair[1], use{field: u.field, key: u.key})
			} else if w.mayHoldReference(pair[1]) {
				w.walk(pair[1], use{field: w.child(u.field, key), key: key})
			}
		}
	default:
		w.uses[node] = u
	}
}

// mayHoldReference spares the description of a component that has none.
func (w *walker) mayHoldReference(root *yaml.Node) bool {
	for node := range descend(root) {
		if node.Kind == yaml.AliasNode || w.vars.areIn(node) {
			return true
		}
	}
	return false
}

func (w *walker) child(parent specs.Field, key string) specs.Field {
	if parent.Kind == "map" {
		return parent.Item()
	}
	if describe, isComponent := componentKinds[parent.Type]; isComponent {
		view, found := describe(service.GlobalEnvironment(), key)
		if !found {
			return besideComponents[key]
		}
		var component specs.Component
		text, _ := view.FormatJSON()
		_ = json.Unmarshal(text, &component) // without a description, the fields are of any type
		return component.Config
	}
	child, _ := specs.Named(parent.Children, key)
	return child
}

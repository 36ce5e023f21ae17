// Package specs reads Benthos's description of a config and of every component,
// as `connect list --format json-full` prints it.
package specs

import (
	"encoding/json"
	"slices"
)

// Field is a config field. Its Type may be a kind of component.
type Field struct {
	Name, Type, Description string
	// Kind is scalar, array, 2darray or map.
	Kind             string
	Default          json.RawMessage
	Examples         []json.RawMessage
	Options          []string
	AnnotatedOptions [][2]string `json:"annotated_options"`
	Optional         bool        `json:"is_optional"`
	Secret           bool        `json:"is_secret"`
	Deprecated       bool        `json:"is_deprecated"`
	Interpolated     bool
	Bloblang         bool
	Children         []Field
}

// IsList reports whether the field is an array, of any depth.
func (f Field) IsList() bool { return f.Kind == "array" || f.Kind == "2darray" }

// IsScalar reports whether the field is one value of its Type, and not a list or a map of them.
func (f Field) IsScalar() bool { return !f.IsList() && f.Kind != "map" }

// Item is an entry of a list or a map. It is zero for a scalar.
func (f Field) Item() Field {
	if f.IsScalar() {
		return Field{}
	}
	f.Kind = map[string]string{"2darray": "array"}[f.Kind]
	return f
}

// Named finds a field. It is zero if there is none.
func Named(fields []Field, name string) (Field, bool) {
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return fields[i], true
	}
	return Field{}, false
}

// Choices are the values of an enum.
func (f Field) Choices() []string {
	choices := slices.Clone(f.Options)
	for _, option := range f.AnnotatedOptions {
		choices = append(choices, option[0])
	}
	return choices
}

// Component is an input, a processor or the like.
type Component struct {
	Name, Type, Summary, Description string
	Config                           Field
	Examples                         []struct{ Title, Summary, Config string }
}

// Schema is the fields at the top of a config, and every component.
type Schema struct {
	Root       Field
	Components []Component
}

// Parse reads the JSON.
func Parse(text []byte) (Schema, error) {
	var all struct {
		Config                                                                   []Field
		Inputs, Processors, Outputs, Caches, Metrics, Buffers, Tracers, Scanners []Component
		RateLimits                                                               []Component `json:"rate-limits"`
	}
	err := json.Unmarshal(text, &all)
	return Schema{
		Root:       Field{Type: "object", Kind: "scalar", Children: all.Config},
		Components: slices.Concat(all.Inputs, all.Processors, all.Outputs, all.Caches, all.Metrics, all.Buffers, all.Tracers, all.Scanners, all.RateLimits),
	}, err
}

// OfType returns the components of a kind, each as the field that configures it.
func (s Schema) OfType(kind string) (fields []Field) {
	for _, component := range s.Components {
		if component.Type == kind {
			component.Config.Name = component.Name
			fields = append(fields, component.Config)
		}
	}
	return fields
}

// Package configtext turns a config as its user wrote it into the YAML that
// Benthos is given.
//
// Benthos pastes a variable's value into the text and then parses it, so that
// the password #abc12 is a comment. Here each reference becomes a plain word,
// the text is parsed, and each scalar that holds such a word is written again
// in the form that its field needs. Everything stays on its line.
package configtext

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/specs"
)

// MaxBytes limits a config, before and after its variables are put in. The YAML
// parser limits nesting, to 10,000 levels.
const MaxBytes = 16 << 20

var errTooLarge = fmt.Errorf("it has more than %d bytes; fix: split it into several files", MaxBytes)

// Document is a config with its variables put in.
type Document struct {
	// Text holds no reference, so Benthos finds nothing more to replace.
	Text string
	// Root is the parsed Text. An empty document is an empty mapping.
	Root *yaml.Node
	// Unset are the variables with no value and no default. They read as empty.
	Unset []string
}

// Variables give the value of a name, and read configs with those values.
type Variables func(name string) (string, bool)

// Read reads a config file, a stream or a file of resources.
func (lookUp Variables) Read(text []byte) (Document, error) {
	return lookUp.read(text, topLevel)
}

// ReadStreams reads a mapping of names to streams.
func (lookUp Variables) ReadStreams(text []byte) (Document, error) {
	return lookUp.read(text, func() specs.Field {
		return specs.Field{Kind: "map", Type: "object", Children: topLevel().Children}
	})
}

// ReadComponent reads one component of a kind such as input or rate_limit.
func (lookUp Variables) ReadComponent(kind string, text []byte) (Document, error) {
	return lookUp.read(text, func() specs.Field { return specs.Field{Type: kind} })
}

// read asks for the shape only if there are variables, which keeps a start quick.
func (lookUp Variables) read(text []byte, shape func() specs.Field) (Document, error) {
	written, err := Decode(text)
	if err != nil {
		return Document{}, err
	}
	vars := newReferences()
	doc := Document{Text: vars.markValues(written, lookUp)}
	if len(vars.all) > 0 {
		doc.Text, doc.Unset, err = substitute(doc.Text, vars, shape())
		if err != nil {
			return Document{}, err
		}
	}
	doc.Root, err = parse(doc.Text)
	if err != nil {
		return Document{}, err
	}
	if err := checkKeys(doc.Root, written); err != nil {
		return doc, err
	}
	return spellOutProcessors(doc)
}

func substitute(marked string, vars *references, shape specs.Field) (text string, unset []string, err error) {
	root, err := vars.parse(marked)
	if err != nil {
		return "", nil, err
	}
	w := walker{vars: vars, walked: map[*yaml.Node]bool{}, uses: map[*yaml.Node]use{}}
	w.walk(root, use{field: shape})

	var result strings.Builder
	size, done := len(marked), 0
	for node := range descend(root) {
		if !vars.areIn(node) {
			continue
		}
		for _, v := range vars.in(node.Value) {
			size += len(v.value)
			if size > MaxBytes {
				return "", nil, errTooLarge
			}
			if v.err != nil {
				return "", nil, fmt.Errorf("line %d: %w", node.Line, v.err)
			}
			if v.unset && !slices.Contains(unset, v.name) {
				unset = append(unset, v.name)
			}
		}
		replacement, err := render(node, w.uses[node], vars)
		if err != nil {
			return "", nil, fmt.Errorf("line %d: %w", node.Line, err)
		}
		e := rewrite(marked, node, vars, replacement)
		// What lies between scalars is syntax and comments.
		result.WriteString(vars.withNames(marked[done:e.start]) + e.text)
		done = e.end
	}
	return result.String() + vars.withNames(marked[done:]), unset, nil
}

// ReadVerbatim parses a config and leaves its references as they are written.
func ReadVerbatim(text []byte) (*yaml.Node, error) {
	written, err := Decode(text)
	if err != nil {
		return nil, err
	}
	vars := newReferences()
	root, err := vars.parse(vars.markVerbatim(written))
	if err != nil {
		return nil, err
	}
	for node := range descend(root) {
		node.Value = vars.withValues(node.Value)
	}
	return root, checkKeys(root, written)
}

// Decode gives the text of a file, by its byte-order mark or else as UTF-8.
func Decode(text []byte) (string, error) {
	if len(text) > MaxBytes {
		return "", errTooLarge
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	for i, line := range bytes.Split(decoded, []byte("\n")) {
		if !utf8.Valid(line) {
			return "", fmt.Errorf("line %d is not UTF-8; fix: save the file as UTF-8", i+1)
		}
	}
	return strings.TrimLeft(string(decoded), "\uFEFF"), err
}

func parse(text string) (*yaml.Node, error) {
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		return nil, err
	}
	if len(document.Content) == 0 {
		return &yaml.Node{Kind: yaml.MappingNode, Line: 1}, nil
	}
	return document.Content[0], nil
}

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

// spellOutProcessors replaces each alias that stands for a list of processors, or for
// a component that has one. Benthos would run that input or output without them.
func spellOutProcessors(doc Document) (_ Document, err error) {
	var aliases []*yaml.Node
	for node := range descend(doc.Root) {
		for i, child := range node.Content {
			isList := node.Kind == yaml.MappingNode && i%2 == 1 && node.Content[i-1].Value == "processors"
			if child.Kind == yaml.AliasNode && (isList || Get(child, "processors") != nil) {
				aliases = append(aliases, child)
			}
		}
	}
	if len(aliases) == 0 {
		return doc, nil
	}
	// The decoder refuses aliases that lead back to themselves, or multiply without bound.
	if err := doc.Root.Decode(new(any)); err != nil {
		return Document{}, err
	}
	for _, alias := range aliases {
		*alias = yaml.Node{Kind: alias.Alias.Kind, Value: alias.Alias.Value, Content: alias.Alias.Content, Line: alias.Line}
	}
	doc.Text, err = Format(doc.Root)
	if err == nil {
		doc.Root, err = parse(doc.Text)
	}
	return doc, err
}

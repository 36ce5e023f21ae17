package configtext

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

var (
	plainText = regexp.MustCompile(`^[A-Za-z_/][\w./=+-]*$`)
	// plainValue covers YAML's numbers, times, booleans and null, and the merge key.
	plainValue = regexp.MustCompile(`^[\w.+~<-][\w.+<: -]*$`)
	// referenceStart spares ${! ...}, which is Bloblang's.
	referenceStart = regexp.MustCompile(`\$(\{[\w.{])`)
)

func isPlainText(text string) bool {
	return plainText.MatchString(text) && (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).ShortTag() == "!!str"
}

// quote relies on YAML having all of Go's escapes. It hides what Benthos would
// take for a reference.
func quote(text string) string {
	return referenceStart.ReplaceAllString(strconv.Quote(text), `\x24$1`)
}

// Format writes a node as YAML in which Benthos finds no reference. What came
// from a parser is on its line again, so that errors still lead to it.
func Format(node *yaml.Node) (string, error) { return format(node, true) }

// Inline is Format on one line.
func Inline(node *yaml.Node) (string, error) { return format(node, false) }

func format(node *yaml.Node, keepLines bool) (string, error) {
	f := formatter{keepLines: keepLines, line: 1, anchors: map[*yaml.Node]string{}}
	f.write(node)
	if f.Len() > MaxBytes {
		return "", errTooLarge
	}
	return f.String(), nil
}

type formatter struct {
	strings.Builder
	keepLines bool
	line      int
	anchors   map[*yaml.Node]string
}

func (f *formatter) write(node *yaml.Node) {
	for ; f.keepLines && f.line < node.Line; f.line++ {
		f.WriteString("\n")
	}
	node = Resolve(node)
	if name, isWritten := f.anchors[node]; isWritten {
		f.WriteString("*" + name + " ")
		return
	}
	if node.Anchor != "" {
		// Numbered, since a name can be defined again.
		f.anchors[node] = fmt.Sprintf("%s_%d", node.Anchor, len(f.anchors))
		f.WriteString("&" + f.anchors[node] + " ")
	}
	switch node.Kind {
	case yaml.MappingNode:
		f.writeAll("{", "}", node.Content, 2)
	case yaml.SequenceNode:
		f.writeAll("[", "]", node.Content, 1)
	default:
		f.WriteString(formatScalar(node))
	}
}

func (f *formatter) writeAll(opening, closing string, nodes []*yaml.Node, perEntry int) {
	f.WriteString(opening)
	separator := ""
	for entry := range slices.Chunk(nodes, perEntry) {
		f.WriteString(separator)
		separator = ", "
		if len(entry) == 2 {
			f.WriteString("? ") // or a key would have to be short
			f.write(entry[0])
			f.WriteString(" : ")
		}
		f.write(entry[len(entry)-1])
	}
	f.WriteString(closing)
}

func formatScalar(node *yaml.Node) string {
	switch tag := node.ShortTag(); {
	case tag == "!!null":
		return "null"
	case node.Style&yaml.TaggedStyle != 0 && slices.Contains([]string{"!!binary", "!!bool", "!!float", "!!int", "!!timestamp"}, tag):
		return tag + " " + quote(node.Value)
	case node.Style == 0 && tag != "!!str" && plainValue.MatchString(node.Value):
		return node.Value
	}
	return quote(node.Value)
}

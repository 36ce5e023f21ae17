package configtext

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/secret"
)

const nameAndDefault = `[\w.]+(?::(?:\$\{[^}]+\}|[^}])*)?`

// reference is Benthos's syntax: ${NAME}, ${NAME:default}, either with
// |base64decode before the brace, and ${{NAME}} for the text ${NAME}.
var reference = regexp.MustCompile(`\$\{\{` + nameAndDefault + `\}\}|\$\{` + nameAndDefault + `(?:\|[0-9A-Za-z]+)?\}`)

// variable is one reference in a config.
type variable struct {
	name, value string
	unset       bool
	// err counts only if the reference is used, which one in a comment is not.
	err error
}

// references are those of one text. Each is marked by a word that YAML
// reads the same in every style and context.
type references struct {
	prefix string
	all    []variable
}

func newReferences() *references { return &references{prefix: "V" + rand.Text()} }

// markDigits makes all marks the same length.
const markDigits = 8

func (vs *references) mark(v variable) string {
	vs.all = append(vs.all, v)
	return fmt.Sprintf("%s%0*d", vs.prefix, markDigits, len(vs.all)-1)
}

func (vs *references) markVerbatim(text string) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		return vs.mark(variable{name: "variable", value: written})
	})
}

func (vs *references) markValues(text string, lookUp func(string) (string, bool)) string {
	return reference.ReplaceAllStringFunc(text, func(written string) string {
		inner := written[len("${") : len(written)-len("}")]
		if strings.HasPrefix(inner, "{") {
			return vs.mark(variable{name: "escaped", value: "$" + inner})
		}
		function := ""
		if at := strings.LastIndex(inner, "|"); at >= 0 {
			inner, function = inner[:at], inner[at+1:]
		}
		name, fallback, hasDefault := strings.Cut(inner, ":")
		value, isSet := lookUp(name)
		if value == "" && hasDefault {
			if function == "" {
				// A default is part of the file, so it is YAML like the rest.
				return vs.markVerbatim(fallback)
			}
			value = fallback
		}
		secret.Learn(name, value)
		v := variable{name: name, unset: !isSet && !hasDefault}
		v.value, v.err = apply(function, name, value)
		secret.Learn(name, v.value)
		return vs.mark(v)
	})
}

func apply(function, name, value string) (string, error) {
	switch function {
	case "":
	case "base64decode":
		decoded, err := base64.StdEncoding.DecodeString(value)
		if err != nil {
			return "", fmt.Errorf("the variable %s is not base64; fix: encode its value, or remove |base64decode", name)
		}
		value = string(decoded)
	default:
		return "", fmt.Errorf("what follows | in the reference to %s is not a function; fix: write |base64decode, or remove it", name)
	}
	if !utf8.ValidString(value) {
		return "", fmt.Errorf("the variable %s is not UTF-8 text; fix: correct its value", name)
	}
	return value, nil
}

// replace puts with(before, v) in the place of each mark, where before is the
// marked text that precedes it.
func (vs *references) replace(text string, with func(before string, v variable) string) string {
	var result strings.Builder
	for done := 0; ; {
		at := strings.Index(text[done:], vs.prefix)
		if at < 0 {
			return result.String() + text[done:]
		}
		start := done + at
		end := start + len(vs.prefix) + markDigits
		index, _ := strconv.Atoi(text[end-markDigits : end])
		result.WriteString(text[done:start] + with(text[:start], vs.all[index]))
		done = end
	}
}

func (vs *references) withValues(text string) string {
	return vs.replace(text, func(_ string, v variable) string { return v.value })
}

func (vs *references) withNames(text string) string {
	return vs.replace(text, func(_ string, v variable) string { return v.name })
}

func (vs *references) in(text string) (found []variable) {
	vs.replace(text, func(_ string, v variable) string {
		found = append(found, v)
		return ""
	})
	return found
}

// areIn reports whether a node is a scalar with references.
func (vs *references) areIn(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && strings.Contains(node.Value, vs.prefix)
}

// isWhole reports whether a scalar is one reference and nothing else.
func (vs *references) isWhole(text string) bool {
	return strings.HasPrefix(text, vs.prefix) && len(text) == len(vs.prefix)+markDigits
}

func (vs *references) parse(marked string) (*yaml.Node, error) {
	root, err := parse(marked)
	if err != nil {
		return nil, errors.New(vs.withNames(err.Error()))
	}
	return root, nil
}

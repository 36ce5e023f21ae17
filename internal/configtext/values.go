package configtext

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/secret"
	"github.com/sluice/sluice/internal/specs"
)

// replacement is what a scalar with references becomes.
type replacement struct {
	// yaml is on one line, and valid in any context.
	yaml string
	// inserts are what each reference became, if the result is text.
	inserts []string
}

var (
	// numberOrBool leaves out the forms that a password may have by chance, such
	// as 0123 and 1e3.
	numberOrBool = regexp.MustCompile(`^(true|false|-?(0|[1-9]\d*)(\.\d+)?)$`)
	listItem     = regexp.MustCompile(`\s*("(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|[^,]*?)\s*(?:,|$)`)
)

func render(node *yaml.Node, u use, vars *references) (replacement, error) {
	var r replacement
	text := vars.replace(node.Value, func(before string, v variable) string {
		if u.field.Bloblang && inBloblangString(before) {
			quoted := strconv.Quote(v.value)
			v.value = quoted[1 : len(quoted)-1]
		}
		r.inserts = append(r.inserts, v.value)
		return v.value
	})
	secret.Learn(u.key, text)

	isPlain := node.Style == 0
	isBare := isPlain && vars.isWhole(node.Value)
	fits := true
	switch field := u.field; {
	case isBare && u.inFlowList && (text == "" || strings.Contains(text, ",")):
		r.yaml, fits = renderItems(text, field)
	case field.IsScalar() && field.Type == "string", !isKnown(field) && !isPlain:
		r.yaml = renderText(text, isPlain)
		return r, nil
	case text == "":
		r.yaml = "null"
	case !isKnown(field):
		r.yaml = renderAny(text)
	case field.Kind == "array" && field.Type == "string":
		if inner, isOpened := strings.CutPrefix(strings.TrimSpace(text), "["); isOpened {
			text, fits = strings.CutSuffix(inner, "]")
		}
		items, itemsFit := renderItems(text, textField)
		r.yaml, fits = "["+items+"]", fits && itemsFit
	default:
		r.yaml, fits = renderTyped(text, field)
	}
	if !fits {
		name := vars.in(node.Value)[0].name
		wanted, _ := typeOf(u.field)
		return r, fmt.Errorf("the variable %s does not give %s, which %s takes; fix: correct its value", name, wanted, cmp.Or(u.key, "this place"))
	}
	return replacement{yaml: r.yaml}, nil
}

// inBloblangString reports whether a mapping so far ends inside a "string".
func inBloblangString(mapping string) bool {
	line := mapping[strings.LastIndex(mapping, "\n")+1:]
	return strings.Count(bloblangNonQuotes.Replace(line), `"`)%2 == 1
}

var bloblangNonQuotes = strings.NewReplacer(`\\`, "", `\"`, "", `"""`, "")

func renderText(text string, wasPlain bool) string {
	if wasPlain && isPlainText(text) {
		return text
	}
	return quote(text)
}

// renderAny is for a field of any type. What is not plainly something else is text.
func renderAny(text string) string {
	if numberOrBool.MatchString(text) {
		return text
	}
	if strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{") {
		if node, err := parse(text); err == nil && node.Style&yaml.FlowStyle != 0 {
			if inline, err := Inline(node); err == nil {
				return inline
			}
		}
	}
	return renderText(text, true)
}

// renderItems gives what stands between the brackets of a list. Text is split at
// commas and not parsed, since *.orders is no YAML.
func renderItems(text string, item specs.Field) (rendered string, fits bool) {
	if item.Type != "string" || !item.IsScalar() {
		list, fits := renderTyped("["+text+"]", specs.Field{Kind: "array"})
		return strings.TrimSuffix(strings.TrimPrefix(list, "["), "]"), fits
	}
	var items []string
	for _, match := range listItem.FindAllStringSubmatch(text, -1) {
		value := match[1]
		if value == "" {
			continue
		}
		if (value[0] == '"' || value[0] == '\'') && yaml.Unmarshal([]byte(match[1]), &value) != nil {
			return "", false
		}
		items = append(items, renderText(value, true))
	}
	return strings.Join(items, ", "), true
}

// renderTyped checks the type here, because Benthos's error would quote the value.
func renderTyped(text string, field specs.Field) (rendered string, fits bool) {
	_, accepts := typeOf(field)
	node, err := parse(text)
	if err != nil || !accepts(node) {
		return "", false
	}
	rendered, err = Inline(node)
	return rendered, err == nil
}

// typeOf says what a variable must give for a field. Text can fail only as the items of a list.
func typeOf(field specs.Field) (name string, accepts func(*yaml.Node) bool) {
	switch {
	case field.IsList() || field.Type == "string" && field.IsScalar() || !isKnown(field):
		return "a list", func(node *yaml.Node) bool { return node.Kind == yaml.SequenceNode }
	case field.IsScalar() && field.Type == "int":
		return "a whole number", decodesAs[int]
	case field.IsScalar() && field.Type == "float":
		return "a number", decodesAs[float64]
	case field.IsScalar() && field.Type == "bool":
		return "true or false", decodesAs[bool]
	}
	return "a mapping", func(node *yaml.Node) bool { return node.Kind == yaml.MappingNode }
}

func decodesAs[T any](node *yaml.Node) bool { return node.Decode(new(T)) == nil }

package safety

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/mapping"
)

// Texts returns every string in a component's config.
func Texts(c engine.Component) []string { return textsOf(c.Config, c.List, c.Text) }

func textsOf(values ...any) (texts []string) {
	for _, value := range values {
		switch value := value.(type) {
		case string:
			texts = append(texts, value)
		case []any:
			texts = append(texts, textsOf(value...)...)
		case map[string]any:
			texts = append(texts, textsOf(slices.Collect(maps.Values(value))...)...)
		}
	}
	return texts
}

// Case is a condition by which a component routes messages.
type Case struct {
	Check string
	// Continues is set if a message that passes the check is tested on by the next.
	Continues bool
}

// Cases returns the conditions of a component that takes one that fails for false.
func Cases(c engine.Component) (cases []Case) {
	var entries []any
	switch (componentName{c.Kind, c.Name}) {
	case componentName{engine.Output, "switch"}:
		entries, _ = c.Config["cases"].([]any)
	case componentName{engine.Processor, "group_by"}:
		entries = c.List
	case componentName{engine.Processor, "while"}:
		if !isOn(c.Config["at_least_once"]) {
			entries = []any{c.Config}
		}
	}
	for _, entry := range entries {
		cases = append(cases, Case{Check: text(object(entry)["check"]), Continues: isOn(object(entry)["continue"])})
	}
	return cases
}

// hasPlainCases reports whether each message takes one case, which depends on that
// message alone, so that a gate can tell beforehand which it will be.
func hasPlainCases(c engine.Component) bool {
	isImpure := func(name string) bool { return !slices.Contains([]string{"content", "json", "meta", "metadata"}, name) }
	return !slices.ContainsFunc(Cases(c), func(one Case) bool {
		reads := mapping.Analyze(one.Check)
		return one.Continues || reads.UsesBatch() || slices.ContainsFunc(reads.Functions, isImpure)
	})
}

// NeedsACase reports whether a component fails a message that none of its cases takes.
func NeedsACase(c engine.Component) bool { return isOn(c.Config["strict_mode"]) }

// PolicyField names the field that has a component's batch policy, if it has one.
func PolicyField(c engine.Component) string {
	field := "batching"
	if c.Kind == engine.Input && c.Name == "batched" {
		field = "policy"
	}
	if c.Kind == engine.Processor || len(object(c.Config[field])) == 0 {
		return ""
	}
	return field
}

// lingerOf is a component's batch policy as the lane applies it.
func lingerOf(c engine.Component) lane.Linger {
	policy := object(c.Config[PolicyField(c)])
	if text(policy["check"]) != "" {
		return lane.Linger{} // only a processed message can tell, and waiting could be wrong
	}
	period, _ := time.ParseDuration(text(policy["period"]))
	return lane.Linger{Count: number(policy["count"]), Bytes: number(policy["byte_size"]), Period: period}
}

// childrenOf tells the processors of a batch policy from a component's other children.
func childrenOf(c engine.Component) (batching, others []engine.Component) {
	for _, child := range c.Children {
		if field := PolicyField(c); field != "" && strings.HasPrefix(child.Field, field+".") {
			batching = append(batching, child)
		} else {
			others = append(others, child)
		}
	}
	return batching, others
}

// listsOf groups children by the list that they are in, such as a rule's processors.
func listsOf(children []engine.Component) (lists [][]engine.Component) {
	listOf := func(c engine.Component) string { return strings.TrimRight(c.Field, "0123456789") }
	for i, child := range children {
		if i == 0 || listOf(child) != listOf(children[i-1]) {
			lists = append(lists, nil)
		}
		lists[len(lists)-1] = append(lists[len(lists)-1], child)
	}
	return lists
}

func object(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

func text(value any) string {
	s, _ := value.(string)
	return s
}

func number(value any) (n int) {
	_, _ = fmt.Sscan(fmt.Sprint(value), &n)
	return n
}

// isOn reads a boolean field, for which YAML has several spellings.
func isOn(value any) bool {
	switch strings.ToLower(fmt.Sprint(value)) {
	case "true", "yes", "y", "on":
		return true
	}
	return false
}

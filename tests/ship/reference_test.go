package ship

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/specs"
)

const (
	referenceDir = "docs/reference"
	regenerate   = "go test ./tests/ship -run TestReference -update"
	generated    = "<!-- Made from the component specs by `" + regenerate + "`. -->\n\n"
)

var update = flag.Bool("update", false, "write "+referenceDir+" anew")

// documented has the guide of each component. TestCustomBinaries checks that none is missing.
var documented = []struct{ kind, name, guide string }{
	{"input", "mysql_binlog", "mysql.md"},
	{"input", "canal_server", "canal-server.md"},
	{"input", "aliyun_dts", "dts.md"},
	{"input", "kafka_consumer", "kafka.md"},
	{"processor", "change_filter", "change-filter.md"},
	{"processor", "event_subscription", "subscriptions.md"},
	{"processor", "http_handle", "handles.md"},
	{"processor", "change_format", "formats.md"},
	{"output", "kafka_producer", "kafka.md#writing"},
	{"output", "line_protocol", "line-protocol.md"},
	{"output", "redis_writer", "redis-cache.md"},
	{"output", "search_writer", "search-index.md"},
	{"output", "sql_writer", "sql-copy.md"},
	{"cache", "redis_checkpoint", "operations.md#hot-standby"},
	{"metrics", "sluice_prometheus", "operations.md#metrics"},
}

func TestReferenceMatchesTheSpecs(t *testing.T) {
	want := referencePages(t, schemaOf(t, connect(t, "list", "--format", "json-full").Succeeds().Stdout()))
	if *update {
		require.NoError(t, os.RemoveAll(filepath.Join(root, referenceDir)))
		for name, text := range want {
			write(t, filepath.Join(root, referenceDir, name), text)
		}
	}
	paths := filesIn(t, referenceDir, "")
	assert.Len(t, paths, len(want), "run: %s", regenerate)
	for _, path := range paths {
		assert.Equal(t, want[filepath.Base(path)], read(t, root, path), "%s is stale; run: %s", path, regenerate)
	}
}

func schemaOf(t *testing.T, listing string) specs.Schema {
	schema, err := specs.Parse([]byte(listing))
	require.NoError(t, err)
	return schema
}

func referencePages(t *testing.T, schema specs.Schema) map[string]string {
	pages := map[string]string{}
	index := generated + "# Reference\n\n| Component | Kind | Does |\n|---|---|---|\n"
	for _, entry := range documented {
		at := slices.IndexFunc(schema.Components, func(c specs.Component) bool { return c.Type == entry.kind && c.Name == entry.name })
		require.GreaterOrEqual(t, at, 0, "there is no %s %s", entry.kind, entry.name)
		component := schema.Components[at]
		index += fmt.Sprintf("| [`%s`](%[1]s.md) | %s | %s |\n", component.Name, component.Type, cell(component.Summary))
		pages[component.Name+".md"] = componentPage(t, component, entry.guide)
	}
	pages["README.md"] = index + "\nBenthos's own components are there too. `connect list` names them, and `connect create INPUT/PROCESSOR/OUTPUT` prints a config with their fields.\n"
	return pages
}

func componentPage(t *testing.T, c specs.Component, guide string) string {
	parts := []string{generated + "# " + c.Name, c.Summary, strings.TrimSpace(c.Description),
		fmt.Sprintf("Kind: %s. See also [the guide](../%s) and [all components](README.md).", c.Type, guide)}
	if rows := fieldRows(t, c.Name, "", c.Config.Children); rows != "" {
		parts = append(parts, "## Fields", "| Field | Type | Default | Meaning |\n|---|---|---|---|\n"+strings.TrimSpace(rows))
	}
	for _, example := range c.Examples {
		parts = append(parts, "## "+example.Title, example.Summary, "```yaml\n"+strings.TrimSpace(example.Config)+"\n```")
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "\n\n") + "\n"
}

func fieldRows(t *testing.T, component, prefix string, fields []specs.Field) (rows string) {
	for _, field := range fields {
		if field.Deprecated {
			continue
		}
		name := prefix + field.Name
		assert.True(t, field.Description != "" || prefix != "", "%s of %s has no description", name, component)
		if isStockTLS(field) {
			field.Description += " It has Benthos's usual fields: " + childNames(field) + "."
		}
		rows += fmt.Sprintf("| `%s` | %s | %s | %s |\n", name, typeOf(field), cell(defaultOf(t, field)), cell(meaningOf(t, field)))
		if field.Kind == "array" {
			name += "[]"
		}
		if !isStockTLS(field) {
			rows += fieldRows(t, component, name+".", field.Children)
		}
	}
	return rows
}

func isStockTLS(field specs.Field) bool {
	return slices.ContainsFunc(field.Children, func(child specs.Field) bool { return child.Name == "enable_renegotiation" })
}

func childNames(field specs.Field) string {
	var names []string
	for _, child := range field.Children {
		name := "`" + child.Name + "`"
		if len(child.Children) > 0 {
			name += " (each with " + childNames(child) + ")"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func typeOf(field specs.Field) string {
	name := field.Type
	switch {
	case field.Bloblang:
		name = "Bloblang"
	case name == "unknown":
		name = "any"
	}
	return map[string]string{"array": "list of ", "2darray": "lists of ", "map": "map of "}[field.Kind] + name
}

func defaultOf(t *testing.T, field specs.Field) string {
	switch {
	case field.Default != nil:
		return code(t, field.Default)
	case field.Optional || field.Kind == "scalar" && len(field.Children) > 0:
		return ""
	}
	return "required"
}

func meaningOf(t *testing.T, field specs.Field) string {
	text := field.Description
	if choices := field.Choices(); len(choices) > 0 {
		text += " One of `" + strings.Join(choices, "`, `") + "`."
	}
	if field.Interpolated {
		text += " Takes `${! ... }` expressions."
	}
	if field.Secret {
		text += " A secret."
	}
	var examples []string
	for _, example := range field.Examples {
		examples = append(examples, code(t, example))
	}
	if len(examples) > 0 {
		text += " For example " + strings.Join(examples, " or ") + "."
	}
	return text
}

// code writes a value as JSON, which is YAML too, without Go's escapes for HTML.
func code(t *testing.T, raw json.RawMessage) string {
	var value any
	require.NoError(t, json.Unmarshal(raw, &value))
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	require.NoError(t, encoder.Encode(value))
	return "`" + strings.TrimSpace(text.String()) + "`"
}

func cell(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "|", `\|`)
}

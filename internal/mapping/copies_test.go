package mapping_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/mapping"
)

var copyCases = []struct {
	source, expression, origin string
	mutates                    bool
}{
	{"", "this.key.id", "this.key.id", false},
	{"", `(this.after | this.before).id.string()`, "this.after.id", false},
	{"", `this.after.id | this.before.n`, "", false},
	{"", `this.key.id + 1`, "", false},
	{"", `meta("key").parse_json().id`, "this.key.id", false},
	{"this.after", "this.id", "this.after.id", false},
	{`root = this.after.or(this.before).without("ref")` + "\nroot.n = 1", "this.id", "this.after.id", false},
	{`root = this.after.without("id")`, "this.id", "", false},
	{`root = this.after.without(this.secret)`, "this.id", "", false},
	{"root = this.after\nroot.id = this.after.user", "this.id", "this.after.user", false},
	{"root = this.after\nif this.a { root.id = 1 }", "this.id", "", false},
	{"root = this.after\nid = 1", "this.id", "", false},
	{"root = this\nroot.key.id = 1", "this.key", "", false},
	{"root.n = 1", "this.key.id", "", false},
	{"root.n = 1", "this.key.id", "this.key.id", true},
	{"root.key.id = 1\nmeta id = this.key.id", "@id", "", true},
	{"root.key.id = 1\nmeta id = this.key.id", "@id", "this.key.id", false},
	{`root = {"user": {"id": this.key.id}}`, "this.user.id", "this.key.id", false},
	{`root = if this.op == "ddl" { deleted() }`, "this.key", "this.key", false},
	{`root = if this.op == "ddl" { deleted() } else { this.after }`, "this.id", "this.after.id", false},
	{`root = if this.op != "ddl" { this.after } else { deleted() }`, "this.id", "this.after.id", false},
	{`root = if this.op == "ddl" { this.key } else { this.after }`, "this.id", "", false},
	{`root = if this.a { deleted() } else if this.b { this.after }`, "this.id", "", false},
	{"meta = deleted()", "@key", "", false},
	{"if this.a { meta key = 1 }", "@key", "", false},
	{"meta key = 1\nroot.id = @key", "this.id", "", false},
	{`from "other.blobl"`, "@key", "", false},
}

func TestWhatAMappingCopies(t *testing.T) {
	for _, c := range copyCases {
		origin := mapping.Unchanged().After(c.source, c.mutates).Origin(c.expression)
		require.Equal(t, c.origin, strings.Join(origin, "."), "%+v", c)
	}
}

func FuzzCopies(f *testing.F) {
	for _, c := range copyCases {
		f.Add(c.source, c.expression, c.mutates)
	}
	f.Fuzz(func(t *testing.T, source, expression string, mutates bool) {
		require.Nil(t, mapping.Unchanged().Forget().After(source, mutates).Origin(expression))
		if origin := mapping.Unchanged().After(source, mutates).Origin(expression); origin != nil {
			require.Contains(t, []string{mapping.Body, mapping.Metadata}, origin[0])
		}
	})
}

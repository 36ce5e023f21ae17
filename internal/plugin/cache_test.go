package plugin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// Sluice builds its own `cache` processor in place of the stock one.
func TestCacheProcessorHasTheStockOperators(t *testing.T) {
	step := func(operator, rest string) string {
		return fmt.Sprintf("{cache: {resource: c, operator: %s, key: 'k${! @key }'%s}}", operator, rest)
	}
	set, get := step("set", ", value: 'v${! this.n }', ttl: 1h"), step("get", "")
	const showError = `{catch: [{mapping: 'root = error()'}]}`
	for name, c := range map[string]struct {
		steps string
		want  []string
	}{
		"get what was set":     {set + "," + get, []string{"v0", "v1"}},
		"exists":               {step("exists", ""), []string{"false", "true"}},
		"delete a missing key": {step("delete", "") + "," + step("exists", ""), []string{"false", "false"}},
		"get a missing key":    {get + "," + showError, []string{"operator failed for key 'k0': key does not exist", "old"}},
		"add":                  {step("add", ", value: new") + "," + showError, []string{`{"n":0}`, "key already exists: k1"}},
		"a bad ttl": {step("set", `, ttl: '${! ["1h", "soon"].index(this.n) }'`) + "," + showError,
			[]string{`{"n":0}`, `ttl must be a duration: time: invalid duration "soon"`}},
	} {
		t.Run(name, func(t *testing.T) {
			r := &rig{total: 2}
			r.run(t, fmt.Sprintf("input: {numbers: {allow_unsafe: %t}}\npipeline: {processors: [%s]}\noutput: {sink: {}}\n"+
				"cache_resources: [{label: c, memory: {init_values: {k1: old}}}]", name == "add", c.steps))
			require.NoError(t, r.stop)
			require.Equal(t, c.want, r.written)
		})
	}
}

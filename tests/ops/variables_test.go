package ops_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"gopkg.in/yaml.v3"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

var awkwardValues = []string{
	"!Passw0rd", "#abc12", "&abc", "@dmin", "0123456", "*x", "a: b", "a #b", `"it's"`, `a\nb\`, "null", "~", "1e3", "two\nlines", "[a]", "${V0}",
}

// awkward is a cache that holds each value in each way of writing a reference,
// the variables that it needs, and what it should hold.
type awkward struct {
	env   []string
	cache string
	want  map[string]string
}

func newAwkward() awkward {
	a := awkward{want: map[string]string{}, cache: "memory:\n  init_values:\n"}
	for i, value := range awkwardValues {
		a.env = append(a.env, fmt.Sprintf("V%d=%s", i, value))
		for style, written := range map[string]string{"bare": "$", "double": `"$"`, "single": "'$'", "part": "u:$@db"} {
			key := fmt.Sprint(style, i)
			a.cache += fmt.Sprintf("    %s: %s\n", key, strings.Replace(written, "$", fmt.Sprintf("${V%d}", i), 1))
			a.want[key] = strings.Replace(strings.Trim(written, `"'`), "$", value, 1)
		}
	}
	return a
}

func (a awkward) resources() string {
	return "cache_resources:\n- label: values\n  " + strings.ReplaceAll(a.cache, "\n", "\n  ") + "\n"
}

// reader prints what the cache holds, as one object.
func (a awkward) reader() string {
	keys := []string{}
	for key := range a.want {
		keys = append(keys, key)
	}
	list, _ := json.Marshal(keys)
	return fmt.Sprintf(`
input: {generate: {count: 1, mapping: 'root = %s'}}
pipeline:
  processors:
    - unarchive: {format: json_array}
    - mutation: meta key = this
    - cache: {resource: values, operator: get, key: '${! @key }'}
    - mapping: 'root = {@key: content().string()}'
    - archive: {format: json_array}
    - mapping: root = this.squash()
output: {stdout: {}}
`, list)
}

func (a awkward) requireIn(t *testing.T, line string) {
	t.Helper()
	var got map[string]string
	require.NoError(t, json.Unmarshal([]byte(line), &got), line)
	require.Equal(t, a.want, got)
}

func TestAVariableStaysTextInEveryFile(t *testing.T) {
	t.Parallel()
	a := newAwkward()
	p := testbinary.New(t, "%s", a.reader()+a.resources())
	p.Env = a.env
	p.WriteFile("reader.yaml", a.reader())
	p.WriteFile("values.yaml", a.resources())
	const noHTTP = "--set=http.enabled=false"

	a.requireIn(t, p.Start().Succeeds().Stdout())
	a.requireIn(t, p.Command("-c", testbinary.ConfigFile).Succeeds().Stdout())
	a.requireIn(t, p.Command("run", noHTTP, "-r", "val*.yaml", "reader.yaml").Succeeds().Stdout())
	a.requireIn(t, p.Command("streams", noHTTP, "-r", "values.yaml", "reader.yaml").AwaitLines(1)[0])
	a.requireIn(t, p.Command("run", "-w", testbinary.ConfigFile).AwaitLines(1)[0])
	p.Command("lint", "-r", "values.yaml", "./...").Succeeds()
	p.Command("doctor", testbinary.ConfigFile).Succeeds()

	var echoed struct {
		Caches []struct {
			Memory struct {
				Values map[string]string `yaml:"init_values"`
			}
		} `yaml:"cache_resources"`
	}
	require.NoError(t, yaml.Unmarshal([]byte(p.Command("echo", testbinary.ConfigFile).Succeeds().Stdout()), &echoed))
	require.Equal(t, a.want, echoed.Caches[0].Memory.Values)

	fifo := filepath.Join(p.Dir, "fifo")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	process := p.Command("run", noHTTP, "fifo")
	require.NoError(t, os.WriteFile(fifo, []byte(a.reader()+a.resources()), 0o600))
	a.requireIn(t, process.Succeeds().Stdout())
}

func TestAVariableStaysTextInEveryChange(t *testing.T) {
	t.Parallel()
	a, source := newAwkward(), startCanal(t)
	source.RequireLogin("@dmin", "#abc12")
	login := canalInput(source.Addr, "user: ${V3}, password: ${V1}") + "output: {drop: {}}\n"
	p := testbinary.New(t, "")
	p.Env = a.env
	p.WriteFile("shop.yaml", login)
	n := serve(t, p, "127.0.0.1", "streams", "-w", "shop.yaml")
	requireLogins := func(count int) {
		t.Helper()
		n.Await("a login", func() bool { return strings.Count(n.Log(), canalStarted) == count })
	}
	requireLogins(1)
	p.WriteFile("shop.yaml", login+"# saved\n")
	requireLogins(2)
	for i, request := range [][3]string{
		{http.MethodPut, "/streams/shop", login},
		{http.MethodPatch, "/streams/shop", "input: {canal_server: {password: '${V1}'}}"},
		{http.MethodPost, "/streams", indented("shop", login)},
	} {
		n.requireCode(http.StatusOK, request[0], request[1], request[2])
		requireLogins(3 + i)
	}
	require.NotContains(t, n.get("/streams/shop")+n.Log(), "abc12")

	n.requireCode(http.StatusOK, http.MethodPost, "/resources/cache/values", a.cache)
	n.requireCode(http.StatusOK, http.MethodPost, "/streams/reader", a.reader())
	a.requireIn(t, n.AwaitLines(1)[0])
	n.requireRefusal("not set: [UNSET]", http.MethodPost, "/streams/other", ticker("${UNSET}"))
}

func TestAVariableStaysTextInUnitTests(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	p.Env = []string{"V=!Passw0rd"}
	require.NoError(t, os.Mkdir(filepath.Join(p.Dir, "sub"), 0o700))
	p.WriteFile("values.yaml", "cache_resources: [{label: values, memory: {init_values: {k: ${V}}}}]")
	p.WriteFile("want.txt", "#abc12")
	p.WriteFile("sub/shout.blobl", "root = content().uppercase()")
	const config = `pipeline:
  processors:
    - cache: {resource: values, operator: get, key: k}
    - {label: join, insert_part: {content: ${V}}}
tests:
  - name: from the process
    input_batch: &batch [{file_content: ../want.txt}]
    output_batches: [[{content_equals: "!Passw0rd"}, {content_equals: "%s"}]]
  - name: from the case
    environment: {V: "#abc12"}
    input_batch: *batch
    output_batches: [[{file_equals: ../want.txt}, {file_equals: ../want.txt}]]
  - name: by label
    target_processors: join
    input_batch: [{content: "${V}"}]
    output_batches: [[{content_matches: '^\$.V.$'}, {content_equals: "!Passw0rd"}]]
  - name: a mapping
    target_mapping: shout.blobl
    input_batch: *batch
    output_batches: [[{content_equals: "#ABC12"}]]
`
	p.WriteFile("sub/a.yaml", fmt.Sprintf(config, "!Passw0rd"))
	p.WriteFile("sub/b_benthos_test.yaml", `
tests:
  - {name: apart, target_processors: "a.yaml#join", input_batch: [{content: a}], output_batches: [[{content_equals: a}, {content_equals: "!Passw0rd"}]]}`)
	p.WriteFile("sub/b.yaml", "pipeline: {processors: []}")
	require.Equal(t, []string{"Test 'sub/a.yaml' succeeded", "Test 'sub/b.yaml' succeeded"}, p.Command("test", "-r", "values.yaml", "./...").Succeeds().Lines())

	p.WriteFile("sub/a.yaml", fmt.Sprintf(config, "another"))
	p.Command("test", "-r", "values.yaml", "sub/a.yaml").FailsWith("--- sub/a.yaml ---", "from the process [line 6]", "another")
}

func TestVariablesStillGiveNumbersListsAndCode(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, `
input:
  generate:
    count: ${COUNT}
    interval: ${UNSET:1ms}
    auto_replay_nacks: ${FLAG}
    mapping: |
      root.sum = ${CODE}
      root.text = "${TEXT|base64decode} ${{COUNT}}"
pipeline:
  processors:
    - select_parts: {parts: [${PARTS}]}
output:
  broker:
    outputs: ${OUTPUTS}`)
	p.Env = []string{"COUNT=2", "FLAG=false", "CODE=1 + 2", "TEXT=YSIKYg==", "PARTS=0, 5", "OUTPUTS=[{stdout: {}}]"}
	const want = `{"sum":3,"text":"a\"\nb ${COUNT}"}`
	require.Equal(t, []string{want, want}, p.Start().Succeeds().Lines())

	p.Env = append(p.Env, "COUNT=Qz7")
	for _, command := range []string{"run", "lint", "echo", "doctor"} {
		requireNoSecret(t, command, p.Command(command, testbinary.ConfigFile).FailsWith("config.yaml: line 4: the variable COUNT does not give a whole number").Log())
	}

	for written, value := range map[string]string{"${TABLES}": "[shop.orders, '*.items']", "[${TABLES}]": "shop.orders, *.items"} {
		p.Configure("input: {mysql_binlog: {dsn: 'u@tcp(db)/', tables: %s}}", written)
		p.Env = []string{"TABLES=" + value}
		require.Contains(t, p.Command("echo", testbinary.ConfigFile).Succeeds().Stdout(), `tables: [shop.orders, "*.items"]`)
	}
	p.Env = nil
	p.Configure("input: {mysql_binlog: {dsn: 'u@tcp(db)/', tables: [${TABLES}]}}")
	p.Command("lint", testbinary.ConfigFile).FailsWith("config.yaml(1,1) required environment variables were not set: [TABLES]")
	p.Command("lint", "--skip-env-var-check", testbinary.ConfigFile).Succeeds()
}

func TestARepeatedKeyIsRefusedWithBothLines(t *testing.T) {
	t.Parallel()
	const (
		repeated = "input:\n  mysql_binlog:\n    tables: [shop.orders]\n    dsn: u@tcp(127.0.0.1:1)/\n    tables: [shop.items]\noutput: {drop: {}}\n"
		refusal  = `line 5 repeats the key "tables" of line 3`
	)
	p := testbinary.New(t, "%s", oneMessage)
	p.WriteFile("twice.yaml", repeated)
	for _, command := range []string{
		"run", "run --chilled", "run -w", "lint", "echo", "test", "doctor", "doctor --stream", "checkpoint show", "streams --set=http.enabled=false",
	} {
		p.Command(append(strings.Fields(command), "twice.yaml")...).FailsWith("twice.yaml: " + refusal)
	}
	p.Command("run", "-r", "twice.yaml", testbinary.ConfigFile).FailsWith("twice.yaml: " + refusal)

	const merged = "input: {generate: {interval: 1h, mapping: root = 1}}\noutput: {drop: {}}\n" +
		"pipeline: {processors: [{log: &l {message: a, level: INFO}}, {log: {<<: *l, message: b}}]}"
	p.WriteFile("a.yaml", merged)
	n := serve(t, p, "127.0.0.1", "streams", "-w", "a.yaml")
	n.requireCode(http.StatusOK, http.MethodPost, "/streams", indented("a", merged))
	n.requireRefusal(refusal, http.MethodPut, "/streams/a", repeated)
	n.requireRefusal(refusal, http.MethodPatch, "/streams/a", repeated)
	n.requireRefusal(`line 2 repeats the key "a" of line 1`, http.MethodPost, "/streams", "a: {}\na: {}")
	n.requireRefusal(`line 2 repeats the key "memory" of line 1`, http.MethodPost, "/resources/cache/c", "memory: {}\nmemory: {}")
	p.WriteFile("a.yaml", repeated)
	n.AwaitLog("a.yaml: line 5 repeats the key")
}

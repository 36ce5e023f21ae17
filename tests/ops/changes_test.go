package ops_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	canalStarted = "Input type canal_server is now active"
	notApplied   = "is not applied"
	// spareResources has one that is sound, and two that fail on first use.
	spareResources = `
processor_resources: [{label: step, noop: {}}]
output_resources: [{label: broken, http_client: {url: "http://127.0.0.1:1", timeout: 5 sec}}]
cache_resources: [{label: unbuilt, memory: {default_ttl: 6 sec}}]
`
)

// badStreams are configs that lint passes, by what their refusal says.
func badStreams(source canal, sink *sink) map[string]string {
	input := canalInput(source.Addr, "")
	return map[string]string{
		"remove the buffer": input + "buffer: {memory: {}}\n" + sink.output(),
		"4 sec":             input + fmt.Sprintf("output: {http_client: {url: %q, timeout: 4 sec}}", sink.URL),
		"dsn":               "input: {mysql_binlog: {dsn: 'cdc:x@tcp(db'}}\n" + sink.output(),
		"no_processor":      input + "pipeline: {processors: [{resource: no_processor}]}\n" + sink.output(),
		"no_cache":          canalInput(source.Addr, "checkpoint: {cache: no_cache}") + sink.output(),
		"5 sec":             input + "output: {resource: broken}",
		"6 sec":             input + "pipeline: {processors: [{cache: {resource: unbuilt, operator: get, key: k}}]}\n" + sink.output(),
		"7 sec":             "input: {generate: {mapping: root = 1, interval: 7 sec}}\n" + sink.output(),
		"is empty":          "# nothing\n",
	}
}

// requireUndisturbed checks that the one canal stream still delivers, and was never restarted.
func (n node) requireUndisturbed(source canal, sink *sink, id int) {
	n.t.Helper()
	source.insert(id)
	n.Await("a row from the old stream", sink.has(id))
	require.Equal(n.t, 1, strings.Count(n.Log(), canalStarted), n.Log())
	n.requireCode(http.StatusOK, http.MethodGet, "/isready", "")
}

func (n node) requireRefusal(cause, method, path, body string) {
	n.t.Helper()
	code, text := n.ask(method, path, body)
	require.GreaterOrEqual(n.t, code, http.StatusBadRequest, "%s %s: %s", method, path, body)
	require.Contains(n.t, text, cause, "%s %s", method, path)
}

func indented(name, config string) string {
	return name + ":\n  " + strings.ReplaceAll(config, "\n", "\n  ") + "\n"
}

// ticker prints its word a hundred times a second.
func ticker(word string) string {
	return fmt.Sprintf("input: {generate: {interval: 10ms, mapping: 'root = %q'}}\noutput: {stdout: {}}\n", word)
}

func (n node) awaitTicks(word string, more int) {
	n.t.Helper()
	want := strings.Count(n.Stdout(), word) + more
	n.Await("more of "+word, func() bool { return strings.Count(n.Stdout(), word) >= want })
}

func TestABadRequestLeavesTheOldStreamRunning(t *testing.T) {
	t.Parallel()
	source, sink := startCanal(t), startSink(t)
	p := testbinary.New(t, "")
	p.WriteFile("spare.yaml", spareResources)
	p.WriteFile("shop.yaml", canalInput(source.Addr, "")+"pipeline: {processors: [{resource: step}]}\n"+sink.output())
	n := serve(t, p, "127.0.0.1", "streams", "-r", "spare.yaml", "shop.yaml").awaitState("running")

	for cause, config := range badStreams(source, sink) {
		n.requireRefusal(cause, http.MethodPut, "/streams/shop", config)
		n.requireRefusal(cause, http.MethodPost, "/streams/other", config)
		n.requireRefusal(cause, http.MethodPost, "/streams", indented("new", ticker("new"))+indented("other", config))
	}
	n.requireRefusal("no body", http.MethodPost, "/streams", "")
	n.requireRefusal("remove the buffer", http.MethodPatch, "/streams/shop", "buffer: {memory: {}}")
	n.requireRefusal("4 sec", http.MethodPatch, "/streams/shop", "output: {http_client: {timeout: 4 sec}}")
	n.requireRefusal("lint_errors", http.MethodPatch, "/streams/shop", "output: {http_client: {timeuot: 4s}}")
	n.requireRefusal("8 sec", http.MethodPost, "/resources/processor/step", "retry: {backoff: {max_interval: 8 sec}, processors: [{noop: {}}]}")
	n.requireCode(http.StatusOK, http.MethodPost, "/resources/cache/seen-keys", "memory: {}")
	n.requireRefusal("dedupe drops", http.MethodPost, "/resources/processor/step", "dedupe: {cache: seen-keys, key: k}")
	n.requireCode(http.StatusNotFound, http.MethodPut, "/streams/other", idleStream)
	n.requireRefusal("already exists", http.MethodPost, "/streams/shop", idleStream)

	n.requireUndisturbed(source, sink, 1)
	require.Equal(t, `["shop"]`, gjson.Get(n.get("/streams"), "@keys").Raw)
	require.Empty(t, n.Stdout())

	n.requireCode(http.StatusOK, http.MethodPost, "/resources/processor/step", "mutation: root.after.n = 2")
	n.requireCode(http.StatusOK, http.MethodPatch, "/streams/shop", "output: {http_client: {timeout: 4s}}")
	source.insert(2)
	n.Await("the new resource's value", func() bool { return sink.value(2) == "2" })
	require.Equal(t, "4s", gjson.Get(n.get("/streams/shop"), "config.output.http_client.timeout").String())

	n.requireCode(http.StatusOK, http.MethodPost, "/streams", indented("new", ticker("new")))
	n.awaitTicks("new", 1)
	require.Equal(t, `["new"]`, gjson.Get(n.get("/streams"), "@keys").Raw)
}

func TestAChangeThatFailsOnlyForRealIsUndone(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	p.WriteFile("a.yaml", ticker("old"))
	n := serve(t, p, "127.0.0.1", "streams", "a.yaml")
	address := fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	// The socket is open by the time that the second input fails.
	bad := fmt.Sprintf("input: {broker: {inputs: [{socket_server: {network: tcp, address: %q}}, {http_server: {timeout: 9 sec}}]}}\noutput: {drop: {}}", address)

	n.requireRefusal("9 sec", http.MethodPut, "/streams/a", bad)
	n.awaitTicks("old", 5)
	n.requireRefusal("9 sec", http.MethodPost, "/streams", indented("b", ticker("new"))+indented("c", bad))
	n.awaitTicks("old", 5)
	require.Equal(t, `["a"]`, gjson.Get(n.get("/streams"), "@keys").Raw)
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err, "an input of the failed stream still runs")
	require.NoError(t, listener.Close())
}

func TestChangesAtOnceLeaveNoTwin(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	// A stream that is slow to stop lets the changes overlap.
	twin := ticker("twin") + "pipeline: {processors: [{sleep: {duration: 20ms}}]}"
	p.WriteFile("a.yaml", twin)
	p.WriteFile("clock.yaml", ticker("clock"))
	n := serve(t, p, "127.0.0.1", "streams", "-w", "a.yaml", "clock.yaml")

	p.WriteFile("a.yaml", twin+"\n")
	for rounds := 0; rounds < 5 || !strings.Contains(n.Log(), "change to a.yaml") && rounds < 50; rounds++ {
		var callers sync.WaitGroup
		for _, method := range []string{http.MethodPut, http.MethodPut, http.MethodPatch, http.MethodPost, http.MethodDelete, http.MethodPost} {
			callers.Go(func() { n.ask(method, "/streams/a?timeout=1ms", twin) })
			callers.Go(func() { n.ask(http.MethodPut, "/streams/a", twin) })
		}
		callers.Wait()
	}
	n.AwaitLog("change to a.yaml")
	n.ask(http.MethodPost, "/streams/a", twin)
	n.requireCode(http.StatusOK, http.MethodDelete, "/streams/a", "")

	n.awaitTicks("clock", 5)
	written := strings.Count(n.Stdout(), "twin")
	n.awaitTicks("clock", 30)
	require.Equal(t, written, strings.Count(n.Stdout(), "twin"))
}

func TestStopAndStartByName(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	p.WriteFile("a.yaml", ticker("paused"))
	p.WriteFile("clock.yaml", ticker("clock"))
	n := serve(t, p, "127.0.0.1", "streams", "a.yaml", "clock.yaml")
	for range 2 {
		n.requireCode(http.StatusOK, http.MethodPost, "/streams/a?action=stop", "")
	}
	n.awaitTicks("clock", 5)
	written := strings.Count(n.Stdout(), "paused")
	n.awaitTicks("clock", 30)
	require.Equal(t, written, strings.Count(n.Stdout(), "paused"))
	n.requireRefusal("use stop or start", http.MethodPost, "/streams/a?action=pause", "")

	n.requireCode(http.StatusOK, http.MethodPost, "/streams/a?action=start", "")
	n.awaitTicks("paused", 5)
	n.requireCode(http.StatusOK, http.MethodPost, "/streams/a?action=stop", "")
	n.requireCode(http.StatusOK, http.MethodDelete, "/streams/a", "")
	n.requireRefusal("stream not found", http.MethodPost, "/streams/a?action=start", "")
}

func TestAChangeOutlivesItsCaller(t *testing.T) {
	t.Parallel()
	source, sink := startCanal(t), startSink(t)
	sink.hung.Store(true)
	source.insert(1)
	p := testbinary.New(t, "")
	p.WriteFile("shop.yaml", canalInput(source.Addr, "")+sink.output())
	n := serve(t, p, "127.0.0.1", "streams", "shop.yaml")
	n.Await("a batch under way", func() bool { return n.status("totals.read_messages").Int() == 1 })

	// Half a body changes nothing.
	conn, err := net.Dial("tcp", n.address)
	require.NoError(t, err)
	_, err = fmt.Fprintf(conn, "PUT /streams/shop HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n%s", ticker("half"))
	require.NoError(t, err)
	require.NoError(t, conn.Close())
	n.AwaitLog("unexpected EOF")

	caller, hangUp := context.WithCancel(t.Context())
	next := canalInput(source.Addr, "") + "pipeline: {processors: [{mutation: root.after.n = 2}]}\n" + sink.output()
	request, err := http.NewRequestWithContext(caller, http.MethodPut, "http://"+n.address+"/streams/shop", strings.NewReader(next))
	require.NoError(t, err)
	go func() {
		if reply, err := http.DefaultClient.Do(request); err == nil {
			reply.Body.Close()
		}
	}()
	n.AwaitLog("Stopping the stream")
	hangUp()
	sink.hung.Store(false)
	n.Await("the new stream", func() bool { return strings.Count(n.Log(), canalStarted) == 2 })
	source.insert(2)
	n.Await("the new stream's value", func() bool { return sink.value(2) == "2" })
	require.Equal(t, "1", sink.value(1), "the old stream finishes its batch")
}

func TestABadSaveIsLoggedOnceAndTheOldStreamRunsOn(t *testing.T) {
	t.Parallel()
	for command, args := range map[string][]string{"run": {"shop.yaml"}, "streams": {"."}} {
		for group, causes := range [][]string{{"remove the buffer", "4 sec", "dsn"}, {"no_processor", "no_cache", "is empty"}} {
			t.Run(fmt.Sprint(command, group), func(t *testing.T) {
				t.Parallel()
				source, sink := startCanal(t), startSink(t)
				p := testbinary.New(t, "")
				require.NoError(t, os.Remove(filepath.Join(p.Dir, testbinary.ConfigFile)))
				p.WriteFile("shop.yaml", canalInput(source.Addr, "")+sink.output())
				n := serve(t, p, "127.0.0.1", command, append([]string{"-w"}, args...)...).awaitState("running")

				for i, cause := range causes {
					p.WriteFile("shop.yaml", badStreams(source, sink)[cause])
					n.Await("the refusal", func() bool { return strings.Count(n.Log(), notApplied) > i })
					require.Contains(t, n.Log()[strings.LastIndex(n.Log(), notApplied):], cause)
					n.requireUndisturbed(source, sink, i)
				}
				p.WriteFile("shop.yaml", canalInput(source.Addr, "")+"pipeline: {processors: [{mutation: root.after.n = 2}]}\n"+sink.output())
				n.AwaitLog("Applied the change to shop.yaml")
				source.insert(9)
				n.Await("the new stream's value", func() bool { return sink.value(9) == "2" })
				require.Equal(t, len(causes), strings.Count(n.Stop().Log(), notApplied))
			})
		}
	}
}

func TestSavedResourcesAreTriedWithTheirStreams(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	resource := func(label, word string) {
		p.WriteFile("shared.yaml", fmt.Sprintf("processor_resources: [{label: %s, mapping: 'root = %q'}]", label, word))
	}
	user := func(label string) {
		p.WriteFile("a.yaml", ticker("raw")+"pipeline: {processors: [{resource: "+label+"}]}")
	}
	resource("first", "one")
	user("first")
	n := serve(t, p, "127.0.0.1", "streams", "-w", "-r", "shared.yaml", "a.yaml")

	resource("second", "two")
	n.AwaitLog("shared.yaml " + notApplied)
	n.awaitTicks("one", 5)
	user("second")
	n.awaitTicks("two", 5)
	require.NotContains(t, n.Stdout(), "raw")

	require.NoError(t, os.Remove(filepath.Join(p.Dir, "a.yaml")))
	n.Await("no stream", func() bool { return n.get("/streams") == "{}" })
	require.Equal(t, 1, strings.Count(n.Log(), notApplied))
}

func TestRunWithAWatcherKeepsOverridesAndResources(t *testing.T) {
	t.Parallel()
	const config = "input: {generate: {count: 9, interval: 1ms, mapping: root = 1}}\noutput: {stdout: {}, processors: [{resource: word}]}\n" +
		"processor_resources: [{label: word, mapping: 'root = \"%s\"'}]"
	p := testbinary.New(t, config, "first")
	process := p.Command("--watcher", "run", "--set", "input.generate.count=1", testbinary.ConfigFile)
	process.AwaitLines(1)
	p.Configure("\n\n"+config+"\nnonsense: 1", "second")
	process.AwaitLog(testbinary.ConfigFile + "(6,1) field nonsense not recognised")
	p.Configure(config, "third")
	process.AwaitLines(2)
	require.Equal(t, []string{"first", "third"}, process.Stop().Lines())
}

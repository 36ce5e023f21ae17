package lanes_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func unevenly() time.Duration { return time.Millisecond + rand.N(3*time.Millisecond) }

const (
	toClient = "output: {http_client: {url: %q, retries: 0}}"
	toDrop   = "\noutput: {drop: {}}"
	call     = "{http: {url: %q, verb: POST, retries: 0}}"
)

func deliver(t *testing.T, r *receiver, steps []step, input, rest string) *testbinary.Process {
	t.Helper()
	process := testbinary.New(t, "input: %s\n%s", input, rest).Start()
	process.Await("all steps", func() bool { return len(r.firsts()) == len(steps) })
	process.Stop().Succeeds()
	r.requireInOrder(t, steps)
	return process
}

func TestEachInputSpreadsKeysAndHoldsAtBarriers(t *testing.T) {
	t.Parallel()
	for name, source := range sources {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			steps, r := newSteps(600, 40, 71), startReceiver(t, unevenly, 97)
			deliver(t, r, steps, source(t, steps, "lanes: 8"), fmt.Sprintf(toClient, r.URL))
			require.Greater(t, r.mostOpen, 4)
			require.LessOrEqual(t, r.mostOpen, 8)
		})
	}
}

func TestCallsInEveryPlaceRunSideBySide(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string]string{
		"processor":    "pipeline: {threads: 1, processors: [" + call + "]}" + toDrop,
		"subscription": "pipeline: {processors: [{event_subscription: {subscriptions: [{fields: [after], processors: [" + call + "]}]}}]}" + toDrop,
		"output":       "output: {drop: {}, processors: [" + call + "]}",
		"broker":       "output: {broker: {outputs: [{http_client: {url: %q, retries: 0}}, {drop: {}}]}}",
		"switch":       "output: {switch: {cases: [{check: 'this.after.n < 0', output: {drop: {}}}, {output: {http_client: {url: %q, retries: 0}}}]}}",
		"resource":     "output: {resource: r}\noutput_resources: [{label: r, http_client: {url: %q, retries: 0}}]",
		"in-resource":  "output: {resource: r}\noutput_resources: [{label: r, drop: {}, processors: [" + call + "]}]",
		"batching":     "output: {broker: {outputs: [{drop: {}}], batching: {count: 3, processors: [" + call + "]}}}",
		"nested":       "output: {broker: {outputs: [{drop: {}, processors: [" + call + "]}, {drop: {}}]}}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			steps, r := newSteps(400, 40, 71), startReceiver(t, unevenly, 97)
			deliver(t, r, steps, kafka(t, steps, "lanes: 8"), fmt.Sprintf(rest, r.URL))
			require.Greater(t, r.mostOpen, 4)
			require.Less(t, r.connections, 40, "connections are not kept")
		})
	}
}

func TestASinkWithAnotherKeyGetsOneLane(t *testing.T) {
	t.Parallel()
	for path, isSpread := range map[string]bool{"/${! this.key.id.or(0) }": true, "/${! this.after.n.or(0) % 3 }": false} {
		steps, r := newSteps(100, 40, 0), startReceiver(t, unevenly, 0)
		process := deliver(t, r, steps, binlog(t, steps, "lanes: 8"), fmt.Sprintf(toClient, r.URL+path))
		require.Equal(t, isSpread, r.mostOpen > 1, path)
		require.Equal(t, !isSpread, strings.Contains(process.Log(), "are sent in one lane"), path)
	}
}

func TestRecordsWithNoKeysAreReported(t *testing.T) {
	t.Parallel()
	steps := newSteps(1200, 1, 0)
	for i := range steps {
		steps[i].isStatement = true
	}
	testbinary.New(t, "input: %s%s", kafka(t, steps, "lanes: 8"), toDrop).Start().AwaitLog("have no key")
}

func TestTheStoredPositionIsTheSlowestLanes(t *testing.T) {
	t.Parallel()
	steps, r := newSteps(300, 40, 0), startReceiver(t, unevenly, 0)
	const stuck = 100
	var isDown atomic.Bool
	isDown.Store(true)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if isDown.Load() && stepOf(string(body)) == stuck {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		request.Body = io.NopCloser(strings.NewReader(string(body)))
		r.Config.Handler.ServeHTTP(w, request)
	}))
	t.Cleanup(front.Close)
	p := testbinary.New(t, "input: %s\n"+toClient, binlog(t, steps, "lanes: 8"), front.URL)
	process := p.Start()
	process.Await("the other lanes", func() bool { return len(r.firsts()) > 2*stuck })
	process.Stop()
	require.NotContains(t, r.firsts(), stuck)

	isDown.Store(false)
	var before int
	r.locked(func() { before = len(r.taken) })
	process = p.Start()
	process.Await("all that follows it, again", func() (isDone bool) {
		r.locked(func() { isDone = len(r.taken) >= before+len(steps)-stuck+1 })
		return isDone && len(r.firsts()) == len(steps)
	})
	process.Stop().Succeeds()
	r.requireInOrder(t, steps)
	require.NotContains(t, r.taken[before:], stuck-1, "what was delivered before it came again")
}

func TestAKeyOfSeveralColumnsMustBeWholeInTheSink(t *testing.T) {
	t.Parallel()
	server, redis := testserver.SharedMySQL(t, testserver.MySQL84), testserver.StartRedis(t)
	database := server.NewDatabase(t)
	server.Exec(t, database, "CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b))")
	start := server.Position(t)
	server.Exec(t, database, "INSERT INTO t WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i < 900) SELECT i % 9, i FROM s ORDER BY i")
	process := testbinary.New(t, `input: {mysql_binlog: {dsn: %q, tables: [%s.t], start_from: %q, lanes: 8, stop_at_end: true}}
output: {redis_writer: {url: %q, mode: set, key: 'last:${! this.key.a }'}}`, server.DSN(), database, start, redis.URL()).Start().Succeeds()
	require.Contains(t, process.Log(), "is [a b]")
	for b := 892; b <= 900; b++ {
		require.JSONEq(t, fmt.Sprintf(`{"a":%d,"b":%d}`, b%9, b), redis.Client.Get(t.Context(), fmt.Sprintf("last:%d", b%9)).Val())
	}
}

func TestTheProcessorsOfTemplatesRunOnceAndInOrder(t *testing.T) {
	t.Parallel()
	mark := func(letter string) string {
		return fmt.Sprintf(`{"mutation": "root.path = this.path.or(\"\") + \"%s\""}`, letter)
	}
	p := testbinary.New(t, "input: %s\npipeline: {processors: [%s, {marks: {}}]}\noutput: {prints: {}, processors: [%s]}",
		kafka(t, newSteps(50, 9, 0), "lanes: 4, stop_at_end: true"), mark("a"), mark("c"))
	p.WriteFile("marks.yaml", fmt.Sprintf("{name: marks, type: processor, mapping: 'root = %s'}", mark("b")))
	p.WriteFile("prints.yaml", fmt.Sprintf(`{name: prints, type: output, mapping: 'root = {"stdout": {}, "processors": [%s, %s]}'}`, mark("d"), mark("e")))
	lines := p.Command("run", "-t", "marks.yaml", "-t", "prints.yaml", testbinary.ConfigFile).Succeeds().Lines()
	require.Len(t, lines, 50)
	for _, line := range lines {
		require.Contains(t, line, `"path":"abcde"`)
	}
}

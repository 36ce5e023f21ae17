// Package ops_test runs the binary as the person on call meets it.
package ops_test

import (
	"cmp"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "8") // these tests mostly wait
	defer testserver.StopShared()
	m.Run()
}

// logFile is where a test that logs to a file does so.
const logFile = "log.json"

// node is a process with an HTTP server.
type node struct {
	*testbinary.Process
	t       *testing.T
	address string
}

// serve runs a command that listens on a free port of host, and waits until it answers.
func serve(t *testing.T, p *testbinary.Pipeline, host, command string, args ...string) node {
	t.Helper()
	testbinary.Path(t) // a free port does not stay free during a build
	port := strconv.Itoa(testserver.FreePort(t))
	flags := []string{command, "--set", "http.enabled=true", "--set", "http.address=" + host + ":" + port}
	n := node{Process: p.Command(append(flags, args...)...), t: t, address: "127.0.0.1:" + port}
	log := func() string {
		file, _ := os.ReadFile(filepath.Join(p.Dir, logFile))
		return n.Log() + string(file)
	}
	n.Await("an answer", func() bool {
		require.NotContains(t, log(), "address already in use")
		if !strings.Contains(log(), "Launching") {
			return false
		}
		code, _ := n.ask(http.MethodGet, "/isalive", "")
		return code != 0
	})
	return n
}

func run(t *testing.T, p *testbinary.Pipeline) node {
	t.Helper()
	return serve(t, p, "127.0.0.1", "run", testbinary.ConfigFile)
}

// ask returns code 0 if there is no answer. Headers come as names and values.
func (n node) ask(method, path, body string, headers ...string) (code int, text string) {
	request, err := http.NewRequest(method, "http://"+n.address+path, strings.NewReader(body))
	require.NoError(n.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer reply.Body.Close()
	content, _ := io.ReadAll(reply.Body)
	return reply.StatusCode, string(content)
}

func (n node) get(path string) string {
	_, text := n.ask(http.MethodGet, path, "")
	return text
}

func (n node) awaitRoute(path string, code int, holding string) {
	n.t.Helper()
	n.Await(fmt.Sprintf("%d and %q from %s", code, holding, path), func() bool {
		got, text := n.ask(http.MethodGet, path, "")
		return got == code && strings.Contains(text, holding)
	})
}

func (n node) status(field string) gjson.Result {
	return gjson.Get(n.get("/status"), "streams.0."+field)
}

func (n node) awaitState(state string) node {
	n.t.Helper()
	n.Await("the state "+state, func() bool { return n.status("state").String() == state })
	return n
}

// metric is the value of the first series with that name.
func (n node) metric(name string) float64 {
	n.t.Helper()
	for line := range strings.Lines(n.get("/metrics")) {
		if strings.HasPrefix(line, name+"{") {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			require.NoError(n.t, err)
			return value
		}
	}
	n.t.Fatalf("no metric %s", name)
	return 0
}

// sink takes changes over HTTP, and keeps each row's last value of n.
type sink struct {
	*httptest.Server
	down, hung atomic.Bool

	mu     sync.Mutex
	values map[string]string
}

func startSink(t *testing.T) *sink {
	s := &sink{values: map[string]string{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		for s.hung.Load() && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		if err != nil || s.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.values[gjson.GetBytes(body, "key.id").String()] = gjson.GetBytes(body, "after.n").String()
	}))
	t.Cleanup(s.Close)
	return s
}

func (s *sink) output() string {
	return fmt.Sprintf("output: {http_client: {url: %q, retries: 0, timeout: 1h}}", s.URL)
}

func (s *sink) value(id int) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.values[strconv.Itoa(id)]
}

func (s *sink) has(id int) func() bool { return func() bool { return s.value(id) != "" } }

type canal struct {
	*testcanal.Server
	log *testcanal.Log
}

func startCanal(t *testing.T) canal { return canal{testcanal.Start(t), testcanal.NewLog()} }

func (c canal) insert(id int) {
	table := testcanal.Table{Database: "shop", Name: "counters", Columns: []testcanal.Column{
		{Name: "id", Type: "int", Key: true}, {Name: "n", Type: "int"},
	}}
	c.log.TimeMS = time.Now().UnixMilli()
	c.Append(c.log.Begin(""), c.log.Insert(table, testcanal.Row{strconv.Itoa(id), "1"}), c.log.End(""))
}

func canalInput(address, fields string) string {
	return fmt.Sprintf("input: {canal_server: {addresses: [%q], destination: example, %s}}\n", address, fields)
}

package ops_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

const (
	adminToken = "token-of-the-test-7f3a"
	idleStream = "input: {http_server: {}}\noutput: {drop: {}}"
	everywhere = "0.0.0.0"
)

var openRoutes = []string{"/isalive", "/isready", "/status", "/metrics", "/ping", "/ready", "/first/ready"}

func streamsOn(t *testing.T, host, token string) node {
	p := testbinary.New(t, "")
	p.Env = []string{"SLUICE_ADMIN_TOKEN=" + token}
	p.WriteFile("first.yaml", idleStream)
	n := serve(t, p, host, "streams", "--set", "http.debug_endpoints=true", "first.yaml")
	n.awaitPostRoute("first")
	return n
}

// awaitPostRoute waits for a stream's input, which adds its route after the server is up.
func (n node) awaitPostRoute(stream string) {
	n.t.Helper()
	for _, prefix := range []string{"/", "/benthos/"} {
		n.Await("the route of "+stream, func() bool {
			code, _ := n.ask(http.MethodGet, prefix+stream+"/post", "")
			return code != http.StatusNotFound
		})
	}
}

func (n node) requireCode(want int, method, path, body string, headers ...string) {
	n.t.Helper()
	code, text := n.ask(method, path, body, headers...)
	require.Equal(n.t, want, code, "%s %s: %s", method, path, text)
}

func (n node) requireLocked(code int, headers ...string) {
	n.t.Helper()
	for _, prefix := range []string{"", "/benthos"} {
		for _, route := range [][3]string{
			{http.MethodPost, "/streams/second", idleStream},
			{http.MethodPost, "/streams", "{}"},
			{http.MethodDelete, "/streams/first"},
			{http.MethodGet, "/streams/first"},
			{http.MethodPost, "/resources/cache/c", "memory: {}"},
			{http.MethodPost, "/first/post", "a message"},
			{http.MethodGet, "/debug/config/json"},
		} {
			n.requireCode(code, route[0], prefix+route[1], route[2], headers...)
		}
	}
}

func TestBeyondLoopbackOnlyReportsAreOpen(t *testing.T) {
	t.Parallel()
	n := streamsOn(t, everywhere, "")
	n.requireLocked(http.StatusUnauthorized)
	n.requireLocked(http.StatusUnauthorized, "Authorization", "Bearer ")
	require.Contains(t, n.get("/streams"), "SLUICE_ADMIN_TOKEN")
	for _, path := range openRoutes {
		n.awaitRoute(path, http.StatusOK, "")
	}
}

func TestAnInputAtThePathOfAReportIsNotOpen(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "input: {http_server: {path: /orders/ready, ws_path: /ping}}\noutput: {drop: {}}")
	n := serve(t, p, everywhere, "run", testbinary.ConfigFile)
	n.awaitRoute("/orders/ready", http.StatusUnauthorized, "")
	n.awaitRoute("/ping", http.StatusUnauthorized, "")
	for _, path := range []string{"/version", "/endpoints", "/stats"} {
		n.requireCode(http.StatusOK, http.MethodGet, path, "")
	}
}

func TestTheAdminTokenOpensTheRest(t *testing.T) {
	t.Parallel()
	for _, host := range []string{everywhere, "127.0.0.1"} {
		n := streamsOn(t, host, adminToken+"\n")
		n.requireLocked(http.StatusUnauthorized)
		n.requireLocked(http.StatusUnauthorized, "Authorization", "Bearer another")
		n.requireCode(http.StatusOK, http.MethodPost, "/streams/second", idleStream, "Authorization", "Bearer "+adminToken)
		n.awaitPostRoute("second")
		n.requireCode(http.StatusOK, http.MethodPost, "/second/post", "a message", "Authorization", "bearer "+adminToken)
		n.Stop()
	}
}

func TestLoopbackNeedsNoTokenButRefusesOtherSites(t *testing.T) {
	t.Parallel()
	n := streamsOn(t, "127.0.0.1", "")
	n.requireCode(http.StatusForbidden, http.MethodPost, "/streams/second", idleStream, "Sec-Fetch-Site", "cross-site")
	n.requireCode(http.StatusOK, http.MethodPost, "/streams/second", idleStream)
}

func TestBasicAuthStandsInForTheToken(t *testing.T) {
	t.Parallel()
	// The hash is the SHA-256 of "test".
	p := testbinary.New(t, `http: {basic_auth: {enabled: true, username: oncall, password_hash: "n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg="}}`)
	n := serve(t, p, everywhere, "streams", "--observability", testbinary.ConfigFile)
	n.awaitRoute("/status", http.StatusUnauthorized, "")
	n.requireCode(http.StatusUnauthorized, http.MethodPost, "/streams/second", idleStream)
	p.Command("status", n.address).FailsWith("http.basic_auth")
	n.address = fmt.Sprintf("oncall:test@%s", n.address)
	n.requireCode(http.StatusOK, http.MethodPost, "/streams/second", idleStream)
	n.awaitRoute("/isready", http.StatusOK, "ok")
	p.Command("status", n.address).Succeeds()
}

func TestLoopbackRefusesAnotherHost(t *testing.T) {
	t.Parallel()
	const otherHost = "rebound.example:4195"
	n := streamsOn(t, "127.0.0.1", "")
	n.requireLocked(http.StatusForbidden, "Host", otherHost)
	n.requireLocked(http.StatusForbidden, "Host", "localhost.example")
	for _, path := range openRoutes {
		n.Await("an answer from "+path, func() bool {
			code, _ := n.ask(http.MethodGet, path, "", "Host", otherHost)
			return code == http.StatusOK
		})
	}
	for _, host := range []string{"localhost", "LOCALHOST:1", "127.0.0.2:80", "[::1]:4195"} {
		n.requireCode(http.StatusOK, http.MethodGet, "/streams/first", "", "Host", host)
	}
	streamsOn(t, "127.0.0.1", adminToken).requireCode(http.StatusOK, http.MethodGet, "/streams/first", "", "Host", otherHost, "Authorization", "Bearer "+adminToken)
}

func TestReplayOnLoopbackRefusesAnotherHost(t *testing.T) {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "orders"))
	require.NoError(t, err)
	t.Cleanup(broker.Close)
	n := run(t, testbinary.New(t, `
input: {kafka_consumer: {brokers: [%q], topics: [orders], group: g, replay: {enabled: true, allow_unauthenticated: true}}}
output: {drop: {}}`, broker.ListenAddrs()[0]))
	n.awaitRoute("/message/replay", http.StatusMethodNotAllowed, "")
	n.requireCode(http.StatusForbidden, http.MethodPost, "/message/replay", "{}", "Host", "rebound.example")
}

func TestRowDataNeedsTheTokenBeyondLoopback(t *testing.T) {
	t.Parallel()
	const rowValue = "row-4711"
	for _, host := range []string{everywhere, "127.0.0.1"} {
		source, stalled, sink := startCanal(t), startCanal(t), startSink(t)
		source.insert(4711)
		stalled.insert(4711)
		sink.down.Store(true)
		p := testbinary.New(t, "")
		p.Env = []string{"SLUICE_ADMIN_TOKEN=" + adminToken}
		p.WriteFile("a.yaml", canalInput(source.Addr, "")+`
pipeline:
  processors:
    - metric: {type: counter, name: rows, labels: {row: 'row-${! this.key.id }'}}
    - mapping: root = throw("row-" + this.key.id.string())
output: {drop: {}}`)
		p.WriteFile("b.yaml", canalInput(stalled.Addr, "stall_timeout: 100ms")+
			fmt.Sprintf("output: {http_client: {url: '%s/row-${! this.key.id }', retries: 0}}", sink.URL))
		// A stock output's failure to connect is shown by /ready.
		p.WriteFile("c.yaml", "input: {http_server: {}}\noutput: {socket: {network: unix, address: "+rowValue+"}}")
		n := serve(t, p, host, "streams", "a.yaml", "b.yaml", "c.yaml")

		for _, path := range []string{"/status", "/isready", "/isready?stream=a", "/isready?stream=b", "/c/ready", "/metrics", "/benthos/stats"} {
			n.Await("the row's value in "+path, func() bool {
				_, text := n.ask(http.MethodGet, path, "", "Authorization", "Bearer "+adminToken)
				return strings.Contains(text, rowValue)
			})
			for _, headers := range [][]string{{"Host", "probe.example"}, {"Host", "probe.example", "Authorization", "Bearer another"}} {
				code, text := n.ask(http.MethodGet, path, "", headers...)
				require.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, code, path)
				require.NotContains(t, text, rowValue, path)
			}
			require.Equal(t, host != everywhere, strings.Contains(n.get(path), rowValue), "%s on %s", path, host)
		}
		status := gjson.Parse(n.get("/status"))
		require.Equal(t, `["stopped","stalled"]`, status.Get("streams.#.state").Raw)
		require.Contains(t, status.Get("streams.1.reason").String(), "nothing has been acknowledged")
		require.EqualValues(t, 1, status.Get("streams.1.totals.read_messages").Int())
		require.Contains(t, n.get("/metrics"), "output_error{")
		p.Command("status", n.address).FailsWith(rowValue)
		p.Env = nil
		if host == everywhere {
			require.NotContains(t, p.Command("status", n.address).FailsWith("SLUICE_ADMIN_TOKEN").Log(), rowValue)
		}
		n.Kill()
	}
}

func TestAnotherExporterNeedsTheTokenBeyondLoopback(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, idleStream+"\nmetrics: {json_api: {}}")
	p.Env = []string{"SLUICE_ADMIN_TOKEN=" + adminToken}
	n := serve(t, p, everywhere, "run", testbinary.ConfigFile)
	n.requireCode(http.StatusUnauthorized, http.MethodGet, "/metrics", "")
	n.requireCode(http.StatusOK, http.MethodGet, "/metrics", "", "Authorization", "Bearer "+adminToken)
}

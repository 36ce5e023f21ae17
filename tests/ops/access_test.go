package ops_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testbinary"
)

const (
	adminToken = "token-of-the-test-7f3a"
	idleStream = "input: {http_server: {}}\noutput: {drop: {}}"
	everywhere = "0.0.0.0"
)

func streamsOn(t *testing.T, host, token string) node {
	p := testbinary.New(t, "")
	p.Env = []string{"SLUICE_ADMIN_TOKEN=" + token}
	writeFile(t, p, "first.yaml", idleStream)
	return serve(t, p, host, "streams", "--set", "http.debug_endpoints=true", "first.yaml")
}

func (n node) requireCode(want int, method, path, body string, headers ...string) {
	n.t.Helper()
	code, text := n.ask(method, path, body, headers...)
	require.Equal(n.t, want, code, "%s %s: %s", method, path, text)
}

func (n node) requireLocked(headers ...string) {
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
			n.requireCode(http.StatusUnauthorized, route[0], prefix+route[1], route[2], headers...)
		}
	}
}

func TestBeyondLoopbackOnlyReportsAreOpen(t *testing.T) {
	t.Parallel()
	n := streamsOn(t, everywhere, "")
	n.requireLocked()
	n.requireLocked("Authorization", "Bearer ")
	require.Contains(t, n.get("/streams"), "SLUICE_ADMIN_TOKEN")
	for _, path := range []string{"/isalive", "/isready", "/status", "/metrics", "/ping", "/ready", "/first/ready"} {
		n.awaitRoute(path, http.StatusOK, "")
	}
}

func TestTheAdminTokenOpensTheRest(t *testing.T) {
	t.Parallel()
	for _, host := range []string{everywhere, "127.0.0.1"} {
		n := streamsOn(t, host, adminToken+"\n")
		n.requireLocked()
		n.requireLocked("Authorization", "Bearer another")
		n.requireCode(http.StatusOK, http.MethodPost, "/streams/second", idleStream, "Authorization", "Bearer "+adminToken)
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

package ops_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Each secret here holds the marker, so that a piece of one is found too.
const marker = "Qz7"

func requireNoSecret(t *testing.T, what, text string) {
	t.Helper()
	require.NotEmpty(t, text, what)
	require.NotContains(t, text, marker, what)
}

// startParrot refuses each request, and repeats it.
func startParrot(t *testing.T) (address string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, r.URL.String()+" "+r.Header.Get("X-Api-Key"), http.StatusServiceUnavailable)
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestNoSecretInTheOutputOfARunningProcess(t *testing.T) {
	t.Parallel()
	source, parrot := startCanal(t), startParrot(t)
	source.RequireLogin("reader", "Qz7-canal")
	source.insert(1)
	stream := canalInput(source.Addr, "user: reader, password: Qz7-canal, stall_timeout: 100ms") + `
output:
  http_client:
    url: http://writer:Qz7@` + parrot + `/write?token=Qz7-query
    headers: {X-Api-Key: "${SINK_TOKEN}"}
    retries: 0`
	p := testbinary.New(t, "logger: {level: trace, format: json, file: {path: %s}}\nhttp: {debug_endpoints: true}", logFile)
	p.Env = []string{"SINK_TOKEN=Qz7-header", "SLUICE_ADMIN_TOKEN=Qz7-admin"}
	p.WriteFile("shop.yaml", stream)
	n := serve(t, p, "127.0.0.1", "streams", "--observability", testbinary.ConfigFile, "shop.yaml")
	n.awaitRoute("/isready", http.StatusServiceUnavailable, "503")

	for _, path := range []string{"/isready", "/status", "/metrics", "/ready", "/shop/ready", "/streams/shop", "/debug/config/json", "/debug/config/yaml"} {
		code, text := n.ask(http.MethodGet, path, "", "Authorization", "Bearer Qz7-admin")
		require.Contains(t, []int{http.StatusOK, http.StatusServiceUnavailable}, code, path)
		requireNoSecret(t, path, text)
	}
	_, refusal := n.ask(http.MethodPost, "/streams/bad", `{"output": {"http_client": {"url": "http://u:Qz7/x@`+parrot+`", "nonsense": 1}}}`, "Authorization", "Bearer Qz7-admin")
	requireNoSecret(t, "a refused stream", refusal)
	requireNoSecret(t, "status", p.Command("status", n.address).FailsWith("stalled").Log())
	requireNoSecret(t, "echo", p.Command("echo", "shop.yaml").Succeeds().Log())
	n.Kill()
	log, err := os.ReadFile(filepath.Join(p.Dir, logFile))
	require.NoError(t, err)
	require.Contains(t, string(log), parrot)
	requireNoSecret(t, "the log", string(log)+n.Log())
}

func TestNoSecretInTheErrorsOfABadConfig(t *testing.T) {
	t.Parallel()
	db, cache := sharedShop(t), testserver.StartRedis(t, "requirepass another")
	addresses := strings.NewReplacer("DB", db.Addr, "REDIS", cache.Addr, "WEB", startParrot(t))
	const anyOutput, anyInput = "\noutput: {drop: {}}", "input: {generate: {count: 1, mapping: root = 1}}\n"
	for name, config := range map[string]string{
		"a wrong password":        `input: {mysql_binlog: {dsn: "cdc:Qz7@tcp(DB)/"}}` + anyOutput,
		"a DSN with no slash":     `input: {mysql_binlog: {dsn: "cdc:Qz7@tcp(DB)"}}` + anyOutput,
		"a slash in the password": `input: {mysql_binlog: {dsn: "cdc:Qz7/Qz7@tcp(DB)"}}` + anyOutput,
		"a DSN with no bracket":   `input: {mysql_binlog: {dsn: "cdc:Qz7@tcp(DB/"}}` + anyOutput,
		"a password that is YAML": "input:\n  canal_server:\n    addresses: [WEB]\n    destination: a\n    password: *Qz7-alias" + anyOutput,
		"a misplaced variable":    "input:\n  canal_server:\n    addresses: [WEB]\n    destination: a\n    stop_at_end: ${CANAL_PASSWORD}" + anyOutput,
		"a bad Redis URL":         anyInput + `output: {redis_writer: {url: "redis://:Qz7#Qz7@REDIS", key: k}}`,
		"a bad PostgreSQL URL":    anyInput + `output: {sql_writer: {dsn: "postgres://u:Qz7/Qz7@WEB/db"}}`,
		"a bad target URL":        anyInput + `output: {sql_writer: {dsn: "mysql://u:Qz7#Qz7@WEB/"}}`,
		"a bad search URL":        anyInput + `output: {search_writer: {url: "http://u:Qz7/Qz7@WEB", index: i}}`,
		"a bad stock URL":         anyInput + `output: {websocket: {url: "ws://u:Qz7/ Qz7@WEB"}}`,
		"a bad escape in a URL":   anyInput + `output: {websocket: {url: "ws://u:%Qz7@WEB"}}`,
		"a wrong Redis password":  db.input(inRedis) + anyOutput + redisCache(":Qz7@REDIS", ""),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := testbinary.New(t, "%s\nlogger: {level: trace}", addresses.Replace(config))
			p.Env = []string{"CANAL_PASSWORD=*Qz7-variable"}
			requireNoSecret(t, "run", p.Start().FailsWith().Log())
			requireNoSecret(t, "doctor", p.Command("doctor", testbinary.ConfigFile).FailsWith().Log())
			for _, command := range []string{"lint", "echo"} {
				process := p.Command(command, testbinary.ConfigFile)
				process.Wait()
				require.NotContains(t, process.Log(), marker, command)
			}
		})
	}
}

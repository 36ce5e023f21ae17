package ops_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func repositoryFile(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(testbinary.Root(), path))
	require.NoError(t, err)
	return string(text)
}

func TestEachAlertIsTestedAndInTheRunbook(t *testing.T) {
	t.Parallel()
	alerts := regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(repositoryFile(t, "deploy/alerts.yaml"), -1)
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		require.Contains(t, repositoryFile(t, "docs/runbook.md"), "\n## "+alert[1]+"\n")
		require.Contains(t, repositoryFile(t, "deploy/alerts_test.yaml"), "- alertname: "+alert[1]+"\n")
	}
	out, err := exec.Command(testserver.Program(t, "promtool"), "test", "rules", filepath.Join(testbinary.Root(), "deploy/alerts_test.yaml")).CombinedOutput()
	require.NoError(t, err, string(out))
}

func startPrometheus(t *testing.T, target node) node {
	dir := t.TempDir()
	config := filepath.Join(dir, "prometheus.yaml")
	require.NoError(t, os.WriteFile(config, fmt.Appendf(nil,
		"scrape_configs: [{job_name: sluice, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target.address), 0o600))
	api := node{t: t, address: fmt.Sprintf("127.0.0.1:%d", testserver.FreePort(t))}
	server := testserver.Process{
		Path: testserver.Program(t, "prometheus"), LogPath: filepath.Join(dir, "log"),
		Args: []string{"--config.file", config, "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", api.address},
		Probe: func() error {
			if text := api.get("/-/ready"); !strings.Contains(text, "Ready") {
				return fmt.Errorf("not ready: %s", text)
			}
			return nil
		},
	}
	t.Cleanup(server.Kill)
	server.Start(t)
	return api
}

func TestEachQueryFindsDataInPrometheus(t *testing.T) {
	t.Parallel()
	db := newShop(t, testserver.StartMySQL(t, testserver.MariaDB, "--binlog-expire-logs-seconds=864000"))
	db.insert(1)
	p := testbinary.New(t, "%s", db.input("start_from: snapshot")+"pipeline: {processors: [{change_format: {format: debezium}}]}\noutput: {drop: {}}")
	n := run(t, p).awaitState("running")
	db.Exec(t, db.name, "ALTER TABLE counters ADD note INT") // Debezium's format skips it
	prometheus := startPrometheus(t, n)

	var queries []string
	variables := strings.NewReplacer("$job", "sluice", "$__rate_interval", "5m")
	for _, query := range gjson.Get(repositoryFile(t, "deploy/dashboard.json"), "panels.#.targets.#.expr|@flatten").Array() {
		queries = append(queries, variables.Replace(query.String()))
	}
	require.Greater(t, len(queries), 10)
	queries = append(queries, regexp.MustCompile(`\b(sluice|process)_\w+`).FindAllString(repositoryFile(t, "deploy/alerts.yaml"), -1)...)
	next := 2
	for _, query := range queries {
		n.Await("data for "+query, func() bool {
			value := gjson.Get(prometheus.get("/api/v1/query?query="+url.QueryEscape(query)), "data.result.0.value.1")
			if value.String() == "NaN" { // a quantile needs writes between two scrapes
				db.Exec(t, db.name, fmt.Sprintf("INSERT INTO counters (id) VALUES (%d)", next))
				next++
			}
			return value.Exists() && value.String() != "NaN"
		})
	}

	require.InDelta(t, 864000, n.metric("sluice_purge_in_seconds"), 600)
	status := p.Command("status", n.address).Succeeds().Stdout()
	require.Regexp(t, `position +binlog\.\d+:\d+`, status)
	require.Regexp(t, `\[#+\] 100% `+db.name+`.counters`, status)
}

package ops_test

import (
	"net"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func requireOnlyConfig(t *testing.T, p *testbinary.Pipeline) {
	t.Helper()
	files, err := os.ReadDir(p.Dir)
	require.NoError(t, err)
	require.Len(t, files, 1, "the doctor made a file")
}

func TestThePrintedFixesCureAServerWithThreeFaults(t *testing.T) {
	t.Parallel()
	for flavor, flags := range map[testserver.Flavor][]string{
		testserver.MySQL84: {"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}, testserver.MariaDB: nil,
	} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			db := newShop(t, testserver.StartMySQL(t, flavor, append(flags, "--binlog-expire-logs-seconds=600")...))
			db.Exec(t, "", "SET GLOBAL binlog_format = 'STATEMENT'", "SET GLOBAL binlog_row_image = 'MINIMAL'",
				"REVOKE REPLICATION SLAVE, REPLICATION CLIENT ON *.* FROM "+testserver.ReaderUser)
			p := testbinary.New(t, "%soutput: {file: {path: out/changes.jsonl}}", db.input(""))
			before := db.Position(t)

			report := p.Command("doctor", testbinary.ConfigFile).FailsWith("3 faults, 2 warnings", "binlog_format is STATEMENT", "MINIMAL").Stdout()
			require.Equal(t, before, db.Position(t))
			requireOnlyConfig(t, p)
			p.Start().FailsWith("binlog_format is STATEMENT", "GRANT REPLICATION SLAVE")

			for _, fix := range regexp.MustCompile(`fix: ([^;\n]+);`).FindAllStringSubmatch(report, -1) {
				db.Exec(t, "", fix[1])
			}
			require.Contains(t, p.Command("doctor", testbinary.ConfigFile).Succeeds().Log(), "0 faults, 0 warnings")
		})
	}
}

func TestTheDoctorFindsTheFaultsOfEveryComponentInOneRun(t *testing.T) {
	t.Parallel()
	db, cache := sharedShop(t), testserver.StartRedis(t, "maxmemory-policy allkeys-lru")
	locked, sink := testserver.StartRedis(t, "requirepass another"), startSink(t)
	// The near end of a connection is a port that refuses, and that nobody else can take.
	conn, err := net.Dial("tcp", sink.Listener.Addr().String())
	require.NoError(t, err)
	defer conn.Close()
	gone := conn.LocalAddr().String()
	p := testbinary.New(t, `
input:
  mysql_binlog: {dsn: %q, tables: [no_such.table], checkpoint: {cache: positions}}
pipeline:
  processors:
    - http: {url: %q}
    - dedupe: {cache: positions, key: x}
    - grok: {expressions: ["%%{NO_SUCH_PATTERN:x}"]}
output:
  broker:
    pattern: fan_out_sequential_fail_fast
    outputs:
      - http_client: {url: %q}
      - file: {path: config.yaml/out}
      - resource: copy
      - stdout: {}
output_resources:
  - {label: copy, redis_writer: {url: %q, key: k}}
%s`, db.DSN(), "http://"+gone, sink.URL, locked.URL(), redisCache(cache.Addr, ""))

	p.Command("doctor", testbinary.ConfigFile).FailsWith("6 faults, 1 warning")
	report := p.Command("doctor", testbinary.ConfigFile, "--json").FailsWith().Stdout()
	for path, text := range map[string]string{
		"input":                   "no_such.table matches no table",
		"pipeline.processors.0":   "start the server at " + gone,
		"pipeline.processors.2":   "NO_SUCH_PATTERN",
		"output.broker.outputs.0": "[]",
		"output.broker.outputs.1": "not a directory",
		"output_resources":        "password",
		"cache_resources":         "allkeys-lru",
		"ordered delivery":        "dedupe",
	} {
		require.Contains(t, gjson.Get(report, `#(path=="`+path+`").problems`).Raw, text)
	}
	require.False(t, gjson.Get(report, `#(name=="stdout").checked`).Bool())
	require.Zero(t, cache.Client.DBSize(t.Context()).Val())
	requireOnlyConfig(t, p)
}

func TestTheDoctorLeavesARunningStreamAlone(t *testing.T) {
	t.Parallel()
	db, sink := sharedShop(t), startSink(t)
	p := testbinary.New(t, "")
	p.WriteFile("shop.yaml", db.input("")+sink.output())
	n := serve(t, p, "127.0.0.1", "streams", "shop.yaml").awaitState("running")
	require.Contains(t, p.Command("doctor", "--stream", "shop.yaml").Succeeds().Stdout(), "ok    output (http_client)")
	db.insert(1)
	n.Await("the row", sink.has(1))
	n.Stop()

	p.WriteFile("sluice-state/shop.mysql_binlog/position.json", "{")
	p.Command("doctor", "--stream", "shop.yaml").FailsWith("is damaged", "1 fault,")
}

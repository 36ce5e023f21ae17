package pipelines_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const slower = "Delivery is slower than it could be"

// churn inserts and updates 300 rows, and deletes every third.
func churn(t *testing.T) *history {
	h := newHistory(t)
	h.Exec(t, h.database,
		"INSERT INTO users (id, n) WITH RECURSIVE ids (id) AS (SELECT 1 UNION SELECT id + 1 FROM ids WHERE id < 300) SELECT id, 0 FROM ids",
		"UPDATE users SET n = 1", "DELETE FROM users WHERE id % 3 = 0", "INSERT INTO users (id, n) VALUES (3, 2)", "UPDATE users SET n = 2")
	return h
}

func (h *history) rows(t *testing.T) map[string]string {
	rows := map[string]string{}
	for _, row := range h.Query(t, "SELECT id, n FROM "+h.database+".users") {
		rows[row[0]] = row[1]
	}
	return rows
}

func TestProcessorsThatShareAStoreWriteInSourceOrder(t *testing.T) {
	t.Parallel()
	const (
		set    = "{cache: {resource: copy, operator: set, key: '${! this.key.id }', value: '${! this.after.n }'}}"
		remove = "{cache: {resource: copy, operator: delete, key: '${! this.key.id }'}}"
	)
	only := func(condition, step string) string {
		return fmt.Sprintf("{branch: {request_map: 'root = if %s { this } else { deleted() }', processors: [%s]}}", condition, step)
	}
	h := churn(t)
	for name, c := range map[string]struct{ processors, named string }{
		"switch":   {`{switch: [{check: '@op == "delete"', processors: [` + remove + "]}, {processors: [" + set + "]}]}", "(switch)"},
		"group_by": {`{group_by: [{check: '@op == "delete"', processors: [` + remove + "]}, {check: 'true', processors: [" + set + "]}]}", "(group_by)"},
		"branches": {only(`@op != "delete"`, set) + "," + only(`@op == "delete"`, remove), "(cache) and"},
		"rules":    {"{change_filter: {rules: [{ops: [delete], processors: [" + remove + "]}, {ops: [insert, update], processors: [" + set + "]}]}}", ""},
		// A file cache fails to delete what is gone, as when a delete is sent again.
		"twice": {`{switch: [{check: '@op == "delete"', processors: [` + remove + "," + remove + "]}, {processors: [" + set + "]}]}", "(switch)"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := pipeline(t, "%spipeline: {processors: [%s]}\noutput: {drop: {}}\ncache_resources: [{label: copy, file: {directory: copy}}]", h.input(""), c.processors)
			require.NoError(t, os.Mkdir(filepath.Join(p.Dir, "copy"), 0o750))
			log := p.Start().Succeeds().Log()

			got := map[string]string{}
			files, _ := filepath.Glob(filepath.Join(p.Dir, "copy", "*"))
			for _, file := range files {
				value, _ := os.ReadFile(file)
				got[filepath.Base(file)] = string(value)
			}
			require.Equal(t, h.rows(t), got)
			require.Equal(t, min(len(c.named), 1), strings.Count(log, slower), log)
			require.Contains(t, log, c.named)
			require.Contains(t, p.Command("doctor", testbinary.ConfigFile).Succeeds().Stdout(), c.named)
		})
	}
}

func TestPiecesOfABatchReachRedisInOrder(t *testing.T) {
	t.Parallel()
	h, cache := churn(t), testserver.StartRedis(t)
	h.Exec(t, h.database, "TRUNCATE users", "INSERT INTO users (id, n) VALUES (1, 5), (2, 5)", "UPDATE users SET n = 6", "TRUNCATE users",
		"INSERT INTO users (id, n) VALUES (2, 7), (4, 7)", "UPDATE users SET n = 8")
	for i, cut := range []string{"{split: {size: 3}}", "{group_by_value: {value: '${! @key }'}}"} {
		pipeline(t, "input: {%s, processors: [%s]}\npipeline: {threads: 8, processors: [{mapping: root = this}]}\n"+
			"output: {redis_writer: {url: %q, mode: set, key: 'k%d:${! this.key.id }', on_truncate: clear}}",
			h.source("stop_at_end: true"), cut, cache.URL(), i).Start().Succeeds()
		got, prefix := map[string]string{}, fmt.Sprintf("k%d:", i)
		for _, key := range cache.Client.Keys(t.Context(), prefix+"*").Val() {
			got[key[len(prefix):]] = gjson.Get(cache.Client.Get(t.Context(), key).Val(), "n").Raw
		}
		require.Equal(t, h.rows(t), got, cut)
	}
}

func TestOutputsThatShareASinkWriteInSourceOrder(t *testing.T) {
	t.Parallel()
	h, sink := newHistory(t).write(t, 1, 200, 0), startServer(t, takeAll)
	alias := strings.Replace(sink.client("/rows"), "127.0.0.1", "localhost", 1)
	log := pipeline(t, `%soutput: {switch: {cases: [{check: '@table == "users" && op == "delete"', output: {http_client: %s}}, {output: {http_client: %s}}]}}`,
		h.input(""), sink.client("/rows"), alias).Start().Succeeds().Log()
	require.Equal(t, h.changes, parseChanges(sink.lines("/rows")))
	require.Equal(t, 1, strings.Count(log, slower), log)
}

func TestPluginsGetADeliveryThatIsRightAndAreNamedOnce(t *testing.T) {
	t.Parallel()
	h, sink := newHistory(t).write(t, 1, 200, 0), startServer(t, takeAll)
	p := pipeline(t, "%spipeline: {processors: [{backwards: {}}]}\noutput: {racing_post: {url: %q}}", h.input(""), sink.URL+"/rows")
	report, log := p.Command("doctor", testbinary.ConfigFile).Succeeds().Stdout(), p.Start().Succeeds().Log()
	require.Equal(t, h.changes, parseChanges(sink.lines("/rows")))
	for _, name := range []string{"pipeline.processors.0 (backwards) is not known", "output (racing_post) is not known"} {
		require.Equal(t, 1, strings.Count(log, name), log)
		require.Equal(t, 1, strings.Count(report, name), report)
	}
}

func TestAFanOutDoesNotShowOneOutputWhatAnotherDid(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 20, 0)
	p := pipeline(t, `%soutput: {broker: {pattern: fan_out_sequential_fail_fast, outputs: [
  {file: {path: zipped}, processors: [{compress: {algorithm: gzip}}]}, {stdout: {}}]}}`, h.input(""))
	require.Equal(t, h.changes, parseChanges(p.Start().Succeeds().Lines()))
}

func TestBatchingWhoseProcessorsDropABatchGoesOn(t *testing.T) {
	t.Parallel()
	h, sink := newHistory(t), startServer(t, takeAll)
	p := pipeline(t, `input: {%s}
output: {http_client: {url: %q, batching: {count: 100, period: 100ms, processors: [{mapping: 'root = if @op == "delete" { deleted() }'}]}}}
`, h.source(""), sink.URL+"/rows")
	process, position := p.Start(), filepath.Join(p.Dir, "sluice-state/mysql_binlog/position.json")
	for i, statement := range []string{"INSERT INTO users (id, n) VALUES (1, 1)", "DELETE FROM users", "INSERT INTO users (id, n) VALUES (1, 2)"} {
		before, _ := os.ReadFile(position)
		h.Exec(t, h.database, statement)
		process.Await(fmt.Sprint("change ", i), func() bool {
			now, _ := os.ReadFile(position)
			return len(sink.lines("/rows")) == i/2+1 && string(now) != string(before)
		})
	}
	require.Equal(t, []change{{id: 1, n: 1}, {id: 1, n: 2}}, parseChanges(sink.lines("/rows")))
}

func TestABatchPolicyStillGathersChanges(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 100, 0)
	sink := startServer(t, takeAll)
	pipeline(t, "%soutput: {http_client: {url: %q, batching: {count: 100, period: 1h, processors: [{archive: {format: lines}}]}}}",
		h.input(""), sink.URL+"/rows").Start().Succeeds()
	require.Equal(t, h.changes, parseChanges(sink.lines("/rows")))
	require.Equal(t, 1, sink.count())
}

func TestABatchEndsWhereATableChanges(t *testing.T) {
	t.Parallel()
	h := newHistory(t)
	const config = `%spipeline: {processors: [{change_filter: {rules: [{ops: [insert], where: 'this.%s == "live"'}]}}]}` + "\noutput: {stdout: {}}"
	p := pipeline(t, config, h.input(""), "email")
	batches := pipeline(t, "%soutput: {stdout: {}, processors: [{archive: {format: json_array}}]}", h.input(""))
	p.Start().Succeeds()
	batches.Start().Succeeds()
	h.Exec(t, h.database, "INSERT INTO users (id, n, email) VALUES (1, 1, 'live')", "ALTER TABLE users RENAME COLUMN email TO state",
		"INSERT INTO users (id, n, state) VALUES (2, 2, 'live')")

	require.Equal(t, []change{{id: 1, n: 1}}, parseChanges(p.Start().FailsWith("email").Lines()))
	p.Configure(config, h.input(""), "state")
	require.Equal(t, []change{{id: 2, n: 2}}, parseChanges(p.Start().Succeeds().Lines()))
	require.Len(t, batches.Start().Succeeds().Lines(), 3)
}

func TestJQLeavesTheOtherBranchesOfAFanOutAlone(t *testing.T) {
	t.Parallel()
	h := newHistory(t).write(t, 1, 20, 0)
	lines := pipeline(t, `%spipeline: {processors: [{mapping: root = this}]}
output: {broker: {pattern: fan_out_sequential, outputs: [{drop: {}, processors: [{jq: {query: .}}, {mutation: root.key.id = 0}]}, {stdout: {}}]}}`,
		h.input("")).Start().Succeeds().Lines()
	require.Equal(t, h.changes, parseChanges(lines))
}

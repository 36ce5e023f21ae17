package binlog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestEventWithOnlyADSN(t *testing.T) {
	onSetups(t, []setup{mysqlOffsets, mariaDB}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE orders (id INT PRIMARY KEY, total DECIMAL(8,2))")
		d.Configure("input: {mysql_binlog: {dsn: %q}}", d.dsn)
		logged := d.server.Position(t)
		process := d.Start().AwaitReady()
		require.Equal(t, logged, d.server.Position(t), "nothing is written to the source")
		d.exec("SET timestamp = 1718000014", "INSERT INTO orders VALUES (7, 10.5)", "UPDATE orders SET total = 12", "DELETE FROM orders")
		lines := process.AwaitLines(3)
		for i, images := range []string{
			`insert","database":"%s","table":"orders","key":{"id":7},"before":null,"after":{"id":7,"total":"10.50"}`,
			`update","database":"%s","table":"orders","key":{"id":7},"before":{"id":7,"total":"10.50"},"after":{"id":7,"total":"12.00"}`,
			`delete","database":"%s","table":"orders","key":{"id":7},"before":{"id":7,"total":"12.00"},"after":null`,
		} {
			position := gjson.Get(lines[i], "position").Str
			require.Equal(t, fmt.Sprintf(`{"op":"`+images+`,"ts_ms":1718000014000,"position":%q}`, d.name, position), lines[i])
			parts := strings.Split(position, ":")
			require.Contains(t, d.server.Query(t, fmt.Sprintf("SHOW BINLOG EVENTS IN '%s' FROM %s LIMIT 1", parts[0], parts[1]))[0][2], "_rows")
		}
	})
}

func TestKillsAndARestartLoseNothing(t *testing.T) {
	onSetups(t, allSetups, func(t *testing.T, s setup) {
		d, sink, r := newDatabase(t, s.start(t), workloadTable), newSink(t), seeded(2)
		sink.failEvery = 100
		d.configure("", sink.output(""))
		d.Start().AwaitReady().Kill() // before the first row
		stop := d.startWorkload(3, 10*time.Millisecond, nil)
		for round := range 4 {
			process := d.Start()
			sink.awaitMore(process, 5+r.IntN(40))
			if round == 2 {
				d.server.Stop()
				d.server.Start(t)
				sink.awaitMore(process, 20)
			}
			process.Kill()
		}
		stop()
		// The default pause of a second for each failure would only make this slow.
		d.configure("", sink.output("retry_period: 1ms")).catchUp().Succeeds()
		sink.requireEqual(d, "t")
	})
}

func TestInterruptedInsideATransaction(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, server *testserver.MySQL) {
		const rows = 1500
		d, sink := newDatabase(t, server, workloadTable).mark(), newSink(t)
		d.exec("BEGIN", fill("t (id, n, note)", "n, 0, REPEAT('x', 3000)", rows), "UPDATE t SET id = -id", "COMMIT")
		d.configure("max_batch_count: 70", sink.output(""))
		for range 3 {
			process := d.Start()
			sink.awaitMore(process, 700)
			process.Stop()
		}
		require.Less(t, sink.count(), 3*rows)
		require.Contains(t, d.checkpoint("show").Succeeds().Stdout(), "partly_delivered_transaction")
		require.Equal(t, sink.count(), sink.distinct(), "SIGTERM repeats nothing")
		process := d.Start()
		sink.awaitMore(process, 100)
		process.Kill()
		d.catchUp().Succeeds()
		require.Equal(t, 3*rows, sink.distinct())
		sink.requireEqual(d, "t")
	})
}

func TestAMappingThatFailsOnOneRow(t *testing.T) {
	t.Parallel()
	const mapping = `pipeline: {processors: [{mapping: 'root = if this.after.id == 60 { throw("no sixty") } else { this.after.id }'}]}`
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), "CREATE TABLE t (id INT PRIMARY KEY)").mark()
	d.exec(fill("t", "n", 100))
	before := d.configure("", mapping).Start().FailsWith("no sixty", ":59").Lines()
	require.Len(t, before, 59)
	after := d.configure("dead_letter: {file: {path: dead.jsonl}}", mapping).catchUp().Succeeds().Lines()
	require.Equal(t, []string{"59", "61", "100"}, []string{before[58], after[0], after[39]})
	dead, err := os.ReadFile(filepath.Join(d.Dir, "dead.jsonl"))
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(dead), "no sixty"))
}

func TestAValueWithNoJSONIsAReject(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY, s CHAR(1) CHARSET cp1251)").mark()
	d.exec("INSERT INTO t VALUES (1, 'a'), (2, X'98'), (3, 'c')", "UPDATE t SET id = id + 10")
	require.Len(t, d.Start().FailsWith("column s of", "no exact JSON").Lines(), 1)
	require.Len(t, d.configure("on_reject: skip").changes(), 5)
	require.Len(t, d.configure("on_reject: skip, start_from: snapshot, checkpoint: {path: other}").changes(), 2)
}

func TestBrokenConnections(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, server *testserver.MySQL) {
		d, proxy := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)"), testserver.StartProxy(t, server.Addr)
		d.dsn = testserver.ReaderDSN(proxy.Addr)
		process := d.configure("timeout: 1s").Start().AwaitReady()
		for i, breakIt := range []func(){proxy.Silence, proxy.Cut} {
			breakIt()
			d.exec(fmt.Sprintf("INSERT INTO t VALUES (%d)", i))
			process.AwaitLines(i + 1)
		}
		require.Equal(t, []string{`insert {"id":0}`, `insert {"id":1}`}, brief(t, process.Stop().Lines()))
		require.Contains(t, process.Log(), "silent for 1s")
	})
}

func TestAQuietTableKeepsItsCheckpointMoving(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE quiet (id INT)", "CREATE TABLE busy (id INT)")
		process := d.configure("exclude_tables: ['*.busy'], tables: [" + d.name + ".*]").Start().AwaitReady()
		d.exec("INSERT INTO busy VALUES (1)")
		_, offset, _ := strings.Cut(server.Position(t), ":")
		process.Await("a later offset", func() bool { return gjson.Get(d.stored(), "state.offset").Int() >= gjson.Parse(offset).Int() })
		require.Empty(t, process.Stop().Lines())
	})
}

func TestVersionsNeverFall(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY)")
	start := d.server.Position(t)
	d.exec("INSERT INTO t VALUES (1), (2)")
	d.configure("start_from: '"+start+"'", "pipeline: {processors: [{mapping: root = @version}]}")
	var last int64
	for _, between := range []func(){
		func() {},
		func() { d.checkpoint("set", start).Succeeds() },
		func() { d.Command("snapshot", testbinary.ConfigFile, d.name+".t").Succeeds() },
		func() { require.NoError(t, os.RemoveAll(filepath.Dir(d.positionFile()))) },
	} {
		between()
		lines := d.catchUp().Succeeds().Lines()
		require.Len(t, lines, 2)
		for _, line := range lines {
			require.Greater(t, gjson.Parse(line).Int(), last)
			last = gjson.Parse(line).Int()
		}
		require.Greater(t, gjson.Get(d.stored(), "state.version_ceiling").Int(), last)
	}
}

package binlog_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// rdsDefaults shows neither GTIDs nor performance_schema.
var rdsDefaults = setup{"rds-defaults", testserver.MySQL80, []string{"--gtid-mode=OFF_PERMISSIVE", "--performance-schema=OFF"}}

func TestSnapshotUnderLoad(t *testing.T) {
	minimal := setup{"minimal-images", testserver.MySQL84, append([]string{"--binlog-row-image=MINIMAL"}, gtidFlags...)}
	onSetups(t, append(allSetups, minimal, rdsDefaults, mysql57), func(t *testing.T, s setup) {
		d, sink := newDatabase(t, s.start(t), workloadTable, fill("t", "n, 0, 'old'", workloadKeys)), newSink(t)
		d.configure("start_from: snapshot, snapshot: {max_chunk_rows: 40, max_rows_per_second: 1000}", sink.batchOutput())
		alters := 0
		stop := d.startWorkload(7, time.Millisecond, func(*rand.Rand) string {
			alters++
			if alters == 5 {
				return "ALTER TABLE " + d.name + ".t ADD extra INT FIRST"
			}
			return "DO 1"
		})
		stopOther := d.startWorkload(8, time.Millisecond, nil)
		snapshotRows := func() int {
			return len(slices.DeleteFunc(slices.Clone(sink.received()), func(e event) bool { return e.Op != "snapshot" }))
		}
		for range 2 {
			process, enough := d.Start(), snapshotRows()+600
			process.Await("more rows", func() bool { return snapshotRows() >= enough })
			process.Kill()
			// On a busy machine the kill can come after the last row. This sink cannot repeat
			// a move of a partial row, unless a snapshot is under way to read that row again.
			if !gjson.Get(d.stored(), "state.snapshot").Exists() {
				d.Command("snapshot", testbinary.ConfigFile, d.name+".t").Succeeds()
			}
		}
		d.catchUp().Succeeds()
		stop()
		stopOther()
		d.catchUp().Succeeds()
		sink.requireEqual(d, "t")

		// A snapshot row says what the stream last said of its key, unless a kill
		// has made the stream start over from earlier.
		last, seen := map[string]event{}, map[string]bool{}
		for _, e := range sink.received() {
			previous, known := last[string(e.Key)]
			if e.Op != "snapshot" {
				last[string(e.Key)] = e
				if seen[e.Op+e.Position] {
					clear(last)
					clear(seen)
				}
				seen[e.Op+e.Position] = true
			} else if known && !previous.Partial && positionOf(e).Compare(positionOf(previous)) > 0 {
				require.NotEqual(t, "delete", previous.Op, "a deleted row returned: %s", e.Key)
				require.Equal(t, gjson.GetBytes(previous.After, "n").Raw, gjson.GetBytes(e.After, "n").Raw)
			}
		}
	})
}

// TestSnapshotWaitsForALoggedCommit holds a commit between the binlog and the
// table, as semi-synchronous replication does when no replica answers.
func TestSnapshotWaitsForALoggedCommit(t *testing.T) {
	onSetups(t, append(allSetups, rdsDefaults, mysql57), func(t *testing.T, s setup) {
		const hold = "SET GLOBAL rpl_semi_sync_master_timeout = 3000, GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_enabled = ON"
		var flags []string
		if s.flavor != testserver.MariaDB {
			flags = []string{"--plugin-load-add=semisync_master.so"}
		}
		server := s.start(t, flags...)
		const update = "UPDATE t SET id = id + 10, n = 1 WHERE id = 2"
		commits := []string{update, "XA COMMIT 'x'", "/* by a transaction manager */ XA COMMIT 'x'"}
		if s.name == mysqlGTID.name { // it starts before the held commit, and that of an XA prepared earlier is a stop
			commits = commits[:1]
		}
		for _, commit := range commits {
			d := newDatabase(t, server, workloadTable, fill("t", "n, 0, 'old'", 3))
			writer := server.Session(t, d.name)
			if commit != update {
				writer.Exec(t, "XA START 'x'", update, "XA END 'x'", "XA PREPARE 'x'")
			}
			if strings.HasPrefix(commit, "/*") && s.flavor == testserver.MySQL84 { // which lets any connection commit
				writer = server.Session(t, d.name)
			}
			d.exec(hold)
			before := server.Position(t)
			committed := make(chan error)
			go func() {
				_, err := writer.ExecContext(t.Context(), commit)
				committed <- err
			}()
			require.Eventually(t, func() bool { return server.Position(t) != before }, testbinary.Patience, time.Millisecond)
			require.Equal(t, "0", server.Query(t, "SELECT SUM(n) FROM "+d.name+".t")[0][0], "logged, and not visible")
			sink := newSink(t)
			d.configure("start_from: snapshot", sink.batchOutput()).catchUp().Succeeds()
			require.NoError(t, <-committed)
			d.exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
			sink.requireEqual(d, "t")
		}
	})
}

// MySQL 8 shows a connection's XA transaction as active until its next transaction.
func TestSnapshotWaitsForNoIdleConnectionThatHasRunXA(t *testing.T) {
	onSetups(t, append(allSetups, rdsDefaults), func(t *testing.T, s setup) {
		d, sink := newDatabase(t, s.start(t), workloadTable, fill("t", "n, 0, 'old'", 3), "CREATE TABLE other (a INT)"), newSink(t)
		for i, end := range []string{"XA COMMIT 'x0'", "XA ROLLBACK 'x1'", "DO 'it stays prepared'"} {
			name := fmt.Sprintf(" 'x%d'", i)
			d.server.Session(t, d.name).Exec(t, "XA START"+name, "INSERT INTO other VALUES (1)", "XA END"+name, "XA PREPARE"+name, end)
		}
		d.configure("start_from: snapshot, tables: ["+d.name+".t]", sink.batchOutput()).catchUp().Succeeds()
		sink.requireEqual(d, "t")
	})
}

func TestSnapshotKeys(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		const rows = 60
		const words = "CONCAT(ELT(1+n%6, 'a', 'B', 'ä', 'Z', 'o''; --', 'x\\\\'), n)"
		tables := [][2]string{
			{"a INT, b VARCHAR(20), PRIMARY KEY (b, a)", "n, ELT(1+n%3, 'x', 'Y', '')"},
			{"a INT, b INT, PRIMARY KEY (a DESC, b)", "n%7, n"},
			{"a BIGINT UNSIGNED PRIMARY KEY", "18446744073709551615 - n"},
			{"a VARCHAR(20) COLLATE utf8mb4_swedish_ci PRIMARY KEY", words},
			{"a VARCHAR(20) COLLATE latin1_german2_ci PRIMARY KEY", words},
			{"a CHAR(20) CHARSET utf16 PRIMARY KEY", words},
			{"a VARCHAR(20) CHARSET gbk PRIMARY KEY", "CONCAT(ELT(1+n%3, '中', '啊', '做'), n)"},
			{"a BINARY(4) PRIMARY KEY", "UNHEX(HEX(n*260))"},
			{"a ENUM('z', 'm', 'a'), b INT, PRIMARY KEY (a, b)", "1+n%3, n"},
			{"a DECIMAL(30,10) PRIMARY KEY", "10000000000000000000 + n/10000"},
			{"a FLOAT PRIMARY KEY", "n/7e0 - 3"},
			{"a BIT(16), b TIME(2), PRIMARY KEY (a, b)", "n%5*255, SEC_TO_TIME(n*1000.25 - 30000)"},
			{"a TIMESTAMP(3), b DATE, c YEAR, PRIMARY KEY (c, b, a)", "FROM_UNIXTIME(1e9 + n/8), '2020-01-01' + INTERVAL n%3 DAY, 2000 + n%2"},
			{"a INT NOT NULL UNIQUE /*!80023 , b INT INVISIBLE */ /*M! , b INT INVISIBLE */", "n"},
			{"a TEXT, PRIMARY KEY (a(20))", words},
			{"a INT", "n"},
		}
		if server.Flavor == testserver.MariaDB {
			tables = append(tables, [2]string{"a UUID PRIMARY KEY", "CONCAT(LEFT(MD5(n), 12), '1', MID(MD5(n), 14, 3), '8', RIGHT(MD5(n), 15))"})
		}
		d := newDatabase(t, server).mark()
		for i, table := range tables {
			d.exec(fmt.Sprintf("CREATE TABLE `t'%d` (%s)", i, table[0]), fill(fmt.Sprintf("`t'%d`", i), table[1], rows))
		}
		images := func(op string) (all []string) {
			for _, e := range parse(t, d.catchUp().Succeeds().Lines()) {
				if e.Op == op {
					all = append(all, e.Table+string(e.Key)+string(e.After))
				}
			}
			slices.Sort(all)
			return all
		}
		inserted := images("insert")
		require.Len(t, inserted, rows*len(tables))
		d.configure("start_from: snapshot, snapshot: {max_chunk_rows: 7}, checkpoint: {path: other}")
		require.Equal(t, inserted, images("snapshot"))
	})
}

func TestSnapshotResumes(t *testing.T) {
	t.Parallel()
	const rows = 1000
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), workloadTable, fill("t", "n, 0, ''", rows))
	process := d.configure("start_from: snapshot, snapshot: {max_rows_per_second: 200, max_chunk_rows: 10}").Start()
	process.AwaitLines(rows * 7 / 10)
	process.Await("a checkpoint near there", func() bool { return gjson.Get(d.stored(), "state.snapshot.rows").Int() >= rows*6/10 })
	process.Kill()
	rest := d.configure("start_from: snapshot").changes()
	require.LessOrEqual(t, len(rest), rows*4/10)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(append(rest, brief(t, process.Lines())...)))), rows)
}

// The table looks empty, so its first chunk has no last key, and nor has the checkpoint after it.
func TestSnapshotOfATableThatOnlyLooksSmall(t *testing.T) {
	t.Parallel()
	const rows = 300
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), workloadTable)
	estimate := "SELECT TABLE_ROWS FROM information_schema.TABLES WHERE TABLE_SCHEMA = '" + d.name + "'"
	d.exec(estimate, fill("t", "n, 0, ''", rows)) // the server keeps its answer for a day
	require.Equal(t, [][]string{{"0"}}, d.server.Query(t, estimate))
	require.Len(t, d.configure("start_from: snapshot, snapshot: {max_chunk_rows: 40}, checkpoint: {path: whole}").changes(), rows)

	process := d.configure("start_from: snapshot, snapshot: {max_rows_per_second: 1}").Start()
	process.Await("the first checkpoint", func() bool { return gjson.Get(d.stored(), "state.snapshot.rows").Int() > 0 })
	process.Kill()
	rest := d.configure("start_from: snapshot").changes()
	require.Less(t, len(rest), rows)
	require.Len(t, slices.Compact(slices.Sorted(slices.Values(append(rest, brief(t, process.Lines())...)))), rows)
}

func TestSnapshotLetsGoOfTheTableWhileTheSinkIsDown(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		// Chunks grow on the small rows, until one holds more of the large than a lane does.
		d, sink := newDatabase(t, server, workloadTable+" CHARSET latin1", fill("t", "n, 0, REPEAT('é', IF(n > 1400, 20000, 1))", 3000)), newSink(t)
		sink.setDown(true)
		process := d.configure("start_from: snapshot, stop_at_end: true", sink.batchOutput()).Start()
		process.Await("a SELECT that waits", func() bool {
			return len(server.Query(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `id`%"+d.name+"`.%' AND STATE LIKE '%ing to %'")) > 0
		})
		d.exec("SET lock_wait_timeout = 30", "LOCK TABLES t WRITE", "UPDATE t SET n = 1 WHERE id % 100 = 0", "UNLOCK TABLES")
		sink.setDown(false)
		process.Succeeds()
		d.catchUp().Succeeds()
		sink.requireEqual(d, "t")
	})
}

func TestSnapshotOfRowsThatGrow(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY, pad LONGTEXT)",
		fill("t", "n, REPEAT('x', IF(n > 100, 1 << 20, 1))", 125))
	events := parse(t, d.configure("start_from: snapshot").catchUp().Succeeds().Lines())
	require.Len(t, events, 125)
	for i, e := range events {
		require.Equal(t, fmt.Sprintf(`{"id":%d}`, i+1), string(e.Key))
	}
}

func TestSnapshotRequestsAndNewTables(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE a (a INT PRIMARY KEY)", "CREATE TABLE b (b INT PRIMARY KEY)", "INSERT INTO a VALUES (1)", "INSERT INTO b VALUES (2)")
		a, b := `snapshot {"a":1}`, `snapshot {"b":2}`
		request := func(table string) *testbinary.Process {
			return d.Command("snapshot", testbinary.ConfigFile, d.name+"."+table)
		}
		require.Equal(t, []string{a}, d.configure("start_from: snapshot, tables: ["+d.name+".a]").changes())
		request("b").FailsWith("matches no table that the config follows")
		require.Equal(t, []string{b}, d.configure("start_from: snapshot").changes())
		require.Empty(t, d.changes())

		request("a").Succeeds()
		process := d.Start()
		process.AwaitLines(1)
		request("b").Succeeds()
		process.AwaitLines(2)
		d.exec("DELETE FROM a")
		require.Equal(t, []string{a, b, `delete {"a":1}`}, brief(t, process.AwaitLines(3)))
		require.Equal(t, 2, strings.Count(process.Stop().Log(), "is complete: 1 rows"))
		require.Empty(t, d.changes())
	})
}

func TestSnapshotFollowsARename(t *testing.T) {
	t.Parallel()
	d, sink := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), workloadTable, fill("t", "n, 0, ''", 300)), newSink(t)
	process := d.configure("start_from: snapshot, snapshot: {max_rows_per_second: 10}", sink.batchOutput()).Start()
	sink.awaitMore(process, 1)
	d.exec("RENAME TABLE t TO u")
	process.Stop()
	d.configure("start_from: snapshot", sink.batchOutput()).catchUp().Succeeds()
	sink.requireEqual(d, "u")
}

func TestConcurrentSnapshotRequests(t *testing.T) {
	t.Parallel()
	for name, cache := range map[string]func(t *testing.T) string{
		"directory": nil,
		"redis": func(t *testing.T) string {
			return fmt.Sprintf("redis_checkpoint: {url: %q, lease: 3s}", testserver.StartRedis(t).URL())
		},
		"file-cache": func(t *testing.T) string { return fmt.Sprintf("file: {directory: %q}", t.TempDir()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB))
			var want []string
			for i := range 24 {
				d.exec(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY) SELECT %[1]d id", i))
				want = append(want, fmt.Sprintf(`snapshot {"id":%d}`, i))
			}
			if cache != nil {
				d.configure("checkpoint: {cache: positions}", "cache_resources: [{label: positions, "+cache(t)+"}]")
			}
			d.mark()
			var requests []*testbinary.Process
			for i := range want {
				requests = append(requests, d.Command("snapshot", testbinary.ConfigFile, fmt.Sprintf("%s.t%d", d.name, i)))
			}
			for _, request := range requests {
				request.Succeeds()
			}
			require.ElementsMatch(t, want, d.changes())
		})
	}
}

func TestSnapshotWithOnlyADatabaseGrant(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysqlOffsets.start(t), "CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id", "REVOKE SELECT ON *.* FROM cdc", "GRANT SELECT ON * TO cdc",
		"GRANT SELECT ON performance_schema.setup_instruments TO cdc", "GRANT SELECT ON performance_schema.setup_consumers TO cdc")
	require.Equal(t, []string{`snapshot {"id":1}`}, d.configure("start_from: snapshot").changes())
}

// On a busy server some commit is always under way. Sessions that hold an
// anonymous GTID look the same.
func TestSnapshotWhileCommitsNeverPause(t *testing.T) {
	onSetups(t, []setup{rdsDefaults, mysql57}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY) SELECT 1 id", "CREATE TABLE other (n INT)")
		for range 3 {
			session := d.server.Session(t, "")
			defer session.Close()
			session.Exec(t, "SET gtid_next = ANONYMOUS", "BEGIN")
		}
		process := d.configure("start_from: snapshot, tables: [" + d.name + ".t]").Start().AwaitReady()
		process.Await("the row", func() bool {
			d.exec("INSERT INTO other VALUES (1)", "INSERT INTO other VALUES (2)", "FLUSH BINARY LOGS")
			return process.Stdout() != ""
		})
		require.Equal(t, []string{`snapshot {"id":1}`}, brief(t, process.Stop().Lines()))
	})
}

func TestSnapshotThatIsCutOffAtARejectRepeatsNoRow(t *testing.T) {
	t.Parallel()
	// Chunks grow on the small rows. Then large rejects fill the lane, so it is the row before one that waits.
	server := testserver.SharedMySQL(t, testserver.MariaDB)
	d, sink := newDatabase(t, server, workloadTable+" CHARSET cp1251", fill("t", "n, 0, IF(n > 1400 AND n % 2 = 0, REPEAT(X'98', 40000), 'a')", 3000)), newSink(t)
	sink.setDown(true)
	process := d.configure("start_from: snapshot, stop_at_end: true, on_reject: skip", sink.batchOutput()).Start()
	process.Await("a SELECT that waits", func() bool {
		return len(server.Query(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `id`%"+d.name+"`.%' AND STATE LIKE '%ing to %'")) > 0
	})
	d.exec("SET lock_wait_timeout = 30", "LOCK TABLES t WRITE", "UNLOCK TABLES") // returns once the read is cut off
	sink.setDown(false)
	process.Succeeds()
	require.Equal(t, 1400+800, sink.count())
	for i, e := range sink.received() {
		require.Equal(t, fmt.Sprintf(`{"id":%d}`, max(i+1, 2*i-1399)), string(e.Key))
	}
}

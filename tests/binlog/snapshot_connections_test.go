package binlog_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// lockedSelects counts the SELECTs of the database's rows that wait for a lock.
func (d *database) lockedSelects() int {
	return len(d.server.Query(d.tb, "SELECT ID FROM information_schema.PROCESSLIST WHERE STATE LIKE '%metadata lock' AND USER = 'cdc'"))
}

func createSmallTables(d *database, count int) {
	for i := range count {
		d.exec(fmt.Sprintf("CREATE TABLE t%d LIKE t", i), fill(fmt.Sprint("t", i), "n, 0, 'old'", 10))
	}
}

// The first table is locked, so the others are selected long before their turn.
func TestSnapshotOfTablesThatChangeAfterTheyAreSelected(t *testing.T) {
	t.Parallel()
	server := testserver.StartMySQL(t, testserver.MySQL84, "--binlog-row-image=MINIMAL")
	// This is more than the changes that are kept for rows which wait.
	flood := append(slices.Repeat([]string{"UPDATE t1 SET n = n + 1, note = REPEAT(n % 10, 60000)"}, 30), "UPDATE t1 SET note = 'last' WHERE id > 1", "DELETE FROM t0 WHERE id = 3")
	for name, change := range map[string][]string{
		"flood":    flood,
		"rows":     {"UPDATE t1 SET n = 1 WHERE id < 5", "DELETE FROM t1 WHERE id = 3", "UPDATE t1 SET id = 50 WHERE id = 7", "UPDATE t0 SET id = 0 WHERE id = 9"},
		"truncate": {"TRUNCATE t1", "INSERT INTO t1 VALUES (77, 0, 'new')"},
		"alter":    {"ALTER TABLE t1 DROP n, ADD n INT NOT NULL DEFAULT 5"},
		"swap":     {"UPDATE t1 SET n = 1", "RENAME TABLE t0 TO other, t1 TO t0, other TO t1"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d, sink := newDatabase(t, server, workloadTable, fill("t", "n, 0, 'old'", 10)), newSink(t)
			createSmallTables(d, 2)
			d.configure("", sink.batchOutput()).mark()
			lock := d.server.Session(t, d.name)
			defer lock.Close()
			lock.Exec(t, "LOCK TABLES t WRITE")
			d.Command("snapshot", testbinary.ConfigFile, d.name+".*").Succeeds()
			process := d.catchUp()
			process.Await("the SELECTs of the later tables", func() bool {
				return len(d.server.Query(t, "SELECT 1 FROM performance_schema.table_io_waits_summary_by_table WHERE OBJECT_SCHEMA = '"+d.name+
					"' AND OBJECT_NAME IN ('t0', 't1') AND COUNT_FETCH >= 10")) == 2
			})
			d.exec(change...)
			lock.Exec(t, "UNLOCK TABLES")
			process.Succeeds()
			for _, table := range []string{"t", "t0", "t1"} {
				sink.requireEqual(d, table)
			}
		})
	}
}

func TestSnapshotRunsAsManySelectsAsItMay(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mariaDB.start(t), workloadTable)
	createSmallTables(d, 6)
	lock := d.mark().server.Session(t, d.name)
	defer lock.Close()
	lock.Exec(t, "LOCK TABLES t WRITE, t0 WRITE, t1 WRITE, t2 WRITE, t3 WRITE, t4 WRITE, t5 WRITE", "INSERT INTO t VALUES (1, 0, '')")
	d.Command("snapshot", testbinary.ConfigFile, d.name+".*").Succeeds()
	process := d.configure("snapshot: {connections: 3}").Start()
	process.Await("three SELECTs", func() bool { return d.lockedSelects() >= 3 })
	lock.Exec(t, "INSERT INTO t VALUES (2, 0, '')")
	process.AwaitLines(2) // changes do not wait for them
	require.Equal(t, 3, d.lockedSelects())
	lock.Exec(t, "UNLOCK TABLES")
	process.AwaitLines(2 + 60)
	process.Await("only the stream's connection", func() bool {
		return len(d.server.Query(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE USER = 'cdc' AND COMMAND NOT LIKE 'Binlog Dump%'")) == 0
	})
}

func TestSnapshotWithFewConnectionsToBeHad(t *testing.T) {
	onSetups(t, []setup{mysqlGTID, mariaDB}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), workloadTable, fill("t", "n, 0, 'old'", 3000))
		createSmallTables(d, 4)
		run := func(t *testing.T, state string) (log string) {
			sink := newSink(t)
			process := d.configure("start_from: snapshot, snapshot: {max_chunk_rows: 100}, checkpoint: {path: "+state+"}", sink.batchOutput()).catchUp().Succeeds()
			for _, table := range []string{"t", "t0", "t3"} {
				sink.requireEqual(d, table)
			}
			return process.Log()
		}

		d.exec("ALTER USER cdc WITH MAX_USER_CONNECTIONS 2")
		log := run(t, "account")
		require.Contains(t, log, "uses 1 of the account's 2 connections")
		require.NotContains(t, log, "makes do")

		// Other clients leave four of the server's.
		d.exec("ALTER USER cdc WITH MAX_USER_CONNECTIONS 0", "SET GLOBAL max_connections = 20")
		d.server.Admin.SetMaxOpenConns(1)
		for range 20 - 4 - 1 {
			other := d.server.Session(t, "")
			defer other.Close()
		}
		require.Contains(t, run(t, "server"), "makes do with")
	})
}

// These rows do not fit in the memory for reading ahead, and one takes two packets.
func TestSnapshotOfLargeRowsInSeveralTables(t *testing.T) {
	t.Parallel()
	d, sink := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB)), newSink(t)
	for i, size := range []int{3 << 20, 17 << 20, 200 << 10} {
		d.exec(fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, n INT, note LONGTEXT)", i), fill(fmt.Sprint("t", i), fmt.Sprintf("n, 0, REPEAT(n, IF(n = 2, %d, 1))", size), 3))
	}
	d.exec("INSERT INTO t0 SELECT a.id * 10 + b.id, 0, REPEAT(a.id, 2 << 20) FROM t0 a, t0 b")
	sink.setDown(true)
	process := d.configure("start_from: snapshot", sink.batchOutput()).catchUp()
	process.Await("a SELECT that waits", func() bool {
		return len(d.server.Query(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `id`%"+d.name+"`.`t1`%' AND STATE LIKE '%ing to %'")) > 0
	})
	d.exec("SET lock_wait_timeout = 30", "LOCK TABLES t0 WRITE, t1 WRITE, t2 WRITE", "UNLOCK TABLES") // returns once the reads are cut off
	sink.setDown(false)
	process.Succeeds()
	require.Equal(t, 18, sink.count())
	for i := range 3 {
		sink.requireEqual(d, fmt.Sprint("t", i))
	}
}

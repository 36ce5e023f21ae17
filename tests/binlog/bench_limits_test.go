package binlog_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// BenchmarkHugeTransaction is for its peak memory.
func BenchmarkHugeTransaction(b *testing.B) {
	server := mysqlOffsets.start(b, "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G")
	for _, s := range []struct {
		name       string
		rows       int
		begin, end []string
	}{
		{"5m-rows", 5_000_000, []string{"BEGIN"}, []string{"COMMIT"}},
		{"1m-rows-compressed", 1_000_000, []string{"SET binlog_transaction_compression = ON", "BEGIN"}, []string{"COMMIT"}},
		{"1m-rows-xa", 1_000_000, []string{"XA START 'x'"}, []string{"XA END 'x'", "XA PREPARE 'x'", "XA COMMIT 'x'"}},
	} {
		b.Run("shape="+s.name+"/by=sluice", func(b *testing.B) {
			rows := testbench.Scale(s.rows)
			d := newDatabase(b, server, "CREATE TABLE t (id INT PRIMARY KEY, n INT, note VARCHAR(200))").mark()
			d.exec(append(append(s.begin, fill("t", "n, n % 977, CONCAT(SHA2(n, 256), SHA2(-n, 224))", rows)), s.end...)...)
			measureIDs(b, rows, idInJSON, func() *exec.Cmd {
				return testbench.Binary.Command(b, d.configure("stop_at_end: true", testbench.ToStdout).Pipeline)
			})
		})
	}
}

// BenchmarkOutage keeps the sink down, with a backlog waiting, for much longer
// than the server would wait for a reader.
func BenchmarkOutage(b *testing.B) {
	b.Run("shape=3-minutes/by=sluice", func(b *testing.B) {
		backlog := testbench.WriteBacklog(b, mysqlOffsets.start(b, "--net-write-timeout=5"), testbench.Orders, 1, testbench.Scale(300_000), 1000)
		d, sink := newDatabase(b, backlog.Server), newSink(b)
		sink.setDown(true)
		process := d.configure(fmt.Sprintf("tables: [%s.*], start_from: %q, stop_at_end: true", backlog.Database, backlog.Start), sink.batchOutput()).Start()
		peak := process.WatchRSS()
		time.Sleep(time.Duration(testbench.Scale(180)) * time.Second)
		sink.setDown(false)
		require.NotContains(b, process.Succeeds().Log(), "Reading failed")
		require.Equal(b, backlog.Rows, sink.distinct())
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(peak(), "peak-MB")
	})
}

// BenchmarkStartUp times a first start, with 10,000 tables of different shapes.
func BenchmarkStartUp(b *testing.B) {
	for _, flavor := range testserver.MainFlavors {
		b.Run("shape="+string(flavor)+"-10000-tables/by=sluice", func(b *testing.B) {
			var tables []string
			for i := range testbench.Scale(10_000) {
				tables = append(tables, fmt.Sprintf("CREATE TABLE t%d (%s, own%[1]d INT, KEY (customer)) ENGINE=InnoDB", i, testbench.Orders.Columns))
			}
			d := newDatabase(b, testserver.StartMySQL(b, flavor, "--innodb-file-per-table=OFF", "--innodb-buffer-pool-size=1G", "--loose-sync-frm=OFF"), tables...)
			started := time.Now()
			process := d.Start()
			peak := process.WatchRSS()
			process.AwaitReady()
			b.ReportMetric(time.Since(started).Seconds(), "start-s")
			process.Stop()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(peak(), "peak-MB")
			b.ReportMetric(float64(len(d.stored())), "checkpoint-bytes")
		})
	}
}

// BenchmarkSavepoints is for its peak memory.
func BenchmarkSavepoints(b *testing.B) {
	b.Run("shape=2m-in-a-transaction/by=sluice", func(b *testing.B) {
		d := newDatabase(b, mariaDB.start(b), "CREATE TABLE t (id INT PRIMARY KEY)", savepointsProcedure).mark()
		d.exec("BEGIN", "INSERT INTO t VALUES (1)", fmt.Sprintf("CALL savepoints(%d)", testbench.Scale(2_000_000)), "INSERT INTO t VALUES (2)", "COMMIT")
		process := d.catchUp()
		peak := process.WatchRSS()
		require.Len(b, process.Succeeds().Lines(), 2)
		reportPeak(b, peak(), memoryGoal)
	})
}

// memoryGoal is for one pipeline, in MB.
const memoryGoal = 150

func reportPeak(b *testing.B, peak, goal float64) {
	b.Helper()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MB")
	require.Less(b, peak, goal, "peak memory in MB")
}

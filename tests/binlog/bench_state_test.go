package binlog_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// writtenMB is what a process has written to disk. It needs Linux's /proc.
func writtenMB(b *testing.B, process *testbinary.Process) float64 {
	counters, err := os.ReadFile(fmt.Sprintf("/proc/%d/io", process.Pid()))
	require.NoError(b, err)
	_, value, _ := strings.Cut(string(counters), "\nwrite_bytes:")
	var bytes float64
	_, err = fmt.Sscan(value, &bytes)
	require.NoError(b, err)
	if bytes == 0 {
		b.Skip("the temporary directory is not on a disk")
	}
	return bytes / 1e6
}

// awaitStored waits until the checkpoint is at the end of the binlog.
func (d *database) awaitStored(process *testbinary.Process) {
	end := d.server.Position(d.tb)
	process.Await("a checkpoint at "+end, func() bool {
		state := gjson.Get(d.stored(), "state")
		return state.Get("file").Str+":"+state.Get("offset").Raw == end
	})
}

// BenchmarkPreparedXA has 6,000 transactions prepared at once, and then committed.
func BenchmarkPreparedXA(b *testing.B) {
	count := testbench.Scale(6000)
	for _, shape := range []string{"backlog", "sink-down", "restart"} {
		b.Run("shape="+shape+"/by=sluice", func(b *testing.B) {
			d, sink := newDatabase(b, mysqlGTID.start(b), workloadTable), newSink(b)
			d.configure("", sink.batchOutput()).mark().exec("INSERT INTO t VALUES (0, 0, 'first')")
			d.prepareMany(count, "'note'")
			if shape == "restart" {
				d.mark()
			}
			keys, before := d.commitMany(count), d.connections()
			sink.setDown(shape == "sink-down")
			process := d.Start()
			peak := process.WatchRSS()
			if shape == "sink-down" {
				time.Sleep(5 * time.Second)
				sink.setDown(false)
			}
			d.awaitStored(process)
			require.Equal(b, keys, keysOf(sink.received()[1:]))
			b.ReportMetric(float64(d.connections()-before), "connections")
			process.Stop()
			reportPeak(b, peak(), memoryGoal)
		})
	}
	b.Run("shape=over-30-seconds/by=sluice", func(b *testing.B) {
		d := newDatabase(b, mysqlGTID.start(b), workloadTable)
		process := d.Start().AwaitReady()
		peak := process.WatchRSS()
		d.prepareMany(count, "SLEEP(0.005)")
		d.commitMany(count)
		d.awaitStored(process)
		reportWritten(b, process, 15)
		require.Len(b, process.Stop().Lines(), count)
		reportPeak(b, peak(), memoryGoal)
	})
}

func reportWritten(b *testing.B, process *testbinary.Process, goal float64) {
	b.Helper()
	written := writtenMB(b, process)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(written, "written-MB")
	require.Less(b, written, goal, "MB written")
}

// BenchmarkLargeCatalog is for what checkpoints write, with 20,000 tables of different shapes.
func BenchmarkLargeCatalog(b *testing.B) {
	const goal = 40
	count := testbench.Scale(20_000)
	var tables, alters []string
	for i := range count {
		tables = append(tables, fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, own%[1]d INT, note VARCHAR(40))", i), fmt.Sprintf("INSERT INTO t%d (id) VALUES (1)", i))
	}
	for i := range count / 10 {
		alters = append(alters, fmt.Sprintf("ALTER TABLE t%d ADD extra INT", i), "DO SLEEP(0.01)")
	}
	d := newDatabase(b, mariaDB.start(b, "--innodb-file-per-table=OFF", "--innodb-buffer-pool-size=1G", "--sync-frm=OFF"), tables...)
	b.Run("shape=snapshot/by=sluice", func(b *testing.B) {
		sink := newSink(b)
		process := d.configure("start_from: snapshot, checkpoint: {path: snapshot}", sink.batchOutput()).Start()
		for sink.count() < count {
			sink.awaitMore(process, 1)
		}
		reportWritten(b, process, goal)
	})
	b.Run("shape=ddl-on-a-tenth/by=sluice", func(b *testing.B) {
		process := d.configure("").Start().AwaitReady()
		d.exec(alters...)
		d.awaitStored(process)
		reportWritten(b, process, goal)
		require.Len(b, process.Stop().Lines(), count/10)
	})
}

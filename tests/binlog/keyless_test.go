package binlog_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// keylessRows are more than a lane, a spool's memory and the sockets hold.
const keylessRows = 3000

func newKeylessTable(t *testing.T, server *testserver.MySQL) (*database, *sink) {
	sink := newSink(t)
	sink.setDown(true)
	return newDatabase(t, server, "CREATE TABLE t (id INT, note TEXT)", fill("t", "n, REPEAT('x', 10000)", keylessRows)), sink
}

// awaitPass waits for a SELECT of all of t that the reader holds up.
func (d *database) awaitPass(process *testbinary.Process) {
	process.Await("a SELECT that waits", func() bool {
		return len(d.server.Query(d.tb, "SELECT ID FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `id`%"+d.name+"`.`t`' AND STATE LIKE '%ing to %'")) > 0
	})
}

// requireRun checks that events are the snapshot's rows, each once and in order.
func requireRun(t *testing.T, events []event) {
	require.Len(t, events, keylessRows)
	for i, e := range events {
		require.Equal(t, fmt.Sprintf("snapshot %d 10000", i+1), fmt.Sprint(e.Op, " ", gjson.GetBytes(e.After, "id"), " ", len(gjson.GetBytes(e.After, "note").Str)))
	}
}

func TestAKeylessTableIsLetGoWhileTheSinkIsDown(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d, sink := newKeylessTable(t, server)
		process := d.configure("start_from: snapshot", sink.batchOutput()).Start()
		d.awaitPass(process)
		d.exec("SET lock_wait_timeout = 30", "ALTER TABLE t DROP note", "DELETE FROM t WHERE id = 7")
		sink.setDown(false)
		process.Await("the changes", func() bool { return sink.count() >= keylessRows+2 })
		process.Stop()
		events := sink.received()
		requireRun(t, events[:len(events)-2])
		require.Equal(t, "ddl delete", events[keylessRows].Op+" "+events[keylessRows+1].Op)
	})
}

func TestAKeylessTableWithNoRoomToSpill(t *testing.T) {
	t.Parallel()
	server := testserver.SharedMySQL(t, testserver.MariaDB)
	const fields = "start_from: snapshot, stop_at_end: true, spill_path: missing"

	t.Run("is read again once the sink is back", func(t *testing.T) {
		t.Parallel()
		d, sink := newKeylessTable(t, server)
		process := d.configure(fields, sink.batchOutput()).Start()
		d.awaitPass(process)
		d.exec("SET lock_wait_timeout = 30", "LOCK TABLES t WRITE", "UNLOCK TABLES")
		sink.setDown(false)
		require.Contains(t, process.Succeeds().Log(), "set spill_path")
		requireRun(t, sink.received()[sink.count()-keylessRows:])
	})

	t.Run("is not read again for ever", func(t *testing.T) {
		t.Parallel()
		d, _ := newKeylessTable(t, server)
		// The sink takes only what a pass that was given up has left in the lane.
		sink := newSink(t)
		sink.holdWhile = func() bool {
			return len(server.Query(t, "SELECT ID FROM information_schema.PROCESSLIST WHERE INFO LIKE 'SELECT `id`%"+d.name+"`.`t`'")) > 0
		}
		process := d.configure(fields, sink.batchOutput()).Start().FailsWith("held up by the sink 3 times", "set spill_path")
		require.Equal(t, 2, strings.Count(process.Log(), "starts again"))
	})
}

func TestARateLimitDoesNotKeepAKeylessTableWhileTheSinkIsDown(t *testing.T) {
	t.Parallel()
	d, sink := newKeylessTable(t, testserver.SharedMySQL(t, testserver.MariaDB))
	d.awaitPass(d.configure("start_from: snapshot, snapshot: {max_rows_per_second: 5}", sink.batchOutput()).Start())
	d.exec("SET lock_wait_timeout = 30", "LOCK TABLES t WRITE")
}

package sinks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// copying runs a table's changes to their end, and would skip any reject.
func (s *shop) copying(pipeline *testbinary.Pipeline, output string) *testbinary.Process {
	pipeline.Configure("input: {mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, stop_at_end: true, on_reject: skip}}\noutput: {%s}",
		s.server.DSN(), s.table(), output)
	return pipeline.Start()
}

func TestAMinimalRowImageStopsAnIndexAndItsFixMendsIt(t *testing.T) {
	t.Parallel()
	s, i, pipeline := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 3), newIndex(t), testbinary.New(t, "")
	run := func(settings string) *testbinary.Process {
		return s.copying(pipeline, "search_writer: {url: '"+i.URL()+"', index: "+i.name+", "+settings+"}")
	}
	run("").Succeeds()
	s.session.Exec(t, "SET SESSION binlog_row_image = MINIMAL", "UPDATE items SET step = 1", "DELETE FROM items WHERE id = 3")
	run("").FailsWith("binlog_row_image=FULL", "on_partial_row: ignore", "connect snapshot")

	run("on_partial_row: ignore").Succeeds().AwaitLog("are passed over")
	pipeline.Command("snapshot", testbinary.ConfigFile, s.table()).Succeeds()
	run("").Succeeds()
	require.Equal(t, tableRows(t, s.server, s.table()), jsonRows(i.documents(t)))
}

func TestAMinimalRowImageLeavesNoStaleKey(t *testing.T) {
	t.Parallel()
	s, redis := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 3), testserver.StartRedis(t)
	byID, byNote := testbinary.New(t, ""), testbinary.New(t, "")
	run := func(pipeline *testbinary.Pipeline, key string) *testbinary.Process {
		return s.copying(pipeline, "redis_writer: {url: '"+redis.URL()+"', mode: set, key: '"+key+"'}")
	}
	const idKey, noteKey = "id:${! this.after.id }", "note:${! this.after.note }"
	run(byID, idKey).Succeeds()
	run(byNote, noteKey).Succeeds()
	s.session.Exec(t, "SET SESSION binlog_row_image = MINIMAL", "UPDATE items SET step = 1 WHERE id = 1", "DELETE FROM items WHERE id = 3")

	run(byID, idKey).Succeeds().AwaitLog("Their keys are deleted")
	require.Equal(t, rows{"5": "5\t0\tfirst"}, jsonRows(cached(t, redis, "id:")))
	run(byNote, noteKey).FailsWith("this.after.note", "binlog_row_image=FULL")
}

package canal_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

func prepare(server *testcanal.Server, log *testcanal.Log, xid string) {
	server.Append(log.Begin(xid), log.Insert(counters, row{"1", "1"}), log.End(xid))
}

func TestXARollbackNeverReachesTheOutput(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		server, log := v.Start(t), testcanal.NewLog()
		prepare(server, log, "a")
		p := reader(t, server.Addr, "xa_wait: 1h", "").Start()
		p.Await("idle fetches", func() bool { return server.State().EmptyFetches > 2 })
		p.Kill()
		require.Empty(t, p.Lines())

		server.Append(log.Verdict(pb.EventType_XAROLLBACK, "a"), log.Begin("one phase"), log.Insert(counters, row{"2", "2"}), log.End("one phase"))
		require.Equal(t, []string{"2"}, pick(reader(t, server.Addr, "stop_at_end: true", "").Start().Succeeds().Lines(), "key.id"))
	})
}

func TestLateXARollbackIsUndoneAfterAReconnect(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		server, log := v.Start(t), testcanal.NewLog()
		prepare(server, log, "a")
		p := reader(t, server.Addr, "", "").Start()
		p.Await("acks", server.AllAcked)
		server.Cut()
		server.Append(log.Verdict(pb.EventType_XAROLLBACK, "a"))
		p.Await("acks", server.AllAcked)
		require.Equal(t, []string{`"insert"`, `"delete"`}, pick(p.AwaitLines(2), "op"))

		server.Cut()
		server.Restart() // which repeats the rollback
		server.Append(log.Insert(counters, row{"2", "2"}))
		p.Await("acks", server.AllAcked)
		changes := pick(p.Stop().Lines(), "[op,key.id]")
		require.Equal(t, []string{`["delete",1]`, `["insert",2]`}, changes[len(changes)-2:])
	})
}

func TestXARollbackOfAnEarlierProcessIsAStop(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, func(t *testing.T, v testcanal.Version) {
		server, log := v.Start(t), testcanal.NewLog()
		prepare(server, log, "X'61',X'',1")
		p := reader(t, server.Addr, "xa_wait: 0s", "").Start()
		p.Await("acks", server.AllAcked)
		p.Kill()

		server.Append(log.Verdict(pb.EventType_XAROLLBACK, "X'61',X'',1"))
		reader(t, server.Addr, "", "").Start().FailsWith("XA transaction X'61',X'',1 was rolled back", "copy them to the sink again")
		require.False(t, server.AllAcked())
		p = reader(t, server.Addr, "dead_letter: {stdout: {}}", "").Start()
		p.Await("acks", server.AllAcked)
		require.Len(t, p.Stop().Lines(), 1)
	})
}

func TestXAOnTablesThatCanalFiltersOut(t *testing.T) {
	t.Parallel()
	server, log := testcanal.Start(t), testcanal.NewLog()
	p := reader(t, server.Addr, "tables: [other.*]", "").Start().AwaitReady()
	prepare(server, log, "a")
	server.Append(log.Verdict(pb.EventType_XAROLLBACK, "a"))
	p.FailsWith("ignore_unseen_xa_rollbacks: true")
	p = reader(t, server.Addr, "tables: [other.*], ignore_unseen_xa_rollbacks: true", "").Start()
	p.Await("acks", server.AllAcked)
	require.Empty(t, p.Stop().Lines())
}

// Canal cannot take the verdict in until the rows before it are acknowledged.
func TestXALargerThanCanalsBuffer(t *testing.T) {
	t.Parallel()
	notes := tableWith("notes", counters.Columns[0], testcanal.Column{Name: "note", Type: "longtext"})
	start := func(t *testing.T, rows int, note, fields string) (*testcanal.Server, *testbinary.Process) {
		server, log := testcanal.Start(t), testcanal.NewLog()
		server.Append(log.Begin("a"))
		for id := range rows {
			server.Append(log.Insert(notes, row{strconv.Itoa(id), note}))
		}
		server.Append(log.End("a"), log.Verdict(pb.EventType_XAROLLBACK, "a"))
		return server, reader(t, server.Addr, fields, "pipeline: {processors: [mapping: root = this.op]}").Start()
	}
	t.Run("is undone if it can be kept", func(t *testing.T) {
		t.Parallel()
		const rows = 17_000
		server, p := start(t, rows, "", "xa_wait: 1h")
		p.Await("acks", server.AllAcked)
		require.Equal(t, strings.Repeat("insert\n", rows)+strings.Repeat("delete\n", rows), p.Stop().Stdout())
	})
	t.Run("is a stop if it cannot", func(t *testing.T) {
		t.Parallel()
		_, p := start(t, 20, strings.Repeat("x", 1<<20), "ignore_unseen_xa_rollbacks: true")
		p.FailsWith("XA transaction a was rolled back")
	})
}

// Package canal_test runs canal_server and change_format through the binary.
package canal_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

type row = testcanal.Row

var counters = testcanal.Table{Database: "shop", Name: "counters", Columns: []testcanal.Column{
	{Name: "id", Type: "int", Key: true}, {Name: "n", Type: "int"},
}}

const keyCount = 10

// appendCounts adds a transaction for each n, spread over a few keys.
func appendCounts(server *testcanal.Server, log *testcanal.Log, from, to int) {
	for n := from; n < to; n++ {
		server.Append(log.Begin(""), log.Insert(counters, row{strconv.Itoa(n % keyCount), strconv.Itoa(n)}), log.End(""))
	}
}

func reader(tb testing.TB, address, fields, rest string) *testbinary.Pipeline {
	if !strings.Contains(rest, "output:") {
		rest += "\noutput: {stdout: {}}"
	}
	return testbinary.New(tb, "input:\n  canal_server: {addresses: [%q], destination: example, %s}\n%s", address, fields, rest)
}

func example(t *testing.T, name string, env ...string) *testbinary.Process {
	p := testbinary.New(t, "%s", testbinary.Example(t, name))
	p.Env = env
	return p.Start()
}

func pick(lines []string, path string) (values []string) {
	for _, line := range lines {
		values = append(values, gjson.Get(line, path).Raw)
	}
	return values
}

// sink takes changes over HTTP, and can refuse them.
type sink struct {
	output string
	down   atomic.Bool
	tries  atomic.Int64

	mu     sync.Mutex
	seen   map[int64]bool
	newest map[int64]int64
	gaps   int
}

func startSink(t *testing.T) *sink {
	s := &sink{seen: map[int64]bool{-1: true}, newest: map[int64]int64{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		s.tries.Add(1)
		if err != nil || s.down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		n := gjson.GetBytes(body, "after.n").Int()
		if !s.seen[n-1] {
			s.gaps++
		}
		s.seen[n], s.newest[gjson.GetBytes(body, "key.id").Int()] = true, n
	}))
	t.Cleanup(server.Close)
	s.output = fmt.Sprintf("output: {http_client: {url: %q, retries: 0}}", server.URL)
	return s
}

func (s *sink) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.seen) - 1
}

func (s *sink) requireComplete(t *testing.T, total int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	require.Len(t, s.seen, total+1)
	require.Zero(t, s.gaps, "a change came before the one ahead of it")
	for id, n := range s.newest {
		require.EqualValues(t, int64(total-keyCount)+id, n, "the last write of key %d", id)
	}
}

func TestExampleLogsInSubscribesAndAcknowledges(t *testing.T) {
	t.Parallel()
	server, log := testcanal.Start(t), testcanal.NewLog()
	server.RequireLogin("canal", "s3cret")
	other := counters
	other.Database = "buffered_under_an_old_filter"
	server.Append(log.Insert(other, row{"1", "1"}))
	p := example(t, "canal_server.yaml", "CANAL_ADDRESSES="+server.Addr, "CANAL_PASSWORD=s3cret").AwaitReady()
	server.Append(log.Update(counters, row{"1", "1"}, row{"1", "2"}))
	p.Await("acks", server.AllAcked)
	require.Equal(t, []string{`{"op":"update","database":"shop","table":"counters","key":{"id":1},"before":{"id":1,"n":1},` +
		`"after":{"id":1,"n":2},"ts_ms":1718000014000,"position":"binlog.000001:41:0"}`}, p.Stop().Lines())
	require.Equal(t, `shop\..*`, server.State().Filter)
	require.Empty(t, server.State().Refusals)

	p = example(t, "canal_server.yaml", "CANAL_ADDRESSES="+server.Addr, "CANAL_PASSWORD=mistyped").FailsWith("auth failed", "canal.passwd")
	require.NotContains(t, p.Log(), "mistyped")
}

func TestNothingIsAcknowledgedBeforeDelivery(t *testing.T) {
	t.Parallel()
	server, out := testcanal.Start(t), startSink(t)
	out.down.Store(true)
	appendCounts(server, testcanal.NewLog(), 0, 200)
	p := reader(t, server.Addr, "batch_size: 1", out.output).Start()
	p.Await("refused writes", func() bool { return out.tries.Load() > 10 && server.State().Read == 600 })
	require.Zero(t, server.State().Acked)
	out.down.Store(false)
	p.Await("acks", server.AllAcked)
	out.requireComplete(t, 200)
	require.Empty(t, server.State().Refusals)
}

func TestKillsAndDroppedConnectionsLoseNothing(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, killsAndDroppedConnectionsLoseNothing)
}

func killsAndDroppedConnectionsLoseNothing(t *testing.T, v testcanal.Version) {
	const rounds, perRound = 10, 200
	server, log, out := v.Start(t), testcanal.NewLog(), startSink(t)
	proxy := testserver.StartProxy(t, server.Addr)
	pipeline := reader(t, proxy.Addr, "batch_size: 1, network_timeout: 500ms", out.output)
	p, random := pipeline.Start(), rand.New(rand.NewPCG(1, 2))
	for round := range rounds {
		appendCounts(server, log, round*perRound, (round+1)*perRound)
		goal := round*perRound + 1 + random.IntN(perRound/2)
		p.Await("progress", func() bool { return out.count() >= goal })
		switch round % 5 {
		case 0:
			p.Kill()
			p = pipeline.Start().AwaitReady()
		case 1:
			server.Cut()
		case 2:
			server.Cut()
			server.Restart()
		case 3:
			proxy.Silence()
		case 4:
			p.Stop()
			p = pipeline.Start().AwaitReady() // before that, SIGTERM simply ends it
		}
	}
	p.Await("acks", server.AllAcked)
	p.Stop()
	out.requireComplete(t, rounds*perRound)
}

func TestCleanEndAcknowledgesEverything(t *testing.T) {
	t.Parallel()
	server := testcanal.Start(t)
	appendCounts(server, testcanal.NewLog(), 0, 20_000) // more than the server buffers
	pipeline := reader(t, server.Addr, "stop_at_end: true", "")
	require.Len(t, pipeline.Start().Succeeds().Lines(), 20_000)
	require.True(t, server.AllAcked())
	require.Empty(t, server.State().Refusals)
	require.Empty(t, pipeline.Start().Succeeds().Lines())
}

func startOtherProtocol(t *testing.T) (address string) {
	server := httptest.NewUnstartedServer(nil)
	server.Config.ConnState = func(conn net.Conn, _ http.ConnState) { _, _ = conn.Write([]byte("HTTP/1.1 400")) }
	server.Start()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestFindsTheActiveServer(t *testing.T) {
	t.Parallel()
	testcanal.EachVersion(t, findsTheActiveServer)
}

func findsTheActiveServer(t *testing.T, v testcanal.Version) {
	store, log := v.NewStore(), testcanal.NewLog()
	first, second := store.Serve(t), store.Serve(t)
	first.SetStandby(true)
	p := reader(t, startOtherProtocol(t)+","+first.Addr+","+second.Addr, "", "").Start()
	appendCounts(second, log, 0, 1)
	p.Await("acks", store.AllAcked)

	second.SetStandby(true)
	p.AwaitLog("canal.destinations")
	p.AwaitLog("canal.serverMode")
	first.SetStandby(false)
	appendCounts(first, log, 1, 2)
	require.Equal(t, []string{"0", "1"}, pick(p.AwaitLines(2), "after.n"))
}

func dialAsRival(t *testing.T, server *testcanal.Server) net.Conn {
	rival, err := net.Dial("tcp", server.Addr)
	require.NoError(t, err)
	t.Cleanup(func() { _ = rival.Close() })
	require.NoError(t, testcanal.WritePacket(rival, pb.PacketType_CLIENT_AUTH, &pb.ClientAuth{}))
	go func() { _, _ = io.Copy(io.Discard, rival) }()
	return rival
}

func TestSecondReaderIsAStop(t *testing.T) {
	t.Parallel()
	server, log := testcanal.Start(t), testcanal.NewLog()
	appendCounts(server, log, 0, 1)
	p := reader(t, server.Addr, "", "").Start()
	p.Await("acks", server.AllAcked)

	rival, n := dialAsRival(t, server), 1
	p.Await("a stop", func() bool {
		appendCounts(server, log, n, n+100)
		n += 100
		_ = testcanal.WritePacket(rival, pb.PacketType_GET, &pb.Get{Destination: "example", ClientId: "1001", FetchSize: 1, Timeout: -1, Unit: 2})
		return p.Exited()
	})
	p.FailsWith("another client reads destination example", "destination of its own")
	for i, n := range pick(p.Lines(), "after.n") {
		require.Equal(t, strconv.Itoa(i), n, "nothing after the gap is delivered")
	}
}

func TestAnotherClientsAckIsAStop(t *testing.T) {
	t.Parallel()
	server, log, out := testcanal.Start(t), testcanal.NewLog(), startSink(t)
	out.down.Store(true)
	appendCounts(server, log, 0, 1)
	p := reader(t, server.Addr, "", out.output).Start()
	p.Await("a refused write", func() bool { return out.tries.Load() > 0 })
	p.Signal(syscall.SIGSTOP)

	const id = "7777"
	require.NoError(t, server.Subscribe(id, ""))
	rival := dialAsRival(t, server)
	p.Await("the rival's ack", func() bool {
		appendCounts(server, log, 0, 1)
		_ = testcanal.WritePacket(rival, pb.PacketType_GET, &pb.Get{Destination: "example", ClientId: id, FetchSize: 1, Timeout: -1, Unit: 2})
		_ = testcanal.WritePacket(rival, pb.PacketType_CLIENT_ACK, &pb.BatchRef{Destination: "example", ClientId: id, BatchId: 1})
		return server.State().Acked > 0
	})
	out.down.Store(false)
	p.Signal(syscall.SIGCONT)
	p.FailsWith("another client reads the destination", "destination of its own")
}

func TestStopsLeaveTheChangeOnTheServer(t *testing.T) {
	t.Parallel()
	server, log := testcanal.Start(t), testcanal.NewLog()
	visits := testcanal.Table{Database: "shop", Name: "visits", Columns: []testcanal.Column{{Name: "at", Type: "timestamp"}, {Name: "who", Type: "text"}}}
	server.Append(log.Insert(visits, row{"2024-03-01 08:00:00", strings.Repeat("x", 2000)}, row{testcanal.Null, "caf\uFFFD"}))
	reader(t, server.Addr, "max_packet_bytes: 1024", "").Start().FailsWith("packet too large", "raise max_packet_bytes")
	reader(t, server.Addr, "", "").Start().FailsWith("shop.visits", "column at", "set time_zone")
	reader(t, server.Addr, "time_zone: GMT+8", "").Start().FailsWith("binlog.000001:4:1", "column who", "U+FFFD")
	require.Zero(t, server.State().Acked)

	pipeline := reader(t, server.Addr, "time_zone: GMT+8, stop_at_end: true, dead_letter: {file: {path: dead.jsonl}}", "")
	require.Equal(t, []string{`"2024-03-01T00:00:00Z"`}, pick(pipeline.Start().Succeeds().Lines(), "after.at"))
	letter, err := os.ReadFile(filepath.Join(pipeline.Dir, "dead.jsonl"))
	require.NoError(t, err)
	require.JSONEq(t, `{"op":"insert","database":"shop","table":"visits","after":{"at":null,"who":"caf\uFFFD"}}`, gjson.GetBytes(letter, "content").Str)
	require.True(t, server.AllAcked())
}

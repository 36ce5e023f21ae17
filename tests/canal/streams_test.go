package canal_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// streams is a process in streams mode.
type streams struct {
	*testbinary.Process
	t        *testing.T
	dir, url string
}

func startStreams(t *testing.T, env []string, paths ...string) *streams {
	address := "127.0.0.1:" + strconv.Itoa(testserver.FreePort(t))
	pipeline := testbinary.New(t, "http: {address: %q}", address)
	pipeline.Env = env
	s := &streams{t: t, dir: pipeline.Dir, url: "http://" + address}
	s.Process = pipeline.Command(append([]string{"streams", "-o", testbinary.ConfigFile}, paths...)...)
	s.Await("the API", func() bool { code, _ := s.call(http.MethodGet, "/streams", ""); return code == http.StatusOK })
	return s
}

func (s *streams) call(method, path, body string) (code int, answer string) {
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.url+path, strings.NewReader(body))
	require.NoError(s.t, err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s *streams) must(method, path, body string) string {
	code, answer := s.call(method, path, body)
	require.Equal(s.t, http.StatusOK, code, answer)
	return answer
}

func (s *streams) running() map[string]bool {
	running := map[string]bool{}
	for name, stream := range gjson.Parse(s.must(http.MethodGet, "/streams", "")).ForEach {
		running[name.Str] = stream.Get("active").Bool()
	}
	return running
}

func (s *streams) written(name string) []string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name+".jsonl"))
	return strings.Fields(string(text))
}

func canalStream(name, address, fields string) string {
	return fmt.Sprintf("input: {canal_server: {addresses: [%q], destination: example, %s}}\noutput: {file: {path: %s.jsonl}}", address, fields, name)
}

func counts(n int) (texts []string) {
	for i := range n {
		texts = append(texts, strconv.Itoa(i))
	}
	return texts
}

func TestStreamsAreAddedStoppedAndStarted(t *testing.T) {
	t.Parallel()
	first, second, log := testcanal.Start(t), testcanal.Start(t), testcanal.NewLog()
	s := startStreams(t, nil)
	require.Empty(t, s.running())
	s.must(http.MethodPost, "/streams/first", canalStream("first", first.Addr, ""))
	s.must(http.MethodPost, "/streams/second", canalStream("second", second.Addr, ""))
	require.Equal(t, map[string]bool{"first": true, "second": true}, s.running())
	appendCounts(first, log, 0, 5)
	s.Await("acks", first.AllAcked)

	s.must(http.MethodDelete, "/streams/first", "")
	require.Equal(t, map[string]bool{"second": true}, s.running())
	appendCounts(first, log, 5, 10)
	appendCounts(second, log, 0, 3)
	s.Await("acks", second.AllAcked)
	require.Len(t, s.written("first"), 5)

	s.must(http.MethodPost, "/streams/first", canalStream("first", first.Addr, ""))
	s.Await("acks", first.AllAcked)
	require.Equal(t, counts(10), pick(s.written("first"), "after.n"))

	code, answer := s.call(http.MethodPost, "/streams/unsafe", canalStream("unsafe", testcanal.Start(t).Addr, "")+"\nbuffer: {memory: {}}")
	require.NotEqual(t, http.StatusOK, code)
	require.Contains(t, answer, "buffer")
	require.Equal(t, map[string]bool{"first": true, "second": true}, s.running())
	s.Stop()
}

func TestAFailedStreamLeavesTheOthersAlone(t *testing.T) {
	t.Parallel()
	good, bad, log := testcanal.Start(t), testcanal.Start(t), testcanal.NewLog()
	visits := testcanal.Table{Database: "shop", Name: "visits", Columns: []testcanal.Column{{Name: "at", Type: "timestamp"}}}
	bad.Append(log.Insert(visits, row{"2024-03-01 08:00:00"}))
	s := startStreams(t, nil)
	s.must(http.MethodPost, "/streams/good", canalStream("good", good.Addr, ""))
	s.Await("a subscription", func() bool { return good.State().Subscribers > 0 })
	s.must(http.MethodPost, "/streams/bad", canalStream("bad", bad.Addr, ""))
	s.must(http.MethodPost, "/streams/rival", canalStream("rival", good.Addr, ""))
	s.Await("two stops", func() bool { running := s.running(); return !running["bad"] && !running["rival"] })
	require.Contains(t, s.Log(), "set time_zone")
	require.Contains(t, s.Log(), "destination of its own")

	appendCounts(good, log, 0, 5)
	s.Await("acks", good.AllAcked)
	require.Equal(t, counts(5), pick(s.written("good"), "after.n"))
	require.Equal(t, map[string]bool{"good": true, "bad": false, "rival": false}, s.running())
	code, answer := s.call(http.MethodGet, "/isready", "")
	require.Equal(t, http.StatusServiceUnavailable, code, answer)
	s.must(http.MethodGet, "/isready?stream=good", "")
	require.Contains(t, s.must(http.MethodGet, "/status?stream=bad", ""), "set time_zone")

	s.must(http.MethodPut, "/streams/bad", canalStream("bad", bad.Addr, "time_zone: UTC"))
	s.Await("acks", bad.AllAcked)
	require.Equal(t, []string{`"2024-03-01T08:00:00Z"`}, pick(s.written("bad"), "after.at"))
	require.True(t, s.running()["bad"])
}

func TestStreamsExampleStopsCleanlyOnASignal(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT} {
		orders, stock, log := testcanal.Start(t), testcanal.Start(t), testcanal.NewLog()
		// Acks ride on fetches, so the last ones are sent only by a clean stop.
		s := startStreams(t, []string{
			"CANAL_ORDERS_ADDRESSES=" + orders.Addr, "CANAL_ORDERS_DESTINATION=example",
			"CANAL_STOCK_ADDRESSES=" + stock.Addr, "CANAL_STOCK_DESTINATION=example",
		}, filepath.Join(testbinary.Root(), "config", "streams"))
		appendCounts(orders, log, 0, 100)
		appendCounts(stock, log, 0, 100)
		s.Await("output", func() bool { return len(s.written("orders")) == 100 && len(s.written("stock")) == 100 })
		require.Equal(t, map[string]bool{"orders": true, "stock": true}, s.running())
		s.Signal(signal)
		s.Succeeds()
		require.True(t, orders.AllAcked() && stock.AllAcked(), "%+v %+v", orders.State(), stock.State())
		require.Equal(t, `"99"`, pick(s.written("stock"), "data.0.n")[99])
	}
}

func TestBinlogStreamsKeepTheirOwnPositions(t *testing.T) {
	t.Parallel()
	mysql := testserver.SharedMySQL(t, testserver.MySQL84)
	database := mysql.NewDatabase(t)
	mysql.Exec(t, database, "CREATE TABLE t (n INT PRIMARY KEY)")
	s := startStreams(t, nil)
	add := func(name string) {
		s.must(http.MethodPost, "/streams/"+name,
			fmt.Sprintf("input: {mysql_binlog: {dsn: %q, tables: [%s.t]}}\noutput: {file: {path: %s.jsonl}}", mysql.DSN(), database, name))
	}
	add("first")
	add("second")
	s.Await("two ready inputs", func() bool { return strings.Count(s.Log(), "Input type ") == 2 })
	mysql.Exec(t, database, "INSERT INTO t VALUES (0)")
	s.Await("a row each", func() bool { return len(s.written("first")) == 1 && len(s.written("second")) == 1 })

	s.must(http.MethodDelete, "/streams/first", "")
	mysql.Exec(t, database, "INSERT INTO t VALUES (1)")
	s.Await("the second row", func() bool { return len(s.written("second")) == 2 })
	add("first")
	s.Await("the missed row", func() bool { return len(s.written("first")) >= 2 })
	s.Stop()
	require.Equal(t, counts(2), pick(s.written("first"), "after.n"))
}

func TestChangesPassWholeFromOneStreamToAnother(t *testing.T) {
	t.Parallel()
	const count, filter = 500, "{change_filter: {rules: [{name: all}]}}"
	server, s := testcanal.Start(t), startStreams(t, nil)
	appendCounts(server, testcanal.NewLog(), 0, count)
	for name, config := range map[string]string{
		"first": fmt.Sprintf("input: {canal_server: {addresses: [%q], destination: example}}\npipeline: {processors: [%s, %[2]s]}\noutput: {inproc: pipe}",
			server.Addr, filter),
		"second": "input: {inproc: pipe}\npipeline: {processors: [" + filter + "]}\noutput: {stdout: {}}",
	} {
		code, answer := s.call(http.MethodPost, "/streams/"+name, config)
		require.Equal(t, http.StatusOK, code, answer)
	}
	s.Await("every ack", server.AllAcked)
	lines := s.Stop().Lines()
	require.Len(t, lines, count)
	for n, line := range lines {
		require.Contains(t, gjson.Get(line, "after").Raw, ":"+strconv.Itoa(n)+"}")
	}
}

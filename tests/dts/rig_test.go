// Package dts_test runs the binary against a stand-in for DTS and a real Redis.
package dts_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// epoch is the time from which tests count their seconds.
const epoch = 1718000000

func row(id int, second int64) testdts.Record {
	return testdts.Record{
		Seconds: epoch + second, Object: "shop.orders", Key: []string{"id"},
		Fields: []testdts.Field{{Name: "id", Type: 8}}, After: []testdts.Value{testdts.Int(id)},
	}
}

// rows are the ids from first to last, perSecond of them in each second.
func rows(first, last, perSecond int) (records []testdts.Record) {
	for _, id := range sequence(first, last) {
		records = append(records, row(id, int64(id/perSecond)))
	}
	return records
}

func mark(op testdts.Operation, second int64) testdts.Record {
	return testdts.Record{Op: op, Seconds: epoch + second}
}

func sequence(first, last int) (ids []int) {
	for id := first; id <= last; id++ {
		ids = append(ids, id)
	}
	return ids
}

func idsOf(tb testing.TB, lines []string) (ids []int) {
	for _, line := range lines {
		var event struct{ Key struct{ ID int } }
		require.NoError(tb, json.Unmarshal([]byte(line), &event), line)
		ids = append(ids, event.Key.ID)
	}
	return ids
}

// awaitID returns the ids that a process has printed, once the last of them is id.
func awaitID(tb testing.TB, process *testbinary.Process, id int) (ids []int) {
	tb.Helper()
	process.Await(fmt.Sprintf("row %d", id), func() bool {
		lines := process.Lines()
		if len(lines) == 0 || idsOf(tb, lines[len(lines)-1:])[0] != id {
			return false
		}
		ids = idsOf(tb, lines)
		return true
	})
	return ids
}

// requireNoGap allows a stream to go back and repeat, but never to skip.
func requireNoGap(tb testing.TB, last int, runs ...[]int) {
	tb.Helper()
	previous := -1
	for _, id := range slices.Concat(runs...) {
		require.LessOrEqual(tb, id, previous+1, "rows were skipped")
		previous = id
	}
	require.Equal(tb, last, previous)
}

// rig is a pipeline with all three stores.
type rig struct {
	*testbinary.Pipeline
	t     *testing.T
	dts   *testdts.Server
	redis *testserver.Redis
	// address is where serveMetrics listens.
	address string
}

// newRig takes further settings of the input, as YAML's `name: value`.
func newRig(t *testing.T, settings ...string) *rig {
	t.Parallel()
	r := &rig{t: t, dts: testdts.Start(t), redis: testserver.StartRedis(t)}
	return r.sibling(settings...)
}

// sibling is a pipeline on another machine, with the same servers.
func (r *rig) sibling(settings ...string) *rig {
	other := *r
	other.Pipeline = testbinary.New(r.t, "")
	other.configure(settings...)
	return &other
}

func (r *rig) configure(settings ...string) { r.Configure("%s", r.config(settings...)) }

func (r *rig) config(settings ...string) string {
	if !strings.Contains(strings.Join(settings, ""), "checkpoint_period") {
		settings = append(settings, "checkpoint_period: 20ms")
	}
	return fmt.Sprintf(`
input:
  aliyun_dts: {%s, checkpoint: {path: state, cache: positions}, %s}
cache_resources:
  - {label: positions, redis_checkpoint: {url: %q}}
`, r.dts.Fields(), strings.Join(settings, ", "), r.redis.URL())
}

// sdkDocument is a checkpoint as the Java SDK writes it. No test's store has its offset.
func sdkDocument(second int64) string {
	return fmt.Sprintf(`{"groupID":%q,"streamCheckpoint":[{"partition":0,"offset":77777,"topic":%q,"timestamp":%d,"info":""}]}`,
		testdts.SID, testdts.Topic, epoch+second)
}

func (r *rig) filePath() string {
	return filepath.Join(r.Dir, "state", "localCheckpointStore-"+testdts.SID)
}

func (r *rig) writeFile(content string) {
	require.NoError(r.t, os.MkdirAll(filepath.Dir(r.filePath()), 0o750))
	require.NoError(r.t, os.WriteFile(r.filePath(), []byte(content), 0o600))
}

// held is the second that each store holds, counted from epoch.
type held struct{ file, server, user int64 }

// none is an empty store.
const none = -epoch

func (r *rig) store(h held) {
	require.NoError(r.t, os.RemoveAll(r.filePath()))
	if h.file != none {
		r.writeFile(sdkDocument(h.file))
	}
	require.NoError(r.t, r.redis.Client.Del(r.t.Context(), testdts.SID).Err())
	if h.user != none {
		require.NoError(r.t, r.redis.Client.Set(r.t.Context(), testdts.SID, sdkDocument(h.user), 0).Err())
	}
	if h.server != none {
		r.dts.Commit(77777, strconv.FormatInt(epoch+h.server, 10))
	}
}

func secondIn(document []byte) int64 {
	var parsed struct{ StreamCheckpoint [1]struct{ Timestamp int64 } }
	_ = json.Unmarshal(document, &parsed) // an empty store gives none
	return parsed.StreamCheckpoint[0].Timestamp - epoch
}

func (r *rig) inFile() int64 {
	document, _ := os.ReadFile(r.filePath())
	return secondIn(document)
}

func (r *rig) onServer() int64 {
	_, metadata := r.dts.Committed()
	seconds, _ := strconv.ParseInt(metadata, 10, 64)
	return seconds - epoch
}

func (r *rig) stored() held {
	return held{r.inFile(), r.onServer(), secondIn([]byte(r.redis.Client.Get(r.t.Context(), testdts.SID).Val()))}
}

func everywhere(second int64) held { return held{second, second, second} }

func (r *rig) awaitStored(process *testbinary.Process, second int64) {
	r.t.Helper()
	process.Await(fmt.Sprintf("second %d in every store", second), func() bool { return r.stored() == everywhere(second) })
}

func startFrom(second int64) string { return fmt.Sprintf("start_from: %d", epoch+second) }

const (
	subscribe = "mode: subscribe, session_timeout: 6s"
	assign    = "mode: assign"
	stopAtEnd = "stop_at_end: true"
)

func eachMode(t *testing.T, test func(t *testing.T, mode string)) {
	t.Parallel()
	t.Run("assign", func(t *testing.T) { test(t, assign) })
	t.Run("subscribe", func(t *testing.T) { test(t, subscribe) })
}

func (r *rig) readFile() string {
	content, err := os.ReadFile(r.filePath())
	require.NoError(r.t, err)
	return string(content)
}

// serveMetrics is configure with an HTTP server. The result sums a metric's series.
func (r *rig) serveMetrics(settings ...string) func(name string) float64 {
	address := "127.0.0.1:" + strconv.Itoa(testserver.FreePort(r.t))
	r.address = address
	r.Configure("%shttp: {address: %q}", r.config(settings...), address)
	return func(name string) (sum float64) {
		response, err := http.Get("http://" + address + "/metrics")
		require.NoError(r.t, err)
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); lines.Scan(); {
			series, text, _ := strings.Cut(lines.Text(), "} ")
			if value, _ := strconv.ParseFloat(text, 64); strings.HasPrefix(series, name+"{") {
				sum += value
			}
		}
		return sum
	}
}

// answers reports whether a route of the server that serveMetrics set up gives 200.
func (r *rig) answers(route string) bool {
	response, err := http.Get("http://" + r.address + route)
	require.NoError(r.t, err)
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

package search

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/testkit/testfeed"
)

func TestMain(m *testing.M) {
	testfeed.Install()
	m.Run()
}

// badRow is one that the standIn rejects.
const badRow = `{"n":"bad"}`

// standIn is an index that ignores versions, and takes a random time to start on each request.
type standIn struct {
	// faults is the share of requests that fail in some way, and mostBytes the largest that is taken.
	faults    float64
	mostBytes int
	// gate holds up requests while it is locked.
	gate sync.RWMutex

	mu                sync.Mutex // guards all below
	random            *rand.Rand
	documents         map[string]string
	written           []int64 // each row's n
	sizes             []int   // each request's actions
	running, mostRuns int
}

func (s *standIn) feed(t *testing.T, history testfeed.History, input, settings string) *testfeed.Feed {
	s.random, s.documents = rand.New(rand.NewPCG(uint64(len(input)), 2)), map[string]string{}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	return testfeed.Start(t, history, input, fmt.Sprintf("output: {search_writer: {url: %q, index: i, id: '${! @key }', external_version: false, %s}}", server.URL, settings))
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.running++
	s.mostRuns = max(s.mostRuns, s.running)
	delay := time.Duration(s.random.IntN(4000)) * time.Microsecond
	s.mu.Unlock()
	time.Sleep(delay)
	s.gate.RLock()
	defer s.gate.RUnlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running--
	if s.mostBytes > 0 && len(body) > s.mostBytes {
		w.WriteHeader(http.StatusRequestEntityTooLarge)
		return
	}
	isFaulty, losesAnswer := s.random.Float64() < s.faults, s.random.IntN(2) == 0
	var results []string
	for lines := strings.Fields(string(body)); len(lines) > 0; lines = lines[1:] {
		id, row := gjson.Get(lines[0], "*._id").Str, ""
		if strings.HasPrefix(lines[0], `{"index"`) {
			lines = lines[1:]
			row = lines[0]
		}
		result := accepted
		switch {
		case row == badRow:
			result = failed(400, "document_parsing_exception", notALong)
		case isFaulty && s.random.IntN(10) == 0:
			result = failed(429, "", "")
		case row == "":
			delete(s.documents, id)
		default:
			s.documents[id], s.written = row, append(s.written, gjson.Get(row, "n").Int())
		}
		results = append(results, result)
	}
	s.sizes = append(s.sizes, len(results))
	if isFaulty && losesAnswer {
		panic(http.ErrAbortHandler)
	}
	fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(results, ","))
}

func TestAnIndexEndsEqualWithoutVersionsWhateverBefallsItsRequests(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct {
		input, settings string
		index           *standIn
	}{
		{"max_batch_count: 2000", "", &standIn{}},
		{"max_batch_count: 2000", "max_request_bytes: 50000", &standIn{faults: 0.01}},
		{"max_batch_count: 50", "", &standIn{faults: 0.02}},
		{"max_batch_count: 300", "", &standIn{mostBytes: 150_000}},
		{"lanes: 8", "", &standIn{faults: 0.01}},
		{"lanes: 32, max_batch_count: 20", "", &standIn{faults: 0.01}},
	} {
		t.Run(c.input+", "+c.settings, func(t *testing.T) {
			t.Parallel()
			history := testfeed.NewHistory(uint64(seed), 20_000)
			history[12_000].Row, history[12_060].Row, history[17_000].Row = badRow, badRow, badRow
			require.EqualValues(t, 3, c.index.feed(t, history, "on_reject: skip, "+c.input, c.settings).Finish(t).Rejects)
			history.Without(badRow).RequireCopy(t, c.index.documents)
		})
	}
}

func TestALoneChangeIsNotRejectedForItsNeighboursInARequest(t *testing.T) {
	t.Parallel()
	index, history := &standIn{mostBytes: 1500}, testfeed.NewHistory(1, 400)
	history[20].Row, history[300].Row = badRow, badRow
	stats := index.feed(t, history, "on_reject: skip, max_batch_count: 1", "").Finish(t)
	require.EqualValues(t, 2, stats.Rejects)
	require.Zero(t, stats.Retries)
	require.Greater(t, slices.Max(index.sizes), 1)
	history.Without(badRow).RequireCopy(t, index.documents)
}

func TestOneRequestAtATimeKeepsTheOrderOfAllDocuments(t *testing.T) {
	t.Parallel()
	index := &standIn{}
	index.feed(t, testfeed.NewHistory(2, 20_000), "max_batch_count: 2000", "parallel_requests: 1").Finish(t)
	require.Equal(t, 1, index.mostRuns)
	require.IsIncreasing(t, index.written)
}

func TestBatchesWithTheSameDocumentsShareARoundTrip(t *testing.T) {
	t.Parallel()
	index, history := &standIn{}, testfeed.NewHistory(3, 20_000)
	run := index.feed(t, history, "max_batch_count: 10", "")
	run.Await(t, func(s lane.Stats) bool { return s.Delivered > 500 })
	index.gate.Lock()
	run.Await(t, func(s lane.Stats) bool { return s.BatchesInFlight >= 10 })
	index.gate.Unlock()
	run.Finish(t)
	require.Less(t, len(index.sizes), len(history)/10/2)
	history.RequireCopy(t, index.documents)
}

func TestNothingBehindAStopIsWritten(t *testing.T) {
	t.Parallel()
	index, history := &standIn{}, testfeed.NewHistory(4, 12_000)
	history[8050] = testfeed.Change{}
	run := index.feed(t, history, "max_batch_count: 200", "")
	require.EqualValues(t, 8050, run.Wait(t).Delivered)
	require.ErrorContains(t, run.Stop(), "on_truncate")
	history[:8050].RequireCopy(t, index.documents)
}

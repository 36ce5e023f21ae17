package sinks

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/testkit/testfeed"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func (i index) feed(t *testing.T, history testfeed.History, input, url, settings string) *testfeed.Feed {
	i.Do(t, http.MethodPut, "/"+i.name, `{"settings":{"number_of_shards":2},"mappings":{"properties":{"n":{"type":"long"}}}}`)
	return testfeed.Start(t, history, "max_batch_count: 300, "+input,
		fmt.Sprintf("output: {search_writer: {url: %q, index: %s, id: '${! @key }', %s}}", url, i.name, settings))
}

func TestAnIndexEndsEqualAfterCutsARejectAndATruncate(t *testing.T) {
	t.Parallel()
	const bad = `{"n":"bad"}`
	for seed, input := range []string{"lanes: 1", "lanes: 8", "lanes: 32"} {
		i, history := newIndex(t), testfeed.NewHistory(uint64(seed), 8000)
		history[3000], history[6000].Row = testfeed.Change{}, bad
		proxy := testserver.StartProxy(t, testserver.StartDistantProxy(t, i.Addr, 4*time.Millisecond))
		run := i.feed(t, history, "on_reject: skip, "+input, "http://"+proxy.Addr, "on_truncate: clear")
		run.Disturb(t, 4, proxy.Cut)
		require.EqualValues(t, 1, run.Finish(t).Rejects)
		history.Without(bad).RequireCopy(t, i.documents(t))
	}
}

func TestAnIndexEndsEqualWithoutVersions(t *testing.T) {
	t.Parallel()
	for seed, input := range []string{"lanes: 1", "lanes: 8"} {
		i, history := newIndex(t), testfeed.NewHistory(uint64(seed), 8000)
		i.feed(t, history, input, "http://"+testserver.StartDistantProxy(t, i.Addr, 4*time.Millisecond), "external_version: false").Finish(t)
		history.RequireCopy(t, i.documents(t))
	}
}

func TestARequestAmongSeveralBatchesThatArrivesLateChangesNothing(t *testing.T) {
	t.Parallel()
	i, history := newIndex(t), testfeed.NewHistory(1, 8000)
	h := startHolder(t, i.URL())
	run := i.feed(t, history, "", h.URL, "")
	run.Await(t, func(s lane.Stats) bool { return s.Delivered > 1000 && s.BatchesInFlight > 2 })
	h.holding.Store(true)
	require.Positive(t, run.Finish(t).Retries)
	response, err := http.Post(i.URL()+"/_bulk", "application/x-ndjson", bytes.NewReader(<-h.held))
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	history.RequireCopy(t, i.documents(t))
}

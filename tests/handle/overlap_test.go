package handle_test

import (
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// unfairStore lets requests overtake each other. As InfluxDB 1 does, it keeps the last
// value of a series and time, and stores the good lines of a request that has a bad one.
type unfairStore struct {
	url string

	mu   sync.Mutex // guards all below
	luck *rand.Rand
	// outages is how many requests are still to fail, before or after they are stored.
	outages int
	// values are by series, and then by time. The first value of a series sets its type.
	values         map[string]map[int64]string
	isText         map[string]bool
	out, mostOut   int
	olderOverNewer int
}

func startUnfairStore(t *testing.T, seed, outages int) *unfairStore {
	s := &unfairStore{luck: rand.New(rand.NewPCG(uint64(seed), 2)), outages: outages, values: map[string]map[int64]string{}, isText: map[string]bool{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *unfairStore) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	s.out++
	s.mostOut = max(s.mostOut, s.out)
	delay := time.Duration(s.luck.IntN(12)) * time.Millisecond
	s.mu.Unlock()
	time.Sleep(delay)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.out--
	fails := s.outages > 0 && s.luck.IntN(15) == 0
	isWhole := fails && s.luck.IntN(2) == 0 || s.store(string(body))
	if fails {
		s.outages--
		w.WriteHeader(http.StatusServiceUnavailable)
	} else if !isWhole {
		http.Error(w, "partial write: field type conflict", http.StatusBadRequest)
	}
}

func (s *unfairStore) store(body string) (isWhole bool) {
	isWhole = true
	for line := range strings.Lines(body) {
		parts := strings.Fields(line)
		series, value := parts[0], strings.TrimPrefix(parts[1], "n=")
		at, _ := strconv.ParseInt(parts[2], 10, 64)
		if s.values[series] == nil {
			s.values[series], s.isText[series] = map[int64]string{}, value[0] == '"'
		}
		if s.isText[series] != (value[0] == '"') {
			isWhole = false
			continue
		}
		if s.values[series][at] > value {
			s.olderOverNewer++
		}
		s.values[series][at] = value
	}
	return isWhole
}

// feed has the store take points from one partition, with keys that are not their series.
func (s *unfairStore) feed(t *testing.T, seed int, points []string) {
	topic := newTopic(t, 1)
	var records []*kgo.Record
	for n, point := range points {
		records = append(records, &kgo.Record{Topic: topic.name, Key: fmt.Append(nil, n), Value: []byte(point)})
	}
	topic.Produce(t, records...)
	var processors string
	if seed%2 == 1 {
		processors = "{http_handle: {" + startHandle(t, asJSON) + "}}"
	}
	testbinary.New(t, `
input:
  kafka_consumer: {brokers: [%q], topics: [%s], group: g, stop_at_end: true, on_reject: skip, max_batch_count: 20, lanes: %d}
pipeline: {processors: [%s]}
output:
  line_protocol: {target: influxdb_v1, url: %q, database: d}
`, topic.Brokers, topic.name, []int{1, 8, 32}[seed%3], processors, s.url).Start().Succeeds()
	require.Greater(t, s.mostOut, 2, "requests out at once")
}

// reading has a value whose text sorts as its number does.
func reading(series string, n int, seconds int64) (point, value string) {
	value = strconv.Itoa(10_000 + n)
	return fmt.Sprintf(`{"measurement":%q,"fields":{"n":%s},"time":%d}`, series, value, seconds), value
}

func conflicting(series string) string {
	return fmt.Sprintf(`{"measurement":%q,"fields":{"n":"text"},"time":1700000000}`, series)
}

// The name of each subtest is its seed.
func forSeeds(t *testing.T, count int, test func(t *testing.T, seed int, luck *rand.Rand)) {
	t.Parallel()
	for seed := range count {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed, rand.New(rand.NewPCG(uint64(seed), 1)))
		})
	}
}

func TestWritesToOneSeriesAndTimeLandInOrder(t *testing.T) {
	forSeeds(t, 6, func(t *testing.T, seed int, luck *rand.Rand) {
		var points []string
		want, outages, hasRejects := map[string]map[int64]string{"a": {}, "b": {}}, 4*(seed/2), seed >= 3
		for n := range 2000 {
			// Some times come again soon after, and one all along.
			series, seconds := []string{"a", "b"}[luck.IntN(2)], 1_700_000_000+int64(n+luck.IntN(100))/2
			if luck.IntN(30) == 0 {
				seconds = 1_700_000_000
			}
			point, value := reading(series, n, seconds)
			points, want[series][seconds*1e9] = append(points, point), value
			if hasRejects && n%700 == 699 {
				points = append(points, conflicting(series))
			}
		}
		store := startUnfairStore(t, seed, outages)
		store.feed(t, seed, points)
		require.Equal(t, want, store.values)
		if outages == 0 { // a request that is repeated starts with older values
			require.Zero(t, store.olderOverNewer)
		}
	})
}

func TestPointsWithNoTimeAreStoredOnceAndInOrder(t *testing.T) {
	forSeeds(t, 4, func(t *testing.T, seed int, luck *rand.Rand) {
		var points, want, got []string
		bad := 500 + luck.IntN(500)
		for n := range 1500 {
			point, value := reading("a", n, 0)
			points, want = append(points, point), append(want, value)
			if n == bad {
				points = append(points, conflicting("a"))
			}
		}
		store := startUnfairStore(t, seed, 4)
		store.feed(t, seed, points)
		for _, at := range slices.Sorted(maps.Keys(store.values["a"])) {
			got = append(got, store.values["a"][at])
		}
		require.Equal(t, want, got)
	})
}

func TestTheFirstValueOfAFieldSetsItsType(t *testing.T) {
	forSeeds(t, 2, func(t *testing.T, seed int, _ *rand.Rand) {
		var points []string
		for n := range 2400 {
			// A series is new in one batch, and has a text in the next.
			series := fmt.Sprint("s", n/300)
			point, _ := reading("other", n, 1_700_000_000+int64(n))
			switch n % 300 {
			case 250:
				point, _ = reading(series, n, 1_700_000_001)
			case 271:
				point = conflicting(series)
			}
			points = append(points, point)
		}
		store := startUnfairStore(t, seed, 0)
		store.feed(t, seed, points)
		require.Len(t, store.isText, 9)
		require.NotContains(t, slices.Collect(maps.Values(store.isText)), true)
	})
}

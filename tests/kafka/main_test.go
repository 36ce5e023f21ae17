// Package kafka_test runs the binary against a cluster. Tests that neither
// configure nor break the cluster use the real one in KAFKA_BROKERS, if set.
package kafka_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	peers.Serve()
	code := m.Run()
	testserver.StopShared()
	os.Exit(code)
}

// topic is a new topic, which a group of the same name reads.
type topic struct {
	*testserver.Kafka
	tb   testing.TB
	name string
}

func newTopic(tb testing.TB, cluster *testserver.Kafka, partitions int32) topic {
	return topic{cluster, tb, cluster.NewTopic(tb, partitions)}
}

// input is an input section, with more fields in flow style.
func (t topic) input(more string) string { return t.inputOf(t.name, more) }

func (t topic) inputOf(group, more string) string {
	return fmt.Sprintf("input:\n  kafka_consumer: {brokers: [%q], topics: [%s], group: %s, %s}\n", t.Brokers, t.name, group, more)
}

func (t topic) output(more string) string {
	return fmt.Sprintf("output:\n  kafka_producer: {brokers: [%q], topic: %s, %s}\n", t.Brokers, t.name, more)
}

const stdout = "output: {stdout: {}}\n"

func pipeline(tb testing.TB, sections ...string) *testbinary.Pipeline {
	return testbinary.New(tb, "%s", strings.Join(sections, "\n"))
}

func mapping(text string) string {
	return fmt.Sprintf("pipeline: {processors: [{mapping: %q}]}\n", text)
}

// example runs a file of config/, with variables as NAME=VALUE.
func example(tb testing.TB, name string, variables ...string) *testbinary.Pipeline {
	p := pipeline(tb, testbinary.Example(tb, name))
	p.Env = variables
	return p
}

func (t topic) write(partition int32, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: t.name, Partition: partition, Value: []byte(value)})
	}
	t.Produce(t.tb, records...)
}

// recreate needs a fake cluster.
func (t topic) recreate() {
	require.NoError(t.tb, t.Fake.DeleteTopic(t.name))
	require.NoError(t.tb, t.Fake.CreateTopic(t.name, 1, nil))
}

func (t topic) records() []*kgo.Record { return t.Records(t.tb, t.name) }

func (t topic) values() (values []string) {
	for _, record := range t.records() {
		values = append(values, string(record.Value))
	}
	return values
}

func (t topic) admin() *kadm.Client { return kadm.NewClient(t.Client(t.tb)) }

// committed has the group's offset for each partition that has one.
func (t topic) committed() map[int32]int64 {
	admin := t.admin()
	defer admin.Close()
	fetched, _ := admin.FetchOffsets(t.tb.Context(), t.name) // there may be no group yet
	offsets := map[int32]int64{}
	for partition, response := range fetched[t.name] {
		offsets[partition] = response.At
	}
	return offsets
}

func numbers(prefix string, from, to int) (texts []string) {
	for n := from; n < to; n++ {
		texts = append(texts, prefix+strconv.Itoa(n))
	}
	return texts
}

func withPrefix(lines []string, prefix string) []string {
	return slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

// sink is an HTTP server that takes each batch as one request of lines.
type sink struct {
	url   string
	mu    sync.Mutex
	lines []string
}

// newSink asks accept about each batch, which may block. Nil accepts all.
func newSink(tb testing.TB, accept func(batch []string) bool) *sink {
	s := &sink{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		batch := strings.Split(string(bytes.TrimSpace(body)), "\n")
		if err != nil || accept != nil && !accept(batch) {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.lines = append(s.lines, batch...)
	}))
	tb.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *sink) output() string {
	return fmt.Sprintf("output:\n  http_client: {url: %q, retries: 0, timeout: 2m}\n  processors: [{archive: {format: lines}}]\n", s.url)
}

func (s *sink) written() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.lines)
}

func (s *sink) holds(count int) func() bool {
	return func() bool { return len(s.written()) >= count }
}

// Package handle_test runs the binary between Kafka, a handle and a store.
package handle_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// topic is a new topic, which a group of the same name reads.
type topic struct {
	*testserver.Kafka
	tb    testing.TB
	name  string
	admin *kadm.Client
}

func newTopic(tb testing.TB, partitions int32) topic {
	cluster := testserver.StartKafka(tb)
	return topic{cluster, tb, cluster.NewTopic(tb, partitions), kadm.NewClient(cluster.Client(tb))}
}

func (t topic) write(values ...string) topic {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: t.name, Value: []byte(value)})
	}
	t.Produce(t.tb, records...)
	return t
}

// committed sums the group's offsets.
func (t topic) committed() (sum int) {
	fetched, _ := t.admin.FetchOffsets(t.tb.Context(), t.name) // there may be no group yet
	for _, response := range fetched[t.name] {
		sum += int(max(response.At, 0))
	}
	return sum
}

// pipeline reads the topic to its end. Each part is more fields, in flow style.
func (t topic) pipeline(input, handle, output string) *testbinary.Pipeline {
	return testbinary.New(t.tb, `
input:
  kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s, stop_at_end: true, commit_period: 50ms, %s}
pipeline:
  processors: [{http_handle: {%s}}]
output:
  line_protocol: {%s}
shutdown_timeout: 1s
`, t.Brokers, t.name, input, handle, output)
}

const deadLetters = "dead_letter: {file: {path: rejected.jsonl}}"

type letter struct{ Position, Reason, Content string }

func lettersOf(tb testing.TB, p *testbinary.Pipeline) (letters []letter) {
	text, err := os.ReadFile(filepath.Join(p.Dir, "rejected.jsonl"))
	require.NoError(tb, err)
	for line := range strings.Lines(string(text)) {
		var l letter
		require.NoError(tb, json.Unmarshal([]byte(line), &l))
		letters = append(letters, l)
	}
	return letters
}

// startHandle returns the url field for a handle that is given the values.
func startHandle(tb testing.TB, answer func(w http.ResponseWriter, values [][]byte)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var items []struct{ Value []byte }
		body, _ := io.ReadAll(r.Body)
		if json.Unmarshal(body, &items) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		var values [][]byte
		for _, item := range items {
			values = append(values, item.Value)
		}
		answer(w, values)
	}))
	tb.Cleanup(server.Close)
	return "url: " + server.URL
}

// asJSON and asLines are handles whose messages are points already.
func asJSON(w http.ResponseWriter, values [][]byte) {
	w.Header().Set("Content-Type", "application/json")
	separator := "["
	for _, value := range values {
		fmt.Fprintf(w, "%s%s", separator, value)
		separator = ","
	}
	fmt.Fprint(w, "]")
}

func asLines(w http.ResponseWriter, values [][]byte) {
	for _, value := range values {
		fmt.Fprintf(w, "%s\n", value)
	}
}

// startProgram runs a handle that takes its address as its last argument.
func startProgram(tb testing.TB, path string, args ...string) (program *testserver.Process, url string) {
	address := fmt.Sprint("127.0.0.1:", testserver.FreePort(tb))
	program = &testserver.Process{Path: path, Args: append(args, address), LogPath: filepath.Join(tb.TempDir(), "log"), Probe: func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	}}
	tb.Cleanup(program.Kill)
	program.Start(tb)
	return program, "http://" + address + "/"
}

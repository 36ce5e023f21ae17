package handle_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const consumer = `
input:
  kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s, stall_timeout: 300ms}
pipeline:
  processors: [{http_handle: {%s}}]
output:
  line_protocol: {target: stdout}
shutdown_timeout: 1s
`

func TestAnOutageOfTheHandleShowsInReadiness(t *testing.T) {
	t.Parallel()
	var back atomic.Bool
	handle := startHandle(t, func(w http.ResponseWriter, values [][]byte) {
		if !back.Load() {
			http.Error(w, "deploying", http.StatusServiceUnavailable)
			return
		}
		asLines(w, values)
	})
	topic, address := newTopic(t, 1).write(numbered(3)...), fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	run := testbinary.New(t, consumer+"http: {address: %q}", topic.Brokers, topic.name, handle, address).Start()
	get := func(path string) (status int, body string) {
		reply, err := http.Get("http://" + address + path)
		if err != nil {
			return 0, ""
		}
		defer reply.Body.Close()
		text, _ := io.ReadAll(reply.Body)
		return reply.StatusCode, string(text)
	}
	run.Await("the cause in the status", func() bool {
		_, body := get("/status")
		return strings.Contains(body, "stalled") && strings.Contains(body, "deploying")
	})
	status, _ := get("/isready")
	require.Equal(t, http.StatusServiceUnavailable, status)

	back.Store(true)
	run.Await("the points and readiness", func() bool {
		status, _ := get("/isready")
		return status == http.StatusOK && len(pointsOf(run)) == 3
	})
}

func TestRetriesEndWhenThePartitionMoves(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, 2)
	for partition := range int32(2) {
		topic.Produce(t, &kgo.Record{Topic: topic.name, Partition: partition, Value: []byte(numbered(1)[0])})
	}
	away := startHandle(t, func(w http.ResponseWriter, _ [][]byte) { w.WriteHeader(http.StatusBadGateway) })
	stuck := testbinary.New(t, consumer, topic.Brokers, topic.name, away+", threads: 2").Start()
	stuck.AwaitLog("502")
	second := testbinary.New(t, consumer, topic.Brokers, topic.name, startHandle(t, asLines)).Start()
	second.Await("the partition that moved", func() bool { return len(pointsOf(second)) > 0 })
	require.NotContains(t, stuck.Log(), "has not answered its last batch")
}

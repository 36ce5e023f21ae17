package handle_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// store is a server under the example. Reading n has the value n.
type store struct {
	target, url string
	process     *testserver.Process
	kill        func()
	readings    func() map[int]bool
}

func TestExampleWithThePythonHandleAndInfluxDB(t *testing.T) {
	t.Parallel()
	python := testserver.Program(t, "python3")
	influx := testserver.StartInfluxDB(t)
	influx.Query(t, "", "CREATE DATABASE metrics")
	handle, url := startProgram(t, python, filepath.Join(testbinary.Root(), "examples", "handle-python", "handle.py"))
	runExample(t, handle, url, store{"influxdb_v1", influx.URL, &influx.Process, influx.Kill, func() map[int]bool {
		stored := map[int]bool{}
		for _, series := range influx.Query(t, "metrics", "SELECT celsius FROM temperature") {
			for _, row := range series.Values {
				n, _ := row[1].(json.Number).Int64()
				stored[int(n)] = true
			}
		}
		return stored
	}})
}

func TestExampleWithTheGoHandleAndVictoriaMetrics(t *testing.T) {
	t.Parallel()
	vm := testserver.StartVictoriaMetrics(t)
	path := filepath.Join(t.TempDir(), "handle")
	build := exec.Command("go", "build", "-o", path, "./examples/handle-go")
	build.Dir = testbinary.Root()
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	handle, url := startProgram(t, path)
	// VictoriaMetrics answers before a write is on disk, so no writer can make up
	// for its kill -9. It gets SIGTERM.
	runExample(t, handle, url, store{"victoriametrics", vm.URL, &vm.Process, vm.Stop, func() map[int]bool {
		stored := map[int]bool{}
		for _, series := range vm.Export(t, "temperature_celsius") {
			for _, n := range series.Values {
				stored[int(n)] = true
			}
		}
		return stored
	}})
}

func runExample(t *testing.T, handle *testserver.Process, handleURL string, s store) {
	const partitions, wave = 2, 3000
	topic, start, written := newTopic(t, partitions), time.Now().Add(-24*time.Hour).Unix(), 0
	writeWave := func() {
		var records []*kgo.Record
		for end := written + wave; written < end; written++ {
			value := fmt.Appendf(nil, `{"sensor":"s %d","celsius":%d,"time":%d}`, written%7, written, start+int64(written))
			records = append(records, &kgo.Record{Topic: topic.name, Partition: int32(written % partitions), Value: value})
		}
		topic.Produce(t, records...)
	}
	p := testbinary.New(t, "%s", testbinary.Example(t, "kafka_handle_influxdb.yaml"))
	p.Env = []string{
		"KAFKA_BROKERS=" + topic.Brokers, "KAFKA_TOPIC=" + topic.name, "KAFKA_GROUP=" + topic.name,
		"HANDLE_URL=" + handleURL, "STORE_TARGET=" + s.target, "STORE_URL=" + s.url,
	}
	run := p.Start()
	// outage ends a server while a wave is on its way, and lasts until commits,
	// which come once a second, have had their chance to run ahead.
	outage := func(peer string, kill func()) (committed int) {
		before := written
		writeWave()
		run.Await("the wave's first point", func() bool { return len(s.readings()) > before })
		kill()
		writeWave()
		run.AwaitLog("no answer from " + peer)
		since := time.Now()
		run.Await("a commit period", func() bool { return time.Since(since) > 1500*time.Millisecond })
		committed = topic.committed()
		require.LessOrEqual(t, committed, written-wave)
		return committed
	}

	committed := outage("the handle", handle.Kill)
	run.Await("what was committed in the store", func() bool { return len(s.readings()) >= committed })
	handle.Start(t)
	run.Await("the points after the handle's outage", func() bool { return len(s.readings()) == written })

	outage(map[string]string{"influxdb_v1": "InfluxDB", "victoriametrics": "VictoriaMetrics"}[s.target], s.kill)
	s.process.Start(t)
	run.Await("every point", func() bool { return len(s.readings()) == written })
	run.Stop()
	require.Equal(t, written, topic.committed())
	for n := range s.readings() {
		require.Less(t, n, written)
	}
	require.NoFileExists(t, filepath.Join(p.Dir, "rejected.jsonl"))
}

func TestDeadLettersAreFedBackAsTheyWere(t *testing.T) {
	t.Parallel()
	topic := newTopic(t, 1)
	records := []*kgo.Record{
		{Value: []byte("m n=1i 1\r"), Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("<é>\n")}}},
		{Value: []byte("\xFF\x00\n"), Key: []byte("\x00\xFE"), Headers: []kgo.RecordHeader{{Key: "empty"}}},
		{Value: nil, Key: []byte("gone")},
		{Value: []byte{}},
		{Value: []byte(strings.Repeat("long ", 20_000))},
	}
	var values [][]byte
	for _, record := range records {
		record.Topic, values = topic.name, append(values, record.Value)
	}
	topic.Produce(t, records...)

	// Both runs log each message as the handle's processor is given it.
	const witness = `{log: {message: 'SEEN ${! content().encode("hex").hash("sha256").encode("hex") } ${! metadata().map_each(m -> m.value.type() + m.value.string().encode("hex")).string().encode("hex") }'}}`
	seenIn := func(run *testbinary.Process) map[string]bool {
		seen := map[string]bool{}
		for _, part := range strings.Split(run.Log(), "SEEN ")[1:] {
			seen[part[:strings.IndexByte(part, '"')]] = true
		}
		return seen
	}
	refusing := startHandle(t, func(w http.ResponseWriter, _ [][]byte) { w.WriteHeader(http.StatusUnprocessableEntity) })
	first := topic.pipeline(deadLetters, refusing, "target: stdout")
	config, err := os.ReadFile(filepath.Join(first.Dir, testbinary.ConfigFile))
	require.NoError(t, err)
	first.Configure("%s", strings.Replace(string(config), "processors: [", "processors: ["+witness+", ", 1))
	original := seenIn(first.Start().Succeeds())
	require.Len(t, original, len(records))

	received := make(chan []byte, len(records))
	repaired := startHandle(t, func(w http.ResponseWriter, values [][]byte) {
		for _, value := range values {
			received <- value
			fmt.Fprintf(w, "m bytes=%di 1624550216\n", len(value))
		}
	})
	again := testbinary.New(t, "%s", strings.Replace(testbinary.Example(t, "dead_letter_feed_back.yaml"), "    - http_handle:", "    - "+witness+"\n    - http_handle:", 1))
	again.Env = []string{"DEAD_LETTERS=" + filepath.Join(first.Dir, "rejected.jsonl"), "HANDLE_URL=" + strings.TrimPrefix(repaired, "url: "), "STORE_TARGET=stdout"}
	run := again.Start().Succeeds()
	require.Equal(t, original, seenIn(run))
	for _, want := range values {
		require.Equal(t, want, <-received)
		require.Contains(t, run.Lines(), fmt.Sprintf("m bytes=%di 1624550216000000000", len(want)))
	}
}

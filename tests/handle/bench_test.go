package handle_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/point"
	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testbench.Peers{}.Serve()
	os.Exit(m.Run())
}

type shape struct {
	name                     string
	rows, partitions, fields int
	textBytes                int
	sinkDelay, roundTrip     time.Duration
	// repeatEvery is how often a point has the series and time of the first, or 0.
	repeatEvery int
}

// job is a topic of points, a handle that decodes and returns them, and a sink.
// Both servers do as little as they can, since they share the cores.
type job struct {
	topic
	rows            int
	want            uint64
	handleURL, sink string
	runs            int

	mu     sync.Mutex
	bodies [][]byte
}

func newJob(b *testing.B, s shape, rows int, handleDelay time.Duration) *job {
	j := &job{topic: newTopic(b, int32(s.partitions)), rows: rows}
	records := make([]*kgo.Record, j.rows)
	text := strings.Repeat(`GET "/a" 温 `, s.textBytes/13+1)
	for n := range records {
		id := n
		if s.repeatEvery > 0 && n%s.repeatEvery == 0 {
			id = 0
		}
		value := fmt.Appendf(nil, `{"measurement":"cpu","tags":{"host":"web %d","region":"eu-%d"},"time":%d,"fields":{"note":%q`, id%1000, id%3, 1_700_000_000_000_000_000+id, text)
		for f := range s.fields {
			value = fmt.Appendf(value, `,"f%d":%d.25`, f, n+f)
		}
		records[n] = &kgo.Record{Topic: j.name, Partition: int32(n % s.partitions), Value: append(value, "}}"...)}
		var p point.Point
		require.NoError(b, p.ParseJSON(string(records[n].Value), point.TimeFormat{}))
		j.want += checksum(&p)
	}
	j.Produce(b, records...)
	j.handleURL = serve(b, handleDelay, echoValues)
	j.sink = serve(b, s.sinkDelay, func(w http.ResponseWriter, body []byte) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.bodies = append(j.bodies, body)
		w.WriteHeader(http.StatusNoContent)
	})
	return j
}

func serve(b *testing.B, delay time.Duration, answer func(http.ResponseWriter, []byte)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := make([]byte, r.ContentLength)
		if _, err := io.ReadFull(r.Body, body); err == nil {
			time.Sleep(delay)
			answer(w, body)
		}
	}))
	b.Cleanup(server.Close)
	return server.URL
}

func echoValues(w http.ResponseWriter, body []byte) {
	reply := append(make([]byte, 0, len(body)), '[')
	for _, item := range bytes.Split(body, []byte(`"value":"`))[1:] {
		reply, _ = base64.StdEncoding.AppendDecode(reply, item[:bytes.IndexByte(item, '"')])
		reply = append(reply, ',')
	}
	reply[len(reply)-1] = ']'
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", fmt.Sprint(len(reply)))
	_, _ = w.Write(reply)
}

func checksum(p *point.Point) uint64 {
	slices.SortFunc(p.Tags, func(a, b point.Tag) int { return strings.Compare(a.Key, b.Key) })
	slices.SortFunc(p.Fields, func(a, b point.Field) int { return strings.Compare(a.Key, b.Key) })
	return uint64(crc32.ChecksumIEEE(p.AppendJSON(nil)))
}

// measure runs the sections that follow the input, with a new group each time.
func (j *job) measure(b *testing.B, name string, by testbench.Interface, sections string) {
	b.Run("by="+name, func(b *testing.B) {
		testbench.Measure(b, j.rows, func() (*exec.Cmd, func()) {
			j.runs++
			config := fmt.Sprintf("input:\n  kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s-%d, stop_at_end: true}\n", j.Brokers, j.name, j.runs) +
				strings.NewReplacer("HANDLE", j.handleURL, "SINK", j.sink).Replace(sections)
			return by.Command(b, testbinary.New(b, "%s", config)), func() { j.check(b) }
		})
	})
}

func (j *job) check(b *testing.B) {
	j.mu.Lock()
	defer j.mu.Unlock()
	var count int
	var sum uint64
	for _, body := range j.bodies {
		require.NoError(b, point.EachLine(string(body), point.TimeFormat{}, func(p *point.Point) error {
			count, sum = count+1, sum+checksum(p)
			return nil
		}))
	}
	j.bodies = nil
	require.Equal(b, j.rows, count)
	require.Equal(b, j.want, sum)
}

const ours = `
pipeline:
  threads: %d
  processors: [{http_handle: {url: HANDLE, threads: %d, message_points: %d}}]
output:
  line_protocol: {target: influxdb_v1, url: SINK, database: d}
`

// stock sends a whole batch in each request, which is its fastest form, and it
// neither sorts tags nor checks anything.
const stock = `
pipeline:
  processors:
    - mapping: 'root = {"topic": @kafka_topic, "value": content().encode("base64")}'
    - archive: {format: json_array}
    - http: {url: HANDLE, verb: POST, timeout: 60s, headers: {Content-Type: application/json}}
    - unarchive: {format: json_array}
    - mapping: |
        let tags = this.tags.key_values().map_each(t -> t.key + "=" + t.value.replace_all_many([",", "\\,", "=", "\\=", " ", "\\ "]))
        let fields = this.fields.key_values().map_each(f -> f.key + "=" + if f.value.type() == "string" { f.value.quote() } else { f.value.string() })
        root = this.measurement + "," + $tags.join(",") + " " + $fields.join(",") + " " + this.time.string()
    - archive: {format: lines}
output:
  http_client: {url: "SINK/write?db=d", verb: POST, timeout: 60s}
`

func BenchmarkHandle(b *testing.B) {
	for _, s := range []shape{
		{name: "3-fields", rows: 40_000, partitions: 1, fields: 2},
		{name: "64-partitions", rows: 40_000, partitions: 64, fields: 2},
		{name: "200-fields", rows: 2_000, partitions: 1, fields: 199},
		{name: "large-text", rows: 1_000, partitions: 1, fields: 2, textBytes: 20_000},
		{name: "sink-20ms", rows: 40_000, partitions: 1, fields: 2, sinkDelay: 20 * time.Millisecond},
	} {
		testbench.Shape(b, s.name, s.rows, func(b *testing.B, rows int) {
			j := newJob(b, s, rows, 0)
			// Like stock, ours gets large requests, and one in flight for each core.
			for _, by := range testbench.Interfaces {
				j.measure(b, string(by), by, fmt.Sprintf(ours, -1, runtime.NumCPU(), 1000))
			}
			j.measure(b, "stock", testbench.Binary, stock)
		})
	}
}

// BenchmarkHandleThreads has a handle that takes 20 ms, and the settings that
// docs/handles.md gives for a slow one.
func BenchmarkHandleThreads(b *testing.B) {
	for _, s := range []shape{
		{name: "1-partition", rows: 20_000, partitions: 1, fields: 2},
		{name: "16-partitions", rows: 5_000, partitions: 16, fields: 2},
	} {
		testbench.Shape(b, s.name, s.rows, func(b *testing.B, rows int) {
			j := newJob(b, s, rows, 20*time.Millisecond)
			j.measure(b, "sluice", testbench.Binary, fmt.Sprintf(ours, 16, 8, 100))
			j.measure(b, "one-thread", testbench.Binary, fmt.Sprintf(ours, 16, 1, 100))
		})
	}
}

// BenchmarkLineProtocol has no handle. A point that is repeated must wait for the batches before it.
func BenchmarkLineProtocol(b *testing.B) {
	const away = 20 * time.Millisecond
	for _, s := range []shape{
		{name: "points"},
		{name: "points-20ms-away", roundTrip: away},
		{name: "repeated-point", repeatEvery: 100},
		{name: "repeated-point-20ms-away", repeatEvery: 100, roundTrip: away},
	} {
		s.partitions, s.fields = 1, 2
		testbench.Shape(b, s.name, 200_000, func(b *testing.B, rows int) {
			j := newJob(b, s, rows, 0)
			const output = "output: {line_protocol: {target: influxdb_v1, url: SINK, database: d}}"
			address := strings.TrimPrefix(j.sink, "http://")
			if s.roundTrip > 0 {
				j.sink = "http://" + testserver.StartDistantProxy(b, address, s.roundTrip)
			}
			for _, by := range testbench.Interfaces {
				j.measure(b, string(by), by, output)
			}
			if s.roundTrip > 0 {
				j.sink = "http://" + testserver.StartDistantProxy(b, address, 0)
				j.measure(b, testbench.NoDelay, testbench.Binary, output)
			}
		})
	}
}

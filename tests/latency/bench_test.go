// Package latency_test times one message through each component, when idle.
package latency_test

import (
	"bytes"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testbench.Peers{}.Serve()
	defer testserver.StopShared()
	defer testserver.StopSharedOpenSearch()
	m.Run()
}

// source is an input, and a way to give it the message with an id.
type source struct {
	input string
	send  func(id int)
	// spread is how many pauses, a millisecond apart, are taken in turn between messages.
	spread int
}

func binlog(flavor testserver.Flavor) func(*testing.B) source {
	return func(b *testing.B) source {
		server := testserver.SharedMySQL(b, flavor)
		database := server.NewDatabase(b)
		session := server.Session(b, database)
		b.Cleanup(session.Close)
		session.Exec(b, "CREATE TABLE t (id INT PRIMARY KEY)")
		return source{
			fmt.Sprintf("mysql_binlog: {dsn: %q, start_from: %q}", server.DSN(), server.Position(b)),
			func(id int) { session.Exec(b, fmt.Sprintf("INSERT INTO t VALUES (%d)", id)) }, 3,
		}
	}
}

func canal(b *testing.B) source {
	server, log := testcanal.Start(b), testcanal.NewLog()
	table := testcanal.Table{Database: "shop", Name: "t", Columns: []testcanal.Column{{Name: "id", Type: "int", Key: true}}}
	return source{
		fmt.Sprintf("canal_server: {addresses: [%q], destination: example}", server.Addr),
		func(id int) {
			server.Append(log.Begin(""), log.Insert(table, testcanal.Row{strconv.Itoa(id)}), log.End(""))
		},
		8, // to land anywhere in a fetch's wait
	}
}

func dts(b *testing.B) source {
	server := testdts.Start(b)
	return source{fmt.Sprintf("aliyun_dts: {%s}", server.Fields()), func(id int) {
		server.Append(testdts.Record{
			Seconds: time.Now().Unix(), Object: "shop.t", Fields: []testdts.Field{{Name: "id", Type: 8}}, After: []testdts.Value{testdts.Int(id)},
		})
	}, 3}
}

const point = `{"@event_name":"e","id":%d,"measurement":"m","fields":{"id":%[1]d},"time":1700000000}`

func kafka(b *testing.B) source {
	cluster := testserver.StartKafka(b)
	topic := cluster.NewTopic(b, 1)
	client := cluster.Client(b, kgo.ProducerLinger(0))
	return source{fmt.Sprintf("kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s}", cluster.Brokers, topic), func(id int) {
		require.NoError(b, client.ProduceSync(b.Context(), &kgo.Record{Topic: topic, Value: fmt.Appendf(nil, point, id)}).FirstErr())
	}, 3}
}

// inLanes adds a setting to the input's, which end its text.
func inLanes(start func(*testing.B) source) func(*testing.B) source {
	return func(b *testing.B) source {
		s := start(b)
		s.input = strings.TrimSuffix(s.input, "}") + ", lanes: 32}"
		return s
	}
}

func serve(b *testing.B, status int, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}))
	b.Cleanup(server.Close)
	return server.URL
}

func through(processor string) string {
	return fmt.Sprintf("pipeline: {processors: [{%s}]}\n%s", processor, testbench.ToStdout)
}

// into prints a message once the output has acknowledged it.
func into(output string, args ...any) string {
	return fmt.Sprintf("output: {broker: {pattern: fan_out_sequential_fail_fast, outputs: [{%s}, {stdout: {}}]}}", fmt.Sprintf(output, args...))
}

// BenchmarkLatency times from writing to the source until the line on stdout.
func BenchmarkLatency(b *testing.B) {
	mysql := binlog(testserver.MySQL84)
	fixed := func(sections string) func(*testing.B) string { return func(*testing.B) string { return sections } }
	direct := fixed(testbench.ToStdout)
	for _, path := range []struct {
		name     string
		source   func(*testing.B) source
		sections func(*testing.B) string
	}{
		{"mysql", mysql, direct},
		{"mariadb", binlog(testserver.MariaDB), direct},
		{"canal", canal, direct},
		{"dts", dts, direct},
		{"kafka", kafka, direct},
		{"mysql-mapping", mysql, fixed(through(`mapping: "root = this.after.or(this.before)\nroot.twice = this.after.id * 2"`))},
		{"mysql-32-lanes", inLanes(mysql), direct},
		{"mysql-32-lanes-to-http", inLanes(mysql), func(b *testing.B) string { return into("http_client: {url: %q}", serve(b, http.StatusOK, "")) }},
		{"mysql-filter", mysql, fixed(through("change_filter: {rules: [{name: all, where: this.id >= 0}]}"))},
		{"mysql-canal-format", mysql, fixed(through("change_format: {format: canal}"))},
		{"mysql-debezium-format", mysql, fixed(through("change_format: {format: debezium}"))},
		{"kafka-subscription", kafka, fixed(through("event_subscription: {subscriptions: [{name: all, fields: [id]}]}"))},
		{"kafka-handle", kafka, func(b *testing.B) string {
			return through(fmt.Sprintf("http_handle: {url: %q}", serve(b, http.StatusOK, "["+fmt.Sprintf(point, 1)+"]")))
		}},
		{"kafka-to-line-protocol", kafka, func(b *testing.B) string {
			return into("line_protocol: {target: influxdb_v1, url: %q, database: d}", serve(b, http.StatusNoContent, ""))
		}},
		{"mysql-to-kafka", mysql, func(b *testing.B) string {
			cluster := testserver.StartKafka(b)
			return into("kafka_producer: {brokers: [%q], topic: %s}", cluster.Brokers, cluster.NewTopic(b, 1))
		}},
		{"mysql-to-redis", mysql, func(b *testing.B) string {
			return into("redis_writer: {url: %q, key: 't:${! this.key.id }', mode: set}", testserver.StartRedis(b, "appendonly no").URL())
		}},
		{"mysql-to-search", mysql, func(b *testing.B) string {
			server := testserver.SharedOpenSearch(b)
			return into("search_writer: {url: %q, index: %s}", server.URL(), server.NewIndexName())
		}},
	} {
		for _, by := range testbench.Interfaces {
			b.Run(fmt.Sprintf("shape=%s/by=%s", path.name, by), func(b *testing.B) {
				s := path.source(b)
				measure(b, s, by, testbinary.New(b, "input: {%s}\n%s", s.input, path.sections(b)))
			})
		}
	}
}

type arrivals chan time.Time

func (a arrivals) Write(text []byte) (int, error) {
	for range bytes.Count(text, []byte("\n")) {
		a <- time.Now()
	}
	return len(text), nil
}

func measure(b *testing.B, s source, by testbench.Interface, p *testbinary.Pipeline) {
	const warmUp, count = 20, 300
	arrived := make(arrivals, warmUp+count)
	cmd := by.Command(b, p)
	cmd.Stdout = arrived
	testserver.DieWithTests(cmd)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	var samples []time.Duration
	for id := range warmUp + count {
		time.Sleep(time.Duration(1+id%s.spread) * time.Millisecond)
		sent := time.Now()
		s.send(id)
		select {
		case at := <-arrived:
			samples = append(samples, at.Sub(sent))
		case <-time.After(testbinary.Patience):
			b.Fatalf("message %d never arrived", id)
		}
	}
	require.Empty(b, arrived, "more lines than messages")
	testbench.ReportLatency(b, samples[warmUp:])
}

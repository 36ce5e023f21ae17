package handle_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// readings are numbered points. Those at the bad indexes conflict with the type of the rest.
func readings(count int, bad ...int) (values, good []string) {
	for n := range count {
		value := strconv.Itoa(n)
		if slices.Contains(bad, n) {
			value = `"two\nlines"`
		} else {
			good = append(good, value)
		}
		values = append(values, fmt.Sprintf(`{"measurement":"m","fields":{"n":%s,"note":"a\nb"},"time":%d}`, value, 1_700_000_000+n))
	}
	return values, good
}

func readingsIn(influx *testserver.InfluxDB3) (values []string) {
	for _, p := range influx.Stored("d") {
		values = append(values, p.Fields[0].Text)
	}
	return values
}

// distinct sorts values and drops repeats, since batches overlap.
func distinct(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func toInfluxDB3(influx *testserver.InfluxDB3, database string) string {
	return fmt.Sprintf("target: influxdb_v3, url: %q, database: %s", influx.URL, database)
}

func TestAFullInfluxDB3CostsNoPoint(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		settings testserver.InfluxDB3Settings
		fix      string
	}{
		"databases": {testserver.InfluxDB3Settings{Databases: 1}, "delete a database"},
		"tables":    {testserver.InfluxDB3Settings{Tables: 1}, "delete tables"},
		"columns":   {testserver.InfluxDB3Settings{Columns: 2}, "fewer keys"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.settings.FlushInterval = time.Millisecond
			influx := testserver.StartInfluxDB3(t, c.settings, "other")
			topic := newTopic(t, 1).write("a n=0", "b n=1,more=1", "a n=2")
			run := topic.pipeline("on_reject: skip", startHandle(t, asLines), toInfluxDB3(influx, "d")).Start()
			run.AwaitLog(c.fix)
			influx.Configure(testserver.InfluxDB3Settings{FlushInterval: time.Millisecond})
			run.Succeeds()
			require.Equal(t, []string{"0", "1", "2"}, readingsIn(influx))
		})
	}
}

func TestABadDatabaseNameIsAStopThatDoctorFinds(t *testing.T) {
	t.Parallel()
	influx := testserver.StartInfluxDB3(t, testserver.InfluxDB3Settings{})
	topic := newTopic(t, 1).write(numbered(3)...)
	p := topic.pipeline("on_reject: skip", startHandle(t, asLines), toInfluxDB3(influx, "my.db"))
	p.Command("doctor", testbinary.ConfigFile).FailsWith("invalid character in database", "set database to")
	p.Start().FailsWith("set database to")
	require.Zero(t, topic.committed())
}

func TestALineThatInfluxDB3NamesNeedsNoSearch(t *testing.T) {
	t.Parallel()
	influx := testserver.StartInfluxDB3(t, testserver.InfluxDB3Settings{FlushInterval: time.Millisecond})
	values, good := readings(64, 50)
	p := newTopic(t, 1).write(values...).pipeline(deadLetters, startHandle(t, asJSON), toInfluxDB3(influx, "d"))
	p.Start().Succeeds()
	require.ElementsMatch(t, good, distinct(readingsIn(influx)))
	require.LessOrEqual(t, influx.Counts().Refused, 2, "in its batch, and then alone")
	letters := lettersOf(t, p)
	require.Len(t, letters, 1)
	require.Equal(t, values[50], letters[0].Content)
}

// BenchmarkInfluxDB3 has a stand-in that answers once a second, as the server does.
func BenchmarkInfluxDB3(b *testing.B) {
	const rows = 300_000
	for _, bad := range [][]int{nil, {75_050, 150_050, 225_050}} {
		b.Run(fmt.Sprintf("shape=%d-refused/by=sluice", len(bad)), func(b *testing.B) {
			values, good := readings(rows, bad...)
			testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
				influx := testserver.StartInfluxDB3(b, testserver.InfluxDB3Settings{})
				handle := "url: " + serve(b, 0, echoValues)
				p := newTopic(b, 1).write(values...).pipeline("on_reject: skip", handle, toInfluxDB3(influx, "d"))
				return testbench.Binary.Command(b, p), func() {
					require.Equal(b, distinct(good), distinct(readingsIn(influx)))
					b.ReportMetric(float64(influx.Counts().Flushed), "flushes")
				}
			})
		})
	}
}

package lineproto

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// hostilePoint has one tag and one field.
type hostilePoint struct{ measurement, tagKey, tagValue, fieldKey, text string }

var hostilePieces = []string{
	"a", "b", "Z", "1", "i", "é", "温", "😀", " ", ",", "=", `"`, "'", `\`, `\`, `\\`, `\n`, "#", "\n", "\r", "\t", "\x00", "\x7f", "\u2028", "\uFEFF",
	"time", "_", "{", "}", "/", "\nevil f=1 1\n", `",evil="`, " evil=1 ", ",evil=1",
}

func hostilePoints() []hostilePoint {
	random, count := rand.New(rand.NewPCG(6, 1)), 1500
	if os.Getenv("SLUICE_LONG") != "" {
		count = 10000
	}
	text := func() (s string) {
		if random.IntN(2) == 0 {
			return "k" + strconv.Itoa(random.IntN(count/10))
		}
		for range 1 + random.IntN(4) {
			s += hostilePieces[random.IntN(len(hostilePieces))]
		}
		return s
	}
	points := make([]hostilePoint, count)
	for i := range points {
		points[i] = hostilePoint{text(), text(), text(), text(), text()}
	}
	return points
}

func (p hostilePoint) json(value any, at int64) string {
	body, _ := json.Marshal(map[string]any{
		"measurement": p.measurement, "tags": map[string]string{p.tagKey: p.tagValue}, "fields": map[string]any{p.fieldKey: value}, "time": at,
	})
	return string(body)
}

// blankChunk is one empty message.
type blankChunk struct{}

func (blankChunk) Len() int            { return 1 }
func (blankChunk) Size() int           { return 0 }
func (blankChunk) Position(int) string { return "" }
func (blankChunk) Delivered(int)       {}

func (blankChunk) Message(ctx context.Context, _ int) *service.Message {
	return service.NewMessage(nil).WithContext(ctx)
}

// ticketKeeper is a pipeline that takes any batch, and keeps its ticket.
type ticketKeeper struct {
	lane.Pipeline[blankChunk]
	ticket *lane.Ticket
}

func (*ticketKeeper) Policy() lane.Policy               { return lane.Policy{} }
func (*ticketKeeper) Take(run lane.Run[blankChunk]) int { return run.Count }

func (k *ticketKeeper) NewBatch(ticket *lane.Ticket) lane.Batch[blankChunk] {
	k.ticket = cmp.Or(k.ticket, ticket) // the lane prepares another while the first is in flight
	return k
}

func (k *ticketKeeper) Send(context.Context) error {
	k.ticket.Ack(nil)
	return nil
}

// repliesTo makes the points that a handle answers to a pack of count messages from a lane.
func repliesTo(t *testing.T, count int, bodies ...string) service.MessageBatch {
	var keeper ticketKeeper
	lanes := lane.NewGroup(t.Context(), lane.Config[blankChunk]{Settings: lane.Settings{MaxBatchCount: 1}, Pipeline: &keeper})
	_, err := lanes.Send(t.Context(), blankChunk{})
	require.NoError(t, err)
	attempt := message.NewAttempt(keeper.ticket, nil, message.Plain)
	attempt.Take(lane.Run[message.Chunk]{Chunk: blankChunk{}, Count: count})
	pack, _ := attempt.Messages()
	points := batchOf(bodies...)
	for i, msg := range points {
		points[i] = msg.WithContext(message.MergedContext(pack[0], len(pack)))
	}
	return points
}

// writeAccepted writes together the points that o can encode, so that one which
// broke out of its line would harm its neighbours. It returns their indexes.
func writeAccepted(t *testing.T, o *output, bodies []string) (accepted map[int]bool) {
	accepted = map[int]bool{}
	var good []string
	for i, item := range message.Items(batchOf(bodies...)) {
		e := &encoder{output: o, hints: map[[2]string]hints{}}
		if err := e.add(&item, 0); err != nil {
			require.Equal(t, failure.Reject, failure.ClassOf(err))
			continue
		}
		accepted[i], good = true, append(good, bodies[i])
	}
	require.Greater(t, len(good), len(bodies)/3)
	require.NoError(t, o.Write(t.Context(), batchOf(good...)))
	return accepted
}

func TestInfluxDB(t *testing.T) {
	t.Parallel()
	influx := testserver.StartInfluxDB(t, "max-body-size = 2000")
	start := func(t *testing.T, database, options string) *output {
		influx.Query(t, "", "CREATE DATABASE "+database+options)
		return build(t, "{target: influxdb_v1, url: %q, database: %s}", influx.URL, database)
	}
	column := func(t *testing.T, database, field string) (values []string) {
		for _, series := range influx.Query(t, database, "SELECT "+field+" FROM m") {
			for _, row := range series.Values {
				values = append(values, fmt.Sprint(row[1]))
			}
		}
		return values
	}

	t.Run("hostile text reads back the same", func(t *testing.T) {
		o, points := start(t, "hostile", ""), hostilePoints()
		var bodies []string
		for i, p := range points {
			// GROUP BY would merge series whose tags differ only in their keys.
			body := p.json(p.text, int64(1_700_000_000+i))
			bodies = append(bodies, strings.Replace(body, `"tags":{`, fmt.Sprintf(`"tags":{"serial":"%d",`, i), 1))
		}
		missing := writeAccepted(t, o, bodies)
		for _, name := range influx.Query(t, "hostile", "SHOW MEASUREMENTS")[0].Values {
			quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(name[0].(string))
			source := `"` + quoted + `"`
			if strings.Contains(quoted, "\r") { // which InfluxQL cannot spell
				source = fmt.Sprintf("/^%s$/", escapeRunes(name[0].(string)))
			}
			for _, series := range influx.Query(t, "hostile", "SELECT *::field FROM "+source+" GROUP BY *") {
				for _, row := range series.Values {
					at, _ := row[0].(json.Number).Int64()
					got := hostilePoint{measurement: series.Name}
					for key, value := range series.Tags {
						if value != "" && key != "serial" {
							got.tagKey, got.tagValue = got.tagKey+key, got.tagValue+value
						}
					}
					for i, value := range row[1:] {
						if value != nil {
							got.fieldKey, got.text = got.fieldKey+series.Columns[i+1], got.text+value.(string)
						}
					}
					index := int(at/1e9 - 1_700_000_000)
					require.True(t, missing[index], "%#v was not written", got)
					if got != points[index] {
						t.Errorf("wrote %q, read %q", points[index], got)
					}
					delete(missing, index)
				}
			}
		}
		for index := range missing {
			t.Errorf("lost %q", points[index])
		}
	})

	t.Run("20 then 20.5", func(t *testing.T) {
		o := start(t, "types", "")
		for i, temp := range []string{"20", "20.5", "2e1", "-0", "1E+2"} {
			require.NoError(t, o.Write(t.Context(), batchOf(fmt.Sprintf(`{"measurement":"m","fields":{"temp":%s},"time":%d}`, temp, i+1))))
		}
		require.Equal(t, []string{"20", "20.5", "20", "-0", "100"}, column(t, "types", "temp"))
		requireReject(t, o.Write(t.Context(), batchOf(`{"measurement":"m","fields":{"temp":"hot"},"time":9}`)), "to match the type that is stored")
	})

	t.Run("100 points over the body limit", func(t *testing.T) {
		o := start(t, "large", "")
		var bodies, want []string
		for i := range 100 {
			want = append(want, strings.Repeat("line\n", i)+`\`)
			bodies = append(bodies, hostilePoint{measurement: "m", fieldKey: "s"}.json(want[i], int64(i+1)))
		}
		require.NoError(t, o.Write(t.Context(), batchOf(bodies...)))
		require.Equal(t, want, column(t, "large", "s"))
		requireReject(t, o.Write(t.Context(), batchOf(hostilePoint{measurement: "m", fieldKey: "s"}.json(strings.Repeat("x", 3000), 1))), "raise the server's limit")
	})

	t.Run("points with no time, beside one beyond retention", func(t *testing.T) {
		o := start(t, "recent", " WITH DURATION 1d")
		const timeless, old = `{"measurement":"m","fields":{"n":1}}`, `{"measurement":"m","fields":{"n":2},"time":1624550216}`
		batch := repliesTo(t, 2, timeless, timeless, timeless, old)
		requireReject(t, o.Write(t.Context(), batch), "beyond retention")
		require.NoError(t, o.Write(t.Context(), batchOf(timeless, timeless)))
		require.NoError(t, o.Write(t.Context(), batchOf(timeless)))
		require.Equal(t, []string{"1", "1", "1"}, column(t, "recent", "n"), "the retry overwrote what the partial write stored")

		requireReject(t, o.Write(t.Context(), batchOf(timeless, old)), "beyond retention")
		require.NoError(t, o.Write(t.Context(), batchOf(timeless)))
		require.Len(t, column(t, "recent", "n"), 5, "after a message's last attempt, the same text is a new point")
	})

	t.Run("check", func(t *testing.T) {
		require.Empty(t, start(t, "checked", "").Check(t.Context()))
		err := build(t, "{target: influxdb_v1, url: %q, database: absent}", influx.URL).Check(t.Context()).Err()
		require.ErrorContains(t, err, "database not found")
		require.Equal(t, failure.Retry, failure.ClassOf(err))
		err = build(t, "{target: influxdb_v1, url: %q, database: checked, retention_policy: absent}", influx.URL).Check(t.Context()).Err()
		require.ErrorContains(t, err, "correct retention_policy")
	})
}

func TestAFullInfluxDBIsNoFaultOfAPoint(t *testing.T) {
	t.Parallel()
	influx := testserver.StartInfluxDBWith(t, "data", "max-series-per-database = 3", "max-values-per-tag = 2")
	influx.Query(t, "", "CREATE DATABASE d")
	o := build(t, "{target: influxdb_v1, url: %q, database: d}", influx.URL)
	for _, c := range []struct{ taken, refused, limit string }{
		{"m,t=1 n=1\nm,t=2 n=1", `m,t=field\ type\ conflict n=1`, "max-values-per-tag"},
		{"a n=1", "b n=1\nc n=1", "max-series-per-database"},
	} {
		_, err := o.server.post(t.Context(), "", []byte(c.taken))
		require.NoError(t, err)
		_, err = o.server.post(t.Context(), "", []byte(c.refused))
		require.ErrorContains(t, err, c.limit)
		require.ErrorContains(t, err, "raise that limit")
		require.Equal(t, failure.Retry, failure.ClassOf(err))
	}
}

func escapeRunes(text string) (pattern string) {
	for _, r := range text {
		pattern += fmt.Sprintf(`\x{%x}`, r)
	}
	return pattern
}

// members are those of a JSON object, each with the same value.
func members(count int, value string) string {
	all := make([]string, count)
	for i := range all {
		all[i] = fmt.Sprintf(`"k%d":%s`, i, value)
	}
	return strings.Join(all, ",")
}

// proxyTo serves only the given paths.
func proxyTo(t *testing.T, address string, paths map[string]string) string {
	behind, err := url.Parse(address)
	require.NoError(t, err)
	proxy := httputil.NewSingleHostReverseProxy(behind)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.URL.Path = paths[r.URL.Path]
		if r.URL.Path == "" {
			http.NotFound(w, r)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestVictoriaMetrics(t *testing.T) {
	t.Parallel()
	vm := testserver.StartVictoriaMetrics(t, "-retentionPeriod", "10d")
	start := func(database string) *output {
		return build(t, "{target: victoriametrics, url: %q, database: %s, integer_fields: [id]}", vm.URL, database)
	}
	await := func(t *testing.T, database string, count int) (all []testserver.Samples) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
			found := 0
			all = vm.Export(t, fmt.Sprintf("{db=%q}", database))
			for _, series := range all {
				found += len(series.Values)
			}
			if found >= count {
				break
			}
		}
		return all
	}
	tags := func(count int) string { return `"tags":{` + members(count, `"v"`) + `},"fields":{"n":1}` }
	now := time.Now().Unix()

	t.Run("hostile text reads back the same", func(t *testing.T) {
		points := hostilePoints()
		var bodies []string
		for i, p := range points {
			bodies = append(bodies, p.json(i, now-int64(i)))
		}
		missing := writeAccepted(t, start("hostile"), bodies)
		for _, series := range await(t, "hostile", len(missing)) {
			for _, index := range series.Values {
				p := points[int(index)]
				if want := (map[string]string{"db": "hostile", "__name__": p.measurement + "_" + p.fieldKey, p.tagKey: p.tagValue}); fmt.Sprint(want) != fmt.Sprint(series.Metric) {
					t.Errorf("wrote %q, read %q", p, series.Metric)
				}
				delete(missing, int(index))
			}
		}
		for index := range missing {
			t.Errorf("lost %q", points[index])
		}
	})

	t.Run("points with no time, and text", func(t *testing.T) {
		const body = `{"measurement":"m","tags":{"drive":"D:\\"},"fields":{"note":"a\nb","n":"12.5","path":"C:\\"}}`
		require.NoError(t, start("plain").Write(t.Context(), batchOf(body, body, body)))
		all := await(t, "plain", 3)
		require.Len(t, all, 1)
		require.Equal(t, map[string]string{"__name__": "m_n", "db": "plain", "drive": `D:\`}, all[0].Metric)
		require.Equal(t, []float64{12.5, 12.5, 12.5}, all[0].Values)
		first := all[0].Timestamps[0]
		require.Equal(t, []int64{first, first + 1, first + 2}, all[0].Timestamps)
	})

	t.Run("what it would drop in silence", func(t *testing.T) {
		o := start("dropped")
		for rest, want := range map[string]string{
			fmt.Sprintf(`"fields":{"n":1},"time":%d`, now-11*86400):              "beyond the retention of 240h",
			fmt.Sprintf(`"fields":{"n":1},"time":%d`, now+3*86400):               "ahead",
			`"fields":{"id":9007199254740993}`:                                   "has only floats",
			`"fields":{"note":"text"}`:                                           "takes no text",
			`"fields":{"n":1},"tags":{"t":"` + strings.Repeat("x", 16385) + `"}`: "would cut the tag",
			`"fields":{"` + strings.Repeat("x", 16383) + `":1}`:                  "would cut or drop the series",
			tags(29): "the server keeps 28",
		} {
			requireReject(t, o.Write(t.Context(), batchOf(`{"measurement":"m",`+rest+`}`)), want)
		}
		require.NoError(t, o.Write(t.Context(), batchOf(fmt.Sprintf(`{"measurement":"m",%s,"time":%d}`, tags(28), now-9*86400))))
		require.Len(t, await(t, "dropped", 1)[0].Metric, 30)
	})

	t.Run("behind a proxy that hides its metrics", func(t *testing.T) {
		address := proxyTo(t, vm.URL, map[string]string{"/write": "/write"})
		o := build(t, "{target: victoriametrics, url: %q, database: hidden}", address)
		findings := o.Check(t.Context())
		require.NoError(t, findings.Err())
		require.Len(t, findings, 2)
		require.ErrorContains(t, findings[1].Err, "set max_labels and max_label_value_bytes")

		long := batchOf(`{"measurement":"m","tags":{"t":"` + strings.Repeat("x", 5000) + `"},"fields":{"n":1}}`)
		for _, batch := range []service.MessageBatch{long, batchOf(`{"measurement":"m",` + tags(29) + `}`)} {
			err := o.Write(t.Context(), batch)
			require.ErrorContains(t, err, "set max_labels and max_label_value_bytes")
			require.Equal(t, failure.Stop, failure.ClassOf(err))
		}

		o = build(t, "{target: victoriametrics, url: %q, database: hidden, retention: 240h, max_labels: 30, max_label_value_bytes: 16384}", address)
		require.Empty(t, o.Check(t.Context()))
		requireReject(t, o.Write(t.Context(), batchOf(`{"measurement":"m",`+tags(29)+`}`)), "the server keeps 28")
		require.NoError(t, o.Write(t.Context(), long))
		require.Len(t, await(t, "hidden", 1)[0].Metric["t"], 5000)
	})

	t.Run("at a cluster's paths", func(t *testing.T) {
		address := proxyTo(t, vm.URL, map[string]string{"/vm/insert/0/influx/write": "/write", "/vm/metrics": "/metrics"})
		o := build(t, "{target: victoriametrics, url: '%s/vm/insert/0/influx?extra_label=a=b'}", address)
		require.Empty(t, o.Check(t.Context()))
		requireReject(t, o.Write(t.Context(), batchOf(`{"measurement":"m",`+tags(29)+`}`)), "the server keeps 28")
	})

	t.Run("check", func(t *testing.T) {
		require.Empty(t, start("d").Check(t.Context()))
		require.ErrorContains(t, build(t, "{target: victoriametrics, url: %s/wrong}", vm.URL).Check(t.Context()).Err(), "url ends before /write")
	})
}

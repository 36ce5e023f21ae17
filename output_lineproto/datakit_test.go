package lineproto

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// edgePoints stand on both sides of each of DataKit's rules.
func edgePoints() (bodies []string) {
	x, now := func(n int) string { return strings.Repeat("x", n) }, time.Now().Unix()
	add := func(measurement, tags, fields string, at int64) {
		bodies = append(bodies, fmt.Sprintf(`{"measurement":%q,"tags":{%s},"fields":{%s},"time":%d}`, measurement, tags, fields, at))
	}
	for past := range 2 {
		add(x(1024+past), "", `"n":1`, now)
		add("m", members(256+past, `"v"`), `"n":1`, now)
		add("m", members(251+past, `"v"`), `"n":1`, now)
		add("m", "", members(1024+past, "1"), now)
		add("m", "", fmt.Sprintf(`"s":%q`, x(1_040_000+past*10_000)), now)
	}
	add("m", "", `"n":1`, now-3*3600)
	add("m", "", `"n":1`, -5)
	add("m", "", `"__orig_time":1`, now-3*3600)

	random := rand.New(rand.NewPCG(9, 1))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	key := func() string {
		return pick("a", "b", "c", "d", "e", "a_b", "a.b", "source", "class", "date", "status", "name", "time", "ip", "city", "message", x(256), x(257))
	}
	for range 150 {
		add("m", fmt.Sprintf("%q:%q", key(), pick("v", "v", "m", "", x(1024), x(1025))), fmt.Sprintf(`"n":1,%q:%s`, key(), pick("1", "true", `"m"`, `"a\nb"`, "[1]", "null")), now)
	}
	return bodies
}

// lost names something of sent that stored lacks. The measurement is the source of a
// log and the class of an object, and a time that was moved is kept in a field.
func lost(sent, stored point.Point, category string) string {
	if stored.Measurement != sent.Measurement {
		return "the measurement"
	}
	if stored.Time != sent.Time && !slices.Contains(stored.Fields, point.Field{Key: "__orig_time", Value: point.Value{Kind: point.Integer, Text: fmt.Sprint(sent.Time)}}) {
		return "the time"
	}
	filled := point.Tag{Key: map[string]string{"logging": "source", "object": "class"}[category], Value: stored.Measurement}
	for _, tag := range sent.Tags {
		if tag.Value != "" && tag != filled && !slices.Contains(stored.Tags, tag) {
			return "the tag " + tag.Key
		}
	}
	for _, field := range sent.Fields {
		tag := point.Tag{Key: field.Key, Value: field.Unescaped().Text}
		isKept := slices.ContainsFunc(stored.Fields, func(f point.Field) bool { return f.Key == tag.Key && f.Text == tag.Value })
		if field.Kind != point.Null && tag != filled && !isKept {
			return "the field " + field.Key
		}
	}
	return ""
}

func inCategory(category string, bodies ...string) service.MessageBatch {
	batch := batchOf(bodies...)
	for _, msg := range batch {
		msg.MetaSet(point.MetaCategory, category)
	}
	return batch
}

func TestDataKitKeepsAPointWholeOrItIsAReject(t *testing.T) {
	t.Parallel()
	dataKit, bodies := testserver.StartDataKit(t), edgePoints()
	o, unchecked := build(t, "{target: datakit, url: %q}", dataKit.URL), build(t, "target: stdout")
	unchecked.target.byCategory = true
	for _, category := range categories {
		for _, body := range bodies {
			before := len(dataKit.Stored(category))
			err := o.Write(t.Context(), inCategory(category, body))
			if err != nil { // send it all the same, to see whether the reject was needed
				requireReject(t, err, "DataKit would")
				line, printErr := printed(t, unchecked, batchOf(body))
				require.NoError(t, printErr)
				_, postErr := o.server.post(t.Context(), category, []byte(line))
				require.NoError(t, postErr)
			}
			var sent point.Point
			require.NoError(t, sent.ParseJSON(body, point.TimeFormat{}))
			loss := "the point"
			if stored := dataKit.Stored(category)[before:]; len(stored) == 1 {
				loss = lost(sent, stored[0], category)
			}
			if err == nil {
				require.Empty(t, loss, "%s: %.300s", category, body)
			} else if loss == "" {
				// The tag that gives way may be one of DataKit's own, or a copy of the field.
				require.Regexp(t, "would drop tags|would overwrite", err.Error(), "%s: %.300s", category, body)
			}
		}
		require.Greater(t, len(dataKit.Stored(category)), len(bodies)/2)
	}
}

func TestWhatDataKitOnlyAddsToFlowsAndIsCounted(t *testing.T) {
	o := build(t, "{target: datakit, url: 'http://127.0.0.1:1'}")
	e := &encoder{output: o, stamper: &stamper{clock: o.clock}, hints: map[[2]string]hints{}, amendments: map[string]int64{}}
	e.awaitTurn = func() error { return nil }
	for _, item := range message.Items(slices.Concat(
		inCategory("logging", `{"measurement":"nginx","tags":{"source":"nginx"},"fields":{"message":"hi"}}`, `{"measurement":"m","fields":{"status":"error"}}`),
		inCategory("object", `{"measurement":"m","fields":{"n":1}}`, `{"measurement":"m","fields":{"n":1,"name":null}}`),
		inCategory("tracing", onePoint, onePoint, onePoint),
	)) {
		require.NoError(t, e.add(&item, 0))
	}
	require.Equal(t, map[string]int64{"status": 1, "name": 2, "time": 3}, e.amendments)
}

func TestDataKitsLimitsThatCanBeSet(t *testing.T) {
	url, _ := standIn(t, func(int, http.ResponseWriter) {})
	o := build(t, "{target: datakit, url: %q, category: logging, max_point_bytes: 50000000, retention: 2h}", url)
	log := func(bytes int) service.MessageBatch {
		return batchOf(`{"measurement":"m","fields":{"message":"` + strings.Repeat("x", bytes) + `"}}`)
	}
	require.NoError(t, o.Write(t.Context(), log(2<<20)))
	requireReject(t, o.Write(t.Context(), log(32<<20+1)), "would cut the field")
	requireReject(t, o.Write(t.Context(), batchOf(onePoint)), "beyond the retention of 2h")
}

func TestCheckFindsDataKitsClosedPaths(t *testing.T) {
	require.Empty(t, build(t, "{target: datakit, url: %q}", testserver.StartDataKit(t).URL).Check(t.Context()))

	address := testserver.StartDataKit(t, "/v1/write/logging", "/v1/write/tracing").URL
	err := build(t, "{target: datakit, url: %q}", address).Check(t.Context()).Err()
	require.ErrorContains(t, err, "http_api.public_apis")
	require.Equal(t, failure.Retry, failure.ClassOf(err))

	findings := build(t, "{target: datakit, url: %q, category: logging}", address).Check(t.Context())
	require.NoError(t, findings.Err())
	require.ErrorContains(t, findings[0].Err, "categories metric, object,")
}

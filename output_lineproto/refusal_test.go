package lineproto

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// refusals are worded as in each server's source, but for the proxies' and InfluxDB Cloud's.
var refusals = []struct {
	status int
	body   string
	class  failure.Class
	fix    string
}{
	{400, `{"error":"partial write: field type conflict: input field \"a\" on measurement \"max-values-per-tag\" is type string, already exists as type float dropped=1"}`, failure.Reject, "match the type"},
	{400, `{"error":"partial write: shard 7 is pending deletion dropped=40"}`, failure.Retry, "wait until"},
	{400, `{"error":"invalid consistency level"}`, failure.Retry, "none is skipped"},
	{400, `{"error":"unexpected EOF"}`, failure.Retry, "none is skipped"},
	{400, `{"error":"unable to parse 'm,a=b f=1 1': max key length exceeded: 70000 > 65535"}`, failure.Reject, "shorten"},

	{422, `{"code":"unprocessable entity","message":"failure writing points to database: partial write: dropped 1 points outside retention policy of duration 1h0m0s - oldest point m at 2020 dropped=1"}`, failure.Reject, "lengthen"},
	{422, `{"code":"unprocessable entity","message":"failure writing points to database: partial write: input field \"s\" on measurement \"m\" is too long, 1048577 > 1048576 dropped=1"}`, failure.Reject, "shorten"},
	{422, `{"code":"unprocessable entity","message":"failure writing points to database: partial write: shard 7 is pending deletion dropped=1"}`, failure.Retry, "wait until"},
	{422, `{"code":"unprocessable entity","message":"failure writing points to database: partial write: error adding field \"field type conflict\" to measurement \"m\": disk full dropped=1"}`, failure.Retry, "none is skipped"},
	{500, `{"code":"internal error","message":"unexpected error writing points to database: partial write: field type conflict: input field \"a\""}`, failure.Reject, "match the type"},
	{500, `{"code":"internal error","message":"engine: field type conflict while compacting"}`, failure.Retry, ""},
	{400, `{"code":"invalid","message":"Please provide either orgID or org"}`, failure.Retry, "none is skipped"},
	{201, `{"code":"invalid","line":2,"message":"failed to parse line protocol: errors encountered on line(s): line 2"}`, failure.Reject, "correct the point"},

	{400, `{"code":"invalid","message":"db name too long: max 511"}`, failure.Stop, "set database"},
	{400, `{"error":"cannot write to soft-deleted database 'd' - it is marked for deletion"}`, failure.Retry, "create the database again"},
	{400, `{"error": "Authorization header was malformed"}`, failure.Retry, "none is skipped"},
	{422, `{"error":"partial write of line protocol occurred","data":[{"error_message":"Update to schema would exceed number of tables limit of 2000 tables","line_number":1}]}`, failure.Retry, "delete tables"},
	{400, `{"error":"partial write of line protocol occurred","data":[{"error_message":"Update to schema would exceed the field family limit of 9","line_number":1}]}`, failure.Retry, "fewer keys"},
	{400, `{"error":"partial write of line protocol occurred","data":[{"error_message":"table 'm' in storage mode Parquet cannot allocate more legacy column IDs","line_number":1}]}`, failure.Retry, "none is skipped"},
	{400, `{"error":"partial write of line protocol occurred","data":[{"error_message":"String is greater than 1MB","line_number":3}]}`, failure.Reject, "shorten"},

	{400, `cannot process influx line protocol data: too big data size exceeding -influx.maxRequestSize=1000 bytes`, failure.Reject, "limit on a request's size"},
	{400, `remoteAddr: "127.0.0.1:1"; requestURI: /write; cannot read influx line protocol data: too long line: more than 262144 bytes`, failure.Reject, "shorten"},
	{400, `cannot process influx line protocol data: unexpected EOF`, failure.Retry, "none is skipped"},
	{400, `missing route for "/write"`, failure.Retry, "none is skipped"},

	{400, `{"error_code":"datakit.invalidLinePoint","message":"max key length exceeded"}`, failure.Reject, "correct the point"},
	{400, `{"error_code":"datakit.decodeBodyFailed"}`, failure.Retry, "none is skipped"},
	{429, `{"error_code":"datakit.reachMaxAPILimit"}`, failure.Retry, "request_rate_limit"},

	{400, `<html><title>400 Request Header Or Cookie Too Large</title></html>`, failure.Retry, "none is skipped"},
	{400, `Client sent an HTTP request to an HTTPS server.`, failure.Retry, "https://"},
	{422, ``, failure.Retry, "none is skipped"},
}

func TestOnlyAKnownFaultOfAPointIsAReject(t *testing.T) {
	s := build(t, "{target: influxdb_v2, url: 'http://127.0.0.1:1', org: o, bucket: b}").server
	for _, r := range refusals {
		var fault *failure.Error
		require.ErrorAs(t, s.judge(httpclient.Reply{Status: r.status, Body: []byte(r.body)}, readAnswer([]byte(r.body))), &fault, r.body)
		require.Equal(t, r.class, fault.Class, r.body)
		require.Contains(t, fault.Fix, r.fix, r.body)
	}
}

func FuzzAnOutageIsNoReject(f *testing.F) {
	for _, r := range refusals {
		f.Add([]byte(r.body))
	}
	s := build(f, "{target: datakit, url: 'http://127.0.0.1:1'}").server
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, status := range []int{401, 403, 404, 429, 503} {
			err := s.judge(httpclient.Reply{Status: status, Body: body}, readAnswer(body))
			require.Error(t, err)
			require.Equal(t, failure.Retry, failure.ClassOf(err))
		}
	})
}

func TestCheckFailsOnARefusalThatItDoesNotKnow(t *testing.T) {
	for body, passes := range map[string]bool{`{"message":"writing requires points"}`: true, `missing route for "/write"`: false} {
		url, _ := standIn(t, func(_ int, w http.ResponseWriter) { http.Error(w, body, http.StatusBadRequest) })
		err := build(t, "{target: influxdb_v2, url: %q, org: o, bucket: b}", url).Check(t.Context()).Err()
		require.Equal(t, passes, err == nil, body)
	}
}

func TestInfluxDB3(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, settings testserver.InfluxDB3Settings, database string) (*testserver.InfluxDB3, *output) {
		settings.FlushInterval = time.Millisecond
		influx := testserver.StartInfluxDB3(t, settings, "d")
		return influx, build(t, "{target: influxdb_v3, url: %q, database: %s}", influx.URL, database)
	}

	t.Run("check creates nothing", func(t *testing.T) {
		influx, o := start(t, testserver.InfluxDB3Settings{}, "new")
		require.Empty(t, o.Check(t.Context()))
		require.Equal(t, []string{"d"}, influx.Databases())
	})

	t.Run("check finds a bad name and a full server", func(t *testing.T) {
		for database, want := range map[string]string{"my.db": "set database to a name", "_d": "set database to a name", "second": "delete a database"} {
			_, o := start(t, testserver.InfluxDB3Settings{Databases: 1}, database)
			require.ErrorContains(t, o.Check(t.Context()).Err(), want)
		}
	})

	t.Run("a point at fault", func(t *testing.T) {
		influx, o := start(t, testserver.InfluxDB3Settings{Retention: time.Hour}, "d")
		const good = `{"measurement":"m","fields":{"n":1}}`
		for rest, want := range map[string]string{
			`"fields":{"n":"text"}`:                                        "to match the type that is stored",
			`"tags":{"a":"1"},"fields":{"a":1}`:                            "invalid column type",
			`"fields":{"a":1,"a":2}`:                                       "multiple instances",
			`"fields":{"n":1},"time":1624550216`:                           "beyond the retention of 1h",
			fmt.Sprintf(`"fields":{"s":%q}`, strings.Repeat("x", 1<<20+1)): "greater than 1MB",
		} {
			requireReject(t, o.Write(t.Context(), batchOf(good, `{"measurement":"m",`+rest+`}`, good)), want)
		}
		require.Empty(t, influx.Stored("d"))
		require.NoError(t, o.Write(t.Context(), batchOf(good)))
		require.Len(t, influx.Stored("d"), 1)
	})

	t.Run("a retention that is not told", func(t *testing.T) {
		influx, _ := start(t, testserver.InfluxDB3Settings{}, "d")
		address := proxyTo(t, influx.URL, map[string]string{"/api/v3/write_lp": "/api/v3/write_lp"})
		findings := build(t, "{target: influxdb_v3, url: %q, database: d}", address).Check(t.Context())
		require.NoError(t, findings.Err())
		require.ErrorContains(t, findings[0].Err, "set retention")
		o := build(t, "{target: influxdb_v3, url: %q, database: d, retention: 1h}", address)
		require.Empty(t, o.Check(t.Context()))
		requireReject(t, o.Write(t.Context(), batchOf(onePoint)), "beyond the retention")
	})
}

package search

import (
	"cmp"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/rowsink"
)

// These tests use a stand-in, for answers that a real node gives only under
// stress. tests/sinks has the real one.

func open(t testing.TB, settings string, handler http.HandlerFunc) (*writer, error) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	conf, err := spec().ParseYAML(fmt.Sprintf("{url: %q, %s}", server.URL, settings), nil)
	require.NoError(t, err)
	return newWriter(conf, service.MockResources())
}

func changeMessage(event string, version any) *service.Message {
	msg := service.NewMessage([]byte(event))
	if version != nil {
		msg.MetaSetMut("version", version)
	}
	return msg
}

const (
	insertEvent = `{"op":"insert","table":"T","key":{"id":"a\"\n"},"after":{"n":` + "\n" + `1}}`
	deleteEvent = `{"op":"delete","table":"T","key":{"id":2}}`
	notALong    = "[1:6] failed to parse field [n] of type [long] in document with id '1'. Preview of field's value: 'x'"
	accepted    = `{"index":{"status":201}}`
)

func failed(status int, kind, reason string) string {
	return fmt.Sprintf(`{"index":{"status":%d,"error":{"type":%q,"reason":%q}}}`, status, kind, reason)
}

func TestRequestsAreSplitAndKeepTextAsText(t *testing.T) {
	var bodies []string
	w, err := open(t, "index: '${! @table }', max_request_bytes: 1, remember_deletes: 0s", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		bodies = append(bodies, string(body))
		fmt.Fprintf(w, `{"items":[%s]}`, accepted)
	})
	require.NoError(t, err)
	require.NoError(t, w.Write(t.Context(), service.MessageBatch{changeMessage(insertEvent, nil), changeMessage(deleteEvent, "12")}))
	require.Equal(t, []string{
		`{"index":{"_index":"t","_id":"a\"\n"}}` + "\n" + `{"n": 1}` + "\n",
		`{"delete":{"_index":"t","_id":"2","version_type":"external_gte","version":12}}` + "\n",
	}, bodies)
}

func TestALargeBatchIsSharedOutWithEachDocumentInOrder(t *testing.T) {
	var mu sync.Mutex
	requestOf, got, requests := map[string]int{}, map[string][]int64{}, 0
	w, err := open(t, "index: i", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		requests++
		var results []string
		for lines := range slices.Chunk(strings.Fields(string(body)), 2) {
			id := gjson.Get(lines[0], "index._id").Str
			requestOf[id] = cmp.Or(requestOf[id], requests)
			if requestOf[id] != requests {
				t.Errorf("%s is in two requests", id)
			}
			got[id], results = append(got[id], gjson.Get(lines[1], "n").Int()), append(results, accepted)
		}
		results[0] = failed(400, "document_parsing_exception", notALong)
		if requests == 3 {
			results[0] = failed(429, "", "")
		}
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(results, ","))
	})
	require.NoError(t, err)
	var batch service.MessageBatch
	random, want := rand.New(rand.NewPCG(5, 6)), map[string][]int64{}
	for n := range int64(5000) {
		id := strconv.Itoa(random.IntN(500))
		want[id] = append(want[id], n)
		batch = append(batch, changeMessage(fmt.Sprintf(`{"op":"update","key":{"id":%s},"after":{"n":%d}}`, id, n), nil))
	}
	require.ErrorContains(t, w.Write(t.Context(), batch), "answered 429")
	require.Equal(t, 4, requests)
	require.Equal(t, want, got)
}

func TestEveryItemIsRead(t *testing.T) {
	const success = failure.Class(99)
	busy, bad := failed(429, "es_rejected_execution_exception", "queue full"), failed(400, "document_parsing_exception", notALong)
	conflict, missing := failed(409, "version_conflict_engine_exception", ""), failed(404, "index_not_found_exception", "")
	for _, c := range []struct {
		status int
		items  []string // for an insert and a delete
		want   failure.Class
	}{
		{200, []string{accepted, `{"delete":{"status":404}}`}, success},
		{200, []string{conflict, missing}, success},
		{200, []string{accepted, busy}, failure.Retry},
		{200, []string{bad, accepted}, failure.Reject},
		{200, []string{bad, busy}, failure.Retry},
		{200, []string{missing, accepted}, failure.Retry},
		{200, []string{accepted, failed(404, "shard_not_found_exception", "")}, failure.Retry},
		{200, []string{failed(503, "unavailable_shards_exception", ""), accepted}, failure.Retry},
		{200, []string{failed(400, "validation_exception", "too many shards"), accepted}, failure.Retry},
		{200, []string{failed(400, "routing_missing_exception", ""), accepted}, failure.Stop},
		{200, []string{accepted}, failure.Retry},
		{200, []string{accepted, accepted, accepted}, failure.Retry},
		{200, []string{accepted, "{}"}, failure.Retry},
		{200, nil, failure.Retry},
		{400, nil, failure.Retry},
		{413, nil, failure.Reject},
		{429, nil, failure.Retry},
	} {
		w, err := open(t, "index: i, remember_deletes: 0s", func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(c.status)
			fmt.Fprintf(w, `{"errors":true,"items":[%s]}`, strings.Join(c.items, ","))
		})
		require.NoError(t, err)
		got := success
		if err := w.Write(t.Context(), service.MessageBatch{changeMessage(insertEvent, int64(1)), changeMessage(deleteEvent, int64(2))}); err != nil {
			got = failure.ClassOf(err)
		}
		require.Equal(t, c.want, got, "%d %s", c.status, c.items)
	}
}

func TestWhatWouldSpoilARequestIsRejectedUnsent(t *testing.T) {
	for _, c := range []struct {
		settings string
		msg      *service.Message
		want     string
	}{
		{"", changeMessage(`{"op":"delete","key":{"id":"`+strings.Repeat("é", 257)+`"}}`, nil), "512 bytes"},
		{"", changeMessage(deleteEvent, "1.0"), "external_version: false"},
		{"", changeMessage(deleteEvent, int64(-1)), "external_version: false"},
		{`document: 'root = "{}\n{}"'`, changeMessage(insertEvent, nil), "not a JSON object"},
		{`id: '${! @key.or("ff").decode("hex") }'`, changeMessage(insertEvent, nil), "not UTF-8"},
	} {
		w, err := open(t, "index: i, "+c.settings, func(http.ResponseWriter, *http.Request) { t.Error("sent:", c.want) })
		require.NoError(t, err)
		err = w.Write(t.Context(), service.MessageBatch{c.msg})
		require.ErrorContains(t, err, c.want)
		require.Equal(t, failure.Reject, failure.ClassOf(err))
	}
}

func TestAUserWhoMayOnlyWriteIsAskedForSettingsOnce(t *testing.T) {
	refusals := 0
	w, err := open(t, "index: i", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/_bulk" {
			refusals++
			w.WriteHeader(http.StatusForbidden)
		}
		fmt.Fprintf(w, `{"items":[%s]}`, accepted)
	})
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, w.Write(t.Context(), service.MessageBatch{changeMessage(deleteEvent, int64(1))}))
	}
	require.Equal(t, 1, refusals)
	require.NoError(t, w.Check(t.Context()).Err())
}

func TestMistakesInTheConfigAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"index: 'a,b'": "not an index name", "index: _all": "not an index name", "index: ''": "empty", "index: i, id: id": "same for every row",
		"index: '${! this.after.kind }', on_truncate: clear": "give it a prefix",
	} {
		_, err := open(t, settings, nil)
		require.ErrorContains(t, err, want)
	}
}

func TestTimeValues(t *testing.T) {
	for text, want := range map[string]time.Duration{"60s": time.Minute, "2D": 48 * time.Hour, "600000ms": 10 * time.Minute, "-1": 0, "5micros": 0} {
		require.Equal(t, want, parseTimeValue(text))
	}
}

func FuzzReply(f *testing.F) {
	f.Add(`{"items":[` + accepted + `]}`)
	f.Add(`{"items":[` + failed(400, "a", "b") + `]}`)
	w, err := open(f, "index: i", nil)
	require.NoError(f, err)
	f.Fuzz(func(t *testing.T, reply string) {
		results, err := w.resultsOf([]byte(reply), 1)
		if err == nil && w.readItems(results, []item{{&rowsink.Write{Change: message.ItemOf(changeMessage("", nil))}, unversioned}}) == nil {
			require.Contains(t, reply, "2", "success without a 2xx status")
		}
	})
}

package sinks

import (
	"fmt"
	"math"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

func event(op string, id int, before, after string) string {
	return fmt.Sprintf(`{"op":%q,"database":"shop","table":"t","key":{"id":%d},"before":%s,"after":%s}`, op, id, before, after)
}

func insert(id int, row string) string { return event("insert", id, "null", row) }
func remove(id int) string             { return event("delete", id, "{}", "null") }

func (i index) write(t *testing.T, settings string, events ...string) *testbinary.Process {
	return fromEvents(t, i.URL(), "index: "+i.name+", "+settings, events...).Start()
}

func TestOlderVersionsLoseAndDeletesAreRemembered(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		// With this setting, the index would forget the delete of 2 at once.
		i.Do(t, http.MethodPut, "/"+i.name, `{"settings":{"index.gc_deletes":"0s"}}`)
		newer := []string{versioned(10, insert(1, `{"n":10}`)), versioned(11, insert(2, `{"n":11}`)), versioned(12, remove(2)), versioned(13, remove(3))}
		i.write(t, "", newer...).Succeeds().AwaitLog("Raised index.gc_deletes of " + i.name + " from 0s to 10m")
		want := map[string]string{"1": `{"n":10}`}
		require.Equal(t, want, i.documents(t))

		i.write(t, "", versioned(11, insert(2, `{"n":11}`)), versioned(1, insert(1, `{"n":1}`)), versioned(2, remove(1)), versioned(3, insert(3, `{}`))).Succeeds()
		require.Equal(t, want, i.documents(t))

		i.Do(t, http.MethodPut, fmt.Sprintf("/%s/_doc/1?version_type=external&version=%d", i.name, int64(math.MaxInt64-1)), "{}")
		i.write(t, "", versioned(20, insert(1, `{"n":20}`))).FailsWith("from another writer", "external_version: false")
	})
}

func TestAnIndexThatADeleteCreatesRemembersItToo(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		i.write(t, "remember_deletes: 1h", versioned(1, remove(1))).Succeeds()
		require.Equal(t, "3600000ms", i.Do(t, http.MethodGet, "/"+i.name+"/_settings", "").Get("*.settings.index.gc_deletes").Str)
	})
}

func TestAnUpdateMovesItsDocument(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		const a, b, c = `{"kind":"A","shop":1}`, `{"kind":"B","shop":1}`, `{"kind":"B","shop":2}`
		settings := "on_truncate: clear, index: '" + i.name + "-${! this.after.kind }', routing: '${! this.after.shop }'"
		moves := []string{versioned(1, insert(1, a)), versioned(2, event("update", 1, a, b)), versioned(3, event("update", 1, b, c))}
		fromEvents(t, i.URL(), settings, append(moves, moves...)...).Start().Succeeds()
		require.Empty(t, i.Documents(t, i.name+"-a"))
		require.Equal(t, map[string]string{"1": c}, i.Documents(t, i.name+"-b"))

		// A truncate that is replayed under its version spares what came after it.
		truncate := versioned(5, `{"op":"truncate","database":"shop","table":"t"}`)
		fromEvents(t, i.URL(), settings, versioned(4, insert(2, a)), truncate, versioned(6, insert(3, a)), truncate).Start().Succeeds()
		require.Equal(t, map[string]string{"3": a}, i.Documents(t, i.name+"-*"))
	})
}

func TestAPartialRowIsMerged(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		patch := strings.TrimSuffix(event("update", 1, "null", `{"b":2,"doc":{"y":2}}`), "}") + `,"partial":true}`
		i.write(t, "", remove(9), insert(1, `{"a":1,"b":1,"doc":{"x":1}}`), patch).Succeeds()
		require.JSONEq(t, `{"a":1,"b":2,"doc":{"y":2}}`, i.documents(t)["1"])
	})
}

func TestAnIndexThatCannotBeWrittenIsWaitedFor(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		i.Do(t, http.MethodPut, "/"+i.name, `{"settings":{"index.blocks.write":true}}`)
		process := i.write(t, "pipeline: "+i.name, insert(1, "{}"))
		process.AwaitLog("create the ingest pipeline")
		i.Do(t, http.MethodPut, "/_ingest/pipeline/"+i.name, `{"processors":[]}`)
		process.AwaitLog("lift the block")
		i.Do(t, http.MethodPut, "/"+i.name+"/_settings", `{"index.blocks.write":null}`)
		process.Succeeds()
		require.Len(t, i.documents(t), 1)

		i.Do(t, http.MethodPost, "/"+i.name+"/_close", "")
		process = i.write(t, "on_truncate: clear", `{"op":"truncate","table":"t"}`)
		process.AwaitLog("open the index")
		i.Do(t, http.MethodPost, "/"+i.name+"/_open", "")
		process.Succeeds()
		require.Empty(t, i.documents(t))
	})
}

func TestDoctorNamesWhatIsWrongAndChangesNothing(t *testing.T) {
	onEachCluster(t, func(t *testing.T, i index) {
		doctor := func(url string) *testbinary.Process {
			return testbinary.New(t, "input: {stdin: {}}\noutput: {search_writer: {url: %q, index: %s}}", url, i.name).Command("doctor", testbinary.ConfigFile)
		}
		doctor(i.URL()).Succeeds().AwaitLog("does not exist")

		i.Do(t, http.MethodPut, "/"+i.name, `{"settings":{"index.blocks.write":true}}`)
		doctor(i.URL()).FailsWith(`PUT /` + i.name + `/_settings {"index.blocks.write":null}`)
		doctor(i.URL() + "/" + i.name).FailsWith("without an index")
		i.Do(t, http.MethodPut, "/"+i.name+"/_settings", `{"index.blocks.write":null}`)
		doctor(i.URL()).Succeeds()
	})
}

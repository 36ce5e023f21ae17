package search

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
)

// chain makes an error from its types and reasons, outermost first.
func chain(words ...string) string {
	if len(words) == 0 {
		return "null"
	}
	return fmt.Sprintf(`{"type":"%s_exception","reason":%q,"caused_by":%s}`, words[0], words[1], chain(words[2:]...))
}

// The words are those of Elasticsearch 7 and 8, of which no server can be run.
func TestElasticsearchsRefusals(t *testing.T) {
	const (
		full   = "Validation Failed: 1: this action would add [2] shards, but this cluster currently has [1000]/[1000] maximum normal shards open;"
		fields = "Limit of total fields [1000] has been exceeded while adding new fields [1]"
		strict = "[1:9] mapping set to strict, dynamic introduction of [a] within [%s] is not allowed"
		empty  = "Field name cannot be an empty string"
	)
	for _, c := range []struct {
		cause string
		class failure.Class
		fix   string
	}{
		{chain("validation", full), failure.Retry, fixShardLimit},
		{chain("illegal_argument", full), failure.Retry, fixShardLimit},
		{chain("mapper_parsing", "failed to parse", "illegal_argument", fields), failure.Retry, "total_fields.limit"},
		{chain("document_parsing", "[1:9] failed to parse: "+fields, "illegal_argument", fields), failure.Retry, "total_fields.limit"},
		{chain("strict_dynamic_mapping", fmt.Sprintf(strict, "_doc")), failure.Retry, "add the column"},
		{chain("document_parsing", "[1:9] Cannot write to a field alias [a]."), failure.Stop, "rename the column"},
		{chain("document_parsing", "[1:9] words that nobody has seen"), failure.Retry, fixUnknown},
		{chain("mapper_parsing", "failed to parse", "illegal_argument", "words that nobody has seen"), failure.Retry, fixUnknown},
		{"null", failure.Retry, fixUnknown},

		{chain("document_parsing", notALong, "illegal_argument", `For input string: "x"`), failure.Reject, fixValue},
		{chain("document_parsing", notALong, "illegal_argument", "For input string: \"\nx: "+fields), failure.Reject, fixValue},
		{chain("document_parsing", "[1:9] object mapping for [a] tried to parse field [a] as object, but found a concrete value"), failure.Reject, fixValue},
		{chain("document_parsing", "[1:9] failed to parse: "+empty, "illegal_argument", empty), failure.Reject, fixValue},
		{chain("document_parsing", "[1:9] Field name cannot contain only whitespace: [o. ]"), failure.Reject, fixValue},
		{chain("strict_dynamic_mapping", fmt.Sprintf(strict, "o")), failure.Reject, fixValue},
	} {
		w, err := open(t, "index: i", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"errors":true,"items":[{"index":{"status":400,"error":%s}}]}`, c.cause)
		})
		require.NoError(t, err)
		err = w.Write(t.Context(), service.MessageBatch{changeMessage(insertEvent, nil)})
		require.ErrorContains(t, err, c.fix, c.cause)
		require.Equal(t, c.class, failure.ClassOf(err), c.cause)
	}
}

func TestABadIndexNameIsARejectOnlyIfTheRowMadeIt(t *testing.T) {
	w, err := open(t, "index: '${! @table }-${! this.after.kind }'", func(http.ResponseWriter, *http.Request) { t.Error("sent") })
	require.NoError(t, err)
	write := func(op, table, kind string) error {
		event := fmt.Sprintf(`{"op":%q,"table":%q,"key":{"id":1},"before":{"kind":%q},"after":{"kind":%[3]q}}`, op, table, kind)
		return w.Write(t.Context(), service.MessageBatch{changeMessage(event, nil)})
	}
	for _, kind := range []string{"a b", "<a{now/x}>", strings.Repeat("a", 300)} {
		require.Equal(t, failure.Reject, failure.ClassOf(write("insert", "t", kind)), kind)
		require.NoError(t, write("delete", "t", kind))
	}
	require.Equal(t, failure.Stop, failure.ClassOf(write("insert", "_t", "a")))
}

func TestATruncateIsNotRejectedForTheSizeOfItsDeletes(t *testing.T) {
	w, err := open(t, "index: i, on_truncate: clear", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/_bulk" {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
		}
		fmt.Fprint(w, `{"_scroll_id":"s","hits":{"hits":[{"_index":"i","_id":"1"}]}}`)
	})
	require.NoError(t, err)
	err = w.Write(t.Context(), service.MessageBatch{changeMessage(`{"op":"truncate","table":"t"}`, nil)})
	require.ErrorContains(t, err, fieldMaxRequestBytes)
	require.Equal(t, failure.Retry, failure.ClassOf(err))
}

func TestRulesForCreatingIndexes(t *testing.T) {
	for rules, want := range map[string]bool{"": true, "true": true, "false": false, "+ord*": true, "a*, orders": true, "-ord*,+*": false, "+a*": false} {
		require.Equal(t, want, allowsCreation(rules, "orders"), rules)
	}
}

package search

import (
	"cmp"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	fixURL        = "set url to the address of Elasticsearch or OpenSearch, without an index"
	fixShardLimit = "remove indexes, add nodes or raise cluster.max_shards_per_node"
	fixWriteIndex = "set is_write_index on one index of the alias"
	fixPipeline   = "create the ingest pipeline"
	fixDataStream = "write to an index: a data stream cannot update or delete"
	fixAppendOnly = "write to an index without index.append_only.enabled, which forbids updates and deletes"
	fixRouting    = "set " + fieldRouting
	fixValue      = "create the index with a mapping that takes the value, or change the value with " + fieldDocument
	fixUnknown    = "repair the index, its template or its ingest pipeline; if this one document is at fault, change it or leave it out with " + fieldDocument

	// maxCauses is how much of a chain of causes is read.
	maxCauses = 8
)

// ofType matches a cause by its type.
func ofType(pattern string) string { return `(?m)^(?:` + pattern + `)_exception: ` }

// saying matches a cause by the start of its reason, since the rest can quote a
// row. The type is no guide: it can change on the way from one node to another.
// Elasticsearch 8 puts a line and a column first.
func saying(patterns ...string) string {
	return `(?mi)^\w+: (?:\[-?\d+:-?\d+\] )?(?:` + strings.Join(patterns, "|") + `)`
}

// refusals are tried in order. Faults of the setup come first, since the server
// reports several as a document that it failed to parse.
var refusals = failure.Signs{
	failure.NewSign(ofType("index_closed"), failure.Retry, "open the index"),
	failure.NewSign(ofType("cluster_block"), failure.Retry, "lift the block; if the disk is full, free some of it"),
	failure.NewSign(ofType("index_not_found"), failure.Retry, "create the index, or allow its name in action.auto_create_index"),
	failure.NewSign(ofType("invalid_index_name"), failure.Retry, "change "+fieldIndex),
	failure.NewSign(ofType("security"), failure.Retry, "give the user the right to write to the index"),
	failure.NewSign(ofType("document_source_missing"), failure.Stop, "write to an index that keeps _source, or "+rowsink.FixWholeRows),
	failure.NewSign(ofType("routing_missing"), failure.Stop, fixRouting),
	failure.NewSign(saying(`Validation Failed: \d+: this action would add`), failure.Retry, fixShardLimit),
	failure.NewSign(saying(`Validation Failed: \d+: Operation \[\w+\] is not allowed`), failure.Stop, fixAppendOnly),
	failure.NewSign(saying(`only write ops with an op_type of create`), failure.Stop, fixDataStream),
	failure.NewSign(saying(`no write index is defined`), failure.Retry, fixWriteIndex),
	failure.NewSign(saying(`pipeline with id`), failure.Retry, fixPipeline),
	failure.NewSign(saying(`Limit of total fields`), failure.Retry, "raise index.mapping.total_fields.limit, or map JSON columns with `dynamic: false`"),
	failure.NewSign(saying(`mapping set to \w+, dynamic introduction of \[.*\] within \[_doc\]`), failure.Retry, "add the column to the index's mapping, or leave it out with "+fieldDocument),
	failure.NewSign(saying(`Field \[\w+\] is a metadata field`, `Cannot write to a field alias`), failure.Stop, "rename the column, or leave it out, with "+fieldDocument),
	failure.NewSign(saying(`Failed to parse mapping`, `failed to find type parse`, `analyzer \[`), failure.Retry, "correct the index's template or dynamic template"),

	// A value that does not fit its field.
	failure.NewSign(saying(
		`failed to parse field \[.*\] of type \[`, `object mapping for \[.*\] tried to parse field`, `Could not dynamically add mapping for field`,
		`mapper \[.*\] cannot be changed from type`, `can't merge a non object mapping`, `Illegal input \[`,
		`Document contains at least one immense term`, `DocValuesField ".*" is too large`,
	), failure.Reject, fixValue),
	// The members of a JSON column.
	failure.NewSign(saying(
		`mapping set to \w+, dynamic introduction of`, `field name cannot`, `object field (cannot contain|starting or ending)`,
		`The depth of the .*field has exceeded`, `Limit of mapping depth`, `The number of nested documents has exceeded`, `Duplicate field '`,
	), failure.Reject, fixValue),
	// JSON that the server cannot read. From another node, the cause is an IOException.
	failure.NewSign(`^(?:mapper|document)_parsing_exception: .*\n(?:json_parse|x_content_parse|stream_constraints|i_o)_exception: `, failure.Reject, fixValue),
	// A value that an ingest processor cannot take.
	failure.NewSign(saying(
		`unable to (convert|parse date) \[`, `\[.*\] is not a boolean value`, `Provided Grok expressions do not match`, `Unable to find match for dissect pattern`,
		`field \[.*\] is null`, `field \[.*\] of type \[.*\] cannot be cast`,
	), failure.Reject, "give the ingest processor an on_failure, or change the value with "+fieldDocument),
}

// causesOf gives an error and its causes as "type: reason", a line each.
func causesOf(cause gjson.Result) string {
	var lines []string
	for ; cause.IsObject() && len(lines) < maxCauses; cause = cause.Get("caused_by") {
		lines = append(lines, cause.Get("type").Str+": "+strings.ReplaceAll(cause.Get("reason").Str, "\n", " "))
	}
	return strings.Join(lines, "\n")
}

// requestFailure classes the refusal of a whole request. Documents are judged
// one by one inside a 200, so only its size can be a message's fault.
func (w *writer) requestFailure(reply httpclient.Reply) error {
	fault := w.client.Failure(reply)
	known, found := refusals.Find(causesOf(gjson.GetBytes(reply.Body, "error")))
	switch {
	case reply.Status == http.StatusRequestEntityTooLarge:
		fault.Fix = "raise http.max_content_length on the server, lower " + fieldMaxRequestBytes + ", or leave out large columns with " + fieldDocument
	case found && known.Class == failure.Retry && reply.Status != http.StatusUnauthorized:
		fault.Class, fault.Fix = failure.Retry, known.Fix
	case fault.Class == failure.Reject:
		fault.Class, fault.Fix = failure.Retry, fixURL
	}
	return fault
}

// resultsOf finds the result of each of a request's actions.
func (w *writer) resultsOf(reply []byte, actions int) ([]string, error) {
	results := make([]string, 0, actions)
	for _, entry := range gjson.Get(jsonscan.String(reply), "items").ForEach {
		results = append(results, entry.Raw)
	}
	if len(results) != actions {
		return nil, failure.Retryf("%s did not give a result for each of %d actions: %s", w.client.Peer(), actions, w.client.Quote(string(reply))).WithFix(fixURL)
	}
	return results, nil
}

// readItems returns the first failure that is not a reject, or else the first
// reject: in doubt, nothing is skipped.
func (w *writer) readItems(results []string, items []item) error {
	var reject error
	var stale int64
	for i, it := range items {
		result := gjson.Get(results[i], "*")
		status := result.Get("status").Int()
		if status/100 == 2 {
			continue
		}
		cause := result.Get("error")
		switch kind := cause.Get("type").Str; {
		case it.write.Action == rowsink.Delete && status == http.StatusNotFound && (kind == "" || kind == "index_not_found_exception"):
		case it.version != unversioned && kind == "version_conflict_engine_exception":
			stale++
			if err := it.checkConflict(cause.Get("reason").Str); err != nil {
				return err
			}
		default:
			fault := w.itemFailure(it, status, cause)
			if fault.Class != failure.Reject {
				return fault
			}
			reject = cmp.Or(reject, message.Blame(it.write.Change.Message(), fault))
		}
	}
	if reject == nil && stale > 0 {
		w.skips.Incr(stale, "stale_version")
	}
	return reject
}

var currentVersion = regexp.MustCompile(`current version \[(\d+)\]`)

// checkConflict stops at a document that no later change could replace either.
// Versions count from the clock in nanoseconds, so none is far ahead of it.
func (it item) checkConflict(reason string) error {
	found := currentVersion.FindStringSubmatch(reason)
	if found == nil {
		return nil
	}
	current, _ := strconv.ParseInt(found[1], 10, 64)
	if current-max(it.version, time.Now().UnixNano()) < int64(time.Minute) {
		return nil
	}
	return failure.Stopf("%s has version %d, from another writer or a clock that ran ahead, so it refuses this change (%d) and would refuse later ones", it, current, it.version).
		WithFix("check this machine's clock; then load a new index, or set %s: false", fieldExternalVersion)
}

// itemFailure makes a reject only of what is known to be the document's fault. The
// status does not tell: many faults of the cluster are a 400 too.
func (w *writer) itemFailure(it item, status int64, cause gjson.Result) *failure.Error {
	causes := causesOf(cause)
	fault := failure.Retryf("%s answered %d for %s: %s", w.client.Peer(), status, it, w.client.Quote(strings.ReplaceAll(causes, "\n", ": ")))
	known, found := refusals.Find(causes)
	switch {
	case found && (known.Class != failure.Reject || it.write.Action != rowsink.Delete):
		fault.Class, fault.Fix = known.Class, known.Fix
	case status == http.StatusBadRequest:
		fault.Fix = fixUnknown
	}
	return fault
}

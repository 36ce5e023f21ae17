package search

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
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

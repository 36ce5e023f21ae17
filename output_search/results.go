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

const fixURL = "set url to the address of Elasticsearch or OpenSearch, without an index"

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

// readItems returns the first failure that is not a reject, or else the first
// reject: in doubt, nothing is skipped.
func (w *writer) readItems(reply []byte, items []item) error {
	var reject, other error
	var stale int64
	count := 0
	gjson.Get(jsonscan.String(reply), "items").ForEach(func(_, entry gjson.Result) bool {
		count++
		if count > len(items) {
			return false
		}
		it, result := items[count-1], entry.Get("*")
		status := result.Get("status").Int()
		if status/100 == 2 {
			return true
		}
		cause := result.Get("error")
		switch kind := cause.Get("type").Str; {
		case it.write.Action == rowsink.Delete && status == http.StatusNotFound && (kind == "" || kind == "index_not_found_exception"):
		case it.version != unversioned && kind == "version_conflict_engine_exception":
			stale++
			other = it.checkConflict(cause.Get("reason").Str)
		default:
			if fault := w.itemFailure(it, status, cause); fault.Class != failure.Reject {
				other = fault
			} else if reject == nil {
				reject = message.Blame(it.write.Message, fault)
			}
		}
		return other == nil
	})
	if other == nil && count != len(items) {
		other = failure.Retryf("%s did not give a result for each of %d actions: %s", w.client.Peer(), len(items), w.client.Quote(string(reply))).WithFix(fixURL)
	}
	if err := cmp.Or(other, reject); err != nil {
		return err
	}
	if stale > 0 {
		w.skips.Incr(stale, "stale_version")
	}
	return nil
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

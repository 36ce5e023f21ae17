package search

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	contentJSON = "application/json"
	scrollSize  = 5000
	scrollKeep  = "5m"
)

// Clear is rowsink.Store's. It deletes each document under the statement's
// version. _delete_by_query would not do: when the statement is replayed, it
// would delete newer documents, under versions that refuse their replay.
func (w *writer) Clear(ctx context.Context, pattern string, statement *service.Message) error {
	if !canMatchAnIndex(pattern) {
		return nil
	}
	missingIsEmpty := url.Values{"ignore_unavailable": {"true"}}
	// That also hides a closed index, whose documents would come back with it.
	if closed, err := w.call(ctx, http.MethodGet, indexPath(pattern, "_settings/index.verified_before_close"), missingIsEmpty, ""); err != nil {
		return err
	} else if strings.Contains(closed.Raw, `"verified_before_close"`) {
		return failure.Retryf("%s cannot be cleared while it is closed", pattern).WithFix("open the index")
	}
	if _, err := w.call(ctx, http.MethodPost, indexPath(pattern, "_refresh"), missingIsEmpty, ""); err != nil {
		return err
	}
	page, err := w.call(ctx, http.MethodPost, indexPath(pattern, "_search"),
		url.Values{"ignore_unavailable": {"true"}, "scroll": {scrollKeep}, "allow_partial_search_results": {"false"}},
		fmt.Sprintf(`{"size":%d,"sort":["_doc"],"_source":false}`, scrollSize))
	var scroll string
	defer func() {
		if scroll != "" { // failing that, it expires
			_, _ = w.call(ctx, http.MethodDelete, "_search/scroll", nil, `{"scroll_id":`+scroll+`}`)
		}
	}()
	for err == nil {
		scroll = page.Get("_scroll_id").Raw
		var deletes []rowsink.Write
		for _, hit := range page.Get("hits.hits").Array() {
			deletes = append(deletes, rowsink.Write{Change: message.ItemOf(statement), Action: rowsink.Delete, Location: rowsink.Location{
				locationIndex: hit.Get("_index").Str, locationID: hit.Get("_id").Str, locationRouting: hit.Get("_routing").Str,
			}})
		}
		err = w.Apply(ctx, plugin.Turn{}, deletes)
		if err != nil || deletes == nil {
			break
		}
		page, err = w.call(ctx, http.MethodPost, "_search/scroll", nil, fmt.Sprintf(`{"scroll":%q,"scroll_id":%s}`, scrollKeep, scroll))
	}
	if failure.ClassOf(err) == failure.Reject { // such as a request that is too large
		return failure.Retryf("clearing %s: %w", pattern, err)
	}
	return err
}

// call makes a request that no message is to blame for, and that must succeed
// on every shard.
func (w *writer) call(ctx context.Context, method, path string, query url.Values, body string) (gjson.Result, error) {
	reply, err := w.client.Do(ctx, httpclient.Request{Method: method, Path: path, Query: query, ContentType: contentJSON, Body: []byte(body)})
	result := gjson.ParseBytes(reply.Body)
	if err == nil && (!reply.OK() || result.Get("_shards.failed").Int() > 0 || result.Get("timed_out").Bool()) {
		fault := w.client.Failure(reply)
		fault.Class = failure.Retry
		return result, fault
	}
	return result, err
}

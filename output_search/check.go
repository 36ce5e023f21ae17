package search

import (
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/preflight"
)

// Check is preflight.Checker's.
func (w *writer) Check(ctx context.Context) (findings preflight.Findings) {
	// A user who may only write is not allowed to read these, which is no fault.
	get := func(path string, query url.Values) (reply httpclient.Reply, usable bool) {
		reply, err := w.client.Do(ctx, httpclient.Request{Method: http.MethodGet, Path: path, Query: query})
		switch {
		case err != nil:
			findings.Fail(err)
		case reply.Status == http.StatusForbidden:
			findings.Warn(w.client.Failure(reply).WithFix("none is needed for writing; to be checked, the user must be allowed to monitor the cluster and the index"))
		case !reply.OK():
			findings.Fail(w.requestFailure(reply))
		default:
			return reply, true
		}
		return reply, false
	}
	if root, usable := get("", nil); usable && !gjson.GetBytes(root.Body, "version.number").Exists() {
		findings.Fail(failure.Retryf("%s does not answer as a cluster does: %s", w.client.Peer(), w.client.Quote(string(root.Body))).WithFix(fixURL))
	}
	index, static := w.index.Static()
	if !static || findings.Err() != nil {
		return findings
	}
	index = strings.ToLower(index)
	reply, usable := get(indexPath(index, "_settings"), url.Values{"ignore_unavailable": {"true"}})
	if !usable {
		return findings
	}
	indexes := gjson.ParseBytes(reply.Body).Map()
	if len(indexes) == 0 {
		findings.Warn(failure.Retryf("the index %s does not exist, so the server will guess each field's type from its first value, and may refuse later ones", index).
			WithFix("create it, or an index template, with a mapping"))
	}
	for name, settings := range indexes {
		if settings.Get("settings.index.verified_before_close").Bool() {
			findings.Fail(failure.Retryf("the index %s is closed", name).WithFix("POST /%s/_open", name))
		}
		for _, block := range []string{"write", "read_only", "read_only_allow_delete"} {
			// An alias may keep read-only indexes beside the one that it writes to.
			if settings.Get("settings.index.blocks."+block).Bool() && len(indexes) == 1 {
				findings.Fail(failure.Retryf("the index %s is blocked for writing", name).WithFix(`PUT /%s/_settings {"index.blocks.%s":null}`, name, block))
			}
		}
	}
	return findings
}

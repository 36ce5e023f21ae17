package search

import (
	"context"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/preflight"
)

const settingAutoCreate = "action.auto_create_index"

// inspection reads a cluster, and collects what would keep writes out.
type inspection struct {
	preflight.Findings
	*writer
	wasForbidden     bool
	settings, health gjson.Result // of the cluster
}

// Check is preflight.Checker's.
func (w *writer) Check(ctx context.Context) preflight.Findings {
	in := &inspection{writer: w}
	if root, usable := in.get(ctx, "", nil); usable && !root.Get("version.number").Exists() {
		in.Fail(failure.Retryf("%s does not answer as a cluster does: %s", w.client.Peer(), w.client.Quote(root.Raw)).WithFix(fixURL))
	}
	if in.Err() != nil {
		return in.Findings
	}
	in.checkPipeline(ctx, w.bulkQuery.Get("pipeline"))
	// Hosted services keep some of these back, which is no fault.
	in.settings, _ = w.call(ctx, http.MethodGet, "_cluster/settings", url.Values{"include_defaults": {"true"}, "flat_settings": {"true"}}, "")
	in.health, _ = w.call(ctx, http.MethodGet, "_cluster/health", nil, "")
	in.checkBlocks()
	if index, static := w.index.Static(); static {
		in.checkTarget(ctx, strings.ToLower(index))
	} else if obstacle := in.obstacleToNewIndexes(); obstacle != nil {
		in.Warn(obstacle)
	}
	return in.Findings
}

func (in *inspection) get(ctx context.Context, path string, query url.Values, alsoUsable ...int) (body gjson.Result, usable bool) {
	reply, err := in.client.Do(ctx, httpclient.Request{Method: http.MethodGet, Path: path, Query: query})
	switch {
	case err != nil:
		in.Fail(err)
	case reply.OK() || slices.Contains(alsoUsable, reply.Status):
		return gjson.ParseBytes(reply.Body), true
	case reply.Status == http.StatusForbidden: // no fault in a user who may only write
		if !in.wasForbidden {
			in.Warn(in.client.Failure(reply).WithFix("none is needed for writing; to be checked, the user must be allowed to monitor the cluster and the index"))
		}
		in.wasForbidden = true
	default:
		in.Fail(in.requestFailure(reply))
	}
	return body, false
}

func (in *inspection) checkPipeline(ctx context.Context, name string) {
	if name == "" || name == "_none" {
		return
	}
	if found, usable := in.get(ctx, "_ingest/pipeline/"+url.PathEscape(name), nil, http.StatusNotFound); usable && len(found.Map()) == 0 {
		in.Fail(failure.Retryf("the ingest pipeline %s does not exist", name).WithFix(fixPipeline))
	}
}

// checkTarget checks an index, an alias or a name that is still free.
func (in *inspection) checkTarget(ctx context.Context, target string) {
	reply, usable := in.get(ctx, url.PathEscape(target), url.Values{"ignore_unavailable": {"true"}})
	if !usable {
		return
	}
	indexes := reply.Map()
	if len(indexes) == 0 {
		in.checkNewIndex(target)
		return
	}
	for name, index := range indexes {
		if index.Get("data_stream").Exists() {
			in.Fail(failure.Stopf("%s is a data stream", target).WithFix(fixDataStream))
			return
		}
		// An alias may keep read-only indexes beside the one that it writes to.
		if writes := index.Get("aliases").Map()[target].Get("is_write_index"); writes.Bool() || !writes.Exists() && len(indexes) == 1 {
			in.checkIndex(ctx, name, index)
			return
		}
	}
	in.Fail(failure.Retryf("the alias %s has no write index", target).WithFix(fixWriteIndex))
}

func (in *inspection) checkIndex(ctx context.Context, name string, index gjson.Result) {
	settings := index.Get("settings.index")
	if settings.Get("verified_before_close").Bool() {
		in.Fail(failure.Retryf("the index %s is closed", name).WithFix("POST /%s/_open", name))
	}
	for _, block := range []string{"write", "read_only", "read_only_allow_delete"} {
		if settings.Get("blocks." + block).Bool() {
			in.Fail(failure.Retryf("the index %s is blocked for writing", name).WithFix(`PUT /%s/_settings {"index.blocks.%s":null}`, name, block))
		}
	}
	if settings.Get("append_only.enabled").Bool() {
		in.Fail(failure.Stopf("the index %s is append-only", name).WithFix(fixAppendOnly))
	}
	if index.Get("mappings._routing.required").Bool() && !in.hasRouting {
		in.Fail(failure.Stopf("the index %s requires routing", name).WithFix(fixRouting))
	}
	if !in.bulkQuery.Has("pipeline") {
		in.checkPipeline(ctx, settings.Get("default_pipeline").Str)
	}
	in.checkPipeline(ctx, settings.Get("final_pipeline").Str)
}

func (in *inspection) setting(name string) gjson.Result {
	for _, level := range []string{"transient", "persistent", "defaults"} {
		if value := in.settings.Get(level + "." + gjson.Escape(name)); value.Exists() {
			return value
		}
	}
	return gjson.Result{}
}

func (in *inspection) checkBlocks() {
	for _, block := range []string{"cluster.blocks.read_only", "cluster.blocks.read_only_allow_delete"} {
		if in.setting(block).Bool() {
			in.Fail(failure.Retryf("the cluster is blocked for writing").WithFix(`PUT /_cluster/settings {"persistent":{%q:null},"transient":{%[1]q:null}}`, block))
			return
		}
	}
}

func (in *inspection) obstacleToNewIndexes() error {
	if in.setting(settingAutoCreate).Str == "false" {
		return failure.Retryf("the server creates no index, since %s is false", settingAutoCreate).WithFix("create each index first")
	}
	limit := in.setting("cluster.max_shards_per_node").Int() * in.health.Get("number_of_data_nodes").Int()
	open := in.health.Get("active_shards").Int() + in.health.Get("initializing_shards").Int() + in.health.Get("unassigned_shards").Int()
	if limit > 0 && open >= limit {
		return failure.Retryf("the server can create no index, since it has %d shards of a limit of %d", open, limit).WithFix(fixShardLimit)
	}
	return nil
}

// checkNewIndex checks that a write would create the index.
func (in *inspection) checkNewIndex(index string) {
	switch rules, obstacle := in.setting(settingAutoCreate).Str, in.obstacleToNewIndexes(); {
	case !allowsCreation(rules, index):
		in.Fail(failure.Retryf("the index %s does not exist, and %s is %s", index, settingAutoCreate, rules).WithFix("create the index"))
	case obstacle != nil:
		in.Fail(obstacle)
	default:
		in.Warn(failure.Retryf("the index %s does not exist, so the server will guess each field's type from its first value, and may refuse later ones", index).
			WithFix("create it, or an index template, with a mapping"))
	}
}

// allowsCreation reads true, false, or patterns with a + or a -, of which the first match decides.
func allowsCreation(rules, index string) bool {
	if rules == "" || rules == "true" || rules == "false" {
		return rules != "false"
	}
	for rule := range strings.SplitSeq(rules, ",") {
		pattern, forbids := strings.CutPrefix(strings.TrimSpace(rule), "-")
		if matches, _ := path.Match(strings.TrimPrefix(pattern, "+"), index); matches {
			return !forbids
		}
	}
	return false
}

package search

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	gcDeletes = "index.gc_deletes"
	// An index can be made anew, or an alias moved, with the default of a minute.
	recheckRetention = 30 * time.Second
	recheckRefused   = time.Hour
)

// keepTombstones makes each index that takes a versioned delete remember it for
// long enough.
func (w *writer) keepTombstones(ctx context.Context, items []item) error {
	checked := map[string]bool{}
	for _, it := range items {
		index := it.write.Location[locationIndex]
		if w.rememberDeletes == 0 || it.write.Action != rowsink.Delete || it.version == unversioned || checked[index] {
			continue
		}
		checked[index] = true
		if due, ok := w.retention.Load(index); ok && time.Now().Before(due.(time.Time)) {
			continue
		}
		pause := recheckRetention
		switch reply, err := w.raiseRetention(ctx, index); {
		case err != nil:
			return err
		case reply.Status == http.StatusTooManyRequests || reply.Status >= http.StatusInternalServerError:
			return w.client.Failure(reply)
		case reply.OK() && len(gjson.ParseBytes(reply.Body).Map()) == 0:
			continue // it does not exist yet
		case !reply.OK():
			pause = recheckRefused
			w.log.Warnf("A write that arrives later than %s of %s can bring a deleted document back, and that setting could not be raised: %v", gcDeletes, index,
				w.client.Failure(reply).WithFix("PUT /%s/_settings %s and set %s: 0s", index, w.retentionSetting(), fieldRememberDeletes))
		}
		w.retention.Store(strings.Clone(index), time.Now().Add(pause))
	}
	return nil
}

func (w *writer) retentionSetting() string {
	return fmt.Sprintf(`{%q:"%dms"}`, gcDeletes, w.rememberDeletes.Milliseconds())
}

// raiseRetention returns the last reply. An alias may stand for several indexes.
func (w *writer) raiseRetention(ctx context.Context, index string) (httpclient.Reply, error) {
	reply, err := w.client.Do(ctx, httpclient.Request{
		Method: http.MethodGet, Path: indexPath(index, "_settings/"+gcDeletes),
		Query: url.Values{"include_defaults": {"true"}, "ignore_unavailable": {"true"}},
	})
	if err != nil || !reply.OK() {
		return reply, err
	}
	for name, settings := range gjson.ParseBytes(reply.Body).Map() {
		current := cmp.Or(settings.Get("settings."+gcDeletes).Str, settings.Get("defaults."+gcDeletes).Str)
		if parseTimeValue(current) >= w.rememberDeletes {
			continue
		}
		reply, err = w.client.Do(ctx, httpclient.Request{
			Method: http.MethodPut, Path: indexPath(name, "_settings"), ContentType: contentJSON, Body: []byte(w.retentionSetting()),
		})
		if err != nil || !reply.OK() {
			break
		}
		w.log.Infof("Raised %s of %s from %s to %v, as %s asks", gcDeletes, name, current, w.rememberDeletes, fieldRememberDeletes)
	}
	return reply, err
}

// parseTimeValue reads the server's spelling of a duration. What is negative or
// in units under a millisecond comes out as no time at all.
func parseTimeValue(text string) time.Duration {
	text = strings.ToLower(strings.TrimSpace(text))
	if number, inDays := strings.CutSuffix(text, "d"); inDays {
		days, _ := strconv.ParseUint(number, 10, 16)
		return time.Duration(days) * 24 * time.Hour
	}
	duration, _ := time.ParseDuration(text)
	return duration
}

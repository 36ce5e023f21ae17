package testserver

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/point"
)

// DataKit stands in for DataKit's write API with its default settings, after the
// source of 1.84. Like it, it answers 200 whatever it has done to a point. It adds no
// global tags.
type DataKit struct {
	pointStore
	URL string
	// publicAPIs are the only paths that are served, if there are any.
	publicAPIs []string
}

// StartDataKit starts a stand-in. With publicAPIs, it takes every client for another host.
func StartDataKit(tb testing.TB, publicAPIs ...string) *DataKit {
	s := &DataKit{publicAPIs: publicAPIs}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/write/{category}", s.write)
	server := httptest.NewServer(routes)
	tb.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

func (s *DataKit) write(w http.ResponseWriter, r *http.Request) {
	refuse := func(status int, code, message string) {
		answerJSON(w, status, map[string]string{"error_code": "datakit." + code, "message": message})
	}
	category := r.PathValue("category")
	points, isEmpty, err := readLines(r)
	switch {
	case len(s.publicAPIs) > 0 && !slices.Contains(s.publicAPIs, r.URL.Path):
		refuse(http.StatusForbidden, "publicAccessDisabled", "api "+r.URL.Path+" disabled from external IP, only loopback(localhost) allowed")
	case !slices.Contains(strings.Fields("metric logging object network tracing keyevent custom_object security rum"), category):
		refuse(http.StatusBadRequest, "invalidCategory", "invalid URL "+strconv.Quote(r.URL.Path))
	case isEmpty:
		refuse(http.StatusBadRequest, "emptyBody", "")
	case err != nil:
		refuse(http.StatusBadRequest, "invalidLinePoint", err.Error())
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, p := range points {
			adjust(&p, category)
			if uploadSize(p) <= 1<<20 {
				s.keep(category, []point.Point{p})
			}
		}
	}
}

func hasKey(p *point.Point, key string) bool {
	return hasTag(p, key) || slices.ContainsFunc(p.Fields, func(f point.Field) bool { return f.Key == key })
}

func hasTag(p *point.Point, key string) bool {
	return slices.ContainsFunc(p.Tags, func(t point.Tag) bool { return t.Key == key })
}

func cut(text string, bytes int) string { return text[:min(len(text), bytes)] }

// adjust takes the steps of the decoder and then of the feeder, in their order.
func adjust(p *point.Point, category string) {
	for _, key := range map[string][]string{"rum": {"city", "province", "country", "isp", "ip"}}[category] {
		if !hasTag(p, key) {
			p.Tags = append(p.Tags, point.Tag{Key: key, Value: "unknown"})
		}
	}
	slices.SortFunc(p.Tags, func(a, b point.Tag) int { return strings.Compare(a.Key, b.Key) })
	p.Fields = slices.DeleteFunc(p.Fields, func(f point.Field) bool { return hasTag(p, f.Key) })
	p.Measurement, p.Tags, p.Fields = cut(p.Measurement, 1024), p.Tags[:min(len(p.Tags), 256)], p.Fields[:min(len(p.Fields), 1024)]

	disabled := map[string][]string{"logging": {"source", "date"}, "object": {"class", "date"}}[category]
	rename := func(key string) string { // to nothing, if it is dropped
		renamed := cut(key, 256)
		if disabled != nil {
			renamed = strings.ReplaceAll(renamed, ".", "_")
		}
		if renamed != key && hasKey(p, renamed) || slices.Contains(disabled, renamed) {
			return ""
		}
		return renamed
	}
	for i, tag := range p.Tags {
		p.Tags[i] = point.Tag{Key: rename(tag.Key), Value: cut(tag.Value, 1024)}
	}
	for i, field := range p.Fields {
		p.Fields[i].Key, p.Fields[i].Text = rename(field.Key), cut(field.Text, 32<<20)
	}
	p.Tags = slices.DeleteFunc(p.Tags, func(t point.Tag) bool { return t.Key == "" })
	p.Fields = slices.DeleteFunc(p.Fields, func(f point.Field) bool { return f.Key == "" || category == "metric" && f.Kind == point.String })

	add := func(key string, kind point.Kind, text string) {
		if !hasKey(p, key) {
			p.Fields = append(p.Fields, point.Field{Key: key, Value: point.Value{Kind: kind, Text: text}})
		}
	}
	switch category {
	case "logging":
		add("status", point.String, "info")
	case "object":
		add("name", point.String, "default")
	}
	now := time.Now()
	if p.Time <= 0 {
		p.Time = now.UnixNano()
	}
	if now.Sub(time.Unix(0, p.Time)).Abs() > 2*time.Hour {
		add("__orig_time", point.Integer, strconv.FormatInt(p.Time, 10))
		p.Time = now.UnixNano()
	}
}

// uploadSize is the measure by which a point is skipped on its way out.
func uploadSize(p point.Point) int {
	size := len(p.Measurement)
	for _, tag := range p.Tags {
		size += len(tag.Key) + 13 + len(tag.Value)
	}
	for _, field := range p.Fields {
		size += len(field.Key) + 13
		if field.Kind == point.String {
			size += len(field.Text)
		} else {
			size += 8
		}
	}
	return size
}

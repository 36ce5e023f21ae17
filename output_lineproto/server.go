package lineproto

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/delivery"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
)

var errTooLarge = errors.New("the request is too large")

type server struct {
	target   target
	client   *httpclient.Client
	res      *service.Resources
	query    url.Values
	gzip     bool
	maxBytes atomic.Int64
	requests *service.MetricCounter
}

// write retries here and not through the input, so that an outage of the store
// does not run the processors, and call a handle, over and over.
func (s *server) write(ctx context.Context, first *service.Message, group *lines) error {
	start := 0
	for ends := group.ends; len(ends) > 0; {
		count, _ := slices.BinarySearch(ends, start+int(s.maxBytes.Load())+1)
		count = max(count, 1)
		body := group.text[start:ends[count-1]]
		err := delivery.Persist(ctx, s.res, first, func() error { return s.post(ctx, group.category, body) })
		switch {
		case errors.Is(err, errTooLarge) && count > 1:
			s.maxBytes.Store(int64(len(body) / 2))
		case err != nil:
			return err
		default:
			start, ends = ends[count-1], ends[count:]
		}
	}
	return nil
}

func (s *server) post(ctx context.Context, category string, body []byte) error {
	request := httpclient.Request{Path: path.Join(s.target.path, category), Query: s.query, ContentType: "text/plain; charset=utf-8", Body: body}
	if s.gzip {
		request.ContentEncoding, request.Body = "gzip", compress(body)
	}
	reply, err := s.client.Do(ctx, request)
	if err != nil {
		s.requests.Incr(1, "none")
		return err
	}
	s.requests.Incr(1, strconv.Itoa(reply.Status))
	if reply.OK() && !strings.HasPrefix(reply.Header.Get("Content-Type"), "text/html") {
		return nil
	}
	return s.classify(reply)
}

func (s *server) classify(reply httpclient.Reply) error {
	fault := s.client.Failure(reply)
	says := func(words string) bool { return bytes.Contains(reply.Body, []byte(words)) }
	switch {
	case reply.OK(): // a web page, as from a login screen or a user interface
		fault = fault.WithFix("check %s and %s: that is no answer to a write", fieldURL, fieldTarget)
	case reply.Status == http.StatusRequestEntityTooLarge:
		fault.Err = fmt.Errorf("%w: %w", errTooLarge, fault.Err)
		fault = fault.WithFix("raise the server's limit on a request's size, or shorten the point")
	case reply.Status == http.StatusNotFound, reply.Status == http.StatusBadRequest && isUnknownPath(reply.Body):
		fault.Class = failure.Retry
		fault = fault.WithFix("check that the database or bucket exists, that %s is right, and that %s ends before /%s", fieldTarget, fieldURL, s.target.path)
	case says("partial write"):
		fault.Class = failure.Reject // early InfluxDB 2 says this with a 500
	case says("retention policy not found"):
		fault = fault.WithFix("create it, or correct %s", fieldRetentionPolicy)
	}
	if fault.Class == failure.Reject && says("field type conflict") {
		fault = fault.WithFix("list the field in %s, %s or %s, to match the type that is stored", fieldIntegerFields, fieldFloatFields, fieldStringFields)
	}
	return fault
}

// isUnknownPath knows VictoriaMetrics's words, which it sends with a 400.
func isUnknownPath(body []byte) bool {
	return !bytes.HasPrefix(body, []byte("{")) && bytes.Contains(body, []byte("unsupported path requested"))
}

// compress ignores errors, which a bytes.Buffer never gives.
func compress(body []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(body)
	_ = w.Close()
	return packed.Bytes()
}

package lineproto

import (
	"bytes"
	"context"
	"errors"
	"net/url"
	"path"
	"slices"
	"sync/atomic"

	"github.com/klauspost/compress/gzip"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

type server struct {
	target   target
	client   *httpclient.Client
	res      *service.Resources
	query    url.Values
	gzip     bool
	maxBytes atomic.Int64
	requests *service.MetricCounter
}

// write has the lane repeat just the request that failed, so that an outage of the
// store does not run the processors, and call a handle, over and over.
func (s *server) write(ctx context.Context, batch service.MessageBatch, group *lines) error {
	start := 0
	for ends, sources := group.ends, group.sources; len(ends) > 0; {
		count, _ := slices.BinarySearch(ends, start+int(s.maxBytes.Load())+1)
		count = max(count, 1)
		body := group.text[start:ends[count-1]]
		var said answer
		err := plugin.Persist(ctx, s.res, batch[0], func() (err error) {
			said, err = s.post(ctx, group.category, body)
			return err
		})
		switch {
		case errors.Is(err, errTooLarge) && count > 1:
			s.maxBytes.Store(int64(len(body) / 2))
		case err != nil && count == 1:
			return message.BlameAt(batch, sources[0], err)
		case err != nil && said.line > 0 && said.line <= count:
			return message.BlameAt(batch, sources[said.line-1], err)
		case err != nil:
			return err
		default:
			start, ends, sources = ends[count-1], ends[count:], sources[count:]
		}
	}
	return nil
}

func (s *server) post(ctx context.Context, category string, body []byte) (answer, error) {
	request := httpclient.Request{Path: path.Join(s.target.path, category), Query: s.query, ContentType: "text/plain; charset=utf-8", Body: body}
	if s.gzip {
		request.ContentEncoding, request.Body = "gzip", compress(body)
	}
	reply, err := s.client.DoCounted(ctx, request, s.requests)
	if err != nil {
		return answer{}, err
	}
	said := readAnswer(reply.Body)
	return said, s.judge(reply, said)
}

// compress ignores errors, which a bytes.Buffer never gives.
func compress(body []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(body)
	_ = w.Close()
	return packed.Bytes()
}

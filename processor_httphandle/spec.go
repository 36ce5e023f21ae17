// Package httphandle is the http_handle processor, which sends messages to a
// user's HTTP service and passes on the points that it answers with.
package httphandle

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/point"
)

const (
	fieldMessagePoints   = "message_points"
	fieldMaxBodyBytes    = "max_body_bytes"
	fieldThreads         = "threads"
	fieldDebug           = "debug"
	fieldIsResponsePoint = "is_response_point"
	fieldSkipUnreadable  = "skip_unreadable_replies"
	fieldHeaderCheck     = "header_check"
	fieldPipeline        = "pipeline"
	fieldAttemptsOn500   = "attempts_on_500"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Categories("Integration").
		Summary("Sends messages in packs to an HTTP service, the handle, and replaces them with the points that it returns.").
		Description("A request is a JSON array of `{\"topic\", \"value\"}`, with each value in base64. Each point becomes a message `{measurement, tags, fields, time}`, with the reply's `X-category` in the metadata `category`. While the handle is away, the same body is sent again and nothing more is consumed. The input never reaches the output.").
		Fields(httpclient.Fields("The handle's full URL.")...).
		Fields(
			service.NewIntField(fieldMessagePoints).
				Description("The most messages in a request. Nothing waits for a pack to fill.").
				Default(100),
			service.NewIntField(fieldThreads).
				Description("The most requests out at once, over all partitions. Results keep the input's order, but above 1 the handle sees none.").
				Default(1),
			service.NewBoolField(fieldDebug).
				Description("Send each message alone, as its raw bytes.").
				Default(false),
			service.NewBoolField(fieldIsResponsePoint).
				Description("Read the reply as points: JSON if its `Content-Type` says so, otherwise line protocol. If false, a 2xx ends the message.").
				Default(true),
			service.NewBoolField(fieldSkipUnreadable).
				Description("Take a 2xx whose body cannot be read as points for one with no points, as DataKit does. All points of that reply are lost, and its messages are counted as skipped. If false, the message at fault is a reject.").
				Default(false).Advanced(),
			service.NewBoolField(fieldHeaderCheck).
				Description("Skip a message unless its fourth byte is 0x28 or 0x46, and its first is 0xEF or its third is 0.").
				Default(false),
			service.NewBloblangField(fieldPipeline).
				Description("A mapping for each returned point. `deleted()` drops the point, and an error is a reject.").
				Example(`root = this.merge({"tags": {"env": "prod"}})`).
				Optional(),
			service.NewIntField(fieldMaxBodyBytes).
				Description("The most bytes in a request. A message that is larger goes alone.").
				Default(4<<20).Advanced(),
			service.NewIntField(fieldAttemptsOn500).
				Description("When the input skips or dead-letters rejects, a lone message is one after this many answers of 500 in a row. Otherwise it is tried for ever.").
				Default(8).Advanced(),
		).
		Fields(point.TimeFields()...)
}

func init() { plugin.RegisterProcessor("http_handle", spec(), newHandle) }

func newHandle(conf *service.ParsedConfig, res *service.Resources) (*handle, error) {
	f := fields.Read(conf)
	h := &handle{
		client: httpclient.New(f, "the handle", ""), res: res,
		raw:             f.Bool(fieldDebug),
		maxCount:        f.IntAtLeast(fieldMessagePoints, 1),
		maxBytes:        f.IntAtLeast(fieldMaxBodyBytes, 1),
		headerCheck:     f.Bool(fieldHeaderCheck),
		readsReplies:    f.Bool(fieldIsResponsePoint),
		skipsUnreadable: f.Bool(fieldSkipUnreadable),
		times:           point.ReadTimeFormat(f),
		pipeline:        f.Mapping(fieldPipeline),
		attemptsOn500:   f.IntAtLeast(fieldAttemptsOn500, 1),
		slots:           make(chan struct{}, max(f.IntAtLeast(fieldThreads, 1), 1)),
		skipped:         plugin.NewSkipCounter(res),
		requests:        res.Metrics().NewCounter("sluice_handle_requests_total", "status"),
	}
	return h, f.Err()
}

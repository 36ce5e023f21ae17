package httphandle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/httpclient"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
)

const (
	maxReplyPoints   = 1_000_000
	warnEverySeconds = 60

	// What DataKit assumes when the handle does not say.
	defaultCategory    = "tracing"
	defaultMeasurement = "__default"
)

func (h *handle) readPoints(reply httpclient.Reply, sources pack) (service.MessageBatch, error) {
	points, err := h.decode(reply, sources)
	switch {
	case err == nil:
		return h.applyPipeline(points)
	case !h.skipsUnreadable:
		return nil, err
	}
	h.skipped.Incr(int64(len(sources)), "unreadable_reply")
	now, last := time.Now().Unix(), h.warnedOfReply.Load()
	if now-last >= warnEverySeconds && h.warnedOfReply.CompareAndSwap(last, now) {
		h.res.Logger().Warnf("Skipped the reply to %d messages: %v", len(sources), err)
	}
	return nil, nil
}

func (h *handle) decode(reply httpclient.Reply, sources pack) (service.MessageBatch, error) {
	text := jsonscan.String(reply.Body)
	each, format, fix := point.EachJSON, "JSON points", "answer with an array of {measurement, tags, fields, time}"
	switch label := strings.ToLower(reply.Header.Get("Content-Type")); {
	case strings.Contains(label, "application/json"), strings.Contains(label, "application/pbjson"):
	case strings.Contains(label, "protobuf") && text != "":
		return nil, failure.Rejectf("%s answered in Protobuf", h.client.Peer()).WithFix("answer with JSON points or line protocol")
	default:
		each, format, fix = point.EachLine, "line protocol", "if it is JSON, send it with Content-Type: application/json"
	}
	m := messageMaker{
		ctx: message.MergedContext(sources.first(), len(sources)), category: cmp.Or(reply.Header.Get("X-Category"), defaultCategory),
		text: make([]byte, 0, len(text)+len(text)/8), made: make(service.MessageBatch, 0, len(sources)),
	}
	if err := each(text, h.times, m.add); err != nil {
		return nil, failure.Rejectf("the reply of %s cannot be read as %s: %s", h.client.Peer(), format, h.client.Quote(err.Error())).
			WithFix("%s; if the handle returns no points, set %s: false", fix, fieldIsResponsePoint)
	}
	return m.made, nil
}

// messageMaker turns points into messages that share their memory and, as far
// as it is the same, their metadata.
type messageMaker struct {
	ctx      context.Context
	category string
	text     []byte
	made     service.MessageBatch

	template *service.Message
	// integers and unsigned are the template's lists of fields, and lists is room for a point's.
	integers, unsigned string
	lists              []byte
}

func (m *messageMaker) add(p *point.Point) error {
	if len(m.made) == maxReplyPoints {
		return fmt.Errorf("it holds more than the limit of %d points", maxReplyPoints)
	}
	p.Measurement = cmp.Or(p.Measurement, defaultMeasurement)
	msg := m.templateFor(p).Copy()
	start := len(m.text)
	m.text = p.AppendJSON(m.text)
	msg.SetBytes(m.text[start:len(m.text):len(m.text)])
	if point.SizeMisleads(p.Time) {
		msg.MetaSetMut(point.MetaTimeUnit, "ns")
	}
	m.made = append(m.made, msg)
	return nil
}

func (m *messageMaker) templateFor(p *point.Point) *service.Message {
	integers := p.AppendNames(m.lists[:0], point.Integer)
	m.lists = p.AppendNames(integers, point.Unsigned)
	if unsigned := m.lists[len(integers):]; m.template == nil || string(integers) != m.integers || string(unsigned) != m.unsigned {
		m.integers, m.unsigned = string(integers), string(unsigned)
		m.template = service.NewMessage(nil).WithContext(m.ctx)
		m.template.MetaSetMut(point.MetaCategory, m.category)
		// An empty value sets nothing.
		m.template.MetaSet(point.MetaIntegers, m.integers)
		m.template.MetaSet(point.MetaUnsigned, m.unsigned)
	}
	return m.template
}

func (h *handle) applyPipeline(points service.MessageBatch) (service.MessageBatch, error) {
	if h.pipeline == nil {
		return points, nil
	}
	kept := points[:0]
	for _, msg := range points {
		mapped, err := msg.BloblangQuery(h.pipeline)
		if err == nil && mapped != nil {
			kept, err = append(kept, mapped), requireObject(mapped)
		}
		if err != nil {
			return nil, failure.Rejectf("%s failed on a returned point: %w", fieldPipeline, err)
		}
	}
	if left := len(points) - len(kept); left > 0 {
		h.skipped.Incr(int64(left), fieldPipeline)
	}
	return kept, nil
}

// requireObject catches a script's name, as DataKit has here, which Bloblang
// takes for a path.
func requireObject(msg *service.Message) error {
	value, _ := msg.AsStructured()
	if _, ok := value.(map[string]any); !ok {
		return errors.New("its result is not an object; it must be a Bloblang mapping such as root = this")
	}
	return nil
}

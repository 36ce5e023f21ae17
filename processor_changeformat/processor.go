package changeformat

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// format writes one batch at a time: begin, add for each change, end.
type format interface {
	begin(number int64, now time.Time)
	add(out *output, msg *service.Message, e *change.Event) error
	end(out *output)
}

// mostFormats bounds memory, since each format has its own plans and buffers.
const mostFormats = 8

// processor lends a format to each batch, so that batches which overlap are written on several cores.
type processor struct {
	idle    chan format
	batches atomic.Int64
}

var _ plugin.MetadataIgnorer = (*processor)(nil)

func (p *processor) Process(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	f := <-p.idle
	defer func() { p.idle <- f }()
	f.begin(p.batches.Add(1), time.Now())
	return write(f, batch)
}

func write(f format, batch service.MessageBatch) (service.MessageBatch, error) {
	out := &output{expected: len(batch)}
	var event change.Event
	for _, msg := range batch {
		var err error
		event, err = message.ReadChange(msg)
		if err == nil {
			err = f.add(out, msg, &event)
		}
		if err != nil {
			return nil, message.Blame(msg, err)
		}
	}
	f.end(out)
	if out.lines != nil {
		out.messages[0].SetBytes(out.lines)
	}
	return out.messages, nil
}

// IgnoresMetadata implements plugin.MetadataIgnorer.
func (*processor) IgnoresMetadata() bool { return true }

func (*processor) Close(context.Context) error { return nil }

// emptied lets go of a buffer that one large row has grown.
func emptied(buffer []byte) []byte {
	const kept = 4 << 20
	if cap(buffer) > kept {
		return nil
	}
	return buffer[:0]
}

// output gathers what a format makes of a batch.
type output struct {
	messages service.MessageBatch
	// Bare messages are bound for an archive of lines. If the first is one, it is
	// the only result, and lines takes all the bodies.
	lines []byte
	// expected is about how many results there will be.
	expected int
}

// add copies body, since formats reuse their buffers. It returns the result's
// message, for its metadata, or nil if it has none.
func (o *output) add(source *service.Message, body []byte) *service.Message {
	const mostReserved = 12 << 20 // a full batch, in the longer format
	switch {
	case o.lines != nil:
		o.lines = append(append(o.lines, '\n'), body...)
		return nil
	case o.messages == nil && message.IsBare(source):
		source = message.WithMetadata(source)
		o.lines = append(make([]byte, 0, min(o.expected*len(body)*9/8, mostReserved)), body...)
	default:
		source = message.Writable(source)
		source.SetBytes(bytes.Clone(body))
		if o.messages == nil {
			o.messages = make(service.MessageBatch, 0, o.expected)
		}
	}
	o.messages = append(o.messages, source)
	return source
}

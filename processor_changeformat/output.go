package changeformat

import (
	"bytes"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/message"
)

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
	const mostReserved = 4 << 20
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

func (o *output) finish() service.MessageBatch {
	if o.lines != nil {
		o.messages[0].SetBytes(o.lines)
	}
	return o.messages
}

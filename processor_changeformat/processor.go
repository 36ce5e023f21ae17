package changeformat

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/kafkaclient"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// format writes one batch at a time: begin, add for each change, end.
type format interface {
	begin(number int64, now time.Time)
	add(out *output, msg message.Item, e *change.Event) error
	end(out *output)
}

// mostFormats bounds memory, since each format has its own plans and buffers.
const mostFormats = 8

// processor lends a format to each batch, so that batches which overlap are written on several cores.
type processor struct {
	idle    chan format
	batches atomic.Int64
}

var (
	_ plugin.RunReader  = (*processor)(nil)
	_ plugin.LineJoiner = (*processor)(nil)
)

// ReadsRuns implements plugin.RunReader.
func (*processor) ReadsRuns() {}

func (p *processor) Process(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	return p.write(batch, &output{expected: message.Count(batch)})
}

// ProcessToLines implements plugin.LineJoiner.
func (p *processor) ProcessToLines(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	return p.write(batch, &output{expected: message.Count(batch), joins: true})
}

func (p *processor) write(batch service.MessageBatch, out *output) (service.MessageBatch, error) {
	f := <-p.idle
	defer func() { p.idle <- f }()
	f.begin(p.batches.Add(1), time.Now())
	var event change.Event
	for _, item := range message.Items(batch) {
		var err error
		event, err = item.ReadChange()
		if err == nil {
			err = f.add(out, item, &event)
		}
		if err != nil {
			return nil, message.Blame(item.Message(), err)
		}
	}
	f.end(out)
	if out.lines != nil {
		out.messages[0].SetBytes(out.lines)
	}
	return out.messages, nil
}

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
	// joins makes the first result the only one, and lines takes all the bodies.
	joins bool
	lines []byte
	// expected is about how many results there will be.
	expected int
}

// add copies body, since formats reuse their buffers. It returns the result's
// message, for its metadata, or nil if it has none.
func (o *output) add(source message.Item, body []byte) *service.Message {
	const mostReserved = 12 << 20 // a full batch, in the longer format
	if o.lines != nil {
		o.lines = append(append(o.lines, '\n'), body...)
		return nil
	}
	result := message.Writable(source.Message())
	if o.joins {
		o.lines = append(make([]byte, 0, min(o.expected*len(body)*9/8, mostReserved)), body...)
	} else {
		result.SetBytes(bytes.Clone(body))
		o.messages = slices.Grow(o.messages, max(o.expected-len(o.messages), 0))
	}
	o.messages = append(o.messages, result)
	return result
}

// addTombstone follows the last result with an empty copy of it.
func (o *output) addTombstone() {
	if o.joins {
		o.lines = append(o.lines, '\n')
		return
	}
	tombstone := o.messages[len(o.messages)-1].Copy()
	tombstone.SetBytes(nil)
	tombstone.MetaSetMut(kafkaclient.MetaTombstone, true)
	o.messages = append(o.messages, tombstone)
}

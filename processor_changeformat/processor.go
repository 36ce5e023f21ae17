package changeformat

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// format writes one batch at a time: begin, add for each change, end.
type format interface {
	begin(now time.Time)
	add(out *output, msg *service.Message, e *change.Event) error
	end(out *output)
}

// splitFrom is the size of batch that is worth a second goroutine.
const splitFrom = 512

// processor writes the halves of a large batch side by side, each as if it were
// a batch. With one batch in flight, nothing else would use a second core.
type processor struct {
	mu            sync.Mutex
	first, second format
}

var _ plugin.MetadataIgnorer = (*processor)(nil)

func (p *processor) Process(_ context.Context, batch service.MessageBatch) (service.MessageBatch, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.first.begin(now)
	p.second.begin(now)
	if len(batch) < splitFrom {
		return write(p.first, batch)
	}
	var rest service.MessageBatch
	var restErr error
	var writing sync.WaitGroup
	writing.Go(func() { rest, restErr = write(p.second, batch[len(batch)/2:]) })
	out, err := write(p.first, batch[:len(batch)/2])
	writing.Wait()
	if err := cmp.Or(err, restErr); err != nil {
		return nil, err
	}
	return append(out, rest...), nil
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
	return out.finish(), nil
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

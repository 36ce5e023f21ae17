package gate

import (
	"slices"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/mapper"
	"github.com/sluice/sluice/internal/message"
)

// draft collects the results of a shard.
type draft struct {
	run      message.Run
	reads    reading
	text     []byte
	rewrites []message.Rewrite
	// messages has one for each rewrite, which is nil if it has not been built.
	messages service.MessageBatch
	built    int
}

var drafts = sync.Pool{New: func() any { return new(draft) }}

func draftOf(run message.Run, reads reading) *draft {
	d := drafts.Get().(*draft)
	d.run, d.reads = run, reads
	return d
}

func (d *draft) release() {
	const mostKept = 1 << 20
	if cap(d.text) <= mostKept {
		clear(d.messages)
		*d = draft{text: d.text[:0], rewrites: d.rewrites[:0], messages: d.messages[:0]}
		drafts.Put(d)
	}
}

// add takes the worker's result, which was made from message index. msg, if it is built, is to hold it.
func (d *draft) add(w *mapper.Worker, index int, msg *service.Message) {
	start, content := len(d.text), engine.Content{Bytes: w.Bytes()}
	if msg == nil || len(content.Bytes) == 0 {
		d.text, content.Bytes = w.Append(d.text), nil
	}
	if d.reads == readsValue || d.reads == mayReadValue && (content.Bytes != nil || !w.IsPlain()) {
		content = w.Content()
	}
	if msg == nil && content.Value != nil {
		msg = d.run.Message(index)
	}
	if msg != nil {
		engine.SetContent(msg, content)
		d.built++
	}
	d.rewrites, d.messages = append(d.rewrites, message.Rewrite{Index: index, Start: start, End: len(d.text)}), append(d.messages, msg)
	d.text = append(d.text, '\n')
}

// finish returns what has become of the run.
func (d *draft) finish() message.Run {
	text := slices.Clone(d.text)
	if d.built == 0 {
		return d.run.Rewritten(text, slices.Clone(d.rewrites))
	}
	messages := slices.Clone(d.messages)
	for n, at := range d.rewrites {
		var content engine.Content
		if messages[n] == nil {
			messages[n] = d.run.Message(at.Index)
		} else {
			content = engine.ContentOf(messages[n])
		}
		if at.End > at.Start {
			content.Bytes = text[at.Start:at.End:at.End]
		}
		engine.SetContent(messages[n], content)
	}
	return message.RunOf(messages)
}

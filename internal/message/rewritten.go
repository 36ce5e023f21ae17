package message

import (
	"bytes"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Rewrite is a new body for one message of a run.
type Rewrite struct {
	Index int
	// Start and End are where it is in a text that has a newline after each body.
	Start, End int
}

// RunOf is a run of messages that are built.
func RunOf(batch service.MessageBatch) Run { return Run{count: len(batch), built: batch} }

// IsBuilt reports whether Message gives the same message each time, and so costs nothing.
func (r Run) IsBuilt() bool { return r.built != nil }

// Rewritten returns the messages that have a rewrite, with those bodies. r must not be
// built. It takes rewrites over.
func (r Run) Rewritten(text []byte, rewrites []Rewrite) Run {
	var edits []Edit
	for i := 0; r.edits != nil && i < len(rewrites); i++ {
		edits = append(edits, Edit{Label: r.edits[rewrites[i].Index].Label})
	}
	for i := 0; r.rewrites != nil && i < len(rewrites); i++ {
		rewrites[i].Index = r.rewrites[rewrites[i].Index].Index
	}
	return Run{count: len(rewrites), first: r.first, text: text, rewrites: rewrites, edits: edits}
}

func (r *Run) hasNewBody(i int) bool {
	return r.rewrites != nil && (r.edits == nil || !r.edits[i].KeepsBody)
}

func (r Run) keepsABody() bool {
	return slices.ContainsFunc(r.edits, func(e Edit) bool { return e.KeepsBody })
}

// rewrite makes msg message i, from the one that it was made from.
func (r *Run) rewrite(msg *service.Message, i int) {
	if r.hasNewBody(i) {
		msg.SetBytes(r.rewrittenBody(i))
	}
	if r.edits != nil {
		r.edits[i].Label.applyTo(msg)
	}
}

func (r *Run) rewrittenBody(i int) []byte {
	return r.text[r.rewrites[i].Start:r.rewrites[i].End:r.rewrites[i].End]
}

func (r Run) rewrittenLines() []byte {
	for i := range r.rewrites {
		if !r.hasNewBody(i) || bytes.HasSuffix(r.rewrittenBody(i), []byte("\n")) { // it would get no other
			return nil
		}
	}
	return r.text[r.rewrites[0].Start : r.rewrites[r.count-1].End+1]
}

// PackRuns is Pack for runs, of which none is empty.
func (f Form) PackRuns(runs []Run) (packed service.MessageBatch, hidden int64) {
	count := countOf(runs)
	switch isBuilt := slices.ContainsFunc(runs, Run.IsBuilt); {
	case f == Runs && !isBuilt:
		first := runs[0].stamp(0)
		stamp := first.fork()
		stamp.runs = runs
		return service.MessageBatch{service.NewMessage(nil).WithContext(stamp)}, int64(count - 1)
	case f == Lines && !isBuilt:
		for _, run := range runs {
			packed = run.appendJoined(packed)
		}
		return packed, int64(count - len(packed))
	case f == Runs:
		f = Bundle
	}
	packed = make(service.MessageBatch, 0, count)
	for _, run := range runs {
		for i := range run.count {
			packed = append(packed, run.Message(i))
		}
	}
	return f.Pack(packed)
}

// appendJoined appends a rewritten run in the form Lines.
func (r Run) appendJoined(packed service.MessageBatch) service.MessageBatch {
	if !r.keepsABody() {
		return append(packed, r.firstWith(r.text[r.rewrites[0].Start:r.rewrites[r.count-1].End]))
	}
	if len(r.Body(0)) < joinBelow {
		return append(packed, r.firstWith(join(r, 0, r.count)))
	}
	for i := range r.count {
		packed = append(packed, r.Message(i))
	}
	return packed
}

// firstWith is the first message with another body. It leaves a chunk of changes free to be used again.
func (r Run) firstWith(body []byte) (msg *service.Message) {
	stamp := r.stamp(0)
	if stamp.changes == nil {
		msg = r.Message(0)
		msg.SetBytes(body)
		return msg
	}
	msg = stamp.changes.withBody(&stamp, int(stamp.inChunk), body)
	if r.edits != nil {
		r.edits[0].Label.applyTo(msg)
	}
	return msg
}

// Retain is the function of that name, for a filter's copies.
func (r Run) Retain() {
	if r.keepsABody() {
		r.Message(0)
	}
}

package message

import (
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

// Run is neighbouring messages of a batch. In the form Runs they are still in their
// chunk, and none is built unless it is asked for.
type Run struct {
	count int
	// Either built is set, or first is the stamp of the first message.
	built service.MessageBatch
	first Stamp
	// rewrites, if set, pick the messages from first on, and give them bodies from text.
	rewrites []Rewrite
	text     []byte
	// edits, if set, has one for each rewrite.
	edits []Edit
}

// RunsOf opens a batch of any form, and says how many messages Benthos has not counted.
func RunsOf(batch service.MessageBatch) (runs []Run, hidden int64) {
	batch, hidden = Unpack(batch)
	if runs := runsIn(batch); runs != nil {
		return runs, hidden
	}
	return []Run{RunOf(batch)}, hidden
}

// runsIn is nil unless the batch is in the form Runs.
func runsIn(batch service.MessageBatch) []Run {
	if len(batch) != 1 || StampOf(batch[0]) == nil {
		return nil
	}
	return StampOf(batch[0]).runs
}

func countOf(runs []Run) (count int) {
	for _, run := range runs {
		count += run.count
	}
	return count
}

// Len is the number of messages.
func (r Run) Len() int { return r.count }

// Slice is the messages from start up to, and without, end.
func (r Run) Slice(start, end int) Run {
	if r.built != nil {
		return Run{count: end - start, built: r.built[start:end]}
	}
	if r.rewrites != nil {
		r.count, r.rewrites = end-start, r.rewrites[start:end]
		if r.edits != nil {
			r.edits = r.edits[start:end]
		}
		return r
	}
	return Run{count: end - start, first: r.stamp(start)}
}

func (r *Run) stamp(i int) Stamp {
	if r.rewrites != nil {
		i = r.rewrites[i].Index
	}
	return Stamp{r.first.segment, r.first.inChunk + int32(i), r.first.inBatch + int32(i)}
}

// Message is message i, with its stamp.
func (r Run) Message(i int) *service.Message {
	if r.built != nil {
		return r.built[i]
	}
	stamp := r.stamp(i)
	msg := stamp.chunk.Message(&stamp, int(stamp.inChunk))
	if r.rewrites != nil {
		r.rewrite(msg, i)
	}
	return msg
}

// Body is the bytes of message i.
func (r Run) Body(i int) []byte { return r.body(i) }

// body spares an Item the copying of r.
func (r *Run) body(i int) []byte {
	if r.hasNewBody(i) {
		return r.rewrittenBody(i)
	}
	if r.built == nil {
		if bodies, ok := r.first.chunk.(Bodies); ok {
			return bodies.Body(int(r.stamp(i).inChunk))
		}
	}
	return BodyOf(r.Message(i))
}

// Lines is all the bodies, each ended by a newline, if they lie so in memory. Otherwise it is nil.
func (r Run) Lines() []byte {
	if r.rewrites != nil {
		return r.rewrittenLines()
	}
	if r.built != nil || r.first.changes == nil {
		return nil
	}
	return r.first.changes.WholeLines(int(r.first.inChunk), r.count)
}

// Subject is change.Batch's for message i. It fails for any message whose metadata may differ from its source's.
func (r Run) Subject(i int) (subject change.Subject, ok bool) {
	if r.built != nil || r.edits != nil || r.first.changes == nil {
		return subject, false
	}
	return r.first.changes.Subject(int(r.stamp(i).inChunk)), true
}

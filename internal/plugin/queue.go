package plugin

import (
	"sync"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

const (
	// QueueBytes is how far a lane's source may read ahead.
	QueueBytes    = 8 << 20
	maxBatchBytes = 3 << 20
	// chunkOverhead bounds a queue of empty chunks too.
	chunkOverhead = 512
)

type entry struct {
	chunk Chunk
	count int
	size  int
	added time.Time
	// rejected is set for a message that the source itself could not decode.
	rejected error
}

// cursor points at a message by the number of its entry, counted from the
// first ever queued, and its index there.
type cursor struct{ entry, index int }

// queue holds what is read and not yet delivered. Any goroutine may add; only
// the lane's reads entries and moves head.
type queue struct {
	head cursor
	form form // for the first component

	mu      sync.Mutex // guards all below
	entries []entry    // entries[0] is head.entry
	bytes   int
	// shrunk is closed, and replaced, whenever entries leave.
	shrunk chan struct{}
}

func (q *queue) add(e entry) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.entries = append(q.entries, e)
	q.bytes += e.size
}

func (q *queue) pending() []entry {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.entries
}

func (q *queue) state() (bytes int, shrunk <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes, q.shrunk
}

// advance marks count messages as done, with any empty chunks that follow
// them. It returns the size of the chunks that left.
func (q *queue) advance(count int) (bytes int) {
	finished, freed := 0, 0
	for _, e := range q.pending() {
		taken := min(count, e.count-q.head.index)
		count -= taken
		q.head.index += taken
		if taken > 0 || e.count == 0 {
			e.chunk.Delivered(q.head.index)
		}
		if q.head.index < e.count {
			break
		}
		q.head = cursor{entry: q.head.entry + 1}
		finished++
		freed += e.size
	}
	if finished == 0 {
		return 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.entries[:finished])
	q.entries = q.entries[finished:]
	q.bytes -= freed
	close(q.shrunk)
	q.shrunk = make(chan struct{})
	return freed - finished*chunkOverhead
}

// head is the oldest message of a lane.
type head struct {
	at cursor
	// It was made at the source, then queued, and has been the oldest since.
	made, queued, since time.Time
}

// oldest returns nil if no message is queued, and known if that is still the oldest.
func (q *queue) oldest(known *head) *head {
	at := q.head
	for _, e := range q.pending() {
		if at.index == e.count {
			at = cursor{entry: at.entry + 1}
			continue
		}
		if known != nil && known.at == at {
			return known
		}
		oldest := &head{at: at, made: e.added, queued: e.added, since: time.Now()}
		if timed, ok := e.chunk.(Timed); ok && timed.Time(at.index).Unix() > 0 {
			oldest.made = timed.Time(at.index)
		}
		return oldest
	}
	return nil
}

// attempt is one try at one batch.
type attempt struct {
	ticket
	messages service.MessageBatch
	bytes    int
	shapes   change.ShapeSet
	end      cursor // the first message not in the batch
	acked    chan error
}

func newAttempt(from cursor) *attempt {
	return &attempt{end: from, acked: make(chan error, 1)}
}

// fill adds queued messages to a until it holds limit of them.
func (q *queue) fill(a *attempt, limit int) {
	if a.end.entry < q.head.entry {
		a.end = q.head // advance went past empty chunks
	}
	for _, e := range q.pending()[a.end.entry-q.head.entry:] {
		if e.rejected != nil {
			return
		}
		if e.count > 0 {
			each := e.size/e.count + 1
			room := min(limit-a.count, (maxBatchBytes-a.bytes+each-1)/each)
			count := min(room, e.count-a.end.index)
			if source, ok := e.chunk.(changeChunk); ok {
				count = a.shapes.Admit(&source.changes().Batch, a.end.index, count)
			}
			if count <= 0 {
				return
			}
			if source, ok := e.chunk.(bodies); ok && q.form == asLines && each < joinBelow {
				a.takeJoined(e.chunk, source, count)
			} else {
				a.take(e.chunk, count, q.form)
			}
			a.bytes += count * each
			if a.end.index < e.count {
				return
			}
		}
		a.end = cursor{entry: a.end.entry + 1}
	}
}

func (a *attempt) take(chunk Chunk, count int, as form) {
	shared, build := &segment{ticket: &a.ticket, chunk: chunk}, chunk.Message
	if bare, ok := chunk.(bareChunk); ok && as == asBareBundle {
		shared.isBare, build = true, bare.BareMessage
	}
	stamps := make([]stamp, count)
	for i := range stamps {
		stamps[i] = stamp{segment: shared, inChunk: int32(a.end.index), inBatch: int32(a.count)}
		a.messages = append(a.messages, build(&stamps[i], a.end.index))
		a.end.index++
		a.count++
	}
}

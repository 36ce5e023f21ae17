package lane

import (
	"sort"
	"time"
)

const (
	// QueueBytes is how far a lane's source may read ahead.
	QueueBytes    = 8 << 20
	maxBatchBytes = 3 << 20
	// chunkOverhead is added to each chunk's size, which bounds a queue of empty chunks too.
	chunkOverhead = 512
)

type entry[C Chunk] struct {
	chunk       C
	count, size int
	added       time.Time
	// undecodable is why the source could not decode the chunk's one message.
	undecodable error
	// end is the number after that of its last message.
	end int64
}

func (e *entry[C]) indexOf(number int64) int { return e.count - int(e.end-number) }

// queue holds what is read and not yet delivered.
type queue[C Chunk] struct {
	entries []entry[C]
	// head is the number of the oldest message, and tail that of the next to be added.
	head, tail int64
	// freed is the size of all entries that have left.
	freed int
}

func (q *queue[C]) add(e entry[C]) {
	q.tail += int64(e.count)
	e.end = q.tail
	q.entries = append(q.entries, e)
}

// advance marks count messages as delivered, with any empty chunks that follow them.
// It returns the size of the chunks that left.
func (q *queue[C]) advance(count int) (bytes int) {
	before := q.head
	q.head += int64(count)
	for len(q.entries) > 0 && q.entries[0].end <= q.head {
		e := &q.entries[0]
		e.chunk.Delivered(e.count)
		before, bytes = e.end, bytes+e.size-chunkOverhead
		q.freed += e.size
		*e = entry[C]{}
		q.entries = q.entries[1:]
	}
	if before < q.head {
		chunk, index := q.headMessage()
		chunk.Delivered(index)
	}
	return bytes
}

func (q *queue[C]) headMessage() (chunk C, index int) {
	return q.entries[0].chunk, q.entries[0].indexOf(q.head)
}

func (q *queue[C]) headPosition() string {
	chunk, index := q.headMessage()
	return chunk.Position(index)
}

func (q *queue[C]) undecodable() error {
	if len(q.entries) == 0 {
		return nil
	}
	return q.entries[0].undecodable
}

// fill adds the messages that follow a's last, until it holds limit of them.
func (q *queue[C]) fill(a *attempt[C], limit int) {
	t := a.ticket
	from := sort.Search(len(q.entries), func(i int) bool { return q.entries[i].end > t.end() })
	for i := from; i < len(q.entries) && q.entries[i].undecodable == nil; i++ {
		e := &q.entries[i]
		if e.count == 0 {
			continue
		}
		run := Run[C]{Chunk: e.chunk, First: e.indexOf(t.end()), BytesEach: e.size/e.count + 1}
		room := (maxBatchBytes - a.bytes + run.BytesEach - 1) / run.BytesEach
		run.Count = min(e.count-run.First, limit-t.Count, room)
		if run.Count <= 0 {
			return
		}
		taken := a.batch.Take(run)
		t.Count += taken
		a.bytes += taken * run.BytesEach
		if t.end() < e.end {
			return
		}
	}
}

package lane

import (
	"sort"
	"time"
)

const (
	// QueueBytes is how far a source may read ahead of the window.
	QueueBytes = 8 << 20
	// chunkOverhead is added to each chunk's size, which bounds a backlog of empty chunks too.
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
	// sizeBefore is that of all earlier entries.
	sizeBefore int
}

func (e *entry[C]) indexOf(number int64) int { return e.count - int(e.end-number) }

// backlog holds what is read and not yet delivered, in the source's order. Messages are
// numbered from 0.
type backlog[C Chunk] struct {
	entries []entry[C]
	// head is the number of the oldest message, and tail that of the next to be added.
	head, tail int64
	// added is the size of all entries so far, and freed of those that have left.
	added, freed int
}

func (b *backlog[C]) add(e entry[C]) {
	b.tail += int64(e.count)
	e.end, e.sizeBefore = b.tail, b.added
	b.added += e.size
	b.entries = append(b.entries, e)
}

func (b *backlog[C]) entryOf(number int64) *entry[C] {
	return &b.entries[sort.Search(len(b.entries), func(i int) bool { return b.entries[i].end > number })]
}

// bytesBelow is the size of the entries whose messages are all below a number.
func (b *backlog[C]) bytesBelow(number int64) int {
	if number >= b.tail {
		return b.added - b.freed
	}
	return b.entryOf(number).sizeBefore - b.freed
}

// runsBelow returns the oldest messages below a number, with a run for each chunk, even an
// empty one. end is the number after their last.
func (b *backlog[C]) runsBelow(number int64, mostBytes int) (runs []Run[C], end int64) {
	end = b.head
	for i := 0; i < len(b.entries) && (i == 0 || b.entries[i].sizeBefore-b.entries[1].sizeBefore < mostBytes); i++ {
		e := &b.entries[i]
		count := int(min(e.end, number) - end)
		if count == 0 && e.count > 0 {
			break
		}
		runs, end = append(runs, Run[C]{Chunk: e.chunk, First: e.indexOf(end), Count: count}), end+int64(count)
		if end < e.end {
			break
		}
	}
	return runs, end
}

// advance tells the source that all messages below head are delivered, with any empty
// chunks that follow them, up to mostChunks in all. It returns the size of those that left.
func (b *backlog[C]) advance(head int64, mostChunks int) (bytes int) {
	before := b.head
	b.head = head
	for ; mostChunks > 0 && len(b.entries) > 0 && b.entries[0].end <= head; mostChunks-- {
		e := &b.entries[0]
		e.chunk.Delivered(e.count)
		before, bytes = e.end, bytes+e.size-chunkOverhead
		b.freed += e.size
		*e = entry[C]{}
		b.entries = b.entries[1:]
	}
	if before < head {
		b.entries[0].chunk.Delivered(b.entries[0].indexOf(head))
	}
	return bytes
}

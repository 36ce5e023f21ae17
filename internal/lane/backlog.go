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
}

func (e *entry[C]) indexOf(number int64) int { return e.count - int(e.end-number) }

// backlog holds what is read and not yet delivered, in the source's order. Messages are
// numbered from 0.
type backlog[C Chunk] struct {
	entries []entry[C]
	// head is the number of the oldest message, and tail that of the next to be added.
	head, tail int64
	// freed is the size of all entries that have left.
	freed int
}

func (b *backlog[C]) add(e entry[C]) {
	b.tail += int64(e.count)
	e.end = b.tail
	b.entries = append(b.entries, e)
}

func (b *backlog[C]) entryOf(number int64) *entry[C] {
	return &b.entries[sort.Search(len(b.entries), func(i int) bool { return b.entries[i].end > number })]
}

// advance tells the source that all messages below head are delivered, with any empty
// chunks that follow them. It returns the size of the chunks that left.
func (b *backlog[C]) advance(head int64) (bytes int) {
	before := b.head
	b.head = head
	for len(b.entries) > 0 && b.entries[0].end <= head {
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

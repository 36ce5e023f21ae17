package lane

import "sort"

const maxBatchBytes = 3 << 20

// share is the messages of one chunk that were dealt to one lane.
type share[C Chunk] struct {
	chunk C
	// indexes are those of the messages in the chunk. It is nil if the lane has them all.
	indexes          []int32
	count, bytesEach int
	undecodable      error
	// origin is the source's number for the first message of the chunk, and end the
	// lane's number after the last message of the share.
	origin, end int64
}

func shareOf[C Chunk](e *entry[C]) share[C] {
	return share[C]{chunk: e.chunk, bytesEach: e.size/e.count + 1, undecodable: e.undecodable, origin: e.end - int64(e.count)}
}

// runAt returns the message with a lane's number and, up to most, its neighbours in the chunk.
func (s *share[C]) runAt(number int64, most int) Run[C] {
	at := s.count - int(s.end-number)
	run := Run[C]{Chunk: s.chunk, First: at, Count: min(s.count-at, most), BytesEach: s.bytesEach}
	if s.indexes != nil {
		run.First = int(s.indexes[at])
		for i := 1; i < run.Count; i++ {
			if int(s.indexes[at+i]) != run.First+i {
				run.Count = i
			}
		}
	}
	return run
}

// queue holds what one lane has still to deliver. It numbers its own messages from 0.
type queue[C Chunk] struct {
	shares []share[C]
	// head is the number of the oldest message, and tail that of the next to be added.
	head, tail int64
}

func (q *queue[C]) len() int64 { return q.tail - q.head }

func (q *queue[C]) isEmpty() bool { return q.head == q.tail }

func (q *queue[C]) addAll(e *entry[C]) {
	q.tail += int64(e.count)
	s := shareOf(e)
	s.count, s.end = e.count, q.tail
	q.shares = append(q.shares, s)
}

func (q *queue[C]) addOne(e *entry[C], index int) {
	if q.isEmpty() || q.shares[len(q.shares)-1].origin != e.end-int64(e.count) {
		q.shares = append(q.shares, shareOf(e))
	}
	q.tail++
	last := &q.shares[len(q.shares)-1]
	last.indexes, last.count, last.end = append(last.indexes, int32(index)), last.count+1, q.tail
}

func (q *queue[C]) advance(count int) {
	q.head += int64(count)
	for len(q.shares) > 0 && q.shares[0].end <= q.head {
		q.shares[0] = share[C]{}
		q.shares = q.shares[1:]
	}
}

func (q *queue[C]) headMessage() (chunk C, index int) {
	return q.shares[0].chunk, q.shares[0].runAt(q.head, 1).First
}

// headInSource is the source's number for the oldest message.
func (q *queue[C]) headInSource() int64 {
	_, index := q.headMessage()
	return q.shares[0].origin + int64(index)
}

func (q *queue[C]) headPosition() string {
	chunk, index := q.headMessage()
	return chunk.Position(index)
}

func (q *queue[C]) undecodable() error {
	if q.isEmpty() {
		return nil
	}
	return q.shares[0].undecodable
}

// fill adds the messages that follow a's last, until it holds limit of them, or mostBytes.
func (q *queue[C]) fill(a *attempt[C], limit, mostBytes int) {
	t := a.ticket
	i := sort.Search(len(q.shares), func(i int) bool { return q.shares[i].end > t.end() })
	for i < len(q.shares) && q.shares[i].undecodable == nil {
		s := &q.shares[i]
		room := min(limit-t.Count, (mostBytes-a.bytes+s.bytesEach-1)/s.bytesEach)
		if room <= 0 {
			return
		}
		run := s.runAt(t.end(), room)
		taken := a.batch.Take(run)
		t.Count += taken
		a.bytes += taken * run.BytesEach
		if taken < run.Count {
			return
		}
		if t.end() == s.end {
			i++
		}
	}
}

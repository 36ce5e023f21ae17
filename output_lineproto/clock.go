package lineproto

import (
	"hash/maphash"
	"maps"
	"slices"
	"sync"
	"time"
)

const (
	// holdFor outlasts the input's search for the message that failed a batch.
	holdFor = 10 * time.Minute
	// maxLead bounds how far a series runs ahead of the clock. Only milliseconds
	// can run out, and the server that counts in them keeps duplicates.
	maxLead = int64(time.Minute)
)

// clock gives times to points that have none. A server keeps one point for each
// series and time, so two points must never share one, and a point that is
// written again must get the same.
type clock struct {
	tick int64
	seed maphash.Seed

	mu  sync.Mutex // guards all below
	now int64      // never falls
	// next is the first free time of each series that has used one since now.
	next map[uint64]int64
	// held are the times given out in failed writes, oldest first, by the text of
	// the line. The input makes the messages anew, so nothing else identifies them.
	held map[uint64][]int64
	// heldUntil is when held is forgotten, unless more is added.
	heldUntil time.Time
}

func newClock(tick time.Duration) *clock {
	return &clock{tick: int64(tick), seed: maphash.MakeSeed(), next: map[uint64]int64{}, held: map[uint64][]int64{}}
}

// stamper stamps the points of one write.
type stamper struct {
	*clock
	given []givenTime
}

type givenTime struct {
	line uint64
	at   int64
}

func (s *stamper) stamp(series, line []byte) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.given) == 0 {
		s.advance(time.Now())
	}
	given := givenTime{line: maphash.Bytes(s.seed, line)}
	if held := s.held[given.line]; len(held) > 0 {
		given.at, s.held[given.line] = held[0], held[1:]
	} else {
		key := maphash.Bytes(s.seed, series)
		given.at = min(max(s.now, s.next[key]), s.now+maxLead)
		s.next[key] = given.at + s.tick
	}
	s.given = append(s.given, given)
	return given.at
}

func (c *clock) advance(now time.Time) {
	c.now = max(c.now, now.UnixNano()/c.tick*c.tick)
	maps.DeleteFunc(c.next, func(_ uint64, next int64) bool { return next <= c.now })
	if len(c.held) > 0 && now.After(c.heldUntil) {
		c.held = map[uint64][]int64{}
	}
}

// hold keeps the times of a write that will be tried again.
func (s *stamper) hold() {
	if len(s.given) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, given := range s.given {
		s.held[given.line] = append(s.held[given.line], given.at)
	}
	s.heldUntil = time.Now().Add(holdFor)
	// Lines that never came back must not pile up while rejects go on.
	oldest := s.given[0].at - int64(holdFor)
	maps.DeleteFunc(s.held, func(_ uint64, times []int64) bool {
		slices.Sort(times)
		return len(times) == 0 || times[len(times)-1] < oldest
	})
}

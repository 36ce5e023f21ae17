package plugin

import (
	"sync"

	"github.com/sluice/sluice/internal/lane"
)

// Lanes holds a T for each lane, for as long as it has batches in flight.
type Lanes[T any] struct {
	mu     sync.Mutex // guards byLane, and each count of users
	byLane map[lane.ID]*shared[T]
}

type shared[T any] struct {
	state T
	users int
}

// Join returns the state of the turn's lane, which is zero if no other batch has it.
// The zero Turn shares with nobody.
func (l *Lanes[T]) Join(turn Turn) (state *T, leave func()) {
	id := turn.Lane()
	if id == (lane.ID{}) {
		return new(T), func() {}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byLane == nil {
		l.byLane = map[lane.ID]*shared[T]{}
	}
	s := l.byLane[id]
	if s == nil {
		s = &shared[T]{}
		l.byLane[id] = s
	}
	s.users++
	return &s.state, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(l.byLane, id)
		}
	}
}

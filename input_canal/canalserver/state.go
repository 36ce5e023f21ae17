package canalserver

import (
	"sync"
	"time"

	"github.com/sluice/sluice/internal/status"
)

// report is what a source tells of itself, across its connections.
type report struct {
	mu       sync.Mutex
	position string
	// answered is when the server last answered a fetch, and so had taken the acks
	// before it. due is when the open fetch's answer is late, and otherwise zero.
	answered, due time.Time
}

func (r *report) delivered(position string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.position = position
}

// await lasts until done, which tells whether the answer came. The server may
// rightly hold the fetch for patience.
func (r *report) await(patience time.Duration) (done func(answered bool)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.due = time.Now().Add(patience)
	return func(answered bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.due = time.Time{}
		if answered {
			r.answered = time.Now()
		}
	}
}

func (r *report) State() status.Source {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := status.Source{Position: r.position, StoredAt: r.answered, WaitingSince: r.due}
	if now := time.Now(); r.due.After(now) {
		state.WaitingSince = now
	}
	return state
}

package plugin

import (
	"sync"
	"sync/atomic"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// breaker counts each component's rejects since it last succeeded. A message that
// never reaches the component says nothing of it, and leaves its count alone.
type breaker struct {
	// isCounting spares the gates the lock while there is no reject.
	isCounting atomic.Bool

	mu      sync.Mutex
	rejects map[site]int
}

// Untried tells that a component has left all of a batch out, and so has not called
// the server whose rejects are counted.
func Untried(batch service.MessageBatch) {
	if t := ticketOf(batch); t != nil {
		t.wasUntried.Store(true)
	}
}

func (b *breaker) count(at site) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.rejects[at]
}

func (b *breaker) rejected(at site) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.rejects == nil {
		b.rejects = map[site]int{}
	}
	b.rejects[at]++
	b.isCounting.Store(true)
}

func (b *breaker) succeeded(at site) {
	if !b.isCounting.Load() {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.rejects, at)
	b.isCounting.Store(len(b.rejects) > 0)
}

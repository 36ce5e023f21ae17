package lane

import (
	"context"
	"sync"
	"sync/atomic"
)

// link is what components can reach of a lane, through its tickets.
type link struct {
	lease  Lease  // or nil
	holder Holder // or nil
	// retrying is nil where nothing is retried in place: for Group.Send and a dead letter.
	retrying func(position string, cause error)
	closing  context.Context
	stride   atomic.Int64
	// wake tells the driver of an answer.
	wake chan struct{}
	// entrance is passed when the pipeline has taken a batch.
	entrance Point

	mu   sync.Mutex // guards memo
	memo Memo
}

// Memo remembers work that was done on messages which may be sent again.
type Memo interface {
	// Forget drops what it knows of the messages below a number.
	Forget(below int64)
	// Rewind tells that no batch is in flight, and that the rest will be sent again.
	Rewind()
}

// Memo returns the lane's, and creates it on first use.
func (t *Ticket) Memo(create func() Memo) Memo {
	t.link.mu.Lock()
	defer t.link.mu.Unlock()
	if t.link.memo == nil {
		t.link.memo = create()
	}
	return t.link.memo
}

func (l *link) forget(below int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.memo != nil {
		l.memo.Forget(below)
	}
}

func (l *link) rewind(first int64) {
	if l.holder != nil {
		l.holder.Rewind(first)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.memo != nil {
		l.memo.Rewind()
	}
}

// signal never blocks. wake has room for one.
func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// PreferMultiplesOf tells the lane that a component works on count messages at once.
func (t *Ticket) PreferMultiplesOf(count int) { t.link.stride.Store(int64(count)) }

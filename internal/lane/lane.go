package lane

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

// Lane runs a machine. Any goroutine may add to it.
type Lane[C Chunk] struct {
	machine *machine[C]
	// closing ends the lane once no batch is in flight, and abandoning ends it at once.
	closing, abandoning context.Context
	close               context.CancelFunc
	added, done         chan struct{}
	// sentAt is nil while no batch is in flight.
	sentAt atomic.Pointer[time.Time]

	mu sync.Mutex // guards all below
	// inbox is what the machine has not been given yet.
	inbox []entry[C]
	// These count all that was ever added, and all that has left.
	addedMessages, deliveredMessages int64
	addedBytes, freedBytes           int
	// shrunk is closed, and replaced, whenever chunks leave.
	shrunk chan struct{}
	oldest oldest
}

func newLane[C Chunk](ctx context.Context, config Config[C], totals *totals, lease Lease) *Lane[C] {
	l := &Lane[C]{abandoning: ctx, added: make(chan struct{}, 1), done: make(chan struct{}), shrunk: make(chan struct{})}
	l.closing, l.close = context.WithCancel(ctx)
	l.machine = newMachine(config, &link{lease: lease, closing: l.closing}, totals, time.Now())
	return l
}

// Push queues a chunk, after waiting until the lane has room.
func (l *Lane[C]) Push(ctx context.Context, chunk C) error {
	if err := l.WaitBelow(ctx, QueueBytes); err != nil {
		return err
	}
	l.Add(chunk)
	return nil
}

// Add queues a chunk at once. The caller must bound QueuedBytes.
func (l *Lane[C]) Add(chunk C) { l.AddRejected(chunk, nil) }

// AddRejected queues a chunk of one message that the source could not decode.
// It is rejected in its turn, without going through the pipeline.
func (l *Lane[C]) AddRejected(chunk C, reason error) {
	count, size := chunk.Len(), chunk.Size()
	l.machine.totals.read.Add(int64(count))
	l.machine.totals.readBytes.Add(int64(size))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox = append(l.inbox, entry[C]{chunk: chunk, count: count, size: size + chunkOverhead, added: time.Now(), undecodable: reason})
	l.addedMessages += int64(count)
	l.addedBytes += size + chunkOverhead
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// QueuedBytes is the size of what is read and not yet delivered.
func (l *Lane[C]) QueuedBytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.addedBytes - l.freedBytes
}

// Drain waits until everything queued is delivered.
func (l *Lane[C]) Drain(ctx context.Context) error { return l.WaitBelow(ctx, 1) }

// WaitBelow waits until QueuedBytes is below limit.
func (l *Lane[C]) WaitBelow(ctx context.Context, limit int) error {
	for {
		l.mu.Lock()
		bytes, shrunk := l.addedBytes-l.freedBytes, l.shrunk
		l.mu.Unlock()
		if bytes < limit {
			return nil
		}
		select {
		case <-shrunk:
		case <-l.done:
			return ErrClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close drops what is queued and waits for the batch in flight, which could otherwise
// overtake what a later owner of the same stream writes.
func (l *Lane[C]) Close(ctx context.Context) error {
	l.close()
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// run returns why the machine ended.
func (l *Lane[C]) run() error {
	defer l.close()
	for m := l.machine; ; {
		l.exchange()
		// The lease ends closing too, but from another goroutine, and so a little later.
		if lease := m.link.lease; l.closing.Err() != nil || lease != nil && lease.Context().Err() != nil {
			m.close()
		}
		next := m.next(time.Now())
		l.exchange()
		switch next.kind {
		case wait:
			l.wait(next.until)
		case send:
			l.send(next.attempt)
		case syncFiles:
			err := next.files.sync()
			m.synced(time.Now(), err)
		case writeLetter:
			err := l.writeLetter(next.letter)
			m.letterWritten(time.Now(), err)
		case end:
			return next.err
		}
	}
}

// exchange gives the machine the chunks that were added, and publishes its progress.
func (l *Lane[C]) exchange() {
	q := &l.machine.queue
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inbox {
		q.add(e)
	}
	clear(l.inbox)
	l.inbox, l.deliveredMessages = l.inbox[:0], q.head
	if l.freedBytes != q.freed {
		close(l.shrunk)
		l.freedBytes, l.shrunk = q.freed, make(chan struct{})
	}
	l.noteOldest()
}

func (l *Lane[C]) wait(until time.Time) {
	if inFlight := l.machine.inFlight; inFlight != nil {
		l.awaitAck(inFlight.ticket)
		return
	}
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	select {
	case <-l.added:
	case <-timeout:
	case <-l.closing.Done():
	}
}

func (l *Lane[C]) send(a *attempt[C]) {
	if err := a.batch.Send(l.closing); err != nil {
		l.machine.giveUp(time.Now(), fmt.Errorf("the pipeline did not take it: %w", err))
		return
	}
	now := time.Now()
	l.sentAt.Store(&now)
	l.machine.sent(now)
}

func (l *Lane[C]) awaitAck(t *Ticket) {
	select {
	case nack := <-t.acked:
		l.sentAt.Store(nil)
		l.machine.answered(time.Now(), nack)
	case <-l.added:
	case <-l.abandoning.Done():
		if len(t.acked) == 0 { // otherwise the next call takes the answer
			l.machine.giveUp(time.Now(), fmt.Errorf("the output did not answer: %w", context.Cause(l.abandoning)))
		}
	}
}

// writeLetter gives the letter a ticket, so that a processor which fails on it holds it back.
func (l *Lane[C]) writeLetter(letter Letter[C]) error {
	t := newTicket(&link{})
	t.Count = 1
	result := t.outcome(l.machine.Pipeline.WriteDeadLetter(l.closing, t, letter))
	if l.closing.Err() != nil {
		l.machine.close()
	}
	if result.err != nil {
		return result.err
	}
	return result.files.sync()
}

func (l *Lane[C]) retryingInPlace(position string, cause error) {
	l.machine.totals.retries.Add(1)
	l.machine.Observer.Retrying("Delivery of "+position, cause)
	// An error is an answer, so the sink is not hung.
	if sent := l.sentAt.Load(); sent != nil {
		l.sentAt.CompareAndSwap(sent, new(time.Now()))
	}
}

package lane

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Lane delivers one ordered stream, through as many lanes as the settings ask for. Any
// goroutine may add to it.
type Lane[C Chunk] struct {
	config Config[C]
	totals *totals
	lease  Lease // or nil
	dealer *dealer[C]
	// commits is nil unless an output keeps the position.
	commits *commits[C]
	// closing ends the lane once no batch is in flight, and abandoning ends it at once.
	closing, abandoning context.Context
	close               context.CancelFunc
	// wake tells the driver that a chunk was added, or a batch answered.
	wake, done chan struct{}

	mu sync.Mutex // guards all below
	// inbox is what the dealer has not been given yet.
	inbox []entry[C]
	// These count all that was ever added, and all that has left.
	addedMessages, deliveredMessages int64
	addedBytes, freedBytes           int
	windowBytes                      int
	// shrunk is closed, and replaced, whenever the source gains room.
	shrunk chan struct{}
	oldest oldest
	// firstInFlight has the oldest batch of each lane that has any, and inFlight counts all.
	firstInFlight []*Ticket
	inFlight      int
}

// newLane with isOneOff retries nothing, and ends when its queue is empty.
func newLane[C Chunk](ctx context.Context, config Config[C], totals *totals, lease Lease, committer Committer[C], isOneOff bool) *Lane[C] {
	l := &Lane[C]{
		config: config, totals: totals, lease: lease, abandoning: ctx,
		wake: make(chan struct{}, 1), done: make(chan struct{}), shrunk: make(chan struct{}),
	}
	l.closing, l.close = context.WithCancel(ctx)
	retrying := l.retryingInPlace
	if isOneOff {
		config.Lanes, retrying = 1, nil
	}
	var holder Holder
	if committer != nil {
		config.Lanes, l.commits, holder = 1, &commits[C]{Committer: committer}, committer
	}
	l.dealer = newDealer(config, func() *link {
		return &link{lease: lease, holder: holder, closing: l.closing, retrying: retrying, wake: l.wake}
	}, totals, time.Now())
	l.dealer.awaitsCommits = committer != nil
	l.dealer.machines[0].isOneOff = isOneOff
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
	l.totals.read.Add(int64(count))
	l.totals.readBytes.Add(int64(size))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.inbox = append(l.inbox, entry[C]{chunk: chunk, count: count, size: size + chunkOverhead, added: time.Now(), undecodable: reason})
	l.addedMessages += int64(count)
	l.addedBytes += size + chunkOverhead
	signal(l.wake)
}

// QueuedBytes is the size of what is read and not yet delivered. It leaves out
// WindowBytes, so that a source still has the next batch ready for a distant sink.
func (l *Lane[C]) QueuedBytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.queuedBytes()
}

// queuedBytes is called with mu held. It is 0 only if nothing is left.
func (l *Lane[C]) queuedBytes() int {
	all := l.addedBytes - l.freedBytes
	return max(all-l.windowBytes, min(all, 1))
}

// WindowBytes is how much of the window the lane's batches take.
func (l *Lane[C]) WindowBytes() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.windowBytes
}

// Drain waits until everything queued is delivered.
func (l *Lane[C]) Drain(ctx context.Context) error { return l.WaitBelow(ctx, 1) }

// WaitBelow waits until QueuedBytes is below limit.
func (l *Lane[C]) WaitBelow(ctx context.Context, limit int) error {
	for {
		l.mu.Lock()
		bytes, shrunk := l.queuedBytes(), l.shrunk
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

// Close drops what is queued and waits for the batches in flight, which could otherwise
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

// run returns why the lanes ended.
func (l *Lane[C]) run() error {
	defer l.close()
	for d := l.dealer; ; {
		l.exchange()
		// The lease ends closing too, but from another goroutine, and so a little later.
		if l.closing.Err() != nil || l.lease != nil && l.lease.Context().Err() != nil {
			d.close()
		}
		next := d.next(time.Now())
		l.commit()
		l.exchange()
		switch next.kind {
		case wait:
			l.wait(next.until)
		case send:
			go l.send(next.attempt)
		case syncFiles:
			l.totals.syncing.Lock()
			err := next.files.sync()
			next.machine.synced(time.Now(), err)
			l.totals.syncing.Unlock()
		case writeLetter:
			err := l.config.writeLetter(l.closing, next.letter)
			if l.closing.Err() != nil {
				d.close()
			}
			next.machine.letterWritten(time.Now(), err)
		case end:
			return l.finishCommits(next.err)
		}
	}
}

// exchange gives the dealer the chunks that were added, and publishes its progress.
func (l *Lane[C]) exchange() {
	b := &l.dealer.backlog
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.inbox {
		b.add(e)
	}
	clear(l.inbox)
	before := l.queuedBytes()
	l.inbox, l.deliveredMessages, l.freedBytes = l.inbox[:0], b.head, b.freed
	clear(l.firstInFlight)
	l.firstInFlight, l.inFlight, l.windowBytes = l.firstInFlight[:0], 0, 0
	if l.commits != nil {
		l.windowBytes = min(b.bytesBelow(l.dealer.acked), l.dealer.machines[0].pace.policy.Window())
	}
	for _, m := range l.dealer.machines {
		if len(m.inFlight) > 0 {
			l.firstInFlight, l.inFlight = append(l.firstInFlight, m.inFlight[0].ticket), l.inFlight+len(m.inFlight)
		}
		// The first batch of each lane goes whatever the window, and a message whatever its size.
		for _, a := range m.inFlight {
			l.windowBytes = min(l.windowBytes+min(a.bytes, maxBatchBytes), m.pace.policy.Window())
		}
	}
	if l.queuedBytes() < before {
		close(l.shrunk)
		l.shrunk = make(chan struct{})
	}
	l.noteOldest()
}

func (l *Lane[C]) wait(until time.Time) {
	var timeout <-chan time.Time
	if !until.IsZero() {
		timeout = time.After(time.Until(until))
	}
	closing := l.closing.Done()
	if l.dealer.isClosed {
		closing = nil
	}
	select {
	case <-l.wake:
	case <-timeout:
	case <-closing:
	case <-l.abandoning.Done():
		l.dealer.abandon(fmt.Errorf("the output did not answer: %w", context.Cause(l.abandoning)))
	}
}

// send has a goroutine of its own, so that answers are heard while the pipeline is full.
func (l *Lane[C]) send(a *attempt[C]) {
	t := a.ticket
	if t.Await(l.closing, &t.link.entrance) != nil {
		t.Ack(nil)
		return
	}
	if err := a.batch.Send(l.closing); err != nil {
		l.close()
		t.giveUp(fmt.Errorf("the pipeline did not take it: %w", err))
		return
	}
	t.taken(time.Now())
	t.Pass(&t.link.entrance)
}

func (l *Lane[C]) retryingInPlace(position string, cause error) {
	l.totals.retries.Add(1)
	l.config.Observer.Retrying("Delivery of "+position, cause)
}

package delivery

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// ErrLaneClosed means that what is still queued will not be delivered.
var ErrLaneClosed = errors.New("delivery has ended")

// Lane delivers one ordered stream, such as a binlog or a partition.
type Lane struct {
	in     *Input
	term   *term
	queue  queue
	added  chan struct{}
	queued atomic.Int64 // messages
	stride atomic.Int64
	// head is nil while no message is queued, and sent while no batch is out.
	head atomic.Pointer[head]
	sent atomic.Pointer[time.Time]

	// closing ends the lane once no batch is in flight; the input's own
	// context ends it at once.
	closing context.Context
	close   context.CancelFunc
	done    chan struct{}

	// Only run touches these.
	pace         pace
	backoff      failure.Backoff
	rejectsInRow int
	hasDelivered bool
	route        route
}

// NewLane starts a lane, which runs until it or the input is closed.
func (in *Input) NewLane() *Lane {
	l := &Lane{
		in: in, term: in.term.Load(), added: make(chan struct{}, 1), done: make(chan struct{}),
		queue: queue{shrunk: make(chan struct{})},
		pace:  newPace(in.settings.maxBatchCount), backoff: failure.NewBackoff(),
	}
	l.closing, l.close = l.term.within(in.delivering)
	in.lanes.Store(l, struct{}{})
	go l.run()
	return l
}

// Push queues a chunk, after waiting until the lane has room.
func (l *Lane) Push(ctx context.Context, chunk Chunk) error {
	if err := l.WaitBelow(ctx, QueueBytes); err != nil {
		return err
	}
	l.Add(chunk)
	return nil
}

// Add queues a chunk at once. The caller must bound QueuedBytes.
func (l *Lane) Add(chunk Chunk) { l.add(chunk, nil) }

// AddRejected queues a chunk of one message that the source could not decode.
// It is rejected in its turn, without going through the pipeline.
func (l *Lane) AddRejected(chunk Chunk, reason error) { l.add(chunk, reason) }

func (l *Lane) add(chunk Chunk, rejected error) {
	e := entry{chunk: chunk, count: chunk.Len(), size: chunk.Size() + chunkOverhead, added: time.Now(), rejected: rejected}
	l.in.counters.read.Add(int64(e.count))
	l.in.counters.readBytes.Add(int64(e.size - chunkOverhead))
	l.queued.Add(int64(e.count))
	l.queue.add(e)
	select {
	case l.added <- struct{}{}:
	default:
	}
}

// QueuedBytes is the size of what is read and not yet delivered.
func (l *Lane) QueuedBytes() int {
	bytes, _ := l.queue.state()
	return bytes
}

// Drain waits until everything queued is delivered.
func (l *Lane) Drain(ctx context.Context) error { return l.WaitBelow(ctx, 1) }

// WaitBelow waits until QueuedBytes is below limit.
func (l *Lane) WaitBelow(ctx context.Context, limit int) error {
	for {
		bytes, shrunk := l.queue.state()
		if bytes < limit {
			return nil
		}
		select {
		case <-shrunk:
		case <-l.done:
			return ErrLaneClosed
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close drops what is queued and waits for the batch in flight, so that a
// later owner of the same stream cannot be overtaken by it.
func (l *Lane) Close(ctx context.Context) error {
	l.close()
	select {
	case <-l.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Lane) run() {
	defer close(l.done)
	defer l.in.lanes.Delete(l)
	defer l.close()
	next := newAttempt(l.queue.head)
	for l.closing.Err() == nil && l.term.deposed() == nil {
		l.advance(0)
		l.queue.fill(next, l.pace.next())
		l.publishHead()
		var err error
		if len(next.messages) > 0 {
			next, err = l.deliver(next)
		} else {
			err = l.awaitMessages()
		}
		if failure.ClassOf(err) == failure.Stop {
			l.in.Stop(err)
		}
		if err != nil {
			return
		}
	}
}

func (l *Lane) publishHead() {
	oldest := l.queue.oldest(l.head.Load())
	if l.head.Swap(oldest) != oldest && oldest != nil {
		l.in.lastHead.Store(oldest)
	}
}

// awaitMessages runs when no batch can be made: the queue is empty, or its
// head is a message that the source rejected.
func (l *Lane) awaitMessages() error {
	if pending := l.queue.pending(); len(pending) > 0 && pending[0].rejected != nil {
		return l.reject(pending[0].rejected)
	}
	select {
	case <-l.added:
	case <-l.closing.Done():
	}
	return nil
}

// deliver sends one batch, acts on the result and returns the next attempt.
func (l *Lane) deliver(current *attempt) (*attempt, error) {
	count := current.count
	current.ticket.setsAside, current.ticket.term, current.ticket.lane = l.in.settings.setsAside(), l.term, l
	if current.ticket.route = l.route; l.queue.form >= asBundle && count > 1 {
		current.messages = bundle(current.messages, l.in.received)
	}
	select {
	case l.in.batches <- current:
	case <-l.closing.Done():
		return nil, ErrLaneClosed
	}
	sent := time.Now()
	next := newAttempt(current.end)
	l.sent.Store(&sent)
	answered, nack := l.awaitAck(current, next)
	l.sent.Store(nil)
	if !answered {
		return nil, ErrLaneClosed
	}
	suspect, err := current.outcome(nack)
	if err == nil {
		l.pace.succeeded(count, time.Since(sent), int(l.stride.Load()))
		if !l.hasDelivered {
			l.hasDelivered, l.route = true, routeOf(l.in.res)
			l.queue.form = l.route[stageOf(l.in.res)]
		}
		l.backoff.Reset()
		l.rejectsInRow = 0
		l.advance(count)
		return next, nil
	}

	if l.term.deposed() != nil {
		return nil, ErrLaneClosed
	}
	l.advance(0) // so that the head is the batch's first message
	l.pace.failed(count, suspect)
	err = l.recoverFrom(err, count)
	return newAttempt(l.queue.head), err
}

// awaitAck builds the next batch while the current one is out.
func (l *Lane) awaitAck(current, next *attempt) (answered bool, nack error) {
	for {
		if !l.pace.hasSuspect() {
			l.queue.fill(next, l.pace.next())
		}
		select {
		case err := <-current.acked:
			return true, err
		case <-l.added:
		case <-l.in.delivering.Done():
			select {
			case err := <-current.acked:
				return true, err
			default:
				return false, nil
			}
		}
	}
}

func (l *Lane) recoverFrom(err error, count int) error {
	switch failure.ClassOf(err) {
	case failure.Stop:
		return err
	case failure.Reject:
		if count > 1 {
			return nil
		}
		return l.reject(err)
	default:
		l.in.counters.retries.Add(1)
		// A stock output's nack may be one unlucky request. Halving comes first,
		// or a flaky sink would be driven at the pace of the backoff.
		if _, classified := errors.AsType[*failure.Error](err); !classified && count > 1 {
			l.in.health.failed(err)
			return nil
		}
		return l.pause(err)
	}
}

func (l *Lane) pause(cause error) error {
	l.in.Retrying("Delivery of "+l.headPosition(), cause)
	return l.backoff.Wait(l.closing, cause)
}

func (l *Lane) headPosition() string {
	return l.queue.pending()[0].chunk.Position(l.queue.head.index)
}

func (l *Lane) advance(count int) {
	l.queued.Add(-int64(count))
	l.in.counters.deliveredBytes.Add(int64(l.queue.advance(count)))
	l.pace.passed(count)
	l.in.counters.delivered.Add(int64(count))
}

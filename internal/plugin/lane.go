package plugin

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
	isOurs func() error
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

	breaker  breaker
	finished finished

	// Only run touches these.
	pace     pace
	backoff  failure.Backoff
	route    route
	unsynced unsynced
	// passed counts the messages that have left the queue.
	passed   int64
	lastSent time.Time
}

// NewLane starts a lane, which runs until it or the input is closed.
func (in *Input) NewLane() *Lane { return in.NewLaneWhile(func() error { return nil }) }

// NewLaneWhile is NewLane for a stream that can pass to another process. No component
// gets a batch while isOurs fails. It must read the clock, since the process can be paused.
func (in *Input) NewLaneWhile(isOurs func() error) *Lane {
	l := &Lane{
		isOurs: isOurs,
		in:     in, term: in.term.Load(), added: make(chan struct{}, 1), done: make(chan struct{}),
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
	defer func() { _ = l.settle() }() // what fails here is sent again after a restart
	l.route, l.lastSent = routeOf(l.in), time.Now()
	l.queue.form = l.route[stageOf(l.in.res)]
	next := newAttempt(l.queue.head)
	for l.closing.Err() == nil && l.term.deposed() == nil {
		var err error
		next, err = l.step(next)
		if failure.ClassOf(err) == failure.Stop {
			l.in.Stop(err)
		}
		if err != nil {
			return
		}
	}
}

// step adds to the next batch, and sends it or waits. It returns the batch after that.
func (l *Lane) step(next *attempt) (*attempt, error) {
	l.advance(0)
	l.pace.follow(l.in.policy())
	l.queue.fill(next, l.pace.next())
	l.publishHead()
	wait := l.pace.linger(next.count, next.bytes, l.lastSent)
	switch isReady := next.count > 0 && wait <= 0; {
	case l.unsynced.count > 0 && (!isReady || l.unsynced.isDue()):
		if err := l.settle(); err != nil {
			return newAttempt(l.queue.head), l.pause(err)
		}
		return next, nil
	case isReady:
		return l.deliver(next)
	case next.count > 0:
		l.awaitMessages(time.After(wait))
		return next, nil
	}
	if pending := l.queue.pending(); len(pending) > 0 && pending[0].rejected != nil {
		return next, l.reject(pending[0].rejected, nil)
	}
	l.awaitMessages(nil)
	return next, nil
}

func (l *Lane) publishHead() {
	oldest := l.queue.oldest(l.head.Load())
	if l.head.Swap(oldest) != oldest && oldest != nil {
		l.in.lastHead.Store(oldest)
	}
}

func (l *Lane) awaitMessages(timeout <-chan time.Time) {
	select {
	case <-l.added:
	case <-timeout:
	case <-l.closing.Done():
	}
}

// deliver sends one batch, acts on the result and returns the next attempt.
func (l *Lane) deliver(current *attempt) (*attempt, error) {
	count := current.count
	current.issue(l.in)
	current.first, current.route = l.passed+int64(l.unsynced.count), l.route
	current.setsAside, current.term, current.lane = l.in.settings.setsAside(), l.term, l
	if l.queue.form >= asBundle && count > 1 {
		current.messages = bundle(current.messages, l.in.received)
	}
	select {
	case l.in.batches <- current:
	case <-l.closing.Done():
		return nil, ErrLaneClosed
	}
	sent := time.Now()
	next := newAttempt(current.end)
	l.lastSent = sent
	l.sent.Store(&sent)
	answered, nack := l.awaitAck(current, next)
	l.sent.Store(nil)
	if !answered {
		return nil, ErrLaneClosed
	}
	suspect, err := current.outcome(nack)
	failedAt, unsynced := current.leftovers()
	if err == nil {
		l.pace.succeeded(count, time.Since(sent), int(l.stride.Load()))
		l.pace.passed(count)
		l.backoff.Reset()
		l.unsynced.add(count, unsynced)
		l.finished.answered(false, current.first+int64(count))
		return next, nil
	}

	l.finished.answered(true, current.first)
	if l.term.deposed() != nil {
		return nil, ErrLaneClosed
	}
	// Settling makes the batch's first message the head.
	if syncErr := l.settle(); syncErr != nil {
		err = l.pause(syncErr)
	} else {
		l.pace.failed(count, suspect)
		err = l.recoverFrom(err, count, suspect, failedAt)
	}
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

func (l *Lane) recoverFrom(err error, count, suspect int, failedAt site) error {
	switch class := failure.ClassOf(err); {
	case errors.Is(err, errTooMany):
		return nil
	case class == failure.Stop && suspect > 0:
		return nil // what comes before the suspect is delivered first
	case class == failure.Stop:
		return err
	case class == failure.Reject && count > 1:
		return nil
	case class == failure.Reject:
		return l.reject(err, failedAt)
	default:
		l.in.counters.retries.Add(1)
		// A stock output's nack may be one unlucky request. Halving comes first,
		// or a flaky sink would be driven at the pace of the backoff.
		if !failure.IsClassified(err) && count > 1 {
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
	l.in.counters.delivered.Add(int64(count))
	l.passed += int64(count)
}

// Package lane delivers an ordered stream, such as a binlog or a partition, without
// loss and in order. It is the one place where a delivery is retried.
//
// A lane may have several batches in flight. After a failure it waits for all their
// answers, and sends everything again from the start of the first that failed. Sending
// only what failed would not do: if change 1 of a row failed and change 2 was written,
// the row would end as change 1.
//
// A machine makes every decision for one lane, and a dealer spreads a stream over
// several. Neither has a goroutine, a lock or a clock. A Lane tells them what has
// happened, and carries out the actions that they ask for.
package lane

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

type actionKind uint8

const (
	// wait lasts until a chunk is added or a batch is answered, and at most
	// until the action's time, if it has one.
	wait actionKind = iota
	// send is followed by an answer on the ticket.
	send
	// syncFiles is followed by machine.synced.
	syncFiles
	// writeLetter is followed by machine.letterWritten.
	writeLetter
	end
)

// action is what a machine needs to have done next.
type action[C Chunk] struct {
	kind    actionKind
	machine *machine[C] // of all but wait and end
	until   time.Time   // of wait
	attempt *attempt[C] // of send
	files   files       // of syncFiles
	letter  Letter[C]   // of writeLetter
	err     error       // of end
}

// attempt is one try at one batch.
type attempt[C Chunk] struct {
	ticket *Ticket
	batch  Batch[C]
	bytes  int
	sentAt time.Time
	// syncFailures is the input's count when the batch was sent.
	syncFailures int64
}

// weight is how much of the window the batch takes.
func (a *attempt[C]) weight() int { return a.bytes + messageOverhead*a.ticket.Count }

// backoff spaces out retries.
type backoff interface {
	Next(cause error) time.Duration
	Reset()
}

// machine is the state of one lane. From the queue's head on, its messages are unsynced,
// then in flight, then in the upcoming batch, and then only queued.
type machine[C Chunk] struct {
	Config[C]
	// isOneOff makes the first failure, or an empty queue, the end.
	isOneOff bool
	link     *link
	totals   *totals
	backoff  backoff

	queue           queue[C]
	unsynced        unsynced
	inFlight        []*attempt[C]
	upcoming        *attempt[C]
	pace            pace
	sentAt, retryAt time.Time

	// failed is acted on once all messages before it are delivered, and all batches after
	// it are answered. What became of those does not count.
	failed *outcome
	// rejection is set while the head waits for its dead letter to be written.
	rejection *rejection
	// rejects counts each component's rejects since it last succeeded, in any of the stream's lanes.
	rejects map[*Component]int
	// ended is why nothing more will be sent.
	ended error
}

func newMachine[C Chunk](config Config[C], link *link, totals *totals, rejects map[*Component]int, now time.Time) *machine[C] {
	return &machine[C]{
		Config: config, link: link, totals: totals, backoff: failure.NewBackoff(),
		pace: newPace(config.MaxBatchCount), sentAt: now, rejects: rejects,
	}
}

// close ends the lane once the batches in flight are answered.
func (m *machine[C]) close() {
	if m.ended == nil {
		m.ended = ErrClosed
	}
}

// oldest is the source's number for the first message that the lane has still to deliver.
func (m *machine[C]) oldest() int64 {
	if m.queue.isEmpty() {
		return math.MaxInt64
	}
	return m.queue.headInSource()
}

// next returns the next action.
func (m *machine[C]) next(now time.Time) action[C] {
	for {
		switch isInterrupted := m.failed != nil || m.ended != nil; {
		case len(m.inFlight) > 0 && m.inFlight[0].ticket.hasAnswer():
			m.settle(now)
		case len(m.inFlight) > 0 && isInterrupted:
			return action[C]{kind: wait}
		case len(m.inFlight) > 0:
			return m.overlapOrWait(now)
		case m.unsynced.count > 0 && isInterrupted:
			return m.unsyncedFiles(now)
		case m.failed != nil:
			m.recover(now)
		case m.ended != nil:
			return action[C]{kind: end}
		case now.Before(m.retryAt):
			return action[C]{kind: wait, until: m.retryAt}
		case m.rejection != nil:
			return action[C]{kind: writeLetter, letter: m.letter()}
		case m.queue.undecodable() != nil:
			m.reject(now, rejection{reason: m.queue.undecodable()})
		default:
			return m.sendOrWait(now)
		}
	}
}

func (m *machine[C]) sendOrWait(now time.Time) action[C] {
	m.fill()
	count, due := m.upcoming.ticket.Count, m.due()
	isReady := count > 0 && (m.isOneOff || !now.Before(due))
	switch {
	case m.unsynced.count > 0 && (!isReady || m.unsynced.isDue(now)):
		return m.unsyncedFiles(now)
	case isReady:
		return m.send(now)
	case count > 0:
		return action[C]{kind: wait, until: due}
	case m.isOneOff:
		return action[C]{kind: end}
	}
	return action[C]{kind: wait}
}

// overlapOrWait sends a further batch at once only if it can take no more, so as not to
// load the sink with small ones.
func (m *machine[C]) overlapOrWait(now time.Time) action[C] {
	if m.unsynced.count > 0 && m.unsynced.isDue(now) {
		return m.unsyncedFiles(now)
	}
	// Whether the next batch must stop short of a suspect depends on this one's answer.
	if m.pace.hasSuspect() {
		return action[C]{kind: wait}
	}
	m.fill()
	t, due := m.upcoming.ticket, m.due()
	room := m.pace.policy.Window() - int(m.totals.inFlightBytes.Load())
	if t.Count == 0 || m.upcoming.weight() > room || len(m.inFlight) >= m.pace.mostInFlight() || m.isOneOff {
		return action[C]{kind: wait}
	}
	if t.end() == m.queue.tail {
		spacing, mayOverlap := m.pace.spacing(m.sentAt.Sub(m.inFlight[0].sentAt))
		if !mayOverlap {
			return action[C]{kind: wait}
		}
		due = m.sentAt.Add(max(spacing, due.Sub(m.sentAt)))
	}
	if now.Before(due) {
		return action[C]{kind: wait, until: due}
	}
	return m.send(now)
}

func (m *machine[C]) due() time.Time {
	return m.sentAt.Add(m.pace.linger(m.upcoming.ticket.Count, m.upcoming.bytes))
}

// fill adds queued messages to the upcoming batch. That is done while others are in
// flight too, since building messages is a large part of the work.
func (m *machine[C]) fill() {
	m.pace.follow(m.Pipeline.Policy())
	if m.upcoming == nil {
		t := newTicket(m.link)
		t.First, t.SetsAside = m.queue.head+int64(m.unsynced.count), m.setsAside()
		if len(m.inFlight) > 0 {
			t.First = m.inFlight[len(m.inFlight)-1].ticket.end()
		}
		m.upcoming = &attempt[C]{ticket: t, batch: m.Pipeline.NewBatch(t)}
	}
	// Each lane may always have one batch in flight, so many lanes share a policy's limit.
	const lanesUnshared = 4
	limit := m.pace.policy.BatchBytes * lanesUnshared / max(m.Lanes, lanesUnshared)
	m.queue.fill(m.upcoming, m.pace.next(), cmp.Or(limit, maxBatchBytes))
}

func (m *machine[C]) send(now time.Time) action[C] {
	a := m.upcoming
	if len(m.inFlight) > 0 {
		a.ticket.previous.Store(m.inFlight[len(m.inFlight)-1].ticket)
	}
	m.totals.inFlightBytes.Add(int64(a.weight()))
	a.ticket.countsRejects, a.sentAt, a.syncFailures = len(m.rejects) > 0, now, m.totals.syncFailures.Load()
	m.inFlight, m.upcoming, m.sentAt = append(m.inFlight, a), nil, now
	return action[C]{kind: send, attempt: a}
}

// settle takes the answer to the oldest batch in flight.
func (m *machine[C]) settle(now time.Time) {
	a := m.inFlight[0]
	m.inFlight = slices.Delete(m.inFlight, 0, 1)
	m.totals.inFlightBytes.Add(int64(-a.weight()))
	if len(m.inFlight) > 0 {
		m.inFlight[0].ticket.heard(now)
	}
	if m.failed != nil {
		return
	}
	t, result := a.ticket, a.ticket.outcome()
	for _, component := range result.succeeded {
		delete(m.rejects, component)
	}
	if result.err != nil {
		m.fail(&result)
		return
	}
	if len(m.inFlight) > 0 {
		m.inFlight[0].ticket.previous.Store(nil)
	}
	m.link.forget(t.end())
	m.pace.succeeded(t.Count, now.Sub(cmp.Or(result.takenAt, a.sentAt)), int(m.link.stride.Load()))
	m.pace.passed(t.Count)
	m.backoff.Reset()
	if len(result.files) == 0 && m.unsynced.count == 0 {
		m.queue.advance(t.Count)
	} else {
		m.unsynced.add(now, t.Count, result.files, a.syncFailures)
	}
}

// fail has components drop the batches that are still in flight.
func (m *machine[C]) fail(cause *outcome) {
	m.failed, m.upcoming = cause, nil
	for _, later := range m.inFlight {
		later.ticket.Fail(errEarlierFailed, NoSuspect, nil)
	}
}

func (m *machine[C]) unsyncedFiles(now time.Time) action[C] {
	m.unsynced.syncBegan = now
	return action[C]{kind: syncFiles, files: m.unsynced.files}
}

// synced takes the result of syncFiles. After a failure nobody knows what the files
// hold, so all that was written to them is sent again. That goes for the other lanes
// too, since the kernel tells only one caller.
func (m *machine[C]) synced(now time.Time, err error) {
	if err != nil {
		m.totals.syncFailures.Add(1)
	} else if m.totals.syncFailures.Load() != m.unsynced.syncFailures {
		err = errSyncFailedElsewhere
	}
	written := m.unsynced.count
	m.unsynced = unsynced{lastSync: now.Sub(m.unsynced.syncBegan)}
	if err == nil {
		m.queue.advance(written)
	} else {
		m.fail(&outcome{err: err, isOfSync: true})
	}
}

// recover acts on the failure of a batch whose first message is the queue's head. A
// case that does nothing leaves the search for the cause to a shorter batch.
func (m *machine[C]) recover(now time.Time) {
	failed := m.failed
	m.failed = nil
	m.link.rewind(m.queue.head)
	if failed.isOfSync {
		m.link.forget(math.MaxInt64)
		m.retry(now, "Delivery of ", failed.err)
		return
	}
	m.pace.failed(failed.count, failed.suspect)
	switch class := failure.ClassOf(failed.err); {
	case errors.Is(failed.err, ErrTooMany):
	case class == failure.Reject && failed.count > 1: // only a message that fails alone is rejected
	case m.isOneOff:
		m.ended = failed.err
	case class == failure.Retry && m.ended != nil: // nothing will be retried
	case class == failure.Stop && failed.suspect > 0: // the messages before the suspect go first
	case class == failure.Stop:
		m.ended = failed.err
	case class == failure.Reject:
		m.reject(now, rejection{reason: failed.err, by: failed.component})
	case !failure.IsClassified(failed.err) && failed.count > 1:
		// A stock output's nack may be one unlucky request. If each cost a pause,
		// a flaky sink would be driven at the pace of the backoff.
		m.totals.retries.Add(1)
		m.Observer.Failed(failed.err)
	default:
		m.totals.retries.Add(1)
		m.retry(now, "Delivery of ", failed.err)
	}
}

// retry pauses before work on the queue's head is tried again.
func (m *machine[C]) retry(now time.Time, work string, cause error) {
	if m.isOneOff {
		m.ended = cause
	} else if m.ended == nil {
		m.Observer.Retrying(work+m.queue.headPosition(), cause)
		m.retryAt = now.Add(m.backoff.Next(cause))
	}
}

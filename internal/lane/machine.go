// Package lane delivers an ordered stream, such as a binlog or a partition, without
// loss and in order. It is the one place where a delivery is retried.
//
// A lane has one batch in flight. After a failure it sends the same messages again from
// the batch's start, before anything newer. Sending only those that failed would not do:
// if change 1 of a row failed and change 2 was written, the row would end as change 1.
//
// The machine makes every decision, and has no goroutine, lock or clock. A Lane tells
// it what has happened, and carries out the actions that it asks for.
package lane

import (
	"errors"
	"math"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

type actionKind uint8

const (
	// wait lasts until a chunk is added or the batch in flight is answered, and at most
	// until the action's time, if it has one.
	wait actionKind = iota
	// send is followed by machine.sent, and then by machine.answered.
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
}

// backoff spaces out retries.
type backoff interface {
	Next(cause error) time.Duration
	Reset()
}

// machine is the state of one lane. Messages are numbered from 0 in the order in which
// they were queued. From the queue's head on, they are unsynced, then in flight, then
// in the upcoming batch, and then only queued.
type machine[C Chunk] struct {
	Config[C]
	// isOneOff makes the first failure, or an empty queue, the end.
	isOneOff bool
	link     *link
	totals   *totals
	backoff  backoff

	queue              queue[C]
	unsynced           unsynced
	inFlight, upcoming *attempt[C]
	pace               pace
	sentAt, retryAt    time.Time

	// failed is acted on once all messages before it are delivered.
	failed *outcome
	// rejection is set while the head waits for its dead letter to be written.
	rejection *rejection
	// rejects counts each component's rejects since it last succeeded.
	rejects map[*Component]int
	// ended is why nothing more will be sent.
	ended error
}

func newMachine[C Chunk](config Config[C], link *link, totals *totals, now time.Time) *machine[C] {
	return &machine[C]{
		Config: config, link: link, totals: totals, backoff: failure.NewBackoff(),
		pace: newPace(config.MaxBatchCount), sentAt: now, rejects: map[*Component]int{},
	}
}

// close ends the lane once the batch in flight is answered.
func (m *machine[C]) close() {
	if m.ended == nil {
		m.ended = ErrClosed
	}
}

// next returns the next action.
func (m *machine[C]) next(now time.Time) action[C] {
	for {
		m.advance(0) // past chunks that have no message
		switch isInterrupted := m.failed != nil || m.ended != nil; {
		case m.inFlight != nil:
			// Whether the next batch must stop short of a suspect depends on this one's answer.
			if !m.pace.hasSuspect() {
				m.fill()
			}
			return action[C]{kind: wait}
		case m.unsynced.count > 0 && isInterrupted:
			return m.unsyncedFiles(now)
		case m.failed != nil:
			m.recover(now)
		case m.ended != nil:
			return action[C]{kind: end, err: m.ended}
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
	m.pace.follow(m.Pipeline.Policy())
	m.fill()
	count := m.upcoming.ticket.Count
	due := m.sentAt.Add(m.pace.linger(count, m.upcoming.bytes))
	isReady := count > 0 && (m.isOneOff || !now.Before(due))
	switch {
	case m.unsynced.count > 0 && (!isReady || m.unsynced.isDue(now)):
		return m.unsyncedFiles(now)
	case isReady:
		m.inFlight, m.upcoming = m.upcoming, nil
		m.inFlight.ticket.countsRejects = len(m.rejects) > 0
		return action[C]{kind: send, attempt: m.inFlight}
	case count > 0:
		return action[C]{kind: wait, until: due}
	case m.isOneOff:
		return action[C]{kind: end}
	}
	return action[C]{kind: wait}
}

// fill adds queued messages to the upcoming batch. That is done while another is in
// flight too, since building messages is a large part of the work.
func (m *machine[C]) fill() {
	if m.upcoming == nil {
		t := newTicket(m.link)
		t.First, t.SetsAside = m.queue.head+int64(m.unsynced.count), m.setsAside()
		if m.inFlight != nil {
			t.First = m.inFlight.ticket.end()
		}
		m.upcoming = &attempt[C]{ticket: t, batch: m.Pipeline.NewBatch(t)}
	}
	m.queue.fill(m.upcoming, m.pace.next())
}

// sent tells that the pipeline has taken the batch in flight.
func (m *machine[C]) sent(now time.Time) { m.sentAt = now }

// answered takes the pipeline's answer to the batch in flight.
func (m *machine[C]) answered(now time.Time, nack error) {
	t := m.inFlight.ticket
	result := t.outcome(nack)
	m.inFlight = nil
	for _, component := range result.succeeded {
		delete(m.rejects, component)
	}
	if result.err != nil {
		m.link.forget(t.First)
		m.failed, m.upcoming = &result, nil
		return
	}
	m.link.forget(t.end())
	m.pace.succeeded(t.Count, now.Sub(m.sentAt), int(m.link.stride.Load()))
	m.pace.passed(t.Count)
	m.backoff.Reset()
	if len(result.files) == 0 && m.unsynced.count == 0 {
		m.advance(t.Count)
	} else {
		m.unsynced.add(now, t.Count, result.files)
	}
}

// giveUp ends the lane with no answer to the batch in flight. It fails the ticket, so
// that Sluice's components drop what is left of the batch.
func (m *machine[C]) giveUp(now time.Time, cause error) {
	m.inFlight.ticket.Fail(cause, NoSuspect, nil)
	m.close()
	m.answered(now, nil)
}

func (m *machine[C]) unsyncedFiles(now time.Time) action[C] {
	m.unsynced.syncBegan = now
	return action[C]{kind: syncFiles, files: m.unsynced.files}
}

// synced takes the result of syncFiles. After a failure nobody knows what the files
// hold, so all that was written to them is sent again.
func (m *machine[C]) synced(now time.Time, err error) {
	written := m.unsynced.count
	m.unsynced = unsynced{lastSync: now.Sub(m.unsynced.syncBegan)}
	if err == nil {
		m.advance(written)
		return
	}
	m.link.forget(math.MaxInt64)
	m.failed, m.upcoming = nil, nil
	m.retry(now, "Delivery of ", err)
}

// recover acts on the failure of a batch whose first message is the queue's head. A
// case that does nothing leaves the search for the cause to a shorter batch.
func (m *machine[C]) recover(now time.Time) {
	failed := m.failed
	m.failed = nil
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

// advance tells the source that count more messages are delivered.
func (m *machine[C]) advance(count int) {
	m.totals.deliveredBytes.Add(int64(m.queue.advance(count)))
	m.totals.delivered.Add(int64(count))
}

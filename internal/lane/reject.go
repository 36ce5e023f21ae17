package lane

import (
	"time"

	"github.com/sluice/sluice/internal/failure"
)

// rejection is why the message at the queue's head can never be delivered.
type rejection struct {
	reason error
	// by is nil if the source could not decode the message, which says nothing of a sink.
	by *Component
}

func (m *machine[C]) setsAside() bool { return !m.isOneOff && (m.SkipsRejects || m.HasDeadLetter) }

func (m *machine[C]) reject(now time.Time, r rejection) {
	switch {
	case !m.setsAside():
		m.ended = failure.Stopf("the message at %s was rejected: %w", m.queue.headPosition(), r.reason).
			WithFix("correct that and restart, or set dead_letter or on_reject: skip on the input to go on without the message")
	case m.MaxRejectsInRow > 0 && m.rejects[r.by] >= m.MaxRejectsInRow:
		m.retry(now, "Delivery of ",
			failure.Retryf("%d messages in a row were rejected, which looks like an outage; the last: %w", m.MaxRejectsInRow, r.reason).
				WithFix("repair the sink or the processors, or raise max_rejects_in_a_row"))
	case m.HasDeadLetter:
		m.rejection = &r
	default:
		m.setAside(r)
	}
}

func (m *machine[C]) letter() Letter[C] {
	chunk, index := m.queue.headMessage()
	return Letter[C]{Chunk: chunk, Index: index, Reason: m.rejection.reason}
}

// letterWritten takes the result of writeLetter.
func (m *machine[C]) letterWritten(now time.Time, err error) {
	switch {
	case err == nil:
		m.backoff.Reset()
		m.setAside(*m.rejection)
	case failure.ClassOf(err) == failure.Retry:
		m.retry(now, "Writing the dead letter for ", err)
	case m.ended == nil:
		m.ended = failure.Stopf("dead_letter refused the message at %s: %w", m.queue.headPosition(), err).
			WithFix("use a dead_letter output that takes any JSON document, such as file")
	}
}

func (m *machine[C]) setAside(r rejection) {
	m.Observer.SetAside(m.queue.headPosition(), r.reason)
	m.totals.rejects.Add(1)
	if r.by != nil {
		m.rejects[r.by]++
	}
	m.rejection, m.upcoming = nil, nil
	m.pace.passed(1)
	m.queue.advance(1)
}

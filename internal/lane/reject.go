package lane

import (
	"context"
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

func notSetAside(position string, reason error) error {
	return failure.Stopf("the message at %s was rejected: %w", position, reason).
		WithFix("correct that and restart, or set dead_letter or on_reject: skip on the input to go on without the message")
}

// outage is nil unless a reject has come after too many others.
func (s Settings) outage(inRow int, reason error) error {
	if s.MaxRejectsInRow == 0 || inRow < s.MaxRejectsInRow {
		return nil
	}
	return failure.Retryf("%d messages in a row were rejected, which looks like an outage; the last: %w", s.MaxRejectsInRow, reason).
		WithFix("repair the sink or the processors, or raise max_rejects_in_a_row")
}

func letterRefused(position string, cause error) error {
	return failure.Stopf("dead_letter refused the message at %s: %w", position, cause).
		WithFix("use a dead_letter output that takes any JSON document, such as file")
}

// SetAside does with a message that a commit has rejected what a lane would have done,
// after inRow others. It returns nil once the commit may go on without it.
func (g *Group[C]) SetAside(ctx context.Context, letter Letter[C], inRow int) error {
	position, c := letter.Chunk.Position(letter.Index), g.config
	if !c.SkipsRejects && !c.HasDeadLetter {
		return notSetAside(position, letter.Reason)
	}
	if err := c.outage(inRow, letter.Reason); err != nil {
		return err
	}
	if c.HasDeadLetter {
		if err := c.writeLetter(ctx, letter); failure.ClassOf(err) != failure.Retry {
			return letterRefused(position, err)
		} else if err != nil {
			return err
		}
	}
	c.Observer.SetAside(position, letter.Reason)
	g.totals.rejects.Add(1)
	return nil
}

// writeLetter gives the letter a ticket, so that a processor which fails on it holds it back.
func (c Config[C]) writeLetter(ctx context.Context, letter Letter[C]) error {
	t := newTicket(&link{})
	t.Count = 1
	t.Ack(c.Pipeline.WriteDeadLetter(ctx, t, letter))
	result := t.outcome()
	if result.err != nil {
		return result.err
	}
	return result.files.sync()
}

func (m *machine[C]) reject(now time.Time, r rejection) {
	switch {
	case !m.setsAside():
		m.ended = notSetAside(m.queue.headPosition(), r.reason)
	case m.outage(m.rejects[r.by], r.reason) != nil:
		m.retry(now, "Delivery of ", m.outage(m.rejects[r.by], r.reason))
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
		m.ended = letterRefused(m.queue.headPosition(), err)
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

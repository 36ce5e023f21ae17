package lane

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

var errNack = errors.New("a stock output's nack")

// simBatch is an output's work on a batch. It writes one change at each step, once the
// earlier batches of its lane have written theirs. Answers come in any order.
type simBatch struct {
	*process
	ticket  *Ticket
	changes []int
	next    int
	earlier []*simBatch
	// nack is that of a stock output, which goes on writing after a failure.
	nack error
	// unheard is a failure at a distant sink. Until it is answered, later batches go on.
	unheard func()
}

func (b *simBatch) Send(context.Context) error { panic("a machine does no I/O") }

// Take sometimes ends the batch early, as a change of a table's shape does.
func (b *simBatch) Take(run Run[*simChunk]) int {
	b.check(run.First >= 0 && run.First+run.Count <= run.Chunk.count, "a run lies outside its chunk", run.First, run.Count)
	if len(b.changes) > 0 && b.random.IntN(20) == 0 {
		run.Count = b.random.IntN(run.Count)
	}
	for i := range run.Count {
		b.changes = append(b.changes, run.Chunk.first+run.First+i)
	}
	return run.Count
}

func (b *simBatch) isWriting() bool { return b.next < len(b.changes) }

func (b *simBatch) step() {
	switch {
	case b.ticket.Err() != nil || !b.isWriting():
		b.answer()
	case !slices.ContainsFunc(b.earlier, (*simBatch).isWriting):
		b.tryNext()
		b.next++
	}
}

func (b *simBatch) tryNext() {
	switch n := b.changes[b.next]; {
	case b.hasFault(0.01):
		b.fail(outage, failure.Retryf("down"), pick(b.random, NoSuspect, b.next))
	case b.hasFault(0.01):
		b.note(b.process, nacked, n)
		b.nack = errNack
	case len(b.changes) > 1 && b.hasFault(0.002):
		b.fail(sentBack, ErrTooMany, NoSuspect)
	case b.flaws[n] == fatal:
		b.fail(fatalMet, failure.Stopf("fatal"), b.next)
	case b.flaws[n] == rejectable:
		// A component may blame the right change, none, or a wrong one.
		suspect := pick(b.random, b.next, b.next, NoSuspect, b.random.IntN(len(b.changes)))
		b.fail(rejected, failure.Rejectf("%w", errBadChange), suspect)
	default:
		b.write(n)
	}
}

func (b *simBatch) write(n int) {
	b.check(!b.isDeposed, "a process wrote after it had lost its lease", n)
	b.noteIf(slices.ContainsFunc(b.earlier, func(e *simBatch) bool { return e.unheard != nil }), wrotePastFailure, n)
	b.cache.write(n)
	if b.sink.isFile {
		b.ticket.NeedsSync(&b.cache)
	}
	if b.hasFault(0.005) { // the write took effect, but its answer never came
		b.now = b.now.Add(30 * time.Second)
		b.fail(timedOut, context.DeadlineExceeded, NoSuspect)
	}
}

func (b *simBatch) fail(e event, cause error, suspect int) {
	b.note(b.process, e, b.changes[b.next])
	tell := func() { b.ticket.Fail(cause, suspect, &b.output) }
	if !b.sink.isDistant {
		tell()
	} else if b.unheard == nil {
		b.unheard = tell
	}
}

// answer acknowledges even a batch that has failed, as Benthos does when a processor drops it.
func (b *simBatch) answer() {
	if b.unheard != nil {
		b.unheard()
	}
	switch err := b.ticket.Err(); {
	case errors.Is(err, errNoLease):
		b.note(b.process, fenced, b.changes[0])
	case err == nil && b.nack == nil:
		b.ticket.Succeeded(&b.output)
		b.rejectsInARow = 0
	}
	b.next = len(b.changes)
	b.batches = slices.DeleteFunc(b.batches, func(other *simBatch) bool { return other == b })
	b.ticket.Ack(b.nack)
}

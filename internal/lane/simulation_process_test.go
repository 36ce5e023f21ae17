package lane

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

var (
	errNoLease = errors.New("no lease")
	errNack    = errors.New("a stock output's nack")
)

// process is one machine, with all that stands around it: it is the machine's
// pipeline, observer, lease and backoff, and it does the work of a Lane.
type process struct {
	*world
	id      int
	machine *machine[*simChunk]
	output  Component
	cache   pageCache

	// Changes below position are delivered, and those below read are queued.
	position, read int
	// undelivered are the chunks that have not been told of their end, oldest first.
	undelivered []*simChunk
	// batch is the one that the output is at work on.
	batch *simBatch

	isDeposed   bool
	lapsedUntil time.Time
	// pausedUntil is when the last backoff ends.
	pausedUntil   time.Time
	rejectsInARow int
}

func newProcess(w *world, id int) *process {
	p := &process{world: w, id: id, cache: pageCache{sink: &w.sink}, position: w.checkpoint, read: w.checkpoint}
	config := Config[*simChunk]{Settings: w.settings, Pipeline: p, Observer: p}
	p.machine = newMachine(config, &link{lease: p}, &totals{}, w.now)
	p.machine.backoff = p
	return p
}

// step lets the source, the output or the machine do one thing.
func (p *process) step() {
	switch {
	case p.isDeposed && p.random.IntN(10) == 0:
		p.machine.close()
	case p.random.IntN(5) == 0:
		p.readChunk()
	case p.batch != nil && p.random.IntN(5) > 0:
		p.batch.step()
	default:
		p.act(p.machine.next(p.now))
	}
}

func (p *process) readChunk() {
	c := &simChunk{process: p, first: p.read}
	e := entry[*simChunk]{chunk: c, size: chunkOverhead}
	switch {
	case p.read == len(p.flaws):
		return
	case p.flaws[p.read] == undecodable:
		c.count, e.undecodable = 1, failure.Rejectf("undecodable")
	default:
		most := min(pick(p.random, 0, 1, 2, 5, 30), len(p.flaws)-p.read)
		for c.count < most && p.flaws[p.read+c.count] != undecodable {
			c.count++
		}
	}
	c.size = c.count * pick(p.random, 100, 100, 100, 1<<20)
	e.count, e.size = c.count, e.size+c.size
	p.read += c.count
	p.undelivered = append(p.undelivered, c)
	p.machine.queue.add(e)
}

func (p *process) act(next action[*simChunk]) {
	switch next.kind {
	case wait:
		if !next.until.IsZero() && p.random.IntN(3) == 0 {
			p.now = next.until
		}
		if p.batch != nil && p.hasFault(0.003) {
			p.abandon()
		}
	case send:
		p.send(next.attempt.batch.(*simBatch))
	case syncFiles:
		p.sync(next.files)
	case writeLetter:
		p.writeLetter(next.letter)
	case end:
		p.end(next.err)
	}
}

func (p *process) send(b *simBatch) {
	count := len(b.changes)
	p.note(p, sent, b.changes[0])
	p.check(p.batch == nil, "two batches are in flight")
	p.check(!p.now.Before(p.pausedUntil), "a batch was sent before the backoff ended")
	p.check(count == b.ticket.Count && count <= p.settings.MaxBatchCount, "a batch has the wrong size", count)
	p.check(count == 1 || !p.policy.OneAtATime, "a stream of single changes got a batch of", count)
	for i, n := range b.changes {
		p.check(n == b.changes[0]+i, "a batch has a gap or is out of order", b.changes...)
	}
	p.batch = b
	p.machine.sent(p.now)
}

// abandon is a shutdown that does not wait for the output.
func (p *process) abandon() {
	p.note(p, abandoned, p.position)
	p.machine.giveUp(p.now, context.Canceled)
	p.check(p.batch.ticket.Err() != nil, "the output may go on with an abandoned batch")
	p.batch = nil
}

func (p *process) sync(written files) {
	p.now = p.now.Add(time.Duration(p.random.IntN(30)) * time.Millisecond)
	if !p.hasFault(0.05) {
		p.machine.synced(p.now, written.sync())
		return
	}
	p.note(p, syncFailed, p.position)
	p.cache.loseSome(p.random)
	p.machine.synced(p.now, errors.New("disk full"))
}

func (p *process) writeLetter(letter Letter[*simChunk]) {
	n := letter.Chunk.first + letter.Index
	if p.hasFault(0.1) {
		p.note(p, letterFailed, n)
		p.machine.letterWritten(p.now, failure.Retryf("down"))
		return
	}
	p.hasLetter[n] = true
	p.machine.letterWritten(p.now, nil)
}

// end has an operator repair the change that caused a stop, and start the process again.
func (p *process) end(cause error) {
	p.check(p.batch == nil, "the lane ended with a batch in flight")
	if failure.ClassOf(cause) == failure.Stop && !p.isDeposed {
		p.note(p, stopped, p.position)
		isSetAsideByConfig := p.settings.SkipsRejects || p.settings.HasDeadLetter
		p.check(p.wasFlawed(p.position), "the lane stopped, but not at the change that caused it", p.position)
		p.check(!isSetAsideByConfig || p.flaws[p.position] != rejectable, "a reject was a stop", p.position)
		p.repair(p.position)
		p.checkpoint = p.position
	}
	p.remove(p)
}

func (p *process) repair(n int) { p.flaws[n], p.wasRepaired[n] = sound, true }

func (p *process) wasFlawed(n int) bool { return p.flaws[n] != sound || p.wasRepaired[n] }

func (p *process) Policy() Policy { return p.policy }

func (p *process) NewBatch(t *Ticket) Batch[*simChunk] { return &simBatch{process: p, ticket: t} }

func (p *process) WriteDeadLetter(context.Context, *Ticket, Letter[*simChunk]) error {
	panic("a machine does no I/O")
}

func (p *process) Stop(error)   { panic("only a Group reports a stop") }
func (p *process) Failed(error) {}

// Retrying has an operator repair a change that is held back because too many were rejected.
func (p *process) Retrying(_ string, cause error) {
	if errors.Is(cause, errBadChange) && p.random.IntN(2) == 0 {
		p.note(p, tooManyInARow, p.position)
		p.repair(p.position)
	}
}

func (p *process) SetAside(position string, reason error) {
	n, _ := strconv.Atoi(position)
	p.note(p, setAside, n)
	p.check(p.settings.SkipsRejects || p.settings.HasDeadLetter, "a change was skipped against the settings", n)
	p.check(p.wasFlawed(n) && p.flaws[n] != fatal, "a change that was not rejected was set aside", n)
	p.check(p.hasLetter[n] || !p.settings.HasDeadLetter, "a change was set aside with no dead letter", n)
	p.isSetAside[n] = true
	if errors.Is(reason, errBadChange) {
		p.rejectsInARow++
	}
	most := p.settings.MaxRejectsInRow
	p.check(most == 0 || p.rejectsInARow <= most, "too many changes in a row were set aside", p.rejectsInARow)
}

func (p *process) Context() context.Context { return context.Background() }

func (p *process) Err() error {
	if p.isDeposed || p.now.Before(p.lapsedUntil) {
		return errNoLease
	}
	return nil
}

func (p *process) Reset() {}

func (p *process) Next(error) time.Duration {
	pause := time.Duration(20+p.random.IntN(500)) * time.Millisecond
	p.pausedUntil = p.now.Add(pause)
	return pause
}

type simChunk struct {
	process            *process
	first, count, size int
}

func (c *simChunk) Len() int              { return c.count }
func (c *simChunk) Size() int             { return c.size }
func (c *simChunk) Position(i int) string { return strconv.Itoa(c.first + i) }

// Delivered checks the guarantee of no loss.
func (c *simChunk) Delivered(count int) {
	p, end := c.process, c.first+count
	p.note(p, delivered, end)
	p.check(c == p.undelivered[0] && end >= p.position, "the source heard of a delivery out of order", end)
	for n := p.position; n < end; n++ {
		p.check(p.sink.isDurable[n] || p.isSetAside[n], "the position passed a change that is not in the sink", n)
	}
	p.position = end
	if count == c.count {
		p.undelivered = p.undelivered[1:]
	}
}

var errBadChange = errors.New("bad change")

// simBatch is an output's work on a batch. It writes one change at each step.
type simBatch struct {
	*process
	ticket  *Ticket
	changes []int
	next    int
	// nack is that of a stock output, which goes on writing after a failure.
	nack error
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

func (b *simBatch) step() {
	if b.ticket.Err() != nil || b.next == len(b.changes) {
		b.answer()
		return
	}
	n := b.changes[b.next]
	switch {
	case b.hasFault(0.01):
		b.fail(outage, failure.Retryf("down"), pick(b.random, NoSuspect, b.next))
	case b.hasFault(0.01):
		b.note(b.process, nacked, n)
		b.nack = errNack
	case len(b.changes) > 1 && b.hasFault(0.002):
		b.fail(sentBack, ErrTooMany, NoSuspect)
	case b.flaws[n] == fatal:
		b.ticket.Fail(failure.Stopf("fatal"), b.next, &b.output)
	case b.flaws[n] == rejectable:
		// A component may blame the right change, none, or a wrong one.
		suspect := pick(b.random, b.next, b.next, NoSuspect, b.random.IntN(len(b.changes)))
		b.fail(rejected, failure.Rejectf("%w", errBadChange), suspect)
	default:
		b.write(n)
	}
	b.next++
}

func (b *simBatch) write(n int) {
	b.check(!b.isDeposed, "a process wrote after it had lost its lease", n)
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
	b.ticket.Fail(cause, suspect, &b.output)
}

// answer acknowledges even a batch that has failed, as Benthos does when a processor drops it.
func (b *simBatch) answer() {
	switch err := b.ticket.Err(); {
	case errors.Is(err, errNoLease):
		b.note(b.process, fenced, b.changes[0])
	case err == nil && b.nack == nil:
		b.ticket.Succeeded(&b.output)
		b.rejectsInARow = 0
	}
	b.batch = nil
	b.machine.answered(b.now, b.nack)
}

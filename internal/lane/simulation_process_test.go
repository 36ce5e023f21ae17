package lane

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

var (
	errNoLease   = errors.New("no lease")
	errBadChange = errors.New("bad change")
)

// process is one dealer, with all that stands around it: it is the machines' pipeline,
// observer and lease, and it does the work of a Lane.
type process struct {
	*world
	id     int
	dealer *dealer[*simChunk]
	output Component
	cache  pageCache

	// Changes below position are delivered, and those below read are queued.
	position, read int
	// undelivered are the chunks that have not been told of their end, oldest first.
	undelivered []*simChunk
	// batches are those that the output has not answered, in the order in which they were sent.
	batches []*simBatch

	isDeposed     bool
	lapsedUntil   time.Time
	rejectsInARow int
}

func newProcess(w *world, id int) *process {
	p := &process{world: w, id: id, cache: pageCache{sink: &w.sink}, position: w.checkpoint, read: w.checkpoint}
	config := Config[*simChunk]{Settings: w.settings, Pipeline: p, Observer: p}
	p.dealer = newDealer(config, func() *link { return &link{lease: p} }, &totals{}, w.now)
	for _, m := range p.dealer.machines {
		m.backoff = &simBackoff{world: w}
	}
	return p
}

// step lets the source, the output or the dealer do one thing.
func (p *process) step() {
	switch {
	case p.isDeposed && p.random.IntN(10) == 0:
		p.dealer.close()
	case p.random.IntN(5) == 0:
		p.readChunk()
	case len(p.batches) > 0 && p.random.IntN(5) > 0:
		pick(p.random, p.batches...).step()
	default:
		p.act(p.dealer.next(p.now))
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
	p.dealer.backlog.add(e)
}

func (p *process) act(next action[*simChunk]) {
	switch next.kind {
	case wait:
		if !next.until.IsZero() && p.random.IntN(3) == 0 {
			p.now = next.until
		}
		if len(p.batches) > 0 && p.hasFault(0.003) {
			p.abandon()
		}
	case send:
		p.send(next.machine, next.attempt.batch.(*simBatch))
	case syncFiles:
		p.sync(next.machine, next.files)
	case writeLetter:
		p.writeLetter(next.machine, next.letter)
	case end:
		p.end(next.err)
	}
}

func (p *process) send(m *machine[*simChunk], b *simBatch) {
	count, first := len(b.changes), b.changes[0]
	p.note(p, sent, first)
	p.check(len(m.inFlight) <= max(p.policy.InFlight, 1), "a lane has too many batches in flight", len(m.inFlight))
	p.check(len(m.inFlight) == 1 || p.dealer.totals.inFlightBytes.Load() <= int64(p.policy.Window()), "too many bytes are in flight")
	p.check(!p.now.Before(m.backoff.(*simBackoff).until), "a batch was sent before the backoff ended")
	p.check(count == b.ticket.Count && count <= p.settings.MaxBatchCount, "a batch has the wrong size", count)
	p.check(count == 1 || !p.policy.OneAtATime, "a stream of single changes got a batch of", count)
	for i := 1; i < count; i++ {
		gap := b.changes[i] - b.changes[i-1]
		p.check(gap == 1 || gap > 1 && p.settings.Lanes > 1, "a batch has a gap or is out of order", b.changes...)
	}
	for n := p.position; n <= b.changes[count-1] && p.settings.Lanes > 1; n++ {
		p.check(p.isBarrier(n) == p.isBarrier(first), "a change was sent across a barrier that it should wait for", n, first)
	}
	for _, other := range p.batches {
		if other.ticket.Lane() == b.ticket.Lane() {
			b.earlier = append(b.earlier, other)
		}
	}
	p.noteIf(len(b.earlier) > 0, overlapped, first)
	p.noteIf(len(b.earlier) < len(p.batches), sideBySide, first)
	p.noteIf(p.settings.Lanes > 1 && p.isBarrier(first), barrierSent, first)
	p.batches = append(p.batches, b)
}

func (p *process) noteIf(happened bool, e event, change int) {
	if happened {
		p.note(p, e, change)
	}
}

// abandon is a shutdown that does not wait for the output.
func (p *process) abandon() {
	p.note(p, abandoned, p.position)
	p.dealer.abandon(context.Canceled)
	for _, b := range p.batches {
		p.check(b.ticket.Err() != nil, "the output may go on with an abandoned batch")
	}
	p.batches = nil
}

// sync fails for one lane only, though the writes that are lost may be any lane's.
func (p *process) sync(m *machine[*simChunk], written files) {
	p.now = p.now.Add(time.Duration(p.random.IntN(30)) * time.Millisecond)
	if !p.hasFault(0.05) {
		m.synced(p.now, written.sync())
		return
	}
	p.note(p, syncFailed, p.position)
	p.cache.loseSome(p.random)
	m.synced(p.now, errors.New("disk full"))
}

func (p *process) writeLetter(m *machine[*simChunk], letter Letter[*simChunk]) {
	n := letter.Chunk.first + letter.Index
	if p.hasFault(0.1) {
		p.note(p, letterFailed, n)
		m.letterWritten(p.now, failure.Retryf("down"))
		return
	}
	p.hasLetter[n] = true
	m.letterWritten(p.now, nil)
}

// end has an operator repair the change that caused a stop, and start the process again.
func (p *process) end(cause error) {
	p.check(len(p.batches) == 0, "the lane ended with a batch in flight")
	if failure.ClassOf(cause) == failure.Stop && !p.dealer.isClosed && !p.isDeposed {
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

func (p *process) KeyOf(c *simChunk, index int) (hash uint64, hasKey bool) {
	key := p.keys[c.first+index]
	return uint64(max(key, 0)), key != everyKey
}

func (p *process) NewBatch(t *Ticket) Batch[*simChunk] { return &simBatch{process: p, ticket: t} }

func (p *process) WriteDeadLetter(context.Context, *Ticket, Letter[*simChunk]) error {
	panic("a machine does no I/O")
}

func (p *process) Stop(error)   { panic("only a Group reports a stop") }
func (p *process) Failed(error) {}

// Retrying has an operator repair a change that is held back because too many were rejected.
func (p *process) Retrying(work string, cause error) {
	if errors.Is(cause, errBadChange) && p.random.IntN(2) == 0 {
		n, _ := strconv.Atoi(strings.TrimPrefix(work, "Delivery of "))
		p.note(p, tooManyInARow, n)
		p.repair(n)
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
	// With several lanes, a success may be answered before a reject and be heard of after it.
	most := p.settings.MaxRejectsInRow
	p.check(most == 0 || p.settings.Lanes > 1 || p.rejectsInARow <= most, "too many changes in a row were set aside", p.rejectsInARow)
}

func (p *process) Context() context.Context { return context.Background() }

func (p *process) Err() error {
	if p.isDeposed || p.now.Before(p.lapsedUntil) {
		return errNoLease
	}
	return nil
}

type simBackoff struct {
	*world
	until time.Time
}

func (b *simBackoff) Reset() {}

func (b *simBackoff) Next(error) time.Duration {
	pause := time.Duration(20+b.random.IntN(500)) * time.Millisecond
	b.until = b.now.Add(pause)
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

package lane

import (
	"math"
	"time"
)

// dealer spreads one ordered stream over lanes, by key. The source hears of a delivery
// only up to the oldest message that any lane still holds. Like a machine, it has no
// goroutine, lock or clock.
//
// A message with no key is a barrier. It waits until all before it is delivered, and
// holds back all after it. Neighbouring barriers go together, through the first lane.
type dealer[C Chunk] struct {
	pipeline Pipeline[C]
	totals   *totals
	placement[C]
	backlog backlog[C]

	// dealt is the number of the first message that no lane has been given.
	dealt int64
	// acked is that of the first that is not acknowledged. With awaitsCommits, the source
	// hears of those before it only through committed.
	acked         int64
	awaitsCommits bool
	// dealsKeys is set while the lanes hold messages with keys, and not barriers.
	dealsKeys bool
	// asked is the machine that was last asked for an action.
	asked int
	// ended is why the first machine ended, in the source's order, and endedAt is where.
	ended    error
	endedAt  int64
	isClosed bool
}

func newDealer[C Chunk](config Config[C], newLink func() *link, totals *totals, now time.Time) *dealer[C] {
	d := &dealer[C]{pipeline: config.Pipeline, totals: totals, endedAt: math.MaxInt64}
	d.newest = map[uint64]place{}
	rejects := map[*Component]int{}
	for range max(config.Lanes, 1) {
		d.machines = append(d.machines, newMachine(config, newLink(), totals, rejects, now))
	}
	return d
}

// close ends each lane once its batches in flight are answered.
func (d *dealer[C]) close() {
	d.isClosed = true
	for _, m := range d.machines {
		m.close()
	}
}

// abandon ends the lanes with no answer to the batches in flight.
func (d *dealer[C]) abandon(cause error) {
	d.close()
	for _, m := range d.machines {
		for _, a := range m.inFlight {
			a.ticket.giveUp(cause)
		}
	}
}

// next returns the next action of any lane. It is an end only once all have ended.
func (d *dealer[C]) next(now time.Time) action[C] {
	for {
		d.deal()
		next := d.ask(now)
		d.advance()
		hasClosed := d.noteEnds()
		if next.kind != wait || !hasClosed && !d.deal() {
			next.err = d.ended
			return next
		}
	}
}

// ask goes round the machines until one has something to do.
func (d *dealer[C]) ask(now time.Time) action[C] {
	idle := action[C]{kind: end}
	for range d.machines {
		d.asked = (d.asked + 1) % len(d.machines)
		m := d.machines[d.asked]
		switch next := m.next(now); next.kind {
		case end:
		case wait:
			idle.kind = wait
			if !next.until.IsZero() && (idle.until.IsZero() || next.until.Before(idle.until)) {
				idle.until = next.until
			}
		default:
			next.machine = m
			return next
		}
	}
	return idle
}

// noteEnds lets the other lanes deliver up to where one has stopped, so that the
// position is that of the message at fault. It reports whether it closed a lane.
func (d *dealer[C]) noteEnds() (hasClosed bool) {
	for _, m := range d.machines {
		switch {
		case m.ended == nil:
		case m.ended != ErrClosed && m.oldest() < d.endedAt: //nolint:errorlint // one that is wrapped has a cause
			d.ended, d.endedAt = m.ended, m.oldest()
		case d.ended == nil:
			d.ended = m.ended
		}
	}
	for _, m := range d.machines {
		if d.ended != nil && m.ended == nil && m.oldest() >= d.endedAt {
			m.close()
			hasClosed = true
		}
	}
	return hasClosed
}

// advance tells the source how far all lanes have come.
func (d *dealer[C]) advance() {
	d.acked = d.dealt
	for _, m := range d.machines {
		d.acked = min(d.acked, m.oldest())
	}
	if !d.awaitsCommits {
		d.deliver(d.acked, math.MaxInt)
	}
}

// committed takes the runs that a commit has covered.
func (d *dealer[C]) committed(runs []Run[C]) {
	head := d.backlog.head
	for _, run := range runs {
		head += int64(run.Count)
	}
	d.deliver(head, len(runs))
}

func (d *dealer[C]) deliver(head int64, mostChunks int) {
	count := head - d.backlog.head
	d.totals.deliveredBytes.Add(int64(d.backlog.advance(head, mostChunks)))
	d.totals.delivered.Add(count)
}

// deal gives the lanes all that no barrier holds back, and reports whether there was any.
func (d *dealer[C]) deal() (hasDealt bool) {
	from := d.dealt
	for d.dealt < d.backlog.tail && d.ended == nil {
		e := d.backlog.entryOf(d.dealt)
		if len(d.machines) == 1 {
			d.machines[0].queue.addAll(e)
			d.dealt = e.end
		} else if !d.dealByKey(e) {
			break
		}
	}
	return d.dealt > from
}

// dealByKey reports whether it got to the end of the chunk.
func (d *dealer[C]) dealByKey(e *entry[C]) bool {
	for ; d.dealt < e.end; d.dealt++ {
		index, hash, hasKey := e.indexOf(d.dealt), uint64(0), false
		if e.undecodable == nil {
			hash, hasKey = d.pipeline.KeyOf(e.chunk, index)
		}
		if hasKey != d.dealsKeys && d.backlog.head < d.dealt {
			return false
		}
		d.dealsKeys = hasKey
		m := d.machines[0]
		if hasKey {
			m = d.machineFor(hash)
		}
		m.queue.addOne(e, index)
	}
	return true
}

package lane

import "maps"

// sweepFrom spares a short backlog the sweeps.
const sweepFrom = 1024

// placement keeps a key in one lane for as long as any of its messages is undelivered.
// Other keys go to the shortest lane. With a fixed lane for each key, the longest would
// set the pace, and every key that shares a lane with a busy one would wait for it.
type placement[C Chunk] struct {
	machines []*machine[C]
	newest   map[uint64]place
	sweepAt  int
}

// place is that of a message: its lane, and that lane's number for it.
type place struct {
	lane   int
	number int64
}

func (p *placement[C]) isDelivered(at place) bool { return at.number < p.machines[at.lane].queue.head }

// machineFor must be given the key's message next.
func (p *placement[C]) machineFor(hash uint64) *machine[C] {
	if len(p.newest) >= p.sweepAt {
		maps.DeleteFunc(p.newest, func(_ uint64, at place) bool { return p.isDelivered(at) })
		p.sweepAt = max(2*len(p.newest), sweepFrom)
	}
	at, isKnown := p.newest[hash]
	if !isKnown || p.isDelivered(at) {
		at.lane = p.shortest()
	}
	m := p.machines[at.lane]
	p.newest[hash] = place{at.lane, m.queue.tail}
	return m
}

func (p *placement[C]) shortest() (lane int) {
	for i, m := range p.machines {
		if m.queue.len() < p.machines[lane].queue.len() {
			lane = i
		}
	}
	return lane
}

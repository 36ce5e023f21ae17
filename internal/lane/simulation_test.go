package lane

import (
	"flag"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var (
	schedules = flag.Int("schedules", 4000, "how many schedules the simulation tries")
	firstSeed = flag.Uint64("seed", 1, "the seed of the first schedule")
)

// TestSimulation runs machines against a source, a sink and an arbiter that misbehave.
// The seed decides all that happens, and when. To see one schedule again:
//
//	go test ./internal/lane -run 'Simulation$' -seed N -schedules 1
func TestSimulation(t *testing.T) {
	seen := map[event]int{}
	for i := range *schedules {
		w := newWorld(t, *firstSeed+uint64(i))
		w.run()
		for _, entry := range w.trace {
			seen[entry.event]++
		}
	}
	t.Logf("%d schedules: %v", *schedules, seen)
	if *schedules >= 1000 {
		for _, e := range allEvents {
			require.Positive(t, seen[e], "no schedule had the event %q", e)
		}
	}
}

func TestSimulationDependsOnTheSeedAlone(t *testing.T) {
	digest := func(seed uint64) uint64 {
		w, sum := newWorld(t, seed), fnv.New64()
		w.run()
		fmt.Fprint(sum, w.trace)
		return sum.Sum64()
	}
	for seed := range uint64(50) {
		require.Equal(t, digest(seed), digest(seed))
		require.NotEqual(t, digest(seed), digest(seed+1))
	}
}

type event string

const (
	sent             event = "sent"
	delivered        event = "delivered"
	outage           event = "outage"
	nacked           event = "nacked"
	timedOut         event = "timed out"
	rejected         event = "rejected"
	setAside         event = "set aside"
	letterFailed     event = "letter failed"
	tooManyInARow    event = "too many rejects"
	sentBack         event = "sent back"
	syncFailed       event = "sync failed"
	leaseLapsed      event = "lease lapsed"
	leaseLost        event = "lease lost"
	fenced           event = "fenced"
	crashed          event = "crashed"
	abandoned        event = "abandoned"
	stopped          event = "stopped"
	fatalMet         event = "met a fatal change"
	overlapped       event = "overlapped"
	wrotePastFailure event = "wrote past a failure"
	sideBySide       event = "side by side"
	barrierSent      event = "barrier sent"
)

var allEvents = []event{
	sent, delivered, outage, nacked, timedOut, rejected, setAside, letterFailed, tooManyInARow,
	sentBack, syncFailed, leaseLapsed, leaseLost, fenced, crashed, abandoned, stopped,
	fatalMet, overlapped, wrotePastFailure, sideBySide, barrierSent,
}

type traceEntry struct {
	at              time.Duration
	process, change int
	event           event
}

// flaw is what is wrong with a change, until an operator repairs it.
type flaw uint8

const (
	sound flaw = iota
	rejectable
	undecodable
	fatal
)

const (
	keyCount = 6
	// everyKey is the key of a barrier, which changes all rows.
	everyKey = -1
	// Faults end at calmStep. A schedule that has not ended by lastStep is stuck.
	calmStep, lastStep = 1500, 100_000
)

// world is one schedule. Changes are numbered from 0.
type world struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	steps  int
	now    time.Time
	trace  []traceEntry

	settings Settings
	policy   Policy
	// faultRate scales the chance of each fault.
	faultRate float64

	sink  sink
	keys  []int
	flaws []flaw
	// These tell what has become of each flawed change.
	wasRepaired, isSetAside, hasLetter []bool
	// checkpoint is the number of the change from which a new leader starts.
	checkpoint int

	// processes ends with the leader. The others have lost their lease and may not know it.
	processes []*process
	started   int
}

func newWorld(t *testing.T, seed uint64) *world {
	random := rand.New(rand.NewPCG(seed, 0))
	count := 1 + random.IntN(150)
	w := &world{
		t: t, seed: seed, random: random, now: time.Unix(0, 0), faultRate: pick(random, 0, 0.3, 1, 3),
		flaws: make([]flaw, count), wasRepaired: make([]bool, count), isSetAside: make([]bool, count), hasLetter: make([]bool, count),
		sink: sink{isFile: random.IntN(3) == 0, isDistant: random.IntN(2) == 0, isDurable: make([]bool, count)},
		settings: Settings{
			MaxBatchCount: pick(random, 1, 3, 16, 8192), MaxRejectsInRow: pick(random, 0, 2, 100),
			Lanes: pick(random, 1, 1, 2, 3, 8), SkipsRejects: random.IntN(2) == 0, HasDeadLetter: random.IntN(2) == 0,
		},
		policy: pick(random, Policy{}, Policy{}, Policy{BatchBytes: 512 << 10, WindowBytes: 3 << 20}, Policy{OneAtATime: true}, Policy{Linger: Linger{Count: 10, Period: time.Second}}),
	}
	if !w.policy.OneAtATime {
		w.policy.InFlight, w.policy.IsBulk = pick(random, 1, 3, 16), random.IntN(3) == 0
	}
	flawRate, barrierRate := pick(random, 0, 0.02, 0.4), pick(random, 0, 0.03, 0.3)
	for n := range w.flaws {
		w.keys = append(w.keys, random.IntN(keyCount))
		if random.Float64() < barrierRate {
			w.keys[n] = everyKey
		}
		if random.Float64() < flawRate {
			w.flaws[n] = pick(random, rejectable, rejectable, rejectable, rejectable, undecodable, fatal)
		}
		if w.flaws[n] == undecodable {
			w.keys[n] = everyKey
		}
	}
	return w
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) isBarrier(n int) bool { return w.keys[n] == everyKey }

func (w *world) hasFault(chance float64) bool {
	return w.steps < calmStep && w.random.Float64() < chance*w.faultRate
}

func (w *world) note(p *process, e event, change int) {
	w.trace = append(w.trace, traceEntry{w.now.Sub(time.Unix(0, 0)), p.id, change, e})
}

func (w *world) check(holds bool, format string, args ...int) {
	if holds {
		return
	}
	for _, entry := range w.trace[max(len(w.trace)-40, 0):] {
		w.t.Logf("%12v process %d: %s at change %d", entry.at, entry.process, entry.event, entry.change)
	}
	w.t.Fatalf("seed %d: %s: %v (%+v, %+v)", w.seed, format, args, w.settings, w.policy)
}

func (w *world) leader() *process { return w.processes[len(w.processes)-1] }

func (w *world) run() {
	w.startLeader()
	for w.checkpoint < len(w.flaws) || len(w.processes) > 1 {
		w.steps++
		w.check(w.steps < lastStep, "delivery is stuck, with the checkpoint at", w.checkpoint)
		w.now = w.now.Add(time.Duration(w.random.IntN(20)) * time.Millisecond)
		w.disturbLeader()
		pick(w.random, w.processes...).step()
		if leader := w.leader(); w.random.IntN(10) == 0 {
			w.checkpoint = leader.position
		}
	}
	w.checkLastWritesAreNewest()
}

func (w *world) startLeader() {
	w.started++
	w.processes = append(w.processes, newProcess(w, w.started))
}

func (w *world) remove(p *process) {
	wasLeader := p == w.leader()
	w.processes = slices.DeleteFunc(w.processes, func(other *process) bool { return other == p })
	if wasLeader {
		w.startLeader()
	}
}

func (w *world) disturbLeader() {
	switch p := w.leader(); {
	case w.checkpoint == len(w.flaws):
	case w.hasFault(0.002):
		w.note(p, crashed, p.position)
		p.cache.loseSome(w.random)
		w.remove(p)
	case w.hasFault(0.003):
		w.note(p, leaseLost, p.position)
		p.isDeposed = true
		w.startLeader()
	case w.hasFault(0.003):
		w.note(p, leaseLapsed, p.position)
		p.lapsedUntil = w.now.Add(time.Duration(w.random.IntN(500)) * time.Millisecond)
	}
}

// checkLastWritesAreNewest is the guarantee of order.
func (w *world) checkLastWritesAreNewest() {
	var last, newest [keyCount]int
	for _, write := range w.sink.writes {
		for key := range keyCount {
			if !write.isLost && (w.keys[write.change] == key || w.isBarrier(write.change)) {
				last[key], newest[key] = write.change, max(newest[key], write.change)
			}
		}
	}
	for key := range keyCount {
		w.check(last[key] == newest[key], "a key ends as an older change than its newest", last[key], newest[key])
	}
}

// sink is what all processes write to.
type sink struct {
	// isFile makes a write durable only when its process syncs.
	isFile bool
	// isDistant makes a failure known only when its batch is answered.
	isDistant bool
	// writes are in the order in which they were made.
	writes    []write
	isDurable []bool
}

type write struct {
	change int
	isLost bool
}

// pageCache holds the indexes of the writes that one process has not synced.
type pageCache struct {
	sink     *sink
	unsynced []int
}

func (c *pageCache) write(change int) {
	c.unsynced = append(c.unsynced, len(c.sink.writes))
	c.sink.writes = append(c.sink.writes, write{change: change})
	if !c.sink.isFile {
		_ = c.Sync()
	}
}

func (c *pageCache) Sync() error {
	for _, i := range c.unsynced {
		c.sink.isDurable[c.sink.writes[i].change] = true
	}
	c.unsynced = nil
	return nil
}

func (c *pageCache) loseSome(random *rand.Rand) {
	kept := random.IntN(len(c.unsynced) + 1)
	for _, i := range c.unsynced[kept:] {
		c.sink.writes[i].isLost = true
	}
	c.unsynced = c.unsynced[:kept]
}

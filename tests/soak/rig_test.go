package soak_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	// patience covers a Kafka client whose every connection is half open, since it
	// waits out one after the other.
	patience = 4 * time.Minute
	// maxBacklog keeps the load from outrunning the pipeline on a busy machine.
	maxBacklog = 1500
	manyLanes  = 8
	// cores is what each process takes the machine to have.
	cores = 3
)

// rig is one source, pipeline and sink.
type rig struct {
	t        *testing.T
	layout   layout
	random   *rand.Rand
	source   source
	checker  *checker
	sink     sink
	pipeline *testbinary.Pipeline
	process  *testbinary.Process
	// disk is nil unless the checkpoint is on one that can be filled.
	disk        *disk
	httpAddress string
	// starts counts the processes, and lanes is the present one's setting.
	starts, lanes int
	// processors and sections are further parts of the config.
	processors, sections string
	faults               tally

	writing sync.Mutex // guards load, and the source's write and restart
	load    *load
}

func newRig(t *testing.T, random *rand.Rand, l layout) *rig {
	// Each goroutine has its own, so that a seed repeats whatever the timing.
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
	r := &rig{
		t: t, layout: l, random: fork(), source: l.source(t, fork()), load: newLoad(fork()), faults: tally{},
		pipeline: testbinary.New(t, ""), httpAddress: fmt.Sprint("127.0.0.1:", testserver.FreePort(t)),
	}
	r.pipeline.Env = []string{"GORACE=halt_on_error=1", fmt.Sprint("GOMAXPROCS=", cores)}
	isLog := r.source.partitions == 1
	o := order{streams: eachKey, hasBarriers: isLog && l.ownSink == nil}
	if l.ownSink == nil && !l.hasLanes {
		o.streams = r.source.partitions
	}
	r.checker = newChecker(o)
	r.load.alters, r.load.truncates = isLog, o.hasBarriers && !r.source.snapshots
	startSink := l.ownSink
	if startSink == nil {
		startSink = stockSink
	}
	r.sink = startSink(t, r.checker, fork())
	if r.source.usesDisk {
		r.disk = mountDisk(t, r.pipeline.Dir)
	}
	r.write(r.load.everyKey)
	if r.source.snapshots {
		r.checker.awaitSnapshot()
	}
	return r
}

func (r *rig) write(next func() []change) {
	r.writing.Lock()
	defer r.writing.Unlock()
	changes := next()
	r.checker.expect(changes)
	r.source.write(changes)
}

// startLoad writes until stop is called.
func (r *rig) startLoad() (stop func()) {
	return repeat(30*time.Millisecond, func() {
		if r.checker.backlog() < maxBacklog {
			r.write(r.load.transaction)
		}
	})
}

// repeat calls step, with a pause before each call, until stop is called.
func repeat(pause time.Duration, step func()) (stop func()) {
	stopped, running := make(chan struct{}), sync.WaitGroup{}
	running.Go(func() {
		for {
			select {
			case <-time.After(pause):
				step()
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}

// start gives each process other settings. Batches are mostly short, since only full ones overlap.
func (r *rig) start() {
	r.starts, r.lanes = r.starts+1, 1
	if r.layout.hasLanes && (!r.sink.isOwn || r.starts%3 != 2) {
		r.lanes = manyLanes
	}
	mapping := r.sink.mapping
	if !r.sink.isOwn {
		mapping = `root = this.without("ts_ms")`
	}
	processors := r.processors
	if mapping != "" {
		processors += fmt.Sprintf("{mapping: %q}", mapping)
	}
	r.pipeline.Configure(`
input: {%s: {%s, lanes: %d, max_batch_count: %d}}
pipeline: {processors: [%s]}
output: {%s}
http: {address: %q, debug_endpoints: true}
%s`, r.source.input, r.source.fields, r.lanes, 4+r.random.IntN(12), processors, r.sink.output(), r.httpAddress, r.sections)
	r.process = r.pipeline.Start()
}

// awaitOverlap writes bursts until several batches are in flight. One lane has at most one
// for each core and one more, unless its output writes them at once.
func (r *rig) awaitOverlap() {
	most := 1
	switch {
	case r.lanes > 1 && r.sink.isOwn:
		most = r.lanes
	case r.lanes > 1 || r.sink.isOwn:
		most = (cores + 1) * r.source.partitions
	}
	r.await("the process listen", r.isListening)
	r.await(fmt.Sprintf("over %d batches in flight", most), func() bool {
		if r.checker.backlog() < maxBacklog/4 {
			r.write(r.load.burst)
		}
		return int(gjson.Get(r.get("/status"), "streams.0.totals.batches_in_flight").Int()) > most
	})
}

func logTail(process *testbinary.Process) string {
	log := process.Log()
	return log[max(0, len(log)-6000):]
}

func killProcess(t *testing.T, process *testbinary.Process) {
	process.Kill()
	require.Equal(t, -1, process.Wait(), "it had exited by itself:\n%s", logTail(process))
	require.NotContains(t, process.Log(), "DATA RACE")
}

func (r *rig) kill() {
	killProcess(r.t, r.process)
	require.NotContains(r.t, r.process.Log(), "Not using lanes")
	r.faults["kill -9"]++
	if r.lanes > 1 {
		r.faults["kill -9 with lanes"]++
	}
}

// await fails as soon as the checker has seen a violation.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	awaitSoundly(r.t, r.process, what, condition, func() error {
		_, violation := r.checker.progress()
		return violation
	})
}

// awaitSoundly fails as soon as there is a violation, or the process has ended.
func awaitSoundly(t *testing.T, process *testbinary.Process, what string, condition func() bool, violation func() error) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		met := condition()
		switch err := violation(); {
		case err != nil:
			t.Fatalf("%v; log:\n%s", err, logTail(process))
		case process.Exited() || time.Now().After(deadline):
			t.Fatalf("never saw %s (exited: %v); log:\n%s", what, process.Exited(), logTail(process))
		case met:
			return
		}
	}
}

func (r *rig) awaitDelivery() {
	r.t.Helper()
	before, _ := r.checker.progress()
	r.await("a delivery", func() bool {
		now, _ := r.checker.progress()
		return now > before
	})
}

func (r *rig) awaitCatchUp() {
	r.t.Helper()
	r.await("the sink catch up", r.checker.mark())
}

// linger lets a random time pass, so that what follows can strike at any point.
func (r *rig) linger(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// reloadIfLoaded keeps a snapshot under way. A row that one lost would keep it
// from counting as loaded, to the end.
func (r *rig) reloadIfLoaded() {
	if r.source.snapshots && r.checker.hasQuietKeys() {
		r.checker.empty()
		r.pipeline.Command("snapshot", testbinary.ConfigFile, "shop.orders").Succeeds()
		r.faults["reload"]++
	}
}

// requireEqual needs the load to have stopped.
func (r *rig) requireEqual() {
	rows := r.load.rows
	if r.source.rows != nil {
		rows = r.source.rows()
	}
	isReached := r.checker.mark()
	defer func() { require.NoError(r.t, r.checker.compare(rows)) }()
	r.await("the source's rows in the sink", func() bool { return isReached() && r.checker.compare(rows) == nil })
	r.process.Stop()
	_, violation := r.checker.progress()
	require.NoError(r.t, violation)
	if r.sink.rows != nil {
		require.NoError(r.t, compareRows(r.sink.rows(), rows))
	}
}

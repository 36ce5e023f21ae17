package soak_test

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// The processors of the output, which decide what a request holds.
const (
	wholeBatches = "{archive: {format: lines}}"
	singleEvents = "{noop: {}}"
)

const (
	// patience covers a Kafka client whose every connection is half open, since it
	// waits out one after the other.
	patience = 4 * time.Minute
	// maxBacklog keeps the load from outrunning the pipeline on a busy machine.
	maxBacklog = 1500
)

// rig is one source, pipeline and sink.
type rig struct {
	t        *testing.T
	random   *rand.Rand
	source   source
	checker  *checker
	sink     *sink
	pipeline *testbinary.Pipeline
	process  *testbinary.Process
	// disk is nil unless the checkpoint is on one that can be filled.
	disk        *disk
	httpAddress string
	// sections are further top-level sections of the config.
	sections string
	faults   tally

	writing sync.Mutex // guards load, and the source's write and restart
	load    *load
}

func newRig(t *testing.T, random *rand.Rand, start sourceStarter) *rig {
	// Each goroutine has its own, so that a seed repeats whatever the timing.
	fork := func() *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }
	r := &rig{
		t: t, random: fork(), source: start(t, fork()), load: newLoad(fork()), faults: tally{},
		pipeline: testbinary.New(t, ""), httpAddress: fmt.Sprint("127.0.0.1:", testserver.FreePort(t)),
	}
	r.pipeline.Env = []string{"GORACE=halt_on_error=1"}
	r.checker = newChecker(r.source.partitions)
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
	stopped, writer := make(chan struct{}), sync.WaitGroup{}
	writer.Go(func() {
		for {
			select {
			case <-time.After(30 * time.Millisecond):
				if r.checker.backlog() < maxBacklog {
					r.write(r.load.transaction)
				}
			case <-stopped:
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		writer.Wait()
	})
}

func (r *rig) start(outputProcessors string) {
	r.pipeline.Configure(`
input: {%s: {%s}}
output:
  http_client: {url: %q, retries: 0, timeout: 2m}
  processors: [%s]
http: {address: %q, debug_endpoints: true}
%s`, r.source.input, r.source.fields, r.sink.nextURL(), outputProcessors, r.httpAddress, r.sections)
	r.process = r.pipeline.Start()
}

// startAnyWay seldom sends single events, which are slow to catch up.
func (r *rig) startAnyWay() {
	if r.random.IntN(8) == 0 {
		r.start(singleEvents)
	} else {
		r.start(wholeBatches)
	}
}

func (r *rig) logTail() string {
	log := r.process.Log()
	return log[max(0, len(log)-6000):]
}

func (r *rig) kill() {
	r.process.Kill()
	require.Equal(r.t, -1, r.process.Wait(), "it had exited by itself:\n%s", r.logTail())
	require.NotContains(r.t, r.process.Log(), "DATA RACE")
	r.faults["kill -9"]++
}

// await fails as soon as the checker has seen a violation.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		met := condition()
		switch _, violation := r.checker.progress(); {
		case violation != nil:
			r.t.Fatalf("%v; log:\n%s", violation, r.logTail())
		case r.process.Exited() || time.Now().After(deadline):
			r.t.Fatalf("never saw %s (exited: %v); log:\n%s", what, r.process.Exited(), r.logTail())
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
}

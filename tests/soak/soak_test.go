// Package soak_test runs each input under load and faults, and checks every
// change that reaches the sink. docs/testing.md describes it.
package soak_test

import (
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

var pipelines = []struct {
	name  string
	start sourceStarter
	// onlyLong keeps the short run to two database servers.
	onlyLong bool
}{
	{"mysql-offsets", mysqlSource(testserver.MySQL84), true},
	{"mysql-gtid", mysqlSource(testserver.MySQL84, gtidFlags...), true},
	{"mysql-snapshot", withSnapshot(mysqlSource(testserver.MySQL84, gtidFlags...)), false},
	{"mariadb", mysqlSource(testserver.MariaDB), false},
	{"canal", canalSource, false},
	{"dts", dtsSource, false},
	{"kafka", kafkaSource, false},
}

// shortKills is each pipeline's share unless SLUICE_SOAK_KILLS asks for more.
const shortKills = 2

// killsPerRound sizes the rounds of faults that one process must outlive.
const killsPerRound = 20

func setting(t *testing.T, name string, otherwise int) int {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	number, err := strconv.ParseUint(text, 10, 63)
	require.NoError(t, err, "%s takes a whole number", name)
	return int(number)
}

func TestSoak(t *testing.T) {
	seed, kills := setting(t, "SLUICE_SEED", 0), setting(t, "SLUICE_SOAK_KILLS", shortKills*len(pipelines))
	share := (kills + len(pipelines) - 1) / len(pipelines)
	var mu sync.Mutex
	total := tally{}
	// Not t.Parallel, which would run only as many as there are cores. They mostly wait.
	var running sync.WaitGroup
	for i, p := range pipelines {
		if p.onlyLong && share <= shortKills {
			continue
		}
		running.Go(func() {
			t.Run(p.name, func(t *testing.T) {
				r := newRig(t, rand.New(rand.NewPCG(uint64(seed), uint64(i))), p.start)
				defer func() {
					events, _ := r.checker.progress()
					t.Logf("%d changes, %d events checked; %v", r.load.count, events, r.faults)
					mu.Lock()
					defer mu.Unlock()
					for name, count := range r.faults {
						total[name] += count
					}
				}()
				r.soak(share)
			})
		})
	}
	running.Wait()
	t.Logf("SLUICE_SEED=%d; in all, %v", seed, total)
}

func (r *rig) soak(kills int) {
	r.start(wholeBatches)
	r.process.AwaitReady() // a snapshot has to know where the changes begin
	stopLoad := r.startLoad()
	defer stopLoad()
	r.awaitDelivery()
	r.outlive(kills / killsPerRound)
	for r.faults["kill -9"] < kills {
		r.crash()
	}
	stopLoad()
	r.requireEqual()
}

// outlive takes one process through a round of faults, and then further rounds
// that must leave it no larger.
func (r *rig) outlive(furtherRounds int) {
	round := func(faults []fault) {
		for _, i := range r.random.Perm(len(faults)) {
			r.suffer(faults[i], func() {})
		}
	}
	r.awaitCatchUp()
	before := r.usage()
	round(r.quickFaults())
	if furtherRounds > 0 {
		round(r.slowFaults())
		before = r.usage()
	}
	for i := range furtherRounds {
		round(r.quickFaults())
		if i%3 == 2 {
			round(r.slowFaults())
		}
	}
	r.requireNoGrowth(before)
}

// crash ends the process in one of several ways, and starts another.
func (r *rig) crash() {
	replace := func() {
		r.kill()
		r.startAnyWay()
	}
	// Longer than a checkpoint takes to come round.
	const lifetime = 800 * time.Millisecond
	switch choice := r.random.IntN(20); {
	case choice < 3:
		faults := r.quickFaults()
		r.suffer(faults[r.random.IntN(len(faults))], func() {
			replace()
			r.linger(lifetime)
		})
	case choice < 4:
		r.process.Stop()
		r.faults["SIGTERM"]++
		r.startAnyWay()
	case choice < 8:
		replace()
		r.linger(300 * time.Millisecond) // the next one dies while it starts, or repeats
		replace()
	default:
		replace()
	}
	r.awaitDelivery()
	r.linger(lifetime)
	r.reloadIfLoaded()
}

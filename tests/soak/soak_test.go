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

func TestMain(m *testing.M) {
	defer testserver.StopSharedOpenSearch()
	m.Run()
}

// layout is a pipeline's parts.
type layout struct {
	source sourceStarter
	// ownSink is nil for the stock `http_client`.
	ownSink sinkStarter
	// hasLanes gives `http_client` several always, and an output of Sluice's at two starts in three.
	hasLanes bool
}

var (
	withOffsets = mysqlSource(testserver.MySQL84)
	withGTIDs   = mysqlSource(testserver.MySQL84, gtidFlags...)
	mariaDB     = mysqlSource(testserver.MariaDB)
)

var pipelines = []struct {
	name string
	layout
	// onlyLong keeps the short run to two database servers.
	onlyLong bool
}{
	{"mysql", layout{withOffsets, nil, false}, true},
	{"snapshot", layout{withSnapshot(withGTIDs), nil, false}, false},
	{"canal", layout{canalSource, nil, false}, false},
	{"dts", layout{dtsSource, nil, false}, false},
	{"kafka", layout{kafkaSource, nil, false}, true},
	{"snapshot-in-lanes", layout{withSnapshot(withOffsets), nil, true}, true},
	{"mariadb-in-lanes", layout{mariaDB, nil, true}, false},
	{"dts-in-lanes", layout{dtsSource, nil, true}, true},
	{"kafka-in-lanes", layout{kafkaSource, nil, true}, false},
	{"mysql-to-search", layout{withGTIDs, searchSink, true}, true},
	{"mysql-to-redis", layout{withGTIDs, redisSink, true}, true},
	{"mariadb-to-kafka", layout{mariaDB, kafkaSink, true}, true},
	{"dts-to-search", layout{dtsSource, searchSink, true}, false},
	{"canal-to-redis", layout{canalSource, redisSink, true}, false},
	{"canal-to-kafka", layout{canalSource, kafkaSink, true}, false},
	{"kafka-to-line-protocol", layout{kafkaSource, lineProtocolSink, false}, false},
}

// shortKills is each pipeline's share unless SLUICE_SOAK_KILLS asks for more.
const shortKills = 4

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
	count := len(pipelines) + len(copies)
	seed, kills := setting(t, "SLUICE_SEED", 0), setting(t, "SLUICE_SOAK_KILLS", shortKills*count)
	share := (kills + count - 1) / count
	var mu sync.Mutex
	total := tally{}
	addToTotal := func(faults tally) {
		mu.Lock()
		defer mu.Unlock()
		for name, count := range faults {
			total[name] += count
		}
	}
	// Not t.Parallel, which would run only as many as there are cores. They mostly wait.
	var running sync.WaitGroup
	for i, p := range pipelines {
		if p.onlyLong && share <= shortKills {
			continue
		}
		running.Go(func() {
			t.Run(p.name, func(t *testing.T) {
				r := newRig(t, rand.New(rand.NewPCG(uint64(seed), uint64(i))), p.layout)
				defer func() {
					events, _ := r.checker.progress()
					t.Logf("%d changes, %d events checked; %v", r.load.count, events, r.faults)
					addToTotal(r.faults)
				}()
				r.soak(share)
			})
		})
	}
	for i, c := range copies {
		running.Go(func() {
			t.Run(c.name, func(t *testing.T) {
				r := newCopyRig(t, rand.New(rand.NewPCG(uint64(seed), uint64(len(pipelines)+i))), c)
				defer func() {
					t.Logf("%d moves, %d readings; %v", r.bank.moves.Load(), r.auditor.latest().readings, r.faults)
					addToTotal(r.faults)
				}()
				r.soak(share)
			})
		})
	}
	running.Wait()
	t.Logf("SLUICE_SEED=%d; in all, %v", seed, total)
}

func (r *rig) soak(kills int) {
	r.start()
	r.process.AwaitReady() // a snapshot has to know where the changes begin
	stopLoad := r.startLoad()
	defer stopLoad()
	r.awaitDelivery()
	r.outlive(kills / killsPerRound)
	r.killAmidOverlap()
	r.killAmidOverlap() // an output of Sluice's has one lane this time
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
		r.start()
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
		r.start()
	case choice < 8:
		replace()
		r.linger(300 * time.Millisecond) // the next one dies while it starts, or repeats
		replace()
	case choice < 14:
		r.killAmidOverlap()
	default:
		replace()
	}
	r.awaitDelivery()
	r.linger(lifetime)
	r.reloadIfLoaded()
}

func (r *rig) killAmidOverlap() {
	r.awaitOverlap()
	r.kill()
	r.faults["kill -9 amid overlap"]++
	r.start()
	r.awaitDelivery()
}

package dts_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

const (
	rarely     = "checkpoint_period: 1h"
	standingBy = "Standing by"
)

// The old offset is valid in the new store, and lies past rows that are still due.
func TestADStoreSwitchLosesNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		for _, when := range []string{"running", "stopped"} {
			t.Run(when, func(t *testing.T) {
				r := newRig(t, mode, rarely)
				r.dts.Append(rows(0, 249, 100)...)
				process := r.Start()
				awaitID(t, process, 249)
				var earlier []int
				if when == "stopped" {
					earlier = idsOf(t, process.Stop().Lines())
				}
				next := r.dts.NewDStore()
				next.Append(rows(100, 599, 100)...)
				r.dts.Switch(next)
				if when == "stopped" {
					process = r.Start()
				}
				require.Equal(t, append(sequence(0, 249), sequence(200, 599)...), append(earlier, awaitID(t, process, 599)...))
			})
		}
	})
}

func TestASwitchFindsWhatIsOlderThanTheLastRecord(t *testing.T) {
	t.Parallel()
	begin, commit, heartbeat := testdts.Begin, testdts.Commit, testdts.Heartbeat
	for name, c := range map[string]struct {
		old, next []testdts.Record
		stored    int64
		want      []int
	}{
		"an open transaction": {
			old:    []testdts.Record{row(0, 1), mark(begin, 2), row(1, 3), row(2, 5)},
			next:   []testdts.Record{row(0, 1), mark(begin, 2), row(1, 3), row(2, 5), row(3, 4), mark(commit, 6)},
			stored: 2, want: []int{1, 2, 3},
		},
		"a heartbeat that the new store lacks": {
			old:    []testdts.Record{row(0, 1), row(1, 2), mark(heartbeat, 8), mark(heartbeat, 9)},
			next:   []testdts.Record{row(0, 1), row(1, 2), row(2, 7), row(3, 10)},
			stored: 9, want: []int{1, 2, 3},
		},
		"an idle source": {
			old:    []testdts.Record{row(0, 1), mark(heartbeat, 8), mark(heartbeat, 9)},
			next:   []testdts.Record{mark(heartbeat, 5), row(1, 10)},
			stored: 9, want: []int{1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, stopAtEnd)
			r.dts.Append(c.old...)
			r.Start().Succeeds()
			require.Equal(t, everywhere(c.stored), r.stored())
			next := r.dts.NewDStore()
			next.Append(c.next...)
			r.dts.Switch(next)
			require.Equal(t, c.want, idsOf(t, r.Start().Succeeds().Lines()))
		})
	}
}

func TestASwitchThatLeavesAGapStops(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t)
		// With no user store, a subscriber's only position goes with the old DStore.
		r.Configure("input: {aliyun_dts: {%s, %s}}", r.dts.Fields(), mode)
		r.dts.Append(rows(0, 8, 1)...)
		process := r.Start()
		awaitID(t, process, 8)
		next := r.dts.NewDStore()
		next.Append(rows(10, 19, 1)...)
		r.dts.Switch(next)
		require.Equal(t, sequence(0, 8), idsOf(t, process.FailsWith("out of range", retained).Lines()))
	})
}

func TestAnOutageOfDTSRepeatsNothing(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t, mode)
		r.dts.Append(rows(0, 9, 100)...)
		process := r.Start()
		awaitID(t, process, 9)
		r.dts.SetDown(true)
		process.AwaitLog("so DTS is down")
		r.dts.Append(rows(10, 19, 100)...)
		r.dts.SetDown(false)
		require.Equal(t, sequence(0, 19), awaitID(t, process, 19))
	})
}

func TestKillsLoseNothing(t *testing.T) {
	r := newRig(t)
	const last = 5999
	r.dts.Append(rows(0, last, 7)...)
	// The pause keeps the reader far ahead of what is acknowledged.
	r.Configure("%spipeline: {processors: [sleep: {duration: 100us}]}", r.config("max_batch_count: 50"))
	var runs [][]int
	for range 4 {
		before := r.inFile()
		process := r.Start()
		process.Await("a new checkpoint", func() bool { return r.inFile() > max(before, 0) })
		process.Kill()
		runs = append(runs, idsOf(t, process.Lines()))
	}
	r.configure(stopAtEnd)
	rest := idsOf(t, r.Start().Succeeds().Lines())
	require.Positive(t, rest[0])
	requireNoGap(t, last, append(runs, rest)...)
}

func TestNothingIsStoredAheadOfTheOutput(t *testing.T) {
	r := newRig(t)
	r.dts.Append(append(rows(0, 9, 1), mark(testdts.Heartbeat, 10))...)
	r.Configure(`%soutput: {switch: {cases: [{check: this.key.id < 5, output: {stdout: {}}}, {output: {reject: down}}]}}`, r.config("stats_period: 20ms"))
	process := r.Start()
	process.AwaitLog("consumer slow")
	r.awaitStored(process, 4)
	process.AwaitLog("inCounts=11 ")
	process.Kill()
	r.configure(stopAtEnd)
	require.Equal(t, sequence(5, 9), idsOf(t, r.Start().Succeeds().Lines()))
}

func TestARedisOutageStopsNeitherReadingNorTheOtherStores(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t)
		metric := r.serveMetrics(mode)
		r.dts.Append(rows(0, 4, 1)...)
		process := r.Start()
		r.awaitStored(process, 4)

		r.redis.Kill()
		r.dts.Append(rows(5, 9, 1)...)
		process.Await("the other stores", func() bool { return r.inFile() == 9 && r.onServer() == 9 })
		process.AwaitLog("could not be stored in the user store")
		process.Await("a counted failure", func() bool { return metric("sluice_dts_checkpoint_failures_total") > 0 })

		r.redis.Start(t)
		r.awaitStored(process, 9)
		require.Equal(t, sequence(0, 9), awaitID(t, process, 9))
	})
}

func TestARedisThatHangsDelaysNoOtherStore(t *testing.T) {
	r := newRig(t)
	r.dts.Append(row(0, 0))
	process := r.Start()
	r.awaitStored(process, 0)
	r.redis.Signal(syscall.SIGSTOP)
	for _, record := range rows(1, 3, 1) {
		r.dts.Append(record)
		process.Await("the other stores", func() bool { return r.inFile() == record.Seconds-epoch && r.onServer() == r.inFile() })
	}
	require.Less(t, strings.Count(process.Log(), "could not be stored in the user store"), 2, "each save waited for Redis")
	r.redis.Signal(syscall.SIGCONT)
	r.awaitStored(process, 3)
}

// started is a process, and the machine that it runs on.
type started struct {
	*testbinary.Process
	machine *rig
}

// startPair starts two members, and returns them once the group has settled.
func startPair(one, other *rig) (reader, standby started) {
	reader = started{one.Start().AwaitReady(), one}
	standby = started{other.Start(), other}
	standby.Await("a standby", func() bool { return strings.Contains(reader.Log()+standby.Log(), standingBy) })
	if strings.Contains(reader.Log(), standingBy) {
		return standby, reader
	}
	return reader, standby
}

func (r *rig) pair(settings ...string) (reader, standby *testbinary.Process) {
	reading, standing := startPair(r.sibling(settings...), r.sibling(settings...))
	return reading.Process, standing.Process
}

// deliver appends the rows 0 to 149, and returns the pair in the roles that they then have.
// Where the machine stalls for longer than a lease, the standby rightly takes over early.
func (r *rig) deliver(reader, standby *testbinary.Process, perSecond int) (_, _ *testbinary.Process) {
	r.dts.Append(rows(0, 149, perSecond)...)
	reader.Await("a row", func() bool { return reader.Stdout()+standby.Stdout() != "" })
	if reader.Stdout() == "" {
		reader.AwaitLog("will be retried")
		reader, standby = standby, reader
	}
	awaitID(r.t, reader, 149)
	return reader, standby
}

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	t.Run("after a clean stop", func(t *testing.T) {
		r := newRig(t)
		reader, standby := r.pair(subscribe, rarely)
		reader, standby = r.deliver(reader, standby, 100)
		require.Empty(t, standby.Lines())
		reader.Stop()
		r.dts.Append(rows(150, 299, 100)...)
		require.Equal(t, sequence(150, 299), awaitID(t, standby, 299))
	})
	for name, signal := range map[string]syscall.Signal{"after kill -9": syscall.SIGKILL, "from a paused reader": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			reader, standby := r.pair(subscribe)
			reader, standby = r.deliver(reader, standby, 10)
			reader.Await("a checkpoint", func() bool { return r.stored() == held{none, 14, 14} })
			reader.Signal(signal)
			r.dts.Append(rows(150, 299, 10)...)
			taken := awaitID(t, standby, 299)
			require.GreaterOrEqual(t, taken[0], 140)
			delivered := idsOf(t, reader.Lines())
			requireNoGap(t, 299, delivered, taken)
			if signal == syscall.SIGSTOP {
				// What it has fetched is stale by now, and must not follow its successor's rows.
				reader.Signal(syscall.SIGCONT)
				reader.AwaitLog("will be retried")
				require.Equal(t, delivered, idsOf(t, reader.Lines()))
			}
		})
	}
}

func TestOneMemberReportsThatItLeads(t *testing.T) {
	r := newRig(t)
	other := r.sibling()
	one, another := r.serveMetrics(subscribe), other.serveMetrics(subscribe)
	leaders := func() float64 { return one("sluice_leader") + another("sluice_leader") }
	first, second := r.Start().AwaitReady(), other.Start().AwaitReady()
	first.Await("a standby", func() bool { return strings.Contains(first.Log()+second.Log(), standingBy) })
	first.Await("one leader", func() bool { return leaders() == 1 })
	if one("sluice_leader") == 0 {
		first, second, another = second, first, one
	}
	first.Stop()
	second.Await("a new leader", func() bool { return another("sluice_leader") == 1 })
}

func TestARevocationStoresThePosition(t *testing.T) {
	r := newRig(t, subscribe, rarely)
	r.dts.Append(rows(0, 149, 100)...)
	first := r.Start()
	awaitID(t, first, 149)
	require.Equal(t, everywhere(0), r.stored())
	second := r.sibling(subscribe, rarely).Start().AwaitReady()
	require.Equal(t, everywhere(1), r.stored())

	r.dts.Append(row(150, 2))
	second.Await("the next row", func() bool { return strings.Contains(first.Stdout()+second.Stdout(), fmt.Sprint(epoch+2)) })
	require.Equal(t, sequence(0, 150), idsOf(t, slices.Concat(first.Lines(), second.Lines())))
}

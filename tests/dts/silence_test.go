package dts_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

const (
	impatient  = "stall_timeout: 300ms"
	sentNone   = "has sent no record"
	reconnects = "sluice_dts_silent_reconnects_total"
)

func awaitSilences(process *testbinary.Process, count int) {
	process.Await("connections that were given up", func() bool { return strings.Count(process.Log(), sentNone) >= count })
}

func TestAStoreThatAnswersEmptyIsAStallUntilItSendsAgain(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		r := newRig(t)
		metric := r.serveMetrics(mode, "stall_timeout: 100ms", "stats_period: 50ms")
		var isMute atomic.Bool
		// It still serves what was delivered, which is no sign of life.
		r.dts.AnswerEmpty(func(offset int64) bool { return isMute.Load() && offset >= 150 })
		r.dts.Append(rows(0, 149, 100)...)
		process := r.Start()
		awaitID(t, process, 149)
		isMute.Store(true)
		awaitSilences(process, strings.Count(process.Log(), sentNone)+1)

		before := metric(reconnects)
		process.Await("more reconnects, and lag", func() bool {
			require.False(t, r.answers("/isready"))
			require.True(t, r.answers("/isalive"), "a restart would do no more than a reconnect")
			return metric(reconnects) >= before+3 && metric("sluice_lag_seconds") > 2
		})
		process.AwaitLog("stalled: DTS sends nothing")
		isMute.Store(false)
		r.dts.Append(rows(150, 299, 100)...)
		require.Equal(t, sequence(0, 299), awaitID(t, process, 299))
		process.Await("readiness", func() bool {
			r.dts.Append(mark(testdts.Heartbeat, 3))
			return r.answers("/isready")
		})
	})
}

func TestAConnectionThatLeadsToADeadStoreIsReplaced(t *testing.T) {
	eachMode(t, func(t *testing.T, mode string) {
		for name, c := range map[string]struct {
			// The twin holds the rows from first on, which decides their offsets.
			first int
			want  []int
		}{
			"the same offsets": {0, sequence(0, 599)},
			"other offsets":    {30, append(sequence(0, 249), sequence(200, 599)...)},
		} {
			t.Run(name, func(t *testing.T) {
				r := newRig(t, mode, impatient)
				r.dts.Append(rows(0, 249, 100)...)
				process := r.Start()
				awaitID(t, process, 249)
				twin := r.dts.NewTwin()
				twin.Append(rows(c.first, 599, 100)...)
				r.dts.Strand(twin)
				require.Equal(t, c.want, awaitID(t, process, 599))
			})
		}
	})
}

func TestASilentStoreIsSoughtByTime(t *testing.T) {
	r := newRig(t, stopAtEnd, impatient)
	r.dts.Append(rows(0, 149, 100)...)
	r.Start().Succeeds()
	r.dts.Append(rows(150, 299, 100)...)
	// Nothing comes from the stored offset, but all does from the start of its second.
	r.dts.AnswerEmpty(func(offset int64) bool { return offset == 150 })
	require.Equal(t, sequence(150, 299), idsOf(t, r.Start().Succeeds().Lines()))
}

func TestFillerIsNoSignOfLife(t *testing.T) {
	r := newRig(t, impatient)
	r.dts.Append(row(0, 0))
	process := r.Start().AwaitReady()
	process.Await("a stall", func() bool {
		r.dts.AppendEntries(testdts.Entry{Seconds: epoch, Value: []byte{0}})
		return strings.Contains(process.Log(), sentNone)
	})
	r.dts.Append(row(1, 0))
	require.Equal(t, []int{0, 1}, awaitID(t, process, 1))
}

func TestAReaderKeepsItsAssignmentThroughASilence(t *testing.T) {
	r := newRig(t)
	reader, standby := r.pair(subscribe, impatient)
	stoodBy := strings.Count(reader.Log()+standby.Log(), standingBy)
	awaitSilences(reader, strings.Count(reader.Log(), sentNone)+2)
	require.Equal(t, stoodBy, strings.Count(reader.Log()+standby.Log(), standingBy))
	r.dts.Append(row(0, 0))
	require.Equal(t, []int{0}, awaitID(t, reader, 0))
}

func TestANewStoreThatIsBehindIsWaitedFor(t *testing.T) {
	r := newRig(t)
	r.dts.Append(rows(0, 5, 1)...)
	process := r.Start()
	awaitID(t, process, 5)
	next := r.dts.NewDStore()
	next.Append(rows(0, 2, 1)...)
	r.dts.Switch(next)
	process.AwaitLog("has yet to catch up")
	next.Append(rows(3, 7, 1)...)
	require.Equal(t, append(sequence(0, 5), 5, 6, 7), awaitID(t, process, 7))
}

func TestTheOldestRecordIsWaitedForOnlyWhereItIsNeeded(t *testing.T) {
	t.Parallel()
	cold := func(offset int64) bool { return offset == 0 }
	t.Run("not by time or by offset", func(t *testing.T) {
		r := newRig(t, stopAtEnd, startFrom(3))
		r.dts.AnswerEmpty(cold)
		r.dts.Append(rows(0, 4, 1)...)
		require.Equal(t, sequence(3, 4), idsOf(t, r.Start().Succeeds().Lines()))
		r.dts.Append(rows(5, 6, 1)...)
		require.Equal(t, sequence(5, 6), idsOf(t, r.Start().Succeeds().Lines()))
	})
	t.Run("to tell that a time is too early", func(t *testing.T) {
		r := newRig(t, stopAtEnd, startFrom(9))
		var asked atomic.Int32
		r.dts.AnswerEmpty(func(offset int64) bool { return cold(offset) && asked.Add(1) <= 5 })
		r.dts.Append(rows(10, 19, 1)...)
		require.NotContains(t, r.Start().FailsWith(retained).Log(), "will be retried")
	})
	t.Run("for the earliest", func(t *testing.T) {
		r := newRig(t, stopAtEnd)
		var asked atomic.Int32
		r.dts.AnswerEmpty(func(offset int64) bool { return cold(offset) && asked.Add(1) <= 5 })
		r.dts.Append(rows(0, 4, 1)...)
		process := r.Start().Succeeds()
		require.Equal(t, sequence(0, 4), idsOf(t, process.Lines()))
		require.NotContains(t, process.Log(), "will be retried")
	})
}

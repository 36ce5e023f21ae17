package redis

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestALateWriteNeverWins(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"single", "sentinel", "cluster"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := startSite(t, kind)
			t.Run("after a restart", s.testRestart)
			t.Run("after a timeout", s.testTimeout)
			t.Run("with the fence lost", s.testLostFence)
			t.Run("and writers lose nothing to each other", s.testManyWriters)
		})
	}
}

var (
	all, part = (*testserver.RedisHolder).Hold, (*testserver.RedisHolder).HoldCommand

	// ways are how a write is held and then delivered.
	ways = []struct {
		name    string
		before  []string
		hold    func(*testserver.RedisHolder, string) *testserver.Held
		deliver func(*testserver.Held, testing.TB)
	}{
		{"on its connection", nil, all, (*testserver.Held).Release},
		{"one command, on a new connection", nil, part, (*testserver.Held).Resend},
		{"the whole connection again", nil, all, (*testserver.Held).Replay},
		{"large, on a new connection", []string{filler}, all, (*testserver.Held).Resend},
		{"the end of a large one", []string{filler}, part, (*testserver.Held).Release},
	}
)

func (s site) testRestart(t *testing.T) {
	for _, mode := range []string{"mode: set", "mode: set, ttl: 1h", "mode: hash"} {
		w := s.open(t, mode)
		for _, race := range []struct{ name, late, newer, want string }{
			{"set after set", set(1, "late"), set(1, "newer"), "newer"},
			{"set after delete", set(1, "late"), remove(1), ""},
			{"set after clear", set(1, "late"), truncate, ""},
			{"delete after set", remove(1), set(1, "newer"), "newer"},
			{"clear after set", truncate, set(1, "newer"), "newer"},
		} {
			for _, way := range ways {
				persist(t, w, set(1, "first"))
				require.Equal(t, "first", s.value(t, 1))
				held := way.hold(s.RedisHolder, row1)
				killWriting(t, w, held, append(way.before, race.late)...)
				w = s.open(t, mode)
				persist(t, w, race.newer)
				way.deliver(held, t)
				assert.Equal(t, race.want, s.value(t, 1), "%s: %s, %s", mode, race.name, way.name)
			}
		}
	}
}

func (s site) testTimeout(t *testing.T) {
	w := s.open(t, "mode: set, timeout: 200ms")
	for _, way := range ways {
		held := way.hold(s.RedisHolder, row1)
		timeOut(t, w, held, append(way.before, set(1, "late"))...)
		persist(t, w, set(1, "newer"))
		way.deliver(held, t)
		assert.Equal(t, "newer", s.value(t, 1), way.name)
	}
}

func (s site) testLostFence(t *testing.T) {
	for _, way := range ways {
		held := way.hold(s.RedisHolder, row1)
		killWriting(t, s.open(t, "mode: hash"), held, append(way.before, set(1, "late"))...)
		w := s.open(t, "mode: hash")
		persist(t, w, remove(1))
		s.flush(t)
		way.deliver(held, t)
		assert.Empty(t, s.value(t, 1), way.name)

		s.flush(t)
		require.NoError(t, write(t, w, append(way.before, set(1, "newer"))...))
		require.Equal(t, "newer", s.value(t, 1), way.name)
	}
}

func (s site) testManyWriters(t *testing.T) {
	const writers, lanes, batches = 3, 3, 30
	var writing sync.WaitGroup
	for n := range writers {
		w := s.open(t, "mode: set")
		for lane := range lanes {
			writing.Go(func() {
				for batch := range batches {
					events := []string{set(10+(n*lanes+lane)*batches+batch, "here")}
					if batch%2 == 0 {
						events = append(events, filler)
					}
					persist(t, w, events...)
				}
			})
		}
	}
	writing.Wait()
	for id := range writers * lanes * batches {
		require.Equal(t, "here", s.value(t, 10+id))
	}
}

func TestAWriteThatAProxySentTwiceLandsOnce(t *testing.T) {
	t.Parallel()
	s := startSite(t, "single")
	for _, before := range [][]string{nil, {filler}} {
		w := s.open(t, "mode: set")
		held := s.Hold(row1)
		done := writeHeld(t, w, held, append(before, set(1, "late"))...)
		held.Resume(t)
		require.NoError(t, <-done)
		persist(t, w, set(1, "newer"))
		held.Resend(t)
		require.Equal(t, "newer", s.value(t, 1))
	}
}

func TestALateOpeningRevivesNoSession(t *testing.T) {
	t.Parallel()
	s := startSite(t, "single")
	w, opening := s.open(t, "mode: set"), s.Hold("take_over")
	writeHeld(t, w, opening, set(1, "late"))
	late := s.Hold(row1)
	opening.Resume(t)
	require.Eventually(t, late.IsCaught, time.Minute, time.Millisecond)
	require.NoError(t, w.Close(t.Context()))

	s.flush(t) // the opening finds Redis just as it did the first time
	successor := s.open(t, "mode: set")
	opening.Resend(t)
	late.Resend(t)
	require.Empty(t, s.value(t, 1))
	persist(t, successor, set(1, "newer"))
	opening.Resend(t)
	require.NoError(t, write(t, successor, set(1, "newest")))
	require.Equal(t, "newest", s.value(t, 1))
}

// awaitHandover lets the time pass that a lease would take to end.
func awaitHandover() { time.Sleep(handover) }

func TestALeaderThatComesBackShutsOutTheOneBetween(t *testing.T) {
	t.Parallel()
	s := startSite(t, "single")
	a, b := s.open(t, "mode: set"), s.open(t, "mode: set")
	persist(t, b, set(1, "b"))
	persist(t, a, set(1, "a"))
	persist(t, b, set(1, "b"))
	held := s.HoldCommand(row1)
	killWriting(t, b, held, filler, set(1, "late"))
	awaitHandover()
	require.NoError(t, write(t, a, set(1, "newer")))
	held.Release(t)
	require.Equal(t, "newer", s.value(t, 1))
}

func TestAPausedLeaderDoesNotWriteWithANewSession(t *testing.T) {
	t.Parallel()
	for _, pausedAt := range []string{"take_over", row1} {
		s := startSite(t, "single")
		held := s.Hold(pausedAt)
		done := writeHeld(t, s.open(t, "mode: set, timeout: 1m"), held, set(1, "late"))
		awaitHandover()
		persist(t, s.open(t, "mode: set"), set(1, "newer"))
		held.Resume(t)
		require.ErrorContains(t, <-done, "another process may be leading")
		require.Equal(t, "newer", s.value(t, 1))
	}
}

func TestATransactionThatALateWriteAbortsIsSentAgain(t *testing.T) {
	t.Parallel()
	s := startSite(t, "single")
	late := s.Hold(row1)
	killWriting(t, s.open(t, "mode: set"), late, set(1, "late"))
	checked := s.HoldCommand(row1)
	done := writeHeld(t, s.open(t, "mode: set, timeout: 1m"), checked, filler, set(1, "newer"))
	require.Eventually(t, func() bool {
		return strings.Contains(s.server.Client.ClientList(t.Context()).Val(), "flags=x")
	}, time.Minute, time.Millisecond, "the transaction has not begun")
	late.Release(t)
	checked.Resume(t)
	require.NoError(t, <-done)
	require.Equal(t, "newer", s.value(t, 1))
}

func TestAConsumerWhosePartitionAnotherHasWrittenWaitsOnce(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "single"), t.Context()
	frozen, successor := s.open(t, "mode: set"), s.open(t, "mode: set")
	require.NoError(t, frozen.Write(ctx, append(fromPartition(0, set(1, "first")), fromPartition(1, set(3, "first"))...)))
	awaitHandover()
	require.NoError(t, successor.Write(ctx, fromPartition(0, set(1, "newer"))))

	var wait *failure.Error
	require.ErrorAs(t, frozen.Write(ctx, fromPartition(0, set(1, "late"))), &wait)
	require.Equal(t, failure.Retry, wait.Class)
	require.Equal(t, evictionNotice, wait.After)
	require.Equal(t, "newer", s.value(t, 1))

	require.NoError(t, frozen.Write(ctx, fromPartition(1, set(3, "kept"))), "its other partitions go on")
	require.NoError(t, frozen.Write(ctx, fromPartition(0, set(1, "regained"))))
	require.Equal(t, []string{"regained", "kept"}, []string{s.value(t, 1), s.value(t, 3)})
}

func TestABatchIsOneRoundTripAlsoAfterAQuietSpell(t *testing.T) {
	t.Parallel()
	s := startSite(t, "single")
	w := s.open(t, "mode: set")
	persist(t, w, set(1, "first"))
	opening := s.Hold("take_over")
	awaitHandover()
	require.NoError(t, s.server.Client.ConfigResetStat(t.Context()).Err())
	require.NoError(t, write(t, w, set(1, "small")))
	require.NoError(t, write(t, w, filler, set(1, "large")))
	require.False(t, opening.IsCaught())
	require.Contains(t, s.server.Client.Info(t.Context(), "commandstats").Val(), "cmdstat_eval:calls=2,")
}

func TestAFailoverToAnOlderFenceRevivesNoSession(t *testing.T) {
	t.Parallel()
	s, ctx := startSite(t, "single"), t.Context()
	late := s.Hold(row1)
	killWriting(t, s.open(t, "mode: set"), late, set(1, "late"))
	older := s.server.Client.Dump(ctx, defaultFenceKey).Val()
	w := s.open(t, "mode: set, timeout: 200ms")
	timeOut(t, w, s.Hold(row1), set(1, "newer"))
	require.NoError(t, s.server.Client.RestoreReplace(ctx, defaultFenceKey, 0, older).Err())
	persist(t, w, set(1, "newer"))
	late.Release(t)
	require.Equal(t, "newer", s.value(t, 1))
}

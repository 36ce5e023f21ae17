package lane

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestBatchesKeepToAStride(t *testing.T) {
	p := newPace(4096)
	var sizes []int
	for range 9 {
		p.succeeded(p.next(), time.Millisecond, 800)
		sizes = append(sizes, p.next())
	}
	require.GreaterOrEqual(t, sizes[0], 800)
	for _, size := range sizes {
		require.Zero(t, size%800)
	}
	require.Equal(t, 4000, p.next())

	p.failed(4, NoSuspect)
	p.succeeded(p.next(), time.Millisecond, 800)
	require.Equal(t, 3, p.next(), "after a failure it grows slowly again")
}

// drive sends messages as a lane does, to a sink that refuses those that are bad and
// names the first. It returns the batches that were taken, and all that were sent.
func drive(messages int, bad []int, took func(count int) time.Duration) (taken []timing, sent int) {
	p := newPace(8192)
	for at := 0; at < messages; {
		count := min(p.next(), messages-at)
		sent += count
		if len(bad) == 0 || bad[0] >= at+count {
			taken = append(taken, timing{count, took(count)})
			p.succeeded(count, taken[len(taken)-1].took, 0)
			p.passed(count)
			at += count
			continue
		}
		p.failed(count, bad[0]-at)
		if count == 1 {
			p.passed(1)
			at, bad = at+1, bad[1:]
		}
	}
	return taken, sent
}

// onTheTick answers at the next tick, which for the first batch comes at any time.
func onTheTick(random *rand.Rand, tick time.Duration) func(int) time.Duration {
	next := time.Duration(random.Int64N(int64(tick))) + 1
	return func(int) (took time.Duration) {
		took, next = next, tick+time.Duration((random.Float64()-0.5)*float64(tick)/10)
		return took
	}
}

func TestAFixedWaitSoonGetsFullBatches(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 1))
	for range 200 {
		for tick, most := range map[time.Duration]int{time.Second: 6, 2 * time.Second: 9} {
			taken, _ := drive(100_000, nil, onTheTick(random, tick))
			full := slices.IndexFunc(taken, func(s timing) bool { return s.count == 8192 })
			require.True(t, full >= 0 && full <= most, "%v", taken)
		}
	}
}

func TestARejectCostsAFixedWaitOneMoreBatch(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 2))
	second := func(int) time.Duration { return time.Second }
	clean, _ := drive(100_000, nil, second)
	for range 200 {
		late := 20_000 + random.IntN(70_000)
		taken, _ := drive(100_000, []int{late}, second)
		require.LessOrEqual(t, len(taken), len(clean)+1)

		taken, _ = drive(100_000, []int{random.IntN(30)}, second)
		require.LessOrEqual(t, len(taken), len(clean)+5, "before the wait is known")
	}

	var run []int
	for n := range 100 {
		run = append(run, 50_000+n)
	}
	taken, sent := drive(100_000, run, second)
	require.LessOrEqual(t, len(taken), len(clean)+2)
	require.Less(t, sent, 100_000+3*8192, "a run of rejects does not get a full batch each")
}

func TestASlowSinkKeepsShortBatches(t *testing.T) {
	for _, each := range []time.Duration{300 * time.Microsecond, 5 * time.Millisecond, 100 * time.Millisecond} {
		taken, _ := drive(int(1000*time.Second/each), nil, func(count int) time.Duration { return time.Duration(count) * each })
		long := slices.DeleteFunc(taken, func(s timing) bool { return s.took <= batchTime*4/3 })
		require.LessOrEqual(t, len(long), 10, "only trials are long")
		for _, trial := range long {
			require.Less(t, trial.took, 3*batchTime)
		}
	}
}

func TestAFastSinkIsNotSentFullBatchesBetweenRejects(t *testing.T) {
	var bad []int
	for n := 50_000; n < 60_000; n += 10 {
		bad = append(bad, n)
	}
	_, sent := drive(60_000, bad, func(int) time.Duration { return time.Millisecond })
	require.Less(t, sent, 100_000)
}

func TestNoLeapFollowsAFailureThatSizeMayExplain(t *testing.T) {
	p := newPace(8192)
	for p.next() < 1000 {
		p.succeeded(p.next(), time.Second, 0)
	}
	tooMany := p.next()
	p.failed(tooMany, NoSuspect)
	p.succeeded(p.next(), time.Second, 0)
	p.passed(1)
	require.Less(t, p.next(), tooMany)
}

func TestABatchThatIsNotFullOverlapsOnlyInBulkAndAfterHalfARoundTrip(t *testing.T) {
	const roundTrip = 20 * time.Millisecond
	for _, isBulk := range []bool{false, true} {
		p := newPace(100)
		p.follow(Policy{InFlight: 16, IsBulk: isBulk})
		_, mayOverlap := p.spacing(0)
		require.False(t, mayOverlap, "no round trip is known")

		p.succeeded(1, roundTrip, 0)
		spacing, mayOverlap := p.spacing(0)
		require.Equal(t, isBulk, mayOverlap)
		require.Equal(t, roundTrip/2, spacing)
		spacing, _ = p.spacing(time.Second)
		require.Equal(t, time.Second/2, spacing, "a sink that has stalled gets ever fewer")
	}
}

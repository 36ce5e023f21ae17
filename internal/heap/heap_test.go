package heap

import (
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestItFollowsTheHeapAndYieldsToTheProgram(t *testing.T) {
	debug.SetGCPercent(defaults.percent)
	debug.SetMemoryLimit(defaults.limit)
	comesTo := func(isReached func(settings) bool) {
		t.Helper()
		require.Eventually(t, func() bool {
			runtime.GC()
			return isReached(current())
		}, time.Minute, time.Millisecond)
	}
	isTuned := func(s settings) bool { return s.percent > 100 && s.limit == usualBytes }
	adjust(defaults)
	comesTo(isTuned)

	large := make([]byte, largeBytes)
	comesTo(func(s settings) bool { return s == defaults })
	runtime.KeepAlive(large)
	comesTo(isTuned)

	comesTo(func(s settings) bool {
		debug.SetGCPercent(70) // again, should it have met an adjustment halfway
		return s == settings{70, defaults.limit}
	})
}

package ops_test

import (
	"net/http"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const inRedis = "checkpoint: {cache: positions}"

func TestAStandbyTakesOver(t *testing.T) {
	t.Parallel()
	db, cache, sink := sharedShop(t), testserver.StartRedis(t), startSink(t)
	rest := sink.output() + redisCache(cache.Addr, "")
	p := testbinary.New(t, "%s", db.input(inRedis)+rest)
	first := run(t, p).awaitState("running")

	// Any use of this source would fail, and show as an error.
	source := testserver.StartProxy(t, "")
	second := run(t, testbinary.New(t, "%s", db.inputAt(testserver.ReaderDSN(source.Addr), inRedis)+rest)).awaitState("standby")
	db.insert(1)
	first.Await("the first row", sink.has(1))
	require.Equal(t, "ok\n", second.get("/isready"))
	require.Equal(t, []float64{1, 0}, []float64{first.metric("sluice_leader"), second.metric("sluice_leader")})
	p.Command("checkpoint", "set", testbinary.ConfigFile, "latest").FailsWith("in use by a running pipeline")
	p.Command("checkpoint", "show", testbinary.ConfigFile).Succeeds()
	require.False(t, second.status("last_error").Exists())
	source.Redirect(db.Addr)

	first.Kill()
	killed := time.Now()
	db.insert(2)
	second.Await("the row written with no leader", sink.has(2))
	afterKill := time.Since(killed)
	require.Less(t, afterKill, 15*time.Second)

	third := run(t, p).awaitState("standby")
	stopped := time.Now()
	second.Stop()
	db.insert(3)
	third.Await("the row after a clean stop", sink.has(3))
	afterStop := time.Since(stopped)
	t.Logf("delivering again %v after kill -9, %v after SIGTERM", afterKill, afterStop)
	// A loaded machine can show only that the lease was not left to run out.
	require.Less(t, afterStop, 8*time.Second)
	if os.Getenv("SLUICE_LONG") != "" {
		require.Less(t, afterStop, 2*time.Second)
	}
}

func TestAPausedLeaderStepsDownAndCanLeadAgain(t *testing.T) {
	t.Parallel()
	db, cache, oldSink, newSink := sharedShop(t), testserver.StartRedis(t), startSink(t), startSink(t)
	start := func(to *sink) node {
		return run(t, testbinary.New(t, "%s", db.input(inRedis)+to.output()+redisCache(cache.Addr, "lease: 4s")))
	}
	old := start(oldSink).awaitState("running")
	successor := start(newSink).awaitState("standby")

	old.Signal(syscall.SIGSTOP)
	successor.awaitState("running")
	db.insert(1) // it waits in the paused leader's socket
	successor.Await("the row", newSink.has(1))
	old.Signal(syscall.SIGCONT)
	old.awaitState("standby").AwaitLog("No longer leading")
	require.Empty(t, oldSink.value(1))

	successor.Stop()
	db.insert(2)
	old.Await("the next row", oldSink.has(2))
	require.Empty(t, oldSink.value(1), "the paused leader kept its old position")
}

func TestNothingIsSkippedWhenRedisComesBackEmpty(t *testing.T) {
	t.Parallel()
	db, cache, sink := sharedShop(t), testserver.StartRedis(t, "appendonly no"), startSink(t)
	p := testbinary.New(t, "%s", db.input(inRedis+", stall_timeout: 1s")+sink.output()+redisCache(cache.Addr, "lease: 4s"))
	leader := run(t, p).awaitState("running")
	standby := run(t, p).awaitState("standby")

	cache.Kill()
	leader.AwaitLog("No longer leading")
	db.insert(1)
	standby.awaitRoute("/isready", http.StatusServiceUnavailable, cache.Addr)
	leader.awaitRoute("/isready", http.StatusServiceUnavailable, cache.Addr)
	require.Empty(t, sink.value(1), "delivered with no lease")

	leader.Kill()
	cache.Start(t)
	standby.Await("the row written while Redis was down", sink.has(1))
	standby.AwaitLog("put back from memory")
	standby.awaitRoute("/isready", http.StatusOK, "ok")
}

func TestNoProcessIsReadyBeforeAPositionIsStored(t *testing.T) {
	t.Parallel()
	db, cache, sink := sharedShop(t), testserver.StartRedis(t), startSink(t)
	p := testbinary.New(t, "%s", db.input(inRedis)+sink.output()+redisCache(cache.Addr, ""))
	first, second := run(t, p), run(t, p)
	first.Await("a ready process", func() bool {
		one, _ := first.ask(http.MethodGet, "/isready", "")
		other, _ := second.ask(http.MethodGet, "/isready", "")
		return one == http.StatusOK || other == http.StatusOK
	})
	db.insert(1)
	require.NotContains(t, p.Command("checkpoint", "show", testbinary.ConfigFile).Succeeds().Stdout(), "nothing stored")
	first.Await("the row", sink.has(1))
}

func TestAnotherPipelineDoesNotPassForAStandby(t *testing.T) {
	t.Parallel()
	db, cache := sharedShop(t), testserver.StartRedis(t)
	rest := redisCache(cache.Addr, "lease: 2s")
	run(t, testbinary.New(t, "%s", db.input(inRedis)+startSink(t).output()+rest)).awaitState("running")
	testbinary.New(t, "%s", db.input(inRedis)+"output: {stdout: {}}"+rest).Start().FailsWith("belongs to another pipeline", "checkpoint.key")
}

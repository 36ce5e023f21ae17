package canal_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestStandbyExampleTakesOverAfterACleanStop(t *testing.T) {
	t.Parallel()
	server, redis, log := testcanal.Start(t), testserver.StartRedis(t), testcanal.NewLog()
	start := func() *testbinary.Process {
		return example(t, "canal_server_standby.yaml", "CANAL_ADDRESSES="+server.Addr, "REDIS_URL="+redis.URL())
	}
	leader := start().AwaitReady()
	standby := start()
	standby.AwaitLog("Standing by")
	appendCounts(server, log, 0, 50)
	leader.Await("acks", server.AllAcked)
	require.Equal(t, 1, server.Connections(), "a standby does not touch the source")

	leader.Stop()
	appendCounts(server, log, 50, 100)
	standby.Await("acks", server.AllAcked)
	require.Equal(t, counts(100), pick(append(leader.Lines(), standby.Stop().Lines()...), "after.n"))
}

func TestStandbySurvivesAPausedAndAKilledLeader(t *testing.T) {
	t.Parallel()
	server, redis, log, out := testcanal.Start(t), testserver.StartRedis(t), testcanal.NewLog(), startSink(t)
	start := func() *testbinary.Process {
		return reader(t, server.Addr, "batch_size: 1, checkpoint: {cache: leases}",
			fmt.Sprintf("%s\ncache_resources: [{label: leases, redis_checkpoint: {url: %q, lease: 2s}}]", out.output, redis.URL())).Start()
	}
	first := start().AwaitReady()
	second := start()
	second.AwaitLog("Standing by")
	appendCounts(server, log, 0, 200)
	first.Await("acks", server.AllAcked)

	first.Signal(syscall.SIGSTOP)
	second.AwaitLog("Reading destination")
	appendCounts(server, log, 200, 400)
	second.Await("acks", server.AllAcked)
	first.Signal(syscall.SIGCONT)
	first.Await("a step down", func() bool {
		_, after, _ := strings.Cut(first.Log(), "No longer leading")
		return strings.Contains(after, "Standing by")
	})

	appendCounts(server, log, 400, 800)
	second.Await("progress", func() bool { return out.count() > 420 })
	second.Kill()
	first.Await("acks", server.AllAcked)
	first.Stop()
	out.requireComplete(t, 800)
}

func TestACacheWithoutLeasesIsRefused(t *testing.T) {
	t.Parallel()
	server := testcanal.Start(t)
	reader(t, server.Addr, "checkpoint: {cache: files}", "cache_resources: [{label: files, file: {directory: .}}]").Start().FailsWith("redis_checkpoint")
	reader(t, server.Addr, "checkpoint: {key: a}", "").Start().FailsWith("key needs cache")
	require.Zero(t, server.Connections())
}

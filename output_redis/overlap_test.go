package redis

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/testkit/testfeed"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	testfeed.Install()
	m.Run()
}

// feed sends a history in batches that are too large for a script, unless input says otherwise.
func feed(t *testing.T, history testfeed.History, input, url, settings string) *testfeed.Feed {
	if !strings.Contains(input, "max_batch_count") {
		input = "max_batch_count: 200, " + input
	}
	return testfeed.Start(t, history, input, fmt.Sprintf("output: {redis_writer: {url: %q, key: 't:${! @key }', %s}}", url, settings))
}

// rowsIn makes the rows of a history from strings or hashes.
func rowsIn(t *testing.T, masters ...*testserver.Redis) map[string]string {
	rows, ctx := map[string]string{}, t.Context()
	for _, master := range masters {
		keys, reads := master.Client.Keys(ctx, "t:*").Val(), master.Client.Pipeline()
		texts, hashes := make([]*redis.StringCmd, len(keys)), make([]*redis.MapStringStringCmd, len(keys))
		for i, key := range keys {
			texts[i], hashes[i] = reads.Get(ctx, key), reads.HGetAll(ctx, key)
		}
		_, _ = reads.Exec(ctx) // one of each two fails
		for i, key := range keys {
			row := texts[i].Val()
			if hash := hashes[i].Val(); len(hash) > 0 {
				row = fmt.Sprintf(`{"n":%s,"text":%q}`, hash["n"], hash["text"])
			}
			rows[strings.TrimPrefix(key, "t:")] = row
		}
	}
	return rows
}

const nearby = 4 * time.Millisecond

func TestACopyEndsEqualWhateverBefallsItsBatches(t *testing.T) {
	t.Parallel()
	for seed, c := range []struct{ input, settings string }{
		{"lanes: 1", "mode: set"},
		{"lanes: 1, max_batch_count: 30", "mode: hash"},
		{"lanes: 8", "mode: hash, ttl: 1h"},
		{"lanes: 32", "mode: set, ttl: 1h"},
		{"lanes: 8", "mode: set, kind: sentinel, master_name: main"},
	} {
		t.Run(c.input+", "+c.settings, func(t *testing.T) {
			t.Parallel()
			server, ctx := testserver.StartRedis(t, "appendonly no"), t.Context()
			proxy := testserver.StartProxy(t, testserver.StartDistantProxy(t, server.Addr, nearby))
			url := "redis://" + proxy.Addr + "?conn_max_lifetime=50ms"
			if strings.Contains(c.settings, "sentinel") {
				url = testserver.StartSentinelOf(t, "main", proxy.Addr).URL()
			}
			history, random := testfeed.NewHistory(uint64(seed), 20_000), rand.New(rand.NewPCG(uint64(seed), 1))
			history[3000] = testfeed.Change{}
			run := feed(t, history, c.input, url, "on_truncate: clear, "+c.settings)
			run.Disturb(t, 12, func() {
				switch random.IntN(4) {
				case 0:
					proxy.Cut()
				case 1: // the batches that come meanwhile fail, and those behind them land
					do(t, server, "config set min-replicas-to-write 1")
					do(t, server, "config set min-replicas-to-write 0")
				default:
					server.Client.Del(ctx, defaultFenceKey)
				}
			})
			run.Finish(t)
			history.RequireCopy(t, rowsIn(t, server))
		})
	}
}

func TestLanesAndNewConnectionsCostNoRetry(t *testing.T) {
	t.Parallel()
	server, history := testserver.StartRedis(t, "appendonly no"), testfeed.NewHistory(7, 20_000)
	url := "redis://" + testserver.StartDistantProxy(t, server.Addr, nearby) + "?conn_max_lifetime=30ms"
	for _, input := range []string{"lanes: 1", "lanes: 8", "lanes: 32"} {
		for _, settings := range []string{"mode: set", "mode: set, fence_key: ''"} {
			do(t, server, "flushall")
			require.Zero(t, feed(t, history, input, url, settings).Finish(t).Retries)
			history.RequireCopy(t, rowsIn(t, server))
		}
	}
}

// holdMidway holds the wire from a change in the middle of a history on, with full batches queued behind it.
func (s site) holdMidway(t *testing.T, history testfeed.History, input, settings string) (*testfeed.Feed, *testserver.Held) {
	const midway = 6000
	history[midway].Row = `{"n":-1,"text":"midway"}`
	held := s.HoldCommand("midway")
	run := feed(t, history, input, s.url, s.settings+", "+settings)
	run.Await(t, func(lane.Stats) bool { return held.IsCaught() && strings.Count(held.Text(t), "\r\nwatch\r\n") >= 3 })
	return run, held
}

func TestBatchesBehindAnAbortedOneAreWrittenAgainAfterIt(t *testing.T) {
	t.Parallel()
	for _, input := range []string{"lanes: 1", "lanes: 8"} {
		s, history := startSite(t, "single"), testfeed.NewHistory(1, 20_000)
		run, held := s.holdMidway(t, history, input, "mode: hash, timeout: 1m")
		require.Eventually(t, func() bool { return strings.Contains(s.server.Client.ClientList(t.Context()).Val(), "flags=x") }, time.Minute, time.Millisecond)
		do(t, s.server, "config resetstat")
		s.server.Client.Set(t.Context(), server{fenceKey: defaultFenceKey}.tripwire(stream{name: "t:${! @key }"}), "", 0)
		held.Resume(t)
		require.Zero(t, run.Finish(t).Retries)
		history.RequireCopy(t, rowsIn(t, s.server))
		require.Less(t, callsOf(t, s.server, "hset"), len(history), "the repair never ends")
	}
}

func callsOf(t *testing.T, server *testserver.Redis, command string) (calls int) {
	_, _ = fmt.Sscanf(server.Client.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_"+command), "calls=%d", &calls)
	return calls
}

func TestAbandonedBatchesThatArriveLateChangeNothing(t *testing.T) {
	t.Parallel()
	for _, input := range []string{"lanes: 1", "lanes: 8"} {
		s, history := startSite(t, "single"), testfeed.NewHistory(2, 20_000)
		run, held := s.holdMidway(t, history, input, "mode: set, timeout: 1s")
		require.Positive(t, run.Finish(t).Retries)
		held.Release(t)
		history.RequireCopy(t, rowsIn(t, s.server))
	}
}

func TestARejectAmongBatchesInFlightCostsOnlyItself(t *testing.T) {
	t.Parallel()
	const bad = `{"n":"bad"}`
	server, history := testserver.StartRedis(t), testfeed.NewHistory(3, 12_000)
	history[5000].Row, history[9000].Row = bad, bad
	url := "redis://" + testserver.StartDistantProxy(t, server.Addr, nearby)
	const settings = `mode: hash, value: 'root = this.assign({"n": this.n + 0})'`
	for _, input := range []string{"lanes: 1", "lanes: 8"} {
		do(t, server, "flushall")
		require.EqualValues(t, 2, feed(t, history, "on_reject: skip, "+input, url, settings).Finish(t).Rejects)
		history.Without(bad).RequireCopy(t, rowsIn(t, server))
	}
}

func TestNothingBehindAStopIsWritten(t *testing.T) {
	t.Parallel()
	server, history := testserver.StartRedis(t), testfeed.NewHistory(4, 12_000)
	history[8050] = testfeed.Change{}
	run := feed(t, history, "", "redis://"+testserver.StartDistantProxy(t, server.Addr, nearby), "mode: set")
	require.EqualValues(t, 8050, run.Wait(t).Delivered)
	require.ErrorContains(t, run.Stop(), "on_truncate")
	history[:8050].RequireCopy(t, rowsIn(t, server))
}

func TestThePiecesOfABatchKeepTheirOrder(t *testing.T) {
	t.Parallel()
	server, history := testserver.StartRedis(t), testfeed.NewHistory(5, 8000)
	testfeed.Start(t, history, "max_batch_count: 200", fmt.Sprintf("pipeline: {processors: [{split: {size: 70}}]}\n"+
		"output: {redis_writer: {url: 'redis://%s', key: 't:${! @key }', mode: set}}", testserver.StartDistantProxy(t, server.Addr, nearby))).Finish(t)
	history.RequireCopy(t, rowsIn(t, server))
}

func TestAClustersCopyEndsEqualWhileSlotsMove(t *testing.T) {
	t.Parallel()
	masters := testserver.StartRedisCluster(t)
	for _, master := range masters {
		testserver.AnnounceRedisNode(t, masters, master, testserver.StartDistantProxy(t, master.Addr, nearby))
	}
	for seed, c := range []struct{ input, settings string }{
		{"lanes: 1", "mode: set"}, {"lanes: 8", "mode: hash"}, {"lanes: 1", "mode: set, fence_key: ''"}, {"lanes: 8", "mode: hash, fence_key: ''"},
	} {
		// All rows have one slot. It is half moved for most of the run.
		history, tag := testfeed.NewHistory(uint64(seed), 8000), fmt.Sprintf("{rows%d}", seed)
		at := int(masters[0].Client.ClusterKeySlot(t.Context(), tag).Val() * 3 / 16384)
		site{masters: masters}.flush(t)
		moveKeys, finish := moveSlot(t, tag, masters, masters[at], masters[(at+1)%3])
		run := testfeed.Start(t, history, "max_batch_count: 100, "+c.input,
			fmt.Sprintf("output: {redis_writer: {url: %q, kind: cluster, key: 't:${! @key }%s', %s}}", masters[0].URL(), tag, c.settings))
		steps := []func(){moveKeys, moveKeys, finish}
		run.Disturb(t, len(steps), func() {
			steps[0]()
			steps = steps[1:]
		})
		run.Finish(t)
		rows := map[string]string{}
		for id, row := range rowsIn(t, masters...) {
			rows[strings.TrimSuffix(id, tag)] = row
		}
		history.RequireCopy(t, rows)
	}
}

func TestInvalidationLeavesNoKeyOfAHistory(t *testing.T) {
	t.Parallel()
	s, history := startSite(t, "cluster"), testfeed.NewHistory(6, 8000)
	feed(t, history, "lanes: 8", s.url, "kind: cluster, mode: set").Finish(t)
	history.RequireCopy(t, rowsIn(t, s.masters...))
	feed(t, history, "lanes: 8", s.url, "kind: cluster").Finish(t)
	require.Empty(t, rowsIn(t, s.masters...))
}

func TestTheWireLeavesAMasterThatTheSentinelsHaveReplaced(t *testing.T) {
	t.Parallel()
	sentinel, master, replica := testserver.StartRedisSentinel(t, "main")
	// The sentinel cannot demote it, or end its connections.
	do(t, master, "acl setuser default -client -slaveof -replicaof")
	w := openAt(t, sentinel.URL(), "mode: set, kind: sentinel, master_name: main")
	persist(t, w, set(1, "old"))
	do(t, sentinel, "sentinel failover main")
	require.Eventually(t, func() bool {
		return slices.Contains(strings.Fields(replica.Client.Info(t.Context(), "replication").Val()), "role:master")
	}, time.Minute, 10*time.Millisecond)
	require.Eventually(t, func() bool {
		return write(t, w, set(1, "new")) == nil && site{reader: replica.Client}.value(t, 1) == "new"
	}, time.Minute, 10*time.Millisecond)
}

func TestAConnectionThatWasClosedWhileIdleCostsNoFailure(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	w := openAt(t, server.URL()+"/3", "mode: set")
	require.NoError(t, write(t, w, set(1, "a")))
	do(t, server, "client kill type normal")
	time.Sleep(handover / 2)
	require.NoError(t, write(t, w, set(1, "b")))
	require.Contains(t, server.Client.Info(t.Context(), "keyspace").Val(), "db3:keys=2")
	require.ErrorContains(t, write(t, openAt(t, server.URL()+"/99", ""), set(1, "a")), "correct the database number")
}

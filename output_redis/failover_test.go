package redis

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// paths has each form in which a batch is sent.
var paths = []struct {
	settings string
	before   []string
}{
	{"mode: invalidate", nil},
	{"mode: set", nil}, {"mode: set", []string{filler}}, {"mode: set, fence_key: ''", nil}, {"mode: set, ttl: 1h, fence_key: ''", nil},
	{"mode: hash", nil}, {"mode: hash", []string{filler}}, {"mode: hash, fence_key: ''", nil},
}

func TestEveryPathFollowsAnAddressThatMoves(t *testing.T) {
	t.Parallel()
	for _, demotion := range testserver.Demotions {
		t.Run(string(demotion), func(t *testing.T) {
			t.Parallel()
			pair := testserver.StartRedisPair(t)
			writers := make([]*writer, len(paths))
			for n, path := range paths {
				writers[n] = openAt(t, pair.URL(), path.settings)
				persist(t, writers[n], append(path.before, set(1, "old"))...)
			}
			pair.FailOver(t, demotion)
			for n, path := range paths {
				pair.New.Client.Set(t.Context(), "t:1", `{"v":"stale"}`, 0)
				events, want := append(path.before, set(1, "new")), "new"
				if writers[n].mode == modeInvalidate {
					want = ""
				}
				err := write(t, writers[n], events...)
				require.Error(t, err, path.settings)
				require.Equal(t, failure.Retry, failure.ClassOf(err), path.settings)
				require.Eventually(t, func() bool { return write(t, writers[n], events...) == nil }, 30*time.Second, time.Millisecond, path.settings)
				require.Equal(t, want, site{reader: pair.New.Client}.value(t, 1), path.settings)
			}
		})
	}
}

func TestClearFindsTheKeysThatAFormerMasterLacks(t *testing.T) {
	t.Parallel()
	pair := testserver.StartRedisPair(t)
	w := openAt(t, pair.URL(), "on_truncate: clear")
	require.NoError(t, write(t, w, truncate))
	pair.FailOver(t, testserver.NoReplicas)
	pair.New.Client.Set(t.Context(), "t:1", "stale", 0)
	persist(t, w, truncate)
	require.Zero(t, pair.New.Client.DBSize(t.Context()).Val())
}

func TestAFormerMasterThatStillTakesWritesIsLeftInTime(t *testing.T) {
	t.Parallel()
	pair := testserver.StartRedisPair(t)
	w := openAt(t, pair.URL()+"?conn_max_lifetime=100ms", "mode: set")
	persist(t, w, set(1, "old"))
	pair.MoveAddress()
	require.Eventually(t, func() bool {
		return write(t, w, set(1, "new")) == nil && pair.New.Client.Exists(t.Context(), "t:1").Val() == 1
	}, time.Minute, time.Millisecond)
	require.Equal(t, time.Minute, openAt(t, pair.URL(), "").client.Redis().(*redis.Client).Options().ConnMaxLifetime)
}

func TestEveryPathFollowsAClustersFailover(t *testing.T) {
	t.Parallel()
	masters, ctx := testserver.StartRedisCluster(t), t.Context()
	old := masters[masters[0].Client.ClusterKeySlot(ctx, "t:1").Val()*3/16384]
	writers := make([]*writer, len(paths))
	for n, path := range paths {
		writers[n] = open(t, old, "kind: cluster, "+path.settings)
		persist(t, writers[n], set(1, "old"))
	}
	successor := testserver.ReplaceRedisMaster(t, old)
	for n, path := range paths {
		successor.Client.Set(ctx, "t:1", `{"v":"stale"}`, 0)
		persist(t, writers[n], set(1, "new"))
		require.Equal(t, writers[n].mode != modeInvalidate, site{reader: successor.Client}.value(t, 1) == "new", path.settings)
		require.NotEqual(t, "stale", site{reader: successor.Client}.value(t, 1), path.settings)
	}
}

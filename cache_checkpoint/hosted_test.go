package cachecheckpoint

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestALeaderFollowsAnAddressThatMoves(t *testing.T) {
	t.Parallel()
	for _, demotion := range testserver.Demotions {
		t.Run(string(demotion), func(t *testing.T) {
			t.Parallel()
			pair, ctx := testserver.StartRedisPair(t), t.Context()
			address := strings.TrimPrefix(pair.URL(), "redis://")
			plain := arbiterAt(t, address, "")
			require.NoError(t, plain.Set(ctx, "key", []byte("old"), nil))
			lease := seize(t, arbiterAt(t, address, longLease).Candidate(leasedKey), checkpoint.Position, "1", "schema", "a")

			pair.FailOver(t, demotion)
			require.Eventually(t, func() bool {
				return lease.Put(ctx, checkpoint.Position, []byte("2")) == nil && plain.Set(ctx, "key", []byte("new"), nil) == nil
			}, 30*time.Second, time.Millisecond)
			require.Equal(t, []any{"2", "new"}, pair.New.Client.MGet(ctx, leasedKey, "key").Val())
			requireEntry(t, arbiterAt(t, pair.New.Addr, "").View(leasedKey), "schema", "a")
		})
	}
}

func TestACheckpointIsKeptThroughAliyunsProxy(t *testing.T) {
	t.Parallel()
	proxy := testserver.RedisProxy{Shards: []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t)}, ChecksScripts: true}
	c := openCache(t, "url: %s\n%s", proxy.Start(t), longLease)
	require.Empty(t, c.Check(t.Context()))
	requireCacheContract(t, c)
	require.NoError(t, seize(t, c.Candidate(leasedKey), checkpoint.Position, "1", "schema", "a").Close())
	successor := seize(t, c.Candidate(leasedKey))
	requireEntry(t, successor, checkpoint.Position, "1")
	requireEntry(t, successor, "schema", "a")
}

func TestAProxyWithNoINFOGetsAWarning(t *testing.T) {
	t.Parallel()
	proxy := testserver.RedisProxy{Shards: []*testserver.Redis{testserver.StartRedis(t)}, Refuses: map[string]string{"info": "ERR unsupported command 'info'"}}
	c := openCache(t, "url: %s", proxy.Start(t))
	findings := c.Check(t.Context())
	require.Len(t, findings, 1)
	require.ErrorContains(t, findings[0].Err, "does not tell its maxmemory-policy")
	requireCacheContract(t, c)
}

func TestAKeyOfAnotherTypeStops(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	server.Client.LPush(t.Context(), leasedKey, "x")
	_, err := arbiterAt(t, server.Addr, "").Candidate(leasedKey).Seize(t.Context())
	require.ErrorContains(t, err, "something else uses that key")
	require.Equal(t, failure.Stop, failure.ClassOf(err))
}

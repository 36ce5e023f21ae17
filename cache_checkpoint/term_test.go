package cachecheckpoint

import (
	"context"
	"fmt"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	leasedKey = "shop"
	// longLease is never renewed in the background while a test runs.
	longLease = "lease: 1h"
)

func arbiterAt(t *testing.T, address, settings string) *cache {
	t.Helper()
	conf, err := spec().ParseYAML(fmt.Sprintf("url: redis://%s\n%s", address, settings), nil)
	require.NoError(t, err)
	built, err := newCache(conf, service.MockResources())
	require.NoError(t, err)
	t.Cleanup(func() { _ = built.Close(context.Background()) })
	return built.(*cache)
}

func seize(t *testing.T, candidate checkpoint.Candidate, entries ...string) *term {
	t.Helper()
	lease, err := candidate.Seize(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { _ = lease.Close() })
	for i := 0; i < len(entries); i += 2 {
		require.NoError(t, lease.Put(t.Context(), entries[i], []byte(entries[i+1])))
	}
	return lease.(*term)
}

func await(ctx context.Context, candidate standby.Candidate, notify func(error)) (*term, error) {
	won, err := standby.Await(ctx, candidate, func(_ context.Context, cause error) error {
		notify(cause)
		return nil
	})
	lease, _ := won.(*term)
	return lease, err
}

func requireEntry(t *testing.T, store checkpoint.Store, entry, want string) {
	t.Helper()
	got, err := store.Get(t.Context(), entry)
	require.NoError(t, err)
	require.Equal(t, want, string(got))
}

func TestALeaseHasOneHolderAndIsHandedOver(t *testing.T) {
	t.Parallel()
	for kind, start := range map[string]func(testing.TB) *testserver.Redis{
		"single":  func(tb testing.TB) *testserver.Redis { return testserver.StartRedis(tb) },
		"cluster": func(tb testing.TB) *testserver.Redis { return testserver.StartRedisCluster(tb)[0] },
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			arbiter := arbiterAt(t, start(t).Addr, longLease+"\nkind: "+kind)
			first := seize(t, arbiter.Candidate(leasedKey), checkpoint.Position, "1", "schema", "a")
			rival := arbiter.Candidate(leasedKey)
			_, err := rival.Seize(t.Context())
			require.ErrorIs(t, err, standby.ErrInUse)

			view := arbiter.View(leasedKey)
			require.Error(t, view.Put(t.Context(), checkpoint.Position, []byte("9")))
			require.NoError(t, view.Put(t.Context(), "request", []byte("please")))
			requireEntry(t, first, "request", "please")
			require.NoError(t, first.Delete(t.Context(), "request"))
			absent, err := view.Get(t.Context(), "request")
			require.NoError(t, err)
			require.Nil(t, absent)

			require.NoError(t, first.Close())
			second, err := await(t.Context(), rival, func(err error) { t.Fatalf("waited: %v", err) })
			require.NoError(t, err)
			defer second.Close()
			require.Greater(t, second.Token(), first.Token())
			require.ErrorIs(t, first.Put(t.Context(), checkpoint.Position, []byte("2")), standby.ErrLeaseLost)
			requireEntry(t, second, checkpoint.Position, "1")
			requireEntry(t, second, "schema", "a")
		})
	}
}

func TestRedisFencesALeaderThatTrustsItsClock(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	arbiter := arbiterAt(t, server.Addr, longLease)
	for _, successorLeft := range []bool{false, true} {
		old := seize(t, arbiter.Candidate(leasedKey), checkpoint.Position, "1")
		require.NoError(t, server.Client.Del(t.Context(), "{shop}.lease").Err())
		successor := seize(t, arbiter.Candidate(leasedKey), checkpoint.Position, "5")
		if successorLeft {
			require.NoError(t, successor.Close())
		}
		require.NoError(t, old.Lease().Err())
		require.ErrorIs(t, old.Put(t.Context(), checkpoint.Position, []byte("2")), standby.ErrLeaseLost)
		require.Error(t, old.Lease().Context().Err())
		requireEntry(t, arbiter.View(leasedKey), checkpoint.Position, "5")
		require.NoError(t, successor.Close())
	}
}

func TestALeaderThatCannotRenewStopsBeforeItsLeaseEnds(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, server.Addr)
	lease := seize(t, arbiterAt(t, proxy.Addr, "lease: 3s").Candidate(leasedKey))
	proxy.Redirect("")
	next, err := await(t.Context(), arbiterAt(t, server.Addr, "lease: 3s").Candidate(leasedKey), func(error) {})
	require.NoError(t, err)
	defer next.Close()
	require.ErrorContains(t, lease.Lease().Err(), "could not be renewed")
}

func TestALeaderPutsBackWhatRedisLost(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	arbiter := arbiterAt(t, server.Addr, longLease)
	lease := seize(t, arbiter.Candidate(leasedKey), "schema", "a", checkpoint.Position, "1")
	for name, commands := range map[string][][]any{
		"everything":      {{"flushall"}},
		"the position":    {{"del", "shop"}},
		"the last writes": {{"set", "shop", "0"}, {"hset", "{shop}.entries", "schema", "old"}, {"hset", "{shop}.state", "revision", 1, "stamp", "old"}},
	} {
		require.NoError(t, lease.Put(t.Context(), "schema", []byte(name)))
		for _, command := range commands {
			require.NoError(t, server.Client.Do(t.Context(), command...).Err())
		}
		requireEntry(t, lease, checkpoint.Position, "1")
		requireEntry(t, arbiter.View(leasedKey), checkpoint.Position, "1")
		requireEntry(t, arbiter.View(leasedKey), "schema", name)
		_, err := arbiter.Candidate(leasedKey).Seize(t.Context())
		require.ErrorIs(t, err, standby.ErrInUse, name)
	}
}

func TestAStandbyOutlivesTheLeaderAndRedisData(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	proxy := testserver.StartProxy(t, server.Addr)
	old := seize(t, arbiterAt(t, proxy.Addr, "lease: 3s").Candidate(leasedKey), "schema", "a", checkpoint.Position, "1")
	emptied := false
	lease, err := await(t.Context(), arbiterAt(t, server.Addr, "lease: 3s").Candidate(leasedKey), func(error) {
		if !emptied {
			proxy.Redirect("")
			emptied = server.Client.FlushAll(t.Context()).Err() == nil
		}
	})
	require.NoError(t, err)
	defer lease.Close()
	require.Error(t, old.Lease().Err(), "two leaders at once")
	require.Greater(t, lease.Token(), old.Token())
	requireEntry(t, arbiterAt(t, server.Addr, "").View(leasedKey), checkpoint.Position, "1")
	requireEntry(t, lease, "schema", "a")
}

func TestAFreshStartAfterALossIsNotSilent(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	arbiter := arbiterAt(t, server.Addr, longLease)
	witness := arbiter.Candidate(leasedKey)
	require.NoError(t, seize(t, witness, checkpoint.Position, "binlog.000007").Close())
	require.NoError(t, server.Client.FlushAll(t.Context()).Err())

	ctx, cancel := context.WithCancel(t.Context())
	_, err := await(ctx, arbiter.Candidate(leasedKey), func(error) { cancel() })
	require.ErrorIs(t, err, context.Canceled, "a newcomer must give a forgotten leader time")

	seize(t, arbiter.Candidate(leasedKey), checkpoint.Position, "binlog.000009")
	_, err = await(t.Context(), witness, func(error) {})
	require.Equal(t, failure.Stop, failure.ClassOf(err))
	require.ErrorContains(t, err, "binlog.000007")
}

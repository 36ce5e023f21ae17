package checkpoint

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"
)

func TestUpdateOutlastsTheLockOfAKilledProcess(t *testing.T) {
	cache, err := OpenCache(t.Context(), service.MockResources(service.MockResourcesOptAddCache("c")), "c", "key")
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		require.NoError(t, cache.lock(t.Context(), "requests.lock"))
		started := time.Now()
		require.NoError(t, Update(t.Context(), cache, "requests", "test", func(*state) state { return state{7} }))
		require.Greater(t, time.Since(started), staleLock)
	})
	got, err := Load[state](t.Context(), cache, "requests", "test")
	require.NoError(t, err)
	require.Equal(t, &state{7}, got)
}

package redisclient

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestAKeyHasTheSlotThatRedisGivesIt(t *testing.T) {
	server, random := testserver.StartRedis(t, "cluster-enabled yes", "cluster-port "+strconv.Itoa(testserver.FreePort(t))), rand.New(rand.NewPCG(1, 2))
	for range 500 {
		key := make([]byte, random.IntN(9))
		for i := range key {
			key[i] = "{}ab\xff"[random.IntN(5)]
		}
		want, err := server.Client.ClusterKeySlot(t.Context(), string(key)).Result()
		require.NoError(t, err)
		require.EqualValues(t, want, slotOf(string(key)), "%q", key)
	}
}

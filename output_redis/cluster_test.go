package redis

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestOnACluster(t *testing.T) {
	t.Parallel()
	s := startSite(t, "cluster")
	t.Run("each master has one fence, whose name never changes", s.testFenceNames)
	t.Run("a hash may have more fields than Lua unpacks", s.testWideHash)
	t.Run("writes follow a slot that moves", s.testMovingSlot)
	t.Run("a late write loses after its master gains another fence", s.testGainedFence)
}

func (s site) testFenceNames(t *testing.T) {
	persist(t, s.open(t, "mode: set"), truncate)
	for i, want := range []string{"sluice:fence:{3}", "sluice:fence:{1}", "sluice:fence:{0}"} {
		require.Equal(t, []string{want}, s.masters[i].Client.Keys(t.Context(), "*").Val())
	}
}

// awaitEpochs waits until the nodes have heard of the last move. One that has not
// would claim the next slot under an old epoch, and the cluster would never agree.
func awaitEpochs(t *testing.T, cluster []*testserver.Redis) {
	const id, epoch = 0, 6
	require.Eventually(t, func() bool {
		known := map[string]bool{}
		for _, node := range cluster {
			for line := range strings.Lines(node.Client.ClusterNodes(t.Context()).Val()) {
				fields := strings.Fields(line)
				known[fields[id]+" "+fields[epoch]] = true
			}
		}
		return len(known) == len(cluster)
	}, time.Minute, 20*time.Millisecond)
}

// moveSlot starts to move a key's slot, and returns the two steps that remain.
func moveSlot(t *testing.T, key string, cluster []*testserver.Redis, from, to *testserver.Redis) (moveKeys, finish func()) {
	ctx := t.Context()
	slot, fromID, toID := from.Client.ClusterKeySlot(ctx, key).Val(), from.Client.ClusterMyID(ctx).Val(), to.Client.ClusterMyID(ctx).Val()
	awaitEpochs(t, cluster)
	require.NoError(t, to.Client.Do(ctx, "cluster", "setslot", slot, "importing", fromID).Err())
	require.NoError(t, from.Client.Do(ctx, "cluster", "setslot", slot, "migrating", toID).Err())
	moveKeys = func() {
		host, port, _ := net.SplitHostPort(to.Addr)
		for _, key := range from.Client.ClusterGetKeysInSlot(ctx, int(slot), 10_000).Val() {
			require.NoError(t, from.Client.Migrate(ctx, host, port, key, 0, time.Minute).Err())
		}
	}
	return moveKeys, func() {
		moveKeys()
		for _, node := range append([]*testserver.Redis{to}, cluster...) {
			require.NoError(t, node.Client.Do(ctx, "cluster", "setslot", slot, "node", toID).Err())
		}
	}
}

func (s site) testMovingSlot(t *testing.T) {
	from, to := s.server, s.masters[(slices.Index(s.masters, s.server)+1)%3]
	for _, mode := range []string{"mode: set", "mode: hash"} {
		w := s.open(t, mode)
		requireWrites := func(step string) {
			for _, value := range []string{step, "", step} {
				event := set(1, value)
				if value == "" {
					event = remove(1)
				}
				persist(t, w, set(3, step), event)
				require.Equal(t, value, s.value(t, 1), mode)
			}
		}
		requireWrites("before")
		moveKeys, finish := moveSlot(t, "t:1", s.masters, from, to)
		requireWrites("started")
		moveKeys()
		requireWrites("key moved")
		finish()
		requireWrites("finished")
		from, to = to, from
	}
}

func (s site) testGainedFence(t *testing.T) {
	held := s.Hold(row1)
	killWriting(t, s.open(t, "mode: set, fence_key: f"), held, set(1, "late"))
	owner := s.masters[s.server.Client.ClusterKeySlot(t.Context(), "f:{0}").Val()*3/16384]
	require.NotSame(t, s.server, owner)
	_, finish := moveSlot(t, "f:{0}", s.masters, owner, s.server)
	finish()
	persist(t, s.open(t, "mode: set, fence_key: f"), set(1, "newer"))
	require.Len(t, s.server.Client.Keys(t.Context(), "f:*").Val(), 2)
	held.Release(t)
	require.Equal(t, "newer", s.value(t, 1))
}

func (s site) testWideHash(t *testing.T) {
	fields := make([]string, 4500)
	for i := range fields {
		fields[i] = fmt.Sprintf(`"c%d":%[1]d`, i)
	}
	persist(t, s.open(t, "mode: hash"), put(1, "{"+strings.Join(fields, ",")+"}"))
	require.EqualValues(t, len(fields), s.reader.HLen(t.Context(), "t:1").Val())
	require.Equal(t, "4499", s.reader.HGet(t.Context(), "t:1", "c4499").Val())
}

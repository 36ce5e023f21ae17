package redis

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestEveryScriptPassesAliyunsCheck(t *testing.T) {
	for _, script := range []string{openScript, checkScript, writeScript, markScript, replaceHash} {
		require.Empty(t, testserver.RefuseScriptText(script), script)
	}
}

func TestBehindAProxy(t *testing.T) {
	t.Parallel()
	shards, ctx := []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t)}, t.Context()
	checking, lax := testserver.RedisProxy{Shards: shards, ChecksScripts: true}, testserver.RedisProxy{Shards: shards}
	requireWrites := func(t *testing.T, w *writer, proxy testserver.RedisProxy, prefix string, before []string) {
		require.Empty(t, w.Check(ctx))
		require.NoError(t, write(t, w, append(before, set(1, "a"), set(3, "a"), set(4, "a"), remove(3))...))
		for id, want := range map[int]bool{1: w.mode != modeInvalidate, 3: false, 4: w.mode != modeInvalidate} {
			key := fmt.Sprint(prefix, id)
			require.Equal(t, want, proxy.ShardOf(key).Client.Del(ctx, key).Val() == 1, key)
		}
	}

	t.Run("the fence stops where rows are on other shards", func(t *testing.T) {
		for _, proxy := range []testserver.RedisProxy{checking, lax} {
			requireStops(t, openAt(t, proxy.Start(t), "mode: set"), "direct connection address", set(1, "a"), set(3, "a"), set(4, "a"))
			for _, shard := range shards {
				require.Subset(t, []string{defaultFenceKey}, shard.Client.Keys(ctx, "*").Val())
			}
		}
	})
	t.Run("the fence works with a hash tag", func(t *testing.T) {
		for _, path := range paths {
			if !strings.Contains(path.settings, fieldFenceKey) {
				w, err := build(t, "{url: %q, key: '{shop}:${! this.key.id }', fence_key: '{shop}:fence', %s}", checking.Start(t), path.settings)
				require.NoError(t, err)
				t.Cleanup(func() { _ = w.Close(context.Background()) })
				requireWrites(t, w, checking, "{shop}:", path.before)
			}
		}
	})
	t.Run("the fence works with one shard", func(t *testing.T) {
		proxy := testserver.RedisProxy{Shards: shards[:1]}
		requireWrites(t, openAt(t, proxy.Start(t), "mode: hash"), proxy, "t:", nil)
	})
	t.Run("every mode works with no fence", func(t *testing.T) {
		for _, mode := range modes {
			requireWrites(t, openAt(t, checking.Start(t), "fence_key: '', mode: "+mode), checking, "t:", nil)
		}
	})
	t.Run("a refusal names its fix", func(t *testing.T) {
		for _, c := range []struct{ command, refusal, settings, fix string }{
			{"eval", "ERR bad lua script for redis cluster, nested redis.call/redis.pcall", "mode: set", "script_check_enable"},
			{"eval", "ERR command eval not support for normal user", "mode: set", `set fence_key: ""`},
			{"eval", "ERR for redis cluster, eval/evalsha number of keys can't be negative or zero", "mode: set", "not of a proxy"},
			{"watch", "ERR unknown command 'watch'", "mode: set", `set fence_key: ""`},
			{"del", "CROSSSLOT Keys in request don't hash to the same slot", "", "kind: cluster"},
		} {
			proxy := testserver.RedisProxy{Shards: shards[:1], Refuses: map[string]string{c.command: c.refusal}}
			requireStops(t, openAt(t, proxy.Start(t), c.settings), c.fix, set(1, "a"))
		}
	})
}

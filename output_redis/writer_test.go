package redis

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func build(t *testing.T, yaml string, args ...any) (*writer, error) {
	conf, err := spec().ParseYAML(fmt.Sprintf(yaml, args...), nil)
	require.NoError(t, err)
	return newWriter(conf, service.MockResources())
}

func open(t *testing.T, server *testserver.Redis, settings string) *writer {
	return openAt(t, server.URL(), settings)
}

func openAt(t *testing.T, url, settings string) *writer {
	w, err := build(t, "{url: %q, key: '${! @table }:${! this.key.id }', %s}", url, settings)
	require.NoError(t, err)
	t.Cleanup(func() { _ = w.Close(context.Background()) })
	return w
}

func batchOf(events ...string) (batch service.MessageBatch) {
	for _, event := range events {
		batch = append(batch, service.NewMessage([]byte(event)))
	}
	return batch
}

func write(t *testing.T, w *writer, events ...string) error {
	return w.Write(t.Context(), batchOf(events...))
}

func put(id int, row string) string {
	return fmt.Sprintf(`{"op":"update","table":"t","key":{"id":%d},"after":%s}`, id, row)
}

func remove(id int) string { return fmt.Sprintf(`{"op":"delete","table":"t","key":{"id":%d}}`, id) }

func TestRandomChangesEndAsTheirLastOnEveryKindOfServer(t *testing.T) {
	t.Parallel()
	for kind, server := range map[string]*testserver.Redis{"single": testserver.StartRedis(t), "cluster": testserver.StartRedisCluster(t)[0]} {
		for _, settings := range []string{"mode: set", "mode: set, ttl: 1h", "mode: hash", "mode: hash, ttl: 1h", "mode: set, fence_key: ''", "mode: hash, ttl: 1h, fence_key: ''"} {
			w := open(t, server, "on_truncate: clear, kind: "+kind+", "+settings)
			require.Empty(t, w.Check(t.Context()))
			require.NoError(t, write(t, w, `{"op":"truncate","table":"t"}`))
			random, want := rand.New(rand.NewPCG(3, 4)), map[int]map[string]string{}
			const keys = 200
			for _, count := range []int{600, 3000, 600, 3000, 600} { // in scripts and in transactions
				var events []string
				for n := range count {
					id, column := random.IntN(keys), "c"+strconv.Itoa(random.IntN(3))
					if n > count-200 && random.IntN(3) == 0 {
						delete(want, id)
						events = append(events, remove(id))
						continue
					}
					want[id] = map[string]string{column: strconv.Itoa(n)}
					events = append(events, put(id, fmt.Sprintf(`{%q:%d}`, column, n)))
				}
				require.NoError(t, write(t, w, events...))
			}
			for id := range keys {
				key := "t:" + strconv.Itoa(id)
				require.Equal(t, want[id] != nil, w.client.Redis().Exists(t.Context(), key).Val() == 1, "%s %s %s", kind, settings, key)
				for column, value := range want[id] {
					if w.mode == modeHash {
						require.Equal(t, want[id], w.client.Redis().HGetAll(t.Context(), key).Val())
					} else {
						require.Equal(t, fmt.Sprintf(`{%q:%s}`, column, value), w.client.Redis().Get(t.Context(), key).Val())
					}
					require.Equal(t, w.ttl > 0, w.client.Redis().TTL(t.Context(), key).Val() > 50*time.Minute)
				}
			}
		}
		if kind == "cluster" {
			require.ErrorContains(t, open(t, server, "").Check(t.Context()).Err(), "kind: cluster")
		}
	}
}

func TestModes(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	set, hash, invalidate := open(t, server, "mode: set"), open(t, server, "mode: hash"), open(t, server, "")
	const row = `{"id":18446744073709551615,"name":"a\r\n\"杭","gone":null,"doc":{"a":[1]},"empty":""}`

	require.NoError(t, write(t, set, put(1, row)))
	require.Equal(t, row, server.Client.Get(ctx, "t:1").Val())
	require.NoError(t, write(t, hash, put(1, row)), "a key of another type is replaced")
	require.Equal(t, map[string]string{"id": "18446744073709551615", "name": "a\r\n\"杭", "doc": `{"a":[1]}`, "empty": ""}, server.Client.HGetAll(ctx, "t:1").Val())
	require.NoError(t, write(t, invalidate, put(1, row)))
	require.Empty(t, server.Client.Keys(ctx, "t:*").Val())

	for _, w := range []*writer{set, hash} {
		require.NoError(t, write(t, w, put(1, row), put(1, `{"name":"b"},"partial":true`)))
		require.Empty(t, server.Client.Keys(ctx, "t:*").Val(), "a partial row is neither stored nor left stale")
	}

	require.NoError(t, write(t, open(t, server, "mode: set, value: root = this.id"), put(1, row)))
	require.Equal(t, "18446744073709551615", server.Client.Get(ctx, "t:1").Val())
	err := write(t, open(t, server, "mode: hash, value: root = this.name"), put(1, row))
	require.Equal(t, failure.Reject, failure.ClassOf(err))
}

func TestAHashOfAnyWidthHasAllItsFields(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	w, want := open(t, server, "mode: hash"), map[string]string{}
	for n := range 20 {
		want["c"+strconv.Itoa(n)] = strconv.Itoa(n)
		row, err := json.Marshal(want)
		require.NoError(t, err)
		require.NoError(t, write(t, w, put(1, string(row)), put(2, `{"other":1}`)))
		require.Equal(t, want, server.Client.HGetAll(t.Context(), "t:1").Val())
	}
}

func TestClearTakesOnlyTheTablesKeys(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t)
	for _, key := range []string{"t*:1", "t*:2", "t2:1", "t:1"} {
		server.Client.Set(t.Context(), key, "x", 0)
	}
	require.NoError(t, write(t, open(t, server, "on_truncate: clear"), `{"op":"ddl","table":"t*","sql":"ALTER TABLE x DROP PARTITION p"}`))
	require.ElementsMatch(t, []string{"t2:1", "t:1"}, server.Client.Keys(t.Context(), "*").Val())
}

func TestRefusedWritesFail(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	for _, mode := range []string{modeSet, modeHash} {
		w := open(t, server, "mode: "+mode)
		require.NoError(t, server.Client.ConfigSet(ctx, "maxmemory", "1").Err())
		err := write(t, w, remove(2), put(1, `{"a":1}`), remove(3))
		require.ErrorContains(t, err, "raise its maxmemory")
		require.Equal(t, failure.Retry, failure.ClassOf(err))
		require.NoError(t, server.Client.ConfigSet(ctx, "maxmemory", "0").Err())
		require.NoError(t, write(t, w, put(1, `{"a":1}`)))
	}

	require.NoError(t, server.Client.Do(ctx, "acl", "setuser", "other", "on", ">pw", "~other:*", "+@all").Err())
	require.Equal(t, failure.Stop, failure.ClassOf(write(t, open(t, server, "mode: hash, user: other, password: pw"), put(1, `{"a":1}`))))

	replica := testserver.StartRedis(t, "replicaof 127.0.0.1 "+server.Addr[len("127.0.0.1:"):])
	require.ErrorContains(t, open(t, replica, "").Check(ctx).Err(), "its master, "+server.Addr)
	require.ErrorContains(t, write(t, open(t, replica, ""), remove(1)), "READONLY")
}

func TestMistakesInTheConfigAreRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"key: 'p:{id}', mode: set":                       "same for every row",
		"key: '${! @table }', mode: hash":                "same for every row",
		"key: k, ttl: 1h":                                "invalidate stores nothing",
		"key: k, fence_key: '{a}'":                       "no braces",
		"key: '{b}:${! this.key.id }', fence_key: '{a}'": "that key has too",
		"key: '{a}', fence_key: '{a}:f', kind: cluster":  "for each master",
		"key: ''": "empty",
		"key: 'k${! this.key.id }', mode: set, ttl: 1us":   "at least 1ms",
		"key: '${! this.key.id }', on_truncate: clear":     "give it a prefix",
		"key: 'k${! this.key.id }', shadow_tables: '(gho'": "shadow_tables",
	} {
		_, err := build(t, "{url: 'redis://127.0.0.1:1', %s}", settings)
		require.ErrorContains(t, err, want)
	}
}

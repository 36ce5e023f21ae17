package sinks

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestAPipelineBehindAliyunsRedisProxy(t *testing.T) {
	t.Parallel()
	s := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 3)
	proxy := testserver.RedisProxy{Shards: []*testserver.Redis{testserver.StartRedis(t), testserver.StartRedis(t)}, ChecksScripts: true}
	through := func(proxy testserver.RedisProxy, output string) *testbinary.Pipeline {
		return testbinary.New(t, `
input:
  mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, stop_at_end: true, checkpoint: {cache: positions}}
output:
  redis_writer: {url: %q, %s}
cache_resources:
  - {label: positions, redis_checkpoint: {url: %[3]q, lease: 2s}}
`, s.server.DSN(), s.table(), proxy.Start(t), output)
	}
	requireFails := func(pipeline *testbinary.Pipeline, fix string) {
		pipeline.Command("doctor", testbinary.ConfigFile).FailsWith(fix)
		pipeline.Start().FailsWith(fix)
	}

	stricter := proxy
	stricter.Refuses = map[string]string{"eval": "ERR bad lua script for redis cluster, nested redis.call/redis.pcall"}
	requireFails(through(stricter, "key: 'item:${! this.key.id }'"), "script_check_enable")
	requireFails(through(proxy, "mode: set, key: 'item:${! this.key.id }'"), "direct connection address")

	for _, shard := range proxy.Shards {
		require.NoError(t, shard.Client.FlushAll(t.Context()).Err()) // the last pipeline's checkpoint
	}
	pipeline := through(proxy, "mode: set, key: '{shop}:item:${! this.key.id }', fence_key: '{shop}:fence'")
	pipeline.Command("doctor", testbinary.ConfigFile).Succeeds()
	pipeline.Start().Succeeds()
	require.Equal(t, tableRows(t, s.server, s.table()), jsonRows(cached(t, proxy.ShardOf("shop"), "{shop}:item:")))
}

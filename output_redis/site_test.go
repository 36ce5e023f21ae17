package redis

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// site is a Redis of some kind, which writers reach through a holder.
type site struct {
	*testserver.RedisHolder
	// server is behind the holder. On a cluster it has the slot of row 1.
	server        *testserver.Redis
	masters       []*testserver.Redis
	reader        redis.UniversalClient
	url, settings string
}

func startSite(t *testing.T, kind string) site {
	s := site{settings: "kind: " + kind}
	if kind == "cluster" {
		s.masters = testserver.StartRedisCluster(t)
		s.server = s.masters[s.masters[0].Client.ClusterKeySlot(t.Context(), "t:1").Val()*3/16384]
		s.RedisHolder = testserver.StartRedisHolder(t, s.server.Addr)
		testserver.AnnounceRedisNode(t, s.masters, s.server, s.Addr)
		s.url, s.reader = s.server.URL(), redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{s.server.Addr}})
		t.Cleanup(func() { _ = s.reader.Close() })
		return s
	}
	s.server = testserver.StartRedis(t)
	s.RedisHolder, s.masters, s.reader = testserver.StartRedisHolder(t, s.server.Addr), []*testserver.Redis{s.server}, s.server.Client
	s.url = "redis://" + s.Addr
	if kind == "sentinel" {
		s.url, s.settings = testserver.StartSentinelOf(t, "main", s.Addr).URL(), s.settings+", master_name: main"
	}
	return s
}

func (s site) open(t *testing.T, settings string) *writer {
	return openAt(t, s.url, "on_truncate: clear, "+s.settings+", "+settings)
}

func (s site) flush(t *testing.T) {
	for _, master := range s.masters {
		require.NoError(t, master.Client.FlushAll(t.Context()).Err())
	}
}

// value is the column v of a row, in either mode, or empty if there is no row.
func (s site) value(t *testing.T, id int) string {
	key := "t:" + strconv.Itoa(id)
	if s.reader.Type(t.Context(), key).Val() == "hash" {
		return s.reader.HGet(t.Context(), key, "v").Val()
	}
	_, rest, _ := strings.Cut(s.reader.Get(t.Context(), key).Val(), `"v":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

func set(id int, value string) string { return put(id, fmt.Sprintf(`{"v":%q}`, value)) }

func fromPartition(number int64, events ...string) service.MessageBatch {
	batch := batchOf(events...)
	for _, msg := range batch {
		msg.MetaSetMut("kafka_topic", "orders")
		msg.MetaSetMut("kafka_partition", number)
	}
	return batch
}

const (
	truncate = `{"op":"truncate","table":"t"}`
	// row1 matches row 1's key in a command, and in no reply or script.
	row1 = `\bt:1\r\n`
)

// filler makes a batch too large for a script.
var filler = put(2, fmt.Sprintf(`{"v":%q}`, strings.Repeat("x", scriptBytes)))

// timeOut writes a batch that is held, and returns once the writer has given up.
func timeOut(t *testing.T, w *writer, held *testserver.Held, events ...string) {
	for deadline := time.Now().Add(time.Minute); !held.IsCaught(); { // a busy machine can time it out sooner
		require.True(t, time.Now().Before(deadline), "nothing was held")
		err := write(t, w, events...)
		require.Error(t, err)
		require.Equal(t, failure.Retry, failure.ClassOf(err))
	}
}

// persist retries as delivery does.
func persist(t *testing.T, w *writer, events ...string) {
	require.EventuallyWithT(t, func(c *assert.CollectT) { require.NoError(c, write(t, w, events...)) }, time.Minute, time.Millisecond)
}

// writeHeld leaves a write unanswered, as a process that is paused or killed does.
func writeHeld(t *testing.T, w *writer, held *testserver.Held, events ...string) (result <-chan error) {
	done := make(chan error, 1)
	go func() { done <- write(t, w, events...) }()
	require.Eventually(t, held.IsCaught, time.Minute, time.Millisecond)
	return done
}

// killWriting leaves behind a write of a process that was killed.
func killWriting(t *testing.T, w *writer, held *testserver.Held, events ...string) {
	done := writeHeld(t, w, held, events...)
	require.NoError(t, w.Close(t.Context()))
	require.Error(t, <-done)
}

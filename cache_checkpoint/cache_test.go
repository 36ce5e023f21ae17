package cachecheckpoint

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func buildCache(t *testing.T, format string, args ...any) (service.Cache, error) {
	t.Helper()
	conf, err := spec().ParseYAML(fmt.Sprintf(format, args...), nil)
	require.NoError(t, err)
	return newCache(conf, service.MockResources())
}

func openCache(t *testing.T, format string, args ...any) *cache {
	t.Helper()
	built, err := buildCache(t, format, args...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = built.Close(context.Background()) })
	return built.(*cache)
}

// requireCacheContract uses enough keys to reach every node of a cluster.
func requireCacheContract(t *testing.T, c *cache) {
	t.Helper()
	ctx := t.Context()
	for n := range 20 {
		key := "key " + strconv.Itoa(n)
		_, err := c.Get(ctx, key)
		require.ErrorIs(t, err, service.ErrKeyNotFound)
		require.NoError(t, c.Add(ctx, key, []byte("first"), nil))
		require.ErrorIs(t, c.Add(ctx, key, []byte("second"), nil), service.ErrKeyAlreadyExists)
		require.NoError(t, c.Set(ctx, key, []byte("\x00\xff\r\n"), nil))
		value, err := c.Get(ctx, key)
		require.NoError(t, err)
		require.Equal(t, "\x00\xff\r\n", string(value))
		require.NoError(t, c.Delete(ctx, key))
		require.NoError(t, c.Delete(ctx, key))
		_, err = c.Get(ctx, key)
		require.ErrorIs(t, err, service.ErrKeyNotFound)
	}
}

func requireStop(t *testing.T, c *cache, text string) {
	t.Helper()
	_, err := c.Get(t.Context(), "key")
	require.ErrorContains(t, err, text)
	require.Equal(t, failure.Stop, failure.ClassOf(err))
}

func TestSingleServer(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t), t.Context()
	c := openCache(t, "{url: %q, prefix: 'app:'}", server.URL())
	requireCacheContract(t, c)
	require.Empty(t, c.Check(ctx))

	require.NoError(t, c.Set(ctx, "key", []byte("brief"), new(time.Hour)))
	require.Positive(t, server.Client.TTL(ctx, "app:key").Val())
	require.NoError(t, c.Set(ctx, "key", []byte("lasting"), nil))
	require.EqualValues(t, -1, server.Client.TTL(ctx, "app:key").Val())

	// A server that is down is not an empty one.
	server.Stop()
	_, err := c.Get(ctx, "key")
	require.ErrorContains(t, err, server.Addr)
	require.Equal(t, failure.Retry, failure.ClassOf(err))
	server.Start(t)
	awaitValue(t, c, "lasting")

	requireStop(t, openCache(t, "{url: %q, kind: cluster}", server.URL()), "remove `kind: cluster`")
	requireStop(t, openCache(t, "url: %s/99", server.URL()), "database number")
}

func awaitValue(t *testing.T, c *cache, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		value, err := c.Get(t.Context(), "key")
		require.NoError(collect, err)
		require.Equal(collect, want, string(value))
	}, time.Minute, 20*time.Millisecond)
}

func TestSentinelFollowsAFailover(t *testing.T) {
	t.Parallel()
	sentinel, master, replica := testserver.StartRedisSentinel(t, "main")
	c, ctx := openCache(t, "{url: %q, kind: sentinel, master_name: main}", sentinel.URL()), t.Context()
	requireCacheContract(t, c)
	requireStop(t, openCache(t, "url: %s", sentinel.URL()), "set `kind: sentinel`")

	require.NoError(t, c.Set(ctx, "key", []byte("before"), nil))
	require.Eventually(t, func() bool { return replica.Client.Get(ctx, "key").Val() == "before" }, time.Minute, 10*time.Millisecond)
	master.Kill()
	awaitValue(t, c, "before")
	require.NoError(t, c.Set(ctx, "key", []byte("after"), nil))
	require.Equal(t, "after", replica.Client.Get(ctx, "key").Val())
}

func TestCluster(t *testing.T) {
	t.Parallel()
	nodes := testserver.StartRedisCluster(t)
	requireCacheContract(t, openCache(t, "{url: %q, kind: cluster}", nodes[0].URL()))
	// The slot of "key" is on the third node.
	requireStop(t, openCache(t, "url: %s", nodes[0].URL()), "set `kind: cluster`")

	require.NoError(t, nodes[1].Client.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lfu").Err())
	requireStop(t, openCache(t, "{url: %q, kind: cluster}", nodes[0].URL()), nodes[1].Addr+" has maxmemory-policy allkeys-lfu")
}

func TestTLS(t *testing.T) {
	t.Parallel()
	// httptest has a certificate for 127.0.0.1 that is its own CA.
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, content []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
		return path
	}
	certificate, port := write("CERTIFICATE", lender.Certificate().Raw), testserver.FreePort(t)
	testserver.StartRedis(t, "tls-port "+strconv.Itoa(port), "tls-cert-file "+certificate, "tls-key-file "+write("PRIVATE KEY", key), "tls-auth-clients no")

	for _, scheme := range []string{"rediss", "redis"} {
		requireCacheContract(t, openCache(t, "{url: '%s://127.0.0.1:%d', tls: {root_cas_file: %q}}", scheme, port, certificate))
	}
	requireStop(t, openCache(t, "url: rediss://127.0.0.1:%d", port), "tls.root_cas_file")
}

func TestEvictionIsRefused(t *testing.T) {
	t.Parallel()
	server, ctx := testserver.StartRedis(t, "maxmemory-policy volatile-lru", "appendonly no"), t.Context()
	c := openCache(t, "url: %s", server.URL())
	require.NoError(t, c.Set(ctx, "key", []byte("kept"), nil))
	findings := c.Check(ctx)
	require.Len(t, findings, 1)
	require.True(t, findings[0].Warning)
	require.ErrorContains(t, findings[0].Err, "appendonly")

	for _, policy := range []string{"allkeys-lru", "allkeys-lfu", "allkeys-random"} {
		require.NoError(t, server.Client.ConfigSet(ctx, "maxmemory-policy", policy).Err())
		c := openCache(t, "url: %s", server.URL())
		requireStop(t, c, policy)
		require.ErrorContains(t, c.Set(ctx, "key", []byte("at risk"), nil), "noeviction")
	}
	require.Equal(t, "kept", server.Client.Get(ctx, "key").Val())
}

func TestPasswordsWorkAndStayOutOfErrors(t *testing.T) {
	t.Parallel()
	const password = "s3cr3t/%zz#"
	server := testserver.StartRedis(t, "requirepass "+password)
	requireCacheContract(t, openCache(t, "{url: %q, password: %q}", server.URL(), password))
	requireStop(t, openCache(t, "url: %s", server.URL()), "set password")
	wrong := openCache(t, "url: redis://:s3cr3t@%s", server.Addr)
	requireStop(t, wrong, "correct the user and password")
	require.NotContains(t, wrong.Check(t.Context()).Err().Error(), "s3cr3t")

	for _, url := range []string{"redis://:" + password + "@" + server.Addr, "redis://user:s3cr3t", "user:s3cr3t@" + server.Addr, "redis://host?password=s3cr3t%zz&x"} {
		_, err := buildCache(t, "url: %q", url)
		require.Error(t, err, url)
		require.NotContains(t, err.Error(), "s3cr3t")
	}
}

// Package cachecheckpoint is redis_checkpoint, a cache that is fit to hold positions.
package cachecheckpoint

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/redisclient"
)

const (
	fieldPrefix = "prefix"
	fieldLease  = "lease"
)

func spec() *service.ConfigSpec {
	return service.NewConfigSpec().
		Summary("Keeps checkpoints in Redis: a single server, Sentinel or Cluster.").
		Description("It gives `mysql_binlog` and `canal_server` hot standby, and any component that takes a cache can use it. It refuses a server that may evict any key, because a lost position looks like a first start.").
		Fields(redisclient.Fields()...).
		Field(service.NewStringField(fieldPrefix).Description("Text to put before every key.").Default("")).
		Field(fields.NewDuration(fieldLease).
			Description("How long a standby waits for a leader that has died. A leader that cannot reach Redis stops delivering after 70% of it.").
			Default("10s").Advanced())
}

func init() { service.MustRegisterCache("redis_checkpoint", spec(), newCache) }

type cache struct {
	client *redisclient.Client
	prefix string
	lease  time.Duration
	log    *service.Logger
	// checked is when the server last passed its checks.
	checked atomic.Pointer[time.Time]
}

var (
	_ checkpoint.Arbiter = (*cache)(nil)
	_ preflight.Checker  = (*cache)(nil)
)

func newCache(conf *service.ParsedConfig, res *service.Resources) (service.Cache, error) {
	f := fields.Read(conf)
	c := &cache{prefix: f.String(fieldPrefix), lease: f.DurationAtLeast(fieldLease, time.Second), log: res.Logger()}
	client, err := redisclient.Read(f)
	if err != nil {
		return nil, err
	}
	c.client = client
	checkpoint.OfferArbiter(res, c)
	plugin.OfferChecks(res, c)
	return c, nil
}

func (c *cache) Get(ctx context.Context, key string) ([]byte, error) {
	if err := c.ensureChecked(ctx); err != nil {
		return nil, err
	}
	value, err := c.client.Redis().Get(ctx, c.prefix+key).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, service.ErrKeyNotFound
	}
	return value, c.client.Classify(err)
}

func (c *cache) Set(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	if err := c.ensureChecked(ctx); err != nil {
		return err
	}
	return c.client.Classify(c.client.Redis().Set(ctx, c.prefix+key, value, expiry(ttl)).Err())
}

func (c *cache) Add(ctx context.Context, key string, value []byte, ttl *time.Duration) error {
	if err := c.ensureChecked(ctx); err != nil {
		return err
	}
	added, err := c.client.Redis().SetNX(ctx, c.prefix+key, value, expiry(ttl)).Result()
	if err == nil && !added {
		return service.ErrKeyAlreadyExists
	}
	return c.client.Classify(err)
}

func (c *cache) Delete(ctx context.Context, key string) error {
	if err := c.ensureChecked(ctx); err != nil {
		return err
	}
	return c.client.Classify(c.client.Redis().Del(ctx, c.prefix+key).Err())
}

func (c *cache) Close(context.Context) error { return c.client.Close() }

// expiry is 0 for a key that stays.
func expiry(ttl *time.Duration) time.Duration {
	if ttl == nil {
		return 0
	}
	return max(*ttl, 0)
}

// recheckAfter notices a changed setting, or a failover to a server with others.
const recheckAfter = time.Minute

// Check goes by INFO, because hosted servers disable CONFIG.
func (c *cache) Check(ctx context.Context) (findings preflight.Findings) {
	masters, err := c.client.Info(ctx)
	if redisclient.IsUnsupported(err) { // as behind some proxies
		masters = map[string]map[string]string{c.client.Address: nil}
	} else if err != nil {
		findings.Fail(err)
		return findings
	}
	for _, address := range slices.Sorted(maps.Keys(masters)) {
		info := masters[address]
		// The volatile policies evict only keys that expire, and positions do not.
		switch policy := info["maxmemory_policy"]; {
		case strings.HasPrefix(policy, "allkeys"):
			findings.Fail(failure.Stopf("the Redis at %s has maxmemory-policy %s, so it may evict a checkpoint, and a restart would then skip changes", address, policy).
				WithFix("set its maxmemory-policy to noeviction or a volatile one, or use another Redis"))
		case policy == "":
			findings.Warn(failure.Retryf("the Redis at %s does not tell its maxmemory-policy", address).
				WithFix("make sure that it is noeviction or a volatile one"))
		}
		if info["aof_enabled"] == "0" {
			findings.Warn(failure.Retryf("the Redis at %s has no append-only file, so a crash loses the checkpoints since its last snapshot, or all of them", address).
				WithFix("set its appendonly to yes"))
		}
	}
	return findings
}

func (c *cache) ensureChecked(ctx context.Context) error {
	last := c.checked.Load()
	if last != nil && time.Since(*last) < recheckAfter {
		return nil
	}
	findings := c.Check(ctx)
	if err := findings.Err(); err != nil {
		return err
	}
	if c.checked.Swap(new(time.Now())) == nil {
		findings.LogWarnings(c.log)
	}
	return nil
}

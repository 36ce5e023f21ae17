package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
)

var forgetfulCaches = []string{"memory", "lru", "ttlru", "ristretto", "noop", "memcached"}

// Cache is a Store in a cache resource. The Position entry is the key itself,
// and another entry is key.entry.
type Cache struct {
	res        *service.Resources
	label, key string
	arbiter    Arbiter // nil for a plain cache
}

// OpenCache refuses a cache that forgets, since lost state looks like a first start.
func OpenCache(ctx context.Context, res *service.Resources, label, key string) (*Cache, error) {
	// Caches are built on first use.
	if err := res.AccessCache(ctx, label, func(service.Cache) {}); err != nil {
		return nil, failure.Stopf("checkpoint.cache %q: %w", label, err).WithFix("name the label of an entry of cache_resources")
	}
	if kind := engine.CacheKind(res, label); slices.Contains(forgetfulCaches, kind) {
		return nil, failure.Stopf("checkpoint.cache %q is a %s cache, which forgets the position, so a restart would skip changes", label, kind).
			WithFix("use a redis_checkpoint cache, or checkpoint.path")
	}
	offered, _ := res.GetGeneric(arbiterKey{label})
	arbiter, _ := offered.(Arbiter)
	return &Cache{res: res, label: label, key: key, arbiter: arbiter}, nil
}

func (c *Cache) keyOf(entry string) string {
	if entry == Position {
		return c.key
	}
	return c.key + "." + entry
}

// Describe names the entry's key and cache.
func (c *Cache) Describe(entry string) string {
	return fmt.Sprintf("key %q of cache %s", c.keyOf(entry), c.label)
}

func (c *Cache) use(ctx context.Context, entry string, work func(cache service.Cache, key string) error) (err error) {
	if accessErr := c.res.AccessCache(ctx, c.label, func(cache service.Cache) { err = work(cache, c.keyOf(entry)) }); accessErr != nil {
		err = accessErr
	}
	if err != nil && !errors.Is(err, service.ErrKeyNotFound) {
		return fmt.Errorf("%s: %w", c.Describe(entry), err)
	}
	return nil
}

// Get reads an entry.
func (c *Cache) Get(ctx context.Context, entry string) (data []byte, err error) {
	err = c.use(ctx, entry, func(cache service.Cache, key string) error {
		value, err := cache.Get(ctx, key)
		if err == nil {
			data = append([]byte{}, value...) // an empty value is damage, not absence
		}
		return err
	})
	return data, err
}

// Put writes an entry.
func (c *Cache) Put(ctx context.Context, entry string, data []byte) error {
	return c.use(ctx, entry, func(cache service.Cache, key string) error { return cache.Set(ctx, key, data, nil) })
}

// Delete removes an entry, if it exists.
func (c *Cache) Delete(ctx context.Context, entry string) error {
	return c.use(ctx, entry, func(cache service.Cache, key string) error { return cache.Delete(ctx, key) })
}

// Close does nothing: Benthos owns the cache.
func (*Cache) Close() error { return nil }

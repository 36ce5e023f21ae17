package redisclient

import (
	"cmp"
	"context"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
)

// Mode is standalone, cluster or sentinel, from the fields of INFO. Valkey has its
// own name for it. cluster_enabled would not do, since a proxy reports that too.
func Mode(info map[string]string) string { return cmp.Or(info["redis_mode"], info["server_mode"]) }

// Info returns the fields of INFO from each master, by its address.
func (c *Client) Info(ctx context.Context) (map[string]map[string]string, error) {
	var mu sync.Mutex
	masters := map[string]map[string]string{}
	err := c.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		text, err := master.Info(ctx).Result()
		address, info := c.Address, map[string]string{}
		if c.IsCluster() {
			address = master.Options().Addr
		}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			info[name] = value
		}
		mu.Lock()
		defer mu.Unlock()
		masters[address] = info
		return err
	})
	if Mode(masters[c.Address]) == kindSentinel {
		return nil, failure.Stopf("%s is a Redis sentinel, which holds no data", c.Address).WithFix("set `kind: sentinel` and master_name")
	}
	return masters, c.Classify(err)
}

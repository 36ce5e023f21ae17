package redisclient

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
)

const (
	// reconnectEvery spares a server that is failing a connection for each retry.
	reconnectEvery = time.Second
	// connectionLife bounds the stay on a former master that still takes writes.
	connectionLife = time.Minute
)

// Client leads to a Redis of any kind. It connects when first used.
type Client struct {
	// Address names the server in messages, and holds no secret.
	Address string
	// User is the ACL user.
	User string

	open func() redis.UniversalClient
	// openForWire is nil for a cluster, and routes for any other kind.
	openForWire func() *redis.Client
	routes      *routes
	wires       sync.Map // of a node's address, or "", to *Wire
	timeout     time.Duration
	current     atomic.Pointer[redis.UniversalClient]
	breaks      atomic.Int64
	// life ends with Close.
	life context.Context
	end  context.CancelFunc

	mu            sync.Mutex // guards reconnectedAt, and changes of current and life
	reconnectedAt time.Time
}

// Redis returns the client for the next command.
func (c *Client) Redis() redis.UniversalClient { return *c.current.Load() }

// Cluster returns nil unless the kind is cluster.
func (c *Client) Cluster() *redis.ClusterClient {
	cluster, _ := c.Redis().(*redis.ClusterClient)
	return cluster
}

// IsCluster reports whether the kind is cluster.
func (c *Client) IsCluster() bool { return c.Cluster() != nil }

// ForEachMaster visits the masters of a cluster side by side, or else the one server.
func (c *Client) ForEachMaster(ctx context.Context, visit func(context.Context, *redis.Client) error) error {
	if cluster := c.Cluster(); cluster != nil {
		return cluster.ForEachMaster(ctx, visit)
	}
	return visit(ctx, c.Redis().(*redis.Client))
}

// OpenAnother makes a client for wherever the address leads now. It is not for a cluster.
func (c *Client) OpenAnother() *redis.Client { return c.open().(*redis.Client) }

// reconnect follows an address that has moved to another server, as in a failover
// behind DNS. The former master may keep its connections and refuse writes in many
// ways. go-redis leaves it only for READONLY, and only if that is the first answer
// of a pipeline. A cluster's client is told by the nodes where to go.
func (c *Client) reconnect() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil || c.IsCluster() || time.Since(c.reconnectedAt) < reconnectEvery {
		return
	}
	c.reconnectedAt = time.Now()
	old := *c.current.Swap(new(c.open()))
	// The old client has time to finish what it had begun.
	grace, cancel := context.WithTimeout(c.life, c.timeout)
	context.AfterFunc(grace, func() {
		cancel()
		_ = old.Close()
	})
}

// Close ends all connections.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end()
	return c.Redis().Close()
}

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

package testserver

import (
	"net"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// RedisPair is two masters, of which an address leads to one, as a DNS name does.
type RedisPair struct {
	Old, New *Redis
	address  *Proxy
}

// StartRedisPair starts the servers, with the address at the old one.
func StartRedisPair(tb testing.TB) *RedisPair {
	tb.Helper()
	pair := &RedisPair{Old: StartRedis(tb), New: StartRedis(tb, "repl-diskless-sync-delay 0")}
	pair.address = StartProxy(tb, pair.Old.Addr)
	return pair
}

// URL is the address that moves, as a config takes it.
func (p *RedisPair) URL() string { return "redis://" + p.address.Addr }

// Demotion is how a former master comes to refuse writes.
type Demotion string

// The demotions, by the error that each leads to.
const (
	// ReadOnly makes it a replica of the new master.
	ReadOnly Demotion = "READONLY"
	// MasterDown makes it a replica that is cut off, and so refuses reads and scripts too.
	MasterDown Demotion = "MASTERDOWN"
	// NoReplicas leaves it a master that is cut off.
	NoReplicas Demotion = "NOREPLICAS"
)

// Demotions lists them all.
var Demotions = []Demotion{ReadOnly, MasterDown, NoReplicas}

// MoveAddress sends new connections to the new master, and leaves the others open.
func (p *RedisPair) MoveAddress() {
	p.address.mu.Lock()
	defer p.address.mu.Unlock()
	p.address.target = p.New.Addr
}

// FailOver moves the address, and demotes the old master.
func (p *RedisPair) FailOver(tb testing.TB, how Demotion) {
	tb.Helper()
	p.MoveAddress()
	old, ctx := p.Old.Client, tb.Context()
	switch host, port, _ := net.SplitHostPort(p.New.Addr); how {
	case ReadOnly:
		require.NoError(tb, old.Do(ctx, "replicaof", host, port).Err())
		awaitAnswer(tb, p.Old, "master_link_status:up", "info", "replication")
	case MasterDown:
		require.NoError(tb, old.ConfigSet(ctx, "replica-serve-stale-data", "no").Err())
		require.NoError(tb, old.Do(ctx, "replicaof", host, FreePort(tb)).Err())
	case NoReplicas:
		require.NoError(tb, old.ConfigSet(ctx, "min-replicas-to-write", "1").Err())
	}
}

// ReplaceRedisMaster adds a node to a cluster, which takes over from master and
// makes it a replica.
func ReplaceRedisMaster(tb testing.TB, master *Redis) *Redis {
	tb.Helper()
	ctx, bus := tb.Context(), FreePort(tb)
	node := StartRedis(tb, "cluster-enabled yes", "cluster-port "+strconv.Itoa(bus), "repl-diskless-sync-delay 0")
	host, port, _ := net.SplitHostPort(node.Addr)
	require.NoError(tb, master.Client.ConfigSet(ctx, "repl-diskless-sync-delay", "0").Err())
	require.NoError(tb, master.Client.Do(ctx, "cluster", "meet", host, port, bus).Err())
	awaitAnswer(tb, node, "cluster_slots_ok:16384", "cluster", "info")
	awaitAnswer(tb, node, "OK", "cluster", "replicate", master.Client.ClusterMyID(ctx).Val())
	awaitAnswer(tb, node, "master_link_status:up", "info", "replication")
	require.NoError(tb, node.Client.Do(ctx, "cluster", "failover", "takeover").Err())
	awaitAnswer(tb, master, "role:slave", "info", "replication")
	awaitAnswer(tb, node, "cluster_state:ok", "cluster", "info")
	return node
}

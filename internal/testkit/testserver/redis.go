package testserver

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// Redis is a running redis-server. It keeps its data when it is started again.
type Redis struct {
	Process
	Addr string
	// Client has no password and no TLS.
	Client *redis.Client
}

// URL is the server's address as a config takes it.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// StartRedis starts a server; each setting is a line of redis.conf.
func StartRedis(tb testing.TB, settings ...string) *Redis {
	tb.Helper()
	return startRedis(tb, nil, append([]string{"appendonly yes", `save ""`}, settings...))
}

func startRedis(tb testing.TB, flags, settings []string) *Redis {
	tb.Helper()
	program, dir, port := Program(tb, "redis-server"), tb.TempDir(), FreePort(tb)
	config := filepath.Join(dir, "redis.conf")
	text := fmt.Sprintf("bind 127.0.0.1\nport %d\ndir %q\n%s\n", port, dir, strings.Join(settings, "\n"))
	require.NoError(tb, os.WriteFile(config, []byte(text), 0o600))

	r := &Redis{Addr: "127.0.0.1:" + strconv.Itoa(port)}
	r.Client = redis.NewClient(&redis.Options{Addr: r.Addr, DialerRetries: 1})
	r.Process = Process{
		Path: program, Args: append([]string{config}, flags...), LogPath: filepath.Join(dir, "log"),
		Probe: func() error {
			// The client would log each refused connection, and then back off.
			conn, err := net.Dial("tcp", r.Addr)
			if err != nil {
				return err
			}
			_ = conn.Close()
			err = r.Client.Ping(context.Background()).Err()
			if redis.IsAuthError(err) {
				return nil
			}
			return err
		},
	}
	tb.Cleanup(func() {
		_ = r.Client.Close()
		r.Kill()
	})
	r.Start(tb)
	return r
}

// StartRedisSentinel starts a master, its replica and a sentinel that knows
// them under masterName and fails over within a second or so.
func StartRedisSentinel(tb testing.TB, masterName string) (sentinel, master, replica *Redis) {
	tb.Helper()
	master = StartRedis(tb, "repl-diskless-sync-delay 0")
	replica = StartRedis(tb, "replicaof "+strings.Replace(master.Addr, ":", " ", 1))
	awaitAnswer(tb, replica, "master_link_status:up", "info", "replication")
	sentinel = StartSentinelOf(tb, masterName, master.Addr)
	awaitAnswer(tb, sentinel, "master-link-status:ok", "sentinel", "replicas", masterName)
	return sentinel, master, replica
}

// StartSentinelOf starts a sentinel for the master at address.
func StartSentinelOf(tb testing.TB, masterName, address string) *Redis {
	tb.Helper()
	return startRedis(tb, []string{"--sentinel"}, []string{
		"sentinel monitor " + masterName + " " + strings.Replace(address, ":", " ", 1) + " 1",
		"sentinel down-after-milliseconds " + masterName + " 1000",
		"sentinel failover-timeout " + masterName + " 3000",
	})
}

// StartRedisCluster starts three masters that share the slots.
func StartRedisCluster(tb testing.TB) []*Redis {
	tb.Helper()
	const slots = 16384
	nodes, firstBus := make([]*Redis, 3), 0
	for i := range nodes {
		bus := FreePort(tb)
		nodes[i] = StartRedis(tb, "cluster-enabled yes", "cluster-port "+strconv.Itoa(bus))
		client := nodes[i].Client
		require.NoError(tb, client.ClusterAddSlotsRange(tb.Context(), i*slots/len(nodes), (i+1)*slots/len(nodes)-1).Err())
		require.NoError(tb, client.Do(tb.Context(), "cluster", "set-config-epoch", i+1).Err())
		if i == 0 {
			firstBus = bus
			continue
		}
		host, port, _ := net.SplitHostPort(nodes[0].Addr)
		require.NoError(tb, client.Do(tb.Context(), "cluster", "meet", host, port, firstBus).Err())
	}
	for _, node := range nodes {
		awaitAnswer(tb, node, "cluster_state:ok", "cluster", "info")
	}
	return nodes
}

// AnnounceRedisNode has a cluster send the node's clients to a loopback address.
func AnnounceRedisNode(tb testing.TB, cluster []*Redis, node *Redis, address string) {
	tb.Helper()
	_, port, _ := net.SplitHostPort(address)
	require.NoError(tb, node.Client.ConfigSet(tb.Context(), "cluster-announce-port", port).Err())
	for _, other := range cluster {
		awaitAnswer(tb, other, address+"@", "cluster", "nodes")
	}
}

func awaitAnswer(tb testing.TB, server *Redis, text string, command ...any) {
	tb.Helper()
	require.Eventually(tb, func() bool {
		return strings.Contains(fmt.Sprint(server.Client.Do(tb.Context(), command...).Val()), text)
	}, startTimeout, 20*time.Millisecond, "%v never gave %s", command, text)
}

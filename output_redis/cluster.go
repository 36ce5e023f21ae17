package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/rowsink"
)

const (
	// The numbers below maxTag hash to every slot.
	maxTag = 110_000
	// formerKeyCount is how many fence keys a master can gain while a write is held.
	formerKeyCount = 7
)

// keysOn returns the first fence keys whose slots the master has, but for one.
func (f *fence) keysOn(ctx context.Context, master redis.UniversalClient, count int, except string) (keys []string) {
	for tag := 0; tag < maxTag && len(keys) < count; tag++ {
		key := fmt.Sprintf("%s:{%d}", f.key, tag)
		if owner, err := f.client.Cluster().MasterForKey(ctx, key); err == nil && owner == master && key != except {
			keys = append(keys, key)
		}
	}
	return keys
}

// serverAt gives a cluster's master the first fence key that it can hold.
func (f *fence) serverAt(ctx context.Context, master *redis.Client) (server, error) {
	if !f.client.IsCluster() {
		return server{client: master, fenceKey: f.key}, nil
	}
	keys := f.keysOn(ctx, master, 1, "")
	if len(keys) == 0 {
		return server{}, failure.Retryf("Redis %s has just lost its slots", master.Options().Addr)
	}
	return server{client: master, fenceKey: keys[0], isNode: true}, nil
}

// servers are all that take writes, as the cluster is now.
func (f *fence) servers(ctx context.Context) (servers []server, err error) {
	var mu sync.Mutex
	err = f.client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		s, err := f.serverAt(ctx, master)
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, s)
		return err
	})
	return servers, f.client.Classify(err)
}

// applyToCluster sends each master its keys, all at once. No key may repeat.
func (w *writer) applyToCluster(ctx context.Context, cluster *redis.ClusterClient, of stream, writes []rowsink.Write) error {
	shares := map[*redis.Client]*[]rowsink.Write{}
	for _, write := range writes {
		master, err := cluster.MasterForKey(ctx, write.Location[0])
		if err != nil {
			cluster.ReloadState(ctx)
			return w.client.Classify(err)
		}
		share := shares[master]
		if share == nil {
			// Room for a good third, since a cluster seldom has fewer than three masters.
			share = new(make([]rowsink.Write, 0, 1+len(writes)*3/8))
			shares[master] = share
		}
		*share = append(*share, write)
	}
	var sending errgroup.Group
	for master, share := range shares {
		sending.Go(func() error {
			node, err := w.fence.serverAt(ctx, master)
			if err == nil {
				*share, err = w.sendScripts(ctx, node, of, *share)
			}
			return err
		})
	}
	if err := sending.Wait(); err != nil {
		cluster.ReloadState(ctx)
		return err
	}
	var moved []rowsink.Write
	for _, left := range shares {
		moved = append(moved, *left...)
	}
	return w.follow(ctx, of, moved)
}

// follow writes keys whose slots have moved or are moving. A script is told of no
// redirect, so each master is offered them. One that is importing a slot may take
// a key only after the slot's owner has said that it does not have it.
func (w *writer) follow(ctx context.Context, of stream, moved []rowsink.Write) error {
	if len(moved) == 0 {
		return nil
	}
	nodes, err := w.fence.servers(ctx)
	if err != nil {
		return err
	}
	for _, asking := range []bool{false, true} {
		for _, node := range nodes {
			node.asking = asking
			moved, err = w.sendScripts(ctx, node, of, moved)
			if err != nil || len(moved) == 0 {
				return err
			}
		}
	}
	return w.client.Classify(fmt.Errorf("no master takes %.200s while its slot moves", moved[0].Location[0]))
}

// lastForEachKey leaves no order to keep. A key whose slot moves is sent again,
// after later ones may have succeeded.
func lastForEachKey(writes []rowsink.Write) []rowsink.Write {
	seen := make(map[string]bool, len(writes))
	kept := make([]rowsink.Write, 0, len(writes))
	for _, write := range slices.Backward(writes) {
		if !seen[write.Location[0]] {
			seen[write.Location[0]], kept = true, append(kept, write)
		}
	}
	slices.Reverse(kept)
	return kept
}

package redis

import (
	"context"
	"fmt"
	"slices"
	"sync"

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

// onlyServer is the one that takes writes where there is no cluster.
func (w *writer) onlyServer() server {
	return server{client: w.client.Redis(), wire: w.client.WireTo(nil), fenceKey: w.fenceKey}
}

// serverAt gives a cluster's master the first fence key that it can hold.
func (w *writer) serverAt(ctx context.Context, master *redis.Client) (server, error) {
	node := server{client: master, wire: w.client.WireTo(master), isNode: true}
	if w.fence == nil {
		return node, nil
	}
	keys := w.fence.keysOn(ctx, master, 1, "")
	if len(keys) == 0 {
		return server{}, failure.Retryf("Redis %s has just lost its slots", master.Options().Addr)
	}
	node.fenceKey = keys[0]
	return node, nil
}

// servers are all that take writes, as the cluster is now.
func (w *writer) servers(ctx context.Context) (servers []server, err error) {
	if !w.client.IsCluster() {
		return []server{w.onlyServer()}, nil
	}
	var mu sync.Mutex
	err = w.client.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		s, err := w.serverAt(ctx, master)
		mu.Lock()
		defer mu.Unlock()
		servers = append(servers, s)
		return err
	})
	return servers, w.client.Classify(err)
}

// packForCluster gives each master its keys. No key may repeat.
func (w *writer) packForCluster(ctx context.Context, of stream, writes []rowsink.Write) (shipments []*shipment, err error) {
	defer func() {
		if err != nil {
			w.client.Cluster().ReloadState(ctx)
		}
	}()
	shares := map[*redis.Client]*[]rowsink.Write{}
	for _, write := range writes {
		master, err := w.client.MasterOf(ctx, write.Location[0])
		if err != nil {
			return nil, w.client.Classify(err)
		}
		share := shares[master]
		if share == nil {
			// Room for a good third, since a cluster seldom has fewer than three masters.
			share = new(make([]rowsink.Write, 0, 1+len(writes)*3/8))
			shares[master] = share
		}
		*share = append(*share, write)
	}
	for master, share := range shares {
		node, err := w.serverAt(ctx, master)
		if err != nil {
			return nil, err
		}
		shipments = append(shipments, w.newShipment(node, of, *share))
	}
	return shipments, nil
}

// follow writes keys whose slots have moved or are moving. A script is told of no
// redirect, so each master is offered them. One that is importing a slot may take
// a key only after the slot's owner has said that it does not have it.
func (w *writer) follow(ctx context.Context, of stream, moved []rowsink.Write) error {
	if len(moved) == 0 {
		return nil
	}
	if !w.client.IsCluster() {
		return w.fence.explain(errSharded)
	}
	nodes, err := w.servers(ctx)
	if err != nil {
		return err
	}
	for _, asking := range []bool{false, true} {
		for _, node := range nodes {
			node.asking = asking
			offer := w.newShipment(node, of, moved)
			if err := offer.deliver(ctx); err != nil || len(offer.elsewhere) == 0 {
				return err
			}
			moved = offer.elsewhere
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

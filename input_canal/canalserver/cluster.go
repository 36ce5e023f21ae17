package canalserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/failure"
)

// running is the JSON of the node that the running server, or the elected client, holds.
type running struct {
	Active   bool        `json:"active"`
	Address  string      `json:"address"`
	ClientID json.Number `json:"clientId,omitempty"`
	// owner is the session that holds the node, or 0 if there is no node.
	owner int64
}

func (c *cluster) node(names ...string) string {
	return path.Join(c.ensemble.root, c.destination, path.Join(names...))
}

func (c *cluster) readerNode() string { return c.node(c.clientID, "running") }

// pollInterval is how often nodes are read, and so how soon a change in them is seen.
func (c *cluster) pollInterval() time.Duration { return min(c.timeout()/8, time.Second) }

// holder reads a running node. One that is not canal's JSON still has its owner, and no address.
func (c *cluster) holder(node string) (running, error) {
	data, stat, err := c.Get(node)
	switch {
	case errors.Is(err, zk.ErrNoNode):
		return running{}, nil
	case err != nil:
		return running{}, err
	case stat.EphemeralOwner == 0:
		return running{}, failure.Retryf("the node %s in ZooKeeper belongs to no session, so it never goes away", node).WithFix("delete it")
	}
	held := running{Active: true, owner: stat.EphemeralOwner} // active by default, as in canal's class
	_ = json.Unmarshal(data, &held)
	return held, nil
}

// reader is the elected client of a destination that exists.
func (c *cluster) reader() (running, error) {
	if _, err := c.members(); err != nil {
		return running{}, err
	}
	return c.holder(c.readerNode())
}

// members are the servers that could run the destination. It is an error if none ever could.
func (c *cluster) members() ([]string, error) {
	members, _, err := c.Children(c.node("cluster"))
	if !errors.Is(err, zk.ErrNoNode) {
		return slices.DeleteFunc(members, func(address string) bool { return !isAddress(address) }), err
	}
	others, _, _ := c.Children(c.ensemble.root)
	slices.Sort(others)
	return nil, failure.Retryf("ZooKeeper has no destination %s under %s, where it has %.200s", c.destination, c.ensemble.root, fmt.Sprint(others)).
		WithFix("check %s, and that %s is the server's canal.zkServers with its chroot", fieldDestination, fieldZooKeeper)
}

// servers is the running one. With none it is all members, as a lazy one starts the
// destination for its first subscriber.
func (c *cluster) servers(ctx context.Context) ([]string, error) {
	addresses, err := ask(ctx, c, func() ([]string, error) {
		if server, err := c.holder(c.node("running")); err != nil || isAddress(server.Address) {
			return []string{server.Address}, err
		}
		return c.members()
	})
	if err == nil && len(addresses) == 0 {
		return nil, failure.Retryf("no canal server is registered for destination %s in ZooKeeper", c.destination).WithFix("start one")
	}
	return addresses, err
}

// awaitMove ends with ctx, or once another server has taken the destination over.
// The old one may be frozen, or cut off from ZooKeeper and still serving.
func (c *cluster) awaitMove(ctx context.Context, from string) error {
	for failure.Sleep(ctx, c.pollInterval()) == nil {
		if server, _ := c.holder(c.node("running")); isAddress(server.Address) && server.Address != from {
			return failure.Retryf("destination %s has moved to %s", c.destination, server.Address)
		}
	}
	return ctx.Err()
}

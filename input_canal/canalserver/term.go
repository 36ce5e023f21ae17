package canalserver

import (
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

var errReleased = leaseLost("its node in ZooKeeper was set to inactive")

func leaseLost(why string) error { return fmt.Errorf("%w: %s", standby.ErrLeaseLost, why) }

// term is the elected client's hold on its node.
type term struct {
	cluster *cluster
	node    *zk.Stat
	lease   *standby.Lease
}

var _ standby.Term = (*term)(nil)

// leaseTime ends a lease a third of the session timeout before its node can go.
func (c *cluster) leaseTime() time.Duration { return c.timeout() * 2 / 3 }

func (t *term) keepRenewing() {
	c := t.cluster
	for failure.Sleep(t.lease.Context(), c.pollInterval()) == nil {
		asked := time.Now()
		// A follower that is cut off from its leader still answers reads, but not a sync.
		if _, err := c.Sync(c.readerNode()); err != nil {
			continue
		}
		switch reader, err := c.holder(c.readerNode()); {
		case err != nil || t.lease.Err() != nil:
		case reader.owner != t.node.EphemeralOwner:
			t.lease.End(leaseLost("its node in ZooKeeper was deleted, or its session has expired"))
		case !reader.Active:
			t.lease.End(errReleased)
		default:
			t.lease.Renew(asked.Add(c.leaseTime()))
		}
	}
}

func (t *term) Lease() *standby.Lease { return t.lease }
func (t *term) Token() int64          { return t.node.Czxid }

// Close ends the session, which deletes the node if it is still ours.
func (t *term) Close() error {
	t.lease.End(leaseLost("it was handed over"))
	t.cluster.Close()
	return nil
}

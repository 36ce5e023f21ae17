package canalserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

// takeoverDelay is how long a standby leaves a free node to the client that held it.
// Canal's Java standbys wait 5 s.
func (c *cluster) takeoverDelay() time.Duration { return min(5*time.Second, c.timeout()) }

// candidate bids for the node through which canal's Java clients choose one reader.
type candidate struct {
	settings *settings
	cluster  *cluster
	// detach is nil while the candidate has no session. Unless it is called, the session
	// is closed when the bidding ends.
	detach func() bool
	// takenAt is when another client was last seen to hold the node.
	takenAt time.Time
	last    *term
	// backoff spaces out new sessions while bids fail.
	backoff failure.Backoff
}

var _ standby.Candidate = (*candidate)(nil)

// readerTaken is why a client stands by.
type readerTaken struct{ node, holder string }

func (readerTaken) Is(target error) bool { return target == standby.ErrInUse }

func (e readerTaken) Error() string {
	return fmt.Sprintf("the client at %.100s holds %s in ZooKeeper", cmp.Or(e.holder, "an unknown address"), e.node)
}

func (e *candidate) Pause() time.Duration {
	if e.detach == nil {
		return e.backoff.Next(nil)
	}
	return e.cluster.pollInterval()
}

// Bid gives up its session after a failure, since that may have won the node unawares.
func (e *candidate) Bid(ctx context.Context) (standby.Term, error) {
	if e.last != nil && errors.Is(e.last.lease.Err(), errReleased) {
		e.takenAt, e.last = time.Now().Add(e.last.cluster.takeoverDelay()), nil // the standbys go first
	}
	if e.detach == nil {
		opened, err := openCluster(ctx, e.settings)
		if err != nil {
			return nil, err
		}
		e.cluster, e.detach = opened, context.AfterFunc(ctx, opened.Close)
	}
	won, err := e.try(ctx, e.cluster)
	if err != nil && !errors.Is(err, standby.ErrInUse) {
		e.detach()
		e.detach = nil
		e.cluster.Close()
		return nil, err
	}
	e.backoff.Reset()
	if won == nil {
		return nil, err
	}
	e.detach() // the term has the session now
	e.detach, e.last = nil, won
	return won, nil
}

// try gives neither a term nor an error while the node is free and not yet to be taken.
func (e *candidate) try(ctx context.Context, c *cluster) (*term, error) {
	switch reader, err := ask(ctx, c, c.reader); {
	case err != nil:
		return nil, err
	case reader.owner != 0:
		e.takenAt = time.Now()
		return nil, readerTaken{c.readerNode(), reader.Address}
	case time.Since(e.takenAt) < c.takeoverDelay():
		return nil, nil
	}
	asked := time.Now()
	node, err := ask(ctx, c, c.createReader)
	if node == nil || err != nil {
		return nil, err
	}
	won := &term{c, node, standby.NewLease(asked.Add(c.leaseTime()), leaseLost("ZooKeeper has not confirmed it in time"))}
	go won.keepRenewing()
	return won, nil
}

// createReader returns nil if another client was faster.
func (c *cluster) createReader() (*zk.Stat, error) {
	everyone := zk.WorldACL(zk.PermAll)
	// The address has a port, or a Java client on this host would take the node for its own.
	data, _ := json.Marshal(running{Active: true, Address: *c.local.Load(), ClientID: json.Number(c.clientID)})
	session := c.SessionID()
	_, err := c.Create(c.readerNode(), data, zk.FlagEphemeral, everyone)
	if errors.Is(err, zk.ErrNoNode) {
		_, err = c.Create(c.node(c.clientID), nil, zk.FlagPersistent, everyone)
		if err == nil || errors.Is(err, zk.ErrNodeExists) {
			_, err = c.Create(c.readerNode(), data, zk.FlagEphemeral, everyone)
		}
	}
	if errors.Is(err, zk.ErrNodeExists) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	_, stat, err := c.Exists(c.readerNode())
	if err == nil && stat.EphemeralOwner != session {
		err = zk.ErrSessionExpired
	}
	return stat, err
}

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

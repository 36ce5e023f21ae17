package canalserver

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/failure"
)

// maxAnswerBytes is above ZooKeeper's own limit for a node.
const maxAnswerBytes = 4 << 20

// ensemble is the ZooKeeper of a canal cluster.
type ensemble struct {
	hosts []string
	// root is the parent of the destinations.
	root           string
	sessionTimeout time.Duration
}

func (e ensemble) isGiven() bool { return len(e.hosts) > 0 }

// cluster is a session with ZooKeeper, about one destination's nodes.
type cluster struct {
	*zk.Conn
	identity
	ensemble ensemble
	// grantedMS is the server's session timeout, and local this end of the socket.
	grantedMS atomic.Int64
	local     atomic.Pointer[string]
	lastFault atomic.Pointer[error]
}

// openCluster connects in the background. It leaves out the hosts that do not resolve,
// since the library would refuse all for one.
func openCluster(ctx context.Context, s *settings) (*cluster, error) {
	e := s.ensemble
	var hosts []string
	var faults error
	for _, address := range e.hosts {
		host, _, _ := net.SplitHostPort(address)
		_, err := net.DefaultResolver.LookupHost(ctx, host)
		faults = errors.Join(faults, err)
		if err == nil {
			hosts = append(hosts, address)
		}
	}
	if len(hosts) == 0 {
		return nil, e.unreachable(faults)
	}
	c := &cluster{identity: s.identity, ensemble: e}
	c.grantedMS.Store(e.sessionTimeout.Milliseconds())
	conn, _, err := zk.Connect(hosts, e.sessionTimeout, zk.WithDialer(c.dial), zk.WithLogger(log.New(io.Discard, "", 0)), zk.WithMaxBufferSize(maxAnswerBytes))
	if err != nil {
		return nil, e.unreachable(err)
	}
	c.Conn = conn
	return c, nil
}

func (e ensemble) unreachable(cause error) error {
	return failure.Retryf("ZooKeeper at %s does not answer: %w", strings.Join(e.hosts, ","), cause).
		WithFix("check that it runs, and that %s is the server's canal.zkServers", fieldZooKeeper)
}

func (c *cluster) timeout() time.Duration {
	return time.Duration(c.grantedMS.Load()) * time.Millisecond
}

// ask gives work until ZooKeeper may have ended the session.
func ask[T any](ctx context.Context, c *cluster, work func() (T, error)) (none T, _ error) {
	var result T
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return result, c.classify(err)
	case <-time.After(c.timeout()):
		return none, c.classify(context.DeadlineExceeded)
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

func (c *cluster) classify(err error) error {
	if fault := c.lastFault.Load(); fault != nil && errors.Is(err, zk.ErrNoServer) {
		err = *fault
	}
	switch {
	case err == nil || failure.IsClassified(err):
		return err
	case errors.Is(err, zk.ErrNoAuth):
		return failure.Stopf("ZooKeeper refuses access under %s: %w", c.ensemble.root, err).
			WithFix("let this host read the destination's nodes, and create and delete those of its client id")
	case errors.Is(err, zk.ErrInvalidPath):
		return failure.Stopf("%w", err).WithFix("correct %s, or the chroot in %s", fieldDestination, fieldZooKeeper)
	}
	return c.ensemble.unreachable(err)
}

func (c *cluster) dial(network, address string, timeout time.Duration) (net.Conn, error) {
	socket, err := net.DialTimeout(network, address, timeout)
	if err != nil {
		c.lastFault.Store(&err)
		return nil, err
	}
	c.local.Store(new(socket.LocalAddr().String()))
	// The library would wait for minutes on one frozen server.
	giveUp := time.AfterFunc(c.timeout()/3, func() { _ = socket.Close() })
	return &zkSocket{Conn: socket, cluster: c, giveUp: giveUp}, nil
}

// zkSocket looks at the start of the server's greeting: its length, a version and the
// session timeout. The library keeps that timeout to itself, and a lease must end before it.
type zkSocket struct {
	net.Conn
	cluster  *cluster
	giveUp   *time.Timer
	greeting []byte
}

func (s *zkSocket) Read(data []byte) (int, error) {
	const lengthEnd, timeoutStart, timeoutEnd = 4, 8, 12
	n, err := s.Conn.Read(data)
	if len(s.greeting) == timeoutEnd {
		return n, err
	}
	s.greeting = append(s.greeting, data[:min(n, timeoutEnd-len(s.greeting))]...)
	if len(s.greeting) >= lengthEnd && binary.BigEndian.Uint32(s.greeting) > greetingLimit {
		n, err = 0, fmt.Errorf("%v speaks another protocol", s.RemoteAddr())
	}
	if err != nil {
		s.cluster.lastFault.Store(&err)
	} else if len(s.greeting) == timeoutEnd {
		s.giveUp.Stop()
		if granted := int32(binary.BigEndian.Uint32(s.greeting[timeoutStart:])); granted > 0 {
			s.cluster.grantedMS.Store(int64(granted))
		}
	}
	return n, err
}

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

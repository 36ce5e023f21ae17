package canalserver

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
)

// Check looks for a server that takes the password and runs the destination. It
// neither subscribes, which could replace the filter, nor stands for election.
func (s *source) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(s.checkCache(ctx))
	addresses, err := s.checkCluster(ctx, &findings)
	if err != nil {
		findings.Fail(err)
		return findings
	}
	conn, err := s.findActive(ctx, addresses, func(ctx context.Context, conn *connection) error {
		_, err := conn.probe(ctx, s.settings.identity)
		return err
	})
	if err != nil {
		findings.Fail(err)
		return findings
	}
	defer conn.socket.Close()
	findings.Fail(conn.checkRivals(ctx, s.settings))
	if !conn.hasSeeds && s.settings.password != "" {
		findings.Warn(failure.Retryf("canal server %s is older than 1.1.4, so it lets anyone in, whatever the password", conn.address).
			WithFix("upgrade it, or keep others from its port"))
	}
	findings.Fail(conn.checkVersion(s.settings.serverVersion))
	return findings
}

// checkCluster returns the servers to try.
func (s *source) checkCluster(ctx context.Context, findings *preflight.Findings) ([]string, error) {
	if !s.settings.ensemble.isGiven() {
		return s.settings.addresses, nil
	}
	c, err := openCluster(ctx, s.settings)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	risks, err := ask(ctx, c, func() ([]error, error) { return c.risks(s.settings.filter) })
	if err != nil {
		return nil, err
	}
	for _, risk := range risks {
		findings.Warn(risk)
	}
	return c.servers(ctx)
}

func (c *cluster) risks(ownFilter string) (risks []error, err error) {
	reader, err := c.reader()
	if err != nil {
		return nil, err
	}
	if reader.owner != 0 {
		risks = append(risks, failure.Retryf("%v, so a new process would stand by", readerTaken{c.readerNode(), reader.Address}).
			WithFix("nothing, if that is this pipeline. If it is a client that Sluice replaces, stop it and all its standbys"))
	}
	if filter, _, _ := c.Get(c.node(c.clientID, "filter")); len(filter) > 0 && ownFilter == "" {
		risks = append(risks, failure.Retryf("an earlier client left the filter %.200s, which canal uses in place of its own", filter).
			WithFix("to go back to canal.instance.filter.regex, delete %s in ZooKeeper and restart canal", c.node(c.clientID, "filter")))
	}
	parent := c.node(c.clientID)
	acl, _, err := c.GetACL(parent)
	if errors.Is(err, zk.ErrNoNode) {
		parent = c.node()
		acl, _, err = c.GetACL(parent)
	}
	mayCreate := func(a zk.ACL) bool { return a.Perms&zk.PermCreate != 0 && (a.Scheme == "world" || a.Scheme == "ip") }
	if err == nil && !slices.ContainsFunc(acl, mayCreate) {
		err = zk.ErrNoAuth
	}
	return risks, err
}

package redis

import (
	"context"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
	"github.com/sluice/sluice/internal/redisclient"
)

// Check is preflight.Checker's.
func (w *writer) Check(ctx context.Context) (findings preflight.Findings) {
	masters, err := w.client.Info(ctx)
	if redisclient.IsDenied(err) { // writing needs no INFO
		findings.Warn(err)
	} else if err != nil {
		findings.Fail(err)
		return findings
	}
	for address, info := range masters {
		if info["role"] == "slave" {
			findings.Fail(failure.Retryf("Redis %s is a replica, and takes no writes", address).
				WithFix("give the address of its master, %s:%s", info["master_host"], info["master_port"]))
		}
		if info["cluster_enabled"] == "1" && !w.client.IsCluster() {
			findings.Fail(failure.Stopf("Redis %s is part of a cluster", address).WithFix("set `kind: cluster`"))
		}
	}
	if w.fence != nil && findings.Err() == nil {
		findings.Fail(w.fence.check(ctx))
	}
	return findings
}

package redis

import (
	"context"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/preflight"
)

// Check is preflight.Checker's.
func (w *writer) Check(ctx context.Context) (findings preflight.Findings) {
	masters, err := w.client.Info(ctx)
	if err != nil {
		findings.Fail(err)
		return findings
	}
	for address, info := range masters {
		if info["role"] == "slave" {
			findings.Fail(failure.Retryf("Redis %s is a replica, and takes no writes", address).
				WithFix("give the address of its master, %s:%s", info["master_host"], info["master_port"]))
		}
		if info["cluster_enabled"] == "1" && !w.isCluster() {
			findings.Fail(failure.Stopf("Redis %s is part of a cluster", address).WithFix("set `kind: cluster`"))
		}
	}
	return findings
}

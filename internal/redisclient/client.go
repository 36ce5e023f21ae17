package redisclient

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/internal/failure"
)

// Info returns the fields of INFO from each master, by its address.
func (c *Client) Info(ctx context.Context) (map[string]map[string]string, error) {
	var mu sync.Mutex
	masters := map[string]map[string]string{}
	ask := func(ctx context.Context, address string, master redis.Cmdable) error {
		text, err := master.Info(ctx).Result()
		info := map[string]string{}
		for line := range strings.Lines(text) {
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			info[name] = value
		}
		mu.Lock()
		defer mu.Unlock()
		masters[address] = info
		return err
	}
	var err error
	if cluster, ok := c.UniversalClient.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
			return ask(ctx, master.Options().Addr, master)
		})
	} else if err = ask(ctx, c.Address, c.UniversalClient); masters[c.Address]["redis_mode"] == kindSentinel {
		return nil, failure.Stopf("%s is a Redis sentinel, which holds no data", c.Address).WithFix("set `kind: sentinel` and master_name")
	}
	return masters, c.Classify(err)
}

// verdicts lists the answers of a server that need a person. Any other is a retry.
var verdicts = []struct {
	prefix string
	class  failure.Class
	fix    string
}{
	{"WRONGPASS", failure.Stop, "correct the user and password"},
	{"NOAUTH", failure.Stop, "set password"},
	{"DB index is out of range", failure.Stop, "correct the database number in the URL"},
	{"This instance has cluster support disabled", failure.Stop, "remove `kind: cluster`"},
	{"OOM", failure.Retry, "free memory on the server, or raise its maxmemory"},
	{"READONLY", failure.Retry, "unless a failover is under way, give the master's address"},
}

// denied matches an ACL's refusal, which each version words anew within a script.
var denied = regexp.MustCompile(`NOPERM|ACL failure in script|user executing the script can't`)

// IsDenied reports whether the user lacks a command or a key.
func IsDenied(err error) bool { return err != nil && denied.MatchString(err.Error()) }

// IsCluster reports whether the kind is cluster.
func (c *Client) IsCluster() bool {
	_, cluster := c.UniversalClient.(*redis.ClusterClient)
	return cluster
}

// Classify gives err its class and fix, and names the server. Nil, and an error
// that has its class, stay as they are.
func (c *Client) Classify(err error) error {
	if err == nil || failure.IsClassified(err) {
		return err
	}
	classified := &failure.Error{Err: fmt.Errorf("on Redis %s: %w", c.Address, err)}
	for _, verdict := range verdicts {
		// Redis 6 quotes the answer to a script's command after a dash.
		if redis.HasErrorPrefix(err, verdict.prefix) || strings.Contains(err.Error(), ": -"+verdict.prefix) {
			classified.Class, classified.Fix = verdict.class, verdict.fix
		}
	}
	if IsDenied(err) {
		classified.Class, classified.Fix = failure.Stop, "grant this user the command and the key with ACL SETUSER"
	}
	if !c.IsCluster() && redis.HasErrorPrefix(err, "MOVED") {
		classified.Class, classified.Fix = failure.Stop, "set `kind: cluster`"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		classified.Class, classified.Fix = failure.Stop, "give the server's CA in tls.root_cas_file, and use a host that its certificate names"
	}
	return classified
}

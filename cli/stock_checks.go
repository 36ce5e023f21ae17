package cli

import (
	"cmp"
	"context"
	"net"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/engine"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/preflight"
)

const dialTimeout = 5 * time.Second

type checkFunc func(context.Context) error

var _ preflight.Checker = checkFunc(nil)

func (check checkFunc) Check(ctx context.Context) (findings preflight.Findings) {
	findings.Fail(check(ctx))
	return findings
}

// stockChecker is nil unless the component is one that can be tried without
// sending it anything, and its target does not depend on the message.
func stockChecker(c engine.Component) preflight.Checker {
	text := func(field string) string {
		value, _ := c.Config[field].(string)
		return value
	}
	switch fixed, varies := mapping.Prefix(text("url")); {
	case c.Kind == "output" && c.Name == "file":
		dir, _ := mapping.Prefix(text("path"))
		return checkFunc(func(context.Context) error { return checkDirectory(filepath.Dir(dir)) })
	case c.Kind == "cache" && c.Name == "file":
		return checkFunc(func(context.Context) error { return checkDirectory(text("directory")) })
	case c.Name != "http_client" && c.Name != "http" && c.Name != "websocket", text("proxy_url") != "", varies && strings.Count(fixed, "/") < 3:
		return nil
	default:
		return checkFunc(func(ctx context.Context) error { return checkListens(ctx, fixed) })
	}
}

func checkDirectory(dir string) error {
	if err := checkpoint.CheckWritable(dir); err != nil {
		return failure.Stopf("%w", err).WithFix("use a directory that this user can write")
	}
	return nil
}

func checkListens(ctx context.Context, address string) error {
	target, err := url.Parse(address)
	if err != nil || target.Host == "" {
		return failure.Stopf("url is not of the form http://host:port/path").WithFix("correct it, and percent-encode any password in it")
	}
	port := "80"
	if target.Scheme == "https" || target.Scheme == "wss" {
		port = "443"
	}
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), port)))
	if err != nil {
		return failure.Retryf("%w", err).WithFix("start the server at %s, or correct url", target.Host)
	}
	return conn.Close()
}

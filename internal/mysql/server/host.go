package server

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Provider is who runs a server. It decides how long the binlog is kept, and
// how a setting is changed.
type Provider int

// The providers that Sluice tells apart. Any other counts as SelfManaged.
const (
	SelfManaged Provider = iota
	AmazonRDS
	AmazonAurora
	Aliyun
	Azure
	CloudSQL
)

// aliyunRetention is the default of a policy that only the console shows.
const aliyunRetention = 3 * time.Hour

// Host is how a server is run.
type Host struct {
	Variables Variables
	Provider  Provider
	// Retention is how long a binlog file is kept after its last write. It is nil
	// if files do not expire, or if that is not known.
	Retention *time.Duration

	// isGuess is set if the server does not show its retention.
	isGuess bool
}

// Host finds out how the server is run. A retention that is not nil is the
// user's word, which beats the server's.
func (c *Conn) Host(retention *time.Duration) (Host, error) {
	v := c.Variables
	rdsHours, err := c.Query("SELECT value FROM mysql.rds_configuration WHERE name = 'binlog retention hours'")
	if err != nil && !isHidden(err) {
		return Host{}, fmt.Errorf("reading how long the binlog is kept: %w", err)
	}
	h := Host{Provider: v.provider(len(rdsHours) > 0), Retention: retention, Variables: v}
	switch {
	case retention != nil:
	case len(rdsHours) > 0:
		hours, _ := strconv.Atoi(rdsHours[0][0]) // the default, NULL, promises nothing
		h.Retention = new(time.Duration(hours) * time.Hour)
	case h.isAmazon():
		h.isGuess = true
	case h.Provider == Aliyun:
		h.Retention, h.isGuess = new(aliyunRetention), true
	case v.expiry() > 0 || h.Provider == Azure: // where 0 means at once
		h.Retention = new(v.expiry())
	}
	return h, nil
}

func (v Variables) provider(hasRDSConfiguration bool) Provider {
	isAliyuns := func(name string) bool { return strings.HasPrefix(name, "rds_") || strings.HasPrefix(name, "polar") }
	switch {
	case v["aurora_version"] != "":
		return AmazonAurora
	case hasRDSConfiguration || strings.Contains(v["basedir"], "/rdsdbbin/"):
		return AmazonRDS
	case slices.ContainsFunc(slices.Collect(maps.Keys(v)), isAliyuns):
		return Aliyun
	case v["aad_auth_only"] != "" || strings.HasSuffix(v["version"], "-azure"):
		return Azure
	case strings.Contains(v["version"], "-google"):
		return CloudSQL
	}
	return SelfManaged
}

// expiry is the server's own setting, or 0 for never.
func (v Variables) expiry() time.Duration {
	if v["binlog_expire_logs_auto_purge"] == "OFF" {
		return 0
	}
	seconds, _ := strconv.ParseFloat(v["binlog_expire_logs_seconds"], 64)
	days, _ := strconv.ParseFloat(v["expire_logs_days"], 64)
	if seconds == 0 {
		seconds = days * 24 * 3600
	}
	return time.Duration(seconds) * time.Second
}

func (h Host) isAmazon() bool { return h.Provider == AmazonRDS || h.Provider == AmazonAurora }

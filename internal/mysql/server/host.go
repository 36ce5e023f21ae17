package server

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/mysql/schema"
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
	// MaxConnections is how many the account may have at once, or 0 for no limit of its own.
	MaxConnections int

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
	limit, err := c.row("SELECT @@max_user_connections") // in a session, the account's if it has one
	if err != nil {
		return Host{}, fmt.Errorf("reading the account's limit on connections: %w", err)
	}
	h.MaxConnections, _ = strconv.Atoi(limit[0])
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

// Variables are the global variables that Sluice looks at, under their
// lower-case names. Those that the server lacks are absent.
type Variables map[string]string

var variableNames = []string{
	"version", "basedir", "server_id", "server_uuid", "log_bin", "binlog_format", "binlog_row_image", "binlog_order_commits",
	"gtid_mode", "log_slave_updates", "log_replica_updates", "innodb_native_foreign_keys", "max_allowed_packet",
	"binlog_expire_logs_seconds", "binlog_expire_logs_auto_purge", "expire_logs_days", "aurora_version", "aad_auth_only",
}

func (c *Conn) readVariables() error {
	names := slices.Clone(variableNames)
	for _, setting := range settings {
		names = append(names, setting.name)
	}
	rows, err := c.Query("SHOW GLOBAL VARIABLES WHERE Variable_name IN ('" + strings.Join(names, "', '") + "')" +
		` OR Variable_name LIKE 'rds\_%' OR Variable_name LIKE 'polar%'`)
	c.Variables = Variables{}
	for _, row := range rows {
		c.Variables[strings.ToLower(row[0])] = row[1]
	}
	return err
}

func (v Variables) dialect() schema.Dialect { return schema.DialectOf(v["version"]) }

// MariaDB tells the flavor.
func (v Variables) MariaDB() bool { return strings.Contains(v["version"], "MariaDB") }

// HasBinlog reports whether the server logs at all.
func (v Variables) HasBinlog() bool { return v["log_bin"] == "ON" }

// HasGTID reports whether every new transaction gets a GTID.
func (v Variables) HasGTID() bool { return v.MariaDB() || v["gtid_mode"] == "ON" }

// LogsReplicaUpdates reports whether the server would log what it replicates.
func (v Variables) LogsReplicaUpdates() bool {
	return v["log_replica_updates"] != "OFF" && v["log_slave_updates"] != "OFF"
}

// Identity names the server, whatever its address. Offsets mean nothing on another.
func (v Variables) Identity() string {
	if v.MariaDB() {
		return "server_id " + v["server_id"]
	}
	return v["server_uuid"]
}

// These are the steps that change a server, worded for its provider and version.

// setting changes a variable, and keeps it changed.
func (h Host) setting(name, value string) string {
	switch h.Provider {
	case AmazonRDS:
		return fmt.Sprintf("set %s to %s in the instance's DB parameter group", name, value)
	case AmazonAurora:
		return fmt.Sprintf("set %s to %s in the DB cluster parameter group, and reboot the writer", name, value)
	case Aliyun:
		return fmt.Sprintf("set %s to %s under Parameters in Aliyun's console", name, value)
	case Azure:
		return fmt.Sprintf("set %s to %s under Server parameters in the Azure portal", name, value)
	case CloudSQL:
		return fmt.Sprintf("set the instance's database flag %s to %s", name, value)
	}
	if value[0] > '9' {
		value = quoteText(value)
	}
	if d := h.Variables.dialect(); d.MariaDB || d.IsMySQL57() {
		return fmt.Sprintf("SET GLOBAL %s = %s; (and the same in its option file)", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

// startupSetting changes a variable that takes a restart.
func (h Host) startupSetting(name, value string) string {
	if h.Provider == SelfManaged {
		return fmt.Sprintf("put %s=%s in its option file and restart it", name, value)
	}
	return h.setting(name, value)
}

func (h Host) binlogOnFix() string {
	switch h.Provider {
	case AmazonRDS:
		return "turn on automated backups, with a backup retention period of at least a day"
	case AmazonAurora:
		return h.setting("binlog_format", "ROW")
	case Aliyun: // where only PolarDB can have it off
		return h.setting("loose_polar_log_bin", "ON")
	case Azure:
		return h.setting("log_bin", "ON")
	case CloudSQL:
		return "turn on point-in-time recovery, or on a replica binary logging"
	}
	return "put log_bin=binlog and server_id=1 in the server's option file, remove skip-log-bin, and restart it"
}

func (h Host) gtidFix() string {
	switch {
	case h.Provider == SelfManaged:
		return "set gtid_mode=ON and enforce_gtid_consistency=ON"
	case h.isAmazon():
		return h.setting("enforce_gtid_consistency and gtid-mode", "ON")
	}
	return h.setting("enforce_gtid_consistency and gtid_mode", "ON")
}

// retentionFix keeps the binlog for a week.
func (h Host) retentionFix() string {
	_, countsSeconds := h.Variables["binlog_expire_logs_seconds"]
	switch {
	case h.isAmazon():
		return "CALL mysql.rds_set_configuration('binlog retention hours', 168);"
	case h.Provider == Aliyun:
		return "raise the local log retention in Aliyun's console, and state it in the input, as in `binlog_retention: 168h`"
	case countsSeconds:
		return h.setting("binlog_expire_logs_seconds", "604800")
	}
	return h.setting("expire_logs_days", "7")
}

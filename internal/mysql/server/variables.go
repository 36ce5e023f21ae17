package server

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/mysql/schema"
)

// Variables are the global variables that Sluice looks at, under their
// lower-case names. Those that the server lacks are absent.
type Variables map[string]string

var variableNames = []string{
	"version", "basedir", "server_id", "server_uuid", "log_bin", "binlog_format", "binlog_row_image", "binlog_order_commits",
	"gtid_mode", "log_slave_updates", "log_replica_updates", "innodb_native_foreign_keys",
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

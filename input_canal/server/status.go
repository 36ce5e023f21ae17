package server

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/input_canal/binlog"
	"github.com/sluice/sluice/input_canal/schema"
)

// Variables are the global variables that Sluice looks at, under their
// lower-case names.
type Variables map[string]string

// Variables reads them. Those that the server lacks are empty.
func (c *Conn) Variables() (Variables, error) {
	rows, err := c.Query(`SHOW GLOBAL VARIABLES WHERE Variable_name IN ('version', 'server_id', 'server_uuid', 'log_bin',
		'binlog_format', 'binlog_row_image', 'binlog_row_value_options', 'gtid_mode', 'log_slave_updates',
		'log_replica_updates', 'binlog_expire_logs_seconds', 'expire_logs_days')`)
	// A server may accept an expired password, and then refuse every query.
	if Code(err) == mysql.ER_MUST_CHANGE_PASSWORD {
		return nil, c.config.explainLogin(err)
	}
	variables := Variables{}
	for _, row := range rows {
		variables[strings.ToLower(row[0])] = row[1]
	}
	return variables, err
}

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

// Retention is how long binlog files are kept, or 0 if they do not expire.
func (v Variables) Retention() time.Duration {
	seconds, _ := strconv.ParseFloat(v["binlog_expire_logs_seconds"], 64)
	days, _ := strconv.ParseFloat(v["expire_logs_days"], 64)
	if seconds == 0 {
		seconds = days * 24 * 3600
	}
	return time.Duration(seconds) * time.Second
}

// Files lists the binlog files, oldest first, each with its size as its offset.
func (c *Conn) Files() ([]binlog.Position, error) {
	rows, err := c.Query("SHOW BINARY LOGS")
	if Code(err) == mysql.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil, c.missingGrant("REPLICATION CLIENT", "list the binlog files")
	}
	if err == nil && len(rows) == 0 {
		err = errors.New("the server lists no binlog file")
	}
	files := make([]binlog.Position, len(rows))
	for i, row := range rows {
		files[i] = positionOf(row)
	}
	return files, err
}

func positionOf(row []string) binlog.Position {
	offset, _ := strconv.ParseUint(row[1], 10, 64)
	return binlog.Position{File: row[0], Offset: offset}
}

// status is SHOW MASTER STATUS, which MySQL 8.4 renamed.
func (c *Conn) status() ([]string, error) {
	if !c.lacksMasterStatus {
		row, err := c.row("SHOW MASTER STATUS")
		if c.lacksMasterStatus = Code(err) == mysql.ER_PARSE_ERROR; !c.lacksMasterStatus {
			return row, err
		}
	}
	return c.row("SHOW BINARY LOG STATUS")
}

func (c *Conn) row(sql string) ([]string, error) {
	rows, err := c.Query(sql)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("%s gave no row", sql)
	}
	if err != nil {
		return nil, err
	}
	return rows[0], nil
}

// End is where the next transaction will be logged. Unlike the last file's
// size it is never inside one.
func (c *Conn) End() (binlog.Position, error) {
	row, err := c.status()
	if err != nil {
		return binlog.Position{}, err
	}
	return positionOf(row), nil
}

// Executed is the set of transactions that the server has logged.
func (c *Conn) Executed(mariaDB bool) (*binlog.GTIDSet, error) {
	sql := "SELECT @@GLOBAL.gtid_executed"
	if mariaDB {
		sql = "SELECT @@GLOBAL.gtid_binlog_pos"
	}
	row, err := c.row(sql)
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDs(row[0], mariaDB)
}

// Purged is the set that MySQL has run and no longer has, or never had, in its binlog.
func (c *Conn) Purged() (*binlog.GTIDSet, error) {
	row, err := c.row("SELECT @@GLOBAL.gtid_purged")
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDs(row[0], false)
}

// Tables lists the tables that hold users' rows.
func (c *Conn) Tables() ([]schema.Name, error) {
	rows, err := c.Query(`SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES
		WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') ORDER BY 1, 2`)
	names := make([]schema.Name, len(rows))
	for i, row := range rows {
		names[i] = schema.Name{Database: row[0], Table: row[1]}
	}
	return names, err
}

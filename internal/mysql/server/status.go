package server

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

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
		c.lacksMasterStatus = Code(err) == mysql.ER_PARSE_ERROR
		if !c.lacksMasterStatus {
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
func (c *Conn) Executed() (*binlog.GTIDSet, error) {
	if c.Variables.MariaDB() {
		return c.gtidVariable("gtid_binlog_pos")
	}
	return c.gtidVariable("gtid_executed")
}

// Purged is the set that MySQL has run and no longer has, or never had, in its binlog.
func (c *Conn) Purged() (*binlog.GTIDSet, error) { return c.gtidVariable("gtid_purged") }

func (c *Conn) gtidVariable(name string) (*binlog.GTIDSet, error) {
	row, err := c.row("SELECT @@GLOBAL." + name)
	if err != nil {
		return nil, err
	}
	return binlog.ParseGTIDs(row[0], c.Variables.MariaDB())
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

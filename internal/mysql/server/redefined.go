package server

import (
	"strconv"
	"strings"
)

// redefining are all of MySQL's statements that can change what the name of an existing
// table stands for, or what a later CREATE TABLE means.
var redefining = []string{"alter_table", "rename_table", "drop_table", "create_index", "drop_index", "alter_db", "drop_db"}

// These match the digests of those statements. A temporary table is in no catalog.
const (
	redefiningDigest = `'^(ALTER (TABLE|SCHEMA|DATABASE)|RENAME TABLES?|DROP (TEMPORARY )?TABLES?|DROP (INDEX|SCHEMA|DATABASE)|CREATE ((UNIQUE|FULLTEXT|SPATIAL) )?INDEX) '`
	temporaryDigest  = `'DROP TEMPORARY %'`
)

// Redefinitions is what a server can prove about its DDL, in Unix seconds by its own clock.
type Redefinitions struct {
	// Started is when the server began to count.
	Started int64
	// Last is when the last statement since then ended that altered, renamed or dropped
	// anything. It is 0 if there was none.
	Last int64
}

// Redefinitions returns nil if the server cannot account for all of its DDL.
//
// MySQL counts each statement as it begins, wherever it runs, and only a restart resets
// those counts. performance_schema dates a statement as it ends, but misses some, such as
// those in stored programs, and can be reset. So its dates hold only if its statements make
// up the whole count. A table's CREATE_TIME would prove nothing: RENAME TABLE keeps it.
func (c *Conn) Redefinitions(h Host) (*Redefinitions, error) {
	// MariaDB counts CREATE OR REPLACE with CREATE, and has no clock in its binlog to hold a date
	// against: SET timestamp moves even a file's first event. The two clouds promote a node that
	// shares the primary's storage, and has run none of its statements.
	if c.Variables.MariaDB() || h.Provider == AmazonAurora || h.Provider == Aliyun {
		return nil, nil
	}
	// Failed statements are left out, since some fail before they are counted and could stand
	// in for missed ones. So could a PREPARE, which has a digest but not the statement's name.
	dated, err := c.row(`SELECT COALESCE(SUM(COUNT_STAR - SUM_ERRORS), 0),
			(SELECT COALESCE(SUM(COUNT_STAR - SUM_ERRORS), 0) FROM performance_schema.events_statements_summary_global_by_event_name
				WHERE EVENT_NAME IN (` + quoteEach("statement/sql/", redefining) + `)),
			CEIL(COALESCE(MAX(IF(DIGEST_TEXT LIKE ` + temporaryDigest + `, 0, UNIX_TIMESTAMP(LAST_SEEN))), 0))
		FROM performance_schema.events_statements_summary_by_digest WHERE DIGEST_TEXT REGEXP ` + redefiningDigest)
	if Code(err) != 0 { // a count of none needs no dates
		dated, err = []string{"0", "0", "0"}, nil
	}
	if err != nil {
		return nil, err
	}
	status, err := c.Query("SHOW GLOBAL STATUS WHERE Variable_name IN ('Uptime', 'Ndb_cluster_node_id', " + quoteEach("Com_", redefining) + ")")
	// A row more is from NDB, which takes DDL from other servers.
	if err != nil || len(status) != len(redefining)+1 {
		return nil, unlessRefusal(err)
	}
	now, err := c.row("SELECT UNIX_TIMESTAMP()")
	if err != nil {
		return nil, err
	}
	isReadable := true
	number := func(text string) int64 {
		n, err := strconv.ParseInt(text, 10, 64)
		isReadable = isReadable && err == nil
		return n
	}
	proved, begun := &Redefinitions{Last: number(dated[2])}, int64(0)
	for _, row := range status {
		if strings.EqualFold(row[0], "Uptime") {
			proved.Started = number(now[0]) - number(row[1])
		} else {
			begun += number(row[1])
		}
	}
	if number(dated[0]) != begun || number(dated[1]) != begun || !isReadable {
		return nil, nil
	}
	return proved, nil
}

func quoteEach(prefix string, names []string) string {
	return "'" + prefix + strings.Join(names, "', '"+prefix) + "'"
}

// unlessRefusal drops the error of a server that only will not answer.
func unlessRefusal(err error) error {
	if Code(err) != 0 {
		return nil
	}
	return err
}

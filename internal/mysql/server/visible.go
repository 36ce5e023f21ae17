package server

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// A commit reaches the binlog before a SELECT can see it. This file waits out
// that window.

const (
	// snapshotPosition is how far MariaDB's SELECTs see, in two rows.
	snapshotPosition = "SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')"
	anonymousCommits = "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'"
)

func snapshotPositionOf(rows [][]string) binlog.Position {
	return positionOf([]string{rows[0][1], rows[1][1]})
}

// AwaitLoggedDDL waits out DDL that is in the binlog but that MySQL's
// information_schema does not show yet. It holds an exclusive lock until then.
// If performance_schema does not show this account those locks, waited is false.
func (c *Conn) AwaitLoggedDDL(ctx context.Context) (waited bool, err error) {
	return c.awaitRecorded(ctx, `SELECT OWNER_THREAD_ID, OWNER_EVENT_ID, OBJECT_INSTANCE_BEGIN FROM performance_schema.metadata_locks l
		JOIN performance_schema.threads t ON t.THREAD_ID = l.OWNER_THREAD_ID
		WHERE LOCK_TYPE = 'EXCLUSIVE' AND LOCK_STATUS = 'GRANTED' AND OBJECT_TYPE IN ('TABLE', 'SCHEMA')
		AND t.PROCESSLIST_COMMAND <> 'Sleep'`, "wait/lock/metadata/sql/mdl", "global_instrumentation")
}

// AwaitDDLOn is AwaitLoggedDDL for one table or database, and needs no grant.
// These statements queue behind an exclusive lock and no other, even on a name
// that does not exist yet.
func (c *Conn) AwaitDDLOn(name schema.Name) error {
	const timedOut = 3024
	sql := "SHOW COLUMNS FROM " + schema.QuoteTable(name) + " LIKE ''"
	if name.Table == "" {
		sql = "SHOW TABLES FROM " + schema.Quote(name.Database) + " LIKE ''"
	}
	switch _, err := c.Query(sql); Code(err) {
	case 0, mysql.ER_LOCK_WAIT_TIMEOUT, mysql.ER_LOCK_DEADLOCK, mysql.ER_QUERY_INTERRUPTED, timedOut:
		return err
	}
	return nil // the name is gone, broken or hidden, so it has no definition to read
}

// AwaitVisible waits until a SELECT sees the transactions that end at or before
// a position. gtids, if not nil, are those transactions.
func (c *Conn) AwaitVisible(ctx context.Context, position binlog.Position, gtids *binlog.GTIDSet) error {
	switch {
	case c.Variables.MariaDB():
		return poll(ctx, func() (bool, error) {
			rows, err := c.Query(snapshotPosition)
			return len(rows) == 2 && snapshotPositionOf(rows).Compare(position) >= 0, err
		})
	case gtids != nil && c.Variables.HasGTID():
		return poll(ctx, func() (bool, error) {
			executed, err := c.Executed()
			return err == nil && gtids.CountMissingFrom(executed) == 0, err
		})
	}
	// A transaction has its anonymous GTID from when it is logged. A prepared one shows as active
	// until its connection's next, even once it has ended, so only the statement tells of its commit.
	const logged = `SELECT THREAD_ID, EVENT_ID FROM performance_schema.events_transactions_current
		WHERE STATE = 'ACTIVE' AND GTID <> 'AUTOMATIC' AND NOT XA_STATE <=> 'PREPARED'
		UNION ALL SELECT THREAD_ID, EVENT_ID FROM performance_schema.events_statements_current
		WHERE END_EVENT_ID IS NULL AND (EVENT_NAME = 'statement/sql/xa_commit' OR UPPER(SQL_TEXT) LIKE 'XA%COMMIT%')`
	waited, err := c.awaitRecorded(ctx, logged, "transaction", "statement/sql/xa_commit",
		"global_instrumentation", "thread_instrumentation", "events_transactions_current", "events_statements_current")
	if waited || err != nil {
		return err
	}
	return c.awaitCommitQueue(ctx, position)
}

// awaitRecorded is awaitGone for a table of performance_schema. It waits only if this
// account can see that table, and that the instruments and consumers it needs are turned on.
func (c *Conn) awaitRecorded(ctx context.Context, sql string, needs ...string) (waited bool, err error) {
	enabled, err := c.Query(fmt.Sprintf(`SELECT NAME FROM performance_schema.setup_instruments WHERE ENABLED = 'YES' AND NAME IN ('%s')
		UNION ALL SELECT NAME FROM performance_schema.setup_consumers WHERE ENABLED = 'YES' AND NAME IN ('%[1]s')`,
		strings.Join(needs, "', '")))
	if len(enabled) == len(needs) {
		err = c.awaitGone(ctx, sql)
		waited = err == nil
	}
	if isHidden(err) {
		return false, nil
	}
	return waited, err
}

// awaitGone waits until none of the rows that sql gives now are left.
func (c *Conn) awaitGone(ctx context.Context, sql string) error {
	waiting, err := c.Query(sql)
	if err != nil || len(waiting) == 0 {
		return err
	}
	return poll(ctx, func() (bool, error) {
		now, err := c.Query(sql)
		waiting = slices.DeleteFunc(waiting, func(row []string) bool {
			return !slices.ContainsFunc(now, func(other []string) bool { return slices.Equal(row, other) })
		})
		return len(waiting) == 0, err
	})
}

func poll(ctx context.Context, isDone func() (bool, error)) error {
	for {
		if done, err := isDone(); done || err != nil {
			return err
		}
		if err := failure.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

// awaitCommitQueue is AwaitVisible for a MySQL with neither GTIDs nor
// performance_schema. Any account may see how many transactions are between the
// binlog and their commit, though not which. They commit in binlog order. So
// once no more are waiting than were logged after a position, none from before
// it is among them.
func (c *Conn) awaitCommitQueue(ctx context.Context, position binlog.Position) error {
	inOrder := c.Variables["binlog_order_commits"] == "ON"
	later := transactionCounter{from: position}
	return poll(ctx, func() (bool, error) {
		waiting, err := c.commitsUnderWay()
		if err != nil || waiting <= later.count {
			return err == nil, err
		}
		if inOrder {
			err = later.readOn(c) // for the next look, since the count must be the older of the two
		}
		return false, err
	})
}

// commitsUnderWay counts the transactions that hold a GTID, anonymous or not.
// One does from before it is logged until after it is visible.
func (c *Conn) commitsUnderWay() (int, error) {
	status, err := c.row(anonymousCommits)
	if err != nil {
		return 0, err
	}
	anonymous, err := strconv.Atoi(status[1])
	if err != nil || c.Variables["gtid_mode"] == "OFF" {
		return anonymous, err
	}
	owned, err := c.row("SELECT @@GLOBAL.gtid_owned") // each as GTID#thread
	if err != nil {
		return 0, err
	}
	return anonymous + strings.Count(owned[0], "#"), nil
}

// transactionCounter counts some of the transactions after a position.
type transactionCounter struct {
	count int
	// from is an event's start, and counted is that of the last transaction in count.
	from, counted binlog.Position
}

func (t *transactionCounter) readOn(c *Conn) error {
	const eventType, page = 2, 1000
	before := t.from
	sql := fmt.Sprintf("SHOW BINLOG EVENTS IN %s FROM %d LIMIT %d", quoteText(t.from.File), t.from.Offset, page)
	err := c.EachRow(sql, func(event []string) {
		t.from = positionOf(event)
		if kind := event[eventType]; (kind == "Anonymous_Gtid" || kind == "Gtid") && t.from != t.counted {
			t.count, t.counted = t.count+1, t.from
		}
	})
	if err != nil || t.from != before {
		return err
	}
	end, err := c.End()
	if err == nil && end.File != t.from.File {
		t.from = binlog.Position{File: end.File, Offset: binlog.FirstOffset}
	}
	return err
}

package server

import (
	"context"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/input_canal/binlog"
	"github.com/sluice/sluice/input_canal/schema"
	"github.com/sluice/sluice/internal/failure"
)

// A commit reaches the binlog before a SELECT can see it. This file waits out
// that window.

// LoadCatalog reads the table definitions. They reflect all DDL logged before
// the position returned, and perhaps some after it.
func (c *Conn) LoadCatalog(ctx context.Context, dialect schema.Dialect, followed func(schema.Name) bool) (*schema.Catalog, binlog.Position, error) {
	before, err := c.End()
	if err == nil && !dialect.MariaDB {
		err = c.awaitLoggedDDL(ctx)
	}
	if err != nil {
		return nil, before, err
	}
	catalog, err := schema.Load(c.Query, dialect, followed)
	return catalog, before, err
}

// awaitLoggedDDL waits out DDL that is in the binlog but that MySQL's
// information_schema does not show yet. It holds an exclusive lock until then.
func (c *Conn) awaitLoggedDDL(ctx context.Context) error {
	return c.awaitGone(ctx, `SELECT OWNER_THREAD_ID, OWNER_EVENT_ID, OBJECT_INSTANCE_BEGIN FROM performance_schema.metadata_locks l
		JOIN performance_schema.threads t ON t.THREAD_ID = l.OWNER_THREAD_ID
		WHERE LOCK_TYPE = 'EXCLUSIVE' AND LOCK_STATUS = 'GRANTED' AND OBJECT_TYPE IN ('TABLE', 'SCHEMA')
		AND t.PROCESSLIST_COMMAND <> 'Sleep'`)
}

// AwaitVisible waits until a SELECT sees the transactions that end at or before
// a position. gtids, if not nil, are those transactions.
func (c *Conn) AwaitVisible(ctx context.Context, mariaDB bool, position binlog.Position, gtids *binlog.GTIDSet) error {
	switch {
	case mariaDB:
		return poll(ctx, func() (bool, error) {
			rows, err := c.Query("SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")
			return len(rows) == 2 && positionOf([]string{rows[0][1], rows[1][1]}).Compare(position) >= 0, err
		})
	case gtids != nil:
		return poll(ctx, func() (bool, error) {
			executed, err := c.Executed(false)
			return err == nil && gtids.CountMissingFrom(executed) == 0, err
		})
	}
	if err := c.CheckCommitsVisible(); err != nil {
		return err
	}
	// A transaction has its anonymous GTID from when it is logged.
	return c.awaitGone(ctx, `SELECT THREAD_ID, EVENT_ID FROM performance_schema.events_transactions_current
		WHERE STATE = 'ACTIVE' AND GTID <> 'AUTOMATIC'`)
}

// CheckCommitsVisible fails on a MySQL that, without GTIDs, would not show its
// commits under way.
func (c *Conn) CheckCommitsVisible() error {
	rows, err := c.Query(`SELECT NAME FROM performance_schema.setup_instruments WHERE NAME = 'transaction' AND ENABLED = 'YES'
		UNION ALL SELECT NAME FROM performance_schema.setup_consumers WHERE ENABLED = 'YES'
		AND NAME IN ('global_instrumentation', 'thread_instrumentation', 'events_transactions_current')`)
	if len(rows) == 4 || err != nil && Code(err) == 0 {
		return err
	}
	return failure.Stopf("a snapshot cannot tell when a logged commit becomes visible: GTIDs are off, and performance_schema does not show transactions").
		WithFix("set gtid_mode=ON; or start the server with performance_schema=ON and its default transaction instruments, and GRANT SELECT ON performance_schema.*")
}

// awaitGone waits until none of the rows that sql gives now are left. An
// account that may not run it does not wait.
func (c *Conn) awaitGone(ctx context.Context, sql string) error {
	waiting, err := c.Query(sql)
	if err == nil && len(waiting) > 0 {
		err = poll(ctx, func() (bool, error) {
			now, err := c.Query(sql)
			waiting = slices.DeleteFunc(waiting, func(row []string) bool {
				return !slices.ContainsFunc(now, func(other []string) bool { return slices.Equal(row, other) })
			})
			return len(waiting) == 0, err
		})
	}
	if Code(err) == mysql.ER_TABLEACCESS_DENIED_ERROR {
		return nil
	}
	return err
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

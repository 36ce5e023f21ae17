package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

var errNoPosition = errors.New("the server does not tell where in its binlog a transaction begins")

// View is what the SELECTs of one transaction see of the binlog.
type View struct {
	// They see no transaction after To. They see all before From, except perhaps the last Unsure of those.
	From, To binlog.Position
	Unsure   int
	// Held is past all DDL that ran before the transaction took hold of its table.
	Held binlog.Position
}

// HasViews reports whether a View holds for a table. Other engines than InnoDB may show
// the table as it is when a SELECT begins.
func (c *Conn) HasViews(table schema.Name) (bool, error) {
	engines, err := c.Query(fmt.Sprintf("SELECT DISTINCT ENGINE FROM information_schema.TABLES WHERE TABLE_SCHEMA = %s AND TABLE_NAME = %s",
		quoteText(table.Database), quoteText(table.Table)))
	return len(engines) == 1 && engines[0][0] == "InnoDB", err
}

// OpenView starts a transaction in place of any other, which holds off DDL on a table until
// it ends. It is one request, so the server's distance does not widen the View's bounds.
func (c *Conn) OpenView(table schema.Name) (View, error) {
	const start = "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"
	hold := "SELECT 1 FROM " + schema.QuoteTable(table) + " LIMIT 0"
	if c.Variables.MariaDB() {
		return c.openMariaDBView(start, hold)
	}
	return c.openMySQLView(start, hold)
}

// openMariaDBView asks twice, since the server passes the answer through a global
// variable, which another session's SHOW STATUS can overwrite.
func (c *Conn) openMariaDBView(start, hold string) (View, error) {
	results, err := c.queryAll(start, snapshotPosition, snapshotPosition, hold, "SHOW MASTER STATUS")
	if err != nil {
		return View{}, err
	}
	if len(results[1]) != 2 || len(results[2]) != 2 || len(results[4]) == 0 {
		return View{}, errNoPosition
	}
	answers := []binlog.Position{snapshotPositionOf(results[1]), snapshotPositionOf(results[2])}
	slices.SortFunc(answers, binlog.Position.Compare)
	return View{From: answers[0], To: answers[1], Held: positionOf(results[4][0])}, nil
}

// openMySQLView counts the commits under way, as commitsUnderWay does. They become visible in
// binlog order, so of all that were logged before the count, only the last so many can be hidden.
func (c *Conn) openMySQLView(start, hold string) (View, error) {
	status, anonymous := "SHOW BINARY LOG STATUS", anonymousCommits
	if c.Variables.dialect().IsMySQLBefore(80200) {
		status = "SHOW MASTER STATUS"
	}
	if c.Variables.HasGTID() {
		anonymous = "SELECT '', IF(@@GLOBAL.gtid_mode = 'ON', 0, NULL)" // which takes far less time
	}
	results, err := c.queryAll(status, anonymous, "SELECT @@GLOBAL.gtid_owned, @@GLOBAL.binlog_order_commits", start, hold, status)
	if err != nil {
		return View{}, err
	}
	if len(results[0]) == 0 || len(results[1]) == 0 || len(results[2]) == 0 || len(results[5]) == 0 {
		return View{}, errNoPosition
	}
	end, owned, isInOrder := positionOf(results[5][0]), results[2][0][0], results[2][0][1] == "1"
	count, unknown := strconv.Atoi(results[1][0][1])
	count += strings.Count(owned, "#")
	if unknown != nil || count > 0 && !isInOrder {
		count = math.MaxInt
	}
	return View{From: positionOf(results[0][0]), To: end, Unsure: count, Held: end}, nil
}

// MariaDB makes an XA COMMIT visible a moment after its View says so, and MySQL 5.7 one that
// comes from another connection. So a View is wrong only if one was under way as it was opened.

// XACommits changes whenever such a commit begins.
func (c *Conn) XACommits() (count int64, err error) {
	if d := c.Variables.dialect(); !d.MariaDB && !d.IsMySQL57() {
		return 0, nil
	}
	status, err := c.row("SHOW GLOBAL STATUS LIKE 'Com_xa_commit'")
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(status[1], 10, 64)
}

// AwaitXACommits is XACommits, and waits until those are over. A transaction that is still
// prepared after a second is taken to be idle, since nothing else tells.
func (c *Conn) AwaitXACommits(ctx context.Context) (count int64, err error) {
	count, err = c.XACommits()
	if count == 0 {
		return 0, err
	}
	patience, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if err := c.awaitGone(patience, "XA RECOVER"); !errors.Is(err, context.DeadlineExceeded) {
		return count, err
	}
	return count, ctx.Err()
}

package server

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/mysql/binlog"
)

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
	status, err := c.row("SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'")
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
	err := c.eachRow(sql, func(event []string) {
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

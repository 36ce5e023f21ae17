package canalserver

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

var unfollowed = testcanal.Table{Database: "shop", Name: "log", Columns: orders.Columns}

func TestTransactionsAreMarkedWhereverBatchesEnd(t *testing.T) {
	log := testcanal.NewLog()
	entries := [][]byte{
		log.Begin(""), log.Insert(orders, row{"1", "a"}, row{"2", "b"}), log.Insert(unfollowed, row{"1", "a"}), log.Insert(unfollowed, row{"2", "b"}), log.End(""),
		log.Begin(""), log.Insert(unfollowed, row{"3", "c"}), log.End(""),
	}
	log.GTID = "uuid:7"
	entries = append(entries, log.Begin(""), log.Insert(orders, row{"3", "c"}), log.Update(orders, row{"3", "c"}, row{"4", "c"}), log.End(""))
	log.GTID = "uuid:8"
	entries = append(entries, log.Statement(orders, pb.EventType_ERASE, "DROP TABLE orders, items, log"))
	want := []string{"binlog.000001:4", "binlog.000001:4 end", "uuid:7", "uuid:7", "uuid:7 end", "uuid:8", "uuid:8 end"}

	for cuts := range 1 << (len(entries) - 1) {
		c, start := newCollector(testSettings(t, "exclude_tables: [shop.log]")), 0
		for end := 1; end <= len(entries); end++ {
			if cuts&(1<<(end-1)) != 0 || end == len(entries) {
				require.NoError(t, c.add(entries[start:end]...))
				start = end
			}
		}
		require.Equal(t, want, c.transactions, "cuts %b", cuts)
		require.Equal(t, c.lastID, c.progress.delivered.Load())
	}
}

func TestTheEndOfATransactionThatFillsAChunk(t *testing.T) {
	log, note := testcanal.NewLog(), strings.Repeat("x", chunkBytes)
	c := decodeAll(t, "", log.Begin(""), log.Insert(orders, row{"1", note}, row{"2", note}), log.End(""))
	require.Equal(t, []string{"binlog.000001:4", "binlog.000001:4 end"}, c.transactions)
}

func TestAChangeWaitsForItsEndUnacknowledgedAndNotForLong(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, "exclude_tables: [shop.log]"))
	require.NoError(t, c.add(log.Begin(""), log.Insert(orders, row{"1", "a"})))
	require.NoError(t, c.add(log.Insert(unfollowed, row{"1", "a"})))
	require.Empty(t, c.bodies)
	require.Zero(t, c.progress.delivered.Load())
	require.False(t, c.xaQueue.isEmpty())

	c.xaQueue.batchAt = time.Now().Add(-endWait)
	require.NoError(t, c.idle())
	require.Equal(t, []string{"binlog.000001:4"}, c.transactions)
	require.EqualValues(t, 2, c.progress.delivered.Load())
}

func TestARejectFollowsTheChangesThatWereHeld(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	require.NoError(t, c.add(log.Begin(""), log.Insert(orders, row{"1", "a"})))
	require.NoError(t, c.add(log.Insert(orders, row{"2", "\uFFFD"}, row{"3", "c"}), log.End("")))
	require.Equal(t, []string{"1", `"2"`, "3"}, c.pick("after.id"))
	require.Equal(t, []string{"binlog.000001:4", "", "binlog.000001:4 end"}, c.transactions)
}

func TestRowsWithNoBeginAreNotHeld(t *testing.T) {
	log, c := testcanal.NewLog(), newCollector(testSettings(t, ""))
	require.NoError(t, c.add(log.Insert(orders, row{"1", "a"}), log.End("")))
	log.GTID = "uuid:7"
	require.NoError(t, c.add(log.Insert(orders, row{"2", "b"})))
	require.NoError(t, c.add(log.Insert(orders, row{"3", "c"}), log.End("")))
	require.Equal(t, []string{"", "uuid:7", "uuid:7 end"}, c.transactions)
}

func TestUndoingIsATransactionOfItsOwn(t *testing.T) {
	log := testcanal.NewLog()
	log.GTID = "uuid:7"
	c := decodeAll(t, "", log.Begin("a"), log.Insert(orders, row{"1", "a"}, row{"2", "b"}), log.End("a"))
	log.GTID = "uuid:8"
	require.NoError(t, c.add(log.Verdict(pb.EventType_XAROLLBACK, "a")))
	require.Equal(t, []string{"uuid:7", "uuid:7 end", "uuid:8", "uuid:8 end"}, c.transactions)
}

package binlog_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// follow points a server at a primary, without starting it.
func follow(tb testing.TB, replica *testserver.MySQL, primary string, byGTID bool) {
	host, port, _ := strings.Cut(primary, ":")
	sql := fmt.Sprintf("CHANGE MASTER TO MASTER_HOST='%s', MASTER_PORT=%s, MASTER_USER='root', MASTER_USE_GTID=slave_pos", host, port)
	if replica.Flavor == testserver.MySQL57 {
		sql = strings.TrimSuffix(sql, ", MASTER_USE_GTID=slave_pos")
	} else if replica.Flavor != testserver.MariaDB {
		sql = fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='root'", host, port)
		if byGTID {
			sql += ", SOURCE_AUTO_POSITION=1"
		}
	}
	replica.Exec(tb, "", sql)
}

// pair is a primary and its replica, behind one address.
type pair struct {
	*database
	replica *testserver.MySQL
	proxy   *testserver.Proxy
}

func newPair(t *testing.T, s setup) pair {
	primary, replica := s.start(t), s.start(t, "--log-slave-updates")
	replica.Exec(t, "", "FLUSH BINARY LOGS") // so that offsets differ
	follow(t, replica, primary.Addr, len(s.flags) > 0)
	replica.Exec(t, "", "START REPLICA")
	p := pair{newDatabase(t, primary, workloadTable, "CREATE TABLE synced (id INT AUTO_INCREMENT PRIMARY KEY)"), replica, testserver.StartProxy(t, primary.Addr)}
	p.dsn = testserver.ReaderDSN(p.proxy.Addr)
	return p
}

func (p pair) awaitReplica() {
	p.exec("INSERT INTO synced VALUES ()")
	query := "SELECT COUNT(*) FROM " + p.name + ".synced"
	want := p.server.Query(p.tb, query)[0][0]
	require.Eventually(p.tb, func() bool {
		var got string
		return p.replica.Admin.QueryRow(query).Scan(&got) == nil && got == want
	}, testbinary.Patience, 20*time.Millisecond)
}

func (p pair) promote() {
	p.server.Kill()
	p.replica.Exec(p.tb, "", "STOP REPLICA", "RESET REPLICA ALL")
	p.server = p.replica
	p.proxy.Redirect(p.replica.Addr)
}

func TestPromotionUnderLoad(t *testing.T) {
	onSetups(t, []setup{mysqlGTID, mariaDB}, func(t *testing.T, s setup) {
		p, sink := newPair(t, s), newSink(t)
		process := p.configure("", sink.batchOutput()).Start().AwaitReady()
		stop := p.startWorkload(5, time.Millisecond, nil)
		sink.awaitMore(process, 300)
		p.exec("CREATE TABLE xa LIKE t")
		prepareXA(p.database, "first", "INSERT INTO xa VALUES (2, 1, 'xa')")
		prepareXA(p.database, "across", "INSERT INTO xa VALUES (3, 1, 'undone')")("ROLLBACK")
		prepareXA(p.database, "across", "INSERT INTO xa VALUES (1, 1, 'xa')")
		sink.awaitMore(process, 300)
		p.proxy.Redirect("") // the reader falls behind, and DDL passes unseen
		time.Sleep(200 * time.Millisecond)
		stop()
		p.exec("ALTER TABLE synced COMMENT 'later'")
		p.awaitReplica()
		p.promote()
		stop = p.startWorkload(6, time.Millisecond, nil)
		sink.awaitMore(process, 300)
		stop()
		p.exec("XA COMMIT 'across'", "XA COMMIT 'first'")
		require.Contains(t, process.Stop().Log(), "going on by GTID")
		p.catchUp().Succeeds()
		sink.requireEqual(p.database, "t")
		sink.requireEqual(p.database, "xa")
	})
}

func TestPromotionOfAReplicaThatIsBehind(t *testing.T) {
	onSetups(t, []setup{mysqlGTID, mariaDB}, func(t *testing.T, s setup) {
		p := newPair(t, s)
		p.awaitReplica()
		p.configure("").mark()
		p.replica.Exec(t, "", "STOP REPLICA")
		p.exec("INSERT INTO t VALUES (1, 1, 'lost')")
		require.Len(t, p.changes(), 1)
		p.promote()
		p.exec("INSERT INTO t VALUES (2, 1, 'new')", "INSERT INTO t VALUES (3, 1, 'new')")
		p.stops("lacks", "a replica that is behind")
	})
}

func TestPromotionWithoutGTIDs(t *testing.T) {
	t.Parallel()
	p := newPair(t, mysqlOffsets)
	p.configure("").mark().exec("INSERT INTO t VALUES (1, 1, 'unread')")
	p.awaitReplica()
	p.promote()
	log := p.Start().FailsWith("belongs to another server").Log()
	require.Contains(t, p.checkpoint("set", suggestedPosition(t, log)).Succeeds().Stdout(), "cannot be compared")
	require.Contains(t, p.changes(), `insert {"id":1,"n":1,"note":"unread"}`)
}

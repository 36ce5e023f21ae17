package sinks

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// shop is a table `items` that changes at random.
type shop struct {
	t        *testing.T
	server   *testserver.MySQL
	database string
	session  *testserver.Session
	random   *rand.Rand
	ids      int
	step     int
}

func newShop(t *testing.T, server *testserver.MySQL, count int) *shop {
	s := &shop{t: t, server: server, database: server.NewDatabase(t), random: rand.New(rand.NewPCG(8, 2)), ids: 2 * count}
	s.moveTo(server)
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("(%d, 0, 'first')", 2*i+1)
	}
	s.session.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY, step INT NOT NULL, note VARCHAR(40) NOT NULL)",
		"INSERT INTO items VALUES "+strings.Join(values, ","))
	return s
}

func (s *shop) moveTo(server *testserver.MySQL) {
	s.server, s.session = server, server.Session(s.t, s.database)
	s.t.Cleanup(s.session.Close)
}

func (s *shop) table() string { return s.database + ".items" }

// change runs inserts, updates, deletes and key changes. It leaves alone the ids
// that end in 9, so only a snapshot can bring those to a copy.
func (s *shop) change(statements int) {
	anyID := func() int { return 10*s.random.IntN(s.ids/10) + 1 + s.random.IntN(8) }
	for range statements {
		s.step++
		id := anyID()
		where := fmt.Sprintf("WHERE id >= %d AND id %% 10 <> 9 ORDER BY id", id)
		s.session.Exec(s.t, []string{
			fmt.Sprintf("REPLACE INTO items (id, step, note) VALUES (%d, %d, 'né \"%[2]d\"')", id, s.step),
			fmt.Sprintf("UPDATE items SET step = %d %s LIMIT 8", s.step, where),
			fmt.Sprintf("DELETE FROM items %s LIMIT 1", where),
			fmt.Sprintf("UPDATE IGNORE items SET id = %d, step = %d %s LIMIT 1", anyID(), s.step, where),
		}[s.random.IntN(4)])
	}
}

// awaitCopies marks the end of the changes with a row, and requires each copy
// to equal the table once the mark has arrived and the snapshot has ended.
func (s *shop) awaitCopies(process *testbinary.Process, copies ...func() map[string]string) {
	s.t.Helper()
	s.step++
	s.session.Exec(s.t, fmt.Sprintf("REPLACE INTO items (id, step, note) VALUES (0, %d, 'mark')", s.step))
	want := tableRows(s.t, s.server, s.table())
	for _, read := range copies {
		var got rows
		for deadline := time.Now().Add(testbinary.Patience); time.Now().Before(deadline) && !process.Exited(); time.Sleep(50 * time.Millisecond) {
			got = jsonRows(read())
			if maps.Equal(want, got) {
				break
			}
		}
		require.Empty(s.t, differences(want, got), process.Log())
	}
}

func differences(want, got rows) (found []string) {
	ids := maps.Clone(want)
	maps.Copy(ids, got)
	for id := range ids {
		if want[id] != got[id] && len(found) < 10 {
			found = append(found, fmt.Sprintf("row %s is %q, not %q", id, got[id], want[id]))
		}
	}
	return found
}

func TestCopiesEndEqualToATableThatChangesDuringItsSnapshot(t *testing.T) {
	t.Parallel()
	for _, flavor := range testserver.MainFlavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			const count, kills = 8000, 4
			s, i, redis := newShop(t, testserver.SharedMySQL(t, flavor), count), newIndex(t), testserver.StartRedis(t)
			const config = `
input:
  mysql_binlog:
    dsn: %s
    tables: [%s.*]
    start_from: snapshot
    snapshot: {%s}
output:
  broker:
    pattern: fan_out_sequential_fail_fast
    outputs:
      - search_writer: {url: %q, index: %s}
      - redis_writer: {url: %q, key: 'item:${! this.key.id }', mode: set}
`
			pipeline := testbinary.New(t, config, s.server.DSN(), s.database, "max_chunk_rows: 20, max_rows_per_second: 100", i.URL(), i.name, redis.URL())
			loaded := func() int { return len(redis.Client.Keys(t.Context(), "item:*9").Val()) }
			s.ids = 1000 // where the slow part of the snapshot is
			for kill := range kills {
				process, before := pipeline.Start(), loaded()
				process.Await("more of the snapshot", func() bool {
					s.change(3)
					return loaded() > before+10
				})
				if kill == 1 {
					s.session.Exec(t, "ALTER TABLE items ADD extra INT", "UPDATE items SET extra = id WHERE id % 50 = 1 AND id < 2000")
				}
				s.change(s.random.IntN(30))
				process.Kill()
				s.change(20)
			}
			require.Less(t, loaded(), count/5, "the snapshot was still running at the last kill")

			pipeline.Configure(config, s.server.DSN(), s.database, "max_chunk_rows: 200", i.URL(), i.name, redis.URL())
			process := pipeline.Start().AwaitReady()
			s.ids = 2 * count
			s.change(300)
			s.awaitCopies(process, func() map[string]string { return cached(t, redis, "item:") }, func() map[string]string { return i.documents(t) })
			process.Stop()
		})
	}
}

func TestALateWriteChangesNothingAlsoAcrossAFailover(t *testing.T) {
	t.Parallel()
	gtid := []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}
	primary, replica := testserver.StartMySQL(t, testserver.MySQL84, gtid...), testserver.StartMySQL(t, testserver.MySQL84, gtid...)
	host, port, _ := strings.Cut(primary.Addr, ":")
	replica.Exec(t, "", fmt.Sprintf("CHANGE REPLICATION SOURCE TO SOURCE_HOST='%s', SOURCE_PORT=%s, SOURCE_USER='%s', SOURCE_PASSWORD='%s', SOURCE_AUTO_POSITION=1, GET_SOURCE_PUBLIC_KEY=1",
		host, port, testserver.ReaderUser, testserver.ReaderPassword), "START REPLICA")
	s, i := newShop(t, primary, 20), newIndex(t)
	database, search := testserver.StartProxy(t, primary.Addr), startHolder(t, i.URL())
	pipeline := testbinary.New(t, `
input:
  mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot}
output:
  search_writer: {url: %q, index: %s}
`, testserver.ReaderDSN(database.Addr), s.table(), search.URL, i.name)
	process := pipeline.Start()
	documents := func() map[string]string { return i.documents(t) }
	s.awaitCopies(process, documents)

	// Each request that is held updates a row, inserts one and deletes one; the
	// changes that overtake it undo all three.
	holdBack := func(step int) (deliver func()) {
		s.session.Exec(t, "REPLACE INTO items VALUES (101, 0, 'kept'), (103, 0, 'kept')")
		s.awaitCopies(process, documents)
		deliver = search.holdNext(t, process, func() {
			s.session.Exec(t, "BEGIN", fmt.Sprintf("UPDATE items SET step = %d WHERE id = 101", step),
				"INSERT INTO items VALUES (102, 0, 'late')", "DELETE FROM items WHERE id = 103", "COMMIT")
		})
		s.awaitCopies(process, documents)
		return deliver
	}
	overtake := func(deliverLate func()) {
		s.session.Exec(t, "UPDATE items SET step = -1 WHERE id = 101", "DELETE FROM items WHERE id = 102", "INSERT INTO items VALUES (103, -1, 'back')")
		s.awaitCopies(process, documents)
		before := documents()
		deliverLate()
		require.Equal(t, before, documents())
	}
	overtake(holdBack(1))

	fromPrimary := holdBack(2)
	executed := primary.Query(t, "SELECT @@gtid_executed")[0][0]
	require.Equal(t, "0", replica.Query(t, "SELECT WAIT_FOR_EXECUTED_GTID_SET('"+executed+"', 90)")[0][0])
	primary.Kill()
	replica.Exec(t, "", "STOP REPLICA", "RESET REPLICA ALL")
	s.moveTo(replica)
	database.Redirect(replica.Addr)
	overtake(fromPrimary)

	fromLastProcess := holdBack(3)
	process.Kill()
	process = pipeline.Start()
	overtake(fromLastProcess)
}

func TestStandbyKeepsTheIndexEqualThroughAPauseAndARedisRestart(t *testing.T) {
	t.Parallel()
	s, i, redis := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 200), newIndex(t), testserver.StartRedis(t)
	search := startHolder(t, i.URL())
	start := func() *testbinary.Process {
		return testbinary.New(t, `
input:
  mysql_binlog:
    dsn: %s
    tables: [%s]
    start_from: snapshot
    checkpoint: {cache: positions, key: shop}
output:
  search_writer: {url: %q, index: %s}
cache_resources:
  - label: positions
    redis_checkpoint: {url: %q, lease: 2s}
`, s.server.DSN(), s.table(), search.URL, i.name, redis.URL()).Start()
	}
	documents := func() map[string]string { return i.documents(t) }
	leader := start()
	s.awaitCopies(leader, documents)
	standby := start()
	standby.AwaitLog("Standing by")

	// The leader is paused with a failed batch to send again and more in its queue.
	search.refusing.Store(true)
	s.change(100)
	leader.AwaitLog("503 Service Unavailable")
	leader.Signal(syscall.SIGSTOP)
	search.refusing.Store(false)
	s.change(200)
	s.awaitCopies(standby, documents)
	seen := len(leader.Log())
	leader.Signal(syscall.SIGCONT)
	leader.Await("the old leader standing by", func() bool { return strings.Contains(leader.Log()[seen:], "Standing by") })
	s.awaitCopies(standby, documents)

	s.change(100)
	redis.Kill()
	s.change(100)
	redis.Start(t)
	s.change(100)
	s.awaitCopies(standby, documents)

	standby.Kill()
	s.change(100)
	s.awaitCopies(leader, documents)
}

package binlog_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	keylessTable = "CREATE TABLE t (a INT, note VARCHAR(9), twice INT AS (2 * a), KEY (a))"
	// The writers leave this row alone, so no pass is empty.
	keylessFirst = "INSERT INTO t (a, note) VALUES (-1, 'first')"
)

// keylessChange has few values to choose from, so most rows have equals.
func keylessChange(r *rand.Rand) []string {
	const values = 20
	a, other, note := r.IntN(values), r.IntN(values), pick(r, "'é'", "NULL")
	return []string{pick(r,
		fmt.Sprintf("INSERT INTO t (a, note) VALUES (%d, %s)", a, note),
		fmt.Sprintf("INSERT INTO t (a, note) VALUES (%d, %s), (%[1]d, %[2]s)", a, note),
		fmt.Sprintf("UPDATE t SET a = %d, note = %s WHERE a = %d LIMIT 1", other, note, a),
		fmt.Sprintf("DELETE FROM t WHERE a = %d LIMIT 2", a),
	)}
}

// writeWithoutPause runs each writer's next statements as fast as the server takes them.
func (d *database) writeWithoutPause(writers int, next func(*rand.Rand) []string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	for range writers {
		session, r := d.server.Session(d.tb, d.name), seeded(rand.Uint64())
		session.Exec(d.tb, "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
		running.Go(func() {
			defer session.Close()
			for ctx.Err() == nil {
				for _, statement := range next(r) {
					_, _ = session.ExecContext(context.Background(), statement) // which may meet a deadlock
				}
			}
		})
	}
	stop = func() {
		cancel()
		running.Wait()
	}
	d.tb.Cleanup(stop)
	return stop
}

type multiset map[string]int

func (m multiset) add(image []byte, count int) {
	if row := gjson.ParseBytes(image); row.IsObject() {
		text := row.Get("a").Raw + " " + strings.ReplaceAll(strings.Trim(row.Get("note").Raw, `"`), "null", "NULL")
		m[text] += count
		if m[text] == 0 {
			delete(m, text)
		}
	}
}

// requireExactPasses takes all events since t was empty. Each pass must give just what
// the changes before it have made, and those after it must lead to the table.
func (d *database) requireExactPasses(events []event, wantPasses int) {
	rows, passes := multiset{}, 0
	for i := 0; i < len(events); {
		if e := events[i]; e.Op != "snapshot" {
			rows.add(e.Before, -1)
			rows.add(e.After, +1)
			i++
			continue
		}
		loaded := multiset{}
		for number := 0; i < len(events) && events[i].Op == "snapshot" && strings.HasSuffix(events[i].Position, fmt.Sprint(":", number)); number++ {
			loaded.add(events[i].After, +1)
			i++
		}
		passes++
		require.True(d.tb, maps.Equal(rows, loaded), "pass %d gave %v, and not %v", passes, loaded, rows)
	}
	require.Equal(d.tb, wantPasses, passes)
	selected := multiset{}
	for _, row := range d.server.Query(d.tb, "SELECT a, note FROM "+d.name+".t") {
		selected[row[0]+" "+row[1]]++
	}
	require.Equal(d.tb, selected, rows)
}

// loadAgain reads t in a run of its own each time, and then follows it to its end.
func (d *database) loadAgain(passes int, stopWriters func()) (events []event) {
	for range passes {
		d.Command("snapshot", testbinary.ConfigFile, d.name+".t").Succeeds()
		events = append(events, parse(d.tb, d.catchUp().Succeeds().Lines())...)
	}
	stopWriters()
	return append(events, parse(d.tb, d.catchUp().Succeeds().Lines())...)
}

func keylessPasses() int {
	if isLong() {
		return 40
	}
	return 3
}

func TestAKeylessTableIsExactUnderConstantWrites(t *testing.T) {
	durable := []string{"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1"}
	// With this delay some commit is nearly always logged and not yet visible.
	slowDisk := append([]string{"--binlog-group-commit-sync-delay=1000"}, durable...)
	setups := []setup{
		mysqlOffsets, mysql57, rdsDefaults,
		{"mysql-gtid-slow-disk", testserver.MySQL9, append(slowDisk, gtidFlags...)},
		{"mysql-in-any-order", testserver.MySQL84, append([]string{"--binlog-order-commits=OFF"}, gtidFlags...)},
		{"mariadb-durable", testserver.MariaDB, durable},
	}
	// Rows are compared in another way where no column is virtual.
	tables := []string{keylessTable, "CREATE TABLE t (a INT, note CHAR(9), price DECIMAL(5,2) DEFAULT 1.5, at TIMESTAMP(3) DEFAULT '2020-01-02', KEY (a))"}
	for i, s := range setups { // one at a time, so that each has the cores to itself
		t.Run(s.name, func(t *testing.T) {
			d := newDatabase(t, s.start(t), tables[i%len(tables)])
			d.dsn = testserver.ReaderDSN(testserver.StartDistantProxy(t, d.server.Addr, 4*time.Millisecond))
			d.configure("").mark().exec(keylessFirst)
			d.requireExactPasses(d.loadAgain(keylessPasses(), d.writeWithoutPause(6, keylessChange)), keylessPasses())
		})
	}
}

// DDL waits for the views of a search, and the search's next view waits for that DDL.
func TestAKeylessTableIsExactUnderDDL(t *testing.T) {
	d := newDatabase(t, mysqlGTID.start(t, "--sync-binlog=1", "--binlog-group-commit-sync-delay=1000"), keylessTable)
	d.dsn = testserver.ReaderDSN(testserver.StartDistantProxy(t, d.server.Addr, 4*time.Millisecond))
	d.configure("").mark().exec(keylessFirst)
	stopRows := d.writeWithoutPause(4, keylessChange)
	stopDDL := d.writeWithoutPause(1, func(r *rand.Rand) []string {
		time.Sleep(time.Duration(r.IntN(400)) * time.Millisecond)
		return []string{"ALTER TABLE t FORCE"}
	})
	d.requireExactPasses(d.loadAgain(keylessPasses(), func() {
		stopDDL()
		stopRows()
	}), keylessPasses())
}

func TestAKeylessTableIsExactUnderXA(t *testing.T) {
	d := newDatabase(t, mariaDB.start(t), keylessTable)
	d.mark().exec(keylessFirst)
	idle := d.server.Session(t, d.name)
	defer idle.Close()
	stop := d.writeWithoutPause(3, func(r *rand.Rand) []string {
		name := fmt.Sprintf(" '%d'", r.Uint64())
		return []string{"XA START" + name, fmt.Sprintf("INSERT INTO t (a) VALUES (%d)", r.Int32()/2), "XA END" + name, "XA PREPARE" + name, "XA COMMIT" + name}
	})
	d.requireExactPasses(d.loadAgain(keylessPasses(), func() {
		stop()
		// One that stays prepared holds up no pass for long.
		idle.Exec(t, "XA START 'idle'", "INSERT INTO t (a) VALUES (-2)", "XA END 'idle'", "XA PREPARE 'idle'")
		d.Command("snapshot", testbinary.ConfigFile, d.name+".t").Succeeds()
	}), keylessPasses()+1)
}

// MyISAM has no views, so a pass needs a moment with no change.
func TestAKeylessTableThatCannotBeExactWaits(t *testing.T) {
	d := newDatabase(t, mariaDB.start(t), keylessTable+" ENGINE=MyISAM",
		"CREATE TABLE prefixed (id TEXT, n INT, PRIMARY KEY (id(5))) ENGINE=MyISAM", "INSERT INTO prefixed VALUES ('a', 0)",
		"CREATE TABLE u (id INT PRIMARY KEY) SELECT 1 id")
	d.dsn = testserver.ReaderDSN(testserver.StartDistantProxy(t, d.server.Addr, 40*time.Millisecond))
	d.configure("").mark().exec(keylessFirst)
	stop := d.writeWithoutPause(2, func(r *rand.Rand) []string {
		time.Sleep(5 * time.Millisecond)
		return append(keylessChange(r), "UPDATE prefixed SET n = n + 1")
	})
	d.Command("snapshot", testbinary.ConfigFile, d.name+".*").Succeeds()
	process := d.Start()
	process.AwaitLog("Snapshot of " + d.name + ".prefixed is complete: 1 rows")
	process.AwaitLog("Snapshot of " + d.name + ".u is complete: 1 rows")
	require.Regexp(t, "The snapshot of "+d.name+".t waits.*add a primary key", process.Log())
	stop()
	process.AwaitLog("Snapshot of " + d.name + ".t is complete")
	d.requireExactPasses(slices.DeleteFunc(parse(t, process.Stop().Lines()), func(e event) bool { return e.Table != "t" }), 1)
}

func TestAKeylessTableOverOneConnection(t *testing.T) {
	t.Parallel()
	server := mariaDB.start(t)
	for _, engine := range []string{"InnoDB", "MyISAM"} {
		d := newDatabase(t, server, keylessTable+" ENGINE="+engine, "ALTER USER cdc WITH MAX_USER_CONNECTIONS 0")
		d.mark().exec(keylessFirst, "ALTER USER cdc WITH MAX_USER_CONNECTIONS 2")
		stop := d.writeWithoutPause(1, func(r *rand.Rand) []string {
			time.Sleep(20 * time.Millisecond)
			return keylessChange(r)
		})
		d.requireExactPasses(d.loadAgain(1, stop), 1)
	}
}

// A pass on MariaDB needs no row of a change, since the server tells its position.
func TestAKeylessTableWithPartialRowsIsReadOnMariaDB(t *testing.T) {
	d := newDatabase(t, mariaDB.start(t, "--binlog-row-image=MINIMAL"), "CREATE TABLE t (a INT, note VARCHAR(9), extra INT)")
	d.mark().exec(keylessFirst)
	stop := d.writeWithoutPause(4, func(r *rand.Rand) []string { return []string{"INSERT INTO t (a, note) VALUES (1, 'same')"} })
	d.requireExactPasses(d.loadAgain(keylessPasses(), stop), keylessPasses())
}

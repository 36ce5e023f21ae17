package binlog_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// keyKind is a kind of key, which a snapshot splits into ranges in its own way.
type keyKind struct {
	// columns declares `id` and `part`. id and part are their values, in terms of n.
	columns, id, part string
}

var keyKinds = []keyKind{
	{"id INT PRIMARY KEY, part INT NOT NULL", "n", "0"},
	{"id BIGINT PRIMARY KEY, part INT NOT NULL", "(n DIV 150 * 1500 + n % 150 * IF(n DIV 150 % 2, 1, 10)) * 1000003 - 500000000", "0"},
	{"id BIGINT UNSIGNED PRIMARY KEY, part INT NOT NULL", "n + (n DIV 130 << 59)", "0"},
	{"id INT, part INT, PRIMARY KEY (id, part)", "IF(n < 360, n DIV 3, n DIV 80 * 100)", "n"},
	{"id VARCHAR(32) PRIMARY KEY, part INT NOT NULL", "IF(n % 2, UPPER(MD5(n)), MD5(n))", "0"},
	{"id INT, part INT, PRIMARY KEY (part DESC, id)", "n", "n % 5"},
}

// busyTable has the rows 1 to rows at first.
type busyTable struct {
	keyKind
	name string
	rows int
}

// key gives the SQL of row n's id and part.
func (t busyTable) key(n int) (id, part string) {
	number := strings.NewReplacer("n", fmt.Sprint(n))
	return number.Replace(t.id), number.Replace(t.part)
}

// change is a random statement. Each leaves the version in the rows that it writes.
func (t busyTable) change(r *rand.Rand, version int64) string {
	id, part := t.key(r.IntN(t.rows + 20))
	otherID, otherPart := t.key(r.IntN(2*t.rows + 20))
	from := fmt.Sprintf(" WHERE id >= %s ORDER BY id, part LIMIT ", id)
	switch n := r.IntN(400); {
	case n < 2 && version < 1000: // each starts the table again
		return fmt.Sprintf("ALTER TABLE %s ADD extra%d INT", t.name, version)
	case n < 6 && t.rows < 100: // it would hide rows that a larger table has lost
		return "TRUNCATE " + t.name
	}
	return pick(r,
		fmt.Sprintf("INSERT IGNORE INTO %s (id, part, n, note) VALUES (%s, %s, %d, 'new')", t.name, id, part, version),
		fmt.Sprintf("UPDATE %s SET n = %d%s%d", t.name, version, from, 1+r.IntN(20)),
		fmt.Sprintf("UPDATE %s SET note = 'note %d'%s2", t.name, version, from),
		fmt.Sprintf("UPDATE IGNORE %s SET id = %s, part = %s, n = %d%s1", t.name, otherID, otherPart, version, from),
		fmt.Sprintf("DELETE FROM %s%s1", t.name, from))
}

func createBusyTables(d *database, r *rand.Rand) (tables []busyTable) {
	for i, kind := range r.Perm(2 * len(keyKinds)) {
		t := busyTable{keyKinds[kind/2], fmt.Sprintf("%s.t%02d", d.name, i), 600}
		if kind%2 == 0 {
			t.rows = 1 + r.IntN(40) // several of these are read at once
		}
		d.exec(fmt.Sprintf("CREATE TABLE %s (%s, n BIGINT NOT NULL, note TEXT NOT NULL)", t.name, t.columns), fill(t.name, t.id+", "+t.part+", 0, 'old'", t.rows))
		tables = append(tables, t)
	}
	return tables
}

// startWriters mostly changes the table that is being sent, and the next.
func startWriters(d *database, sink *sink, r *rand.Rand, tables []busyTable) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	var version atomic.Int64
	for range 3 {
		own := seeded(r.Uint64())
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				current := sink.lastSnapshotTable()
				table := pick(own, tables[current], tables[current], tables[(current+1)%len(tables)], pick(own, tables...))
				_, _ = d.server.Admin.Exec(table.change(own, version.Add(1))) // which may meet a deadlock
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

// TestSnapshotOverSeveralConnections changes all tables while they are read, through kills
// and with other settings after each. The distance keeps SELECTs and the stream apart.
func TestSnapshotOverSeveralConnections(t *testing.T) {
	minimal := setup{"minimal-images", testserver.MySQL84, append([]string{"--binlog-row-image=MINIMAL"}, gtidFlags...)}
	setups, rounds := []setup{mysqlOffsets, mariaDB, minimal}, 1
	if isLong() {
		setups, rounds = append(setups, mysqlGTID, mysql57, rdsDefaults), 10
	}
	onSetups(t, setups, func(t *testing.T, s setup) {
		server := s.start(t)
		for round := range rounds {
			r := seeded(uint64(100*round + len(s.name)))
			d, sink := newDatabase(t, server), newSink(t)
			d.dsn = testserver.ReaderDSN(testserver.StartDistantProxy(t, server.Addr, 2*time.Millisecond))
			tables := createBusyTables(d, r)
			d.checkpoint("set", "snapshot").Succeeds() // so that the stream has every change
			stop := startWriters(d, sink, r, tables)
			configure := func() *database {
				return d.configure(fmt.Sprintf("start_from: snapshot, snapshot: {connections: %d, max_chunk_rows: %d, max_rows_per_second: %d}",
					pick(r, 1, 3, 4, 8), pick(r, 15, 40, 90), pick(r, 0, 3000)), sink.batchOutput())
			}
			isOver := func() bool { return sink.countOf("snapshot") > 0 && !strings.Contains(d.stored(), `"snapshot"`) }
			for range 3 {
				process, enough := configure().Start(), sink.countOf("snapshot")+100+r.IntN(1000)
				process.AwaitReady().Await("more rows", func() bool {
					return sink.countOf("snapshot") >= enough || isOver()
				})
				if s.name == minimal.name {
					process.Stop() // the sink cannot repeat a move of a partial row
				} else {
					process.Kill()
				}
			}
			configure().catchUp().Succeeds()
			stop()
			d.catchUp().Succeeds()
			for _, table := range tables {
				requireSameRows(d, sink, table.name)
			}
			requireColumnsOfTheirTime(t, sink.received())
			requireRowsOfTheirTime(t, sink.received())
		}
	})
}

func (s *sink) lastSnapshotTable() (number int) {
	for _, e := range slices.Backward(s.received()) {
		if e.Op == "snapshot" {
			number, _ = strconv.Atoi(e.Table[1:])
			break
		}
	}
	return number
}

func (s *sink) countOf(op string) (count int) {
	for _, e := range s.received() {
		if e.Op == op {
			count++
		}
	}
	return count
}

func requireSameRows(d *database, s *sink, table string) {
	d.tb.Helper()
	differences := map[string]int{}
	for _, values := range d.server.Query(d.tb, "SELECT id, part, n, note FROM "+table) {
		differences[strings.Join(values, " ")]--
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range s.tables[strings.TrimPrefix(table, d.name+".")] {
		text := strings.ReplaceAll(fmt.Sprintf("%s %s %s %s", r["id"], r["part"], r["n"], r["note"]), `"`, "")
		differences[text]++
		if differences[text] == 0 {
			delete(differences, text)
		}
	}
	for text := range differences {
		for _, e := range s.events {
			if id := strings.Fields(text)[0]; d.name+"."+e.Table == table && (gjson.GetBytes(e.Key, "id").String() == id || gjson.GetBytes(e.OldKey, "id").String() == id) {
				d.tb.Logf("%s %s %s %s %s", e.Position, e.Op, e.Key, e.OldKey, e.After)
			}
		}
		d.tb.Fatalf("rows of %s that the sink lacks (-1), or should not have (1): %v", table, differences)
	}
}

// requireColumnsOfTheirTime checks that a row has an added column if and only if it comes after that DDL.
func requireColumnsOfTheirTime(t *testing.T, events []event) {
	for _, ddl := range events {
		if ddl.Op != "ddl" {
			continue
		}
		column := strings.Fields(ddl.SQL)[4]
		for _, e := range events {
			if e.Op == "snapshot" && e.Table == ddl.Table && gjson.GetBytes(e.After, column).Exists() != (positionOf(e).Compare(positionOf(ddl)) > 0) {
				t.Fatalf("%s at %s does not fit `%s` at %s", e.After, e.Position, ddl.SQL, ddl.Position)
			}
		}
	}
}

// requireRowsOfTheirTime replays all events by their positions. A snapshot row must then
// be just what the changes before it have left, neither older nor newer.
func requireRowsOfTheirTime(t *testing.T, events []event) {
	type placed struct {
		event
		at binlog.Position
	}
	var history []placed
	seen := map[string]bool{}
	for _, e := range events {
		if e.Op == "snapshot" || !seen[e.Op+e.Position] {
			seen[e.Op+e.Position], history = true, append(history, placed{e, positionOf(e)})
		}
	}
	slices.SortStableFunc(history, func(a, b placed) int { return a.at.Compare(b.at) })
	// versions has each changed row's n, or "" once it is deleted.
	versions, isTruncated := map[string]map[string]string{}, map[string]bool{}
	for _, e := range history {
		if versions[e.Table] == nil || e.Op == "truncate" {
			versions[e.Table], isTruncated[e.Table] = map[string]string{}, e.Op == "truncate"
		}
		table, n := versions[e.Table], gjson.GetBytes(e.After, "n").Raw
		want, isChanged := table[string(e.Key)]
		if !isChanged && !isTruncated[e.Table] {
			want = "0"
		}
		switch {
		case e.Op == "snapshot" && n != want:
			t.Fatalf("%s has the row %s at %s, where its n was %q", e.Table, e.After, e.Position, want)
		case e.Op == "delete" || e.Op != "snapshot" && n != "":
			table[string(e.Key)] = n
		}
	}
}

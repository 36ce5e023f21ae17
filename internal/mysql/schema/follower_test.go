package schema

import (
	"context"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

func onServers(t *testing.T, flavors []testserver.Flavor, test func(*testing.T, *testserver.MySQL)) {
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			test(t, testserver.SharedMySQL(t, flavor))
		})
	}
}

func everyTable(Name) bool { return true }

// connect gives a Querier on a session of its own.
func connect(tb testing.TB, dsn string) Querier {
	pool, err := sql.Open("mysql", dsn)
	require.NoError(tb, err)
	pool.SetMaxOpenConns(1)
	tb.Cleanup(func() { pool.Close() })
	return func(query string) ([][]string, error) {
		rows, err := pool.Query(query)
		if err != nil {
			return nil, err
		}
		defer rows.Close()
		columns, _ := rows.Columns()
		values, targets := make([]sql.RawBytes, len(columns)), make([]any, len(columns))
		for i := range values {
			targets[i] = &values[i]
		}
		var table [][]string
		for rows.Next() {
			if err := rows.Scan(targets...); err != nil {
				return nil, err
			}
			var row []string
			for _, value := range values {
				row = append(row, string(value))
			}
			table = append(table, row)
		}
		return table, rows.Err()
	}
}

// follower runs DDL in a new database, applies what the binlog has of it, and
// compares the result with the server.
type follower struct {
	t        *testing.T
	server   *testserver.MySQL
	database string
	session  *testserver.Session
	prober   *testserver.Session
	reader   Querier
	catalog  *Catalog
	// checked holds the definitions that were compared with a table map.
	checked map[*Table]bool
	history []string
	// unsure has the statements that left a collation unknown.
	unsure []string
}

func newFollower(t *testing.T, server *testserver.MySQL) *follower {
	f := &follower{t: t, server: server, database: server.NewDatabase(t), reader: connect(t, server.DSN()), checked: map[*Table]bool{}}
	if server.Flavor != testserver.MySQL57 {
		server.Exec(t, "", "SET GLOBAL binlog_row_metadata = FULL")
	}
	f.session, f.prober = server.Session(t, f.database), server.Session(t, "")
	f.prober.Exec(t, "SET sql_mode = '', foreign_key_checks = OFF")
	t.Cleanup(func() {
		f.session.Close()
		f.prober.Exec(t, "DROP DATABASE "+f.database)
		f.prober.Close()
	})
	f.catalog = load(t, f.reader)
	return f
}

func load(tb testing.TB, q Querier) *Catalog {
	dialect, err := ReadDialect(q)
	require.NoError(tb, err)
	catalog, err := Load(q, q.stream, dialect, everyTable)
	require.NoError(tb, err)
	return catalog
}

// logged runs a statement and returns the events that it adds to the binlog.
func (f *follower) logged(session *testserver.Session, statement string) ([]*replication.BinlogEvent, error) {
	file, offset, _ := strings.Cut(f.server.Position(f.t), ":")
	start, err := strconv.ParseInt(offset, 10, 64)
	require.NoError(f.t, err)
	if _, err := session.ExecContext(context.Background(), statement); err != nil {
		return nil, err
	}
	var events []*replication.BinlogEvent
	parser := replication.NewBinlogParser()
	parser.SetFlavor(map[bool]string{false: "mysql", true: "mariadb"}[f.catalog.dialect.MariaDB])
	parser.SetRowsEventDecodeFunc(func(*replication.RowsEvent, []byte) error { return nil })
	require.NoError(f.t, parser.ParseFile(filepath.Join(f.server.DataDir, file), start, func(e *replication.BinlogEvent) error {
		events = append(events, e)
		return nil
	}))
	return events, nil
}

// run returns the tables that Apply lost, or the server's refusal.
func (f *follower) run(statement string) (lost []Name, err error) {
	events, err := f.logged(f.session, statement)
	// NOWAIT fails whenever one of the server's own threads has the table open.
	for try := 0; err != nil && strings.Contains(err.Error(), "Lock wait timeout") && try < 100; try++ {
		time.Sleep(20 * time.Millisecond)
		events, err = f.logged(f.session, statement)
	}
	if err != nil {
		return nil, err
	}
	f.history = append(f.history, statement)
	var q Query
	forUTF8MB4 := "''"
	if f.catalog.dialect.isMySQL8() {
		forUTF8MB4 = "@@default_collation_for_utf8mb4"
	}
	row := f.session.QueryRowContext(context.Background(), "SELECT @@explicit_defaults_for_timestamp, @@collation_server, "+forUTF8MB4)
	require.NoError(f.t, row.Scan(&q.ExplicitDefaultsForTimestamp, &q.ServerCollation, &q.UTF8MB4Collation))
	q.ServerCharset = charsetOf(q.ServerCollation)
	for _, e := range events {
		if event, ok := e.Event.(*replication.QueryEvent); ok {
			q.MayCopyTemporary = e.Header.Flags&replication.LOG_EVENT_THREAD_SPECIFIC_F != 0
			// The status variables start with five bytes of flags, then sql_mode.
			q.SQL, q.Database, q.SQLMode = string(event.Query), string(event.Schema), binary.LittleEndian.Uint64(event.StatusVars[6:])
			s := Parse(q, f.catalog.dialect)
			assert.NoError(f.t, s.Err, q.SQL)
			outcome := f.catalog.Follow(s)
			checkEffects(f.t, s, outcome)
			f.catalog, lost = outcome.After, append(lost, outcome.Lost...)
		}
	}
	live := load(f.t, f.reader)
	f.catalog = f.catalog.Adopt(live, func(n Name) bool { return slices.Contains(lost, n) })
	f.compareCollations(live, statement)
	f.compare(live, statement)
	return lost, nil
}

// compareCollations lets one be unknown, but not wrong. It then fills in the server's, so that the next
// statement is put to the test too.
func (f *follower) compareCollations(live *Catalog, statement string) {
	isSure := true
	settle := func(got *string, want string, name any) {
		if *got != "" {
			assert.Equal(f.t, want, *got, "collation of %v after %s", name, statement)
		}
		isSure, *got = isSure && *got == want, want
	}
	for e := range f.catalog.all {
		want := live.lookup(e.name)
		settle(&e.collation, want.collation, e.name)
		if e.table != nil && want.table != nil && len(e.table.Columns) == len(want.table.Columns) {
			e.table = new(*e.table)
			e.table.Columns = slices.Clone(e.table.Columns)
			settle(&e.table.Collation, want.table.Collation, e.name)
			for i, c := range want.table.Columns {
				settle(&e.table.Columns[i].Collation, c.Collation, c.Name)
			}
		}
		f.catalog = f.catalog.put(e)
	}
	if !isSure {
		f.unsure = append(f.unsure, statement)
	}
}

func (f *follower) compare(live *Catalog, statement string) {
	for e := range f.catalog.all {
		assert.Equal(f.t, live.lookup(e.name).state, e.state, "%s after %s", e.name, statement)
		assert.Equal(f.t, live.lookup(e.name).charset, e.charset, "%s after %s", e.name, statement)
	}
	for _, want := range knownTables(live) {
		got := f.catalog.Table(want.Name)
		if !assert.NotNil(f.t, got, "%s after %s", want.Name, statement) || !assert.Equal(f.t, describe(want, got), describe(got, want), "%s after %s", want.Name, statement) {
			f.catalog = f.catalog.With(want)
		}
		got = f.catalog.Table(want.Name)
		// A key that may be gone is left out, but none may be stated that is not there.
		if got.IndexNamesUnsure {
			assert.Subset(f.t, want.Shape().Uniques, got.Shape().Uniques, "%s after %s", want.Name, statement)
		} else {
			assert.ElementsMatch(f.t, want.Shape().Uniques, got.Shape().Uniques, "%s after %s", want.Name, statement)
		}
		if !f.checked[got] {
			f.checked[got] = true
			f.compareWithServer(got, statement)
		}
	}
}

// describe leaves out what t or the other admits that it does not know.
func describe(t, other *Table) string {
	lines := []string{fmt.Sprintln(t.Charset, t.Engine, t.Versioned, t.Sequence, "key", t.Key())}
	for i, c := range t.Columns {
		doubtful := c.DoubtfulLabels
		if i < len(other.Columns) {
			doubtful = slices.Concat(doubtful, other.Columns[i].DoubtfulLabels)
		}
		c.Labels, c.DoubtfulLabels = slices.Clone(c.Labels), nil
		for _, n := range doubtful {
			c.Labels[n] = "?"
		}
		text, _ := json.Marshal(c)
		lines = append(lines, string(text))
	}
	var indexes []string
	for _, x := range t.Indexes {
		if !x.Unique { // the server may shorten these, to no effect
			x.Parts = slices.Clone(x.Parts)
			for i := range x.Parts {
				x.Parts[i].Prefix = 0
			}
		}
		if !t.IndexNamesUnsure && !other.IndexNamesUnsure {
			indexes = append(indexes, fmt.Sprint(x.Name, x.Parts, x.Unique, x.Hashed))
		}
	}
	slices.Sort(indexes)
	if t.Engine != "" && len(indexes) > 0 { // MariaDB tells the order
		for _, x := range t.Indexes {
			if x.Unique {
				indexes = append(indexes, x.Name)
			}
		}
	}
	return strings.Join(append(lines, indexes...), "\n")
}

// compareWithServer checks what Load and Apply could both get wrong: the types
// as text, and the columns and key of a real table map.
func (f *follower) compareWithServer(t *Table, statement string) {
	rows, err := f.reader("SHOW FULL COLUMNS FROM " + QuoteTable(t.Name))
	require.NoError(f.t, err)
	for i, row := range rows {
		if collation := strings.Replace(row[2], "utf8_", "utf8mb3_", 1); collation != binaryCharset {
			assert.Equal(f.t, collation, t.Shape().Columns[i].Collation, statement)
		}
		want, _, _ := strings.Cut(row[1], " /*")
		if !strings.Contains(want, "?") {
			assert.Equal(f.t, want, t.Columns[i].SQLType(), statement)
		}
	}
	write := "INSERT IGNORE INTO " + QuoteTable(t.Name) + " () VALUES ()"
	if t.Sequence {
		write = "DO NEXTVAL(" + QuoteTable(t.Name) + ")"
	}
	events, err := f.logged(f.prober, write)
	at := slices.IndexFunc(events, func(e *replication.BinlogEvent) bool {
		tableMap, ok := e.Event.(*replication.TableMapEvent)
		return ok && string(tableMap.Table) == t.Name.Table
	})
	if err != nil || at < 0 { // a row of defaults does not fit every table
		f.t.Logf("no table map of %s: %v", t.Name, err)
		return
	}
	tableMap := events[at].Event.(*replication.TableMapEvent)
	var names []string
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	var key []int
	for _, i := range tableMap.PrimaryKey {
		if int(i) >= len(t.Columns) || !t.Columns[i].RowEnd {
			key = append(key, int(i))
		}
	}
	if f.server.Flavor == testserver.MySQL57 { // whose table maps name neither
		for i, row := range rows {
			if row[4] == "PRI" {
				key = append(key, i)
			}
		}
		assert.Len(f.t, names, int(tableMap.ColumnCount), "%s after %s", t.Name, statement)
		assert.ElementsMatch(f.t, key, t.Key(), "key of %s after %s", t.Name, statement)
	} else {
		assert.Equal(f.t, tableMap.ColumnNameString(), names, "%s after %s", t.Name, statement)
		assert.Equal(f.t, key, t.Key(), "key of %s after %s", t.Name, statement)
	}
	if !t.Sequence {
		f.prober.Exec(f.t, "DELETE FROM "+QuoteTable(t.Name))
	}
	if t.Versioned {
		f.prober.Exec(f.t, "DELETE HISTORY FROM "+QuoteTable(t.Name))
	}
}

package binlog_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func prepareXA(d *database, xid string, statements ...string) (settle func(verb string)) {
	session := d.server.Session(d.tb, d.name)
	d.tb.Cleanup(session.Close)
	session.Exec(d.tb, "XA START '"+xid+"'")
	session.Exec(d.tb, statements...)
	session.Exec(d.tb, "XA END '"+xid+"'", "XA PREPARE '"+xid+"'")
	return func(verb string) { session.Exec(d.tb, "XA "+verb+" '"+xid+"'") }
}

func TestXA(t *testing.T) {
	onSetups(t, allSetups, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE big (id INT PRIMARY KEY, pad TEXT)")
		beforeStart := d.server.Position(t)
		unseen := prepareXA(d, "unseen", "INSERT INTO t VALUES (9)")
		d.mark()
		kept, undone := prepareXA(d, "kept", "INSERT INTO t VALUES (1)"), prepareXA(d, "undone", "INSERT INTO t VALUES (2)")
		d.exec("INSERT INTO t VALUES (3)", "FLUSH BINARY LOGS")
		require.Equal(t, []string{`insert {"id":3}`}, d.changes())
		undone("ROLLBACK")
		kept("COMMIT")
		require.Equal(t, []string{`insert {"id":1}`}, d.changes(), "across a restart")

		prepareXA(d, "large", fill("big", "n, REPEAT('x', 6000)", 1000))("COMMIT")
		require.Len(t, d.changes(), 1000, "too large to hold in memory")

		unseen("COMMIT")
		d.Start().FailsWith("its rows were never seen")
		d.checkpoint("set", beforeStart).Succeeds()
		require.Contains(t, d.changes(), `insert {"id":9}`)
	})
}

func TestCompressedAndPartial(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), "CREATE TABLE t (id INT PRIMARY KEY, n INT, doc JSON)").mark()
	d.exec("SET binlog_transaction_compression = ON, binlog_row_value_options = 'PARTIAL_JSON'",
		`INSERT INTO t VALUES (1, 1, JSON_OBJECT('a', JSON_ARRAY(1, 2, 3), 'b c', 'x', 'pad', REPEAT('p', 300)))`,
		`UPDATE t SET doc = JSON_SET(JSON_REMOVE(doc, '$.a[0]', '$.pad'), '$."b c"', 'y', '$.a[last]', 9)`,
		"SET binlog_row_image = 'MINIMAL'", "UPDATE t SET n = 2")
	events := parse(t, d.catchUp().Succeeds().Lines())
	require.Len(t, events, 3)
	require.JSONEq(t, `{"id":1,"n":1,"doc":{"a":[2,9],"b c":"y"}}`, string(events[1].After))
	require.Equal(t, `false true {"id":1} {"n":2}`, fmt.Sprintf("%v %v %s %s", events[1].Partial, events[2].Partial, events[2].Key, events[2].After))
}

func TestMariaDBTables(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mariaDB.start(t, "--log-bin-compress", "--log-bin-compress-min-len=10", "--mysql56-temporal-format=OFF", "--binlog-alter-two-phase"),
		"CREATE TABLE old (id INT PRIMARY KEY, a DATETIME(3), b TIME(2), c TIMESTAMP(1) NULL, d DATETIME, e TIME)", "SET GLOBAL mysql56_temporal_format = ON",
		"CREATE TABLE v (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING").mark()
	d.exec("SET time_zone = '+00:00'", "INSERT INTO old VALUES (1, '2024-02-29 12:00:01.5', '-838:00:00.25', '2001-02-03 04:05:06.7', '1999-12-31 23:59:59', '-01:02:03')",
		"INSERT INTO v VALUES (1, 1)", "UPDATE v SET n = 2", "DELETE FROM v", "DELETE HISTORY FROM v", "ALTER TABLE old DROP a, DROP b, DROP c", "DELETE FROM old")
	require.Equal(t, []string{
		`insert {"id":1,"a":"2024-02-29T12:00:01.500","b":"-838:00:00.25","c":"2001-02-03T04:05:06.7Z","d":"1999-12-31T23:59:59","e":"-01:02:03"}`,
		`insert {"id":1,"n":1}`, `update {"id":1,"n":2}`, `delete {"id":1,"n":2}`, "ddl old", `delete {"id":1,"d":"1999-12-31T23:59:59","e":"-01:02:03"}`,
	}, d.changes())
}

func TestAFileOverFourGiB(t *testing.T) {
	if !isLong() {
		t.Skip("writes 4 GiB for each server; set SLUICE_LONG")
	}
	for _, s := range allSetups {
		t.Run(s.name, func(t *testing.T) {
			d, sink := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE pad (b LONGBLOB) ENGINE=InnoDB"), newSink(t)
			d.configure("max_batch_count: 10, tables: ["+d.name+".t]", sink.output("")).catchUp().Succeeds()
			session := d.server.Session(t, d.name)
			defer session.Close()
			session.Exec(t, "BEGIN", "INSERT INTO t VALUES (0)", "INSERT INTO pad VALUES (REPEAT('x', 32 << 20))")
			for i := range 66 {
				session.Exec(t, fmt.Sprintf("UPDATE pad SET b = REPEAT('%c', 32 << 20)", 'a'+i%2))
			}
			session.Exec(t, fill("t", "n", 5000), "COMMIT", "INSERT INTO t VALUES (-1)")
			process := d.Start()
			sink.awaitMore(process, 100)
			process.Stop()
			d.catchUp().Succeeds()
			events := sink.received()
			require.Equal(t, []int{5002, 5002}, []int{len(events), sink.distinct()})
			require.Regexp(t, `^binlog.\d+:4\d{9}:0$`, events[1].Position)
		})
	}
}

// savepointsProcedure sets and releases savepoints, each under a new name, as an ORM does.
const savepointsProcedure = `CREATE PROCEDURE savepoints(count INT) BEGIN
	WHILE count > 0 DO
		SET @sql = CONCAT('SAVEPOINT s', SHA2(count, 224)); PREPARE s FROM @sql; EXECUTE s;
		SET @sql = CONCAT('RELEASE ', @sql); PREPARE s FROM @sql; EXECUTE s;
		SET count = count - 1;
	END WHILE;
END`

// MariaDB logs the rows that a rollback undoes once a transaction has made a temporary table.
func TestARollbackPastMoreSavepointsThanMemoryHolds(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mariaDB.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", savepointsProcedure).mark()
	d.exec("BEGIN", "INSERT INTO t VALUES (1)", "SAVEPOINT early", "INSERT INTO t VALUES (2)", "SAVEPOINT early", "CREATE TEMPORARY TABLE scratch (id INT)",
		"INSERT INTO t VALUES (3)", "CALL savepoints(130000)", "SAVEPOINT late", "INSERT INTO t VALUES (4)", "ROLLBACK TO late", "ROLLBACK TO EARLY",
		"INSERT INTO t VALUES (5)", "SAVEPOINT late", "INSERT INTO t VALUES (6)", "ROLLBACK TO late", "INSERT INTO t VALUES (7)", "COMMIT")
	require.Equal(t, []string{`insert {"id":1}`, `insert {"id":2}`, `insert {"id":5}`, `insert {"id":7}`}, d.changes())
}

// prepareMany leaves transactions named x1 to xCOUNT prepared, each with the row of its number.
func (d *database) prepareMany(count int, note string) {
	var statements []string
	for i := 1; i <= count; i++ {
		xid := fmt.Sprintf(" 'x%d'", i)
		statements = append(statements, "XA START"+xid, fmt.Sprintf("INSERT INTO t VALUES (%d, 0, %s)", i, note), "XA END"+xid, "XA PREPARE"+xid)
	}
	if d.server.Flavor == testserver.MariaDB { // so that a session can go on after XA PREPARE
		statements = append([]string{"SET pseudo_slave_mode = 1"}, statements...)
	}
	d.exec(statements...)
}

// commitMany commits the newest first, and returns the rows' keys in that order.
func (d *database) commitMany(count int) (keys []string) {
	var statements []string
	for i := count; i > 0; i-- {
		statements, keys = append(statements, fmt.Sprintf("XA COMMIT 'x%d'", i)), append(keys, fmt.Sprintf(`{"id":%d}`, i))
	}
	d.exec(statements...)
	return keys
}

func keysOf(events []event) (keys []string) {
	for _, e := range events {
		keys = append(keys, string(e.Key))
	}
	return keys
}

// connections counts those that the server has had.
func (d *database) connections() int {
	count, err := strconv.Atoi(d.server.Query(d.tb, "SHOW GLOBAL STATUS LIKE 'Connections'")[0][1])
	require.NoError(d.tb, err)
	return count
}

func TestManyPreparedTransactions(t *testing.T) {
	onSetups(t, allSetups, func(t *testing.T, s setup) {
		const count, note = 300, "REPEAT('x', 40000)" // together, more than memory holds
		for _, restart := range []bool{false, true} {
			d := newDatabase(t, s.start(t), workloadTable).mark()
			prepareXA(d, "never-settled", "INSERT INTO t VALUES (-1, 0, '')")
			prepareXA(d, "x7", "INSERT INTO t VALUES (-7, 0, 'an earlier one of that name')")("ROLLBACK")
			d.exec("FLUSH BINARY LOGS")
			d.prepareMany(count, note)
			if restart {
				d.mark()
			}
			keys, before := d.commitMany(count), d.connections()
			events := parse(t, d.catchUp().Succeeds().Lines())
			require.Equal(t, keys, keysOf(events))
			require.Less(t, d.connections()-before, 10)
			for _, e := range events {
				require.Len(t, gjson.GetBytes(e.After, "note").Str, 40000)
			}
			require.Equal(t, "1", gjson.Get(d.checkpoint("show", "--json").Succeeds().Stdout(), "details.prepared_xa").Str)
		}
	})
}

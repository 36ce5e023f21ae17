package testbench

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Table is a shape of table. Its first column is `id`.
type Table struct {
	Columns string
	// Values is a SELECT list for one row, in terms of its number n.
	Values string
}

// Orders has 14 columns, of the types that a shop's table has.
var Orders = Table{
	Columns: `id BIGINT UNSIGNED PRIMARY KEY, customer INT NOT NULL, status ENUM('new','paid','shipped') NOT NULL,
		total DECIMAL(12,2), tax DECIMAL(10,4), weight DOUBLE, quantity SMALLINT, gift TINYINT, email VARCHAR(100),
		city VARCHAR(60), note TEXT, due DATE, created DATETIME(3), updated TIMESTAMP NULL`,
	Values: `n, n*7919%100000, 1+n%3, n%99991/7, n%997/13, n%5003/8e0, n%50, n%2, CONCAT('user', n, '@example.com'),
		ELT(1+n%3, 'Oslo', 'München', '杭州'), IF(n%4=0, NULL, CONCAT('Leave it at the door, ref ', SHA2(n, 224))),
		'2026-01-01' + INTERVAL n%365 DAY, '2026-01-01' + INTERVAL n*1001 MICROSECOND, FROM_UNIXTIME(1767225600+n)`,
}

// Backlog is a stretch of binlog that inserts rows 1 to Rows, in order, and
// ends the log.
type Backlog struct {
	Server   *testserver.MySQL
	Database string
	// Start is file:offset, after the tables were created.
	Start string
	Rows  int
}

// WriteBacklog spreads transactions of perTransaction rows over tables t0, t1...
func WriteBacklog(tb testing.TB, server *testserver.MySQL, table Table, tables, rows, perTransaction int) Backlog {
	tb.Helper()
	backlog := Backlog{Server: server, Database: server.NewDatabase(tb), Rows: rows}
	session := server.Session(tb, backlog.Database)
	defer session.Close()
	session.Exec(tb, "CREATE TABLE numbers (i INT PRIMARY KEY)",
		fmt.Sprintf("INSERT INTO numbers WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i+1 FROM s WHERE i<%d) SELECT i FROM s", block))
	for i := range tables {
		session.Exec(tb, fmt.Sprintf("CREATE TABLE t%d (%s)", i, table.Columns))
	}
	isRowByRow := perTransaction == 1 && tables == 1
	if isRowByRow { // a round trip would take longer than a row
		session.Exec(tb, fmt.Sprintf("CREATE PROCEDURE fill() BEGIN DECLARE n BIGINT DEFAULT 1; WHILE n <= %d DO INSERT INTO t0 VALUES (%s); SET n = n+1; END WHILE; END",
			rows, table.Values))
	}
	session.Exec(tb, "FLUSH BINARY LOGS")
	backlog.Start = server.Position(tb)
	if isRowByRow {
		session.Exec(tb, "CALL fill()")
	} else {
		backlog.fill(tb, table, tables, perTransaction)
	}
	return backlog
}

// Input reads the backlog and ends.
func (b Backlog) Input() string {
	return fmt.Sprintf("mysql_binlog: {dsn: %q, tables: [%s.t*], start_from: %q, stop_at_end: true}", b.Server.DSN(), b.Database, b.Start)
}

// MeasureReading times the backlog into `drop`, which shows how much of a job is
// the input's and Benthos's.
func (b Backlog) MeasureReading(bench *testing.B) {
	bench.Run("by=reading-only", func(bench *testing.B) {
		Measure(bench, b.Rows, func() (*exec.Cmd, func()) {
			return Binary.Command(bench, testbinary.New(bench, "input: {%s}\noutput: {drop: {}}", b.Input())), func() {}
		})
	})
}

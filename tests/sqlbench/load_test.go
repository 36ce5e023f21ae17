package sqlbench_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// wideTable has 61 columns: an id, and numbers, text and times in turn.
func wideTable() testbench.Table {
	columns, values := []string{"id BIGINT PRIMARY KEY"}, []string{"n"}
	for i := range 15 {
		columns = append(columns, fmt.Sprintf("count%d INT, price%[1]d DECIMAL(12,2), name%[1]d VARCHAR(60), time%[1]d DATETIME", i))
		values = append(values, fmt.Sprintf("n*%d%%100003, (n+%[1]d)%%99991/7, IF((n+%[1]d)%%9=0, NULL, CONCAT('München ', MD5(n+%[1]d))), '2026-01-01' + INTERVAL n*%[1]d SECOND", i+1))
	}
	return testbench.Table{Columns: strings.Join(columns, ", "), Values: strings.Join(values, ", ")}
}

// loaded is a database to copy.
type loaded struct {
	contents
	rows int
}

func BenchmarkSQLLoad(b *testing.B) {
	// Debian's pgloader cannot log in to MySQL 8.4, and fails on a collation of 8.0.
	source := testserver.StartMySQL(b, testserver.MariaDB, inUTC)
	target := startPostgresTarget(b)
	distantTarget := testserver.StartDistantProxy(b, target.Addr, distance)
	for _, s := range []struct {
		name         string
		table        testbench.Table
		tables, rows int
		twins        []string
	}{
		{"7-columns", orders, 1, 150_000, []string{distant}},
		{"61-columns", wideTable(), 1, 10_000, nil},
		{"100-tables", testbench.Orders, 100, 10_000, nil},
	} {
		write := func(b *testing.B, rows int) loaded {
			database := testbench.WriteBacklog(b, source, s.table, s.tables, rows, min(max(rows/s.tables, 1), 1000)).Database
			source.Exec(b, database, "DROP TABLE numbers", "DROP PROCEDURE IF EXISTS fill", "FLUSH BINARY LOGS")
			return loaded{contentsOf(b, source, database, s.tables), rows}
		}
		testbench.Twins(b, s.name, s.twins, s.rows, write, func(b *testing.B, twin string, data loaded) {
			measure := func(by, addr string, command func(b *testing.B, dsn string) *exec.Cmd) {
				b.Run("by="+by, func(b *testing.B) {
					testbench.Measure(b, data.rows, func() (*exec.Cmd, func()) {
						database, finish := preparePostgres(b, target, data.contents)
						return command(b, testserver.PostgresDSN(addr, database)), finish
					})
				})
			}
			input := fmt.Sprintf("mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot, stop_at_end: true}", source.DSN(), data.database)
			measureOurs := func(by testbench.Interface, addr string) {
				measure(string(by), addr, func(b *testing.B, dsn string) *exec.Cmd { return copyCommand(b, by, input, dsn) })
			}
			if twin == distant {
				measureOurs(testbench.Binary, distantTarget)
				return
			}
			for _, by := range testbench.Interfaces {
				measureOurs(by, target.Addr)
			}
			measure("pgloader", target.Addr, func(b *testing.B, dsn string) *exec.Cmd {
				return exec.Command(testserver.Program(b, "pgloader"), "--root-dir", b.TempDir()+"/",
					fmt.Sprintf("mysql://%s:%s@%s/%s", testserver.ReaderUser, testserver.ReaderPassword, source.Addr, data.database), dsn)
			})
		})
	}
}

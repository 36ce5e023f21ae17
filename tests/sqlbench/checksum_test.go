package sqlbench_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// dialect has the SQL that makes the same text and sums of a row in one kind of server.
type dialect struct{ time, float, other, hash string }

var (
	mysqlDialect = dialect{
		time: "DATE_FORMAT(%s, '%%Y-%%m-%%d %%H:%%i:%%s.%%f')", float: "CAST(%s AS DECIMAL(30,6))", other: "%s",
		hash: "CAST(CONV(LEFT(MD5(%s), 8), 16, 10) AS UNSIGNED)",
	}
	postgresDialect = dialect{
		time: "to_char(%s, 'YYYY-MM-DD HH24:MI:SS.US')", float: "%s::numeric(30,6)::text", other: "%s::text",
		hash: "('x' || left(md5(%s), 8))::bit(32)::bigint",
	}
)

// contents is the count and checksum of each of the tables t0, t1..., which have the same columns.
type contents struct {
	database string
	tables   int
	columns  [][]string // name and type
	sums     [][]string
}

func contentsOf(tb testing.TB, source *testserver.MySQL, database string, tables int) contents {
	c := contents{database: database, tables: tables, columns: source.Query(tb, fmt.Sprintf(
		"SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = '%s' AND table_name = 't0' ORDER BY ordinal_position", database))}
	c.sums = source.Query(tb, c.query(mysqlDialect))
	return c
}

func (c contents) query(d dialect) string {
	var texts []string
	for _, column := range c.columns {
		format := d.other
		switch column[1] {
		case "datetime", "timestamp":
			format = d.time
		case "double":
			format = d.float
		}
		texts = append(texts, "COALESCE("+fmt.Sprintf(format, column[0])+", 'NULL')")
	}
	hash := fmt.Sprintf(d.hash, "CONCAT_WS('|', "+strings.Join(texts, ", ")+")")
	var selects []string
	for i := range c.tables {
		selects = append(selects, fmt.Sprintf("SELECT %d, COUNT(*), SUM(%s) FROM %s.t%[1]d", i, hash, c.database))
	}
	return strings.Join(selects, " UNION ALL ") + " ORDER BY 1"
}

func (c contents) requireInMySQL(tb testing.TB, target *testserver.MySQL) {
	require.Equal(tb, c.sums, target.Query(tb, c.query(mysqlDialect)), "table, rows and checksum")
}

func (c contents) requireInPostgres(tb testing.TB, target *testserver.Postgres, database string) {
	require.Equal(tb, c.sums, target.Query(tb, database, c.query(postgresDialect)), "table, rows and checksum")
}

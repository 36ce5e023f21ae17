package testcopy

import (
	"database/sql"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Table names a table. In PostgreSQL, Database is its schema.
type Table struct{ Database, Name string }

func (t Table) String() string { return Quote(t.Database) + "." + Quote(t.Name) }

// side is the source or the target of a comparison.
type side struct {
	db         *sql.DB
	isPostgres bool
}

func (s side) choose(mysql, postgres string) string {
	if s.isPostgres {
		return postgres
	}
	return mysql
}

// tables are sorted.
func (s side) tables(database string) ([]string, error) {
	rows, err := testserver.QueryText(s.db.QueryContext,
		"SELECT table_name FROM information_schema.tables WHERE table_type = 'BASE TABLE' AND table_schema = "+s.choose("?", "$1"), database)
	return slices.Sorted(slices.Values(slices.Concat(rows...))), err
}

type column struct{ name, dataType string }

func (s side) columns(table Table) ([]column, error) {
	rows, err := testserver.QueryText(s.db.QueryContext, "SELECT column_name, data_type FROM information_schema.columns WHERE "+
		s.choose("table_schema = ? AND table_name = ?", "table_schema = $1 AND table_name = $2"), table.Database, table.Name)
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("there is no table %s", table)
	}
	var columns []column
	for _, row := range rows {
		columns = append(columns, column{name: row[0], dataType: row[1]})
	}
	return columns, err
}

func sortedNames(columns []column) (names []string) {
	for _, c := range columns {
		names = append(names, c.name)
	}
	slices.Sort(names)
	return names
}

// Both give an index's name and one of its columns, in the index's order.
const (
	mysqlKeys = `SELECT index_name, column_name FROM information_schema.statistics
		WHERE table_schema = ? AND table_name = ? AND non_unique = 0 ORDER BY seq_in_index`
	postgresKeys = `SELECT CASE WHEN i.indisprimary THEN 'PRIMARY' ELSE i.indexrelid::text END, a.attname::text
		FROM pg_index i JOIN pg_class c ON c.oid = i.indrelid JOIN pg_namespace n ON n.oid = c.relnamespace
		CROSS JOIN unnest(i.indkey::int2[]) WITH ORDINALITY k (attnum, place)
		LEFT JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = k.attnum
		WHERE n.nspname = $1 AND c.relname = $2 AND i.indisunique ORDER BY k.place`
)

// keys are sorted, and leave out a unique key that only repeats another key.
func (s side) keys(table Table) ([]string, error) {
	rows, err := testserver.QueryText(s.db.QueryContext, s.choose(mysqlKeys, postgresKeys), table.Database, table.Name)
	columns := map[string][]string{}
	for _, row := range rows {
		columns[row[0]] = append(columns[row[0]], row[1])
	}
	var keys []string
	for index, names := range columns {
		switch {
		case index == "PRIMARY":
			keys = append(keys, fmt.Sprintf("PRIMARY %q", names))
		case !slices.Equal(names, columns["PRIMARY"]):
			keys = append(keys, fmt.Sprintf("UNIQUE %q", names))
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), err
}

package testcopy_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer testcopy.StopShared()
	m.Run()
}

const (
	mysqlColumns = `id BIGINT UNSIGNED, price DECIMAL(65,30), f FLOAT, bits BIT(64), span TIME(3), at TIMESTAMP(3) NULL,
		doc JSON, data BLOB, note VARCHAR(9)`
	postgresColumns = `note varchar(9), id numeric(20,0), price numeric(65,30), f real, bits numeric(20,0), span interval, at timestamptz,
		doc jsonb, data bytea`
	insert = `INSERT INTO %s.t (id, price, f, bits, span, at, doc, data, note) VALUES `
	full   = `(18446744073709551615, 1.5, 1.0000001, 18446744073709551615, '-838:59:58.5', '2024-02-29 01:02:03.5', '{"b": 1e2, "a": null}', 'ab', 'NULL')`
	sparse = `(1, NULL, NULL, NULL, NULL, NULL, 'null', NULL, NULL)`
)

func TestEachDifferenceIsSeen(t *testing.T) {
	testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) {
		source := testserver.SharedMySQL(t, testserver.MySQL84)
		db := source.NewDatabase(t)
		fill := func(columns string) []string {
			return inDatabase(db, "CREATE TABLE %s.t ("+columns+")", insert+full+","+sparse+","+sparse)
		}
		source.Exec(t, "", append([]string{"SET time_zone = '+00:00'"}, fill(mysqlColumns)...)...)
		target.Exec(t, "CREATE SCHEMA "+db)
		require.Contains(t, target.Difference(source, db), "tables")

		columns := mysqlColumns
		if target.Kind == testcopy.Postgres {
			columns = postgresColumns
		}
		for _, damage := range []struct{ statement, seen string }{
			{"UPDATE %s.t SET id = id - 1 WHERE id > 1", "*id="},
			{"UPDATE %s.t SET price = price + 0.000000000000000000000000000001", "*price="},
			{"UPDATE %s.t SET f = 1 WHERE id > 1", "*f="},
			{"UPDATE %s.t SET bits = bits - 1", "*bits="},
			{"UPDATE %s.t SET span = '838:59:58.5' WHERE id > 1", "*span="},
			{"UPDATE %s.t SET at = '2024-02-29 01:02:03' WHERE id > 1", "*at="},
			{"UPDATE %s.t SET doc = NULL WHERE id = 1", "*doc=NULL"},
			{`UPDATE %s.t SET doc = '{"b": "100", "a": null}' WHERE id > 1`, "*doc="},
			{"UPDATE %s.t SET data = 'aB' WHERE id > 1", "*data="},
			{"UPDATE %s.t SET note = NULL", "*note=NULL"},
			{"UPDATE %s.t SET note = 'NULL ' WHERE id > 1", "*note="},
			{insert + sparse, "lacks 0 of 3 rows, and has 1 others"},
			{"DELETE FROM %s.t WHERE id = 1", "lacks 2 of 3 rows"},
			{`ALTER TABLE %s.t RENAME COLUMN note TO "Note"`, "columns"},
			{"ALTER TABLE %s.t ADD UNIQUE (note, price)", `UNIQUE ["note" "price"]`},
			{"CREATE TABLE %s.u (id INT)", "tables"},
		} {
			target.Exec(t, fill(columns)...)
			require.Empty(t, target.Difference(source, db))
			target.Exec(t, inDatabase(db, damage.statement)...)
			require.Contains(t, target.Difference(source, db), damage.seen, damage.statement)
			target.Exec(t, "DROP TABLE "+db+".t")
		}
	})
}

func TestTablesOfDifferentNamesAreCompared(t *testing.T) {
	testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) {
		source := testserver.SharedMySQL(t, testserver.MySQL84)
		db := source.NewDatabase(t)
		source.Exec(t, db, "CREATE TABLE t (a INT, b INT, PRIMARY KEY (b, a))")
		target.Exec(t, inDatabase(db, "CREATE SCHEMA %s",
			"CREATE TABLE %s.same (a INT, b INT, PRIMARY KEY (b, a))", "CREATE TABLE %s.turned (a INT, b INT, PRIMARY KEY (a, b))")...)
		difference := func(name string) string {
			return target.TableDifference(source, testcopy.Table{Database: db, Name: "t"}, testcopy.Table{Database: db, Name: name})
		}
		require.Empty(t, difference("same"))
		require.Contains(t, difference("turned"), "keys")
		require.Contains(t, difference("absent"), "there is no table")
	})
}

func inDatabase(database string, statements ...string) []string {
	for i := range statements {
		statements[i] = strings.ReplaceAll(statements[i], "%s", database)
	}
	return statements
}

package sqlcopy_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// eachPairing runs a parallel subtest from each main source into each target.
func eachPairing(t *testing.T, run func(t *testing.T, r *rig)) {
	t.Parallel()
	for _, flavor := range testserver.MainFlavors {
		t.Run("from-"+string(flavor), func(t *testing.T) {
			t.Parallel()
			testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) {
				run(t, newRigFrom(t, testserver.SharedMySQL(t, flavor), target))
			})
		})
	}
}

func TestEveryTypeIsCopied(t *testing.T) { eachPairing(t, copyEveryType) }

func TestEveryTypeIsCopiedIntoOtherVersions(t *testing.T) {
	t.Parallel()
	for _, flavor := range []testserver.Flavor{testserver.MySQL57, testserver.MySQL9} {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			copyEveryType(t, newRig(t, testcopy.Start(t, testcopy.Kind(flavor))))
		})
	}
}

func copyEveryType(t *testing.T, r *rig) {
	for _, family := range typeFamilies(r.source.Flavor, r.target.Kind != testcopy.Postgres) {
		t.Run(family.name, func(t *testing.T) {
			r := newRigFrom(t, r.source, r.target)
			// Each step is copied before the next, so that no change is folded away.
			step := func(name string, statements []string) {
				t.Log(name)
				r.exec(append([]string{"SET time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,ALLOW_INVALID_DATES'"}, statements...)...)
				r.copyAll()
			}
			loaded, streamed := family.tables("loaded"), family.tables("streamed")
			all := slices.Concat(loaded, streamed)
			step("snapshot", forTables(loaded, typeTable.create, typeTable.insert))
			step("create and insert", forTables(streamed, typeTable.create, typeTable.insert))
			family.requireTypes(r, "loaded_keyed")
			family.requireTypes(r, "streamed_keyed")
			step("update", forTables(all, typeTable.update))
			step("delete", forTables(all, typeTable.delete))
		})
	}
}

// typeTable has the rows n = 0, 1 and so on.
type typeTable struct {
	name, key      string
	columns, types []string
	rows           [][]string
}

// tables are one with all the types and a key, one with no key, and one for each type as the key.
func (f typeFamily) tables(prefix string) []typeTable {
	wide, count := typeTable{}, 0
	for i, c := range f.cases {
		wide.columns, wide.types = append(wide.columns, fmt.Sprint("c", i)), append(wide.types, c.sql)
		count = max(count, len(c.values))
	}
	wide.rows = make([][]string, count+1)
	for _, c := range f.cases {
		for n := range count {
			wide.rows[n] = append(wide.rows[n], c.values[n%len(c.values)])
		}
		wide.rows[count] = append(wide.rows[count], "NULL")
	}
	keyed, keyless := wide, wide
	keyed.name, keyed.key, keyless.name = prefix+"_keyed", "n", prefix+"_keyless"

	tables := []typeTable{keyed, keyless}
	for i, c := range f.cases {
		if c.key != "" {
			tables = append(tables, typeTable{
				name: fmt.Sprint(prefix, "_by_c", i), key: c.key, columns: []string{"v"},
				types: []string{strings.TrimSuffix(c.sql, " NULL")}, rows: slices.Collect(slices.Chunk(c.values, 1)),
			})
		}
	}
	return tables
}

func forTables(tables []typeTable, steps ...func(typeTable) []string) (statements []string) {
	for _, table := range tables {
		for _, step := range steps {
			statements = append(statements, step(table)...)
		}
	}
	return statements
}

func (t typeTable) create() []string {
	parts := []string{"n INT"}
	for i, name := range t.columns {
		parts = append(parts, name+" "+t.types[i])
	}
	if t.key != "" {
		parts = append(parts, "PRIMARY KEY ("+t.key+")")
	}
	return []string{"CREATE TABLE " + t.name + " (" + strings.Join(parts, ", ") + ")"}
}

func (t typeTable) insert() []string {
	var rows []string
	for n, row := range t.rows {
		rows = append(rows, fmt.Sprintf("(%d, %s)", n, strings.Join(row, ", ")))
	}
	if t.key == "" {
		rows = append(rows, rows...)
	}
	return []string{"INSERT INTO " + t.name + " VALUES " + strings.Join(rows, ", ")}
}

// update gives each row the values of the one before it. Of two equal rows, only one changes.
func (t typeTable) update() (statements []string) {
	if strings.HasPrefix(t.key, "v") { // the first row makes room, so that each key can move
		statements = append(statements, "DELETE FROM "+t.name+" WHERE n = 0")
	}
	for n := range t.rows {
		var assignments []string
		for i, value := range t.rows[(n+len(t.rows)-1)%len(t.rows)] {
			assignments = append(assignments, t.columns[i]+" = "+value)
		}
		statements = append(statements, fmt.Sprintf("UPDATE %s SET %s WHERE n = %d LIMIT 1", t.name, strings.Join(assignments, ", "), n))
	}
	return statements
}

func (t typeTable) delete() (statements []string) {
	for n := range t.rows {
		statements = append(statements, fmt.Sprintf("DELETE FROM %s WHERE n = %d LIMIT 1", t.name, n))
	}
	return statements
}

func (f typeFamily) requireTypes(r *rig, table string) {
	if r.target.Kind != testcopy.Postgres {
		r.requireSameColumns()
		return
	}
	for i, c := range f.cases {
		if c.postgres != "" {
			assert.Equal(r.t, [][]string{{c.postgres}}, r.target.Query(r.t, fmt.Sprintf(
				"SELECT format_type(atttypid, CASE WHEN atttypid IN ('numeric'::regtype, 'varchar'::regtype) THEN atttypmod END) "+
					"FROM pg_attribute WHERE attrelid = '%s'::regclass AND attname = 'c%d'", r.table(table), i)), c.sql)
		}
	}
}

// requireSameColumns checks the order of columns in MySQL or MariaDB, and
// their types and collations too if the target is the same server as the source.
func (r *rig) requireSameColumns() {
	r.t.Helper()
	selected := "table_name, column_name"
	if r.target.MySQL.Flavor == r.source.Flavor {
		selected += ", column_type, collation_name"
	}
	query := "SELECT " + selected + " FROM information_schema.columns WHERE table_schema = '" + r.database +
		"' ORDER BY CAST(table_name AS BINARY), ordinal_position"
	require.Equal(r.t, r.source.Query(r.t, query), r.target.Query(r.t, query))
}

// A target may take two values for equal that are not. With no key, it must still change the right row.
func TestRowsThatLookAlikeAreToldApart(t *testing.T) {
	twins := []struct{ sql, kept, removed, isRemoved string }{
		{"VARCHAR(9)", "'a'", "'A'", "HEX(v) = '41'"},
		{"VARCHAR(9)", "'e'", "'é'", "LENGTH(v) = 2"},
		{"VARCHAR(9) COLLATE utf8mb4_bin", "'a'", "'a '", "LENGTH(v) = 2"},
		{"TEXT COLLATE utf8mb4_general_ci", "'😀'", "'😁'", "HEX(v) = 'F09F9881'"},
		{"VARCHAR(9) CHARSET latin1", "'é'", "'É'", "HEX(v) = 'C9'"},
		{"TEXT", "CONCAT(REPEAT('x', 5000), 'a')", "CONCAT(REPEAT('x', 5000), 'b')", "v LIKE '%b'"},
		{"VARCHAR(9)", "''", "NULL", "v IS NULL"},
		{"VARBINARY(9)", "X'61'", "X'6100'", "LENGTH(v) = 2"},
		{"BIGINT UNSIGNED", "18446744073709551614", "18446744073709551615", "v % 2 = 1"},
		{"DECIMAL(40,30)", "1", "1.000000000000000000000000000001", "v > 1"},
		{"FLOAT", "1", "1.0000001", "v > 1"},
		{"JSON", "NULL", "'null'", "v IS NOT NULL"},
		{"JSON", "'null'", "NULL", "v IS NULL"},
		{"JSON", `'"1"'`, "'1'", "JSON_TYPE(v) = 'INTEGER'"},
		{"JSON", `'["a"]'`, `'["A"]'`, "LOCATE('41', HEX(v)) > 0"},
	}
	eachPairing(t, func(t *testing.T, r *rig) {
		var updates, deletes []string
		for i, twin := range twins {
			r.exec(fmt.Sprintf("CREATE TABLE t%d (v %s, n INT DEFAULT 0)", i, twin.sql),
				fmt.Sprintf("INSERT INTO t%d (v) VALUES (%s), (%s), (%[3]s), (%[3]s), (%[2]s)", i, twin.kept, twin.removed))
			updates = append(updates, fmt.Sprintf("UPDATE t%d SET n = 1 WHERE %s LIMIT 1", i, twin.isRemoved))
			deletes = append(deletes, fmt.Sprintf("DELETE FROM t%d WHERE n = 0 AND %s LIMIT 1", i, twin.isRemoved))
		}
		r.copyAll()
		r.exec(updates...)
		r.copyAll()
		r.exec(deletes...)
		r.copyAll()
		for i := range twins {
			require.Equal(t, [][]string{{"4", "1"}}, r.target.Query(t, "SELECT COUNT(*), SUM(n) FROM "+r.table(fmt.Sprint("t", i))))
		}
	})
}

// The target must hold the source's values, and make up none of its own.
func TestColumnsThatTheServerFillsAreCopied(t *testing.T) {
	const columns = `(id INT AUTO_INCREMENT PRIMARY KEY, n INT DEFAULT 7,
		changed TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6) ON UPDATE CURRENT_TIMESTAMP(6), chance DOUBLE DEFAULT (RAND()),
		twice INT AS (n * 2) STORED, label VARCHAR(20) AS (CONCAT('#', n)) VIRTUAL, hidden INT DEFAULT 3 INVISIBLE)`
	eachPairing(t, func(t *testing.T, r *rig) {
		for _, table := range []string{"loaded", "streamed"} {
			r.exec("SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'", "CREATE TABLE "+table+columns,
				"INSERT INTO "+table+" (id, n) VALUES (0, 1), (NULL, NULL), (NULL, DEFAULT)")
			r.copyAll()
			r.exec("UPDATE " + table + " SET n = id + 10, hidden = id, changed = changed")
			r.copyAll()
		}
	})
}

func TestAnEnumsErrorValueIsCopied(t *testing.T) {
	eachPairing(t, func(t *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v ENUM('a', 'b'))", "INSERT IGNORE INTO t VALUES (1, 'neither')")
		r.copyAll()
		r.exec("INSERT IGNORE INTO t VALUES (2, 'neither')")
		r.copyAll()
	})
}

func TestEveryTypeIsCopiedIntoANewerPostgreSQL(t *testing.T) {
	t.Parallel()
	copyEveryType(t, newRig(t, testcopy.OnPostgres(t, testserver.SharedPostgresOf(t, testserver.Postgres18))))
}

// MySQL refuses the default that an added column was filled with, once its type is TEXT or BLOB.
func TestAColumnOutgrowsItsDefault(t *testing.T) {
	eachPairing(t, func(t *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		r.copyAll()
		r.exec("ALTER TABLE t ADD a VARCHAR(8) DEFAULT 'a', ADD b VARBINARY(8) NOT NULL DEFAULT 'b', ADD c ENUM('x', 'y') DEFAULT 'x'",
			"UPDATE t SET c = 'y'", "ALTER TABLE t MODIFY a TEXT, MODIFY b BLOB NOT NULL, MODIFY c ENUM('y', 'z')")
		r.copyAll()
	})
}

func TestNamesStayText(t *testing.T) {
	names := []string{"select", "Mixed Case", "a.b", "it's", `a"b`, "a`b", "what?", "100%s", "$1", `back\`, "杭州", "x); DROP TABLE y; --", "${! x }", "7"}
	quote := func(name string) string { return "`" + strings.ReplaceAll(name, "`", "``") + "`" }
	eachPairing(t, func(t *testing.T, r *rig) {
		// A pattern might match any test's tables, so its position must not lie beside theirs.
		r.output = "state_schema: " + r.database + "_state"
		r.database += ".a\"b `c"
		r.source.Exec(t, "", "CREATE DATABASE "+quote(r.database))
		r.input = fmt.Sprintf("tables: [%q]", "/^"+regexp.QuoteMeta(r.database)+`\./`)
		// In each statement, <t> is a table, and <a>, <b> and <c> are columns.
		step := func(suffix string, statements ...string) {
			for i, name := range names {
				column := func(offset int) string { return quote(names[(i+offset)%len(names)]) }
				fill := strings.NewReplacer("<t>", quote(name+suffix), "<u>", quote(name+" renamed"), "<a>", column(0), "<b>", column(1), "<c>", column(2))
				for _, statement := range statements {
					r.exec(fill.Replace(statement))
				}
			}
			r.copyAll()
		}
		const fill = "INSERT INTO <t> VALUES (1, 1), (2, 2), (3, 3)"
		changes := []string{"UPDATE <t> SET <b> = 4 WHERE <a> = 1", "UPDATE <t> SET <a> = 5 WHERE <a> = 2", "DELETE FROM <t> WHERE <a> = 3"}
		step("", "CREATE TABLE <t> (<a> INT PRIMARY KEY, <b> INT, UNIQUE KEY <b> (<b>))", fill)
		step(" keyless", "CREATE TABLE <t> (<a> INT, <b> INT)", fill)
		step("", changes...)
		step(" keyless", changes...)
		step("", `ALTER TABLE <t> ADD <c> VARCHAR(30) DEFAULT 'it''s ? \\ $1 %s'`)
		step(" keyless", "ALTER TABLE <t> CHANGE <b> <c> BIGINT, ADD PRIMARY KEY (<a>)", "RENAME TABLE <t> TO <u>", "INSERT INTO <u> VALUES (6, 6)")

		r.exec("CREATE TABLE `mixed case` (id INT PRIMARY KEY)", "INSERT INTO `mixed case` VALUES (1)")
		r.copyAll()
	})
}

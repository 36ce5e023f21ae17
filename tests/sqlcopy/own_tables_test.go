package sqlcopy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
)

func eachRig(t *testing.T, run func(t *testing.T, r *rig)) {
	t.Parallel()
	testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) { run(t, newRig(t, target)) })
}

// inTarget runs statements in the target, where @ stands for the copy's database or schema.
func (r *rig) inTarget(statements ...string) {
	r.t.Helper()
	r.target.Exec(r.t, "CREATE SCHEMA IF NOT EXISTS "+r.database)
	for _, statement := range statements {
		r.target.Exec(r.t, strings.ReplaceAll(statement, "@", r.database+"."))
	}
}

// inBoth makes the same tables in the source and the target.
func (r *rig) inBoth(statements ...string) {
	r.t.Helper()
	r.inTarget(statements...)
	for _, statement := range statements {
		r.exec(strings.ReplaceAll(statement, "@", ""))
	}
}

// requireRows takes rows with their values joined by spaces.
func (r *rig) requireRows(query string, want ...string) {
	r.t.Helper()
	var got []string
	for _, row := range r.target.Query(r.t, strings.ReplaceAll(query, "@", r.database+".")) {
		got = append(got, strings.Join(row, " "))
	}
	require.Equal(r.t, want, got)
}

func TestATableThatTheUserMadeKeepsItsOwnColumns(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, Email VARCHAR(20) UNIQUE, n INT)", "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 2), (3, 'c', 3)")
		r.inTarget("CREATE TABLE @t (note VARCHAR(9) DEFAULT 'new', n BIGINT, email VARCHAR(99) UNIQUE, id BIGINT PRIMARY KEY)")
		r.runToEnd().Succeeds()
		r.inTarget("UPDATE @t SET note = CONCAT('was ', id)")
		r.exec("BEGIN", "UPDATE t SET email = 'x' WHERE id = 1", "UPDATE t SET email = 'a' WHERE id = 2", "UPDATE t SET email = 'b' WHERE id = 1", "COMMIT",
			"UPDATE t SET id = id + 1 ORDER BY id DESC", "INSERT INTO t VALUES (1, 'd', 4)",
			"ALTER TABLE t RENAME COLUMN n TO m, ADD region VARCHAR(5) NOT NULL DEFAULT 'eu'")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT id, email, m, region, note FROM @t ORDER BY id", "1 d 4 eu new", "2 b 1 eu was 1", "3 a 2 eu was 2", "4 c 3 eu was 3")
	})
}

func TestATableThatDoesNotFitIsAStopWithTheFix(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, phone TEXT)", "INSERT INTO t VALUES (1, 'x')")
		r.inTarget("CREATE TABLE @t (id INT PRIMARY KEY, region VARCHAR(5) NOT NULL)")
		r.configure(true)
		r.pipeline.Command("doctor", "config.yaml").FailsWith("FAULT", "has no column phone")
		r.runToEnd().FailsWith("has no column phone", "this.without(")
		r.output = `row: 'root = this.without("phone")'`
		r.runToEnd().FailsWith("the column region of", "needs a value")
		r.output = `row: 'root = this.without("phone").merge({"region": "eu"})'`
		r.runToEnd().Succeeds()
		r.requireRows("SELECT id, region FROM @t", "1 eu")
	})
}

func TestForeignKeysInTheTargetActAsInTheSource(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.inBoth("CREATE TABLE @parents (id INT PRIMARY KEY, v INT)",
			"CREATE TABLE @children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES @parents (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"CREATE TABLE @friends (id INT PRIMARY KEY, child INT, FOREIGN KEY (child) REFERENCES @children (id) ON DELETE SET NULL)")
		r.exec("INSERT INTO parents VALUES (1, 0), (2, 0), (3, 0), (4, 0)", "INSERT INTO children VALUES (1, 1), (2, 2), (3, 3), (4, 4)", "INSERT INTO friends VALUES (1, 1), (2, 2)")
		r.copyAll() // which reads children first
		r.exec("UPDATE parents SET id = 10 WHERE id = 1", "UPDATE parents SET v = 1", "DELETE FROM parents WHERE id = 2",
			"INSERT INTO children VALUES (5, 3)", "DELETE FROM parents WHERE id = 3", "INSERT INTO parents VALUES (3, 7)", "INSERT INTO children VALUES (6, 3)",
			"SET foreign_key_checks = 0", "INSERT INTO children VALUES (7, 99)")
		r.copyAll()
	})
}

func TestAForeignKeyThatOnlyTheTargetHasFailsNothing(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE parents (id INT PRIMARY KEY)", "CREATE TABLE children (id INT PRIMARY KEY, parent INT)",
			"INSERT INTO parents VALUES (1), (2)", "INSERT INTO children VALUES (1, 1), (2, 2)")
		r.inTarget("CREATE TABLE @parents (id INT PRIMARY KEY)", "CREATE TABLE @children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES @parents (id) ON DELETE CASCADE)")
		r.copyAll()
		r.exec("UPDATE parents SET id = 5 WHERE id = 1", "UPDATE children SET parent = 5 WHERE id = 1", "INSERT INTO children VALUES (3, 9)")
		r.copyAll()
		r.exec("TRUNCATE parents")
		r.copyAll()
	})
}

func TestAnAccountThatCannotTurnForeignKeysOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.Postgres))
	user := "app_" + r.database
	r.inBoth("CREATE TABLE @parents (id INT PRIMARY KEY)", "CREATE TABLE @children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES @parents (id))")
	r.inTarget("CREATE USER " + user + " PASSWORD 'pw-of-app'")
	_, address, _ := strings.Cut(r.target.DSN(), "@")
	r.dsn = "postgres://" + user + ":pw-of-app@" + address
	r.configure(true)
	r.pipeline.Command("doctor", "config.yaml").FailsWith("GRANT CREATE ON DATABASE", "GRANT USAGE, CREATE ON SCHEMA")
	r.inTarget("GRANT CREATE ON DATABASE "+r.target.Database+" TO "+user, "GRANT ALL ON SCHEMA "+r.database+" TO "+user, "GRANT ALL ON @parents, @children TO "+user)
	require.Contains(t, r.pipeline.Command("doctor", "config.yaml").Succeeds().Log(), "GRANT SET ON PARAMETER session_replication_role")
	r.copyAll()

	r.exec("INSERT INTO parents VALUES (1), (2)", "INSERT INTO children VALUES (1, 1)", "UPDATE children SET parent = 2", "DELETE FROM parents WHERE id = 1")
	r.copyAll() // in the source's order
	r.exec("SET foreign_key_checks = 0", "INSERT INTO children VALUES (2, 99)")
	r.runToEnd().FailsWith("a foreign key keeps", "GRANT SET ON PARAMETER session_replication_role")
	r.inTarget("GRANT SET ON PARAMETER session_replication_role TO " + user)
	r.copyAll()
}

func TestDoctorNamesTheGrantThatMySQLLacks(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.MySQL, testcopy.MariaDB} {
		r := newRig(t, testcopy.Shared(t, kind))
		user := "app_" + r.database
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		r.target.Exec(t, "CREATE USER "+user+" IDENTIFIED BY 'p@ss/of#app'")
		r.dsn = fmt.Sprintf("mysql://%s:wrong-secret@%s/", user, r.target.MySQL.Addr)
		require.NotContains(t, r.runToEnd().FailsWith("Access denied", "correct the user").Log(), "wrong-secret")

		r.dsn = fmt.Sprintf("mysql://%s:p%%40ss%%2Fof%%23app@%s/", user, r.target.MySQL.Addr)
		r.configure(true)
		log := r.pipeline.Command("doctor", "config.yaml").FailsWith("ON `_sluice`.* TO", "ON `"+r.database+"`.* TO").Log()
		for line := range strings.Lines(log) {
			if _, grant, found := strings.Cut(line, "fix: GRANT"); found {
				grant, _, _ = strings.Cut(grant, ", or ")
				r.target.MySQL.Exec(t, "", "GRANT"+grant)
			}
		}
		r.pipeline.Command("doctor", "config.yaml").Succeeds()
		r.copyAll()
		r.exec("ALTER TABLE t ADD v INT UNIQUE", "RENAME TABLE t TO u", "TRUNCATE u")
		r.copyAll()
	}
}

func TestKeysThatDifferOnlyInCase(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.MySQL))
	r.exec("CREATE TABLE t (id VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY, v INT)", "INSERT INTO t VALUES ('a', 1), ('b', 2)")
	r.inTarget("CREATE TABLE @t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v INT)")
	r.copyAll()
	r.exec("UPDATE t SET id = 'A' WHERE id = 'a'", "DELETE FROM t WHERE id = 'b'", "INSERT INTO t VALUES ('B', 3)")
	r.copyAll()
	r.exec("INSERT INTO t VALUES ('b', 4)")
	r.runToEnd().FailsWith(`has another row with the key or a unique value of the row {\"id\":\"b\"}`, "collation")
	r.requireRows("SELECT id, v FROM @t ORDER BY id", "A 1", "B 3")
}

func TestASecondSnapshotReplacesRowsThatAreOutOfDate(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE)", "INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')")
		r.copyAll()
		r.exec("DELETE FROM t WHERE id = 3", "UPDATE t SET email = 'c' WHERE id = 1", "UPDATE t SET email = 'a' WHERE id = 2", "UPDATE t SET email = 'b' WHERE id = 1", "INSERT INTO t VALUES (4, 'c')")
		r.pipeline.Command("checkpoint", "set", "config.yaml", "snapshot").Succeeds()
		r.copyAll()
	})
}

func TestRowsWithColumnsLeftOut(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT DEFAULT 5)", "CREATE TABLE bag (a INT, b INT)", "INSERT INTO t VALUES (1, 1, 1), (2, 2, 2), (3, 3, 3)", "INSERT INTO bag VALUES (1, 1), (1, 1)")
		r.copyAll()
		r.exec("SET binlog_row_image = MINIMAL", "UPDATE t SET a = 9 WHERE id = 1", "UPDATE t SET id = 7 WHERE id = 2", "DELETE FROM t WHERE id = 3", "UPDATE bag SET b = 2 LIMIT 1")
		r.copyAll()
		r.exec("SET binlog_row_image = MINIMAL", "INSERT INTO t (id) VALUES (8)")
		r.runToEnd().FailsWith("left columns out", "binlog_row_image=FULL")
	})
}

func TestValuesThatPostgreSQLCannotHold(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.Postgres))
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, day DATE NOT NULL, note TEXT, doc JSON)")
	r.copyAll()
	r.exec("SET sql_mode = 'ALLOW_INVALID_DATES'", "INSERT INTO t VALUES (1, '2024-02-29', 'fine', NULL)", "INSERT INTO t VALUES (2, '0000-00-00', '', NULL), (3, '2023-02-30', '', NULL)",
		`INSERT INTO t VALUES (4, '2024-01-01', 'a\0b', JSON_ARRAY('a\0b', '\\u0000'))`)
	r.runToEnd().FailsWith("PostgreSQL has no date 0000-00-00", "unfit_values: convert")
	r.requireRows("SELECT id FROM @t", "1")
	r.output = "unfit_values: Convert"
	r.runToEnd().Succeeds()
	r.requireRows("SELECT id, day::text, note, doc::text FROM @t WHERE id > 1 ORDER BY id", "2 NULL  NULL", "3 NULL  NULL", "4 2024-01-01 a\uFFFDb [\"a\uFFFDb\", \"\\\\u0000\"]")
}

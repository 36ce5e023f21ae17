package binlog_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestStatementEvents(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)").mark()
		d.exec("ALTER TABLE t ADD é INT", "CREATE VIEW v AS SELECT 1", "CREATE PROCEDURE p() DELETE FROM t",
			"CREATE TRIGGER g BEFORE INSERT ON t FOR EACH ROW SET NEW.é = 1", "CREATE USER u"+d.name, "GRANT SELECT ON t TO u"+d.name,
			"ANALYZE TABLE t", "TRUNCATE t", "CREATE TABLE u SELECT 5 AS five", "DROP TABLE IF EXISTS t, never, u")
		lines := d.configure("", `pipeline: {processors: [{mapping: 'root = [this.op, this.table, this.sql.or("").split(" ").0, @removes_rows].string()'}]}`).
			catchUp().Succeeds().Lines()
		require.Equal(t, []string{
			`["ddl","t","ALTER",null]`, `["truncate","t","TRUNCATE",true]`, `["ddl","u","CREATE",null]`, `["insert","u","",null]`,
			`["ddl","t","DROP",true]`, `["ddl","u","DROP",true]`,
		}, lines)
	})
}

func TestOnlineSchemaChangeSwaps(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)")
		d.configure("tables: [" + d.name + ".t]").mark()
		d.exec("create /* gh-ost */ table `_t_gho` like t", "alter /* gh-ost */ table `_t_gho` add a int first")
		require.Empty(t, d.changes(), "the copy's definition must last through a restart")
		d.exec("INSERT INTO t VALUES (1)", "INSERT INTO _t_gho (id) SELECT id FROM t",
			"rename /* gh-ost */ table t to `_t_del`, `_t_gho` to t", "INSERT INTO t VALUES (7, 2)",
			"CREATE TABLE _t_new (a INT, id INT PRIMARY KEY)", "ALTER TABLE _t_new CHANGE a b CHAR(3)",
			"CREATE TRIGGER pt_osc_ins AFTER INSERT ON t FOR EACH ROW REPLACE INTO _t_new VALUES (NEW.a, NEW.id)", "INSERT INTO t VALUES (8, 3)",
			"RENAME TABLE t TO _t_old, _t_new TO t", "DROP TABLE _t_old", "INSERT INTO t VALUES ('x', 4)", "ALTER TABLE t DROP b")
		require.Equal(t, []string{
			`insert {"id":1}`, "ddl t", `insert {"a":7,"id":2}`, `insert {"a":8,"id":3}`, "ddl t", `insert {"b":"x","id":4}`, "ddl t",
		}, d.changes())
	})
}

func TestStartingInThePast(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE same (id INT)", "CREATE TABLE early (a INT)", "CREATE TABLE late (a INT, b INT)")
		start := server.Position(t)
		d.exec("INSERT INTO same VALUES (1)", "ALTER TABLE early CHANGE a b INT", "INSERT INTO early VALUES (2)",
			"INSERT INTO late VALUES (3, 4)", "ALTER TABLE late CHANGE a b INT, CHANGE b a INT", "INSERT INTO late VALUES (5, 6)")
		process := d.configure("start_from: '"+start+"'").Start().FailsWith(d.name+".late", "cannot be known", "ALTER TABLE late CHANGE a b")
		require.Equal(t, []string{`insert {"id":1}`, "ddl early", `insert {"b":2}`}, brief(t, process.Lines()))
		d.checkpoint("set", suggestedPosition(t, process.Log())).Succeeds()
		require.Equal(t, []string{`insert {"b":5,"a":6}`}, d.changes())
	})
}

func TestDefinitionsThatTheBinlogDoesNotGive(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT)", "CREATE TABLE moods (m ENUM('a?', 'b😀', 'c😢'))").mark()
		d.exec("SET sql_log_bin = 0", "ALTER TABLE t ADD unlogged INT", "SET sql_log_bin = 1", "INSERT INTO t VALUES (1, 2)", "INSERT INTO moods VALUES (3), (1)")
		require.Equal(t, []string{`insert {"id":1,"unlogged":2}`, `insert {"m":"c😢"}`, `insert {"m":"a?"}`}, d.changes())
	})
}

// Converting a table keeps the bytes of its labels, so only the server can tell
// what they now read as.
func TestAStatementThatCannotBeFollowed(t *testing.T) {
	t.Parallel()
	const convert = "ALTER TABLE t CONVERT TO CHARACTER SET latin1"
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (e ENUM('é', 'x'))").mark()
	d.exec(convert)
	require.Equal(t, []string{"ddl t"}, d.changes())
	d.exec("INSERT INTO t VALUES (1)", "DROP TABLE t")
	require.Equal(t, `insert {"e":"Ã©"}`, d.changes()[0])

	d.exec("CREATE TABLE t (e ENUM('é', 'x'))", convert, "INSERT INTO t VALUES (1)", "DROP TABLE t")
	d.Start().FailsWith(d.name+".t", convert, "DROP TABLE")
}

func TestStartUpNamesCascades(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE parent (id INT PRIMARY KEY)",
			"CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE)",
			"CREATE TABLE safe (id INT, FOREIGN KEY (id) REFERENCES parent (id))")
		log := d.catchUp().Succeeds().Log()
		require.Contains(t, log, "missing for "+d.name+".child;")
		require.NotContains(t, log, ".safe")
	})
}

// TestRandomDDL keeps a model of the table from SELECT after each write. The
// reader lags and is killed, and each row must still have the columns of its time.
func TestRandomDDL(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d, sink, r := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)").mark(), newSink(t), seeded(4)
		d.configure("", sink.output(""))
		session := server.Session(t, d.name)
		defer session.Close()
		session.Exec(t, "SET sql_mode = ''")
		written, columns := map[string][]string{}, []string{"id"}
		for round := range 6 {
			process := d.Start()
			if r.IntN(2) == 0 {
				process.Kill() // so that the next run lags
			}
			for i := range 25 {
				id, fresh, some := fmt.Sprint(round*100+i), fmt.Sprintf("c%d_%d", round, i), pick(r, columns...)
				kind := pick(r, "INT", "TINYINT UNSIGNED", "VARCHAR(9)", "CHAR(9) CHARSET latin1", "TEXT CHARSET gbk", "DECIMAL(6,2)", "ENUM('200','e')", "ENUM('x','200')")
				statements := []string{"ALTER TABLE t ADD " + fresh + " " + kind + pick(r, "", " FIRST", " AFTER "+some)}
				rename := "ALTER TABLE t RENAME COLUMN " + some + " TO " + fresh
				if server.Flavor == testserver.MySQL57 {
					rename = "ALTER TABLE t CHANGE " + some + " " + fresh + " TEXT"
				}
				if some != "id" {
					statements = pick(r, statements, []string{"ALTER TABLE t DROP " + some}, []string{rename},
						[]string{"ALTER TABLE t CHANGE " + some + " " + fresh + " " + kind + " AFTER id"},
						[]string{"ALTER TABLE t CONVERT TO CHARACTER SET " + pick(r, "utf8mb4", "latin1", "utf8mb3")}, []string{"TRUNCATE t"},
						[]string{"CREATE TABLE copy LIKE t", "ALTER TABLE copy DROP " + some, "RENAME TABLE t TO old, copy TO t", "DROP TABLE old"})
				}
				session.Exec(t, statements...)
				columns = columns[:0]
				var values []string
				for _, column := range session.Query(t, "SHOW COLUMNS FROM t") {
					columns, values = append(columns, column[0]), append(values, pick(r, "'200'", "'é'", "NULL"))
				}
				values[slices.Index(columns, "id")] = id
				session.Exec(t, "INSERT INTO t VALUES ("+strings.Join(values, ",")+")")
				written[id] = slices.Concat(columns, session.Query(t, "SELECT * FROM t WHERE id = "+id)[0])
			}
			time.Sleep(time.Duration(r.IntN(600)) * time.Millisecond)
			process.Kill()
		}
		d.catchUp().Succeeds()
		got := map[string][]string{}
		for _, e := range sink.received() {
			id := gjson.GetBytes(e.Key, "id").Raw
			if e.Op == "insert" {
				got[id] = namesAndValues(e.After)
				require.Equal(t, written[id], got[id], "every delivery of a row is exact")
			}
		}
		require.Equal(t, written, got)
	})
}

func namesAndValues(image json.RawMessage) []string {
	var names, values []string
	gjson.ParseBytes(image).ForEach(func(name, value gjson.Result) bool {
		names, values = append(names, name.Str), append(values, value.String())
		if value.Type == gjson.Null {
			values[len(values)-1] = "NULL"
		}
		return true
	})
	return append(names, values...)
}

// TestAFirstStartWaitsForLoggedDDL holds a rename between the binlog and
// information_schema, as semi-synchronous replication does when no replica answers.
func TestAFirstStartWaitsForLoggedDDL(t *testing.T) {
	t.Parallel()
	for name, s := range map[string]struct{ flag, grantOn string }{
		"sees-locks":             {"--performance-schema=ON", "*.*"},
		"granted-one-database":   {"--performance-schema=ON", "*"},
		"performance-schema-off": {"--performance-schema=OFF", "*.*"},
		"lock-instrument-off":    {"--performance-schema-instrument=wait/lock/metadata/sql/mdl=OFF", "*.*"},
		mysql57.name:             {"--performance-schema=ON", "*.*"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := mysqlOffsets
			if name == mysql57.name {
				server = mysql57
			}
			d := newDatabase(t, server.start(t, s.flag, "--plugin-load-add=semisync_master.so"),
				"CREATE TABLE t (old INT)", "CREATE TABLE dropped (id INT)", "DROP TABLE dropped",
				"REVOKE SELECT ON *.* FROM cdc", "GRANT SELECT ON "+s.grantOn+" TO cdc")
			release := d.holdAfterLogging("ALTER TABLE t CHANGE old new INT")
			process := d.Start()
			waiting := "SELECT 1 FROM information_schema.PROCESSLIST WHERE USER = 'cdc' AND STATE LIKE '%metadata lock'"
			if name == "sees-locks" {
				waiting = "SELECT 1 FROM performance_schema.events_statements_summary_by_digest WHERE DIGEST_TEXT LIKE '%metadata_locks%' AND COUNT_STAR > 2"
			}
			process.Await("a wait for the rename, or a start without it", func() bool {
				return len(d.server.Query(t, waiting)) > 0 || d.stored() != ""
			})
			release()
			process.AwaitReady()
			d.exec("INSERT INTO t VALUES (1)")
			require.Equal(t, []string{`insert {"new":1}`}, brief(t, process.AwaitLines(1)))
		})
	}
}

// Without the locks, a start in the past does not wait for DDL that lies ahead of it.
func TestAStartInThePastTakesNoDefinitionFromBeforeLoggedDDL(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysqlOffsets.start(t, "--performance-schema=OFF", "--plugin-load-add=semisync_master.so"),
		"CREATE TABLE t (old INT)", "FLUSH BINARY LOGS")
	start := d.server.Position(t)
	release := d.holdAfterLogging("ALTER TABLE t CHANGE old new INT")
	process := d.configure("start_from: '" + start + "'").Start().AwaitReady()
	release()
	d.exec("INSERT INTO t VALUES (1)")
	require.Equal(t, []string{"ddl t", `insert {"new":1}`}, brief(t, process.AwaitLines(2)))
}

// holdAfterLogging needs the plugin semisync_master.
func (d *database) holdAfterLogging(sql string) (release func()) {
	d.exec("SET GLOBAL rpl_semi_sync_master_timeout = 3600000, GLOBAL rpl_semi_sync_master_enabled = ON")
	before, session, done := d.server.Position(d.tb), d.server.Session(d.tb, d.name), make(chan error, 1)
	go func() {
		defer session.Close()
		_, err := session.ExecContext(d.tb.Context(), sql)
		done <- err
	}()
	require.Eventually(d.tb, func() bool { return d.server.Position(d.tb) != before }, testbinary.Patience, time.Millisecond)
	return func() {
		d.exec("SET GLOBAL rpl_semi_sync_master_enabled = OFF")
		require.NoError(d.tb, <-done)
	}
}

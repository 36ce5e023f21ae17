package binlog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// snapshotAgrees loads the tables anew, and requires the rows that these inserts gave.
func (d *database) snapshotAgrees(changes []string, fields string) {
	d.tb.Helper()
	var want []string
	for _, change := range changes {
		if row, isInsert := strings.CutPrefix(change, "insert "); isInsert {
			want = append(want, "snapshot "+row)
		}
	}
	require.NotEmpty(d.tb, want)
	got := d.configure("start_from: snapshot, checkpoint: {path: other}, " + fields).changes()
	require.Equal(d.tb, slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(got)))
}

func TestServerDefaultsChangeNothing(t *testing.T) {
	onSetups(t, []setup{mysqlOffsets, mariaDB, mysql57}, func(t *testing.T, s setup) {
		const tables = 5
		d := newDatabase(t, s.start(t))
		writer := d.server.Session(t, d.name)
		defer writer.Close()
		for i := range tables {
			writer.Exec(t, fmt.Sprintf("CREATE TABLE `表%d` (id INT PRIMARY KEY, `名` CHAR(5), at TIMESTAMP NULL) /*M! WITH SYSTEM VERSIONING */", i))
		}
		writer.Exec(t, "/*!80030 SET sql_generate_invisible_primary_key = ON */", "CREATE TABLE keyless (n INT)")
		d.exec(`SET GLOBAL sql_select_limit = 2, GLOBAL max_join_size = 3, GLOBAL autocommit = 0, GLOBAL completion_type = 'RELEASE',
			GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH', GLOBAL time_zone = '-07:00', GLOBAL sql_buffer_result = ON,
			GLOBAL init_connect = 'SET NAMES latin1', GLOBAL lc_messages = 'de_DE'
			/*!50708 , GLOBAL max_execution_time = 1 */ /*!80030 , GLOBAL show_gipk_in_create_table_and_information_schema = OFF */
			/*M! , GLOBAL max_statement_time = 0.002, GLOBAL system_versioning_asof = '2001-01-01 00:00:00' */`)
		d.mark()
		for i := range tables {
			writer.Exec(t, fill(fmt.Sprintf("`表%d`", i), "n, '中', FROM_UNIXTIME(1e9)", 9))
		}
		writer.Exec(t, "INSERT INTO keyless (n) VALUES (1), (2), (3)")
		changes := d.changes()
		require.Len(t, changes, tables*9+3)
		require.Equal(t, `insert {"id":1,"名":"中","at":"2001-09-09T01:46:40Z"}`, changes[0])
		d.snapshotAgrees(changes, "snapshot: {max_chunk_rows: 4}")
	})
}

// The keys are timestamps around the hour that clocks repeat.
func TestVirtualColumnsAreReadInTheServersZone(t *testing.T) {
	onSetups(t, []setup{mysqlOffsets, mariaDB, mysql57}, func(t *testing.T, s setup) {
		setBack, setForward := time.Date(2024, 10, 27, 1, 0, 0, 0, time.UTC).Unix(), time.Date(2025, 3, 30, 1, 0, 0, 0, time.UTC).Unix()
		d := newDatabase(t, s.start(t), "USE mysql", "INSERT INTO time_zone VALUES (1, 'N')", "INSERT INTO time_zone_name VALUES ('Seasons', 1)",
			"INSERT INTO time_zone_transition_type VALUES (1, 0, 3600, 0, 'W'), (1, 1, 7200, 1, 'S')",
			fmt.Sprintf("INSERT INTO time_zone_transition VALUES (1, 1000000, 1), (1, %d, 0), (1, %d, 1)", setBack, setForward),
			"SET GLOBAL time_zone = 'Seasons'").mark()
		d.exec("SET time_zone = '+00:00', sql_mode = ''", "CREATE TABLE moments (id INT, at TIMESTAMP(3) NULL)",
			fill("moments", fmt.Sprintf("n, FROM_UNIXTIME(IF(n %% 2, %d, %d) + (n - 30) * 400.125)", setBack, setForward), 60),
			"INSERT INTO moments VALUES (61, 0), (62, FROM_UNIXTIME(1)), (63, FROM_UNIXTIME(2147483647))")
		d.changes()
		d.exec("SET sql_mode = ''", "CREATE TABLE t (id INT, at TIMESTAMP(3) NOT NULL, other TIMESTAMP NULL, hour INT AS (HOUR(at)) VIRTUAL, PRIMARY KEY (at, id))",
			"INSERT INTO t (id, at) SELECT id, at FROM moments", "DROP TABLE moments")
		changes := d.changes()
		require.Contains(t, changes, `insert {"id":29,"at":"2024-10-27T00:53:19.875Z","other":null,"hour":2}`)
		require.Contains(t, changes, `insert {"id":31,"at":"2024-10-27T01:06:40.125Z","other":null,"hour":2}`)
		d.snapshotAgrees(changes, "snapshot: {max_chunk_rows: 1}")
	})
}

// In these modes the server logs a CREATE ... SELECT without its charset.
func TestACharsetThatIsNotLogged(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "ALTER DATABASE CHARACTER SET latin1").mark()
		const create = "CREATE TABLE %s (id INT PRIMARY KEY, v TEXT) CHARSET utf8mb4 SELECT 1 id, 'café' v"
		d.exec("SET sql_mode = 'ANSI'", fmt.Sprintf(create, "a"))
		require.Equal(t, []string{"ddl a", `insert {"id":1,"v":"café"}`}, d.changes())
		d.exec("SET sql_mode = 'ANSI'", fmt.Sprintf(create, "b"), "DROP TABLE b")
		d.catchUp().FailsWith("cannot be known")
	})
}

func TestAGrantOnSomeColumns(t *testing.T) {
	onFlavors(t, withMySQL57, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY, name TEXT, secret TEXT) SELECT 1 id, 'a' name, 'b' secret", "CREATE TABLE whole (id INT)",
			"CREATE USER narrow IDENTIFIED BY 'x'", "GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO narrow",
			"GRANT SELECT (id, name) ON t TO narrow", "GRANT SELECT ON whole TO narrow")
		d.dsn = "narrow:x@tcp(" + server.Addr + ")/"
		fix := "GRANT SELECT ON `" + d.name + "`.`t` TO 'narrow'@'%';"
		d.configure("start_from: snapshot").stops("only some columns", fix)
		d.Command("doctor", testbinary.ConfigFile).FailsWith(fix)
		d.configure("tables: [" + d.name + ".whole], checkpoint: {path: other}").mark()
		d.exec(fix)
		require.Equal(t, []string{`snapshot {"id":1,"name":"a","secret":"b"}`}, d.configure("start_from: snapshot").changes())
	})
}

func TestCascades(t *testing.T) {
	native := setup{"mysql-9-native", testserver.MySQL9, []string{"--innodb-native-foreign-keys=ON"}}
	onSetups(t, []setup{{"mysql-9", testserver.MySQL9, nil}, native}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE p (id INT PRIMARY KEY)", "INSERT INTO p VALUES (1), (2)",
			"CREATE TABLE c (n INT PRIMARY KEY, p INT, FOREIGN KEY (p) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)",
			"INSERT INTO c VALUES (7, 1), (8, 2)").mark()
		d.exec("DELETE FROM p WHERE id = 1", "UPDATE p SET id = 3")
		parents := []string{`delete {"id":1}`, `delete {"id":2}`, `insert {"id":3}`}
		if s.name == native.name {
			require.Equal(t, parents, d.changes())
			require.Contains(t, d.doctor(), "innodb_native_foreign_keys=OFF")
			return
		}
		require.ElementsMatch(t, append(parents, `delete {"n":7,"p":1}`, `update {"n":8,"p":3}`), d.changes())
		require.NotContains(t, d.doctor(), "cascade")
	})
}

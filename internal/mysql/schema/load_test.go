package schema

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestLoadSettlesLabelsOfFollowedTables(t *testing.T) {
	onServers(t, testserver.AllFlavors, func(t *testing.T, server *testserver.MySQL) {
		f := newFollower(t, server)
		f.session.Exec(t, "CREATE TABLE `t``?` (`e``` ENUM('a', '😀', 'why?', '😎!'), s SET('x', '😀', 'y', '🙂?'), l ENUM('?') CHARSET latin1)",
			"CREATE TABLE other LIKE `t``?`", "INSERT INTO `t``?` VALUES ('😀', 'x,y,🙂?', 1), ('why?', 'x', 1)")
		c, err := Load(f.reader, f.reader.stream, f.catalog.dialect, func(n Name) bool { return n.Table != "other" })
		require.NoError(t, err)
		labels := func(table string) (all []string) {
			for _, column := range c.Table(Name{Database: f.database, Table: table}).Columns {
				all = append(all, fmt.Sprint(column.Labels, column.DoubtfulLabels))
			}
			return all
		}
		want := []string{"[a 😀 why? ?!] [3]", "[x ? y 🙂?] [1]", "[?] []"}
		if server.Flavor == testserver.MariaDB {
			want = []string{"[a 😀 why? 😎!] []", "[x 😀 y 🙂?] []", "[?] []"}
		}
		assert.Equal(t, want, labels("t`?"))
		assert.Equal(t, []string{"[a ? why? ?!] [1 2 3]", "[x ? y ??] [1 3]", "[?] []"}, labels("other"))
	})
}

func TestLoadSurvivesADropUnderWay(t *testing.T) {
	f := newFollower(t, testserver.SharedMySQL(t, testserver.MySQL84))
	f.session.Exec(t, "CREATE TABLE t (e ENUM('?'))")
	c := load(t, func(sql string) ([][]string, error) {
		if strings.HasPrefix(sql, "SELECT CAST") {
			f.session.Exec(t, "DROP TABLE t")
		}
		return f.reader(sql)
	})
	assert.Equal(t, unknown, c.lookup(Name{Database: f.database, Table: "t"}).state)
}

func TestLoadSeesOldTemporalColumns(t *testing.T) {
	f := newFollower(t, testserver.SharedMySQL(t, testserver.MariaDB))
	f.session.Exec(t, "SET GLOBAL mysql56_temporal_format = OFF", "CREATE TABLE t (a DATETIME(3))", "SET GLOBAL mysql56_temporal_format = ON")
	f.catalog = load(t, f.reader)
	assert.Equal(t, []Column{{Name: "a", Type: "datetime", Scale: 3, OldTemporal: true}}, f.catalog.Table(Name{Database: f.database, Table: "t"}).Columns)
	for _, sql := range []string{"RENAME TABLE t TO u", "ALTER TABLE u ADD b INT"} {
		_, err := f.run(sql)
		require.NoError(t, err)
	}
}

func TestOnlyAnAccountThatSeesEverythingKnowsWhatIsAbsent(t *testing.T) {
	onServers(t, testserver.MainFlavors, func(t *testing.T, server *testserver.MySQL) {
		f := newFollower(t, server)
		f.session.Exec(t, "CREATE TABLE seen (a INT)", "CREATE USER "+f.database, "GRANT SELECT ON seen TO "+f.database)
		stateFor := func() state {
			return load(t, connect(t, f.database+"@tcp("+server.Addr+")/")).lookup(Name{Database: f.database, Table: "unseen"}).state
		}
		assert.Equal(t, unknown, stateFor())
		f.session.Exec(t, "GRANT SELECT, INSERT ON "+f.database+".* TO "+f.database)
		assert.Equal(t, absent, stateFor())
	})
}

// What information_schema does not tell must cost the table, never its key.
func TestDoubtsAboutLoadedIndexes(t *testing.T) {
	f := newFollower(t, testserver.SharedMySQL(t, testserver.MySQL84))
	f.session.Exec(t, "CREATE TABLE p (id INT PRIMARY KEY, a INT NOT NULL, b INT NOT NULL, UNIQUE z (b), UNIQUE y (a))",
		"CREATE TABLE c (a INT NOT NULL, CONSTRAINT a FOREIGN KEY (a) REFERENCES p (id))")
	f.catalog = load(t, f.reader)
	for _, step := range []step{
		{sql: "ALTER TABLE c ADD UNIQUE (a)"},
		{sql: "ALTER TABLE c DROP FOREIGN KEY a, DROP INDEX a", lost: true},
		{sql: "ALTER TABLE p ADD c INT"},
		{sql: "ALTER TABLE p DROP PRIMARY KEY", lost: true},
	} {
		lost, err := f.run(step.sql)
		require.NoError(t, err)
		assert.Equal(t, step.lost, len(lost) > 0, step.sql)
	}
}

func TestLowerCaseTableNames(t *testing.T) {
	f := newFollower(t, testserver.StartMySQL(t, testserver.MariaDB, "--lower-case-table-names=1"))
	for _, sql := range []string{"CREATE TABLE Orders (a INT)", "ALTER TABLE " + strings.ToUpper(f.database) + ".ORDERS ADD b INT, RENAME Sales"} {
		lost, err := f.run(sql)
		require.NoError(t, err)
		assert.Empty(t, lost)
	}
}

func TestCascadingTables(t *testing.T) {
	onServers(t, testserver.AllFlavors, func(t *testing.T, server *testserver.MySQL) {
		f := newFollower(t, server)
		f.session.Exec(t, "CREATE TABLE p (id INT PRIMARY KEY)")
		for name, action := range map[string]string{"a": "ON DELETE CASCADE", "b": "ON UPDATE SET NULL", "c": "ON DELETE RESTRICT"} {
			f.session.Exec(t, "CREATE TABLE "+name+" (id INT, FOREIGN KEY (id) REFERENCES p (id) "+action+") COMMENT 'ON DELETE CASCADE'")
		}
		names, err := CascadingTables(f.reader, f.catalog.Dialect())
		require.NoError(t, err)
		assert.Equal(t, []Name{{Database: f.database, Table: "a"}, {Database: f.database, Table: "b"}}, names)
	})
}

func BenchmarkLoad10000Tables(b *testing.B) {
	for _, flavor := range testserver.MainFlavors {
		b.Run(string(flavor), func(b *testing.B) {
			server := testserver.StartMySQL(b, flavor, "--innodb-file-per-table=OFF", "--loose-debug-no-sync")
			session := server.Session(b, server.NewDatabase(b))
			defer session.Close()
			for i := range 10000 {
				session.Exec(b, fmt.Sprintf(`CREATE TABLE t%d (id BIGINT PRIMARY KEY, a INT, b VARCHAR(40) UNIQUE, c DATETIME(3), d TEXT,
					e ENUM('x', 'y'), f DECIMAL(10,2), g JSON, h BOOL, i DATE, KEY (a, c))`, i))
			}
			q := connect(b, server.DSN())
			b.Run("definitions", func(b *testing.B) {
				for b.Loop() {
					load(b, q)
				}
			})
			b.Run("cascades", func(b *testing.B) {
				for b.Loop() {
					_, err := CascadingTables(q, Dialect{MariaDB: flavor == testserver.MariaDB})
					require.NoError(b, err)
				}
			})
		})
	}
}

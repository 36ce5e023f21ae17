package sqlcopy_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
)

func TestDroppingATableStopsByDefault(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE u (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		r.copyAll()
		r.exec("INSERT INTO t VALUES (2)", "DROP TABLE t", "INSERT INTO u VALUES (3)")
		r.runToEnd().FailsWith("the source has dropped", "on_drop")
		r.requireRows("SELECT id FROM @t UNION ALL SELECT id FROM @u ORDER BY 1", "1", "2")
		r.output = "on_drop: keep"
		r.runToEnd().Succeeds()
		r.requireRows("SELECT id FROM @t UNION ALL SELECT id FROM @u ORDER BY 1", "1", "2", "3")

		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)", "INSERT INTO t VALUES (4, 4)")
		r.runToEnd().FailsWith("still has the rows of a table of that name")
		r.inTarget("DROP TABLE @t")
		r.copyAll()
		r.output = "on_drop: drop"
		r.exec("DROP DATABASE " + r.database)
		r.runToEnd().Succeeds()
		r.requireRows("SELECT table_name FROM information_schema.tables WHERE table_schema = '" + r.database + "'")
	})
}

func TestWhatCannotBeCarriedExactlyIsAStop(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ statement, why string }{
		"generated column": {"ALTER TABLE t ADD twice INT AS (v * 2) STORED", "the value that existing rows get in the column twice"},
		"expression":       {"ALTER TABLE t ADD w INT DEFAULT (v + 1)", "the value that existing rows get in the column w"},
		"time zone":        {"ALTER TABLE t MODIFY at TIMESTAMP NULL", "may convert the column at from datetime to timestamp"},
		"cut values":       {"ALTER TABLE t MODIFY v TINYINT", "may convert the column v from int to tinyint"},
		"filled NULLs":     {"ALTER TABLE t MODIFY at DATETIME NOT NULL", "in place of the NULLs"},
		"partition":        {"ALTER TABLE t TRUNCATE PARTITION p0", "removes or brings rows"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, testcopy.Shared(t, testcopy.MySQL))
			r.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT, at DATETIME) PARTITION BY HASH (id) PARTITIONS 2", "INSERT INTO t VALUES (1, 300, '2024-01-02 03:04:05'), (2, 2, NULL)")
			r.copyAll()
			r.exec("SET sql_mode = ''", c.statement)
			r.runToEnd().FailsWith(c.why, "ddl: force", "connect snapshot")

			r.output = "ddl: force"
			r.inTarget("TRUNCATE TABLE @t")
			r.pipeline.Command("snapshot", "config.yaml", r.database+".t").Succeeds()
			r.runToEnd().Succeeds()
			r.pipeline.Command("snapshot", "config.yaml", r.database+".t").Succeeds()
			r.copyAll()
		})
	}
}

func TestAnyChangeOfAnEmptyTableIsExact(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, v DATETIME, w BLOB)")
		r.copyAll()
		r.exec("ALTER TABLE t ADD twice INT AS (id * 2) STORED, ADD day DATE NOT NULL, MODIFY v TIMESTAMP NULL, MODIFY w INT",
			"INSERT INTO t (id, v, w, day) VALUES (1, '2024-01-02 03:04:05', 6, '2024-01-01')")
		r.copyAll()
	})
}

func TestTheTimeOfAMigrationFillsANewColumn(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		r.copyAll()
		r.exec("SET time_zone = '+05:30'", "ALTER TABLE t ADD made DATETIME(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3), ADD seen TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP ON UPDATE CURRENT_TIMESTAMP")
		r.copyAll()
	})
}

func TestATableThatWasNotCopiedCannotTakeAFollowedName(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.input = "tables: [" + r.database + ".t]"
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE stage LIKE t", "INSERT INTO t VALUES (1)", "INSERT INTO stage VALUES (2)")
		r.runToEnd().Succeeds()
		r.exec("RENAME TABLE t TO _t_old, stage TO t")
		r.runToEnd().FailsWith("which were not copied")
		r.requireRows("SELECT id FROM @t", "1")
	})
}

func TestRowsThatARenameTakesAwayDoNotStayUnnoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.Postgres))
	r.input, r.output = "tables: ["+r.database+".t]", "table: "+r.database+".copy"
	r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	r.runToEnd().Succeeds()
	r.exec("RENAME TABLE t TO archive")
	r.runToEnd().FailsWith("out of the tables that are followed")
}

func TestATableThatIsGoneFromTheTargetIsAStop(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		process := r.start()
		r.awaitEqual(process)
		r.inTarget("DROP TABLE @t")
		r.exec("INSERT INTO t VALUES (2)")
		process.FailsWith("is gone from the target", "connect snapshot")
		require.NotEmpty(t, r.difference())
	})
}

func TestIgnoredDDLLeavesTheTargetToTheUser(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = "ddl: ignore"
		r.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
		r.copyAll()
		r.exec("TRUNCATE t", "ALTER TABLE t ADD v INT", "INSERT INTO t VALUES (2, 2)")
		r.runToEnd().FailsWith("has no column v")
		r.inTarget("ALTER TABLE @t ADD v INT")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT * FROM @t ORDER BY id", "1 NULL", "2 2")
	})
}

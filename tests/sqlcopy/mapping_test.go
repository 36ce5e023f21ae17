package sqlcopy_test

import (
	"fmt"
	"testing"
)

func TestARowMappingShapesTheCopy(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = fmt.Sprintf("row: %q", `root = if this.archived == 1 { deleted() } else { this.without("phone", "archived") }`)
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, phone TEXT, archived INT, price DECIMAL(6,2), photo VARBINARY(9))",
			"INSERT INTO t VALUES (1, 'x', 0, 1.5, 'ab'), (2, 'x', 1, 2, NULL), (3, 'x', 0, 3, NULL)")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT id, price, LENGTH(photo) FROM @t ORDER BY id", "1 1.50 2", "3 3.00 NULL")
		r.exec("UPDATE t SET archived = 1 - archived WHERE id > 1", "UPDATE t SET id = 9 WHERE id = 1",
			"ALTER TABLE t DROP photo, ADD region CHAR(2) DEFAULT 'eu', CHANGE price cost DECIMAL(9,3)", "INSERT INTO t VALUES (4, 'x', 0, 123456.789, 'us')")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT * FROM @t ORDER BY id", "2 2.000 eu", "4 123456.789 us", "9 1.500 eu")

		r.exec("ALTER TABLE t RENAME COLUMN phone TO mobile", "UPDATE t SET mobile = 'secret', region = 'cn' WHERE id = 2")
		r.runToEnd().FailsWith("row names the column phone")
		r.output = fmt.Sprintf("row: %q", `root = if this.archived == 1 { deleted() } else { this.without("mobile", "archived") }`)
		r.runToEnd().Succeeds()
		r.requireRows("SELECT * FROM @t ORDER BY id", "2 2.000 cn", "4 123456.789 us", "9 1.500 eu")
	})
}

func TestARowMappingRenamesAndComputes(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = fmt.Sprintf("row: %q", "root.user_id = this.id\nroot.label = this.name.uppercase() + \" and more than fits\"\nroot.vip = if this.score > 5 { \"yes\" }")
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(3), score INT)", "INSERT INTO t VALUES (1, 'a', 1), (2, 'b', 9), (3, 'c', 9)")
		r.runToEnd().Succeeds()
		r.exec("UPDATE t SET score = 0 WHERE id = 2", "ALTER TABLE t ADD other INT DEFAULT 4, MODIFY id BIGINT", "UPDATE t SET id = 5000000000 WHERE id = 3", "DELETE FROM t WHERE id = 1")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT user_id, label, vip FROM @t ORDER BY 1", "2 B and more than fits NULL", "5000000000 C and more than fits yes")
	})
}

func TestShardsAreMerged(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = fmt.Sprintf("table: %q", r.database+`.${! @table.re_replace_all("_[0-9]+$", "") }`)
		r.exec("CREATE TABLE t_0 (id INT PRIMARY KEY, a INT, b INT)", "CREATE TABLE t_1 LIKE t_0", "INSERT INTO t_0 VALUES (1, 1, 1)", "INSERT INTO t_1 VALUES (2, 2, 2)")
		r.runToEnd().Succeeds()
		const migration = " RENAME COLUMN a TO c, DROP b, ADD d INT NOT NULL DEFAULT 7"
		r.exec("ALTER TABLE t_0"+migration, "INSERT INTO t_0 VALUES (3, 3, 3)", "INSERT INTO t_1 VALUES (4, 4, 4)", "UPDATE t_1 SET a = 20 WHERE id = 2",
			"ALTER TABLE t_1"+migration, "INSERT INTO t_1 VALUES (5, 5, 5)",
			"BEGIN", "DELETE FROM t_0 WHERE id = 1", "INSERT INTO t_1 VALUES (1, 10, 10)", "COMMIT", "CREATE TABLE t_2 LIKE t_0", "INSERT INTO t_2 VALUES (6, 6, 6)")
		r.runToEnd().Succeeds()
		rows := []string{"1 10 10", "2 20 7", "3 3 3", "4 4 7", "5 5 5", "6 6 6"}
		r.requireRows("SELECT * FROM @t ORDER BY id", rows...)

		r.exec("INSERT INTO t_2 VALUES (3, 0, 0)")
		r.runToEnd().FailsWith("has another row with the key", "add a column that tells them apart")
		r.input = "on_reject: skip"
		r.exec("TRUNCATE t_1")
		r.runToEnd().FailsWith("holds the rows of other tables too")
		r.requireRows("SELECT * FROM @t ORDER BY id", rows...)
	})
}

func TestShardsWithTheSameKeysAreToldApartByAColumn(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = fmt.Sprintf("table: %s.t, row: %q", r.database, `root = this.merge({"shard": @table})`)
		r.inTarget("CREATE TABLE @t (shard VARCHAR(9), id INT, v INT, PRIMARY KEY (shard, id))")
		r.exec("CREATE TABLE a (id INT PRIMARY KEY, v INT)", "CREATE TABLE b LIKE a", "INSERT INTO a VALUES (1, 1), (2, 2)", "INSERT INTO b VALUES (1, 3), (2, 4)")
		r.runToEnd().Succeeds()
		r.exec("DELETE FROM a WHERE id = 1", "UPDATE b SET id = 7, v = 5 WHERE id = 2")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT * FROM @t ORDER BY 1, 2", "a 2 2", "b 1 3", "b 7 5")
	})
}

func TestARowMovesWithTheTableThatItsValuesName(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.output = fmt.Sprintf("table: %q", r.database+".t_${! this.after.region }")
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, region VARCHAR(9))", "INSERT INTO t VALUES (1, 'eu'), (2, 'eu'), (3, 'us')")
		r.runToEnd().Succeeds()
		r.exec("UPDATE t SET region = 'us' WHERE id = 1", "DELETE FROM t WHERE id = 3", "ALTER TABLE t ADD v INT DEFAULT 4")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT 'eu', id, v FROM @t_eu UNION ALL SELECT 'us', id, v FROM @t_us ORDER BY 1", "eu 2 4", "us 1 4")
	})
}

func TestAColumnThatAProcessorRemovesNeverReachesTheTarget(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.sections = `pipeline: {processors: [{mutation: 'root.after = if this.after != null { this.after.without("password") }'}]}`
		r.exec("CREATE TABLE t (id INT PRIMARY KEY, password TEXT NOT NULL, at DATETIME)", "INSERT INTO t VALUES (1, 'x', '2024-01-02 03:04:05'), (2, 'x', NULL)")
		r.runToEnd().Succeeds()
		r.exec("DELETE FROM t WHERE id = 2", "UPDATE t SET id = 3, password = 'y'", "ALTER TABLE t DROP at, ADD n INT DEFAULT 1")
		r.exec("CREATE TABLE bag (v INT, password TEXT)", "INSERT INTO bag VALUES (1, 'x'), (1, 'x'), (2, 'x')", "UPDATE bag SET v = 3 WHERE v = 1 LIMIT 1", "DELETE FROM bag WHERE v = 2")
		r.runToEnd().Succeeds()
		r.requireRows("SELECT * FROM @t", "3 1")
		r.requireRows("SELECT * FROM @bag ORDER BY 1", "1", "3")
	})
}

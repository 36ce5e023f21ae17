package effects_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func (d *database) checkCollations(t *testing.T, shape *change.Shape) {
	t.Helper()
	for i, row := range d.Query(t, "SHOW FULL COLUMNS FROM t") {
		assert.Equal(t, strings.NewReplacer("utf8_", "utf8mb3_", "NULL", "").Replace(row[2]), shape.Columns[i].Collation, row[0])
	}
}

func TestCollationsFollowTheSession(t *testing.T) {
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, d *database) {
		d.exec("SET collation_server = utf8_unicode_ci", "DROP DATABASE "+d.name, "CREATE DATABASE "+d.name, "USE "+d.name,
			"CREATE TABLE t (a TEXT, b TEXT CHARSET utf8mb4)",
			"SET time_zone = '+01:00' /*!80011 , default_collation_for_utf8mb4 = utf8mb4_general_ci */",
			"ALTER TABLE t ADD c ENUM('x') CHARSET utf8mb4", "INSERT INTO t () VALUES ()")
		events := d.read()
		require.GreaterOrEqual(t, len(events), 2)
		altered, inserted := events[len(events)-2], events[len(events)-1]
		d.checkCollations(t, altered.effect.Shape)
		d.checkCollations(t, inserted.shape)

		d.exec("ALTER TABLE t MODIFY a TEXT BINARY")
		effect := d.read()[0].effect
		d.checkCollations(t, effect.Shape)
		assert.Equal(t, inserted.shape, effect.Before)
		assert.Equal(t, []change.ColumnEdit{{Old: "a", New: "a", Column: &effect.Shape.Columns[0]}}, effect.Columns)
	})
}

// The server logs such a table without its default.
func TestACopyOfATemporaryTableHasNoSureCollation(t *testing.T) {
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, d *database) {
		d.exec("CREATE TEMPORARY TABLE _tmp (id INT) COLLATE utf8mb4_unicode_ci", "CREATE TABLE t LIKE _tmp", "ALTER TABLE t ADD a TEXT")
		assert.Empty(t, d.read()[1].effect.Shape.Columns[1].Collation)
		if d.server.Flavor == testserver.MySQL57 { // which logs the next one just the same
			return
		}
		d.exec("DROP TABLE t", "CREATE TABLE t SELECT * FROM _tmp", "ALTER TABLE t ADD a TEXT")
		d.checkCollations(t, d.read()[2].effect.Shape)
	})
}

func TestATableMapTellsCollations(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, d *database) {
		d.exec("SET GLOBAL binlog_row_metadata = FULL")
		defer d.exec("SET GLOBAL binlog_row_metadata = DEFAULT")
		const create = "CREATE TABLE t (a TEXT, b BLOB, c CHAR(1) BINARY, p POINT, e ENUM('x') COLLATE latin1_bin, j JSON, f TEXT COLLATE utf8_unicode_ci)"
		d.exec("SET sql_log_bin = 0", create, "SET sql_log_bin = 1", "INSERT INTO t () VALUES ()", "DROP TABLE t")
		shape := d.read()[0].shape
		d.exec(create)
		d.checkCollations(t, shape)
	})
}

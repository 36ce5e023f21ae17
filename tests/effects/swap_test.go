package effects_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestASwapKnowsItsColumnsAfterARestart(t *testing.T) {
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, d *database) {
		d.exec("SET "+plainSession, "CREATE TABLE t (id INT PRIMARY KEY, a CHAR(9) CHARSET latin1, UNIQUE (a(4)))", "INSERT INTO t VALUES (1, 'x')")
		inserted := d.read()[1]
		assert.Equal(t, []change.Unique{{IsPrimary: true, Parts: []change.KeyPart{{}}}, {Parts: []change.KeyPart{{Column: 1, Prefix: 4}}}}, inserted.shape.Uniques)
		assert.Equal(t, "latin1", inserted.shape.Columns[1].Charset)

		d.exec("CREATE TABLE _t_gho LIKE t", "ALTER TABLE _t_gho CHANGE a b CHAR(9) CHARSET latin1, ADD c DECIMAL(4,1) DEFAULT 2")
		require.Empty(t, d.read())
		d.exec("INSERT INTO _t_gho (id, b) SELECT * FROM t", "RENAME TABLE t TO _t_del, _t_gho TO t", "UPDATE t SET id = id, b = 'y'")
		events := d.read()
		require.Len(t, events, 2)
		swap, updated := events[0].effect, events[1]
		assert.Equal(t, inserted.shape, swap.Before)
		assert.Equal(t, updated.shape, swap.Shape)
		assert.Equal(t, []change.ColumnEdit{{Old: "a", New: "b"}, {New: "c", Column: &updated.shape.Columns[2], Fill: string(updated.row["c"])}}, swap.Columns)
		assert.True(t, swap.KnowsColumns && swap.IsStrict)
		assert.Len(t, swap.Steps, 2)

		// pt-online-schema-change makes its table from the server's own text.
		text := d.Query(t, "SHOW CREATE TABLE t")[0][1]
		d.exec("CREATE TABLE _t_new"+text[len("CREATE TABLE `t`"):], "SET sql_mode = ''", "ALTER TABLE _t_new DROP c")
		require.Empty(t, d.read())
		d.exec("RENAME TABLE t TO _t_old, _t_new TO t")
		swap = d.read()[0].effect
		assert.Equal(t, []change.ColumnEdit{{Old: "c"}}, swap.Columns)
		assert.True(t, swap.KnowsColumns && !swap.IsStrict)
	})
}

func TestATableMapTellsNoUniques(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, d *database) {
		d.exec("SET GLOBAL binlog_row_metadata = FULL")
		defer d.exec("SET GLOBAL binlog_row_metadata = DEFAULT")
		d.exec("SET sql_log_bin = 0", "CREATE TABLE t (id INT PRIMARY KEY, a CHAR(9) UNIQUE)", "SET sql_log_bin = 1",
			"INSERT INTO t VALUES (1, 'x')", "DROP TABLE t")
		shape := d.read()[0].shape
		assert.Nil(t, shape.Uniques)
		assert.Equal(t, []int{0}, shape.Key)
		assert.Equal(t, "utf8mb4", shape.Columns[1].Charset)
	})
}

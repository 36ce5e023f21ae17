package sqlbench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A benchmark's check must pass on an equal copy, and on no other.
func TestTheChecksumIsTheSameInPostgresOnlyForTheSameRows(t *testing.T) {
	source, target := testserver.StartMySQL(t, testserver.MariaDB, inUTC), testserver.StartPostgres(t)
	log := &backlog{Backlog: testbench.WriteBacklog(t, source, orders, 2, 200, 100), workload: workload{table: orders, tables: 2}}
	log.notePreload(t)
	want := contentsOf(t, source, log.Database, log.tables)
	for _, change := range []string{"total = total + 0.01", "created = created + '1 ms'", "reference = NULL", "id = -id"} {
		database := target.NewDatabase(t)
		target.Exec(t, database, log.startingData(log.postgresColumns())...)
		want.requireInPostgres(t, target, database)
		target.Exec(t, database, "UPDATE "+log.Database+".t1 SET "+change+" WHERE id = 150")
		require.NotEqual(t, want.sums, target.Query(t, database, want.query(postgresDialect)), change)
	}
}

package sqlbench_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var (
	orders = testbench.Table{
		Columns: `id BIGINT PRIMARY KEY, customer INT NOT NULL, status VARCHAR(16) NOT NULL, total DECIMAL(12,2),
			quantity INT NOT NULL, reference VARCHAR(40), created DATETIME(3)`,
		Values: "n, n*7919%100000, 'new', n%99991/7, n%50, MD5(n), '2026-01-01' + INTERVAL n*1000 MICROSECOND",
	}
	uniqueOrders = testbench.Table{Columns: orders.Columns + ", UNIQUE (reference)", Values: orders.Values}
)

// workload is a kind of backlog.
type workload struct {
	table          testbench.Table
	tables         int
	perTransaction int // all rows, if 0
	// update is the SET clause of a mix, in which two rows in five are inserted, two updated
	// and one deleted. Without it, all are inserted.
	update string
	// isScattered makes a mix update and delete rows that were there before, all over the table
	// and none twice, so nothing can be folded. Otherwise a transaction changes the rows that it
	// inserted. Either way no transaction depends on another, which suits the replica's workers.
	isScattered bool
}

// backlog is a workload that has been written.
type backlog struct {
	testbench.Backlog
	workload
	// preload has the statements that insert the rows from before the start, in any server.
	preload []string
	want    contents
}

// lastID is the row of t0 that a backlog's last transaction inserts.
const lastID = 0

func (w workload) write(tb testing.TB, source *testserver.MySQL, rows int) *backlog {
	log := &backlog{workload: w}
	switch {
	case w.update != "":
		log.writeMix(tb, source, rows)
	case w.perTransaction == 0:
		log.Backlog = testbench.WriteBacklog(tb, source, w.table, w.tables, rows, rows)
	default:
		log.Backlog = testbench.WriteBacklog(tb, source, w.table, w.tables, rows, w.perTransaction)
	}
	source.Exec(tb, log.Database, fmt.Sprintf("INSERT INTO t0 SELECT %s FROM (SELECT %d AS n) s", w.table.Values, lastID))
	log.Rows++
	log.want = contentsOf(tb, source, log.Database, w.tables)
	return log
}

func (l *backlog) writeMix(tb testing.TB, source *testserver.MySQL, rows int) {
	rounds := max(rows/l.perTransaction/l.tables, 1)
	perTable, preloaded := rounds*l.perTransaction, 0
	if l.isScattered {
		preloaded = perTable * l.tables
	}
	l.Backlog = testbench.WriteBacklog(tb, source, l.table, l.tables, preloaded, perTable)
	l.notePreload(tb)
	session := source.Session(tb, l.Database)
	defer session.Close()
	session.Exec(tb, "FLUSH BINARY LOGS")
	l.Start, l.Rows = source.Position(tb), rounds*l.tables*l.perTransaction

	change := func(rows int, format string, args ...any) {
		result, err := session.ExecContext(tb.Context(), fmt.Sprintf(format, args...))
		require.NoError(tb, err)
		changed, err := result.RowsAffected()
		require.NoError(tb, err)
		require.EqualValues(tb, rows, changed)
	}
	fifth := l.perTransaction / 5
	for n := range rounds * l.tables {
		table, round, newest := n%l.tables, n/l.tables, preloaded+n*2*fifth
		updated, deleted := fmt.Sprintf("%d + i", newest), fmt.Sprintf("%d + 2*i", newest)
		if l.isScattered {
			// Steps of a prime that is larger than the table reach each of its rows once.
			const scattered = "%d + (%d + i) * 2654435761 %% %d"
			updated = fmt.Sprintf(scattered, table*perTable+1, round*3*fifth, perTable)
			deleted = fmt.Sprintf(scattered, table*perTable+1, round*3*fifth+2*fifth, perTable)
		}
		session.Exec(tb, "BEGIN")
		change(2*fifth, "INSERT INTO t%d SELECT %s FROM (SELECT %d + i AS n FROM numbers WHERE i <= %d) s", table, l.table.Values, newest, 2*fifth)
		change(2*fifth, "UPDATE numbers STRAIGHT_JOIN t%d ON id = %s SET %s WHERE i <= %d", table, updated, l.update, 2*fifth)
		change(fifth, "DELETE t FROM numbers STRAIGHT_JOIN t%d t ON id = %s WHERE i <= %d", table, deleted, fifth)
		session.Exec(tb, "COMMIT")
	}
}

// notePreload needs values that are not NULL and have nothing to escape.
func (l *backlog) notePreload(tb testing.TB) {
	for i := range l.tables {
		table := fmt.Sprintf("%s.t%d", l.Database, i)
		for rows := range slices.Chunk(l.Server.Query(tb, "SELECT * FROM "+table), 2000) {
			tuples := make([]string, len(rows))
			for i, row := range rows {
				tuples[i] = "('" + strings.Join(row, "','") + "')"
			}
			l.preload = append(l.preload, "INSERT INTO "+table+" VALUES "+strings.Join(tuples, ","))
		}
	}
}

// startingData makes the tables in a target as they were at the backlog's start.
func (l *backlog) startingData(columns string) []string {
	statements := []string{"CREATE SCHEMA " + l.Database}
	for i := range l.tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s.t%d (%s)", l.Database, i, columns))
	}
	return slices.Concat(statements, []string{"BEGIN"}, l.preload, []string{"COMMIT"})
}

func (w workload) postgresColumns() string {
	return strings.ReplaceAll(w.table.Columns, "DATETIME", "TIMESTAMP")
}

package binlog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const toMetadata = `pipeline: {processors: [{mapping: 'root = [@op, @table, @transaction | "", @transaction_end | false]'}]}`

// transactionsIn checks that each transaction's changes are together, and that only
// the last has the end. It gives each one's id, and its runs of like changes.
func transactionsIn(t *testing.T, lines []string) (ids, contents []string) {
	t.Helper()
	var runs []string
	count := 0
	for i, line := range lines {
		m := gjson.Parse(line).Array()
		kind, id, isEnd := m[0].Str+" "+m[1].Str, m[2].Str, m[3].Bool()
		next := gjson.Parse(strings.Join(lines[i+1:min(i+2, len(lines))], ""))
		require.NotEmpty(t, id, "change %d", i)
		require.Equal(t, next.Get("2").Str != id, isEnd, "the end mark of change %d: %s", i, line)
		count++
		if isEnd || next.Get("0").Str+" "+next.Get("1").Str != kind {
			runs, count = append(runs, fmt.Sprint(count, " ", kind)), 0
		}
		if isEnd {
			require.NotContains(t, ids, id)
			ids, contents, runs = append(ids, id), append(contents, strings.Join(runs, ", ")), nil
		}
	}
	return ids, contents
}

func TestTransactionMetadata(t *testing.T) {
	onSetups(t, append(allSetups, mysql57), func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE a (id INT PRIMARY KEY, pad MEDIUMTEXT)", "CREATE TABLE b (id INT PRIMARY KEY)", "CREATE TABLE ignored (id INT)").mark()
		d.configure("exclude_tables: ['*.ignored']", toMetadata)
		firstID := d.server.Position(t)
		d.exec("INSERT INTO b VALUES (1), (2), (3)")
		if s.flavor == testserver.MariaDB {
			firstID = d.server.Query(t, "SELECT @@gtid_binlog_pos")[0][0]
		} else if executed := d.server.Query(t, "SELECT @@GLOBAL.gtid_executed")[0][0]; executed != "" {
			firstID = strings.Replace(executed, ":1-", ":", 1)
		}
		d.exec("BEGIN", "INSERT INTO a VALUES (1, '')", "DELETE FROM b WHERE id < 3", "UPDATE a SET pad = 'x'", "COMMIT")
		d.exec("BEGIN", "INSERT INTO b VALUES (4)", "INSERT INTO ignored VALUES (1)", "COMMIT", "INSERT INTO ignored VALUES (2)")
		d.exec("UPDATE b SET id = 5 WHERE id = 4")
		d.exec("BEGIN", "INSERT INTO b VALUES (6)", "SAVEPOINT s", "INSERT INTO b VALUES (7)", "ROLLBACK TO s", "COMMIT")
		d.exec("BEGIN", fill("a", "n + 1, REPEAT('x', 1000)", 5000), fill("ignored", "n", 5000), "COMMIT")
		d.exec("INSERT INTO a VALUES (-1, REPEAT('x', 1 << 20))")
		commit := prepareXA(d, "x", "INSERT INTO b VALUES (8), (9)")
		d.exec("INSERT INTO b VALUES (10)")
		commit("COMMIT")
		d.exec("ALTER TABLE b ADD n INT", "TRUNCATE b", "DROP TABLE a, b, ignored")
		ids, contents := transactionsIn(t, d.catchUp().Succeeds().Lines())
		require.Equal(t, []string{
			"3 insert b", "1 insert a, 2 delete b, 1 update a", "1 insert b", "1 delete b, 1 insert b", "1 insert b",
			"5000 insert a", "1 insert a", "1 insert b", "2 insert b", "1 ddl b", "1 truncate b", "1 ddl a, 1 ddl b",
		}, contents)
		require.Equal(t, firstID, ids[0])
	})
}

// Wherever a chunk is cut, some transaction here ends just there.
func TestTransactionEndsInABacklog(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT AUTO_INCREMENT PRIMARY KEY, pad TEXT)").mark()
	var statements, want []string
	for i := range 600 {
		statements, want = append(statements, fill("t (pad)", "REPEAT('x', 9000)", 1+i%3)), append(want, fmt.Sprint(1+i%3, " insert t"))
	}
	d.exec(statements...)
	_, contents := transactionsIn(t, d.configure("", toMetadata).catchUp().Succeeds().Lines())
	require.Equal(t, want, contents)
}

// The history of a versioned table is logged as rows, and makes no change.
func TestATransactionWhoseLastRowsMakeNoChange(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY)",
		"CREATE TABLE v (id INT PRIMARY KEY, pad TEXT) WITH SYSTEM VERSIONING", fill("v", "n, REPEAT('x', 3000)", 1000), "DELETE FROM v").mark()
	d.exec("BEGIN", "INSERT INTO t VALUES (1)", "DELETE HISTORY FROM v", "COMMIT", "INSERT INTO t VALUES (2)")
	_, contents := transactionsIn(t, d.configure("", toMetadata).catchUp().Succeeds().Lines())
	require.Equal(t, []string{"1 insert t", "1 insert t"}, contents)
}

func TestATransactionKeepsItsIDAndItsEndAcrossRestarts(t *testing.T) {
	t.Parallel()
	const rows = 3000
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), workloadTable).mark()
	d.exec(fill("t", "n, 0, REPEAT('x', 1000)", rows))
	process := d.configure("max_batch_count: 10", toMetadata, "output: {stdout: {}, processors: [{sleep: {duration: 2ms}}]}").Start()
	process.AwaitLines(100)
	before := process.Stop().Lines()
	require.Less(t, len(before), rows)
	_, contents := transactionsIn(t, slices.Concat(before, d.configure("", toMetadata).catchUp().Succeeds().Lines()))
	require.Equal(t, []string{fmt.Sprint(rows, " insert t")}, contents)
}

func TestSnapshotRowsAreInNoTransaction(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), "CREATE TABLE keyed (id INT PRIMARY KEY) SELECT 1 id", "CREATE TABLE keyless SELECT 1 id")
	require.Equal(t, []string{`["snapshot","keyed","",false]`, `["snapshot","keyless","",false]`},
		d.configure("start_from: snapshot", toMetadata).catchUp().Succeeds().Lines())
}

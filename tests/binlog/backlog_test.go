package binlog_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// A backlog is decoded on several goroutines, which leave all that is unusual to the reader.
func TestWhatIsUnusualInABacklogKeepsItsPlace(t *testing.T) {
	t.Parallel()
	const rows, step = 60_000, 10_000
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB),
		"CREATE TABLE t (id INT PRIMARY KEY, s CHAR(1) CHARSET cp1251, m ENUM('a'))", "CREATE TABLE other (id INT)").mark()
	d.exec("SET sql_log_bin = 0", "ALTER TABLE t MODIFY m ENUM('a', 'unlogged')")
	var want []string
	for first := 0; first < rows; first += step {
		d.exec(fill("t", fmt.Sprintf("n + %d, IF(n = 7000, X'98', 'x'), IF(n + %[1]d = 23456, 2, 1)", first), step), "TRUNCATE other")
		for id := first + 1; id <= first+step; id++ {
			label := "a"
			if id%step != 7000 {
				if id == 23456 {
					label = "unlogged"
				}
				want = append(want, fmt.Sprintf(`insert {"id":%d,"s":"x","m":%q}`, id, label))
			}
		}
		want = append(want, "truncate other")
	}
	d.configure("", testbench.ToStdout)
	got := brief(t, d.catchUp().FailsWith("no exact JSON").Lines())
	require.Len(t, got, 6999)
	got = append(got, d.configure("on_reject: skip", testbench.ToStdout).changes()...)
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
}

func TestABacklogOfRowsThatAreFarLargerAsJSON(t *testing.T) {
	t.Parallel()
	const rows = 1500
	columns := "id INT PRIMARY KEY"
	for i := range 400 {
		columns += fmt.Sprintf(", c%060d TINYINT", i)
	}
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), "CREATE TABLE t ("+columns+")").mark()
	d.exec(fill("t (id)", "n", rows))
	lines := d.configure("", testbench.ToStdout).catchUp().Succeeds().Lines()
	require.Len(t, lines, rows)
	for i, line := range lines {
		require.EqualValues(t, i+1, gjson.Get(line, "key.id").Int())
	}
}

func TestStopsInABacklogRepeatAndLoseNothing(t *testing.T) {
	t.Parallel()
	const rows = 150_000
	backlog := testbench.WriteBacklog(t, mysqlGTID.start(t), testbench.Table{Columns: "id INT PRIMARY KEY", Values: "n"}, 3, rows, 700)
	// The pause lets a signal land while chunks are being decoded ahead.
	p := testbinary.New(t, "input: {%s}\noutput: {stdout: {}, processors: [{archive: {format: lines}}, {sleep: {duration: 20ms}}]}", backlog.Input())
	var lines []string
	for range 4 {
		process := p.Start()
		process.AwaitLines(5000)
		lines = append(lines, process.Stop().Lines()...)
	}
	lines = append(lines, p.Start().Succeeds().Lines()...)
	require.Len(t, lines, rows)
	for i, line := range lines {
		require.EqualValues(t, i+1, gjson.Get(line, "key.id").Int())
	}
}

// The protocol cuts a packet at 16 MiB, and ends one of just that size with an empty one.
func TestRowsOfSeveralPackets(t *testing.T) {
	t.Parallel()
	const fullPacket, snapshotFraming = 1<<24 - 1, 1 + 1 + 4 + 4
	sizes := []int{fullPacket - snapshotFraming, 40 << 20, 1}
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY, s LONGTEXT)").mark()
	for id, size := range sizes {
		d.exec(fmt.Sprintf("INSERT INTO t VALUES (%d, REPEAT('x', %d))", id, size))
	}
	for _, fields := range []string{"", "start_from: snapshot, checkpoint: {path: other}"} {
		var got []int
		for _, line := range d.configure(fields).catchUp().Succeeds().Lines() {
			got = append(got, strings.Count(gjson.Get(line, "after.s").Str, "x"))
		}
		require.Equal(t, sizes, got, fields)
	}
}

// These outputs get changes straight from their chunks, whose memory is then used again.
func TestLinesAreTheSameInEveryFormAndOverLanes(t *testing.T) {
	t.Parallel()
	const rows = 20_000
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(200))")
	start := d.server.Position(t)
	d.exec(fill("t", "n, REPEAT('x', n % 200)", rows), "UPDATE t SET s = id", "UPDATE t SET id = -id WHERE id % 1000 = 0", "DELETE FROM t WHERE id % 3 = 0")
	linesByKey := func(lanes int, output string) map[string][]string {
		p := testbinary.New(t, "input: {mysql_binlog: {dsn: %q, tables: [%s.t], start_from: %q, stop_at_end: true, lanes: %d}}\n%s", d.dsn, d.name, start, lanes, output)
		text := p.Start().Succeeds().Stdout()
		if file, err := os.ReadFile(filepath.Join(p.Dir, "out")); err == nil {
			text = string(file)
		}
		byKey := map[string][]string{}
		for line := range strings.Lines(text) {
			key := gjson.Get(line, "key").Raw
			byKey[key] = append(byKey[key], line)
		}
		return byKey
	}
	outputs := []string{
		"output: {stdout: {}}", "output: {file: {path: out}}", testbench.ToStdout,
		`output: {file: {path: out, codec: "delim:\n"}, processors: [{archive: {format: lines}}]}`,
	}
	for _, pipeline := range []string{"", "pipeline: {processors: [{mapping: 'root = this.without(\"ts_ms\")'}]}\n"} {
		want := linesByKey(1, pipeline+"output: {stdout: {}, processors: [{noop: {}}]}")
		require.Len(t, want, rows+rows/1000)
		for _, output := range outputs {
			for _, lanes := range []int{1, 8} {
				require.True(t, maps.EqualFunc(want, linesByKey(lanes, pipeline+output), slices.Equal), "%d lanes into %s%s", lanes, pipeline, output)
			}
		}
	}
}

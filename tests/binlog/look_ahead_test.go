package binlog_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func (d *database) bytesSent() float64 {
	sent, err := strconv.ParseFloat(d.server.Query(d.tb, "SHOW GLOBAL STATUS LIKE 'Bytes_sent'")[0][1], 64)
	require.NoError(d.tb, err)
	return sent
}

// another is a pipeline with its own checkpoint, which follows the tables t*.
func (d *database) another(start, fields string, sections ...string) *database {
	other := *d
	other.Pipeline = testbinary.New(d.tb, "")
	return other.configure(fmt.Sprintf("tables: [%s.t*], start_from: %q, %s", d.name, start, fields), sections...)
}

// startsHere names the binlog's end in each way that the server allows.
func (d *database) startsHere() []string {
	time.Sleep(time.Until(time.Now().Truncate(time.Second).Add(time.Second + 50*time.Millisecond)))
	starts := []string{d.server.Position(d.tb), fmt.Sprint(time.Now().Unix())}
	for _, row := range d.server.Query(d.tb, "SHOW GLOBAL VARIABLES WHERE Variable_name IN ('gtid_executed', 'gtid_binlog_pos') AND Value != ''") {
		starts = append(starts, row[1])
	}
	return starts
}

// spoilProof runs DDL that MySQL counts and does not date.
func (d *database) spoilProof() {
	d.exec("PREPARE s FROM 'DROP TABLE IF EXISTS nothing'", "EXECUTE s")
}

func TestABacklogThatIsSearchedToItsEndIsSentOnce(t *testing.T) {
	testbinary.NeedSpareDisk(t)
	setups := []setup{mariaDB, mysql57, mysqlGTID, {"no-performance-schema", testserver.MySQL84, []string{"--performance-schema=OFF"}}}
	onSetups(t, setups, func(t *testing.T, s setup) {
		const rows, rowSize = 400, 100_000
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY, s LONGTEXT)", "CREATE TABLE t2 (a INT)", "CREATE TABLE other (s LONGTEXT)")
		d.spoilProof()
		starts := d.startsHere()
		if s.name == "no-performance-schema" {
			d.exec("ALTER TABLE other ADD INDEX (s(1))")
		} else { // the stream asks for this definition, which must not take another search
			d.exec("ALTER TABLE t2 CHANGE a b INT")
		}
		large := fmt.Sprintf("REPEAT('x', %d)", rowSize)
		d.exec(fill("t", "n, "+large, rows/4), fill("other", large, rows*3/4), "INSERT INTO t2 VALUES (1)")
		for _, start := range starts {
			before := d.bytesSent()
			// There is room only for the rows that are followed.
			process := d.another(start, "max_backlog_spill: 25MB").catchUp().Succeeds()
			require.InDelta(t, 1.15, (d.bytesSent()-before)/(rows*rowSize), 0.2, "backlogs sent, from %s", start)
			require.Equal(t, rows/4+1, strings.Count(process.Stdout(), `"op":"insert"`))
		}
	})
}

func TestAKeptBacklogGivesWhatAStoredPositionDoes(t *testing.T) {
	testbinary.NeedSpareDisk(t)
	compressing := setup{"compressing", testserver.MySQL84, []string{"--binlog-transaction-compression=ON"}}
	onSetups(t, []setup{mariaDB, mysqlGTID, compressing}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY, s LONGTEXT)", "CREATE TABLE t2 (a INT)", "CREATE TABLE plain (a INT) ENGINE=MyISAM")
		d.spoilProof()
		stored := d.another("latest", "").mark()
		starts := d.startsHere()
		xa := func(name string, id, size int) []string {
			return []string{"XA START " + name, fmt.Sprintf("INSERT INTO t VALUES (%d, REPEAT('x', %d))", id, size), "XA END " + name, "XA PREPARE " + name}
		}
		early, late := d.server.Session(t, d.name), d.server.Session(t, d.name)
		early.Exec(t, xa("'early'", -1, 300_000)...)
		d.exec("ALTER TABLE t2 CHANGE a b INT", "INSERT INTO t2 VALUES (1)", "CREATE TABLE t3 (c INT)", "INSERT INTO t3 VALUES (2)")
		d.exec(append(xa("'undone'", -2, 1), "XA ROLLBACK 'undone'")...)
		if s.name != mysqlGTID.name { // only a change to such a table gets a rollback logged, and GTIDs forbid it
			d.exec("BEGIN", "INSERT INTO t2 VALUES (3)", "SAVEPOINT s", "INSERT INTO t2 VALUES (4)", "INSERT INTO plain VALUES (1)", "ROLLBACK TO s", "COMMIT")
		}
		for i := range 8 {
			d.exec(fill("t", fmt.Sprintf("n + %d, REPEAT('x', 100000)", 100*i), []int{2, 12, 1, 45}[i%4]), "INSERT INTO plain VALUES (2)", "UPDATE t2 SET b = b + 1")
			if i%3 == 0 {
				d.exec("FLUSH BINARY LOGS")
			}
		}
		early.Exec(t, "XA COMMIT 'early'")
		late.Exec(t, xa("'late'", -3, 1)...)
		d.exec("TRUNCATE t3")

		state := func(p *database) string {
			shown := p.checkpoint("show", "--json").Succeeds().Stdout()
			require.Contains(t, shown, `"position"`)
			return gjson.Get(shown, "[position,details]").Raw
		}
		want := stored.catchUp().Succeeds().Lines()
		var pipelines []*database
		for _, start := range starts {
			for _, bound := range []string{"1GB", "14MB", "0"} {
				p := d.another(start, "max_backlog_spill: "+bound)
				process := p.catchUp().Succeeds()
				require.Equal(t, bound != "1GB", strings.Contains(process.Log(), "will be read twice"), "from %s, in %s", start, bound)
				require.Contains(t, process.Log(), "up to the end of the binlog")
				require.True(t, slices.Equal(want, process.Lines()), "from %s, in %s", start, bound)
				require.Equal(t, state(stored), state(p), "from %s, in %s", start, bound)
				pipelines = append(pipelines, p)
			}
		}
		late.Exec(t, "XA COMMIT 'late'")
		for _, p := range pipelines {
			require.Equal(t, []string{`insert {"id":-3,"s":"x"}`}, p.changes())
		}
	})
}

func TestASwapBeyondWhatIsKeptDoesNotEscapeAStartInThePast(t *testing.T) {
	onSetups(t, []setup{mariaDB, mysqlGTID}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (a INT, b INT)", "CREATE TABLE t2 (s LONGTEXT)")
		starts := d.startsHere()
		d.exec("INSERT INTO t VALUES (1, 2)")
		d.exec(slices.Repeat([]string{"INSERT INTO t2 VALUES (REPEAT('x', 1000000))"}, 8)...)
		d.exec("ALTER TABLE t CHANGE a b INT, CHANGE b a INT")
		for _, start := range starts {
			for _, fields := range []string{"", "max_backlog_spill: 5MB", "spill_path: " + testbinary.ConfigFile} {
				require.Empty(t, d.another(start, fields).catchUp().FailsWith("cannot be known", "CHANGE a b").Lines(), "from %s, with %s", start, fields)
			}
		}
	})
}

func TestAKeptBacklogIsNoNewWayToFail(t *testing.T) {
	t.Parallel()
	const rows = 60_000
	backlog := testbench.WriteBacklog(t, mariaDB.start(t), testbench.Table{Columns: "id INT PRIMARY KEY, s TEXT", Values: "n, REPEAT('x', 300)"}, 1, rows, 700)
	d := &database{tb: t, server: backlog.Server, name: backlog.Database, dsn: backlog.Server.DSN()}
	requireAll := func(lines []string, count int) {
		require.Len(t, lines, count)
		for i, line := range lines {
			require.EqualValues(t, i+1, gjson.Get(line, "key.id").Int())
		}
	}

	for path, warning := range map[string]string{testbinary.ConfigFile: "cannot be kept", "missing": "will be read twice"} {
		process := d.another(backlog.Start, "spill_path: "+path, testbench.ToStdout).catchUp().Succeeds()
		requireAll(process.Lines(), rows)
		require.Contains(t, process.Log(), warning)
	}

	d.another(backlog.Start, "max_backlog_spill: lots").catchUp().FailsWith("max_backlog_spill", "a size such as")

	const slowly = "output: {stdout: {}, processors: [{archive: {format: lines}}, {sleep: {duration: 20ms}}]}"
	p := d.another(backlog.Start, "", slowly)
	process := p.Start()
	process.AwaitLines(1)
	lines := process.Stop().Lines()
	require.Less(t, len(lines), rows)
	requireAll(append(lines, p.catchUp().Succeeds().Lines()...), rows)

	// The server's connection breaks while what was kept is being sent.
	proxy := testserver.StartProxy(t, d.server.Addr)
	d.dsn = testserver.ReaderDSN(proxy.Addr)
	process = d.another(backlog.Start, "", slowly).Start()
	process.AwaitLines(1)
	proxy.Cut()
	d.exec(fmt.Sprintf("INSERT INTO t0 VALUES (%d, '')", rows+1))
	process.AwaitLines(rows + 1)
	requireAll(process.Stop().Lines(), rows+1)
}

func TestWhyADefinitionDoesNotFitIsLogged(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MariaDB), "CREATE TABLE t (a INT)").mark()
	d.exec("SET sql_log_bin = 0", "ALTER TABLE t ADD b INT", "SET sql_log_bin = 1", "INSERT INTO t VALUES (1, 2)")
	require.Contains(t, d.catchUp().Succeeds().Log(), "the binlog has 2 columns and the definition 1")
}

// Package binlog_test runs mysql_binlog in the real binary, against real servers.
package binlog_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var gtidFlags = []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}

func TestMain(m *testing.M) {
	peers.Serve()
	code := m.Run()
	testserver.StopShared()
	os.Exit(code)
}

// event is a change as users get it.
type event struct {
	Op, Database, Table, SQL, Position string
	Key, Before, After                 json.RawMessage
	OldKey                             json.RawMessage `json:"old_key"`
	Partial                            bool
	TimeMS                             int64 `json:"ts_ms"`
}

func parse(tb testing.TB, lines []string) []event {
	tb.Helper()
	events := make([]event, len(lines))
	for i, line := range lines {
		require.NoError(tb, json.Unmarshal([]byte(line), &events[i]), line)
	}
	return events
}

// brief gives each event as its op and its last image, or its statement.
func brief(tb testing.TB, lines []string) (briefs []string) {
	tb.Helper()
	for _, e := range parse(tb, lines) {
		image := string(e.After)
		if e.Op == "delete" {
			image = string(e.Before)
		} else if e.SQL != "" {
			image = e.Table
		}
		briefs = append(briefs, e.Op+" "+image)
	}
	return briefs
}

// database is a fresh one, with a pipeline that follows it.
type database struct {
	*testbinary.Pipeline
	tb     testing.TB
	server *testserver.MySQL
	name   string
	dsn    string
}

func newDatabase(tb testing.TB, server *testserver.MySQL, statements ...string) *database {
	tb.Helper()
	d := &database{Pipeline: testbinary.New(tb, ""), tb: tb, server: server, name: server.NewDatabase(tb), dsn: server.DSN()}
	d.exec(statements...)
	d.configure("")
	return d
}

// configure sets further fields of the input, and then any other sections.
func (d *database) configure(fields string, sections ...string) *database {
	if !strings.Contains(fields, "tables:") {
		fields = fmt.Sprintf("tables: [%s.*], %s", d.name, fields)
	}
	d.Configure("input: {mysql_binlog: {dsn: %q, %s}}\n%s", d.dsn, fields, strings.Join(sections, "\n"))
	return d
}

func (d *database) exec(statements ...string) {
	d.tb.Helper()
	d.server.Exec(d.tb, d.name, statements...)
}

// catchUp runs the pipeline to the binlog's end.
func (d *database) catchUp() *testbinary.Process {
	return d.Command("run", "--set", "input.mysql_binlog.stop_at_end=true", testbinary.ConfigFile)
}

// changes is what a run to the binlog's end gives, in brief.
func (d *database) changes() []string {
	d.tb.Helper()
	return brief(d.tb, d.catchUp().Succeeds().Lines())
}

// mark stores a first position.
func (d *database) mark() *database {
	d.tb.Helper()
	require.Empty(d.tb, d.changes())
	return d
}

func (d *database) checkpoint(command string, args ...string) *testbinary.Process {
	return d.Command(append([]string{"checkpoint", command, testbinary.ConfigFile}, args...)...)
}

func (d *database) positionFile() string {
	return filepath.Join(d.Dir, "sluice-state", "mysql_binlog", "position.json")
}

func (d *database) stored() string {
	text, _ := os.ReadFile(d.positionFile())
	return string(text)
}

// doctor gives what `connect doctor` says of a pipeline that can run.
func (d *database) doctor() string {
	d.tb.Helper()
	return d.Command("doctor", testbinary.ConfigFile).Succeeds().Log()
}

// withMySQL57 are the main flavors and the one that differs most from them.
var withMySQL57 = []testserver.Flavor{testserver.MySQL84, testserver.MariaDB, testserver.MySQL57}

// onFlavors runs a test in parallel on each shared server.
func onFlavors(t *testing.T, flavors []testserver.Flavor, test func(t *testing.T, server *testserver.MySQL)) {
	t.Parallel()
	for _, flavor := range flavors {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			test(t, testserver.SharedMySQL(t, flavor))
		})
	}
}

// setup is a way that a server is run.
type setup struct {
	name   string
	flavor testserver.Flavor
	flags  []string
}

var (
	mysqlOffsets = setup{"mysql-offsets", testserver.MySQL84, nil}
	mysqlGTID    = setup{"mysql-gtid", testserver.MySQL84, gtidFlags}
	mariaDB      = setup{"mariadb", testserver.MariaDB, nil}
	mysql57      = setup{"mysql-5.7", testserver.MySQL57, nil}
	allSetups    = []setup{mysqlOffsets, mysqlGTID, mariaDB}
)

func (s setup) start(tb testing.TB, flags ...string) *testserver.MySQL {
	tb.Helper()
	return testserver.StartMySQL(tb, s.flavor, append(flags, s.flags...)...)
}

// onSetups runs a test in parallel for each setup, which starts its own servers.
func onSetups(t *testing.T, setups []setup, test func(t *testing.T, s setup)) {
	t.Parallel()
	for _, s := range setups {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

// fill inserts rows 1 to count, made by a SELECT list in terms of n.
func fill(table, values string, count int) string {
	const digits = "(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4 UNION SELECT 5 UNION SELECT 6 UNION SELECT 7 UNION SELECT 8 UNION SELECT 9)"
	sum, from := "1", []string{}
	for unit := 1; unit < max(count, 2); unit *= 10 {
		sum, from = fmt.Sprintf("%s+%d*d%[2]d.d", sum, unit), append(from, fmt.Sprintf("%s d%d", digits, unit))
	}
	return fmt.Sprintf("INSERT INTO %s SELECT %s FROM (SELECT %s n FROM %s) s WHERE n <= %d ORDER BY n", table, values, sum, strings.Join(from, ", "), count)
}

func isLong() bool { return os.Getenv("SLUICE_LONG") != "" }

func positionOf(e event) binlog.Position {
	parts := strings.Split(e.Position, ":")
	offset, _ := strconv.ParseUint(parts[1], 10, 64)
	return binlog.Position{File: parts[0], Offset: offset}
}

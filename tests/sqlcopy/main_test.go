// Package sqlcopy_test runs `sql_writer` from real sources into real targets.
package sqlcopy_test

import (
	"cmp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestMain(m *testing.M) {
	defer testcopy.StopShared()
	m.Run()
}

// rig is a pipeline that copies one new database of the source, from a snapshot.
type rig struct {
	t        testing.TB
	source   *testserver.MySQL
	database string
	target   *testcopy.Target
	pipeline *testbinary.Pipeline
	// input and output are further fields of `mysql_binlog` and `sql_writer`, such as
	// "on_drop: drop, ddl: force". An input's `tables` or `start_from` replaces the rig's.
	input, output string
	// sections are further parts of the config.
	sections string
	// dsn, if set, replaces the target's.
	dsn string
}

// newRig copies from the shared MySQL 8.4.
func newRig(t testing.TB, target *testcopy.Target) *rig {
	return newRigFrom(t, testserver.SharedMySQL(t, testserver.MySQL84), target)
}

func newRigFrom(t testing.TB, source *testserver.MySQL, target *testcopy.Target) *rig {
	return &rig{t: t, source: source, database: source.NewDatabase(t), target: target, pipeline: testbinary.New(t, "")}
}

// exec runs statements in the source's database, in one session.
func (r *rig) exec(statements ...string) {
	r.t.Helper()
	r.source.Exec(r.t, r.database, statements...)
}

// table is a table's name for statements in the target.
func (r *rig) table(name string) string {
	return testcopy.Table{Database: r.database, Name: name}.String()
}

func (r *rig) configure(stopsAtEnd bool) {
	input := r.input
	for _, field := range []string{"start_from: snapshot", "tables: [" + r.database + ".*]"} {
		if name, _, _ := strings.Cut(field, " "); !strings.Contains(" "+r.input, " "+name) {
			input = field + ", " + input
		}
	}
	r.pipeline.Configure("input: {mysql_binlog: {dsn: %q, stop_at_end: %v, %s}}\noutput: {sql_writer: {dsn: %q, %s}}\n%s",
		r.source.DSN(), stopsAtEnd, input, cmp.Or(r.dsn, r.target.DSN()), r.output, r.sections)
}

// start starts a process that follows the source until it is ended.
func (r *rig) start() *testbinary.Process {
	r.configure(false)
	return r.pipeline.Start()
}

// runToEnd starts a process that ends by itself. Follow it with Succeeds or FailsWith.
func (r *rig) runToEnd() *testbinary.Process {
	r.configure(true)
	return r.pipeline.Start()
}

// copyAll runs to the end, and requires the copy to equal its source.
func (r *rig) copyAll() {
	r.t.Helper()
	process := r.runToEnd()
	process.Await("an exit", process.Exited)
	process.Succeeds()
	r.requireEqual()
}

func (r *rig) difference() string { return r.target.Difference(r.source, r.database) }

func (r *rig) requireEqual() {
	r.t.Helper()
	require.Empty(r.t, r.difference())
}

// awaitEqual waits until a running process has made the copy equal to its source.
func (r *rig) awaitEqual(process *testbinary.Process) {
	r.t.Helper()
	var difference string
	defer func() {
		if difference != "" {
			r.t.Log(difference)
		}
	}()
	process.Await("an equal copy", func() bool {
		difference = r.difference()
		if difference != "" {
			time.Sleep(50 * time.Millisecond) // comparing is work for both servers
		}
		return difference == ""
	})
}

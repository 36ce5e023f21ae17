package sqlcopy_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	// fillerRows are in each transaction of a backlog, and usualRounds of those are enough for several commits.
	fillerRows, usualRounds = 500, 60
	isWorker                = "@@innodb_lock_wait_timeout = 1"
	workersFailed           = "the workers could not go on"
)

// behind is a rig whose copy falls far enough behind for workers to write it.
type behind struct {
	*rig
	state string
	round int
}

func eachBehind(t *testing.T, run func(t *testing.T, b *behind)) {
	behindOn(t, run, testcopy.MySQL, testcopy.MariaDB, testcopy.Kind(testserver.MySQL57))
}

func behindOn(t *testing.T, run func(t *testing.T, b *behind), kinds ...testcopy.Kind) {
	t.Parallel()
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			run(t, newBehind(t, kind))
		})
	}
}

// newBehind has the target note who makes each commit. That also slows commits down,
// so that the input stays ahead, and later workers wait with their locks.
func newBehind(t *testing.T, kind testcopy.Kind) *behind {
	r := newRig(t, testcopy.Shared(t, kind))
	b := &behind{rig: r, state: r.database + "_state"}
	b.output = "state_schema: " + b.state
	b.exec("CREATE TABLE filler (n INT PRIMARY KEY)", "CREATE TABLE events (n INT)",
		"CREATE TABLE numbers (i INT PRIMARY KEY)", fmt.Sprintf("INSERT INTO numbers SELECT n - 1000 FROM %s WHERE n < 1000 + %d", numbers(1), fillerRows))
	b.copyAll()
	b.target.Exec(t, "CREATE TABLE "+b.state+".commits (writer BIGINT)", "CREATE TABLE "+b.state+".pause AS SELECT 0.05e0 AS seconds",
		fmt.Sprintf("CREATE TRIGGER %s.noted BEFORE UPDATE ON %[1]s.sluice_pipelines FOR EACH ROW "+
			"INSERT INTO %[1]s.commits VALUES (CONNECTION_ID() + SLEEP(IF(%[2]s, 0.05, (SELECT seconds FROM %[1]s.pause))))", b.state, isWorker))
	return b
}

// write adds transactions. Each has the filler, a row in a table with no key, and the statements, in which ? is its round.
func (b *behind) write(rounds int, statements ...string) {
	b.t.Helper()
	var all []string
	for range rounds {
		b.round++
		all = append(all, "BEGIN", fmt.Sprintf("INSERT INTO events VALUES (%d)", b.round))
		for _, statement := range statements {
			all = append(all, strings.ReplaceAll(statement, "?", strconv.Itoa(b.round)))
		}
		all = append(all, fmt.Sprintf("INSERT INTO filler SELECT %d + i FROM numbers", b.round*fillerRows), "COMMIT")
	}
	b.exec(all...)
}

func (b *behind) count(query string) int {
	count, err := strconv.Atoi(b.target.Query(b.t, query)[0][0])
	require.NoError(b.t, err)
	return count
}

func (b *behind) writers() int {
	return b.count("SELECT COUNT(DISTINCT writer) FROM " + b.state + ".commits")
}

func (b *behind) hasCaughtUp() bool {
	return b.count("SELECT COUNT(*) FROM "+b.table("events")) >= b.round
}

// catchUp returns the log of one run, after which the copy must equal its source.
func (b *behind) catchUp() string {
	b.t.Helper()
	b.target.Exec(b.t, "DELETE FROM "+b.state+".commits")
	process := b.runToEnd()
	process.Await("an exit", process.Exited)
	process.Succeeds()
	b.requireEqual()
	return process.Log()
}

// runUntil repeats a backlog until workers have done something. Other tests may keep
// the input from getting ahead, so each time the first connection's commits are slower.
func (b *behind) runUntil(write func(), hasHappened func(log string) bool) {
	b.t.Helper()
	for range 5 {
		write()
		if hasHappened(b.catchUp()) {
			return
		}
		b.t.Logf("no workers in %d commits", b.count("SELECT COUNT(*) FROM "+b.state+".commits"))
		b.target.Exec(b.t, "UPDATE "+b.state+".pause SET seconds = 2.5 * seconds")
	}
	b.t.Fatal("the workers never did it")
}

// runSmoothly requires that workers make commits, and never fail.
func (b *behind) runSmoothly(write func()) {
	b.t.Helper()
	b.runUntil(write, func(log string) bool {
		require.NotContains(b.t, log, workersFailed)
		return b.writers() > 1
	})
}

// runUntilBusy requires that workers make commits, or try to.
func (b *behind) runUntilBusy(write func()) {
	b.t.Helper()
	b.runUntil(write, func(log string) bool { return b.writers() > 1 || strings.Contains(log, workersFailed) })
}

func (b *behind) runUntilFailure(write func(), cause string) {
	b.t.Helper()
	b.runUntil(write, func(log string) bool { return strings.Contains(log, workersFailed) && strings.Contains(log, cause) })
}

// requireWhole looks at the target in one statement, and so at one moment.
func (b *behind) requireWhole() {
	b.t.Helper()
	query := fmt.Sprintf("SELECT COUNT(*) = COALESCE(MAX(n), 0) AND COUNT(*) * %d = (SELECT COUNT(*) FROM ~filler) FROM ~events", fillerRows)
	require.Equal(b.t, "1", b.ask(query), "a transaction is seen in part, twice or out of order")
}

// startWorkers returns once a worker of a new process has made a commit.
func (b *behind) startWorkers() *testbinary.Process {
	b.write(2 * usualRounds)
	before, process := b.writers(), b.start()
	process.Await("a worker's commit", func() bool {
		hasCaughtUp := b.hasCaughtUp()
		if b.writers() > before+1 {
			return true
		}
		if hasCaughtUp {
			b.write(2 * usualRounds)
		}
		return false
	})
	return process
}

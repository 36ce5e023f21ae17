package sqlcopy_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	// fillerRows are in each transaction of a backlog, and usualRounds of those are enough for several commits.
	fillerRows, usualRounds = 500, 60
	workersFailed           = "the workers could not go on"
)

// behind is a rig whose copy falls far enough behind for workers to write it.
type behind struct {
	*rig
	state string
	round int
}

func eachBehind(t *testing.T, run func(t *testing.T, b *behind)) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.MySQL, testcopy.MariaDB, testcopy.Kind(testserver.MySQL57)} {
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
	b.target.Exec(t, "CREATE TABLE "+b.state+".commits (writer BIGINT)",
		fmt.Sprintf("CREATE TRIGGER %s.noted BEFORE UPDATE ON %[1]s.sluice_pipelines FOR EACH ROW "+
			"INSERT INTO %[1]s.commits VALUES (CONNECTION_ID() + SLEEP(0.05))", b.state))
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

// runUntil repeats a backlog until workers have done something, since a busy machine may keep the input from getting ahead.
func (b *behind) runUntil(write func(), hasHappened func(log string) bool) {
	b.t.Helper()
	for range 5 {
		write()
		if hasHappened(b.catchUp()) {
			return
		}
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

func TestWorkersKeepChangesThatBelongTogetherInOrder(t *testing.T) {
	for _, c := range []struct {
		name          string
		tables, round []string
		// mayFail is set where only the server can tell that two changes belong together.
		mayFail bool
	}{
		{name: "one row", tables: []string{"CREATE TABLE @t (id INT PRIMARY KEY, v INT)", "INSERT INTO @t VALUES (0, 0)"},
			round: []string{"UPDATE t SET v = ? WHERE id = 0", "INSERT INTO t VALUES (?, 0)", "UPDATE t SET v = ? WHERE id = ? - 7"}},
		{name: "short lives", tables: []string{"CREATE TABLE @t (id INT PRIMARY KEY, v INT)"},
			round: []string{"INSERT INTO t VALUES (?, 0), (-?, 0)", "DELETE FROM t WHERE id IN (? - 9, -?)", "REPLACE INTO t VALUES (1000 + ? % 11, ?)"}},
		{name: "moves", tables: []string{"CREATE TABLE @t (id INT PRIMARY KEY, v INT)", "INSERT INTO @t VALUES (1, 0)"},
			round: []string{"UPDATE t SET id = id + 1 WHERE id = ?", "INSERT INTO t VALUES (?, ?)"}},
		{name: "unique values", tables: []string{"CREATE TABLE @t (id INT PRIMARY KEY, u INT UNIQUE)"},
			round: []string{"UPDATE t SET u = NULL WHERE u = ? % 5", "DELETE FROM t WHERE u = 10 + ? % 7", "INSERT INTO t VALUES (?, ? % 5), (-?, 10 + ? % 7)"}},
		{name: "a key in another case", tables: []string{"CREATE TABLE @t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)"},
			round: []string{"INSERT INTO t VALUES ('a?')", "DELETE FROM t WHERE id = 'a?'", "INSERT INTO t VALUES ('Á?')"}},
		{name: "an earlier key in another case", mayFail: true, tables: []string{"CREATE TABLE @t (id VARCHAR(9) COLLATE utf8mb4_general_ci PRIMARY KEY)"},
			round: []string{"DELETE FROM t WHERE id = CONCAT('a', ? % 13)", "INSERT INTO t VALUES (CONCAT(IF(? % 2, 'a', 'Á'), ? % 13))"}},
		{name: "a cascade", tables: []string{
			"CREATE TABLE @parents (id INT PRIMARY KEY)",
			"CREATE TABLE @children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES @parents (id) ON DELETE CASCADE)", "INSERT INTO @parents VALUES (1)",
		}, round: []string{"DELETE FROM parents WHERE ? % 60 = 50", "INSERT IGNORE INTO parents VALUES (1)", "INSERT INTO children VALUES (?, 1)"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachBehind(t, func(t *testing.T, b *behind) {
				b.inBoth(c.tables...)
				write := func() { b.write(usualRounds, c.round...) }
				if c.mayFail {
					b.runUntil(write, func(log string) bool { return b.writers() > 1 || strings.Contains(log, workersFailed) })
				} else {
					b.runSmoothly(write)
				}
			})
		})
	}
}

func TestATriggerSeesTheRowsOfEarlierWorkers(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.inBoth("CREATE TABLE @t (id INT PRIMARY KEY)")
		b.inTarget("CREATE TABLE "+b.state+".seen (id INT PRIMARY KEY, total INT)", "CREATE TRIGGER @counts AFTER INSERT ON @t FOR EACH ROW "+
			"BEGIN DECLARE found INT; SELECT COUNT(*) INTO found FROM @t; INSERT INTO "+b.state+".seen VALUES (NEW.id, found); END")
		b.runUntil(func() { b.write(usualRounds, "INSERT INTO t VALUES (?)") }, func(log string) bool { return b.writers() > 1 || strings.Contains(log, workersFailed) })
		assert.Equal(t, b.round, b.count("SELECT COUNT(*) FROM "+b.state+".seen WHERE total = id"))
	})
}

func TestAWorkerThatWaitsForALaterOneGivesUp(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.inBoth("CREATE TABLE @first (id INT PRIMARY KEY)")
		b.inTarget("CREATE TABLE "+b.state+".total (n INT)", "INSERT INTO "+b.state+".total VALUES (0)")
		// A worker writes to a table with no key only in its turn, by when the next has the lock.
		for _, table := range []string{"events", "first"} {
			b.inTarget("CREATE TRIGGER @counts_" + table + " AFTER INSERT ON @" + table + " FOR EACH ROW UPDATE " + b.state + ".total SET n = n + 1")
		}
		b.runUntilFailure(func() { b.write(usualRounds, "INSERT INTO first SELECT ? FROM DUAL WHERE ? % 60 IN (1, 50)") }, "Lock wait timeout")
		assert.Equal(t, b.round+2*b.round/usualRounds, b.count("SELECT n FROM "+b.state+".total"))
	})
}

func TestWorkersWaitForDDL(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.output += ", on_drop: drop"
		b.runSmoothly(func() {
			b.exec("DROP TABLE IF EXISTS t, u", "CREATE TABLE t (id INT PRIMARY KEY, v INT)")
			b.write(usualRounds/2, "INSERT INTO t VALUES (?, 1)")
			b.exec("ALTER TABLE t RENAME COLUMN v TO w, ADD x INT DEFAULT 7", "CREATE TABLE u (id INT PRIMARY KEY)")
			b.write(usualRounds/2, "INSERT INTO t VALUES (?, 2, 3)", "INSERT INTO u VALUES (?)")
			b.exec("TRUNCATE u")
			b.write(usualRounds/2, "INSERT INTO u VALUES (?)")
		})
	})
}

func TestWorkersLoadASnapshot(t *testing.T) {
	eachBehind(t, func(_ *testing.T, b *behind) {
		b.exec("SET sql_log_bin = 0", "INSERT INTO filler SELECT n FROM "+numbers(100))
		b.runSmoothly(func() { b.operate("checkpoint set", "snapshot").Succeeds() })
	})
}

func TestARowThatAWorkerCannotWrite(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.exec("CREATE TABLE t (id INT PRIMARY KEY, v INT)")
		b.inTarget("CREATE TABLE @t (id INT PRIMARY KEY, v TINYINT)")
		b.write(usualRounds, "INSERT INTO t VALUES (?, IF(? = 40, 1000, 0))")
		b.runToEnd().FailsWith("was rejected", "Out of range")
		assert.Equal(t, "39 39", b.ask(countEvents))
		b.requireWhole()

		b.input = "dead_letter: {stdout: {}}"
		assert.Len(t, b.runToEnd().Succeeds().Lines(), 1)
		assert.Equal(t, fmt.Sprint(usualRounds, usualRounds), b.ask(countEvents))
		b.requireWhole()
	})
}

func TestAnAccountWithOneConnectionNeedsNoWorkers(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.target.Exec(t, "CREATE USER "+b.database+" WITH MAX_USER_CONNECTIONS 1", "GRANT ALL ON *.* TO "+b.database)
		b.dsn = b.database + "@tcp(" + b.target.Addr() + ")/"
		b.runUntilFailure(func() { b.write(usualRounds) }, "max_user_connections")

		b.dsn, b.output = "", b.output+", workers: 1"
		b.write(usualRounds)
		b.catchUp()
		assert.Equal(t, 1, b.writers())
	})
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

func TestWorkersAreExactThroughKillsAndCuts(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		proxy, random := testserver.StartProxy(t, b.target.Addr()), rand.New(rand.NewPCG(numberFromEnv(t, "SLUICE_SEED", 0), 0))
		b.dsn = "root@tcp(" + proxy.Addr + ")/"
		for i := range 4 {
			process := b.startWorkers()
			time.Sleep(time.Duration(random.IntN(60)) * time.Millisecond)
			if i%2 == 0 { // most likely in a commit, whose answer is lost
				proxy.Cut()
				process.Await("the last round", func() bool {
					b.requireWhole()
					return b.hasCaughtUp()
				})
			}
			process.Kill()
			b.requireWhole()
		}
		b.catchUp()
	})
}

func TestAWorkersLostAnswerRepeatsNothing(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.dsn = "root@tcp(" + testserver.StartAnswerLosingProxy(t, b.target.Addr(), "SERIALIZABLE", "COMMIT") + ")/"
		b.runUntilFailure(func() { b.write(usualRounds) }, "connection")
	})
}

func TestANewerProcessEndsThePausedWorkersOfAnOlder(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		older := b.startWorkers()
		older.Signal(syscall.SIGSTOP)
		b.moveToNewMachine()
		assert.NotContains(t, b.catchUp(), workersFailed)
		b.write(1)
		older.Signal(syscall.SIGCONT)
		older.FailsWith("has taken over")
		b.catchUp()
	})
}

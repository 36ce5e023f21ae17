package sqlcopy_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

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
			"CREATE TABLE @parents (id INT PRIMARY KEY, v INT)",
			"CREATE TABLE @children (id INT PRIMARY KEY, parent INT, FOREIGN KEY (parent) REFERENCES @parents (id) ON DELETE CASCADE)", "INSERT INTO @parents VALUES (1, 0)",
		}, round: []string{"DELETE FROM parents WHERE ? % 60 = 50", "INSERT INTO parents VALUES (1, ?) ON DUPLICATE KEY UPDATE v = ?", "INSERT INTO children VALUES (?, 1)"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			eachBehind(t, func(t *testing.T, b *behind) {
				b.inBoth(c.tables...)
				write := func() { b.write(usualRounds, c.round...) }
				if c.mayFail {
					b.runUntilBusy(write)
				} else {
					b.runSmoothly(write)
				}
			})
		})
	}
}

// MySQL 5.7 is left out, as it cannot tell keys apart by their trailing spaces.
func TestWorkersCopyRandomWrites(t *testing.T) {
	t.Parallel()
	first := numberFromEnv(t, "SLUICE_SEED", 0)
	for i := range numberFromEnv(t, "SLUICE_COPY_SEEDS", defaultSeeds/2) {
		t.Run(fmt.Sprint(first+i), func(t *testing.T) {
			behindOn(t, func(t *testing.T, b *behind) { copyRandomBacklogs(t, b, first+i) }, testcopy.MySQL, testcopy.MariaDB)
		})
	}
}

func copyRandomBacklogs(t *testing.T, b *behind, seed uint64) {
	s := newScenario(t, b.rig, seed)
	defer s.session.Close()
	s.tables = slices.DeleteFunc(s.tables, func(table *randomTable) bool {
		return slices.Contains([]string{"filler", "events", "numbers"}, table.name)
	})
	for range 2 {
		b.runUntilBusy(func() {
			for range usualRounds {
				s.transaction()
				b.write(1)
			}
		})
	}
}

func TestATriggerSeesTheRowsOfEarlierWorkers(t *testing.T) {
	eachBehind(t, func(t *testing.T, b *behind) {
		b.inBoth("CREATE TABLE @t (id INT PRIMARY KEY)")
		b.inTarget("CREATE TABLE "+b.state+".seen (id INT PRIMARY KEY, total INT)", "CREATE TRIGGER @counts AFTER INSERT ON @t FOR EACH ROW "+
			"BEGIN DECLARE found INT; SELECT COUNT(*) INTO found FROM @t; INSERT INTO "+b.state+".seen VALUES (NEW.id, found); END")
		b.runUntilBusy(func() { b.write(usualRounds, "INSERT INTO t VALUES (?)") })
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

func TestWorkersGoOnThroughDDLOnOtherTables(t *testing.T) {
	behindOn(t, func(t *testing.T, b *behind) {
		other := b.source.NewDatabase(t)
		b.runSmoothly(func() {
			for range usualRounds {
				b.write(1)
				b.source.Exec(t, other, "CREATE TABLE t (n INT)", "DROP TABLE t")
			}
		})
	}, testcopy.MySQL)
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

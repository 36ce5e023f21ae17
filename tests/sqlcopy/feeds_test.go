package sqlcopy_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

type (
	fedTable  = testcanal.Table
	fedColumn = testcanal.Column
	fedRow    = testcanal.Row
)

// feed is a stand-in for canal or DTS, as a source that is written to. Nothing can be read before send.
type feed interface {
	input() string
	begin()
	commit()
	insert(fedTable, ...fedRow)
	update(table fedTable, before, after fedRow)
	delete(fedTable, fedRow)
	statement(table fedTable, sql string)
	send()
	// disturb cuts the connections, and has the source offer again what it has sent.
	disturb()
}

// fed is a pipeline from a feed.
type fed struct {
	feed
	t        *testing.T
	target   *testcopy.Target
	database string
	// proxy stands before the target.
	proxy    *testserver.Proxy
	pipeline *testbinary.Pipeline
	// events has no key, and gets the numbers below next.
	events fedTable
	next   int
}

func newFed(t *testing.T, from feed, kind testcopy.Kind) *fed {
	f := &fed{feed: from, t: t, target: testcopy.Shared(t, kind), database: "fed_" + strings.ToLower(rand.Text())}
	f.proxy, f.events = testserver.StartProxy(t, f.target.Addr()), f.table("events", "n int")
	f.loseLocalState()
	return f
}

func eachFeed(t *testing.T, kind testcopy.Kind, run func(t *testing.T, f *fed)) {
	t.Run(string(kind)+"/canal", func(t *testing.T) { t.Parallel(); run(t, newFed(t, newCanalFeed(t), kind)) })
	t.Run(string(kind)+"/dts", func(t *testing.T) { t.Parallel(); run(t, newFed(t, newDTSFeed(t), kind)) })
}

func (f *fed) loseLocalState() { f.pipeline = testbinary.New(f.t, "") }

func (f *fed) start() *testbinary.Process {
	id := ""
	if f.target.Kind != testcopy.Postgres { // where all tests share one list of positions
		id = f.database
	}
	f.pipeline.Configure("input: %s\noutput: {sql_writer: {dsn: %q, id: %q}}", f.input(), strings.Replace(f.target.DSN(), f.target.Addr(), f.proxy.Addr, 1), id)
	return f.pipeline.Start()
}

// table takes columns such as "id int key".
func (f *fed) table(name string, columns ...string) fedTable {
	table := fedTable{Database: f.database, Name: name}
	for _, column := range columns {
		words := strings.Fields(column)
		table.Columns = append(table.Columns, fedColumn{Name: words[0], Type: words[1], Key: len(words) > 2})
	}
	return table
}

// addEvents adds rows, each in an entry of its own.
func (f *fed) addEvents(count int) {
	for range count {
		f.insert(f.events, fedRow{strconv.Itoa(f.next)})
		f.next++
	}
}

func (f *fed) transaction(write func()) {
	f.begin()
	write()
	f.commit()
}

func (f *fed) sendEvents(transactions, each int) {
	for range transactions {
		f.transaction(func() { f.addEvents(each) })
	}
	f.send()
}

// ask gives an answer as "1 a, 2 b", or else the failure. The query has ~ before the name of a copied table.
func ask(target *testcopy.Target, database, query string) string {
	rows, err := target.TryQuery(strings.ReplaceAll(query, "~", testcopy.Quote(database)+"."))
	if err != nil {
		return err.Error()
	}
	var texts []string
	for _, row := range rows {
		texts = append(texts, strings.Join(row, " "))
	}
	return strings.Join(texts, ", ")
}

func awaitAnswer(t testing.TB, process *testbinary.Process, want string, answer func() string) {
	t.Helper()
	var got string
	defer func() {
		if got != want {
			t.Log("the last answer:", got)
		}
	}()
	process.Await(want, func() bool { got = answer(); return got == want })
}

func (f *fed) ask(query string) string { return ask(f.target, f.database, query) }

func (f *fed) await(process *testbinary.Process, query, want string) {
	f.t.Helper()
	awaitAnswer(f.t, process, want, func() string { return f.ask(query) })
}

const countEvents = "SELECT count(*), count(DISTINCT n) FROM ~events"

// awaitEvents requires each event once.
func (f *fed) awaitEvents(process *testbinary.Process) {
	f.t.Helper()
	f.await(process, "SELECT max(n) FROM ~events", strconv.Itoa(f.next-1))
	require.Equal(f.t, fmt.Sprint(f.next, f.next), f.ask(countEvents))
}

// awaitOpenRows waits until the target holds more parts of an open transaction than it did.
func (f *fed) awaitOpenRows(process *testbinary.Process, before int) {
	f.t.Helper()
	process.Await("open rows", func() bool {
		parts, _ := strconv.Atoi(f.ask("SELECT count(*) FROM _sluice.sluice_open_rows"))
		return parts > before
	})
}

func TestAFeedIsCopiedOnceThroughKillsAndCuts(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.Postgres, testcopy.MySQL} {
		eachFeed(t, kind, func(t *testing.T, f *fed) {
			const each = 7
			process := f.start()
			for round := range 8 {
				before := f.next
				f.sendEvents(600, each)
				process.Await("progress", func() bool {
					count, _ := strconv.Atoi(f.ask("SELECT count(*) FROM ~events"))
					require.Zero(t, count%each, "a part of a transaction can be seen")
					return count > before || round%3 == 1
				})
				switch round % 4 {
				case 0:
					f.disturb()
				case 1:
					f.proxy.Cut()
				case 2:
					f.loseLocalState()
					fallthrough
				default:
					process.Kill()
					f.disturb()
					process = f.start()
				}
			}
			f.sendEvents(1, each)
			f.awaitEvents(process)
			process.Stop()
		})
	}
}

// Canal holds 16,384 entries that are not acknowledged.
func TestAFeedsLargeTransactionIsNeverSeenInPart(t *testing.T) {
	t.Parallel()
	eachFeed(t, testcopy.Postgres, func(t *testing.T, f *fed) {
		f.sendEvents(1, 1)
		process := f.start()
		f.awaitEvents(process)
		f.begin()
		for round := range 3 {
			parts, _ := strconv.Atoi(f.ask("SELECT count(*) FROM _sluice.sluice_open_rows"))
			f.addEvents(20_000)
			f.send()
			f.awaitOpenRows(process, parts)
			process.Kill()
			require.Equal(t, "1 1", f.ask(countEvents))
			if round == 1 {
				f.disturb()
			}
			process = f.start()
		}
		f.commit()
		f.send()
		f.awaitEvents(process)
		require.Equal(t, "0", f.ask("SELECT count(*) FROM _sluice.sluice_open_rows"))
	})
}

func TestAStatementDoesNotOvertakeOpenRows(t *testing.T) {
	t.Parallel()
	eachFeed(t, testcopy.Postgres, func(_ *testing.T, f *fed) {
		f.sendEvents(1, 1)
		f.begin()
		f.addEvents(3)
		f.send()
		process := f.start()
		f.awaitOpenRows(process, 0)
		f.commit()
		f.statement(f.events, "TRUNCATE TABLE events")
		f.sendEvents(1, 1)
		f.await(process, "SELECT max(n) FROM ~events", "4")
		require.Equal(f.t, "4", f.ask("SELECT n FROM ~events"))
	})
}

func TestAFeedsDDLIsCarried(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.Postgres, testcopy.MySQL} {
		eachFeed(t, kind, func(_ *testing.T, f *fed) {
			name, columns := "t", []string{"id int key", "a int", "b varchar(3)"}
			table := func() fedTable { return f.table(name, columns...) }
			process := f.start()
			step := func(sql string, row fedRow, want string) {
				f.t.Helper()
				if sql != "" {
					f.statement(table(), sql)
				}
				f.transaction(func() { f.insert(table(), row) })
				f.send()
				f.await(process, "SELECT * FROM ~"+name+" ORDER BY id", want)
			}
			step("", fedRow{"1", "10", "x"}, "1 10 x")
			columns = append(columns, "c int")
			step("ALTER TABLE t ADD c INT NOT NULL DEFAULT 7", fedRow{"2", "20", "y", "8"}, "1 10 x 7, 2 20 y 8")
			f.transaction(func() {
				f.update(table(), fedRow{"2", "20", "y", "8"}, fedRow{"3", "30", "y", "8"})
				f.delete(table(), fedRow{"1", "10", "x", "7"})
			})
			columns[1] = "d int"
			step("ALTER TABLE t CHANGE a d INT", fedRow{"4", "40", "z", "9"}, "3 30 y 8, 4 40 z 9")
			columns = slices.Delete(columns, 3, 4)
			step("ALTER TABLE t DROP c", fedRow{"5", "50", "v"}, "3 30 y, 4 40 z, 5 50 v")
			step("TRUNCATE TABLE t", fedRow{"6", "60", "w"}, "6 60 w")
			columns[1], columns[2] = "d bigint", "b varchar(9)"
			step("ALTER TABLE t MODIFY d BIGINT, MODIFY b VARCHAR(9)", fedRow{"7", "7000000000", "longer"}, "6 60 w, 7 7000000000 longer")
			name = "u"
			step("RENAME TABLE t TO u", fedRow{"8", "80", "r"}, "6 60 w, 7 7000000000 longer, 8 80 r")

			process.Kill()
			f.disturb()
			process = f.start()
			columns = append(columns, "e int")
			ghost := f.table("_u_gho", columns...)
			f.statement(ghost, "create /* gh-ost */ table `_u_gho` like `u`")
			f.statement(ghost, "alter /* gh-ost */ table `_u_gho` add e int default 5")
			f.transaction(func() {
				f.insert(ghost, fedRow{"6", "60", "w", "5"}, fedRow{"7", "7000000000", "longer", "5"}, fedRow{"8", "80", "r", "5"})
			})
			f.statement(table(), "rename /* gh-ost */ table `u` to `_u_del`, `_u_gho` to `u`")
			step("drop /* gh-ost */ table if exists `_u_del`", fedRow{"9", "90", "g", "6"}, "6 60 w 5, 7 7000000000 longer 5, 8 80 r 5, 9 90 g 6")
			require.Equal(f.t, "u", f.ask("SELECT table_name FROM information_schema.tables WHERE table_schema = '"+f.database+"'"))
		})
	}
}

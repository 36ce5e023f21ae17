package sqlcopy_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testcopy"
)

type canalFeed struct {
	*testcanal.Server
	log     *testcanal.Log
	fields  string
	pending [][]byte
}

func newCanalFeed(t *testing.T) *canalFeed {
	return &canalFeed{Server: testcanal.Start(t), log: testcanal.NewLog()}
}

func newCanalFed(t *testing.T, fields string) (*canalFeed, *fed) {
	t.Parallel()
	canal := newCanalFeed(t)
	canal.fields = fields
	return canal, newFed(t, canal, testcopy.Postgres)
}

func (c *canalFeed) input() string {
	return fmt.Sprintf("{canal_server: {addresses: [%q], destination: example, %s}}", c.Addr, c.fields)
}

func (c *canalFeed) add(entries ...[]byte)                   { c.pending = append(c.pending, entries...) }
func (c *canalFeed) begin()                                  { c.add(c.log.Begin("")) }
func (c *canalFeed) commit()                                 { c.add(c.log.End("")) }
func (c *canalFeed) insert(t fedTable, rows ...fedRow)       { c.add(c.log.Insert(t, rows...)) }
func (c *canalFeed) update(t fedTable, before, after fedRow) { c.add(c.log.Update(t, before, after)) }
func (c *canalFeed) delete(t fedTable, row fedRow)           { c.add(c.log.Delete(t, row)) }
func (c *canalFeed) statement(t fedTable, sql string) {
	c.add(c.log.Statement(t, pb.EventType_ALTER, sql))
}

func (c *canalFeed) send() {
	c.Append(c.pending...)
	c.pending = nil
}

func (c *canalFeed) disturb() {
	c.Cut()
	c.Restart()
}

func TestCanalResendsEverything(t *testing.T) {
	canal, f := newCanalFed(t, "")
	f.sendEvents(50, 3)
	f.statement(f.events, "ALTER TABLE events ADD m INT")
	f.events = f.table("events", "n int", "m int")
	f.transaction(func() { f.insert(f.events, fedRow{"150", "0"}, fedRow{"151", "0"}) })
	f.next += 2
	f.send()
	process := f.start()
	f.awaitEvents(process)
	for _, kills := range []bool{false, true} {
		process.Await("acks", canal.AllAcked)
		if kills {
			process.Kill()
		}
		canal.Cut()
		canal.Rewind()
		if kills {
			process = f.start()
		}
		f.transaction(func() { f.insert(f.events, fedRow{strconv.Itoa(f.next), "0"}) })
		f.next++
		f.send()
		f.awaitEvents(process)
	}
}

// Canal sends a BEGIN that was acknowledged no more, so only the target can tell that a transaction is open.
func TestCanalsOpenTransactionOutlastsRestarts(t *testing.T) {
	canal, f := newCanalFed(t, "")
	f.sendEvents(1, 1)
	process := f.start()
	f.awaitEvents(process)
	f.begin()
	for _, count := range []int{0, 2, 9000, 2} {
		f.addEvents(count)
		f.send()
		process.Await("acks", canal.AllAcked)
		require.Equal(t, "1 1", f.ask(countEvents))
		process.Kill()
		process = f.start()
	}
	f.commit()
	f.send()
	f.awaitEvents(process)
}

func TestCanalWithNoTransactionEntries(t *testing.T) {
	canal, f := newCanalFed(t, "max_batch_count: 50")
	process := f.start()
	for round := range 4 {
		before := f.next
		for range 300 {
			canal.log.GTID = fmt.Sprint("3e11fa47-71ca-11e1-9e33-c80aa9429562:", f.next+1)
			f.addEvents(10)
		}
		f.send()
		process.Await("progress", func() bool {
			count, _ := strconv.Atoi(f.ask("SELECT count(*) FROM ~events"))
			parts, _ := strconv.Atoi(f.ask("SELECT count(*) FROM _sluice.sluice_open_rows"))
			return count > before || parts > 0
		})
		process.Kill()
		if round%2 == 1 {
			f.disturb()
		}
		process = f.start()
	}
	f.awaitEvents(process)

	f.addEvents(2)
	f.statement(f.events, "TRUNCATE TABLE events")
	f.addEvents(1)
	f.send()
	f.await(process, "SELECT n FROM ~events", strconv.Itoa(f.next-1))
}

func TestCanalsXARollbacks(t *testing.T) {
	t.Parallel()
	// The row is the twin of a committed one, which a needless undo would delete.
	prepare := func(canal *canalFeed, f *fed) {
		f.sendEvents(1, 1)
		canal.add(canal.log.Begin("a"), canal.log.Insert(f.events, fedRow{"0"}), canal.log.End("a"))
	}
	rollBack := func(canal *canalFeed) { canal.add(canal.log.Verdict(pb.EventType_XAROLLBACK, "a")) }

	t.Run("in time", func(t *testing.T) {
		canal, f := newCanalFed(t, "xa_wait: 2s")
		prepare(canal, f)
		f.transaction(func() { f.addEvents(1) })
		canal.log.TimeMS += 2500 // after which a reader that was up to date would have given up
		rollBack(canal)
		f.send()
		process := f.start()
		f.awaitEvents(process)
		process.Kill()
		canal.Rewind()
		f.sendEvents(1, 1)
		f.awaitEvents(f.start())
	})
	t.Run("late, and sent again with its rows", func(t *testing.T) {
		canal, f := newCanalFed(t, "xa_wait: 0s")
		prepare(canal, f)
		f.send()
		process := f.start()
		f.await(process, countEvents, "2 1")
		process.Kill()
		canal.Rewind()
		rollBack(canal)
		f.sendEvents(1, 1)
		f.awaitEvents(f.start())
	})
	t.Run("undone, and sent again alone", func(t *testing.T) {
		canal, f := newCanalFed(t, "xa_wait: 0s")
		prepare(canal, f)
		f.send()
		process := f.start()
		f.await(process, countEvents, "2 1")
		rollBack(canal)
		f.send()
		process.Await("acks", canal.AllAcked)
		f.awaitEvents(process)
		process.Kill()
		canal.Restart()
		f.sendEvents(1, 1)
		f.awaitEvents(f.start())
	})
}

package plugin

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/lane"
	"github.com/sluice/sluice/internal/message"
)

// loggedEvent is one of a source's log, in which its index is its id.
type loggedEvent struct {
	// start is the id of the first event of its transaction.
	start                       int
	isStatement, isLast, isMove bool
}

// model is a source, a pipeline and a Keeper with its Ledger, which check what passes between them.
type model struct {
	checkpoint.Keeper // only for the methods that a named checkpoint has no use for

	t   *testing.T
	log []loggedEvent
	// rereads is the source's. With marksEnds, it tells of a transaction's end in the chunk that has it.
	rereads, marksEnds bool
	// faults is the chance of each. refused is an event that the sink stops at, or -1.
	faults  float64
	refused int

	mu     sync.Mutex // guards all below
	random *rand.Rand
	// delivered is how many events the source has been told of.
	delivered int
	// held has ids by their numbers in the lane. visible and open count events.
	held              map[int64]int
	visible, open     int
	entries           checkpoint.Entries
	sequence, lastEnd int64
	// ahead is what the last commit has said of the next ones, and overlapped counts those that kept to it.
	ahead      []int64
	overlapped int
	isDown     bool
	stop       error
}

func newModel(t *testing.T, seed uint64) *model {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &model{t: t, random: random, rereads: seed%2 == 0, marksEnds: seed%3 > 0, refused: -1, entries: checkpoint.Entries{}}
	for range 40 {
		start, isStatement, count := len(m.log), random.IntN(5) == 0, 1+random.IntN(3)
		if !isStatement && random.IntN(6) == 0 {
			count = 60
		}
		for range count {
			if !isStatement && random.IntN(5) == 0 {
				m.log = append(m.log, loggedEvent{start: start, isMove: true})
			}
			m.log = append(m.log, loggedEvent{start: start, isStatement: isStatement})
		}
		m.log[len(m.log)-1].isLast = true
	}
	return m
}

func (m *model) locked(work func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	work()
}

func (m *model) chance(of float64) (is bool) {
	m.locked(func() { is = m.random.Float64() < of })
	return is
}

func (m *model) dawdle() {
	for m.chance(0.5) {
		time.Sleep(3 * time.Millisecond)
	}
}

type modelChunk struct {
	message.Changes
	model         *model
	first, size   int
	inTransaction bool
}

func (c *modelChunk) Size() int               { return c.size }
func (c *modelChunk) EndsInTransaction() bool { return c.inTransaction }

func (c *modelChunk) Delivered(n int) {
	m := c.model
	m.locked(func() {
		m.delivered = c.first + n
		assert.LessOrEqual(m.t, m.delivered, m.visible+m.open, "the source has heard of what a crash would lose")
	})
}

var modelTable = change.NewTable(change.Shape{Database: "d", Name: "t", Columns: []change.Column{{Name: "id"}}, Key: []int{0}})

func modelRow(id int) *change.Row {
	row := &change.Row{}
	row.Reset(modelTable)
	row.End(0, strconv.AppendInt(row.Begin(0), int64(id), 10))
	return row
}

// chunkFrom ends anywhere but inside a statement or a row, and may be empty.
func (m *model) chunkFrom(first, size int) *modelChunk {
	c := &modelChunk{model: m, first: first, size: size}
	for id := first; id < len(m.log); id = first + c.Len() {
		e := m.log[id]
		if (!e.isStatement || e.start == id) && m.chance(0.2) {
			break
		}
		if id > first && m.log[id-1].isLast {
			c.EndTransaction()
		}
		c.SetOrigin(change.Origin{Position: change.NewPosition("log", uint64(e.start)), Transaction: change.TransactionID{Prefix: strconv.Itoa(e.start)}})
		switch {
		case e.isStatement:
			c.AddStatement(change.Truncate, change.Name{Database: "d", Table: "t"}, "TRUNCATE t", nil, 0)
		case e.isMove:
			c.AddRow(change.Update, modelRow(id), modelRow(id+1), 0)
		default:
			c.AddRow(change.Insert, nil, modelRow(id), 0)
		}
	}
	end := first + c.Len()
	isBetween := end == 0 || m.log[end-1].isLast
	if isBetween && m.marksEnds {
		c.EndTransaction()
	}
	c.inTransaction = !isBetween || c.Len() > 0 && m.chance(0.5)
	return c
}

func (*model) KeepIn(*checkpoint.Kept) {}
func (m *model) Rereads() bool         { return m.rereads }

func (*model) StoreAfter(ctx context.Context, runs Runs, store checkpoint.Store) error {
	last := runs[len(runs)-1]
	return store.Put(ctx, checkpoint.Position, strconv.AppendInt(nil, int64(last.Chunk.(*modelChunk).first+last.First+last.Count), 10))
}

func (*model) Policy() lane.Policy                     { return lane.Policy{InFlight: 4} }
func (*model) KeyOf(message.Chunk, int) (uint64, bool) { return 0, false }
func (*model) Failed(error)                            {}
func (*model) Retrying(string, error)                  {}
func (*model) SetAside(string, error)                  {}
func (m *model) Stop(cause error)                      { m.locked(func() { m.stop = cause }) }

func (*model) WriteDeadLetter(context.Context, *lane.Ticket, lane.Letter[message.Chunk]) error {
	return nil
}

func (m *model) NewBatch(t *lane.Ticket) lane.Batch[message.Chunk] {
	return &modelBatch{model: m, ticket: t}
}

type modelBatch struct {
	*model
	ticket *lane.Ticket
	ids    []int
}

func (b *modelBatch) Take(run lane.Run[message.Chunk]) int {
	for i := range run.Count {
		b.ids = append(b.ids, run.Chunk.(*modelChunk).first+run.First+i)
	}
	return run.Count
}

// Send may fail after the sink holds the batch, as when another output does.
func (b *modelBatch) Send(context.Context) error {
	b.locked(func() {
		for i, id := range b.ids {
			assert.NotContains(b.t, b.held, b.ticket.First+int64(i), "it is held twice")
			b.held[b.ticket.First+int64(i)] = id
		}
	})
	go func() {
		b.dawdle()
		if b.chance(b.faults) {
			b.ticket.Ack(errors.New("another output has failed"))
		} else {
			b.ticket.Ack(nil)
		}
	}()
	return nil
}

func (*model) Keeping() checkpoint.Keeping          { return checkpoint.Keeping{ID: "model"} }
func (m *model) NewLedger(string) checkpoint.Ledger { return modelLedger{m} }

type modelLedger struct{ *model }

func (modelLedger) Witness() string { return "" }
func (modelLedger) SharesServer()   {}
func (modelLedger) Close()          {}

// Overlap changes its mind at any time, as a ledger does after a failure.
func (l modelLedger) Overlap() checkpoint.Overlap {
	if l.chance(0.3) {
		l.locked(func() { l.ahead = nil })
		return checkpoint.Overlap{}
	}
	return checkpoint.Overlap{Commits: 3, Messages: 2}
}

func (l modelLedger) Take(context.Context) (entries checkpoint.Entries, _ error) {
	l.locked(func() { l.held, l.sequence, l.ahead, entries = map[int64]int{}, 0, nil, maps.Clone(l.entries) })
	return entries, nil
}

func (l modelLedger) Rewind(first int64) {
	l.locked(func() { maps.DeleteFunc(l.held, func(number int64, _ int) bool { return number >= first }) })
}

func (l modelLedger) Holds(end int64) (holds bool) {
	l.locked(func() {
		holds = slices.ContainsFunc(slices.Collect(maps.Keys(l.held)), func(number int64) bool { return number < end })
	})
	return holds
}

func (l modelLedger) Commit(_ context.Context, c *checkpoint.Commit) (err error) {
	l.dawdle()
	fails, losesAnswer := l.chance(l.faults), l.chance(l.faults)
	l.mu.Lock()
	defer l.mu.Unlock()
	if fails || l.isDown {
		return failure.Retryf("the sink is down")
	}
	numbers := slices.DeleteFunc(slices.Sorted(maps.Keys(l.held)), func(number int64) bool { return number >= c.End })
	if c.Sequence != l.sequence {
		err = l.apply(c, numbers)
	} else {
		assert.Equal(l.t, l.lastEnd, c.End, "a retry ends elsewhere")
	}
	if err != nil {
		return err
	}
	if losesAnswer {
		return failure.Retryf("the answer is lost")
	}
	maps.DeleteFunc(l.held, func(number int64, _ int) bool { return number < c.End })
	return nil
}

func (l modelLedger) apply(c *checkpoint.Commit, numbers []int64) error {
	assert.Equal(l.t, l.sequence+1, c.Sequence)
	if len(l.ahead) > 0 {
		assert.Equal(l.t, l.ahead[0], c.End, "a commit is not the one that was announced")
		assert.True(l.t, c.IsWhole && !l.log[l.held[numbers[0]]].isStatement, "an announced commit is not of whole rows")
		l.overlapped++
	}
	l.ahead = nil
	open := l.open
	if c.ForgetsOpen {
		open = 0
	}
	first := l.visible + open
	end := first + len(numbers)
	for i, number := range numbers {
		assert.Equal(l.t, first+i, l.held[number], "a change is lost, repeated or out of order")
		if e := l.log[first+i]; e.isStatement {
			assert.True(l.t, e.start == l.visible && l.log[end-1].start == e.start && c.IsWhole, "a statement is not alone")
		}
	}
	if c.IsWhole && l.refused >= l.visible && l.refused < end {
		halt := &checkpoint.Halt{Number: -1, Err: failure.Stopf("refused")}
		if l.refused >= first {
			halt.Number = numbers[l.refused-first]
		}
		return halt
	}
	assert.False(l.t, end > 0 && l.log[end-1].isMove, "a key change is parted")
	l.sequence, l.lastEnd, l.ahead, l.open = c.Sequence, c.End, c.Ahead, end-l.visible
	if c.IsWhole {
		assert.True(l.t, end == 0 || l.log[end-1].isLast, "a part of a transaction can be seen")
		l.visible, l.open = end, 0
	}
	maps.Copy(l.entries, c.Entries)
	if l.rereads {
		assert.Equal(l.t, l.visible, l.position())
	} else {
		assert.Equal(l.t, end, l.position())
	}
	return nil
}

// position is called with mu held.
func (m *model) position() int {
	id, _ := strconv.Atoi(string(m.entries[checkpoint.Position])) // none is 0
	return id
}

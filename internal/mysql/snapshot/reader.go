package snapshot

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// MaxStall is how long others may hold up a SELECT, which DDL waits for.
const MaxStall = time.Second

var (
	// ErrInterrupted means that a read met DDL, or was held up, and may be tried again.
	ErrInterrupted = errors.New("the read was interrupted")
	// ErrBusy means that a pass could not tell which changes to its table it would see.
	ErrBusy = errors.New("the table is being changed")
)

// Stream is the binlog that a Reader's rows must agree with.
type Stream interface {
	// ReadTo shows the changes of watched tables to Reader.Observe, and calls Reader.Forget
	// for DDL. If it fails, so must every later call: a Reader may report ErrInterrupted instead.
	ReadTo(end binlog.Position) error
	// Position is how far it has read. During Observe it is where that change's group starts.
	Position() binlog.Position
	// GTIDs is a copy of those up to there, or nil.
	GTIDs() *binlog.GTIDSet
}

// Limits are a Reader's.
type Limits struct {
	// ChunkRows is the most rows of one SELECT, and RunText about the most JSON of one Run.
	ChunkRows, RunText int
}

// Progress is how far a table's keys are walked.
type Progress struct {
	// The rows after After, up to and with Last, are still to be read. Both are nil at the start.
	After, Last Cursor
	// Walked is set when that range is read.
	Walked bool
}

// Reader gives tables' rows as they are at a position of a Stream, and takes no lock.
//
// It selects chunks ahead over several connections, and sends them in the order of
// tables and keys, so that one key tells how far it has come. A SELECT sees all that
// the stream had read when its chunk was planned. Its rows are sent once the stream
// has passed all that it can have seen, with the changes between the two applied.
//
// Only the stream's goroutine may call it. After an error from a read, call Forget.
type Reader struct {
	*shared
	stop    context.CancelFunc
	stream  Stream
	dialect schema.Dialect

	// tables are in the order of their turns. The first is the current one.
	tables []*tableRead
	floor  *floor
	// isStarved is set if the last turn began before its chunk was selected.
	isStarved bool
	// tally is nil but during a Pass.
	tally     *tally
	observed  change.Batch
	spareJobs []*job
	work      chan func()
}

// NewReader reads over all but one of a pool's connections, and owns the pool.
func NewReader(ctx context.Context, pool *server.Pool, dialect schema.Dialect, stream Stream, limits Limits) *Reader {
	ctx, stop := context.WithCancel(ctx)
	r := &Reader{shared: &shared{ctx: ctx, pool: pool, limits: limits, news: newSignal()}, stop: stop, stream: stream, dialect: dialect}
	r.startWorkers()
	return r
}

// Close disconnects.
func (r *Reader) Close() {
	r.keepTables(0)
	r.pool.Close()
	r.stop()
	close(r.work)
}

// CatchUp has the stream read to the binlog's present end.
func (r *Reader) CatchUp() error {
	if err := r.ceilings.raise(r.ctx, r.pool); err != nil {
		return err
	}
	return r.stream.ReadTo(r.ceilings.latest.Load().position)
}

func (r *Reader) currentFloor() *floor {
	if at := r.stream.Position(); r.floor == nil || r.floor.position != at {
		r.floor = &floor{position: at, gtids: r.stream.GTIDs()}
	}
	return r.floor
}

// Describe reads the live definitions of the current table and those that follow it.
// The binlog after them shows whether they hold for the stream, so Forget may undo it.
func (r *Reader) Describe(names []schema.Name) error {
	var described descriptions
	from := r.currentFloor()
	if len(names) > 1 {
		r.pool.Fill()
	}
	err := r.pool.Use(r.ctx, func(conn *server.Conn) (err error) {
		if err := from.await(r.ctx, conn); err != nil {
			return err
		}
		described, err = describe(conn, r.dialect, names...)
		return err
	})
	if err != nil {
		return err
	}
	for _, name := range names {
		t := &tableRead{name: r.dialect.Fold(name)}
		t.table, t.err = described.table(name)
		r.tables = append(r.tables, t)
	}
	return r.CatchUp()
}

// IsDescribed reports whether the current table is.
func (r *Reader) IsDescribed() bool { return len(r.tables) > 0 }

// Begin starts the turn of the current table, which is nil if there is no such table.
// It returns the keys that Observe would have until now.
func (r *Reader) Begin() (table *Table, incomplete []string, err error) {
	t := r.tables[0]
	return t.table, t.incomplete, t.err
}

// Resume goes on with the current table, just after Describe, from where an earlier read had come.
func (r *Reader) Resume(from Progress) { r.tables[0].progress = from }

// Progress is that of the current table, with the Run that is being sent.
func (r *Reader) Progress() Progress { return r.tables[0].progress }

// Next ends the current table's turn.
func (r *Reader) Next() {
	r.tables[0].keepChunks(0)
	r.tables = slices.Delete(r.tables, 0, 1)
	r.spare.huge.Store(nil)
}

// Reread has the next Read send the rows with the first few of these keys, unless it is still at others.
func (r *Reader) Reread(keys []string) {
	t := r.tables[0]
	if len(t.chunks) > 0 && t.chunks[0].keys != nil {
		return
	}
	keys = keys[:min(len(keys), t.rowsIn(firstBytes), r.limits.ChunkRows)]
	t.chunks = slices.Insert(t.chunks, 0, r.startChunk(t.table, query{keys: keys, limit: len(keys)}, r.currentFloor()))
	t.isStarted = true // it is not yet if it was resumed after its last range
}

// Forget drops what is known of the first table that matches, and of all after it.
func (r *Reader) Forget(matches func(schema.Name) bool) {
	if i := slices.IndexFunc(r.tables, func(t *tableRead) bool { return matches(t.name) }); i >= 0 {
		r.keepTables(i)
	}
}

func (r *Reader) keepTables(n int) {
	for _, t := range r.tables[n:] {
		t.keepChunks(0)
	}
	r.tables = slices.Delete(r.tables, n, len(r.tables))
}

// IsReading reports whether Observe must see the changes to a table, even if it is not the current one.
func (r *Reader) IsReading(name schema.Name) bool { return r.started(name) != nil }

func (r *Reader) started(name schema.Name) *tableRead {
	name = r.dialect.Fold(name)
	for _, t := range r.tables {
		if t.isStarted && t.name == name {
			return t
		}
	}
	return nil
}

// MaxIncomplete is how many keys may wait to be read again before the whole table is.
const MaxIncomplete = 2000

// Observe takes each change to the current table, between reads too, and to those that
// are being read ahead. If the change gives a row of the current table a new key without
// giving all its columns, it returns that key: the row may have moved out of what is
// still to be read.
func (r *Reader) Observe(name schema.Name, isCurrent bool, c rows.Change) (incomplete string) {
	if isCurrent && r.tally != nil {
		r.tally.add(r.stream.Position(), c)
	}
	t := r.started(name)
	if (t == nil || len(t.chunks) == 0) && (c.Op != change.Update || !c.After.IsPartial()) {
		return ""
	}
	r.observed.SetOrigin(change.Origin{})
	r.observed.AddRow(c.Op, c.Before, c.After, 0)
	events := r.observed.Take()
	if events.Len() == 2 && c.After.IsPartial() {
		incomplete = string(events.Key(1))
	}
	if t != nil {
		r.keep(t, c, &events)
	}
	if isCurrent {
		return incomplete
	}
	if t != nil && t.isStarted && incomplete != "" {
		t.incomplete = append(t.incomplete, incomplete)
		if len(t.incomplete) > MaxIncomplete {
			t.reset()
		}
	}
	return ""
}

// keep adds a change to a table's windows. If they grow too large, it gives up the
// chunks behind the first, and then that one.
func (r *Reader) keep(changed *tableRead, c rows.Change, events *change.Batch) {
	for _, ahead := range changed.chunks {
		ahead.window.add(c, events)
	}
	bytes := 0
	for _, t := range r.tables {
		for _, ahead := range t.chunks {
			bytes += ahead.window.bytes
		}
	}
	if bytes <= maxWindowBytes {
		return
	}
	r.resetLaterTables()
	first := r.tables[0]
	first.keepChunks(1)
	if len(first.chunks) > 0 && first.chunks[0].window.bytes > maxWindowBytes {
		first.keepChunks(0)
	}
}

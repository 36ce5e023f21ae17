package mysqlbinlog

import (
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/mysql/snapshot"
	"github.com/sluice/sluice/internal/plugin"
)

const (
	// pollInterval is how often the binlog is looked at while a rate limit holds.
	pollInterval = 20 * time.Millisecond
	// Tables are described several at a time: this few at first, and more while no DDL undoes that.
	fewTables, manyTables = 16, 128
)

// changeStream is the stream, as the snapshotter sees it. Its ReadTo sends all that it reads.
type changeStream interface {
	snapshot.Stream
	// insert sends rows, if any, after all that was read, and then the snapshotter's progress.
	insert(batch change.Batch, rejected error) error
}

// snapshotter reads the existing rows of one table after another, between stretches of the stream.
type snapshotter struct {
	session *session
	lane    *plugin.Lane
	stream  changeStream
	// failedSpills is the source's count, since a failed spill ends the session.
	failedSpills *int

	queue *snapshotQueue
	// reader is nil while there is nothing to read. Its tables are the first of the queue.
	reader *snapshot.Reader
	// table is how to read the queue's current table. It is nil until its turn has begun, and after DDL on it.
	table *snapshot.Table
	// turns counts the tables that were dealt with since the last were described.
	turns int
	// due is when the rate limit allows the next chunk, or a pass is tried again.
	due time.Time
	// ddlFailures counts the failures in a row that DDL might explain.
	ddlFailures int
	// busySince is when a pass of the current table first could not be exact.
	busySince    time.Time
	warnedOfBusy map[schema.Name]time.Time
}

var _ observer = (*snapshotter)(nil)

func (s *snapshotter) progress() *snapshotQueue { return s.queue }

func (s *snapshotter) editProgress(edit func(*tableProgress)) {
	next := *s.queue.current
	edit(&next)
	s.queue = s.queue.withCurrent(&next)
}

// accept queues the tables of those requests that are new.
func (s *snapshotter) accept(requests *[]snapshotRequest) {
	if requests == nil {
		return
	}
	for _, request := range *requests {
		if request.ID > s.queue.lastRequest {
			s.session.log.Infof("Reading %d tables again, on request", len(request.Tables))
			s.enqueue(request.Tables)
			s.queue.lastRequest = request.ID
		}
	}
}

// enqueue has tables read from their start, even the current one and those that were read ahead.
func (s *snapshotter) enqueue(names []schema.Name) {
	before := s.queue.current
	s.queue = s.queue.withTables(names)
	if s.queue.current != before || slices.ContainsFunc(names, s.isCurrent) {
		s.forgetTables()
	} else if s.reader != nil {
		s.reader.Forget(func(ahead schema.Name) bool {
			return slices.ContainsFunc(names, func(name schema.Name) bool { return s.session.dialect.Fold(name) == ahead })
		})
	}
}

func (s *snapshotter) isCurrent(name schema.Name) bool {
	return s.queue.current != nil && s.session.dialect.Fold(s.queue.current.Table) == s.session.dialect.Fold(name)
}

func (s *snapshotter) watches(name schema.Name) bool {
	return s.reader != nil && (s.isCurrent(name) || s.reader.IsReading(name))
}

func (s *snapshotter) observeRow(table schema.Name, c rows.Change) {
	if key := s.reader.Observe(table, s.isCurrent(table), c); key != "" {
		s.noteIncomplete(key)
	}
}

func (s *snapshotter) noteIncomplete(key string) {
	if len(s.queue.current.Incomplete) < snapshot.MaxIncomplete {
		s.editProgress(func(p *tableProgress) { p.Incomplete = append(slices.Clip(p.Incomplete), key) })
		return
	}
	s.queue = s.queue.withCurrent(&tableProgress{Table: s.queue.current.Table})
	s.forgetTables()
}

func (s *snapshotter) observeStatement(statement *schema.Statement, followed []schema.Name) {
	touches := func(name schema.Name) bool {
		name = s.session.dialect.Fold(name)
		return slices.Contains(statement.Targets, name) ||
			statement.DropsDatabase && slices.Contains(statement.Targets, schema.Name{Database: name.Database})
	}
	isCurrent := s.queue.current != nil && (statement.TargetsUnknown || touches(s.queue.current.Table))
	if isCurrent {
		s.forgetTables()
		s.ddlFailures = 0
	} else if s.reader != nil {
		s.reader.Forget(func(name schema.Name) bool { return statement.TargetsUnknown || touches(name) })
	}
	// A rename can carry rows that are not yet read to another name.
	if len(statement.Targets) > 1 && (isCurrent || slices.ContainsFunc(s.queue.waiting, touches)) {
		s.enqueue(followed)
	}
}

// forgetTables interrupts all reads, and has the tables described again.
func (s *snapshotter) forgetTables() {
	s.table = nil
	if s.reader != nil {
		s.reader.Forget(func(schema.Name) bool { return true })
	}
}

// openReader makes no connection yet. It must come before the stream reads on, since
// the reader watches the current table.
func (s *snapshotter) openReader() {
	if s.reader != nil || !s.queue.isActive() || s.session.conf.server == nil {
		return
	}
	conf := s.session.conf
	limits := snapshot.Limits{ChunkRows: conf.chunkRows, RunText: chunkText}
	if conf.snapshotRate > 0 {
		limits.ChunkRows = min(limits.ChunkRows, conf.snapshotRate/10+1)
	}
	pool := server.NewPool(s.poolSize(), s.session.dialForTables, func(cause error) {
		s.session.log.Warnf("The snapshot makes do with fewer connections, since it got no more: %v", cause)
	})
	if s.session.conn != nil {
		pool.Add(s.session.conn)
		s.session.conn = nil
	}
	s.reader = snapshot.NewReader(s.session.ctx, pool, s.session.dialect, s.stream, limits)
}

// poolSize takes at most half of what the account has beside the stream, since others may share it.
func (s *snapshotter) poolSize() int {
	// The stream has one, and two more while it looks up definitions.
	const forStream = 3
	wanted, limit := s.session.conf.snapshotConnections+1, s.session.host.MaxConnections
	if share := max((limit-forStream)/2, 1); limit > 0 && share < wanted {
		s.session.log.Infof("The snapshot uses %d of the account's %d connections; with max_user_connections at %d it would use %d",
			share, limit, forStream+2*wanted, wanted)
		return share
	}
	return wanted
}

func (s *snapshotter) disconnect() {
	if s.reader != nil {
		s.reader.Close()
	}
	s.reader, s.table = nil, nil
}

// advance does one piece of work on the queue, which must be active.
func (s *snapshotter) advance() error {
	s.openReader()
	if err := s.work(); err != nil {
		s.forgetTables()
		if err := s.forgive(err); err != nil {
			return err
		}
	}
	if !s.queue.isActive() {
		s.disconnect()
	}
	return s.stream.insert(change.Batch{}, nil)
}

func (s *snapshotter) work() error {
	if s.queue.current == nil {
		s.queue = s.queue.withNextTable()
	}
	switch wait := time.Until(s.due); {
	case !s.reader.IsDescribed():
		return s.describe()
	case s.table == nil:
		return s.begin()
	case wait > 0:
		if err := s.reader.CatchUp(); err != nil {
			return err
		}
		return failure.Sleep(s.session.ctx, min(wait, pollInterval))
	case s.table.InChunks():
		return s.readChunk()
	}
	return s.readInOnePass()
}

// endTurn takes a queue that is without the current table.
func (s *snapshotter) endTurn(queue *snapshotQueue) {
	s.queue, s.table, s.ddlFailures, s.busySince = queue, nil, 0, time.Time{}
	s.turns++
	s.reader.Next()
}

// forgive lets the work be tried again after an interruption, or after a failure
// that would be explained by DDL which the stream has yet to reach.
func (s *snapshotter) forgive(err error) error {
	const definitionChanged, maxDDLFailures = 1412, 3
	if errors.Is(err, snapshot.ErrInterrupted) {
		return nil
	}
	switch server.Code(err) {
	case mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_BAD_FIELD_ERROR, mysql.ER_KEY_DOES_NOT_EXITS, definitionChanged:
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR:
		return failure.Stopf("the snapshot may not read a table: %w", err).WithFix("GRANT SELECT on it, or leave it out with exclude_tables")
	default:
		if !errors.Is(err, snapshot.ErrChanged) {
			return err
		}
	}
	s.ddlFailures++
	if s.ddlFailures > maxDDLFailures && s.queue.current != nil {
		return failure.Stopf("the snapshot cannot read %v: %w", s.queue.current.Table, err).
			WithFix("repair the table, or leave it out with exclude_tables")
	}
	return nil
}

// describe has the reader look at the current table, and at some that wait.
func (s *snapshotter) describe() error {
	if !s.session.conf.follows(s.queue.current.Table) {
		s.queue = s.queue.withCurrent(nil)
		return nil
	}
	if err := s.reader.CatchUp(); err != nil || s.queue.current == nil {
		return err
	}
	names := []schema.Name{s.queue.current.Table}
	count := min(fewTables+4*s.turns, manyTables, len(s.queue.waiting))
	if s.ddlFailures > 0 {
		count = 0 // so that a failure is this table's own
	}
	for _, name := range s.queue.waiting[:count] {
		// The reader tells tables apart by their folded names.
		isSame := func(other schema.Name) bool { return s.session.dialect.Fold(other) == s.session.dialect.Fold(name) }
		if !s.session.conf.follows(name) || slices.ContainsFunc(names, isSame) {
			break
		}
		names = append(names, name)
	}
	s.turns = 0
	return s.reader.Describe(names)
}

func (s *snapshotter) begin() error {
	p := s.queue.current
	table, incomplete, err := s.reader.Begin()
	if err != nil {
		return err
	}
	s.table = table
	switch {
	case table == nil:
		s.session.log.Infof("%v is no table now, so it has no snapshot", p.Table)
		s.endTurn(s.queue.withCurrent(nil))
		return nil
	case p.Rows > 0 && p.Signature == table.Signature && table.InChunks():
		s.session.log.Infof("Snapshot of %v goes on after %d rows", p.Table, p.Rows)
		s.reader.Resume(snapshot.Progress{After: p.After, Last: p.Last, Walked: p.Walked})
		return nil
	case p.Rows > 0:
		s.session.log.Warnf("Snapshot of %v starts again: its columns have changed, or it has no key to resume by", p.Table)
	}
	s.queue = s.queue.withCurrent(&tableProgress{
		Table: p.Table, Signature: table.Signature, Estimate: table.Estimate, Incomplete: slices.Concat(p.Incomplete, incomplete),
	})
	if !table.InChunks() {
		return nil // only its pass knows where in the stream its rows belong
	}
	return s.announceLoad()
}

// announceLoad tells the lane that the current table's rows follow, from the first on.
func (s *snapshotter) announceLoad() error {
	return s.stream.insert(change.Batch{Load: &change.Load{Shape: &s.table.Shape.Shape}}, nil)
}

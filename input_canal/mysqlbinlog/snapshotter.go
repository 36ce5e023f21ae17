package mysqlbinlog

import (
	"cmp"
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
	// maxIncomplete is how many keys may wait to be read again before the whole table is.
	maxIncomplete = 2000
)

// changeStream is the stream, as the snapshotter sees it. Its CatchUp sends all that it reads.
type changeStream interface {
	snapshot.Stream
	// awaitVisible waits until a SELECT on conn sees all that was read.
	awaitVisible(conn *server.Conn) error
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

	queue  *snapshotQueue
	reader snapshot.Reader
	// table is how to read the queue's current table. It is nil until that is described, and after DDL on it.
	table *snapshot.Table
	// chunkRows is the size of the next chunk, before the config's limits.
	chunkRows int
	// due is when the rate limit allows the next chunk.
	due time.Time
	// ddlFailures counts the failures in a row that DDL might explain.
	ddlFailures int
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
			s.queue = s.queue.withTables(request.Tables)
			s.queue.lastRequest = request.ID
		}
	}
}

func (s *snapshotter) watches(name schema.Name) bool {
	return s.queue.current != nil && s.session.dialect.Fold(s.queue.current.Table) == s.session.dialect.Fold(name)
}

func (s *snapshotter) observeRow(c rows.Change) {
	if key := s.reader.Observe(c); key != "" {
		s.noteIncomplete(key)
	}
}

func (s *snapshotter) noteIncomplete(key string) {
	if len(s.queue.current.Incomplete) < maxIncomplete {
		s.editProgress(func(p *tableProgress) { p.Incomplete = append(slices.Clip(p.Incomplete), key) })
		return
	}
	s.queue = s.queue.withCurrent(&tableProgress{Table: s.queue.current.Table})
	s.forgetTable()
}

func (s *snapshotter) observeStatement(statement *schema.Statement, followed []schema.Name) {
	touches := func(name schema.Name) bool {
		name = s.session.dialect.Fold(name)
		return slices.Contains(statement.Targets, name) ||
			statement.DropsDatabase && slices.Contains(statement.Targets, schema.Name{Database: name.Database})
	}
	isCurrent := s.queue.current != nil && (statement.TargetsUnknown || touches(s.queue.current.Table))
	if isCurrent {
		s.forgetTable()
	}
	// A rename can carry rows that are not yet read to another name.
	if len(statement.Targets) > 1 && (isCurrent || slices.ContainsFunc(s.queue.waiting, touches)) {
		s.queue = s.queue.withTables(followed)
	}
}

// forgetTable interrupts any read of the current table, and has it described again.
func (s *snapshotter) forgetTable() {
	s.table, s.ddlFailures = nil, 0
	s.reader.Spoil()
}

func (s *snapshotter) connect() (err error) {
	s.reader.Conn, err = s.session.dialForTables()
	if err != nil || s.table == nil {
		return err
	}
	return s.table.Prepare(s.reader.Conn)
}

func (s *snapshotter) disconnect() {
	s.reader.Close()
	s.table = nil
}

// advance does one piece of work on the queue, which must be active.
func (s *snapshotter) advance() error {
	if err := s.work(); err != nil {
		s.reader.Close() // before anything waits for the sink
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
	switch wait := time.Until(s.due); {
	case s.reader.Conn == nil:
		return s.connect()
	case s.queue.current == nil:
		s.queue, s.table, s.chunkRows = s.queue.withNextTable(), nil, 0
		return nil
	case wait > 0:
		if err := s.stream.CatchUp(s.reader.Conn); err != nil {
			return err
		}
		return failure.Sleep(s.session.ctx, min(wait, pollInterval))
	case s.table == nil:
		return s.describe()
	case s.table.InChunks():
		return s.readChunk()
	}
	return s.readInOnePass()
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
	s.table = nil
	s.ddlFailures++
	if s.ddlFailures > maxDDLFailures {
		return failure.Stopf("the snapshot cannot read %v: %w", s.queue.current.Table, err).
			WithFix("repair the table, or leave it out with exclude_tables")
	}
	return nil
}

// describe reads the live definition and the last key. The binlog after them shows
// whether they hold for the stream.
func (s *snapshotter) describe() error {
	name := s.queue.current.Table
	if !s.session.conf.follows(name) {
		s.queue = s.queue.withCurrent(nil)
		return nil
	}
	if err := s.stream.CatchUp(s.reader.Conn); err != nil || s.queue.current == nil {
		return err
	}
	if err := s.stream.awaitVisible(s.reader.Conn); err != nil {
		return err
	}
	table, err := snapshot.Describe(s.reader.Conn, s.session.dialect, name)
	var last snapshot.Cursor
	if err == nil && table != nil && table.InChunks() {
		last, err = table.LastKey(s.reader.Conn)
	}
	if err == nil {
		err = s.reader.CatchUp()
	}
	switch {
	case err != nil:
	case table == nil:
		s.session.log.Infof("%v is no table now, so it has no snapshot", name)
		s.queue = s.queue.withCurrent(nil)
	default:
		s.begin(table, last)
	}
	return err
}

func (s *snapshotter) begin(table *snapshot.Table, last snapshot.Cursor) {
	s.table, s.chunkRows = table, cmp.Or(s.chunkRows, firstChunkRows)
	p := s.queue.current
	if p.Rows > 0 && p.Signature == table.Signature && table.InChunks() {
		s.session.log.Infof("Snapshot of %v goes on after %d rows", p.Table, p.Rows)
		return
	}
	if p.Rows > 0 {
		s.session.log.Warnf("Snapshot of %v starts again: its columns have changed, or it has no key to resume by", p.Table)
	}
	s.queue = s.queue.withCurrent(&tableProgress{
		Table: p.Table, Signature: table.Signature, Last: last, Walked: last == nil, Estimate: table.Estimate, Incomplete: p.Incomplete,
	})
}

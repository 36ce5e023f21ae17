package mysqlbinlog

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/server"
	"github.com/sluice/sluice/internal/mysql/snapshot"
)

// A snapshot takes turns with the stream, on the reader's goroutine. For each
// chunk it waits until a SELECT sees all that the stream has read, starts a
// transaction, asks where the binlog ends, and reads the stream to there. Then
// it selects the rows, and sends them as that stretch of the stream left them.

// pollInterval is how often the binlog is looked at while a rate limit holds.
const pollInterval = 20 * time.Millisecond

// loader is the reader's means for the table being read.
type loader struct {
	conn   *server.Conn
	table  *snapshot.Table
	window *window
	// visible is the last commit that a SELECT is known to see.
	visible *binlog.Position
	limit   int
	// due is when the rate limit allows the next chunk.
	due time.Time
	// suspicions counts failures in a row that DDL might explain.
	suspicions int
	scratch    change.Batch
}

func (l *loader) close() {
	if l.conn != nil {
		l.conn.Close()
		l.conn = nil
	}
}

func (l *loader) disconnect() {
	l.close()
	l.table = nil
}

// abandon ends the transaction of a window, even in the middle of a result.
func (l *loader) abandon() {
	if l.window != nil {
		l.window.spoiled = true
		l.close()
	}
}

func (l *loader) spoil() {
	if l.table, l.suspicions = nil, 0; l.window != nil {
		l.window.spoiled = true
	}
}

func (r *reader) editProgress(edit func(*tableProgress)) {
	next := *r.place.snapshots.current
	edit(&next)
	r.place.change(func(f *facts) { f.snapshots.current = &next })
}

// advanceSnapshot does one piece of work on the tables that are waiting.
func (r *reader) advanceSnapshot() (err error) {
	if r.load.conn == nil {
		if err := r.connectLoader(); err != nil {
			return err
		}
	}
	wait := time.Until(r.load.due)
	switch {
	case r.place.snapshots.current == nil:
		r.place.change(func(f *facts) {
			queue := f.snapshots.waiting
			f.snapshots.current, f.snapshots.waiting = &tableProgress{Table: queue[0]}, queue[1:]
		})
		r.load.table, r.load.limit = nil, 0
	case wait > 0:
		if err = r.catchUp(); err == nil {
			err = failure.Sleep(r.ctx, min(wait, pollInterval))
		}
	case r.load.table == nil:
		err = r.describe()
	case r.load.table.InChunks():
		err = r.loadChunk()
	default:
		err = r.loadInOnePass()
	}
	if err = r.forgiveDDL(err); err != nil {
		return err
	}
	if !r.place.snapshots.isActive() {
		r.load.disconnect()
	}
	r.noteFacts()
	return r.flush()
}

// forgiveDDL lets the table be described again after a failure that DDL, which
// the stream has yet to reach, would explain.
func (r *reader) forgiveDDL(err error) error {
	const definitionChanged, mostSuspicions = 1412, 3
	switch server.Code(err) {
	case mysql.ER_NO_SUCH_TABLE, mysql.ER_BAD_DB_ERROR, mysql.ER_BAD_FIELD_ERROR, mysql.ER_KEY_DOES_NOT_EXITS, definitionChanged:
	case mysql.ER_TABLEACCESS_DENIED_ERROR, mysql.ER_COLUMNACCESS_DENIED_ERROR:
		return failure.Stopf("the snapshot may not read a table: %w", err).WithFix("GRANT SELECT on it, or leave it out with exclude_tables")
	default:
		if !errors.Is(err, snapshot.ErrChanged) {
			return err
		}
	}
	if r.load.suspicions++; r.load.suspicions > mostSuspicions {
		return failure.Stopf("the snapshot cannot read %v: %w", r.place.snapshots.current.Table, err).
			WithFix("repair the table, or leave it out with exclude_tables")
	}
	r.load.disconnect()
	return nil
}

func (r *reader) catchUp() error {
	end, err := r.load.conn.End()
	if err != nil {
		return err
	}
	return r.readUntil(end)
}

// throughWindow reads the stream to the binlog's present end, and applies it to w.
func (r *reader) throughWindow(w *window) error {
	r.load.window = w
	defer func() { r.load.window = nil }()
	return r.catchUp()
}

func (r *reader) awaitVisible() error {
	if r.load.visible != nil && *r.load.visible == r.lastCommit {
		return nil
	}
	if err := r.flush(); err != nil {
		return err
	}
	gtids := r.place.gtids
	if !r.variables.HasGTID() {
		gtids = nil
	}
	err := r.load.conn.AwaitVisible(r.ctx, r.dialect.MariaDB, r.place.position, gtids)
	if err == nil {
		r.load.visible = new(r.lastCommit)
	}
	return err
}

// describe reads the live definition and the last key. The window after them
// shows whether they hold for the stream.
func (r *reader) describe() error {
	name := r.place.snapshots.current.Table
	if !r.follows(name) {
		r.place.change(func(f *facts) { f.snapshots.current = nil })
		return nil
	}
	if err := r.catchUp(); err != nil || r.place.snapshots.current == nil {
		return err
	}
	if err := r.awaitVisible(); err != nil {
		return err
	}
	table, err := snapshot.Describe(r.load.conn, r.dialect, name)
	var last snapshot.Cursor
	if table != nil && err == nil && table.InChunks() {
		last, err = table.LastKey(r.load.conn)
	}
	var w window
	if err == nil {
		err = r.throughWindow(&w)
	}
	switch {
	case err != nil || w.spoiled:
	case table == nil:
		r.log.Infof("%v is no table now, so it has no snapshot", name)
		r.place.change(func(f *facts) { f.snapshots.current = nil })
	default:
		r.begin(table, last)
	}
	return err
}

func (r *reader) begin(table *snapshot.Table, last snapshot.Cursor) {
	r.load.table, r.load.limit = table, cmp.Or(r.load.limit, firstChunkRows)
	r.editProgress(func(p *tableProgress) {
		if p.Signature == table.Signature && p.Rows > 0 && table.InChunks() {
			r.log.Infof("Snapshot of %v goes on after %d rows", p.Table, p.Rows)
			return
		}
		if p.Rows > 0 {
			r.log.Warnf("Snapshot of %v starts again: its columns have changed, or it has no key to resume by", p.Table)
		}
		*p = tableProgress{Table: p.Table, Signature: table.Signature, Last: last, Walked: last == nil, Estimate: table.Estimate, Incomplete: p.Incomplete}
	})
}

func (r *reader) snapshotOrigin() change.Origin {
	return change.Origin{TimeMS: time.Now().UnixMilli(), Position: change.NewPosition(r.place.position.File, r.place.position.Offset)}
}

func (r *reader) connectLoader() (err error) {
	if r.load.conn, err = r.dial(); err != nil {
		return err
	}
	if r.load.table != nil { // whose chunk was abandoned
		return r.load.table.Prepare(r.load.conn)
	}
	return r.load.conn.CheckColumnGrants(r.follows)
}

func (r *reader) finishTable() {
	r.place.change(func(f *facts) { f.snapshots.finished, f.snapshots.current = f.snapshots.current, nil })
}

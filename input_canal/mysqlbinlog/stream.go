package mysqlbinlog

import (
	"errors"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// observer is the snapshotter, as the stream sees it.
type observer interface {
	// watches reports whether observeRow must see the changes to a table.
	watches(name schema.Name) bool
	observeRow(table schema.Name, c rows.Change)
	// observeStatement sees DDL and truncates, with those of their targets that are followed.
	observeStatement(statement *schema.Statement, followed []schema.Name)
	// progress is what a checkpoint must hold if it is past all that was observed.
	progress() *snapshotQueue
}

// stream reads one session's groups, and hands each to the parts that it concerns.
// One goroutine owns it and them.
type stream struct {
	session  *session
	health   *health
	groups   *binlog.Assembler
	history  *schemaHistory
	xa       xaTransactions
	encoder  *encoder
	observer observer

	// point is after the last group read.
	point *resumePoint
	event binlog.Event
	// isLive is set once groups has given one.
	isLive bool
}

var _ changeStream = (*stream)(nil)

func openStream(session *session, from *resumePoint, out *sender, observer observer, health *health) (*stream, error) {
	// The server is asked at once for what follows the look-ahead, as it purges no file that it is sending.
	events, err := session.open(session.ahead.requestAfter(from))
	if err != nil {
		return nil, err
	}
	history := newSchemaHistory(session, from.shared.catalog)
	return &stream{
		session: session, health: health, point: from, observer: observer, history: history,
		groups:  binlog.NewAssembler(events, session.conf.spillPath, session.wantsRows),
		xa:      xaTransactions{session: session, server: from.shared.server, groups: binlog.NewPreparedGroups(session.conf.spillPath)},
		encoder: &encoder{out: out, planner: history},
	}, nil
}

// finish sends all that came before cause, which may be nil, and frees the stream.
func (s *stream) finish(cause error) error {
	earlier := s.encoder.stop(cause)
	s.groups.Close()
	s.xa.groups.Close()
	if cause == nil || isEndOfFiles(cause) || failure.ClassOf(earlier) == failure.Stop {
		return earlier
	}
	return s.session.explain(s.point, cause)
}

// start reads the first group, and calls accepted once that shows the position to be good.
func (s *stream) start(accepted func() error) error {
	g, err := s.next()
	if err != nil {
		return err
	}
	if err := accepted(); err != nil {
		return err
	}
	return s.take(g)
}

func (s *stream) readGroup() error {
	g, err := s.next()
	if err != nil {
		return err
	}
	return s.take(g)
}

// next returns the groups that the look-ahead has kept, and then the server's.
func (s *stream) next() (*binlog.Group, error) {
	if s.isLive {
		return s.receive()
	}
	if kept := s.session.ahead.groups; kept.Len() > 0 {
		if err := s.session.ctx.Err(); err != nil {
			return nil, err
		}
		return kept.Next()
	}
	s.session.ahead.discard()
	s.isLive = true
	g, err := s.receive()
	if err != nil {
		return nil, err
	}
	return g, s.session.checkSameFile(s.point, g.Format)
}

// receive flushes before each wait for the server, so that no change waits for more to come.
func (s *stream) receive() (*binlog.Group, error) {
	g, err := s.groups.Next()
	for err != nil && errors.Is(err, binlog.ErrWouldWait) {
		if err := s.encoder.flush(); err != nil {
			return nil, err
		}
		s.health.waitingSince.Store(time.Now().UnixNano())
		g, err = s.groups.Next()
		s.health.waitingSince.Store(0)
	}
	return g, err
}

func (s *stream) Position() binlog.Position { return s.point.position }

func (s *stream) ReadTo(end binlog.Position) error {
	for s.point.position.Compare(end) < 0 {
		if err := s.readGroup(); err != nil {
			_ = s.encoder.stop(err) // so that a caller cannot go on, past a group that is half sent
			return err
		}
	}
	return s.encoder.flush()
}

func (s *stream) GTIDs() *binlog.GTIDSet {
	if s.point.gtids == nil {
		return nil
	}
	return s.point.gtids.Clone()
}

func (s *stream) insert(batch change.Batch, rejected error) error {
	return s.encoder.addEncoded(batch, rejected, s.stepInPlace())
}

// gatherState brings the point up to date with the schema history and the snapshots.
func (s *stream) gatherState() *sharedState {
	catalog, snapshots := s.history.catalog, s.observer.progress()
	if catalog != s.point.shared.catalog || snapshots != s.point.shared.snapshots {
		s.point.change(func(next *sharedState) { next.catalog, next.snapshots = catalog, snapshots })
	}
	return s.point.shared
}

// stepInPlace has the watermark take up the present state. It is only for between groups.
func (s *stream) stepInPlace() step {
	return step{kind: moved, shared: s.gatherState(), position: s.point.position}
}

func (s *stream) take(g *binlog.Group) (err error) {
	switch g.Kind {
	case binlog.Progress:
		err = s.health.recheck(s.session, g)
	case binlog.Committed:
		err = s.emit(g, g)
	default:
		err = s.xa.take(g, s.point.prepared, s.emit)
	}
	if err != nil {
		return err
	}
	s.gatherState()
	past := s.session.stepPast(s.point, g)
	past.xa = xaChangeOf(g, s.point)
	s.point.apply(&past)
	if err := s.encoder.addStep(past); err != nil {
		return err
	}
	if s.history.endGroup() {
		return s.relearn()
	}
	if s.session.conf.server == nil {
		return s.session.ctx.Err() // files never wait, where it would show
	}
	return nil
}

func (s *stream) relearn() error {
	if err := s.encoder.flush(); err != nil { // the server may take long
		return err
	}
	if err := s.history.relearn(s.point.position); err != nil {
		return err
	}
	return s.encoder.addStep(s.stepInPlace())
}

// emit sends the changes in content, which commit made real. The two differ only for XA.
func (s *stream) emit(content, commit *binlog.Group) error {
	var delivered partial // by an earlier run
	if s.point.partial.Group == commit.Start {
		delivered = s.point.partial
	}
	return content.Each(&s.event, func() error {
		if s.event.Type == replication.TABLE_MAP_EVENT {
			s.history.noteTableMap(s.event.Body)
			return nil
		}
		origin := change.Origin{
			TimeMS: int64(s.event.Time) * 1000, Position: change.NewPosition(content.Start.File, s.event.Offset),
			Transaction: commit.TransactionID(), ServerID: s.event.ServerID, Thread: content.Thread, GTID: commit.GTID,
		}
		switch {
		case s.event.IsQuery():
			return s.emitStatement(content, commit, origin, s.event.Ordinal < delivered.Ordinal)
		case s.event.Ordinal < delivered.Ordinal:
			return nil
		case s.event.Ordinal == delivered.Ordinal:
			return s.emitRows(commit.Start, origin, delivered.Messages)
		}
		return s.emitRows(commit.Start, origin, 0)
	})
}

func (s *stream) emitRows(group binlog.Position, origin change.Origin, delivered int) error {
	t := s.history.tableOf(s.event.Body)
	images, err := s.event.Rows()
	if err != nil || t == nil {
		return explainRows(origin, errors.Join(rows.ErrDamaged, err))
	}
	if t.plan == nil && s.history.mayAskServer(t.name) { // which may take long
		err = s.encoder.flush()
	}
	if t.plan == nil && err == nil {
		err = s.history.plan(t, group, nil)
	}
	if err != nil {
		return err
	}
	event := rowsEvent{table: t, plan: t.plan, rows: images, origin: origin}
	if s.observer.watches(t.name) {
		event.observer = s.observer
	}
	began := step{kind: rowsBegan, shared: s.gatherState(), position: group, ordinal: s.event.Ordinal, messages: int32(delivered)}
	return s.encoder.addRows(&event, began)
}

func (s *stream) emitStatement(g, commit *binlog.Group, origin change.Origin, isDelivered bool) error {
	statement, sql, err := s.session.parse(g, &s.event)
	if err != nil {
		return err
	}
	followed := slices.DeleteFunc(slices.Clone(statement.Targets), func(name schema.Name) bool { return !s.session.conf.follows(name) })
	if (statement.Kind == schema.DML || statement.FillsFromSelect) && (len(followed) > 0 || statement.TargetsUnknown) {
		return failure.Stopf("the change at %v was logged as a statement, so its rows are not known: `%s`", g.Start, excerpt(sql)).
			WithFix("set binlog_format=ROW for every session, go past it with `connect checkpoint set CONFIG %v`, "+
				"and reload its table with `connect snapshot CONFIG TABLE`", commit.End)
	}
	outcome := s.history.apply(statement, sql)
	if statement.Kind != schema.DDL && statement.Kind != schema.Truncate {
		return nil
	}
	s.observer.observeStatement(statement, followed)
	for number, name := range followed {
		// A DROP ... IF EXISTS that did nothing must not stop a sink.
		didNothing := statement.RemovesRows && statement.Kind == schema.DDL && outcome.Before.Lacks(name) && outcome.After.Lacks(name)
		if !isDelivered && !didNothing {
			s.encoder.addStatement(origin, statement.Op(), name, sql, outcome.EffectOn(name), number)
		}
	}
	return nil
}

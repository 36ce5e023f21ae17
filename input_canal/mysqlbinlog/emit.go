package mysqlbinlog

import (
	"errors"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// keptRows is the largest rows event whose buffers are kept for the next.
const keptRows = 4 << 20

// emit sends the changes in content, which commit made real. The two differ only for XA.
func (r *reader) emit(content, commit *binlog.Group) error {
	if r.done = r.place.partial; r.done.Group != commit.Start {
		r.done = partial{}
	}
	return content.Each(&r.event, func() error {
		origin := change.Origin{
			TimeMS: int64(r.event.Time) * 1000, Position: change.NewPosition(content.Start.File, r.event.Offset),
			ServerID: r.event.ServerID, Thread: content.Thread, GTID: commit.GTID,
		}
		switch {
		case r.event.Type == replication.TABLE_MAP_EVENT:
			r.plans.noteTableMap(r.event.Body)
			return nil
		case r.event.IsQuery():
			return r.emitStatement(content, commit, origin)
		case r.event.Ordinal < r.done.Ordinal:
			return nil
		}
		return r.emitRows(commit.Start, origin)
	})
}

func (r *reader) emitRows(group binlog.Position, origin change.Origin) (err error) {
	e := rowsEvent{table: r.plans.byID[binlog.TableID(r.event.Body)], origin: origin, group: group}
	if e.rows, err = r.event.Rows(); err != nil || e.table == nil {
		return e.explain(errors.Join(rows.ErrDamaged, err))
	}
	if e.table.plan == nil || e.table.catalog != r.place.catalog {
		if err := r.plan(e.table, group, nil); err != nil {
			return err
		}
	}
	skip := 0
	if r.event.Ordinal == r.done.Ordinal {
		skip = r.done.Messages
	}
	r.step(step{kind: rowsBegan, facts: r.place.facts, position: group, ordinal: r.event.Ordinal, messages: int32(skip)})
	if skip == 0 && len(e.rows.Images) <= chunkText && !r.place.snapshots.isActive() {
		return r.addToDraft(e)
	}
	if err := r.settleDrafts(); err != nil {
		return err
	}
	return r.addRows(&e, skip)
}

func (e *rowsEvent) explain(err error) error {
	if errors.Is(err, rows.ErrDamaged) {
		file, offset := e.origin.Position.Parts()
		return binlog.Damaged(binlog.Position{File: file, Offset: offset}, "a rows event cannot be read: %v", err)
	}
	return err
}

// addRows decodes an event into the outbox, but for its first skip messages.
func (r *reader) addRows(e *rowsEvent, skip int) error {
	err := r.decoder.Start(e.table.plan, e.rows)
	r.out.skip = skip
	r.out.batch.SetOrigin(e.origin)
	isLoading := r.place.snapshots.isLoading(e.table.name, r.dialect)
	for number := 0; err == nil && r.decoder.More(); number++ {
		var c rows.Change
		if c, err = r.nextRow(e.table, e.group); err == nil && !c.History {
			if isLoading {
				r.observe(c)
			}
			err = r.addRow(c, number)
		}
	}
	if len(e.rows.Images) > keptRows {
		r.decoder = rows.Decoder{}
	}
	return e.explain(err)
}

func (r *reader) nextRow(t *table, group binlog.Position) (rows.Change, error) {
	c, err := r.decoder.Next()
	if err == nil || !errors.Is(err, rows.ErrUnsureLabel) {
		return c, err
	}
	// The server can name a label once a row has it.
	if err := r.plan(t, group, err); err != nil {
		return c, err
	}
	r.decoder.Replan(t.plan)
	if c, err = r.decoder.Next(); errors.Is(err, rows.ErrUnsureLabel) {
		err = r.unknownTable(t.name, group, err)
	}
	return c, err
}

func (r *reader) addRow(c rows.Change, number int) error {
	if c.Rejected != nil {
		return r.out.addRejected(c, number)
	}
	r.out.batch.AddRow(c.Op, c.Before, c.After, number)
	r.out.dropDelivered()
	return r.out.flushIfFull()
}

func (r *reader) emitStatement(g, commit *binlog.Group, origin change.Origin) error {
	if err := r.settleDrafts(); err != nil {
		return err
	}
	statement, sql, err := r.parse(g, &r.event)
	if err != nil {
		return err
	}
	var followed []schema.Name
	for _, name := range statement.Targets {
		if r.follows(name) {
			followed = append(followed, name)
		}
	}
	if statement.Kind == schema.DML || statement.FillsFromSelect {
		if len(followed) > 0 || statement.TargetsUnknown {
			return failure.Stopf("the change at %v was logged as a statement, so its rows are not known: `%s`", g.Start, excerpt(sql)).
				WithFix("set binlog_format=ROW for every session, go past it with `connect checkpoint set CONFIG %v`, "+
					"and reload its table with `connect snapshot CONFIG TABLE`", commit.End)
		}
	}
	before := r.place.catalog
	catalog, lost := before.Apply(statement)
	r.place.setCatalog(catalog)
	for _, name := range lost {
		r.plans.lostBy[name], r.plans.justLost = excerpt(sql), append(r.plans.justLost, name)
	}
	if statement.Kind != schema.DDL && statement.Kind != schema.Truncate {
		return nil
	}
	r.observeStatement(statement, followed)
	if r.event.Ordinal < r.done.Ordinal {
		return nil
	}
	r.out.batch.SetOrigin(origin)
	for number, name := range followed {
		if statement.RemovesRows && statement.Kind == schema.DDL && before.Lacks(name) && catalog.Lacks(name) {
			continue // a DROP ... IF EXISTS that did nothing must not stop a sink
		}
		effect := statement.EffectOn(name)
		effect.Shape = catalog.Table(name).Shape()
		r.out.batch.AddStatement(statement.Op(), name, sql, effect, number)
	}
	return nil
}

package sqlwriter

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/rowsink"
)

// statement is one event of a DDL or TRUNCATE statement.
type statement struct {
	// id is the same for all events of the statement, and on each delivery.
	id, sql, position string
	name              change.Name
	effect            *change.Effect
	// target is empty if the setting `table` needs a row.
	target change.Name
	msg    *service.Message
	// isUnordered is set if rows from before it may yet come, or later ones have come already.
	isUnordered bool
}

func (r *batchReader) readStatement() error {
	e := &r.event
	if r.ddl == ddlIgnore {
		r.skips.Incr(1, "ddl")
		return nil
	}
	s := &statement{sql: e.SQL, position: e.Position(), name: cloneName(sourceOf(e)), effect: schema.EffectOf(e), msg: r.item.Message()}
	if e.Op == change.Truncate && s.effect.Action != change.Empties {
		s.effect = &change.Effect{Action: change.Empties, RemovesRows: true}
	}
	where := s.position[:max(strings.LastIndexByte(s.position, ':'), 0)]
	if e.HasOwnShape() {
		where = cmp.Or(e.Origin.GTID.String(), where) // which holds on another server too
	}
	s.id, s.isUnordered = checkpoint.Digest(where, fmt.Sprint(e.TimeMS), e.SQL), message.IsOneOfPartitions(s.msg)
	if !r.schemaName.IsByRow() && !r.tableName.IsByRow() && s.name.Table != "" {
		s.target, _ = r.targetOf(&r.Evaluator, r.item, e, "") // without one, the records tell
	}
	r.entries = append(r.entries, entry{number: r.number, route: &route{routeID: routeID{source: s.name}}, op: opStatement, item: r.item, more: &more{statement: s}})
	return nil
}

// targetOfName is empty if the setting `table` needs a row. like, which may be nil, gives the other metadata.
func (w *writer) targetOfName(name change.Name, like *service.Message) change.Name {
	if w.schemaName.IsByRow() || w.tableName.IsByRow() {
		return change.Name{}
	}
	body, _ := json.Marshal(name) // it has the names that an event has
	msg := cmp.Or(like, service.NewMessage(nil)).Copy()
	msg.SetBytes(body)
	msg.MetaSetMut(change.MetaDatabase, name.Database)
	msg.MetaSetMut(change.MetaTable, name.Table)
	e := &change.Event{Op: change.DDL, Database: name.Database, Schema: name.Schema, Table: name.Table}
	target, err := w.targetOf(&rowsink.Evaluator{}, message.ItemOf(msg), e, "")
	if err != nil {
		return change.Name{}
	}
	return target
}

// carry does to the target what the commit's statement did to the source.
func (c *commit) carry(ctx context.Context) error {
	var events []*statement
	for _, e := range c.entries {
		events = append(events, e.more.statement)
	}
	first := events[0]
	err := c.carryEvents(ctx, events)
	if failure.ClassOf(err) == failure.Reject || err != nil && c.faultOf(err) == faultValue {
		err = &failure.Error{Class: failure.Stop, Err: err} // a statement cannot be left out
	}
	if err != nil {
		return fmt.Errorf("carrying %.200q, at %s: %w", strings.Join(strings.Fields(first.sql), " "), first.position, err)
	}
	return nil
}

func (c *commit) carryEvents(ctx context.Context, events []*statement) error {
	if events[0].effect.Action == change.Renames {
		return c.carryRenames(ctx, events)
	}
	for _, s := range events {
		parts, err := c.partsOf(s)
		if err != nil {
			return err
		}
		for _, part := range parts {
			if err := c.carryOne(ctx, part); err != nil {
				return err
			}
		}
	}
	return nil
}

// partsOf has an event for each table, where s names only a database.
func (c *commit) partsOf(s *statement) (parts []*statement, err error) {
	if s.name.Table != "" {
		return []*statement{s}, nil
	}
	followed := c.sourcesIn(s.name.Database)
	names := s.effect.Tables
	if s.effect.DropsDatabase {
		names = followed
	}
	for _, name := range names {
		part := *s
		part.name, part.target = name, c.targetOfName(name, s.msg)
		parts = append(parts, &part)
	}
	// DTS gives the rows of a shard another name than its statements.
	isUnknown := len(names) == 0 || slices.ContainsFunc(names, func(name change.Name) bool { return !slices.Contains(followed, name) && !c.shadows.Has(name.Table) })
	if s.effect.RemovesRows && !s.effect.DropsDatabase && isUnknown && len(followed) > 0 {
		return parts, c.cannotCarry(s, "it is not known which table's rows it removes")
	}
	return parts, nil
}

func (c *commit) sourcesIn(database string) (names []change.Name) {
	for _, r := range c.records {
		for _, s := range r.Sources {
			if s.Database == database && s.is(source{s.Name, c.pipeline}) && !slices.Contains(names, s.Name) {
				names = append(names, s.Name)
			}
		}
	}
	return names
}

// cannotCarry is nil if the user accepts a copy that may differ.
func (c *commit) cannotCarry(s *statement, format string, args ...any) error {
	if stop := c.inexact(format+", so the copy could differ from its source", args...); stop != nil {
		return stop.WithFix("restart once with %s: %s on the output; then empty the copy, and load it again with `connect snapshot CONFIG %v`", fieldDDL, ddlForce, s.name)
	}
	return nil
}

// copiesOf returns the tables that hold the rows of an event's table, or would.
func (c *commit) copiesOf(ctx context.Context, s *statement) (copies []*table, err error) {
	from := source{s.name, c.pipeline}
	var names []change.Name
	if s.target.Table != "" {
		name, err := c.resolve(s.target)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	if c.schemaName.IsByRow() || c.tableName.IsByRow() || s.target.Table == "" || !c.seesAll() {
		for _, name := range slices.SortedFunc(maps.Keys(c.records), func(a, b change.Name) int { return strings.Compare(a.String(), b.String()) }) {
			if c.records[name].has(from) && !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if c.isOnSource && name == s.name {
			return nil, errSameTable(name)
		}
		c.forget(name)
		t, err := c.describe(ctx, name)
		if err == nil && t != nil {
			copies, err = append(copies, t), c.reloadRecord(ctx, name)
		}
		if err != nil {
			return nil, err
		}
	}
	return copies, nil
}

func (c *commit) carryOne(ctx context.Context, s *statement) error {
	copies, err := c.copiesOf(ctx, s)
	if err != nil {
		return err
	}
	if c.shadows.Has(s.name.Table) && (len(copies) == 0 || s.effect.Action != change.Drops || c.records[copies[0].name].hasOthers(source{s.name, c.pipeline})) {
		return c.noteShadow(ctx, s)
	}
	action := s.effect.Action
	for _, t := range copies {
		var plan func(context.Context, *statement, *table) (*journal, error)
		switch action {
		case change.Empties:
			err = c.truncate(ctx, s, t)
		case change.Drops, change.Replaces:
			plan = c.planDrop
		case change.Alters:
			plan = c.planAlter
		}
		if plan != nil {
			err = c.once(ctx, c.journalID(s, t.name), func() (*journal, error) { return plan(ctx, s, t) })
		}
		if err != nil {
			return err
		}
	}
	if action == change.Drops && len(copies) == 0 {
		return c.forgetSource(ctx, s)
	}
	if action == change.Creates || action == change.Replaces && !s.effect.DropsDatabase {
		return c.create(ctx, s)
	}
	return nil
}

func (c *commit) journalID(s *statement, target change.Name) string {
	return checkpoint.Digest(c.pipeline, s.id, s.name.String(), target.String())
}

// forgetSource removes the record of a copy that is gone, as after a crash right behind its DROP.
func (c *commit) forgetSource(ctx context.Context, s *statement) error {
	name, err := c.resolve(s.target)
	if s.target.Table == "" || err != nil || !c.records[name].has(source{s.name, c.pipeline}) {
		return nil //nolint:nilerr // a table with no usable name has no copy
	}
	return c.runJournal(ctx, "", &journal{Records: []*record{{Target: name}}})
}

// create leaves a table whose shape or whose rows are in doubt to its first row.
func (c *commit) create(ctx context.Context, s *statement) error {
	if s.effect.AddsRows {
		if err := c.cannotCarry(s, "it brings rows with no change for each"); err != nil {
			return err
		}
	}
	if s.effect.Shape == nil || s.target.Table == "" || !c.seesAll() {
		return nil
	}
	name, err := c.resolve(s.target)
	if err != nil {
		return err
	}
	// With IF NOT EXISTS, or when it comes again, the statement may not describe the table that is there.
	t, err := c.describe(ctx, name)
	if known := c.records[name]; err != nil || t != nil && (known == nil || !known.IsLeftOver) {
		return err
	}
	id := routeID{source: s.name, target: s.target, sourceShape: s.effect.Shape}
	return c.fit(ctx, &route{routeID: id, shape: s.effect.Shape, isTyped: true, isLoad: true, resolved: name}, t)
}

// holdsOthers fails if a statement would take the rows of other tables with it. isCopy is unset if none are its own.
func (c *commit) holdsOthers(s *statement, t *table) (isCopy, isShared bool, err error) {
	known, from := c.records[t.name], source{s.name, c.pipeline}
	isShared = known.hasOthers(from)
	// A table that was made for other rows may be reached by a statement that no filter left out.
	isCopy = known.has(from) || !isShared
	switch {
	case isCopy && isShared:
		err = c.cannotCarry(s, "%v holds the rows of other tables too, and nothing tells them apart", t.name)
	case isCopy && s.isUnordered:
		err = c.cannotCarry(s, "its topic has several partitions, where rows from before and after it come in any order")
	}
	return isCopy, isShared, err
}

// truncate needs no note. A repeat comes before any later row, or with all of them.
func (c *commit) truncate(ctx context.Context, s *statement, t *table) error {
	isCopy, isShared, err := c.holdsOthers(s, t)
	if !isCopy || isShared || err != nil {
		return err
	}
	if err := c.exec(ctx, "DELETE"+c.waitingIn(t.name)); err != nil {
		return err
	}
	return c.runJournal(ctx, "", &journal{Steps: c.server.truncateSQL(t)})
}

func (c *commit) planDrop(_ context.Context, s *statement, t *table) (*journal, error) {
	from := source{s.name, c.pipeline}
	known, choice := c.records[t.name], c.onDrop
	if known.hasOthers(from) && !known.has(from) {
		return nil, nil
	}
	if c.shadows.Has(s.name.Table) {
		choice = dropDrop
	}
	next := c.recordFor(t.name, from)
	switch choice {
	case dropStop:
		return nil, failure.Stopf("the source has dropped %v, and %v still holds its rows", s.name, t.name).
			WithFix("set %s on the output to %s (drop the copy too) or %s (leave it), and restart", fieldOnDrop, dropDrop, dropKeep)
	case dropKeep:
		next.IsLeftOver = !known.hasOthers(from)
		return &journal{Records: []*record{next}}, nil
	}
	if _, isShared, err := c.holdsOthers(s, t); isShared || err != nil {
		return nil, err
	}
	return &journal{Steps: []string{"DROP TABLE IF EXISTS " + t.quoted}, Tables: []change.Name{t.name}, Records: []*record{{Target: t.name}}}, nil
}

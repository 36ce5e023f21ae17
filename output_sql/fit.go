package sqlwriter

import (
	"context"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// fit makes a table ready for a route's rows, where no statement has. It creates the table,
// or changes it in ways that leave its values as they are. t is nil if there is none.
func (c *commit) fit(ctx context.Context, r *route, t *table) error {
	from := source{r.source, c.pipeline}
	if known := c.records[r.resolved]; t != nil && known.has(from) && !known.IsLeftOver && reflect.DeepEqual(known.Shape, storeShape(r.shape)) {
		return nil
	}
	if t != nil || c.records[r.resolved] != nil {
		if err := c.reloadRecord(ctx, r.resolved); err != nil {
			return err
		}
	}
	known := c.records[r.resolved]
	// Under another pipeline's id, the same name may be a shard on another server, or this very table.
	r.isNewSource = !known.has(source{Name: r.source})
	if t == nil {
		return c.createFor(ctx, r, known)
	}
	if known.has(from) && known.IsLeftOver {
		if err := c.inexact("its copy %v still has the rows of a table of that name that was dropped", t.name); err != nil {
			return err.WithFix("drop or rename %v in the target, and restart", t.name)
		}
	}
	next := c.recordFor(t.name, from)
	plan := &reshaping{session: c.session, alteration: alteration{table: t}, old: next.shape()}
	if err := plan.adopt(ctx, r, next); err != nil {
		return err
	}
	next.Shape, next.IsLeftOver = storeShape(plan.next), false
	if r.isTyped && r.form != rowPartial {
		next.IsEdited = r.form == rowEdited
	}
	steps, err := plan.steps(ctx)
	if err != nil || len(steps) == 0 && reflect.DeepEqual(known, next) {
		return err
	}
	return c.runJournal(ctx, "", &journal{Steps: steps, Tables: []change.Name{t.name}, Records: []*record{next}})
}

func (r *reshaping) steps(ctx context.Context) ([]string, error) {
	if err := r.plan(); err != nil || r.isEmpty() {
		return nil, err
	}
	return r.server.alterSQL(ctx, &r.alteration)
}

func (c *commit) createFor(ctx context.Context, r *route, known *record) error {
	from := source{r.source, c.pipeline}
	if known.has(from) && !known.IsLeftOver && !r.isLoad {
		if err := c.inexact("%v is gone from the target, with the rows that it had of %v", r.resolved, r.source); err != nil {
			return err.WithFix("restore it, or restart once with %s: %s and load it with `connect snapshot CONFIG %v`", fieldDDL, ddlForce, r.source)
		}
	}
	if !r.isTyped || slices.ContainsFunc(r.shape.Columns, func(c change.Column) bool { return c.Name == "" }) {
		return misfitOf(r)("%v does not exist, and the changes of %v do not tell the types of its columns", r.resolved, r.source).
			WithFix("create it, or load it once from mysql_binlog with start_from: snapshot")
	}
	j, err := c.creation(ctx, r.resolved, from, r.shape, r.form == rowEdited)
	if err != nil {
		return err
	}
	r.hasCreated = true
	return c.runJournal(ctx, "", j)
}

// creation is the journal that creates a table.
func (c *commit) creation(ctx context.Context, name change.Name, from source, shape *change.Shape, isEdited bool) (*journal, error) {
	keys := keysOf(shape)
	var columns []columnPlan
	for _, column := range shape.Columns {
		if err := c.checkColumnName(name, column.Name); err != nil {
			return nil, err
		}
		columns = append(columns, columnPlan{Column: column, inKey: isInKeys(keys, column.Name)})
	}
	steps, err := c.schemaSteps(ctx, name.Database)
	created := &record{Format: recordFormat, Target: name, Sources: []source{from}, Shape: storeShape(shape), IsEdited: isEdited}
	return &journal{Steps: append(steps, c.server.createSQL(name, columns, keys)...), Tables: []change.Name{name}, Records: []*record{created}}, err
}

// schemaSteps asks the server only if no table is known to be in the schema.
func (s *session) schemaSteps(ctx context.Context, name string) ([]string, error) {
	if s.schemas[name] {
		return nil, nil
	}
	return s.server.schemaSQL(ctx, name)
}

// adopt finds the next shape and the edits for a route's rows. Only a table of Sluice's own gains or widens a column.
func (r *reshaping) adopt(ctx context.Context, rows *route, known *record) error {
	isShared := len(known.Sources) > 1
	r.next = edited(r.old, nil)
	for _, c := range rows.shape.Columns {
		if err := r.adoptColumn(ctx, c, rows, known); err != nil {
			return err
		}
	}
	for i := range r.next.Columns {
		if c := &r.next.Columns[i]; rows.isTyped && rows.form != rowPartial && indexIn(rows.shape, c.Name) < 0 && !isShared {
			c.NotNull = c.NotNull && keyOf(r.next).has(c.Name) && len(rows.shape.Key) == 0
		}
	}
	rowKey, keys, knowsUniques := keyOf(r.next), keysOf(r.next), r.next.Uniques != nil
	mayLackKey := rows.form != rowVerbatim && len(rows.shape.Key) == 0
	switch {
	case r.old != nil && (isShared || mayLackKey):
	case rows.shape.Uniques != nil || !keyOf(rows.shape).isOn(rowKey):
		rowKey, keys, knowsUniques = keyOf(rows.shape), keysOf(rows.shape), rows.shape.Uniques != nil
	}
	r.next = shapeWith(r.next.Columns, rowKey, keys, knowsUniques)
	for _, i := range r.next.Key {
		r.next.Columns[i].NotNull = true
	}
	return nil
}

func (r *reshaping) adoptColumn(ctx context.Context, c change.Column, rows *route, known *record) error {
	column, isKnown := columnOf(r.table, known, c.Name)
	if c.Name == "" || isKnown && (column == nil || r.table.column(c.Name) == nil) || !isKnown && (!r.table.isOwn || !rows.isTyped) {
		return nil
	}
	if !isKnown {
		hasRows, err := r.hasAny(ctx, r.table, "TRUE")
		// Otherwise the source's rows have values in it that the copy has never seen.
		if !hasRows || rows.form == rowEdited || len(known.Sources) > 1 || r.ddl == ddlForce {
			c.NotNull = false
			r.next.Columns, r.edits = append(r.next.Columns, c), append(r.edits, change.ColumnEdit{New: c.Name, Column: &c})
		}
		return err
	}
	was := columnIn(r.next, c.Name)
	if was != nil && was.Charset == c.Charset {
		c.Collation = was.Collation // which only a statement changes, since not every shape tells it
	}
	switch {
	case was == nil && !rows.isTyped:
		r.next.Columns = append(r.next.Columns, change.Column{Name: c.Name})
	case was == nil:
		r.next.Columns = append(r.next.Columns, c)
	case !rows.isTyped:
	case was.Kind == change.KindUnknown, !c.IsVague && !was.IsVague && widens(*was, c):
		*was = withNull(c, was.NotNull && c.NotNull || was.Kind == change.KindUnknown && c.NotNull)
	case was.IsVague && r.table.isOwn && r.server.classOf(r.server.typeOf(c, false)) != column.class:
		// A source may learn a column's type only from its first value.
		hasValues, err := r.hasAny(ctx, r.table, column.quoted+" IS NOT NULL")
		if !hasValues {
			*was, r.empty = withNull(c, was.NotNull), append(r.empty, c.Name)
		}
		return err
	default:
		was.NotNull = was.NotNull && c.NotNull
	}
	return nil
}

func withNull(c change.Column, notNull bool) change.Column {
	c.NotNull = notNull
	return c
}

// inexact is the stop for what could leave a copy different from its source, or nil if that is accepted.
func (c *commit) inexact(format string, args ...any) *failure.Error {
	stop := failure.Stopf(format, args...)
	if c.ddl != ddlExact {
		c.log.Warnf("Going on as %s is %s, although %v", fieldDDL, c.ddl, stop)
		return nil
	}
	return stop
}

package sqlwriter

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// planAlter returns nil if the statement means nothing to the table.
func (c *commit) planAlter(ctx context.Context, s *statement, t *table) (*journal, error) {
	from, effect := source{s.name, c.pipeline}, s.effect
	known, next := c.records[t.name], c.recordFor(t.name, from)
	r := &reshaping{session: c.session, alteration: alteration{table: t}, old: next.shape()}
	isEdited, isShared := c.mapping != nil || next.IsEdited, next.hasOthers(from)
	if !isEdited && !isShared && effect.Before != nil && (r.old == nil || !t.isOwn) {
		r.old = effect.Before
	}
	var why string
	r.edits, why = c.mapping.editsOf(effect.Columns, t)
	if isEdited {
		r.edits = c.forEditedRows(r.edits, r.old)
	}
	if isShared {
		r.edits = forSharedTable(r.edits, r.old)
	}
	doubt, err := r.doubt(ctx, s, isShared)
	if err != nil {
		return nil, err
	}
	if why := cmp.Or(doubt, why); why != "" {
		if err := c.cannotCarryIfRows(ctx, s, t, why); err != nil {
			return nil, err
		}
	}
	r.next = effect.Shape
	if r.next == nil || isEdited || isShared || !effect.KnowsColumns {
		r.next = edited(r.old, r.edits)
	}
	r.next = r.withOpenColumns()
	steps, err := r.steps(ctx)
	if err != nil || known == nil && len(steps) == 0 {
		return nil, err
	}
	if isShared && !known.has(from) {
		next.Sources = known.Sources // it has sent no row yet
	}
	next.Shape = storeShape(r.next)
	next.noteFormerNames(r.edits)
	return &journal{Steps: steps, Tables: []change.Name{t.name}, Records: []*record{next}}, nil
}

// cannotCarryIfRows lets any change of an empty table pass.
func (c *commit) cannotCarryIfRows(ctx context.Context, s *statement, t *table, why string) error {
	hasRows, err := c.hasAny(ctx, t, "TRUE")
	if err != nil || !hasRows && !s.effect.AddsRows {
		return err
	}
	return c.cannotCarry(s, "%s", why)
}

// withOpenColumns lets a column be NULL if the rows that are there get no value in it.
func (r *reshaping) withOpenColumns() *change.Shape {
	shape := *r.next
	shape.Columns = slices.Clone(shape.Columns)
	for _, edit := range r.edits {
		if c := columnIn(&shape, edit.New); c != nil && edit.Old == "" && edit.Fill == "" && r.hasRows {
			c.NotNull = false
		}
	}
	return &shape
}

// doubt says why the edits might leave other values than the source has, or else is empty.
func (r *reshaping) doubt(ctx context.Context, s *statement, isShared bool) (why string, err error) {
	effect := s.effect
	switch {
	case effect.RemovesRows || effect.AddsRows:
		why = "it removes or brings rows with no change for each"
	case !effect.KnowsColumns && (effect.ChangesRows || effect.Action == change.Renames):
		why = "it is not known what it does to the columns"
	}
	if len(r.edits) > 0 {
		r.hasRows, err = r.hasAny(ctx, r.table, "TRUE")
	}
	for i := 0; i < len(r.edits) && err == nil; i++ {
		var ofEdit string
		ofEdit, err = r.doubtOf(ctx, &r.edits[i], effect)
		if edit := r.edits[i]; (isShared || s.isUnordered) && edit.New != "" && !strings.EqualFold(newName(r.edits, edit.New), edit.New) {
			ofEdit = "the name " + edit.New + " passes to another column, while rows with its old meaning may still come"
		}
		why = cmp.Or(why, ofEdit)
	}
	return why, err
}

func (r *reshaping) doubtOf(ctx context.Context, edit *change.ColumnEdit, effect *change.Effect) (why string, err error) {
	if edit.Old == "" {
		if !r.hasRows && edit.Fill != "" {
			if _, err := r.fillLiteral(columnPlan{Column: *edit.Column}, edit.Fill); err != nil {
				edit.Fill = "" // no row would get it
			}
		}
		if c := r.table.column(edit.New); edit.Fill != "" || c != nil && c.isGenerated {
			return "", nil
		}
		return "the value that existing rows get in the column " + edit.New + " is not known", nil
	}
	column := r.table.column(edit.Old)
	if column == nil || edit.Column == nil || column.isGenerated {
		return "", nil
	}
	if edit.IsComputed {
		return "the source works out the values of the column " + edit.New + " anew", nil
	}
	if edit.Column.NotNull && !column.notNull && !effect.IsStrict {
		if hasNulls, err := r.hasAny(ctx, r.table, column.quoted+" IS NULL"); hasNulls && !r.wasRequired(edit.Old) || err != nil {
			return "the source has put other values in place of the NULLs in the column " + edit.New, err
		}
	}
	// The source's own old type counts, since the table's may be wider.
	was := cmp.Or(columnIn(effect.Before, edit.Old), columnIn(r.old, edit.Old), &change.Column{})
	if edit.Column.IsVague && isText(was.Kind) && isText(edit.Column.Kind) || converts(*was, *edit.Column, effect.IsStrict, r.isPostgres) {
		return "", nil
	}
	hasValues, err := r.hasAny(ctx, r.table, column.quoted+" IS NOT NULL")
	if !hasValues {
		r.empty = append(r.empty, edit.Old)
		return "", err
	}
	return "the target may convert the column " + edit.New + " from " + cmp.Or(was.MySQLType, column.sqlType) + " to " + edit.Column.MySQLType + " otherwise than the source did", nil
}

func (r *reshaping) wasRequired(name string) bool {
	was := columnIn(r.old, name)
	return was != nil && was.NotNull
}

// forEditedRows gives each column the type that it would get from a row.
func (c *commit) forEditedRows(edits []change.ColumnEdit, old *change.Shape) []change.ColumnEdit {
	edits = slices.Clone(edits)
	for i, edit := range edits {
		if edit.Column == nil {
			continue
		}
		column := *edit.Column
		if isKey := old != nil && keyOf(old).has(edit.Old); !isKey {
			column.NotNull = false
			if c.mapping == nil {
				column = loosened(column)
			}
		}
		edits[i].Column = &column
	}
	return edits
}

// forSharedTable leaves out what would make a column too narrow for the shards that have yet to follow.
func forSharedTable(edits []change.ColumnEdit, old *change.Shape) []change.ColumnEdit {
	edits = slices.Clone(edits)
	for i, edit := range edits {
		was := cmp.Or(columnIn(old, edit.Old), columnIn(old, edit.New))
		if edit.Column == nil || was == nil {
			continue
		}
		column := *edit.Column
		if widens(column, *was) {
			column = *was
		}
		edits[i].Column = new(withNull(column, was.NotNull && edit.Column.NotNull))
	}
	return edits
}

func (r *record) noteFormerNames(edits []change.ColumnEdit) {
	for former, now := range r.Formerly {
		if now != "" {
			r.Formerly[former] = newName(edits, now)
		}
	}
	for _, edit := range edits {
		if edit.Old == "" || strings.EqualFold(edit.Old, edit.New) {
			continue
		}
		if r.Formerly == nil {
			r.Formerly = map[string]string{}
		}
		r.Formerly[strings.ToLower(edit.Old)] = edit.New
	}
}

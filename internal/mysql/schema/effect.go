package schema

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// EffectOn is the effect for the event of one table or database, as far as the text
// alone tells it. It has no Before, and a Shape only for CREATE TABLE.
func (s *Statement) EffectOn(name Name) *change.Effect {
	effect := s.narrowedTo(name)
	if !s.isUnderstood() {
		return effect
	}
	effect.KnowsColumns = !slices.ContainsFunc(s.Renames, func(step rename) bool {
		return bringsShadow(step) && (name.Table == "" || strings.EqualFold(step.To.Table, name.Table))
	})
	switch {
	case s.alters != nil && effect.KnowsColumns:
		effect.Columns, effect.KnowsColumns = s.statedEdits()
	case s.creates != nil && name.Table == "":
		effect.Shape = s.statedShape(s.Targets[0])
	case s.creates != nil:
		effect.Shape = s.statedShape(name)
	}
	return effect
}

func (s *Statement) isUnderstood() bool {
	return s.Kind != Other && s.Err == nil && !s.TargetsUnknown && !s.hasSequel && s.query.Foreign.isMySQL()
}

// narrowedTo has all but the shapes and columns.
func (s *Statement) narrowedTo(name Name) *change.Effect {
	effect := s.Effect
	if !s.TargetsUnknown {
		effect.Steps = s.Renames
	}
	if s.Action == change.Renames && s.TargetsUnknown {
		effect.RemovesRows = true // any table may have lost its name
	}
	if name.Table == "" {
		effect.Tables = slices.DeleteFunc(slices.Clone(s.Targets), func(target Name) bool { return target.Table == "" || s.TargetsUnknown })
		return &effect
	}
	// Only the table's own name is compared, and in any case, since the statement may
	// spell a name otherwise than its event does. A step too many does no harm.
	effect.Renames = slices.DeleteFunc(slices.Clone(s.Renames), func(step rename) bool {
		return !strings.EqualFold(step.From.Table, name.Table) && !strings.EqualFold(step.To.Table, name.Table)
	})
	switch name {
	case s.splitOff:
		effect.Action = change.Creates
	case s.absorbed:
		effect.Action = change.Drops
	}
	return &effect
}

// statedShape is nil if the definition does not hold together.
func (s *Statement) statedShape(name Name) *change.Shape {
	definition := *s.creates
	definition.needsNoCharset = true
	r := definition.apply(emptyTable(name), entry{}, s.dialect)
	if r == nil {
		return nil
	}
	r.table.HasOnlyKey = true
	return r.table.Shape()
}

// statedEdits are the clauses of an ALTER TABLE on a table whose definition is unknown.
func (s *Statement) statedEdits() (edits []change.ColumnEdit, isComplete bool) {
	r := &rebuild{tableChange: *s.alters, dialect: s.dialect, table: &Table{}}
	r.needsNoCharset = true
	r.setOptions(entry{})
	for _, edit := range r.columnEdits {
		edits = append(edits, change.ColumnEdit{Old: edit.old, New: edit.new})
	}
	for n := range r.columns {
		spec := &r.columns[n]
		// MariaDB lets a clause change a column that an earlier one has added.
		r.giveUpIf(spec.replaces != "" && slices.ContainsFunc(r.columns[:n], func(other columnSpec) bool {
			return other.replaces == "" && strings.EqualFold(other.Name, spec.replaces) && strings.EqualFold(other.Name, spec.Name)
		}), "a column is declared twice")
		column := spec.Column
		r.resolve(&column, spec, spec.size)
		column.NotNull = column.NotNull || r.forbidsNull(column.Name)
		edit := change.ColumnEdit{
			Old: spec.replaces, New: spec.Name, Column: new(column.Neutral()),
			IsComputed: spec.isGenerated, IsFirst: spec.first, After: spec.after,
		}
		if edit.Old == "" {
			edit.Fill = s.filler(r, &column, spec).fill()
		}
		edits = append(edits, edit)
	}
	// CONVERT TO changes columns that it does not name.
	if r.misfit != "" || s.alters.convertTo != "" {
		return nil, false
	}
	return edits, true
}

// forbidsNull reports whether the change puts a column in the primary key or in a period.
func (change *tableChange) forbidsNull(column string) bool {
	return containsName(change.notNull, column) || slices.ContainsFunc(change.indexes, func(x indexSpec) bool {
		return x.primary() && slices.ContainsFunc(x.Parts, func(p Part) bool { return strings.EqualFold(p.Column, column) })
	})
}

// hasConditions reports whether a clause on a column has IF EXISTS or IF NOT EXISTS.
func (change *tableChange) hasConditions() bool {
	return slices.ContainsFunc(change.columns, func(c columnSpec) bool { return c.conditional }) ||
		slices.ContainsFunc(change.columnEdits, func(edit nameEdit) bool { return edit.ifExists })
}

func containsName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

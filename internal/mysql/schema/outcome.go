package schema

import (
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/change"
)

// Outcome is what a statement made of a catalog.
type Outcome struct {
	Before, After *Catalog
	// Lost are the tables that may exist, but whose definitions are now unknown.
	Lost []Name

	edit *edit
	// columns is worked out once, since that may take a question to the server.
	columns []change.ColumnEdit
}

// EffectOn is the effect for the event of one of the statement's targets.
func (o *Outcome) EffectOn(name Name) *change.Effect {
	s := o.edit.statement
	effect := s.narrowedTo(name)
	effect.Before, effect.Shape = o.Before.Table(name).Shape(), o.After.Table(name).Shape()
	if !s.isUnderstood() {
		return effect
	}
	effect.Steps = o.edit.steps
	switch former := o.formerName(name); {
	case bringsShadow(rename{From: former, To: name}):
		if shadow := o.Before.Table(former); shadow != nil && shadow.Shadow != nil {
			effect.Columns, effect.KnowsColumns = shadow.Shadow.edits(former, o.Before.Table(name), o.After.Table(name))
			effect.IsStrict = !shadow.Shadow.IsLax
		}
	case s.alters != nil:
		effect.Columns, effect.KnowsColumns = o.alteredColumns()
	default:
		effect.KnowsColumns = true
	}
	return effect
}

// formerName is what the table that has a name was called before the statement. If
// no table has it, it is the name itself.
func (o *Outcome) formerName(name Name) Name {
	if o.After.Lacks(name) {
		return name
	}
	for _, step := range slices.Backward(o.edit.steps) {
		if step.To == name {
			name = step.From
		}
	}
	return name
}

func (o *Outcome) alteredColumns() (_ []change.ColumnEdit, isComplete bool) {
	s, r := o.edit.statement, o.edit.rebuilt
	switch name := s.Targets[0]; {
	case r != nil:
		if o.columns == nil {
			o.columns, _ = columnEdits(r.old, r.table, r.descents(s, false))
		}
		return o.columns, true
	case o.Before.Lacks(name):
		return nil, len(o.Lost) == 0 // only with IF EXISTS
	case o.Before.Table(name) != nil:
		return nil, len(o.Lost) == 0 // only if nothing is redefined
	case s.alters.hasConditions():
		return nil, false
	}
	return s.statedEdits()
}

// Descent tells where a column's values come from.
type Descent struct {
	// Old is the name that the column had, or empty if it was added.
	Old        string `json:"old,omitempty"`
	Fill       string `json:"fill,omitempty"`
	IsComputed bool   `json:"computed,omitempty"`
	// IsPlaced is set if the column was given a position.
	IsPlaced bool `json:"placed,omitempty"`
}

// descents has one for each declared column of the new table. isCopied says that
// its rows are inserted afterwards, over some time.
func (r *rebuild) descents(s *Statement, isCopied bool) (descents []Descent) {
	for _, column := range r.table.declaredColumns() {
		item := r.arranged[r.isNamed(column.Name)]
		descent := Descent{Old: item.oldName}
		if spec := item.spec; spec != nil {
			descent.IsComputed, descent.IsPlaced = spec.isGenerated, spec.first || spec.after != ""
			if item.oldName == "" || isCopied {
				f := s.filler(r, &column, spec)
				f.isCopied = isCopied
				descent.Fill = f.fill()
			}
		}
		descents = append(descents, descent)
	}
	return descents
}

// columnEdits lists the drops, and then the other edits in the order of the new
// table. Each position names the column that is right before it there.
func columnEdits(before, after *Table, descents []Descent) (edits []change.ColumnEdit, fits bool) {
	columns := after.declaredColumns()
	for _, old := range before.declaredColumns() {
		if !slices.ContainsFunc(descents, func(d Descent) bool { return d.Old == old.Name }) {
			edits = append(edits, change.ColumnEdit{Old: old.Name})
		}
	}
	for i, d := range descents {
		edit := change.ColumnEdit{Old: d.Old, New: columns[i].Name, Column: new(columns[i].Neutral()), IsComputed: d.IsComputed}
		edit.IsFirst = d.IsPlaced && i == 0
		if d.IsPlaced && i > 0 {
			edit.After = columns[i-1].Name
		}
		switch was := before.position(d.Old); {
		case d.Old == "":
			edit.Fill = d.Fill
		case was < 0:
			return nil, false
		case !d.IsComputed && !d.IsPlaced && before.Columns[was].isDefinedAs(columns[i]):
			edit.Column = nil
		}
		if edit.Column != nil || edit.Old != edit.New {
			edits = append(edits, edit)
		}
	}
	return edits, true
}

// isDefinedAs reports whether a shape shows no difference but the name.
func (c *Column) isDefinedAs(other Column) bool {
	other.Name = c.Name
	return reflect.DeepEqual(c.Neutral(), other.Neutral())
}

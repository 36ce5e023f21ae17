package schema

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// Shadow is the past of a table that gh-ost or pt-online-schema-change creates like
// another, alters, fills with the other's rows, and then puts in its place.
type Shadow struct {
	// Base are the columns that it was created with.
	Base []Column `json:"base"`
	// Descents lead from those to its declared columns.
	Descents []Descent `json:"descents"`
	// IsLax is set if a statement that changed its columns was not strict.
	IsLax bool `json:"lax,omitempty"`
}

var isShadow = regexp.MustCompile(`^_.+_(gho|new)$`).MatchString

func bringsShadow(step rename) bool { return isShadow(step.From.Table) && !isShadow(step.To.Table) }

// newShadow is nil for an ordinary table.
func newShadow(name Name, t *Table) *Shadow {
	if t == nil || !isShadow(name.Table) {
		return nil
	}
	shadow := &Shadow{Base: t.declaredColumns()}
	for _, c := range shadow.Base {
		shadow.Descents = append(shadow.Descents, Descent{Old: c.Name})
	}
	return shadow
}

func (t *Table) withShadow(shadow *Shadow) *Table {
	if t == nil || t.Shadow == shadow {
		return t
	}
	next := *t
	next.Shadow = shadow
	return &next
}

// after adds one statement to the past.
func (shadow *Shadow) after(r *rebuild, s *Statement) *Shadow {
	next := &Shadow{Base: shadow.Base, Descents: r.descents(s, true)}
	next.IsLax = shadow.IsLax || s.ChangesRows && !s.IsStrict
	for i, now := range next.Descents {
		at := r.old.position(now.Old)
		if at < 0 {
			continue
		}
		d := shadow.Descents[at]
		was, is := &r.old.Columns[at], &r.table.Columns[i]
		isDeclared := r.arranged[r.isNamed(is.Name)].spec != nil
		// Rows may have been copied both before and after a change to the default.
		if isDeclared && now.Fill != d.Fill || !isDeclared && (was.NotNull != is.NotNull || KindOf(was.Type) != KindOf(is.Type)) ||
			containsName(r.newDefaults, was.Name) || containsName(r.newDefaults, is.Name) {
			d.Fill = ""
		}
		d.IsComputed, d.IsPlaced = d.IsComputed || now.IsComputed, d.IsPlaced || now.IsPlaced
		next.Descents[i] = d
	}
	return next
}

// edits tells how after, the shadow that was called name, differs from the table that it replaces.
func (shadow *Shadow) edits(name Name, before, after *Table) (_ []change.ColumnEdit, isComplete bool) {
	isSame := func(a, b Column) bool {
		if a.Collation == "" || b.Collation == "" { // an unknown one is no difference
			a.Collation = b.Collation
		}
		return a.Name == b.Name && a.isDefinedAs(b)
	}
	if before == nil || after == nil || !slices.EqualFunc(shadow.Base, before.declaredColumns(), isSame) {
		return nil, false
	}
	before = &Table{Columns: shadow.Base} // so that only what was done to the shadow counts as an edit
	descents := slices.Clone(shadow.Descents)
	for i, d := range descents {
		// pt-online-schema-change copies by name, so a column that was dropped and added
		// again keeps its values. gh-ost looks for the DROP, and leaves that column out.
		at := before.position(after.Columns[i].Name)
		if d.Old != "" || at < 0 || strings.HasSuffix(name.Table, "_gho") {
			continue
		}
		if old := before.Columns[at].Name; !slices.ContainsFunc(descents, func(other Descent) bool { return other.Old == old }) {
			descents[i] = Descent{Old: old, IsComputed: d.IsComputed, IsPlaced: true}
		}
	}
	return columnEdits(before, after, descents)
}

package sqlwriter

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
)

// definer writes DDL. Each list of statements that it returns is steps for a journal.
type definer interface {
	// typeOf is the type that holds a source's column, and classOf the class of a type.
	typeOf(c change.Column, inKey bool) string
	classOf(sqlType string) class
	checkName(name string) error
	// schemaSQL is empty if the schema exists. Even IF NOT EXISTS would need the right to create it.
	schemaSQL(ctx context.Context, name string) ([]string, error)
	createSQL(name change.Name, columns []columnPlan, keys []key) []string
	alterSQL(ctx context.Context, a *alteration) ([]string, error)
	// renameSQL takes renames that can run one after another. isSwap is set if the same names exist afterwards.
	renameSQL(renames []change.Rename, isSwap bool) []string
	truncateSQL(t *table) []string
}

// alteration is what one ALTER TABLE does to a table of the target.
type alteration struct {
	table       *table
	dropped     []*column
	columns     []columnPlan
	droppedKeys []unique
	addedKeys   []key
}

// columnPlan is a column to add or to change.
type columnPlan struct {
	change.Column
	inKey bool
	// old is nil for one that is added. fill is then its default, as a literal, or empty.
	old  *column
	fill string
	// isEmpty is set if it has only NULLs, so that any type will do.
	isRetyped, isEmpty bool
	isFirst            bool
	after              string
	// extras is what MySQL's old definition has beside the type.
	extras string
}

func (a *alteration) isEmpty() bool {
	return len(a.dropped)+len(a.columns)+len(a.droppedKeys)+len(a.addedKeys) == 0
}

// asideName is empty unless a column must first leave its name to another that is renamed.
func (a *alteration) asideName(c columnPlan) string {
	isTaker := func(other columnPlan) bool {
		return other.old != nil && other.old != c.old && strings.EqualFold(other.Name, c.old.name)
	}
	if c.old == nil || !slices.ContainsFunc(a.columns, isTaker) {
		return ""
	}
	return "_sluice_aside_" + strings.ToLower(recordID(change.Name{Table: c.old.name}))
}

func asideName() string { return "_sluice_aside_" + strings.ToLower(rand.Text()[:12]) }

// reshaping works out how a table follows its source from one shape to the next.
type reshaping struct {
	*session
	alteration
	// old is nil if it is not known. edits lead from it to next, in which all columns are.
	old, next *change.Shape
	edits     []change.ColumnEdit
	// empty are the columns with only NULLs whose type changes in a way that no value would survive.
	empty   []string
	hasRows bool
}

func (r *reshaping) editTo(name string) *change.ColumnEdit {
	if i := slices.IndexFunc(r.edits, func(e change.ColumnEdit) bool { return strings.EqualFold(e.New, name) }); i >= 0 {
		return &r.edits[i]
	}
	return nil
}

// newName is empty for a column that is dropped.
func newName(edits []change.ColumnEdit, name string) string {
	if i := slices.IndexFunc(edits, func(e change.ColumnEdit) bool { return strings.EqualFold(e.Old, name) }); i >= 0 {
		return edits[i].New
	}
	return name
}

// renamed has no columns if one of them is dropped.
func (k key) renamed(edits []change.ColumnEdit) key {
	k.columns = slices.Clone(k.columns)
	for i, name := range k.columns {
		k.columns[i] = newName(edits, name)
	}
	if slices.Contains(k.columns, "") {
		k.columns = nil
	}
	return k
}

func (r *reshaping) plan() error {
	for _, edit := range r.edits {
		if c := r.table.column(edit.Old); c != nil && edit.New == "" {
			r.dropped = append(r.dropped, c)
		}
	}
	keys := r.planKeys()
	moves := slices.ContainsFunc(r.edits, func(e change.ColumnEdit) bool { return e.IsFirst || e.After != "" })
	previous := ""
	for _, c := range r.next.Columns {
		plan, isThere, err := r.planColumn(c, isInKeys(keys, c.Name))
		if err != nil {
			return err
		}
		if edit := r.editTo(c.Name); isThere && moves && edit != nil && !r.isPostgres && (plan.old == nil || edit.IsFirst || edit.After != "") {
			plan.isFirst, plan.after = previous == "", previous
		}
		if isThere && (plan.old == nil || plan.isRetyped || plan.Name != plan.old.name || plan.NotNull != plan.old.notNull && r.changesNull(plan) || plan.isFirst || plan.after != "") {
			r.columns = append(r.columns, plan)
		}
		if isThere {
			previous = plan.Name
		}
	}
	return nil
}

func (r *reshaping) changesNull(plan columnPlan) bool {
	return !r.isPostgres || !plan.NotNull || isRequired(plan)
}

// planColumn reports whether the table will have the column.
func (r *reshaping) planColumn(c change.Column, inKey bool) (plan columnPlan, isThere bool, err error) {
	plan = columnPlan{Column: c, inKey: inKey}
	edit, oldName := r.editTo(c.Name), c.Name
	if edit != nil && edit.Old != "" {
		oldName = edit.Old
	}
	plan.old = r.table.column(oldName)
	if edit != nil && edit.Old == "" && (plan.old == nil || !strings.EqualFold(newName(r.edits, c.Name), c.Name)) {
		plan.old = nil
		plan.fill, err = r.fillLiteral(plan, edit.Fill)
		return plan, true, cmp.Or(err, r.checkColumnName(r.table.name, c.Name))
	}
	if plan.old == nil || plan.old.isGenerated && oldName == c.Name {
		return plan, false, nil
	}
	if oldName == c.Name {
		plan.Name = plan.old.name // as the table spells it
	}
	was, isRedefined := columnIn(r.old, oldName), edit != nil && edit.Column != nil
	wasInKey := slices.ContainsFunc(r.table.uniques, func(u unique) bool { return slices.Contains(u.columns, plan.old) })
	switch {
	case c.Kind == change.KindUnknown:
	case r.table.isOwn && was != nil && was.Kind != change.KindUnknown:
		plan.isRetyped = r.server.typeOf(*was, wasInKey) != r.server.typeOf(c, inKey || wasInKey)
	case isRedefined && was != nil && was.Kind != change.KindUnknown: // a type of another class was the user's choice
		from := r.server.typeOf(*was, false)
		plan.isRetyped = from != r.server.typeOf(c, false) && r.server.classOf(from) == plan.old.class
	default:
		plan.isRetyped = isRedefined
	}
	plan.inKey, plan.isEmpty = inKey || wasInKey, hasName(r.empty, oldName)
	if !r.table.isOwn || c.Kind == change.KindUnknown {
		plan.NotNull = plan.old.notNull && (c.NotNull || !isRedefined)
	}
	if !r.table.isOwn && plan.old.collation != "" && (was == nil || was.Collation == c.Collation && was.Charset == c.Charset) {
		plan.Charset, _, _ = strings.Cut(plan.old.collation, "_") // the user's choice
		plan.Collation = plan.old.collation
	}
	return plan, true, r.checkColumnName(r.table.name, plan.Name)
}

func (s *session) checkColumnName(table change.Name, name string) error {
	if err := s.server.checkName(name); err != nil {
		return failure.Stopf("%v cannot have the column %s: %w", table, name, err).WithFix("give it another name in %s", fieldRow)
	}
	return nil
}

// fillLiteral is empty for NULL.
func (s *session) fillLiteral(plan columnPlan, fill string) (string, error) {
	if fill == "" {
		return "", nil
	}
	sqlType := s.server.typeOf(plan.Column, plan.inKey)
	c := &column{name: plan.Name, sqlType: sqlType, class: s.server.classOf(sqlType), notNull: plan.NotNull && (!s.isPostgres || isRequired(plan))}
	text, err := s.appendLiteral(nil, new(newField(c, plan.Column, true)), fill)
	if string(text) == "NULL" {
		return "", err
	}
	return string(text), err
}

// planKeys drops the keys that followed one of the source's which is gone, and adds the
// source's new ones. A table that the user made gains only a primary key that it has lost.
// It returns those that the table will have.
func (r *reshaping) planKeys() (kept []key) {
	var former []key
	if r.old != nil {
		former = keysOf(r.old)
	}
	wanted := slices.DeleteFunc(keysOf(r.next), func(k key) bool {
		return slices.ContainsFunc(k.columns, func(name string) bool { return r.table.column(name) == nil && r.editTo(name) == nil })
	})
	matches := func(a, b key) bool {
		isSame := slices.EqualFunc(a.columns, b.columns, strings.EqualFold) && a.isPrimary == b.isPrimary && (r.isPostgres || slices.Equal(a.prefixes, b.prefixes))
		return isSame || !r.table.isOwn && a.isOn(b)
	}
	lostPrimary := false
	for _, u := range r.table.uniques {
		now := u.key().renamed(r.edits)
		i := slices.IndexFunc(wanted, func(k key) bool { return matches(k, now) })
		switch {
		case u.columns == nil:
		case i >= 0:
			kept, wanted = append(kept, now), slices.Delete(wanted, i, i+1)
		case now.columns == nil, slices.ContainsFunc(former, u.key().isOn), r.table.isOwn && u.isPrimary && len(r.next.Key) > 0:
			r.droppedKeys, lostPrimary = append(r.droppedKeys, u), lostPrimary || u.isPrimary
		default:
			kept = append(kept, now)
		}
	}
	for _, k := range wanted {
		if r.table.isOwn || lostPrimary && k.isOn(keyOf(r.next)) {
			r.addedKeys = append(r.addedKeys, k)
		}
	}
	return append(kept, r.addedKeys...)
}

// shapeWith leaves out the keys that lack a column. With knowsUniques unset, only the first counts.
func shapeWith(columns []change.Column, rowKey key, keys []key, knowsUniques bool) *change.Shape {
	shape := &change.Shape{Columns: columns}
	isWhole := func(k key) bool {
		return len(k.columns) > 0 && !slices.ContainsFunc(k.columns, func(name string) bool { return indexIn(shape, name) < 0 })
	}
	for i := 0; isWhole(rowKey) && i < len(rowKey.columns); i++ {
		shape.Key = append(shape.Key, indexIn(shape, rowKey.columns[i]))
	}
	if !knowsUniques {
		return shape
	}
	shape.Uniques = []change.Unique{}
	for _, k := range keys {
		if u := (change.Unique{IsPrimary: k.isPrimary}); isWhole(k) {
			for i, name := range k.columns {
				u.Parts = append(u.Parts, change.KeyPart{Column: indexIn(shape, name), Prefix: k.prefixes[i]})
			}
			shape.Uniques = append(shape.Uniques, u)
		}
	}
	return shape
}

// edited is what edits make of a shape, for a source that does not tell. old may be nil.
func edited(old *change.Shape, edits []change.ColumnEdit) *change.Shape {
	if old == nil {
		old = &change.Shape{}
	}
	var columns []change.Column
	for _, c := range old.Columns {
		c.Name = newName(edits, c.Name)
		if c.Name != "" {
			columns = append(columns, c)
		}
	}
	find := func(name string) int { return indexIn(&change.Shape{Columns: columns}, name) }
	for _, edit := range edits {
		if edit.New == "" {
			continue
		}
		c, at := change.Column{}, find(edit.New)
		if at >= 0 {
			c, columns = columns[at], slices.Delete(columns, at, at+1)
		} else {
			at = len(columns)
		}
		if edit.Column != nil {
			wasKey := keyOf(old).has(edit.Old)
			c = *edit.Column
			c.NotNull = c.NotNull || wasKey
		}
		if edit.IsFirst || find(edit.After) >= 0 {
			at = find(edit.After) + 1
		}
		c.Name = edit.New
		columns = slices.Insert(columns, at, c)
	}
	keys := keysOf(old)
	for i := range keys {
		keys[i] = keys[i].renamed(edits)
	}
	return shapeWith(columns, keyOf(old).renamed(edits), keys, old.Uniques != nil)
}

package sqlwriter

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// binding is how the rows of one route are written to their table.
type binding struct {
	table *table
	// members are those of a row that the table takes.
	members []member
	// key is nil if rows are found by all their values. keyMembers has one for each of its columns.
	key        []*column
	keyMembers []member
	// isKeyUnique is set if an index sees to that, and usesSourceKey if a change's `key` has the same columns.
	isKeyUnique, usesSourceKey bool
	// uniques are the table's other unique keys, as far as a row has their columns.
	uniques []uniqueMembers
	// assigned are the columns that a row replaces in one that is there.
	assigned []*column
	// sharesKeys is set if two rows of the source might have one key here.
	sharesKeys bool
	isPartial  bool
	// emptyEnums has the JSON of each ENUM with an empty value. It is set only where all
	// columns have the source's own types, so that no other value can need a check.
	emptyEnums []string

	// list has the names of the members' columns, in brackets. upsert follows the rows
	// of an update, and insertNew those of rows that are new in the source.
	list, upsert, insertNew string
	// deleteWhere comes before a condition on the key.
	deleteWhere string
}

// member is a field with its name and likely place in a row.
type member struct {
	field
	name  string
	place int
	// comparesAlike is set if the source and the target take the same values for equal.
	comparesAlike bool
}

type uniqueMembers struct {
	members []member
	// isOfSource is set if the source too lets no two rows share these values.
	isOfSource bool
}

// prepare binds the routes of entries, and creates or alters their tables.
func (c *commit) prepare(ctx context.Context, entries []entry) error {
	// A later route may alter a table that an earlier one is bound to.
	for isSettled := false; !isSettled; {
		isSettled = true
		seen := map[*route]bool{}
		for i := range entries {
			e := &entries[i]
			if i > 0 && e.route == entries[i-1].route || seen[e.route] {
				continue
			}
			seen[e.route] = true
			if err := c.bind(ctx, e.route); err != nil {
				return &halted{err, e}
			}
		}
		for r := range seen {
			isSettled = isSettled && (r.binding == nil || !r.binding.table.isOutdated) && (r.binding != nil || c.tables[r.resolved] == nil)
		}
	}
	return nil
}

func (c *commit) bind(ctx context.Context, r *route) (err error) {
	if c.bindAsBefore(r, c.pipeline) {
		return nil
	}
	r.binding = nil
	r.resolved, err = c.resolve(r.target)
	if err != nil {
		return err
	}
	if c.isOnSource && r.resolved == r.source {
		return errSameTable(r.source)
	}
	t, err := c.describe(ctx, r.resolved)
	// Each route has one turn, or two that disagree would alter a table for ever.
	if err == nil && r.form != rowRemoved && (!r.isFitted || t == nil) {
		if err := c.fit(ctx, r, t); err != nil {
			return err
		}
		r.isFitted = true
		t, err = c.describe(ctx, r.resolved)
	}
	switch {
	case err != nil || t == nil && r.form == rowRemoved:
		return err
	case t == nil:
		return failure.Retryf("%v was created, and is not to be seen", r.resolved)
	}
	r.binding, err = c.newBinding(r, t)
	if err == nil {
		c.remember(bindingID{r.routeID, c.pipeline}, r.binding)
	}
	return err
}

func (s *session) remember(id bindingID, b *binding) {
	if len(s.bindings) >= maxBindings {
		clear(s.bindings)
		clear(s.lastShapes)
	}
	s.bindings[id], s.lastShapes[id.withShape(nil)] = b, id.sourceShape
}

// bindAsBefore reports whether the session has a binding for a route.
func (s *session) bindAsBefore(r *route, pipeline string) bool {
	id := bindingID{r.routeID, pipeline}
	b := s.bindings[id]
	// A source makes its shapes anew after DDL on any table, even one that is not followed.
	if last := s.lastShapes[id.withShape(nil)]; b == nil && last != nil && reflect.DeepEqual(last, id.sourceShape) {
		b = s.bindings[id.withShape(last)]
		s.remember(id, b)
	}
	if b == nil || b.table.isOutdated {
		return false
	}
	if r.binding != b { // or else a worker may be reading it
		r.binding, r.resolved = b, b.table.name
	}
	return true
}

type bindingID struct {
	routeID
	pipeline string
}

func (id bindingID) withShape(shape *change.Shape) bindingID {
	id.sourceShape = shape
	return id
}

func errSameTable(name change.Name) error {
	return failure.Stopf("the target is the source's own server, so %v would be copied onto itself", name).
		WithFix("correct %s, or set %s to other names, such as copy.${! @table }", fieldDSN, fieldTable)
}

// columnOf finds where a member goes. It is nil for a column that DDL has dropped, and then isKnown is set too.
func columnOf(t *table, r *record, name string) (c *column, isKnown bool) {
	if c := t.column(name); c != nil || r == nil {
		return c, c != nil
	}
	now, isKnown := r.Formerly[strings.ToLower(name)]
	return t.column(now), isKnown
}

func (c *commit) newBinding(r *route, t *table) (*binding, error) {
	b, remembered := &binding{table: t, isPartial: r.form == rowPartial}, c.records[t.name]
	all, err := c.membersOf(r, t)
	if err != nil {
		return nil, err
	}
	for place, name := range r.columnNames() {
		if i := slices.IndexFunc(all, func(m member) bool { return m.name == name }); i >= 0 {
			all[i].place = place
			if !all[i].isGenerated {
				b.members = append(b.members, all[i])
			}
		}
	}
	sourceKey := b.chooseKey(r, all)
	b.sharesKeys = remembered.hasOthers(source{r.source, c.pipeline}) || b.key != nil && !keyOfColumns(b.key).covers(sourceKey)
	if err := c.checkBinding(r, b); err != nil {
		return nil, err
	}
	for _, u := range t.uniques {
		if members := pick(all, u.columns); members != nil && !u.key().isOn(keyOfColumns(b.key)) {
			isOfSource := slices.ContainsFunc(keysOf(r.shape), u.key().covers) && !b.sharesKeys
			b.uniques = append(b.uniques, uniqueMembers{members, isOfSource})
		}
	}
	// A column that other rows of the mapping have had is reset, as the row replaces all of its copy.
	for _, column := range t.columns {
		isGiven := slices.ContainsFunc(b.members, func(m member) bool { return m.column == column })
		isLeftOut := r.form == rowEdited && r.isTyped && !b.sharesKeys && columnIn(remembered.shape(), column.name) != nil && !column.isGenerated
		if (isGiven || isLeftOut) && !slices.Contains(b.key, column) {
			b.assigned = append(b.assigned, column)
		}
	}
	for _, m := range b.members {
		if m.kind == change.KindEnum && t.isOwn && r.form <= rowPartial && r.isTyped && !b.sharesKeys && !c.isPostgres {
			b.emptyEnums = append(b.emptyEnums, string(jsonwrite.AppendString(nil, m.name))+`:""`)
		}
	}
	c.writeClauses(b)
	return b, nil
}

// membersOf has a member for each column of the route's shape that the table has.
func (c *commit) membersOf(r *route, t *table) (members []member, err error) {
	remembered := c.records[t.name]
	known := remembered.shape()
	for _, own := range r.shape.Columns {
		column, isKnown := columnOf(t, remembered, own.Name)
		if !isKnown && r.form != rowRemoved && own.Name != "" {
			return nil, errNoColumn(r, t, own.Name)
		}
		if column == nil || slices.ContainsFunc(members, func(m member) bool { return m.column == column }) {
			continue
		}
		name, isCertain := own.Name, r.form == rowVerbatim || r.form == rowPartial && r.isTyped
		if told := columnIn(known, column.name); told != nil && !r.isTyped && !remembered.IsEdited {
			own = *told
		} else if !isCertain && own.IsVague && own.MySQLType == "" {
			own = change.Column{} // its kind is only that of one value
		}
		members = append(members, member{field: newField(column, own, isCertain), name: name, comparesAlike: own.Collation != "" && own.Collation == column.collation})
	}
	return members, nil
}

// misfitOf makes the failure of rows that do not fit their table. From a topic, the DDL for that may be on its way in another partition.
func misfitOf(r *route) func(format string, args ...any) *failure.Error {
	if r.isUnordered {
		return failure.Retryf
	}
	return failure.Stopf
}

func errNoColumn(r *route, t *table, name string) error {
	return misfitOf(r)("%v has no column %s, which the rows of %v have", t.name, name, r.source).
		WithFix("add it there, or leave it out with %s: root = this.without(%q); if the source gained it unseen, load the table again with `connect snapshot`", fieldRow, name)
}

func keyOfColumns(columns []*column) key { return unique{columns: columns}.key() }

// pick is nil unless there is a member for each column.
func pick(members []member, columns []*column) (picked []member) {
	for _, column := range columns {
		i := slices.IndexFunc(members, func(m member) bool { return m.column == column })
		if i < 0 {
			return nil
		}
		picked = append(picked, members[i])
	}
	return picked
}

// chooseKey takes the source's key if the table has an index for it. Otherwise it takes the
// table's own, if the rows have its columns. It returns the source's, in the table's names.
func (b *binding) chooseKey(r *route, all []member) (sourceKey key) {
	var own []*column
	for _, name := range keyOf(r.shape).columns {
		if i := slices.IndexFunc(all, func(m member) bool { return m.name == name }); i >= 0 {
			own = append(own, all[i].column)
		}
	}
	sourceKey = keyOfColumns(own)
	if len(own) < len(r.shape.Key) {
		own = nil
	}
	usable := slices.DeleteFunc(slices.Clone(b.table.uniques), func(u unique) bool {
		isOpen := slices.ContainsFunc(u.columns, func(c *column) bool { return !c.notNull }) && (own == nil || !u.key().isOn(sourceKey))
		return pick(all, u.columns) == nil || isOpen
	})
	b.key, b.isKeyUnique = own, len(usable) > 0
	if own == nil || !slices.ContainsFunc(usable, func(u unique) bool { return u.key().isOn(sourceKey) }) {
		if b.isKeyUnique && (own == nil || usable[0].isPrimary) {
			b.key = usable[0].columns
		} else {
			b.isKeyUnique = false
		}
	}
	b.keyMembers, b.usesSourceKey = pick(all, b.key), r.hasOwnKey && r.form <= rowPartial && own != nil && slices.Equal(b.key, own)
	return sourceKey
}

func (c *commit) checkBinding(r *route, b *binding) error {
	t := b.table
	if b.key == nil && !c.isExact {
		return failure.Stopf("%v has no key that the rows of %v have, and a change may come twice, which would leave its row twice", t.name, r.source).
			WithFix("give the table a key, or write it from mysql_binlog, canal_server or aliyun_dts, with one %s in the stream and no processor that merges messages", outputName)
	}
	if b.key == nil && b.isPartial {
		return errPartial(r.source)
	}
	if r.form == rowRemoved || b.isPartial {
		return nil
	}
	if len(b.members) == 0 {
		return failure.Stopf("%v has none of the columns of %v", t.name, r.source).WithFix("correct %s or %s", fieldTable, fieldRow)
	}
	for _, column := range t.columns {
		if !column.hasDefault && !slices.ContainsFunc(b.members, func(m member) bool { return m.column == column }) {
			return misfitOf(r)("the column %s of %v needs a value, and the rows of %v have none", column.name, t.name, r.source).
				WithFix("give it a default, or a value in %s", fieldRow)
		}
	}
	return nil
}

func (c *commit) writeClauses(b *binding) {
	b.list = " (" + joined(b.members, ",", func(m member) string { return m.quoted }) + ")"
	b.deleteWhere = c.server.deleteSQL(b)
	if !b.isKeyUnique {
		return
	}
	var guarded []*column
	hasOtherUniques := !c.isPostgres && len(b.table.uniques) > 1
	for _, column := range b.key {
		if hasOtherUniques || column.class == classText && (!b.table.isOwn || !c.isPostgres) {
			guarded = append(guarded, column)
		}
	}
	b.upsert = c.server.upsertSQL(b, guarded)
	b.insertNew = b.upsert
	// A new row may meet only itself, as when a snapshot follows its update.
	if b.sharesKeys && c.isExact {
		guarded = nil
		for _, m := range b.members {
			guarded = append(guarded, m.column)
		}
		b.insertNew = c.server.upsertSQL(b, guarded)
	}
}

// keysOf returns an entry's key before and after, as JSON objects. Either is empty if it has no such row.
func (s *session) keysOf(e *entry) (old, current string) {
	b := e.route.binding
	if b.usesSourceKey && e.key != "" {
		old, current = cmp.Or(e.oldKey, e.key), e.key
	} else {
		old, current = s.keyIn(b, e.before), s.keyIn(b, e.after)
		if e.route.hasOwnKey && e.op == opDelete && old == "" {
			old = s.keyIn(b, e.key)
		}
	}
	switch e.op {
	case opDelete:
		return old, ""
	case opUpdate:
		return cmp.Or(old, current), current
	}
	return "", current
}

// keyIn is empty if the row lacks a column of the key.
func (s *session) keyIn(b *binding, row string) string {
	if row == "" {
		return ""
	}
	members, text := s.members.members(0, row), make([]byte, 0, 32)
	for _, m := range b.keyMembers {
		value := valueIn(members, m.name, m.place)
		if value == "" {
			return ""
		}
		text = append(append(jsonwrite.AppendString(append(text, ','), m.name), ':'), value...)
	}
	if len(text) == 0 {
		return ""
	}
	text[0] = '{'
	return string(append(text, '}'))
}

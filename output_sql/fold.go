package sqlwriter

import (
	"errors"
	"hash/maphash"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

// folder turns entries into few statements. It keeps only the last change of each key,
// and writes a table's deletes before its other rows. Wherever that order could give
// another result than the source's, it first writes what it has.
type folder struct {
	*script
	// cascades is set if the target's foreign keys may act.
	cascades bool
	tables   map[*table]*tableFold
	order    []*tableFold
	// phase is what all entries since the last flush have in common.
	phase phase
	// mayCopy is unset after a conflict, which COPY cannot deal with.
	mayCopy bool
}

// phase is zero for entries that may be written in any order of tables.
type phase struct {
	table *table
	op    op
	// acts is set if foreign keys are to act on the children of these rows.
	acts bool
}

// tableFold is what waits to be written to one table.
type tableFold struct {
	table *table
	// places has the index in rows of each key or, where there is none, of each whole row.
	places map[string]int32
	rows   []foldedRow
	// released has a hash of each unique value that an update has given up.
	released map[uint64]bool
	// binding is that of the last entry. It is nil while the table is not in its folder's order.
	binding *binding
}

type foldedRow struct {
	key string
	// removal is set if the row that is there must go, and row if one must be there afterwards.
	removal, row *entry
	// isNew is set if the source had no such row before.
	isNew bool
	// count is for a table with no key: how many such rows it gains, or loses.
	count int32
}

// fold adds the statements for entries. With cascades, a foreign key acts where it would have in the source.
func (c *commit) fold(sc *script, entries []entry, cascades bool) {
	f := &folder{script: sc, cascades: cascades, tables: map[*table]*tableFold{}, mayCopy: !c.isCareful}
	for i := 0; i < len(entries) && sc.err == nil; i++ {
		if count := loadedRows(entries[i:]); count > 0 {
			f.load(entries[i : i+count])
			i += count - 1
		} else if e := &entries[i]; e.route.binding != nil {
			f.take(e)
		}
	}
	f.flushAll()
}

// loadedRows counts the first entries that need no folding, as they are rows of one snapshot.
func loadedRows(entries []entry) (count int) {
	b := entries[0].route.binding
	if b == nil || b.key != nil && !b.isKeyUnique {
		return 0
	}
	for count < len(entries) && entries[count].op == opSnapshot && entries[count].route.binding == b {
		count++
	}
	return count
}

func (f *folder) load(entries []entry) {
	rows := make([]*entry, len(entries))
	for i := range entries {
		rows[i] = &entries[i]
	}
	f.enter(f.phaseOf(rows[0], false))
	f.flush(f.foldOf(rows[0].route.binding))
	f.insert(rows, true)
}

func (f *folder) foldOf(b *binding) *tableFold {
	t := f.tables[b.table]
	if t == nil {
		t = &tableFold{}
		if len(f.tables) == 0 {
			t = &f.spareFold
		}
		t.table, f.tables[b.table] = b.table, t
	}
	if t.binding != b && t.binding != nil && !t.binding.hasKeysOf(b) {
		f.flush(t)
	}
	if t.binding == nil {
		f.order = append(f.order, t)
	}
	t.binding = b
	return t
}

// hasKeysOf reports whether the same key has the same text in both.
func (b *binding) hasKeysOf(other *binding) bool {
	name := func(m member) string { return m.name }
	return b.key != nil && joined(b.keyMembers, "\x00", name) == joined(other.keyMembers, "\x00", name) || b.key == nil && other.key == nil && b.list == other.list
}

var errNoKey = unfit{errors.New("it lacks a column of the target's key")}

func (f *folder) take(e *entry) {
	b := e.route.binding
	if e.op == opLoad {
		f.clear(e)
		return
	}
	if b.key == nil {
		f.enter(f.phaseOf(e, false))
		f.takeKeyless(f.foldOf(b), e)
		return
	}
	old, current := f.keysOf(e)
	if e.op == opDelete && old == "" || e.op != opDelete && current == "" {
		f.fail(errNoKey)
		return
	}
	moves := e.op == opUpdate && old != current
	givesUp, takes := f.uniqueValues(e)
	// A delete from a source that does not tell may be half of a change of key.
	isRemoval := e.op == opDelete && !e.leavesKey && e.route.isTyped
	f.enter(f.phaseOf(e, isRemoval || moves || len(givesUp) > 0))
	t := f.foldOf(b)
	if t.mustWait(e, current, takes, f.phase) {
		f.flush(t)
	}
	if moves || b.isPartial && e.op != opDelete || f.phase.acts && e.op == opUpdate {
		f.flush(t)
		f.update(e, old)
		if b.isPartial {
			return
		}
	}
	for _, value := range givesUp {
		if t.released == nil {
			t.released = map[uint64]bool{}
		}
		t.released[value] = true
	}
	t.takeKeyed(e, old, current)
}

// phaseOf takes whether the entry does something that a foreign key could act on.
func (f *folder) phaseOf(e *entry, affectsChildren bool) phase {
	t := e.route.binding.table
	acts := t.cascades && f.cascades && affectsChildren
	if acts || t.isLinked && !f.mayRelax {
		return phase{t, e.op, acts}
	}
	return phase{}
}

func (f *folder) enter(next phase) {
	if next != f.phase {
		f.flushAll()
		f.phase = next
	}
}

func (t *tableFold) mustWait(e *entry, key string, takes []uint64, in phase) bool {
	for _, value := range takes {
		if t.released[value] {
			return true
		}
	}
	// Folding must not hide that two sources have one key, nor reorder what a foreign key checks.
	if e.route.binding.sharesKeys && e.op != opUpdate || in.table != nil {
		_, isThere := t.places[key]
		return isThere
	}
	return false
}

func (t *tableFold) place(key string, isNew bool) *foldedRow {
	i, isThere := t.places[key]
	if !isThere {
		if t.places == nil {
			t.places = map[string]int32{}
		}
		i = int32(len(t.rows))
		t.places[key], t.rows = i, append(t.rows, foldedRow{key: key, isNew: isNew})
	}
	return &t.rows[i]
}

func (t *tableFold) takeKeyed(e *entry, old, current string) {
	if e.op == opDelete {
		row := t.place(old, false)
		row.removal, row.row, row.isNew = e, nil, true
		return
	}
	row := t.place(current, e.op != opUpdate)
	row.row = e
	if !e.route.binding.isKeyUnique {
		row.removal = e
	}
}

var uniqueSeed = maphash.MakeSeed()

// uniqueValues hashes the unique values that a row gives up, and those that it has afterwards.
// Values that a collation may take for one mostly get one hash. A miss costs only a second try.
func (s *session) uniqueValues(e *entry) (givesUp, takes []uint64) {
	b := e.route.binding
	if len(b.uniques) == 0 || e.op == opDelete || e.op == opSnapshot {
		return nil, nil
	}
	before, after := s.members.members(0, e.before), s.members.members(1, e.after)
	for n, u := range b.uniques {
		old, current := u.textIn(before), u.textIn(after)
		takes = append(takes, hashOfUnique(n, current))
		if e.op == opUpdate && old != current {
			givesUp = append(givesUp, hashOfUnique(n, old))
		}
	}
	return givesUp, takes
}

func (u uniqueMembers) textIn(row []jsonscan.Member) string {
	if m := u.members[0]; len(u.members) == 1 {
		return valueIn(row, m.name, m.place)
	}
	return joined(u.members, ",", func(m member) string { return valueIn(row, m.name, m.place) })
}

// claimIn is empty if any number of rows may have the value, as a part of it is NULL.
func (u uniqueMembers) claimIn(row []jsonscan.Member) string {
	for i := range u.members {
		if value := valueIn(row, u.members[i].name, u.members[i].place); value == "" || value == "null" {
			return ""
		}
	}
	return u.textIn(row)
}

func hashOfUnique(index int, text string) uint64 {
	return maphash.String(uniqueSeed, strings.ToLower(strings.ReplaceAll(text, " ", ""))) + uint64(index)
}

func (f *folder) flushAll() {
	for _, t := range f.order {
		f.flush(t)
		t.binding = nil
	}
	f.order = f.order[:0]
}

func (f *folder) flush(t *tableFold) {
	if len(t.rows) == 0 {
		return
	}
	f.checkFor(t.table, false)
	if t.binding.key == nil {
		f.writeKeyless(t)
	} else {
		f.writeKeyed(t)
	}
	// Clearing a large map for every few rows would take longer than writing them.
	if len(t.rows) < cap(t.rows)/8 {
		t.places, t.rows = nil, nil
	}
	clear(t.places)
	clear(t.rows)
	t.rows, t.released = t.rows[:0], nil
}

// checkFor leaves foreign keys on where there is none, since PostgreSQL turns triggers off with them.
func (f *folder) checkFor(t *table, isLenient bool) {
	f.setChecks(checks{foreignKeys: f.phase.acts || !t.isLinked, isLenient: isLenient})
}

package sqlwriter

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

const (
	// keysAtOnce keeps a list short enough for every server to look each key up in the index.
	keysAtOnce = 900
	// valuesAtOnce keeps what the server builds of an INSERT in its processor's cache. Ten times as many cost MySQL a third more.
	valuesAtOnce = 2500
	// copyPause is how many commits do without COPY or LOAD DATA after it has met a row.
	copyPause = 8
)

// appendValue writes a member's value in a row as a literal.
func (sc *script) appendValue(dst []byte, m *member, row []jsonscan.Member) []byte {
	dst, err := sc.appendLiteral(dst, &m.field, valueIn(row, m.name, m.place))
	if err != nil {
		sc.fail(err)
	}
	return dst
}

// appendMatch writes that each member's column equals its value in a row.
func (sc *script) appendMatch(dst []byte, members []member, row []jsonscan.Member, separator string) []byte {
	for i := range members {
		if i > 0 {
			dst = append(dst, separator...)
		}
		dst = sc.appendValue(append(append(dst, members[i].quoted...), '='), &members[i], row)
	}
	return dst
}

// exactMatch is appendMatch for the very same values, whatever the collation.
func (sc *script) exactMatch(members []member, row []jsonscan.Member) string {
	return joined(members, " AND ", func(m member) string {
		return sc.server.sameSQL(m.column, m.quoted, string(sc.appendValue(nil, &m, row)))
	})
}

// writeKeyed writes new rows last, since one may take a unique value from a row that was there.
func (f *folder) writeKeyed(t *tableFold) {
	var removed, changed []*foldedRow
	var added []*entry
	for i := range t.rows {
		row := &t.rows[i]
		if row.removal != nil {
			removed = append(removed, row)
		}
		if row.row != nil && row.isNew {
			added = append(added, row.row)
		} else if row.row != nil {
			changed = append(changed, row)
		}
	}
	if f.phase.table == nil {
		t.sort(removed)
		t.sort(changed)
	}
	f.deleteKeys(removed)
	updates := make([]*entry, len(changed))
	for i, row := range changed {
		updates[i] = row.row
	}
	f.insert(updates, false)
	f.insert(added, true)
}

// sort puts rows in about the order of their index, in which the server finds them a fifth sooner.
func (t *tableFold) sort(rows []*foldedRow) {
	isNumber := len(t.binding.key) == 1 && t.binding.key[0].class == classInteger
	slices.SortFunc(rows, func(a, b *foldedRow) int {
		if isNumber && len(a.key) != len(b.key) {
			return len(a.key) - len(b.key)
		}
		return strings.Compare(a.key, b.key)
	})
}

func (f *folder) deleteKeys(rows []*foldedRow) {
	count := 0
	end := func() {
		if count > 0 {
			f.text, count = append(f.text, ')'), 0
			f.end()
		}
	}
	for _, row := range rows {
		b := row.removal.route.binding
		members, key := b.keyMembers, f.members.members(0, row.key)
		switch {
		case count == 0 && len(members) == 1:
			f.text = append(f.text, b.deleteWhere+members[0].quoted+" IN ("...)
		case count == 0:
			f.text = append(f.text, b.deleteWhere+"("...)
		case len(members) == 1:
			f.text = append(f.text, ',')
		default:
			f.text = append(f.text, " OR "...) // older servers scan the table for a list of pairs
		}
		if len(members) == 1 {
			f.text = f.appendValue(f.text, &members[0], key)
		} else {
			f.text = f.appendMatch(f.text, members, key, " AND ")
		}
		count++
		if count*len(members) >= keysAtOnce || f.size() >= statementBytes {
			end()
		}
	}
	end()
}

// insert writes rows in place of any with their keys.
func (f *folder) insert(rows []*entry, areNew bool) {
	for len(rows) > 0 && f.err == nil {
		b, count := rows[0].route.binding, 1
		for count < len(rows) && (rows[count].route.binding == b || rows[count].route.binding.writesLike(b)) {
			count++
		}
		f.checkFor(b.table, len(b.emptyEnums) > 0 && slices.ContainsFunc(rows[:count], b.needsLenience))
		if statement := f.server.copySQL(b, count); statement != "" && (areNew || !b.isKeyUnique) && f.mayCopyTo(b.table) {
			f.copy(statement, rows[:count])
		} else if areNew {
			f.insertValues(rows[:count], b.insertNew)
		} else {
			f.insertValues(rows[:count], b.upsert)
		}
		rows = rows[count:]
	}
}

// needsLenience reports whether a row may hold the value that MySQL gives an ENUM in place of a wrong one.
func (b *binding) needsLenience(e *entry) bool {
	return slices.ContainsFunc(b.emptyEnums, func(member string) bool { return strings.Contains(e.after, member) })
}

// writesLike lets the rows of several shards share a statement.
func (b *binding) writesLike(other *binding) bool {
	return b.list == other.list && b.upsert == other.upsert && b.insertNew == other.insertNew
}

// mayCopyTo takes it that COPY has met a row whenever a commit needs a second try.
func (f *folder) mayCopyTo(t *table) bool {
	if !f.mayCopy {
		t.copyPause.Store(copyPause)
	}
	return t.copyPause.Load() <= 0 || t.copyPause.Add(-1) <= 0
}

func (f *folder) insertValues(rows []*entry, ending string) {
	b := rows[0].route.binding
	head := "INSERT INTO " + b.table.quoted + b.list + " VALUES "
	if f.isPostgres {
		head = "INSERT INTO " + b.table.quoted + " AS t" + b.list + " OVERRIDING SYSTEM VALUE VALUES "
	}
	const leastRows = 16 // for a wide table, whose head and ending are long
	count, most := 0, max(valuesAtOnce/len(b.members), leastRows)
	for i, e := range rows {
		if count == 0 {
			f.text = append(f.text, head...)
		}
		count++
		row, members, text := f.members.members(0, e.after), e.route.binding.members, f.text
		for m := range members {
			text = append(text, "(,"[min(m, 1)])
			start := len(text)
			text = f.appendValue(text, &members[m], row)
			if members[m].class == classDateTime && !f.isPostgres {
				text = append(text[:start], timeAsNumber(text[start:])...)
			}
		}
		f.text = append(text, ')', ',')
		if i == len(rows)-1 || count == most || f.size()+len(rows[i+1].after) >= statementBytes {
			f.text, count = append(f.text[:len(f.text)-1], ending...), 0
			f.end()
		}
	}
}

func (f *folder) copy(statement string, rows []*entry) {
	f.copyRows(statement, func(text []byte) ([]byte, bool) {
		row, members := f.members.members(0, rows[0].after), rows[0].route.binding.members
		for i := range members {
			m := &members[i]
			var err error
			text, err = f.appendCopied(text, &m.field, valueIn(row, m.name, m.place))
			if err != nil {
				f.fail(err)
			}
			text = append(text, '\t')
		}
		text[len(text)-1], rows = '\n', rows[1:]
		return text, len(rows) == 0
	})
}

// update changes the row with a key in place, which keeps the columns and the children that it has in the target.
func (f *folder) update(e *entry, key string) {
	b := e.route.binding
	if len(b.members) == 0 {
		return
	}
	f.checkFor(b.table, b.needsLenience(e))
	f.text = f.appendMatch(append(f.text, "UPDATE "+b.table.quoted+" SET "...), b.members, f.members.members(0, e.after), ",")
	f.text = f.appendMatch(append(f.text, " WHERE "...), b.keyMembers, f.members.members(0, key), " AND ")
	f.end()
}

// evict deletes the rows that stand in an entry's way, and that the source cannot have any more,
// since there too no two rows share those values. They are left from a gap, or from changes that come again.
func (c *commit) evict(sc *script, e *entry) {
	b := e.route.binding
	if b.key == nil {
		return
	}
	old, current := c.keysOf(e)
	matches := func(members []member, row string) string {
		values := slices.Clone(c.members.members(0, row))
		text := string(sc.appendMatch(nil, members, values, " AND "))
		if unlike := slices.DeleteFunc(slices.Clone(members), func(m member) bool { return m.comparesAlike }); len(unlike) > 0 {
			text += " AND " + sc.exactMatch(unlike, values)
		}
		return "(" + text + ")"
	}
	var stale []string
	if !b.sharesKeys {
		stale = append(stale, matches(b.keyMembers, current))
	}
	for _, u := range b.uniques {
		if u.isOfSource {
			stale = append(stale, matches(u.members, e.after))
		}
	}
	if len(stale) == 0 {
		return
	}
	itself := sc.exactMatch(b.keyMembers, c.members.members(0, cmp.Or(old, current)))
	sc.setChecks(checks{foreignKeys: !b.table.isLinked})
	sc.add("DELETE FROM " + b.table.quoted + " WHERE (" + strings.Join(stale, " OR ") + ") AND NOT (" + itself + ")")
}

package schema

import (
	"cmp"
	"slices"
	"strings"
)

// setIndexes gives the table, whose columns are final, what remains of the old
// indexes and then the new ones.
func (r *rebuild) setIndexes() {
	t := r.table
	kept, unsure := r.editIndexes()
	hashed := func(x Index, requested bool) bool { return t.mayHash(x, r.dialect) && (requested || t.needsHash(x)) }
	t.Indexes, t.IndexNamesUnsure = nil, unsure
	for _, x := range kept {
		x.Parts = r.followColumns(x)
		if len(x.Parts) > 0 {
			x.Hashed = hashed(x, false) // USING HASH is forgotten
			t.addIndex(x)
		}
	}
	// MariaDB leaves the order alone unless it gains an index or loses its key.
	reorder := !r.dialect.MariaDB || r.reorders || r.losesKey()
	for n, spec := range r.indexes {
		if spec.ifNotExists && r.indexExists(n) {
			continue
		}
		x := spec.Index
		x.Parts = r.resolveParts(x.Parts)
		x.Hashed, reorder = hashed(x, spec.usingHash), true
		t.IndexNamesUnsure = t.IndexNamesUnsure || spec.uncertain
		t.addIndex(x)
		r.giveUpIf(len(t.Indexes) > maxIndexes, "there are too many indexes")
		if r.misfit != "" {
			return // the steps below count on every index having a part
		}
	}
	if primary := findIndex(t.Indexes, PrimaryIndex); primary >= 0 {
		for _, part := range t.Indexes[primary].Parts {
			t.setNotNull(part.Column)
		}
	}
	t.nameIndexes()
	r.dropNamesakes()
	if reorder {
		t.sortIndexes()
	}
	r.checkDoubts(unsure)
}

// successor finds what became of an old column, or returns -1. One that is
// dropped and added again stays in its indexes.
func (r *rebuild) successor(name string) int {
	return slices.IndexFunc(r.arranged, func(a arranged) bool { return strings.EqualFold(cmp.Or(a.oldName, a.Name), name) })
}

// losesKey reports whether a column of the old key is gone or may now be NULL.
func (r *rebuild) losesKey() bool {
	return slices.ContainsFunc(r.old.Key(), func(was int) bool {
		i := r.successor(r.old.Columns[was].Name)
		return i < 0 || !r.table.Columns[i].NotNull && !r.old.Indexes[0].primary()
	})
}

// editIndexes drops and renames, all by the old names. It is unsure if it may
// have met other indexes than the server did.
func (r *rebuild) editIndexes() (indexes []Index, unsure bool) {
	indexes, unsure = slices.Clone(r.old.Indexes), r.old.IndexNamesUnsure
	for _, edit := range r.indexEdits {
		for i, x := range r.old.Indexes {
			// The server may know this one by the name in the edit.
			if r.old.IndexNamesUnsure && x.Unique && !x.primary() && !strings.EqualFold(x.Name, edit.old) && nameStem(x.Name) == nameStem(edit.old) {
				indexes[i].MayBeDropped = true
			}
		}
		switch i := findIndex(r.old.Indexes, edit.old); {
		case i < 0:
			r.giveUpIf(!edit.ifExists && !r.old.IndexNamesUnsure, "there is no such index")
		case edit.onlyUnique && !indexes[i].Unique:
		case edit.onlyUnique && r.dialect.MariaDB && !indexes[i].primary():
			unsure, indexes[i].MayBeDropped = true, true // a foreign key or check of the same name would go instead
		case edit.new == "":
			indexes[i].Parts = nil
		default:
			indexes[i].Name, indexes[i].Origin = edit.new, Declared
		}
	}
	return indexes, unsure
}

// followColumns carries an old index's parts over to the new columns.
func (r *rebuild) followColumns(x Index) (kept []Part) {
	for _, part := range x.Parts {
		switch i := r.successor(part.Column); {
		case part.Column == "":
			kept = append(kept, part)
		case i >= 0:
			was, now, item := &r.old.Columns[r.old.position(part.Column)], &r.table.Columns[i], r.arranged[i]
			if x.Unique && now.isString() {
				r.giveUpIf(item.oldName == "" && (was.SQLType() != now.SQLType() || was.Charset != now.Charset),
					"it is unknown how much of a new column is in an old index")
				r.giveUpIf(was.family() == labelled && item.spec != nil && item.spec.onMySQL57,
					"the server may have left only a prefix of a column in an index")
			}
			kept = append(kept, now.part(part.Prefix))
		}
	}
	return kept
}

func (r *rebuild) resolveParts(parts []Part) (resolved []Part) {
	t := r.table
	for _, declared := range parts {
		switch i := t.position(declared.Column); {
		case declared.Column == "":
			resolved = append(resolved, declared)
		case i < 0:
			r.giveUpIf(true, "there is no such column to index")
		case !t.Columns[i].RowEnd || len(parts) == 1:
			part := t.Columns[i].part(declared.Prefix)
			// Whether an index with another prefix than was declared serves a foreign key varies.
			t.IndexNamesUnsure = t.IndexNamesUnsure || part.Prefix != declared.Prefix && r.mayServeForeignKey(part)
			resolved = append(resolved, part)
		}
	}
	r.giveUpIf(len(resolved) == 0, "an index has no columns")
	return resolved
}

// mayServeForeignKey reports whether an index for a foreign key, old or new, may start with the part.
func (r *rebuild) mayServeForeignKey(part Part) bool {
	startsWithIt := func(x Index) bool {
		return x.Origin != Declared && strings.EqualFold(x.Parts[0].Column, part.Column) && x.Parts[0].Prefix == part.Prefix
	}
	return slices.ContainsFunc(r.table.Indexes, startsWithIt) ||
		slices.ContainsFunc(r.indexes, func(x indexSpec) bool { return startsWithIt(x.Index) })
}

// part drops a prefix that the column cannot have, or that is all of it.
func (c *Column) part(prefix int) Part {
	family := c.family()
	if family != largeString && family != spatial && (family != sizedString || prefix >= c.Length) {
		prefix = 0
	}
	if c.Type == "point" {
		prefix = 25 // its whole value, but still a prefix to the server
	}
	return Part{Column: c.Name, Prefix: prefix}
}

// indexExists is MariaDB's test for IF NOT EXISTS on the nth new index.
func (r *rebuild) indexExists(n int) bool {
	nameOf := func(x indexSpec) string { return cmp.Or(x.Name, x.Parts[0].Column) }
	spec := r.indexes[n]
	return findIndex(r.old.Indexes, nameOf(spec)) >= 0 || slices.ContainsFunc(r.indexes[:n], func(x indexSpec) bool {
		return x.Unique == spec.Unique && strings.EqualFold(nameOf(x), nameOf(spec))
	})
}

// dropNamesakes drops each index whose name a later one has, since the server must have done so.
func (r *rebuild) dropNamesakes() {
	t := r.table
	for i := len(t.Indexes) - 1; i > 0; i-- {
		if first := findIndex(t.Indexes, t.Indexes[i].Name); first != i {
			r.giveUpIf(!t.IndexNamesUnsure && !t.mayBeGone(first), "an index exists already")
			t.Indexes = slices.Delete(t.Indexes, first, first+1)
		}
	}
}

// checkDoubts gives up if the key or the hidden columns rest on something that is unsure.
func (r *rebuild) checkDoubts(namesUnsure bool) {
	old, t := r.old, r.table
	first := slices.IndexFunc(t.Indexes, t.identifiesRows)
	hasRival := slices.ContainsFunc(t.Indexes[first+1:], t.identifiesRows)
	r.giveUpIf(t.KeyOrderUnsure && !t.hasPrimary() && hasRival, "it is unknown which unique key the server promotes")

	// An ALTER that did nothing leaves USING HASH in force.
	losesHash := slices.ContainsFunc(old.Indexes, func(x Index) bool { return x.Hashed && !old.needsHash(x) })
	r.giveUpIf(r.mayDoNothing && losesHash && len(old.Indexes) == len(t.Indexes) && len(old.declaredColumns()) == len(t.Columns),
		"it is unknown whether a hashed index stays so")

	namesMatter := slices.ContainsFunc(slices.Concat(old.Indexes, t.Indexes), func(x Index) bool {
		return x.Hashed || x.Unique && !x.primary() && !t.hasPrimary()
	})
	r.giveUpIf(namesUnsure && namesMatter && (len(r.indexEdits) > 0 || old.hasPrimary()), "it is unknown which index has that name")
}

package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// setIndexes gives t, whose columns are final, what remains of old's indexes
// and then the new ones.
func (change *tableChange) setIndexes(old, t *Table, columns []arranged, d Dialect) error {
	kept, unsure, err := change.editIndexes(old, d)
	if err != nil {
		return err
	}
	hashed := func(x Index, requested bool) bool {
		return d.MariaDB && x.Unique && !x.primary() && t.Engine != "memory" && (requested || t.needsHash(x))
	}
	t.Indexes, t.IndexNamesUnsure = nil, unsure
	for _, x := range kept {
		x.Parts, err = followColumns(x, old, t, columns)
		if err != nil {
			return err
		}
		if len(x.Parts) > 0 {
			x.Hashed = hashed(x, false) // USING HASH is forgotten
			t.addIndex(x)
		}
	}
	// MariaDB leaves the order alone unless it gains an index or loses its key.
	reorder := !d.MariaDB || change.reorders || losesKey(old, t, columns)
	for n, spec := range change.indexes {
		if spec.ifNotExists && change.indexExists(old, n) {
			continue
		}
		x := spec.Index
		x.Parts, err = t.resolveParts(x.Parts)
		if err != nil {
			return err
		}
		x.Hashed, reorder = hashed(x, spec.usingHash), true
		t.IndexNamesUnsure = t.IndexNamesUnsure || spec.uncertain
		t.addIndex(x)
		if len(t.Indexes) > maxIndexes {
			return errors.New("there are too many indexes")
		}
	}
	if primary := findIndex(t.Indexes, PrimaryIndex); primary >= 0 {
		for _, part := range t.Indexes[primary].Parts {
			if at := t.position(part.Column); at >= 0 {
				t.Columns[at].NotNull = true
			}
		}
	}
	if err := t.nameIndexes(); err != nil {
		return err
	}
	if reorder {
		t.sortIndexes()
	}
	return change.checkDoubts(old, t, unsure)
}

// successor finds what became of an old column, or returns -1. One that is
// dropped and added again stays in its indexes.
func successor(columns []arranged, name string) int {
	return slices.IndexFunc(columns, func(a arranged) bool { return strings.EqualFold(cmp.Or(a.oldName, a.Name), name) })
}

// losesKey reports whether a column of old's key is gone or may now be NULL.
func losesKey(old, t *Table, columns []arranged) bool {
	return slices.ContainsFunc(old.Key(), func(was int) bool {
		i := successor(columns, old.Columns[was].Name)
		return i < 0 || !t.Columns[i].NotNull && !old.Indexes[0].primary()
	})
}

// editIndexes drops and renames, all by the old names. It is unsure if it may
// have met other indexes than the server did.
func (change *tableChange) editIndexes(old *Table, d Dialect) (indexes []Index, unsure bool, err error) {
	indexes, unsure = slices.Clone(old.Indexes), old.IndexNamesUnsure
	for _, edit := range change.indexEdits {
		i := findIndex(old.Indexes, edit.old)
		switch {
		case i < 0 && !edit.ifExists && !old.IndexNamesUnsure:
			return nil, false, fmt.Errorf("there is no index %s", edit.old)
		case i < 0 || edit.onlyUnique && !indexes[i].Unique:
		case edit.onlyUnique && d.MariaDB && !indexes[i].primary():
			unsure = true // a foreign key or check of the same name would go instead
		case edit.new == "":
			indexes[i].Parts = nil
		default:
			indexes[i].Name, indexes[i].Origin = edit.new, Declared
		}
	}
	return indexes, unsure, nil
}

// followColumns carries an old index's parts over to the new columns.
func followColumns(x Index, old, t *Table, columns []arranged) ([]Part, error) {
	var kept []Part
	for _, part := range x.Parts {
		if part.Column == "" {
			kept = append(kept, part)
			continue
		}
		i := successor(columns, part.Column)
		if i < 0 {
			continue
		}
		was, now := &old.Columns[old.position(part.Column)], &t.Columns[i]
		isString := now.family() == sizedString || now.family() == largeString
		if x.Unique && columns[i].oldName == "" && isString && (was.SQLType() != now.SQLType() || was.Charset != now.Charset) {
			return nil, fmt.Errorf("it is unknown how much of the new column %s is in index %s", now.Name, x.Name)
		}
		if spec := columns[i].spec; x.Unique && isString && was.family() == labelled && spec != nil && spec.onMySQL57 {
			return nil, fmt.Errorf("the server may have left only a prefix of column %s in index %s", now.Name, x.Name)
		}
		kept = append(kept, now.part(part.Prefix))
	}
	return kept, nil
}

func (t *Table) resolveParts(parts []Part) ([]Part, error) {
	var resolved []Part
	for _, part := range parts {
		if part.Column != "" {
			i := t.position(part.Column)
			if i < 0 {
				return nil, fmt.Errorf("there is no column %s to index", part.Column)
			}
			if t.Columns[i].RowEnd && len(parts) > 1 {
				continue
			}
			declared := part.Prefix
			part = t.Columns[i].part(declared)
			if part.Prefix != declared {
				// Whether such an index serves a foreign key varies.
				t.IndexNamesUnsure = t.IndexNamesUnsure || slices.ContainsFunc(t.Indexes, func(x Index) bool {
					return x.Origin != Declared && x.Parts[0] == part
				})
			}
		}
		resolved = append(resolved, part)
	}
	if len(resolved) == 0 {
		return nil, errors.New("an index has no columns")
	}
	return resolved, nil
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
func (change *tableChange) indexExists(old *Table, n int) bool {
	nameOf := func(x indexSpec) string { return cmp.Or(x.Name, x.Parts[0].Column) }
	spec := change.indexes[n]
	return findIndex(old.Indexes, nameOf(spec)) >= 0 || slices.ContainsFunc(change.indexes[:n], func(x indexSpec) bool {
		return x.Unique == spec.Unique && strings.EqualFold(nameOf(x), nameOf(spec))
	})
}

// checkDoubts fails if the key or the hidden columns of t rest on something
// that is unsure.
func (change *tableChange) checkDoubts(old, t *Table, namesUnsure bool) error {
	candidates := 0
	for _, x := range t.Indexes {
		if t.identifiesRows(x) {
			candidates++
		}
	}
	hasPrimary := slices.ContainsFunc(t.Indexes, Index.primary)
	if t.KeyOrderUnsure && !hasPrimary && candidates > 1 {
		return errors.New("it is unknown which unique key the server promotes")
	}
	// An ALTER that did nothing leaves USING HASH in force.
	losesHash := slices.ContainsFunc(old.Indexes, func(x Index) bool { return x.Hashed && !old.needsHash(x) })
	if change.mayDoNothing && losesHash && len(old.Indexes) == len(t.Indexes) && old.declaredColumns() == len(t.Columns) {
		return errors.New("it is unknown whether a hashed index stays so")
	}
	namesMatter := slices.ContainsFunc(slices.Concat(old.Indexes, t.Indexes), func(x Index) bool {
		return x.Hashed || x.Unique && !x.primary() && !hasPrimary
	})
	hadPrimary := slices.ContainsFunc(old.Indexes, Index.primary)
	if namesUnsure && namesMatter && (len(change.indexEdits) > 0 || hadPrimary) {
		return errors.New("it is unknown which index has that name")
	}
	return nil
}

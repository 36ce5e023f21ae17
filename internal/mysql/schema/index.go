package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// PrimaryIndex is the name of every primary key, and of no other index.
const PrimaryIndex = "PRIMARY"

// These limits are twice what a server allows.
const (
	maxIndexes = 128
	maxParts   = 64
)

// Index is an index of any kind. Those that are not unique matter because they
// take up names.
type Index struct {
	Name   string `json:"name"`
	Parts  []Part `json:"parts"`
	Unique bool   `json:"unique,omitempty"`
	// Hashed marks a unique index that MariaDB keeps in a hidden column.
	Hashed bool   `json:"hashed,omitempty"`
	Origin Origin `json:"origin,omitempty"`
	// MayBeDropped marks a unique index that a statement may have dropped.
	MayBeDropped bool `json:"may_be_dropped,omitempty"`
}

// Part is one column of an index.
type Part struct {
	// Column is empty for an expression.
	Column string `json:"column,omitempty"`
	// Prefix is 0 if the whole column is indexed.
	Prefix int `json:"prefix,omitempty"`
}

// Origin tells why an index exists.
type Origin int

// The server silently drops an index that it made for a foreign key once
// another will do. information_schema does not tell which those are.
const (
	Declared Origin = iota
	ForForeignKey
	UnknownOrigin
)

func (x Index) primary() bool { return x.Name == PrimaryIndex }

func (t *Table) hasPrimary() bool { return slices.ContainsFunc(t.Indexes, Index.primary) }

// covers reports whether x starts with all of other's parts.
func (x Index) covers(other Index) bool {
	return !x.Hashed && len(x.Parts) >= len(other.Parts) && slices.Equal(x.Parts[:len(other.Parts)], other.Parts)
}

func findIndex(indexes []Index, name string) int {
	return slices.IndexFunc(indexes, func(x Index) bool { return strings.EqualFold(x.Name, name) })
}

// identifiesRows reports whether x is the primary key or could stand in for it.
func (t *Table) identifiesRows(x Index) bool {
	return x.primary() || x.Unique && !x.Hashed && !slices.ContainsFunc(x.Parts, func(p Part) bool {
		i := t.position(p.Column)
		if i < 0 {
			return true
		}
		c := &t.Columns[i]
		whole := p.Prefix == 0 || strings.HasPrefix(c.Type, "tiny") && p.Prefix*bytesPerCharacter(c.Charset) == 255
		return !whole || !c.NotNull || c.Virtual
	})
}

// sortIndexes orders as the server does after each change. The sort is stable,
// so the order, and with it the promoted key, depends on the table's history.
func (t *Table) sortIndexes() {
	rank := func(x Index) int {
		isPrefixed := slices.ContainsFunc(x.Parts, func(p Part) bool { return p.Prefix > 0 })
		allowsNull := slices.ContainsFunc(x.Parts, func(p Part) bool {
			i := t.position(p.Column)
			return i < 0 || !t.Columns[i].NotNull
		})
		switch {
		case x.primary():
			return 0
		case !x.Unique:
			return 6
		case x.Hashed:
			return 5
		case allowsNull && isPrefixed:
			return 4
		case allowsNull:
			return 3
		case isPrefixed:
			return 2
		}
		return 1
	}
	slices.SortStableFunc(t.Indexes, func(a, b Index) int { return rank(a) - rank(b) })
}

// addIndex appends x, unless it is for a foreign key and another index will
// do. It removes such an index if x will do in its place.
func (t *Table) addIndex(x Index) {
	for i, other := range t.Indexes {
		if x.Origin == ForForeignKey && other.covers(x) && (other.Origin != ForForeignKey || len(other.Parts) > len(x.Parts)) {
			return
		}
		if other.Origin == ForForeignKey && x.covers(other) {
			t.Indexes = slices.Delete(t.Indexes, i, i+1)
			break
		}
	}
	t.Indexes = append(t.Indexes, x)
}

// nameIndexes names each index without a name after its first column.
func (t *Table) nameIndexes() {
	for i := range t.Indexes {
		x := &t.Indexes[i]
		if x.Name != "" {
			continue
		}
		stem := cmp.Or(x.Parts[0].Column, "functional_index")
		name := stem
		for n := 2; ; n++ {
			taken := findIndex(t.Indexes, name)
			if taken < 0 && !strings.EqualFold(name, PrimaryIndex) {
				break
			}
			t.IndexNamesUnsure = t.IndexNamesUnsure || taken >= 0 && t.mayBeGone(taken)
			name = fmt.Sprintf("%s_%d", stem, n)
		}
		x.Name = name
	}
}

// nameStem is a name without the number that nameIndexes may have added.
func nameStem(name string) string { return strings.TrimRight(strings.ToLower(name), "_0123456789") }

// mayBeGone reports whether the server may have dropped index i by itself.
func (t *Table) mayBeGone(i int) bool {
	for j, other := range t.Indexes {
		if j != i && t.Indexes[i].Origin == UnknownOrigin && other.covers(t.Indexes[i]) {
			return true
		}
	}
	return false
}

// mayHash reports whether x is of the kind that MariaDB can keep in a hidden column.
func (t *Table) mayHash(x Index, d Dialect) bool {
	return d.MariaDB && x.Unique && !x.primary() && t.Engine != "memory"
}

// needsHash reports whether a unique index is too long for MariaDB's B-trees.
func (t *Table) needsHash(x Index) bool {
	total := 0
	for _, part := range x.Parts {
		switch i := t.position(part.Column); {
		case i < 0:
		case part.Prefix > 0:
			total += part.Prefix * bytesPerCharacter(t.Columns[i].Charset)
		case t.Columns[i].family() == largeString || t.Columns[i].family() == spatial:
			return true
		default:
			total += t.Columns[i].keyBytes()
		}
	}
	if t.Versioned {
		total += 7 // the row end, a TIMESTAMP(6)
	}
	if t.Engine == "myisam" {
		return total > 1000
	}
	return total > 3072
}

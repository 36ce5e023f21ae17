package sqlwriter

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/sluice/sluice/internal/change"
)

// ownMark is the comment on a table that Sluice has created. Later releases must know it.
const ownMark = "A copy kept by Sluice"

// table is one of the target's, as the server describes it. In PostgreSQL the Database of its name is its schema.
type table struct {
	name   change.Name
	quoted string
	// isOwn is set if Sluice created it. It then changes it in ways that no statement asked for.
	isOwn   bool
	columns []*column
	// uniques has the primary key first.
	uniques []unique
	// isLinked is set if a foreign key leads from or to it, and cascades if one that leads to it has an action.
	isLinked, cascades bool
	// isReferenced is PostgreSQL's, which will not truncate such a table.
	isReferenced bool

	// isOutdated is set once it has been changed, and must be described again.
	isOutdated bool
	// copyPause counts the commits for which rows go by INSERT, since COPY met one that was there.
	copyPause atomic.Int32
}

// class groups the types whose values are written alike.
type class uint8

const (
	classOther class = iota
	classText
	classInteger
	classDecimal
	classFloat32
	classFloat64
	classBytes
	classJSON
	classDate
	classDateTime
	classTime
	classBitString // PostgreSQL's
	classVector    // MySQL's
)

// typeName is a type's first word.
func typeName(sqlType string) string { return sqlType[:strings.IndexAny(sqlType+" ", " (")] }

type column struct {
	name, quoted string
	// sqlType is as the server prints it.
	sqlType string
	class   class
	// collation is set only in MySQL.
	collation string
	// length is that of a classBitString.
	length  int
	notNull bool
	// hasDefault is set if an INSERT may leave it out, and isGenerated if it must.
	hasDefault, isGenerated bool
}

func (c *column) quotedName() string { return c.quoted }

type unique struct {
	name      string
	isPrimary bool
	// columns is nil if the index is on an expression, or on some rows only.
	columns  []*column
	prefixes []int
	// isConstraint tells PostgreSQL's constraints from plain indexes.
	isConstraint bool
}

// column finds a name as it is spelt, or else in any letter case.
func (t *table) column(name string) *column {
	i := slices.IndexFunc(t.columns, func(c *column) bool { return c.name == name })
	if i < 0 {
		i = slices.IndexFunc(t.columns, func(c *column) bool { return strings.EqualFold(c.name, name) })
	}
	if i < 0 {
		return nil
	}
	return t.columns[i]
}

// addKeyPart takes the parts of the unique indexes in order. name is empty for an expression.
func (t *table) addKeyPart(index unique, name string, prefix int) {
	isNew := len(t.uniques) == 0 || t.uniques[len(t.uniques)-1].name != index.name
	if isNew {
		t.uniques = append(t.uniques, index)
	}
	u, c := &t.uniques[len(t.uniques)-1], t.column(name)
	if c == nil || !isNew && u.columns == nil {
		u.columns = nil
		return
	}
	u.columns, u.prefixes = append(u.columns, c), append(u.prefixes, prefix)
}

// key is a unique key by the names of its columns.
type key struct {
	isPrimary bool
	columns   []string
	prefixes  []int
}

func (u unique) key() key {
	k := key{isPrimary: u.isPrimary, prefixes: u.prefixes}
	for _, c := range u.columns {
		k.columns = append(k.columns, c.name)
	}
	return k
}

func (k key) has(name string) bool { return hasName(k.columns, name) }

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// covers reports whether k has all of other's columns.
func (k key) covers(other key) bool {
	return !slices.ContainsFunc(other.columns, func(name string) bool { return !k.has(name) })
}

func (k key) isOn(other key) bool { return k.covers(other) && other.covers(k) }

// keysOf lists a shape's unique keys. Where the source tells only its key, that is the primary one.
func keysOf(shape *change.Shape) (keys []key) {
	uniques := shape.Uniques
	if len(uniques) == 0 && len(shape.Key) > 0 {
		uniques = []change.Unique{{IsPrimary: true}}
		for _, i := range shape.Key {
			uniques[0].Parts = append(uniques[0].Parts, change.KeyPart{Column: i})
		}
	}
	for _, u := range uniques {
		k := key{isPrimary: u.IsPrimary}
		for _, part := range u.Parts {
			k.columns, k.prefixes = append(k.columns, shape.Columns[part.Column].Name), append(k.prefixes, part.Prefix)
		}
		keys = append(keys, k)
	}
	return keys
}

// keyOf is the key by which a shape's changes go. It has no columns if there is none.
func keyOf(shape *change.Shape) (k key) {
	for _, i := range shape.Key {
		k.columns = append(k.columns, shape.Columns[i].Name)
	}
	return k
}

func isInKeys(keys []key, name string) bool {
	return slices.ContainsFunc(keys, func(k key) bool { return k.has(name) })
}

// columnIn is nil if the shape lacks the name.
func columnIn(shape *change.Shape, name string) *change.Column {
	if i := indexIn(shape, name); i >= 0 {
		return &shape.Columns[i]
	}
	return nil
}

func indexIn(shape *change.Shape, name string) int {
	if shape == nil {
		return -1
	}
	return slices.IndexFunc(shape.Columns, func(c change.Column) bool { return strings.EqualFold(c.Name, name) })
}

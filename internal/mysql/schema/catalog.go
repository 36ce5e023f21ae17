package schema

import (
	"reflect"

	radix "github.com/hashicorp/go-immutable-radix/v2"
)

// Catalog is an immutable set of databases and tables, without the system
// schemas. A derived catalog shares all but a few nodes with its source.
type Catalog struct {
	dialect Dialect
	// entries lacks a name whose state follows from its parent's: see lookup.
	entries *radix.Tree[entry]
	// complete says that a database with no entry does not exist.
	complete bool
}

// state is what a catalog knows of a name.
type state int

const (
	unknown state = iota // it may exist, with any definition
	absent
	known
)

type entry struct {
	name  Name
	state state
	table *Table
	// charset and collation are a database's defaults, or empty if unknown.
	charset, collation string
	// complete says of a database that a table with no entry does not exist.
	complete bool
}

// NewCatalog returns a catalog that knows nothing.
func NewCatalog(d Dialect) *Catalog {
	return &Catalog{dialect: d, entries: radix.New[entry]()}
}

// Dialect is the one that the catalog was made with.
func (c *Catalog) Dialect() Dialect { return c.dialect }

// isSystem reports whether a database is the server's own.
func isSystem(database string) bool {
	return database == "mysql" || database == "sys" || database == "information_schema" || database == "performance_schema"
}

// key makes a database's key the prefix of its tables' keys.
func (c *Catalog) key(n Name) []byte {
	n = c.dialect.Fold(n)
	return []byte(n.Database + "\x00" + n.Table)
}

func (c *Catalog) lookup(n Name) entry {
	n = c.dialect.Fold(n)
	if e, ok := c.entries.Get(c.key(n)); ok {
		return e
	}
	return entry{name: n, state: c.impliedState(n)}
}

func (c *Catalog) impliedState(n Name) state {
	complete := c.complete
	if n.Table != "" {
		database := c.lookup(Name{Database: n.Database})
		complete = database.complete || database.state == absent
	}
	if complete && !isSystem(n.Database) {
		return absent
	}
	return unknown
}

// put returns c itself if nothing changes.
func (c *Catalog) put(e entry) *Catalog {
	e.name = c.dialect.Fold(e.name)
	if isSystem(e.name.Database) || reflect.DeepEqual(c.lookup(e.name), e) {
		return c
	}
	if e.state == known || e.state != c.impliedState(e.name) {
		return c.insert(e)
	}
	next := *c
	next.entries, _, _ = c.entries.Delete(c.key(e.name))
	return &next
}

func (c *Catalog) insert(e entry) *Catalog {
	next := *c
	next.entries, _, _ = c.entries.Insert(c.key(e.name), e)
	return &next
}

// replaceDatabase is put for a database whose tables go.
func (c *Catalog) replaceDatabase(e entry) *Catalog {
	entries, deleted := c.entries.DeletePrefix(c.key(e.name))
	if !deleted || c.lookup(e.name) == e && entries.Len() == c.entries.Len()-1 {
		return c.put(e)
	}
	next := *c
	next.entries = entries
	return next.put(e)
}

// all yields the entries in order, each database before its tables.
func (c *Catalog) all(yield func(entry) bool) {
	c.entries.Root().Walk(func(_ []byte, e entry) bool { return !yield(e) })
}

// Table returns nil if the table is unknown.
func (c *Catalog) Table(n Name) *Table {
	e, _ := c.entries.Get(c.key(n))
	return e.table
}

// Lacks reports whether a table or database is known not to exist.
func (c *Catalog) Lacks(n Name) bool { return c.lookup(n).state == absent }

// With adds or replaces a table.
func (c *Catalog) With(t *Table) *Catalog {
	return c.put(entry{name: t.Name, state: known, table: t})
}

// Without forgets a table, or a database and its tables. It may still exist.
func (c *Catalog) Without(n Name) *Catalog {
	if n.Table == "" {
		return c.replaceDatabase(entry{name: n})
	}
	return c.put(entry{name: n})
}

// Adopt adds those of live's tables and databases that c does not know and
// that safe allows. It does not learn that other tables are absent: they may
// have been dropped between the two catalogs' positions.
func (c *Catalog) Adopt(live *Catalog, safe func(Name) bool) *Catalog {
	for e := range live.all {
		own := c.lookup(e.name)
		if e.state == known && own.table == nil && own.charset == "" && safe(e.name) {
			e.complete = own.complete
			c = c.put(e)
		}
	}
	return c
}

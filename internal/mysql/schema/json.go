package schema

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

const storedVersion = 1

type storedCatalog struct {
	Version  int     `json:"version"`
	Dialect  Dialect `json:"dialect"`
	Complete bool    `json:"complete,omitempty"`
	storedEntries
}

// storedEntries holds each definition once, as shards and tenants repeat them.
type storedEntries struct {
	Databases   []storedDatabase `json:"databases,omitempty"`
	Definitions []Table          `json:"definitions,omitempty"`
}

type storedDatabase struct {
	Name      string `json:"name"`
	State     state  `json:"state,omitempty"`
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	Complete  bool   `json:"complete,omitempty"`
	// Tables points into Definitions.
	Tables  map[string]int `json:"tables,omitempty"`
	Absent  []string       `json:"absent,omitempty"`
	Unknown []string       `json:"unknown,omitempty"`
}

// MarshalJSON gives the same bytes for the same content.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	pieces, err := c.Encode()
	return slices.Concat(pieces...), err
}

// Encode is MarshalJSON for a caller that puts the result inside more JSON.
func (c *Catalog) Encode() (jsonwrite.Pieces, error) {
	stored, texts := c.store(func(entry) bool { return true })
	stored.Definitions = nil
	rest, err := json.Marshal(storedCatalog{storedVersion, c.dialect, c.complete, stored})
	if err != nil || len(texts) == 0 {
		return jsonwrite.Pieces{rest}, err
	}
	return jsonwrite.Pieces{rest}.With("definitions", jsonwrite.List(texts)), nil
}

// store also returns the JSON of each definition.
func (c *Catalog) store(wanted func(entry) bool) (stored storedEntries, texts [][]byte) {
	numbers := map[string]int{}
	for e := range c.all {
		if !wanted(e) {
			continue
		}
		if n := len(stored.Databases); n == 0 || stored.Databases[n-1].Name != e.name.Database {
			own := c.lookup(Name{Database: e.name.Database})
			stored.Databases = append(stored.Databases, storedDatabase{
				Name: e.name.Database, State: own.state, Charset: own.charset, Collation: own.collation,
				Complete: own.complete, Tables: map[string]int{},
			})
		}
		switch database := &stored.Databases[len(stored.Databases)-1]; {
		case e.name.Table == "":
		case e.state == absent:
			database.Absent = append(database.Absent, e.name.Table)
		case e.state == unknown:
			database.Unknown = append(database.Unknown, e.name.Table)
		default:
			definition, _ := json.Marshal(e.table) // only strings, numbers and booleans
			number, seen := numbers[jsonscan.String(definition)]
			if !seen {
				number = len(numbers)
				numbers[jsonscan.String(definition)] = number
				stored.Definitions, texts = append(stored.Definitions, *e.table), append(texts, definition)
			}
			database.Tables[e.name.Table] = number
		}
	}
	return stored, texts
}

// UnmarshalJSON replaces the content of c, which must not be in use.
func (c *Catalog) UnmarshalJSON(data []byte) error {
	var stored storedCatalog
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if stored.Version != storedVersion {
		return fmt.Errorf("table definitions have format %d, and this release reads format %d", stored.Version, storedVersion)
	}
	empty := NewCatalog(stored.Dialect)
	empty.complete = stored.Complete
	next, err := empty.withStored(stored.storedEntries)
	if err == nil {
		*c = *next
	}
	return err
}

func (c *Catalog) withStored(stored storedEntries) (*Catalog, error) {
	for i, t := range stored.Definitions {
		if !t.consistent() {
			return nil, fmt.Errorf("table definition %d is damaged", i)
		}
		for n := range t.Columns {
			t.Columns[n].Collation = collationOf(t.Columns[n].Collation) // one copy of each name
		}
	}
	for _, database := range stored.Databases {
		c = c.put(entry{
			name: Name{Database: database.Name}, state: database.State,
			charset: database.Charset, collation: database.Collation, complete: database.Complete,
		})
		for state, tables := range map[state][]string{absent: database.Absent, unknown: database.Unknown} {
			for _, table := range tables {
				// Even one that its database implies, since later Changes count on it.
				c = c.insert(entry{name: Name{Database: database.Name, Table: table}, state: state})
			}
		}
		for table, number := range database.Tables {
			if number < 0 || number >= len(stored.Definitions) {
				return nil, fmt.Errorf("the definition of %s.%s is missing", database.Name, table)
			}
			c = c.With(stored.Definitions[number].named(Name{Database: database.Name, Table: table}))
		}
	}
	return c, nil
}

// consistent reports whether there are columns, and every index and descent has its own.
func (t *Table) consistent() bool {
	if t.Shadow != nil && len(t.Shadow.Descents) != len(t.declaredColumns()) {
		return false
	}
	return len(t.Columns) > 0 && !slices.ContainsFunc(t.Indexes, func(x Index) bool {
		return len(x.Parts) == 0 || slices.ContainsFunc(x.Parts, func(p Part) bool {
			return (p.Column != "" || x.primary()) && t.position(p.Column) < 0
		})
	})
}

func (t *Table) named(n Name) *Table {
	renamed := *t
	renamed.Name = n
	return &renamed
}

// Changes is how a catalog differs from an earlier one, in a form to be stored.
type Changes struct {
	storedEntries
	// Removed are the names that no longer have an entry of their own.
	Removed []Name `json:"removed,omitempty"`
}

// IsComparable reports whether Changes can lead from old to c.
func (c *Catalog) IsComparable(old *Catalog) bool {
	return c.dialect == old.dialect && c.complete == old.complete
}

// Since returns nil if nothing has changed. old must be comparable.
func (c *Catalog) Since(old *Catalog) *Changes {
	if c == old {
		return nil
	}
	changes := &Changes{}
	for e := range old.all {
		if _, stays := c.entries.Get(c.key(e.name)); !stays {
			changes.Removed = append(changes.Removed, e.name)
		}
	}
	changes.storedEntries, _ = c.store(func(e entry) bool {
		before, _ := old.entries.Get(c.key(e.name))
		return before != e && !reflect.DeepEqual(before, e)
	})
	if len(changes.Removed)+len(changes.Databases) == 0 {
		return nil
	}
	return changes
}

// Changed returns what changes make of the catalog that they were taken against.
func (c *Catalog) Changed(changes *Changes) (*Catalog, error) {
	next := *c
	for _, name := range changes.Removed {
		next.entries, _, _ = next.entries.Delete(c.key(name))
	}
	return next.withStored(changes.storedEntries)
}

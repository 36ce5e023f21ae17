package schema

import (
	"encoding/json"
	"fmt"
	"slices"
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
	Databases   []storedDatabase  `json:"databases,omitempty"`
	Definitions []json.RawMessage `json:"definitions,omitempty"`
}

type storedDatabase struct {
	Name     string `json:"name"`
	State    state  `json:"state,omitempty"`
	Charset  string `json:"charset,omitempty"`
	Complete bool   `json:"complete,omitempty"`
	// Tables points into Definitions.
	Tables  map[string]int `json:"tables,omitempty"`
	Absent  []string       `json:"absent,omitempty"`
	Unknown []string       `json:"unknown,omitempty"`
}

// MarshalJSON gives the same bytes for the same content.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	entries, err := c.store(func(entry) bool { return true })
	if err != nil {
		return nil, err
	}
	return json.Marshal(storedCatalog{storedVersion, c.dialect, c.complete, entries})
}

func (c *Catalog) store(wanted func(entry) bool) (stored storedEntries, err error) {
	numbers := map[string]int{}
	for e := range c.all() {
		if !wanted(e) {
			continue
		}
		if n := len(stored.Databases); n == 0 || stored.Databases[n-1].Name != e.name.Database {
			own := c.lookup(Name{Database: e.name.Database})
			stored.Databases = append(stored.Databases, storedDatabase{
				Name: e.name.Database, State: own.state, Charset: own.charset, Complete: own.complete, Tables: map[string]int{},
			})
		}
		switch database := &stored.Databases[len(stored.Databases)-1]; {
		case e.name.Table == "":
		case e.state == absent:
			database.Absent = append(database.Absent, e.name.Table)
		case e.state == unknown:
			database.Unknown = append(database.Unknown, e.name.Table)
		default:
			definition, err := json.Marshal(e.table)
			if err != nil {
				return stored, err
			}
			number, seen := numbers[string(definition)]
			if !seen {
				number = len(numbers)
				numbers[string(definition)] = number
				stored.Definitions = append(stored.Definitions, definition)
			}
			database.Tables[e.name.Table] = number
		}
	}
	return stored, nil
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
	definitions := make([]Table, len(stored.Definitions))
	for i, definition := range stored.Definitions {
		t := &definitions[i]
		if err := json.Unmarshal(definition, t); err != nil {
			return nil, err
		}
		if !t.consistent() {
			return nil, fmt.Errorf("table definition %d is damaged", i)
		}
	}
	for _, database := range stored.Databases {
		c = c.put(entry{name: Name{Database: database.Name}, state: database.State, charset: database.Charset, complete: database.Complete})
		for state, tables := range map[state][]string{absent: database.Absent, unknown: database.Unknown} {
			for _, table := range tables {
				// Even one that its database implies, since later Changes count on it.
				c = c.insert(entry{name: Name{Database: database.Name, Table: table}, state: state})
			}
		}
		for table, number := range database.Tables {
			if number < 0 || number >= len(definitions) {
				return nil, fmt.Errorf("the definition of %s.%s is missing", database.Name, table)
			}
			c = c.With(definitions[number].named(Name{Database: database.Name, Table: table}))
		}
	}
	return c, nil
}

// consistent reports whether there are columns, and every index has its own.
func (t *Table) consistent() bool {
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

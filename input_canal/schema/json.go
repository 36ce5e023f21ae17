package schema

import (
	"encoding/json"
	"fmt"
	"slices"
)

const storedVersion = 1

// storedCatalog holds each definition once, as shards and tenants repeat them.
type storedCatalog struct {
	Version     int               `json:"version"`
	Dialect     Dialect           `json:"dialect"`
	Complete    bool              `json:"complete,omitempty"`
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
	stored := storedCatalog{Version: storedVersion, Dialect: c.dialect, Complete: c.complete}
	numbers := map[string]int{}
	for e := range c.all() {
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
				return nil, err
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
	return json.Marshal(stored)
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
	definitions := make([]Table, len(stored.Definitions))
	for i, definition := range stored.Definitions {
		t := &definitions[i]
		if err := json.Unmarshal(definition, t); err != nil {
			return err
		}
		if !t.consistent() {
			return fmt.Errorf("table definition %d is damaged", i)
		}
	}
	next := NewCatalog(stored.Dialect)
	next.complete = stored.Complete
	for _, database := range stored.Databases {
		next = next.put(entry{name: Name{Database: database.Name}, state: database.State, charset: database.Charset, complete: database.Complete})
		for state, tables := range map[state][]string{absent: database.Absent, unknown: database.Unknown} {
			for _, table := range tables {
				next = next.put(entry{name: Name{database.Name, table}, state: state})
			}
		}
		for table, number := range database.Tables {
			if number < 0 || number >= len(definitions) {
				return fmt.Errorf("the definition of %s.%s is missing", database.Name, table)
			}
			next = next.With(definitions[number].named(Name{database.Name, table}))
		}
	}
	*c = *next
	return nil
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

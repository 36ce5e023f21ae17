package schema

import (
	"fmt"
	"slices"
)

// CascadingTables lists the tables whose rows a foreign key's action can change
// with no row event.
func CascadingTables(q Querier) ([]Name, error) {
	d, err := ReadDialect(q)
	if err != nil {
		return nil, err
	}
	if !d.MariaDB {
		return tablesIn(q, "REFERENTIAL_CONSTRAINTS", "UPDATE_RULE IN ('CASCADE', 'SET NULL') OR DELETE_RULE IN ('CASCADE', 'SET NULL')")
	}
	// MariaDB hides that view from an account that has only SELECT.
	listChildren := func() ([]Name, error) { return tablesIn(q, "KEY_COLUMN_USAGE", "REFERENCED_TABLE_NAME IS NOT NULL") }
	children, err := listChildren()
	var cascading []Name
	for _, name := range children {
		rows, err := q("SHOW CREATE TABLE " + QuoteTable(name))
		if err == nil && cascades(rows[0][1], d) {
			cascading = append(cascading, name)
		} else if err != nil {
			if now, again := listChildren(); again != nil || slices.Contains(now, name) { // not merely dropped
				return nil, fmt.Errorf("reading the foreign keys of %s: %w", name, err)
			}
		}
	}
	return cascading, err
}

func tablesIn(q Querier, view, condition string) ([]Name, error) {
	rows, err := q("SELECT CONSTRAINT_SCHEMA, TABLE_NAME FROM information_schema." + view +
		outsideSystem("CONSTRAINT_SCHEMA") + " AND (" + condition + ") ORDER BY 1, 2")
	if err != nil {
		return nil, fmt.Errorf("reading foreign keys: %w", err)
	}
	var names []Name
	for _, row := range rows {
		names = append(names, Name{Database: row[0], Table: row[1]})
	}
	return distinct(names), nil
}

func cascades(createTable string, d Dialect) bool {
	for p := newParser(Query{SQL: createTable}, d); !p.atEnd(); p.advance() {
		if p.at("ON DELETE CASCADE", "ON UPDATE CASCADE", "ON DELETE SET NULL", "ON UPDATE SET NULL") {
			return true
		}
	}
	return false
}

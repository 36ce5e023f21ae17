package testcopy

import (
	"database/sql"
	"strings"
)

// Quote makes a name fit for Target's statements.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// eachRow calls visit with values that last only for the call.
func eachRow(db *sql.DB, query string, args []any, visit func([]sql.NullString)) error {
	rows, err := db.Query(query, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return err
	}
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		visit(values)
	}
	return rows.Err()
}

func queryText(db *sql.DB, query string, args ...any) (table [][]string, err error) {
	err = eachRow(db, query, args, func(values []sql.NullString) {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = value.String
			if !value.Valid {
				row[i] = "NULL"
			}
		}
		table = append(table, row)
	})
	return table, err
}

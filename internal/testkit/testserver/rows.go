package testserver

import (
	"context"
	"database/sql"
)

// Querier is the QueryContext of a pool or a connection.
type Querier func(ctx context.Context, query string, args ...any) (*sql.Rows, error)

// EachRow calls visit with values that last only for the call.
func EachRow(run Querier, query string, args []any, visit func([]sql.NullString)) error {
	rows, err := run(context.Background(), query, args...)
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

// QueryText returns all rows as text, with NULL spelt out.
func QueryText(run Querier, query string, args ...any) (table [][]string, err error) {
	err = EachRow(run, query, args, func(values []sql.NullString) {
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

// Package snapshot reads a table's existing rows into the row model, so that
// they come out as the binlog would give them.
package snapshot

import (
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// Table is how to read one table, as it is on the server now.
type Table struct {
	Shape *change.Table
	// Signature changes with the columns, and with the order of the key.
	Signature uint32
	// Estimate is the server's guess of the number of rows.
	Estimate int64

	// storedRowBytes is its guess of a row's size on disk, or 0.
	storedRowBytes int
	// textBytes guesses what a row's event has besides the bytes of its values.
	textBytes int

	definition *schema.Table
	columns    []column
	// inServerZone is explained in literals.go.
	inServerZone bool
	// index and order are empty if the rows cannot be read in chunks.
	index string
	order []orderPart
	// keys is for queries that need no more than the key.
	keys *Table
}

type orderPart struct {
	column     int
	descending bool
}

// fit sets a connection up for the table's queries. Text then comes in its
// column's charset, as in the binlog.
func (t *Table) fit(conn *server.Conn) error {
	if t.inServerZone {
		return conn.SetResults("NULL", server.DefaultZone)
	}
	return conn.SetResults("NULL", server.UTC)
}

// InChunks reports whether the table has a key that it can be walked by.
func (t *Table) InChunks() bool { return t.index != "" }

func (t *Table) nameOf(column int) string { return schema.Quote(t.Shape.Columns[column].Name) }

// all selects every row.
func (t *Table) all() string { return t.selectList() + " FROM " + schema.QuoteTable(t.definition.Name) }

func (t *Table) selectList() string {
	var list []string
	for i := range t.columns {
		list = append(list, t.selected(i))
	}
	// An ENUM sorts by its number.
	for _, part := range t.order {
		if t.isEnum(part.column) {
			list = append(list, "CAST("+t.nameOf(part.column)+" AS UNSIGNED)")
		}
	}
	return "SELECT " + strings.Join(list, ", ")
}

func (t *Table) isEnum(column int) bool { return t.Shape.Columns[column].Kind == change.KindEnum }

func (t *Table) walk(conditions []string, backwards bool, limit int) string {
	return t.selectList() + t.fromIndex(conditions, backwards, limit)
}

func (t *Table) fromIndex(conditions []string, backwards bool, limit int) string {
	var order []string
	for _, part := range t.order {
		order = append(order, t.nameOf(part.column))
		if part.descending != backwards {
			order[len(order)-1] += " DESC"
		}
	}
	return fmt.Sprintf(" FROM %s FORCE INDEX (%s) WHERE %s ORDER BY %s LIMIT %d", schema.QuoteTable(t.definition.Name), schema.Quote(t.index),
		strings.Join(append(conditions, "TRUE"), " AND "), strings.Join(order, ", "), limit)
}

// keyReader keeps the key of a result's last row.
type keyReader struct {
	*decoder
	server.RowBuffer
	last Cursor
}

func (r *keyReader) Row(data []byte) (err error) {
	r.last, err = r.keyOf(data)
	return err
}

// selectKey returns nil if the query has no row.
func (t *Table) selectKey(conn *server.Conn, sql string) (Cursor, error) {
	result := &keyReader{decoder: t.newDecoder()}
	err := conn.Select(sql, result)
	return result.last, err
}

// lastKey is nil for an empty table.
func (t *Table) lastKey(conn *server.Conn) (Cursor, error) {
	return t.keys.selectKey(conn, t.keys.walk(nil, true, 1))
}

// keyAfter is the key that lies so many rows after another, but no later than last.
func (t *Table) keyAfter(conn *server.Conn, after, last Cursor, rows int) (Cursor, error) {
	k := t.keys
	var names []string
	for i := range k.columns {
		names = append(names, k.nameOf(i))
	}
	// Comparing each row with last would make the count more than twice as slow. The result is
	// compared with after again, since the server copies it by its local time in an hour that clocks repeat.
	key, err := k.selectKey(conn, fmt.Sprintf("%s FROM (SELECT %s%s OFFSET %d) counted WHERE %s AND %s",
		k.selectList(), strings.Join(names, ", "), k.fromIndex([]string{k.beyond(after, false)}, false, 1), rows-1, k.beyond(after, false), k.beyond(last, true)))
	if key == nil {
		key = last
	}
	return key, err
}

// integer is the value of a key's first column if that is a rising integer, and otherwise nil.
func (t *Table) integer(key Cursor) *big.Int {
	if key == nil || t.order[0].descending || t.Shape.Columns[t.order[0].column].Kind != change.KindInteger {
		return nil
	}
	value, _ := new(big.Int).SetString(key[0], 10)
	return value
}

// between selects rows after one key, if that is not nil, up to and with another.
func (t *Table) between(after, last Cursor, limit int) string {
	// The server tests each row, and one BETWEEN costs it less than two comparisons.
	// Some versions get it wrong for bounds beyond the signed range.
	if from, to := t.integer(after), t.integer(last); len(t.order) == 1 && from != nil && from.Add(from, big.NewInt(1)).IsInt64() && to.IsInt64() {
		return t.walk([]string{fmt.Sprintf("%s BETWEEN %v AND %v", t.nameOf(t.order[0].column), from, to)}, false, limit)
	}
	conditions := []string{t.beyond(last, true)}
	if after != nil {
		conditions = append(conditions, t.beyond(after, false))
	}
	return t.walk(conditions, false, limit)
}

// beyond spells out a comparison of keys, since a server scans from the start
// for (a,b) > (1,2). Backwards it includes the key itself.
func (t *Table) beyond(key Cursor, backwards bool) string {
	var terms []string
	equal := ""
	for i, part := range t.order {
		less := part.descending != backwards
		operator, orEqual := ">", backwards && i == len(t.order)-1
		if less {
			operator = "<"
		}
		if orEqual {
			operator += "="
		}
		if t.isEnum(part.column) {
			terms = append(terms, equal+t.enumRange(part.column, key[i], less, orEqual))
		} else {
			terms = append(terms, equal+t.compare(part.column, operator, key[i]))
		}
		equal += t.compare(part.column, "=", key[i]) + " AND "
	}
	return "(" + strings.Join(terms, " OR ") + ")"
}

// enumRange lists the numbers, because only equality on an ENUM uses an index.
func (t *Table) enumRange(column int, bound string, less, orEqual bool) string {
	limit, _ := strconv.Atoi(bound)
	var numbers []string
	for n := range len(t.Shape.Columns[column].Labels) + 1 {
		if n == limit && orEqual || n != limit && (n < limit) == less {
			numbers = append(numbers, strconv.Itoa(n))
		}
	}
	if len(numbers) == 0 {
		return "FALSE"
	}
	return t.nameOf(column) + " IN (" + strings.Join(numbers, ",") + ")"
}

// matching selects rows by the JSON of their keys.
func (t *Table) matching(keys []string) string {
	terms := slices.Clone(keys)
	for i, key := range keys {
		var equal []string
		for name, value := range members(key) {
			column := slices.IndexFunc(t.Shape.Columns, func(c change.Column) bool { return c.Name == name })
			if column >= 0 {
				equal = append(equal, t.compare(column, "=", t.literal(column, value)))
			}
		}
		terms[i] = strings.Join(equal, " AND ")
		if len(equal) < len(t.order) {
			terms[i] = "FALSE" // from before DDL, which starts the table again
		}
	}
	return t.walk([]string{"(" + strings.Join(terms, " OR ") + ")"}, false, len(keys))
}

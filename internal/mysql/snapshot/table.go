// Package snapshot reads a table's existing rows into the row model, so that
// they come out as the binlog would give them.
package snapshot

import (
	"fmt"
	"hash/crc32"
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

	dialect    schema.Dialect
	definition *schema.Table
	columns    []column
	// inServerZone is explained in literals.go.
	inServerZone bool
	// index and order are empty if the rows cannot be read in chunks.
	index string
	order []orderPart
}

type orderPart struct {
	column     int
	descending bool
}

// Describe returns nil if there is no such table. It prepares conn for the one that it returns.
func Describe(conn *server.Conn, dialect schema.Dialect, name schema.Name) (*Table, error) {
	if _, err := conn.Query("SET character_set_results = utf8mb4"); err != nil {
		return nil, err
	}
	definition, err := schema.LoadTable(conn.Query, dialect, name)
	if definition == nil {
		return nil, err
	}
	t := &Table{Shape: change.NewTable(*definition.Shape()), dialect: dialect, definition: definition}
	t.inServerZone = slices.ContainsFunc(definition.Columns, func(c schema.Column) bool { return c.Virtual })
	if err := t.compileColumns(); err != nil {
		return nil, err
	}
	indexes, err := conn.Query("SHOW INDEX FROM " + schema.QuoteTable(name))
	if err != nil {
		return nil, err
	}
	t.findOrder(indexes)
	types, err := conn.Query("SELECT COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME FROM information_schema.COLUMNS" + schema.Where(name) + " ORDER BY ORDINAL_POSITION")
	if err != nil {
		return nil, err
	}
	t.Signature = crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %v", types, t.order))
	sizes, err := conn.Query("SELECT TABLE_ROWS FROM information_schema.TABLES" + schema.Where(name))
	if err != nil {
		return nil, err
	}
	if len(sizes) > 0 {
		t.Estimate, _ = strconv.ParseInt(sizes[0][0], 10, 64)
	}
	return t, t.Prepare(conn)
}

// Prepare fits a connection for the table's queries. Text then comes in its
// column's charset, as in the binlog.
func (t *Table) Prepare(conn *server.Conn) error {
	zone := "'+00:00'"
	if t.inServerZone {
		zone = server.DefaultZone
	}
	_, err := conn.Query("SET character_set_results = NULL, time_zone = " + zone)
	return err
}

// findOrder looks in SHOW INDEX for the key's index. One on a prefix cannot be
// walked in order, and no range of a SET uses an index.
func (t *Table) findOrder(indexes [][]string) {
	const nonUnique, indexName, columnName, direction, prefix, kind = 1, 2, 4, 5, 7, 10
	key := t.Shape.Key
	for start, row := range indexes {
		if len(key) == 0 || row[nonUnique] != "0" || row[kind] == "HASH" || start > 0 && indexes[start-1][indexName] == row[indexName] {
			continue
		}
		var order []orderPart
		for i, part := range indexes[start:min(start+len(key), len(indexes))] {
			c := t.Shape.Columns[key[i]]
			if part[indexName] == row[indexName] && strings.EqualFold(part[columnName], c.Name) && part[prefix] == "" && c.Kind != change.KindSet {
				order = append(order, orderPart{key[i], part[direction] == "D"})
			}
		}
		if len(order) == len(key) {
			t.index, t.order = row[indexName], order
			return
		}
	}
}

// InChunks reports whether the table has a key that it can be walked by.
func (t *Table) InChunks() bool { return t.index != "" }

func (t *Table) nameOf(column int) string { return schema.Quote(t.Shape.Columns[column].Name) }

// all selects every row.
func (t *Table) all() string {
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
	return "SELECT " + strings.Join(list, ", ") + " FROM " + schema.QuoteTable(t.definition.Name)
}

func (t *Table) isEnum(column int) bool { return t.Shape.Columns[column].Kind == change.KindEnum }

func (t *Table) walk(conditions []string, backwards bool, limit int) string {
	var order []string
	for _, part := range t.order {
		order = append(order, t.nameOf(part.column))
		if part.descending != backwards {
			order[len(order)-1] += " DESC"
		}
	}
	return fmt.Sprintf("%s FORCE INDEX (%s) WHERE %s ORDER BY %s LIMIT %d", t.all(), schema.Quote(t.index),
		strings.Join(append(conditions, "TRUE"), " AND "), strings.Join(order, ", "), limit)
}

// LastKey is nil for an empty table.
func (t *Table) LastKey(conn *server.Conn) (last Cursor, err error) {
	result := t.newDecoder(nil)
	result.emit = func(*change.Row, error) error {
		last = result.lastKey()
		return nil
	}
	err = conn.Select(t.walk(nil, true, 1), result)
	return last, err
}

// Range selects rows after one key, if that is not nil, up to and with another.
func (t *Table) Range(after, last Cursor, limit int) string {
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

// Matching selects rows by the JSON of their keys.
func (t *Table) Matching(keys []string) string {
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

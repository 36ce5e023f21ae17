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

// descriptions is what the server says of some tables. Asking for many at once
// costs little more than for one.
type descriptions struct {
	dialect schema.Dialect
	catalog *schema.Catalog
	// These are rows of information_schema, by the table's folded name.
	indexes, types, sizes map[schema.Name][][]string
}

func describe(conn *server.Conn, dialect schema.Dialect, names ...schema.Name) (*descriptions, error) {
	err := conn.SetResults("utf8mb4", utc)
	if err != nil {
		return nil, err
	}
	d := &descriptions{dialect: dialect}
	d.catalog, err = schema.LoadTables(conn.Query, dialect, names)
	byTable := func(columns, view, order string) map[schema.Name][][]string {
		if err != nil {
			return nil
		}
		var rows [][]string
		rows, err = conn.Query("SELECT TABLE_SCHEMA, TABLE_NAME, " + columns + " FROM information_schema." + view + schema.WhereAny(names) + order)
		grouped := map[schema.Name][][]string{}
		for _, row := range rows {
			name := dialect.Fold(schema.Name{Database: row[0], Table: row[1]})
			grouped[name] = append(grouped[name], row[2:])
		}
		return grouped
	}
	d.indexes = byTable("INDEX_NAME, NON_UNIQUE, INDEX_TYPE, COLUMN_NAME, SUB_PART, COLLATION", "STATISTICS", " ORDER BY SEQ_IN_INDEX")
	d.types = byTable("COLUMN_NAME, COLUMN_TYPE, COLLATION_NAME", "COLUMNS", " ORDER BY ORDINAL_POSITION")
	d.sizes = byTable("TABLE_ROWS, AVG_ROW_LENGTH", "TABLES", "")
	return d, err
}

// table returns nil if there is no such table.
func (d *descriptions) table(name schema.Name) (*Table, error) {
	definition := d.catalog.Table(name)
	if definition == nil {
		return nil, nil
	}
	t := &Table{Shape: change.NewTable(*definition.Shape()), definition: definition}
	t.inServerZone = slices.ContainsFunc(definition.Columns, func(c schema.Column) bool { return c.Virtual })
	if err := t.compileColumns(); err != nil {
		return nil, err
	}
	name = d.dialect.Fold(name)
	t.findOrder(d.indexes[name])
	t.Signature = crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %v", d.types[name], t.order))
	if sizes := d.sizes[name]; len(sizes) > 0 {
		t.Estimate, _ = strconv.ParseInt(sizes[0][0], 10, 64)
		t.storedRowBytes, _ = strconv.Atoi(sizes[0][1])
	}
	if t.InChunks() {
		t.keys = t.onlyKey()
	}
	return t, nil
}

// findOrder looks for the key's index. One on a prefix cannot be walked in
// order, and no range of a SET uses an index.
func (t *Table) findOrder(parts [][]string) {
	const indexName, nonUnique, kind, columnName, prefix, direction = 0, 1, 2, 3, 4, 5
	key := t.Shape.Key
	for _, index := range t.definition.Indexes {
		var order []orderPart
		own := slices.DeleteFunc(slices.Clone(parts), func(part []string) bool { return part[indexName] != index.Name })
		for i, part := range own[:min(len(key), len(own))] {
			c := t.Shape.Columns[key[i]]
			if part[nonUnique] == "0" && part[kind] != "HASH" && strings.EqualFold(part[columnName], c.Name) && part[prefix] == "" && c.Kind != change.KindSet {
				order = append(order, orderPart{key[i], part[direction] == "D"})
			}
		}
		if len(key) > 0 && len(order) == len(key) {
			t.index, t.order = index.Name, order
			return
		}
	}
}

// onlyKey is the table as if it had no other columns than its key's.
func (t *Table) onlyKey() *Table {
	keys := &Table{definition: &schema.Table{Name: t.definition.Name}, inServerZone: t.inServerZone, index: t.index}
	var shape change.Shape
	for i, part := range t.order {
		shape.Columns = append(shape.Columns, t.Shape.Columns[part.column])
		keys.definition.Columns = append(keys.definition.Columns, t.definition.Columns[part.column])
		keys.columns, keys.order = append(keys.columns, t.columns[part.column]), append(keys.order, orderPart{i, part.descending})
	}
	keys.Shape = change.NewTable(shape)
	return keys
}

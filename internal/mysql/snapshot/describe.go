package snapshot

import (
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/mysql/server"
)

// descriptions is what the server says of some tables. Asking for many at once
// costs little more than for one.
type descriptions struct {
	catalog *schema.Catalog
	details map[schema.Name]*schema.Details
}

func describe(conn *server.Conn, dialect schema.Dialect, names ...schema.Name) (d descriptions, err error) {
	if err := conn.SetResults("utf8mb4", server.UTC); err != nil {
		return d, err
	}
	d.catalog, d.details, err = schema.LoadTables(conn.Query, dialect, names)
	return d, err
}

// table returns nil if there is no such table.
func (d descriptions) table(name schema.Name) (*Table, error) {
	definition := d.catalog.Table(name)
	if definition == nil {
		return nil, nil
	}
	t := &Table{Shape: change.NewTable(*definition.Shape()), definition: definition}
	t.inServerZone = slices.ContainsFunc(definition.Columns, func(c schema.Column) bool { return c.Virtual })
	if err := t.compileColumns(); err != nil {
		return nil, err
	}
	details := d.details[definition.Name]
	t.findOrder(details.IndexParts)
	t.Signature = crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %v", details.Columns, t.order))
	t.Estimate, t.storedRowBytes = details.Rows, details.RowBytes
	if t.InChunks() {
		t.keys = t.onlyKey()
	}
	return t, nil
}

// findOrder looks for the key's index. One on a prefix cannot be walked in
// order, and no range of a SET uses an index.
func (t *Table) findOrder(parts []schema.IndexPart) {
	key := t.Shape.Key
	for _, index := range t.definition.Indexes {
		var order []orderPart
		own := slices.DeleteFunc(slices.Clone(parts), func(part schema.IndexPart) bool { return part.Index != index.Name })
		for i, part := range own[:min(len(key), len(own))] {
			c := t.Shape.Columns[key[i]]
			if part.IsUnique && !part.IsHash && strings.EqualFold(part.Column, c.Name) && !part.IsPrefix && c.Kind != change.KindSet {
				order = append(order, orderPart{key[i], part.IsDescending})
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

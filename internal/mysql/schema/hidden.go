package schema

import (
	"fmt"
	"slices"
)

// RowID is the last column of a table with no key on Aliyun's servers.
// They log it, and show it only where show_ipk_info is on.
const RowID = "__#alibaba_rds_row_id#__"

// MayHaveRowID reports whether Aliyun's servers would give the table a RowID.
func (t *Table) MayHaveRowID() bool {
	return t.Key() == nil && !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.AutoIncrement })
}

// IndexedExpressions counts the parts of functional indexes.
func (t *Table) IndexedExpressions() (count int) {
	for _, x := range t.Indexes {
		for _, part := range x.Parts {
			if part.Column == "" {
				count++
			}
		}
	}
	return count
}

// dropRowID makes a definition the same whether or not the server showed the
// RowID. It is no ordinary column: one that is added later comes before it.
func (t *Table) dropRowID() {
	t.Columns = slices.DeleteFunc(t.Columns, func(c Column) bool { return c.Name == RowID })
	t.Indexes = slices.DeleteFunc(t.Indexes, func(x Index) bool { return slices.Contains(x.Parts, Part{Column: RowID}) })
}

// addHiddenColumns appends what MariaDB logs after the declared columns.
func (t *Table) addHiddenColumns() {
	if t.Versioned && !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.RowEnd }) {
		t.Columns = append(t.Columns,
			Column{Name: "row_start", Type: "timestamp", Scale: 6, NotNull: true, Hidden: true},
			Column{Name: "row_end", Type: "timestamp", Scale: 6, NotNull: true, Hidden: true, RowEnd: true})
	}
	number := 0
	for _, index := range t.Indexes {
		if !index.Hashed {
			continue
		}
		name := ""
		for name == "" || t.position(name) >= 0 {
			number++
			name = fmt.Sprintf("DB_ROW_HASH_%d", number)
		}
		t.Columns = append(t.Columns, Column{Name: name, Type: "bigint", Unsigned: true, Hidden: true})
	}
}

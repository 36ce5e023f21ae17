// Package schema knows the columns, charsets and keys of MySQL tables at a
// point in the binlog: it reads them from a server and follows DDL from there.
package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

// Name identifies a table or, with an empty Table, a database.
type Name = change.Name

type rename = change.Rename

// Column is one column as the binlog carries it.
type Column struct {
	Name string `json:"name"`
	// Type is information_schema's DATA_TYPE: int, varchar, longblob, uuid...
	Type     string `json:"type"`
	Unsigned bool   `json:"unsigned,omitempty"`
	NotNull  bool   `json:"not_null,omitempty"`
	// Length counts the characters of CHAR and VARCHAR, the bytes of BINARY and
	// VARBINARY, the bits of BIT and the digits of DECIMAL. It is also the M of
	// FLOAT(M,D) and DOUBLE(M,D), and the dimensions of VECTOR.
	Length int `json:"length,omitempty"`
	// Scale counts the fraction digits of DECIMAL, TIME, DATETIME and TIMESTAMP.
	Scale int `json:"scale,omitempty"`
	// Charset is set for text, ENUM and SET. Only the last two can be "binary".
	Charset string `json:"charset,omitempty"`
	// Collation is empty if unknown, and for "binary".
	Collation string `json:"collation,omitempty"`
	// Labels of an ENUM or SET, in UTF-8.
	Labels []string `json:"labels,omitempty"`
	// DoubtfulLabels indexes the labels in which information_schema may have
	// put "?" for a character beyond utf8mb3.
	DoubtfulLabels []int `json:"doubtful_labels,omitempty"`
	// Width is the display width of an integer or YEAR, if the server prints one.
	Width    int  `json:"width,omitempty"`
	Zerofill bool `json:"zerofill,omitempty"`
	// Invisible is the user's INVISIBLE. Such a column is logged like any other.
	Invisible     bool `json:"invisible,omitempty"`
	AutoIncrement bool `json:"auto_increment,omitempty"`
	// Virtual marks a generated column that is not stored. It is still logged.
	Virtual bool `json:"virtual,omitempty"`
	// Compressed is MariaDB's COMPRESSED.
	Compressed bool `json:"compressed,omitempty"`
	// Hidden marks a column that the server logs but no user declared.
	Hidden bool `json:"hidden,omitempty"`
	// RowEnd marks the column that tells current rows of a system-versioned
	// table from history.
	RowEnd bool `json:"row_end,omitempty"`
	// OldTemporal marks MariaDB 5.3's storage format. A server setting that is
	// not logged decides it, so after DDL only the table map's type is sure.
	OldTemporal bool `json:"old_temporal,omitempty"`
}

var labelEscapes = strings.NewReplacer(`'`, `''`, `\`, `\\`, "\n", `\n`, "\r", `\r`, "\x00", `\0`)

// SQLType is the type as information_schema's COLUMN_TYPE has it, less
// MariaDB's comments.
func (c *Column) SQLType() string {
	text := c.Type
	switch family := c.family(); {
	case family == labelled:
		quoted := make([]string, len(c.Labels))
		for i, label := range c.Labels {
			quoted[i] = "'" + labelEscapes.Replace(label) + "'"
		}
		text += "(" + strings.Join(quoted, ",") + ")"
	case family == fractional && c.Length > 0:
		text += fmt.Sprintf("(%d,%d)", c.Length, c.Scale)
	case family == sizedString || c.Length+c.Scale+c.Width > 0:
		text += fmt.Sprintf("(%d)", max(c.Length, c.Scale, c.Width))
	}
	if c.Unsigned {
		text += " unsigned"
	}
	if c.Zerofill {
		text += " zerofill"
	}
	return text
}

// Neutral describes the column in the terms of the change model.
func (c *Column) Neutral() change.Column {
	t := dataTypes[c.Type]
	neutral := change.Column{
		Name: c.Name, Kind: t.kind, Length: c.Length, Scale: c.Scale, Unsigned: c.Unsigned, NotNull: c.NotNull,
		Labels: c.Labels, MySQLType: c.SQLType(), Charset: c.Charset, Collation: c.Collation,
	}
	if t.kind == change.KindInteger || t.kind == change.KindFloat {
		neutral.Size = t.bytes
	}
	return neutral
}

// Table is a table's definition. It must not change once it is in a catalog.
type Table struct {
	Name Name `json:"-"`
	// Columns are in binlog order. Hidden ones come last.
	Columns []Column `json:"columns"`
	// Indexes has the unique ones first, in the server's order.
	Indexes []Index `json:"indexes,omitempty"`
	// Charset and Collation are the defaults for new columns, or empty if unknown.
	Charset   string `json:"charset,omitempty"`
	Collation string `json:"collation,omitempty"`
	// Engine is in lower case, and set only on MariaDB.
	Engine string `json:"engine,omitempty"`
	// Versioned is MariaDB's WITH SYSTEM VERSIONING.
	Versioned bool `json:"versioned,omitempty"`
	// Sequence marks a MariaDB sequence, which is logged as a one-row table.
	Sequence bool `json:"sequence,omitempty"`

	// Shadow is set on the shadow table of an online schema change, if all its DDL was seen.
	Shadow *Shadow `json:"shadow,omitempty"`
	// HasOnlyKey marks a definition whose source tells no index but the key. No catalog holds one.
	HasOnlyKey bool `json:"-"`

	// The two doubts below never affect this definition's key. They make Apply
	// lose the table once a statement would let them.

	// KeyOrderUnsure says that the server may have the unique indexes after the
	// primary key in another order.
	KeyOrderUnsure bool `json:"key_order_unsure,omitempty"`
	// IndexNamesUnsure says that the server may have made up other names, or
	// dropped an index that is still listed here.
	IndexNamesUnsure bool `json:"index_names_unsure,omitempty"`
}

// Key gives the positions in Columns of the primary key, or of the NOT NULL
// UNIQUE key that the server promotes to one, in key order; or else nil. The
// row end of a versioned table is left out.
func (t *Table) Key() []int {
	i := slices.IndexFunc(t.Indexes, t.identifiesRows)
	if i < 0 || i > 0 && t.Engine != "" { // MariaDB looks at the first index only
		return nil
	}
	var key []int
	for _, part := range t.Indexes[i].Parts {
		key = append(key, t.position(part.Column))
	}
	return key
}

// Shape is the table as later components see it, without its hidden columns. It
// is nil for a nil table, so it can follow Catalog.Table.
func (t *Table) Shape() *change.Shape {
	if t == nil {
		return nil
	}
	shape := &change.Shape{Database: t.Name.Database, Name: t.Name.Table, Key: t.Key()}
	for _, c := range t.declaredColumns() {
		shape.Columns = append(shape.Columns, c.Neutral())
	}
	if !t.HasOnlyKey {
		shape.Uniques = t.uniques()
	}
	return shape
}

// uniques leaves out a key that may be gone, since a copy that enforced it could lose rows.
func (t *Table) uniques() []change.Unique {
	uniques := []change.Unique{}
	for _, x := range t.Indexes {
		if !x.Unique || x.Hashed || x.MayBeDropped {
			continue
		}
		unique := change.Unique{IsPrimary: x.primary()}
		for _, part := range x.Parts {
			unique.Parts = append(unique.Parts, change.KeyPart{Column: t.position(part.Column), Prefix: part.Prefix})
		}
		switch {
		case slices.ContainsFunc(unique.Parts, func(p change.KeyPart) bool { return p.Column < 0 }): // an expression
		case unique.IsPrimary:
			uniques = slices.Insert(uniques, 0, unique)
		default:
			uniques = append(uniques, unique)
		}
	}
	return uniques
}

// position finds a column that a user declared, or returns -1.
func (t *Table) position(name string) int {
	return slices.IndexFunc(t.Columns, func(c Column) bool { return !c.Hidden && strings.EqualFold(c.Name, name) })
}

func (t *Table) declaredColumns() []Column {
	return slices.DeleteFunc(slices.Clone(t.Columns), func(c Column) bool { return c.Hidden })
}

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

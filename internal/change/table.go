// Package change is the row model that every change source fills, and the one
// encoder of the change event.
package change

import (
	"fmt"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// Op is the kind of a change.
type Op uint8

// The kinds of change.
const (
	Insert Op = iota
	Update
	Delete
	Snapshot
	Truncate
	DDL
)

// OpNames are the names that users see, indexed by Op.
var OpNames = [...]string{"insert", "update", "delete", "snapshot", "truncate", "ddl"}

func (op Op) String() string { return OpNames[op] }

// IsRow reports whether a change of this kind is one row, and not a statement.
func (op Op) IsRow() bool { return op != Truncate && op != DDL }

// Shape describes a table at one time.
type Shape struct {
	Database string
	Schema   string // only where the source has one
	Name     string // empty for DDL on a database
	Columns  []Column
	// Key indexes Columns, in key order. It is nil for a table with no key.
	Key []int
	// Uniques are the table's unique keys on plain columns, the primary one first. It is
	// nil where the source does not tell them.
	Uniques []Unique
}

// Unique is a unique key.
type Unique struct {
	IsPrimary bool
	Parts     []KeyPart
}

// KeyPart is one column of a unique key.
type KeyPart struct {
	// Column indexes Shape.Columns.
	Column int
	// Prefix is 0 if the whole column counts.
	Prefix int
}

// Table is a Shape with the JSON text that its events share. It never changes.
type Table struct {
	Shape
	heads [len(OpNames)]string // each event up to the value of "key"
	names []Label              // each column as `,"name":`

	// Metadata values are `any`; boxing them once saves allocations per row.
	databaseMeta, nameMeta any
	// rows is the shape of its row events, and ddl that of a statement which may change it.
	rows, ddl shapeID
	// effect is set on the table of a statement, which no other event shares.
	effect *Effect
}

// NewTable compiles a shape. Sources keep the result while the shape holds.
func NewTable(shape Shape) *Table {
	t := &Table{Shape: shape, databaseMeta: shape.Database, nameMeta: shape.Name}
	identity := appendName([]byte(`","database":`), shape.Database)
	if shape.Schema != "" {
		identity = appendName(append(identity, `,"schema":`...), shape.Schema)
	}
	identity = appendName(append(identity, `,"table":`...), shape.Name)
	for op, name := range OpNames {
		t.heads[op] = `{"op":"` + name + string(identity) + `,"key":`
	}
	for _, column := range shape.Columns {
		t.names = append(t.names, newLabel(","+string(jsonwrite.AppendString(nil, column.Name))+":"))
	}
	t.ddl.table = string(identity)
	t.rows = shapeID{table: t.ddl.table, columns: fmt.Sprint(shape.Columns, shape.Key)}
	return t
}

func appendName(dst []byte, name string) []byte {
	if name == "" {
		return append(dst, "null"...)
	}
	return jsonwrite.AppendString(dst, name)
}

// Label is what goes before a column's value in every row: `,"name":`.
type Label struct {
	text string
	// padded is copied whole if the text fits in it, which saves a call.
	padded [16]byte
}

func newLabel(text string) Label {
	l := Label{text: text}
	copy(l.padded[:], text)
	return l
}

// Label is that of a column.
func (t *Table) Label(column int) Label { return t.names[column] }

// AppendTo may overwrite dst's spare capacity.
func (l *Label) AppendTo(dst []byte) []byte {
	if room := dst[len(dst):cap(dst)]; len(l.text) <= len(l.padded) && len(room) >= len(l.padded) {
		*(*[16]byte)(room[:16]) = l.padded
		return dst[:len(dst)+len(l.text)]
	}
	return append(dst, l.text...)
}

// Kind is a column's type in terms that belong to no one database. It tells
// what the column's JSON values mean.
type Kind uint8

// The kinds of column.
const (
	// KindUnknown is for a column whose type the source does not tell.
	KindUnknown Kind = iota
	KindBoolean
	KindInteger
	KindDecimal // an exact number, written as a string
	KindFloat
	KindBits // up to 64 bits, written as an unsigned integer

	KindChar    // text of a fixed length
	KindVarChar // text up to a length
	KindText    // text with no declared length

	// These three are written in base64.
	KindBinary    // bytes of a fixed length
	KindVarBinary // bytes up to a length
	KindBlob      // bytes with no declared length

	KindEnum // one of the labels
	KindSet  // some of the labels, joined by commas

	KindYear
	KindDate
	KindTime
	KindDateTime  // a date and time in no zone
	KindTimestamp // an instant

	KindJSON
	KindPoint    // a geometry that is always a point
	KindGeometry // four bytes of SRID and then WKB, written in base64
	KindVector
	KindUUID
	KindAddress // of IPv4 or IPv6
)

// IsBytes reports whether values of this kind are written in base64.
func (k Kind) IsBytes() bool {
	return k == KindBinary || k == KindVarBinary || k == KindBlob || k == KindPoint || k == KindGeometry
}

// Column is what a later component needs to know of a column. A number that the
// source does not tell is zero.
type Column struct {
	Name string
	Kind Kind
	// Size is the number of bytes in an integer or a float.
	Size int
	// Length is the declared number of characters, bytes, bits, digits or dimensions.
	Length int
	// Scale is the number of digits after the point.
	Scale    int
	Unsigned bool
	NotNull  bool
	// Labels are those of an enum or a set.
	Labels []string
	// MySQLType is the type as a MySQL source spells it, such as "decimal(10,2)
	// unsigned", for formats that must print it. It is empty for other databases.
	MySQLType string
	// Charset is MySQL's name for that of a text column, or empty if unknown.
	Charset string
	// Collation is MySQL's name for that of a text column, or empty if it is not surely known.
	Collation string
	// IsVague is set if the source tells neither the length nor the sign.
	IsVague bool
}

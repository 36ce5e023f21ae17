package change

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
}

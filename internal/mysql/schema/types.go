package schema

import (
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
)

const binaryCharset = "binary"

// family groups the types that take the same arguments.
type family int

const (
	plain family = iota
	integer
	fractional
	clock // has fraction digits
	sizedString
	largeString
	labelled
	spatial
)

// dataType is what follows from a type's name alone.
type dataType struct {
	kind   change.Kind
	family family
	// bytes is the size of each value, not counting fraction digits, or 0 if that varies.
	bytes int
}

// dataTypes has each type under its name in information_schema.
var dataTypes = map[string]dataType{
	"tinyint": {change.KindInteger, integer, 1}, "smallint": {change.KindInteger, integer, 2},
	"mediumint": {change.KindInteger, integer, 3}, "int": {change.KindInteger, integer, 4}, "bigint": {change.KindInteger, integer, 8},
	"decimal": {change.KindDecimal, fractional, 0}, "float": {change.KindFloat, fractional, 4}, "double": {change.KindFloat, fractional, 8},
	"year": {change.KindYear, plain, 1}, "date": {change.KindDate, plain, 3}, "time": {change.KindTime, clock, 3},
	"datetime": {change.KindDateTime, clock, 5}, "timestamp": {change.KindTimestamp, clock, 4},
	"char": {change.KindChar, sizedString, 0}, "varchar": {change.KindVarChar, sizedString, 0},
	"binary": {change.KindBinary, sizedString, 0}, "varbinary": {change.KindVarBinary, sizedString, 0},
	"tinytext": largeText, "text": largeText, "mediumtext": largeText, "longtext": largeText,
	"tinyblob": largeBlob, "blob": largeBlob, "mediumblob": largeBlob, "longblob": largeBlob,
	"enum": {change.KindEnum, labelled, 0}, "set": {change.KindSet, labelled, 0},
	"point": {change.KindPoint, spatial, 0}, "geometry": geometry, "linestring": geometry, "polygon": geometry, "multipoint": geometry,
	"multilinestring": geometry, "multipolygon": geometry, "geometrycollection": geometry, "geomcollection": geometry,
	"bit": {kind: change.KindBits}, "json": {kind: change.KindJSON}, "vector": {kind: change.KindVector},
	"uuid": {change.KindUUID, plain, 16}, "inet4": {change.KindAddress, plain, 4}, "inet6": {change.KindAddress, plain, 16},
}

var (
	largeText = dataType{kind: change.KindText, family: largeString}
	largeBlob = dataType{kind: change.KindBlob, family: largeString}
	geometry  = dataType{kind: change.KindGeometry, family: spatial}
)

// KindOf is the neutral kind of a type, by its name in information_schema.
func KindOf(typeName string) change.Kind { return dataTypes[typeName].kind }

func (c *Column) family() family { return dataTypes[c.Type].family }

// isString is true of text and bytes, but not of ENUM and SET.
func (c *Column) isString() bool { return c.family() == sizedString || c.family() == largeString }

// binaryTwin turns a text type into what it is with CHARSET binary.
var binaryTwin = strings.NewReplacer("char", "binary", "text", "blob").Replace

// capacities are the bytes that TEXT and BLOB hold with each prefix.
var capacities = []struct {
	prefix string
	bytes  int64
}{{"tiny", 1<<8 - 1}, {"", 1<<16 - 1}, {"medium", 1<<24 - 1}, {"long", 1<<32 - 1}}

func (c *Column) hasCharset() bool {
	return c.isString() && !KindOf(c.Type).IsBytes() || c.family() == labelled
}

// keyBytes is the room that the whole column takes in an index.
func (c *Column) keyBytes() int {
	decimalBytes := func(digits int) int { return digits/9*4 + (digits%9+1)/2 }
	switch {
	case c.family() == sizedString:
		return c.Length * bytesPerCharacter(c.Charset)
	case c.family() == clock:
		return dataTypes[c.Type].bytes + (c.Scale+1)/2
	case c.Type == "decimal":
		return decimalBytes(c.Length-c.Scale) + decimalBytes(c.Scale)
	case c.Type == "bit":
		return (c.Length + 7) / 8
	case c.Type == "enum":
		return min(2, 1+len(c.Labels)/256)
	case c.Type == "set" && len(c.Labels) > 32:
		return 8
	case c.Type == "set":
		return (len(c.Labels) + 7) / 8
	}
	return dataTypes[c.Type].bytes
}

func bytesPerCharacter(name string) int {
	if c, err := charset.Lookup(name); err == nil {
		return c.MaxBytes()
	}
	return 1
}

// characters is how many a TEXT or BLOB column is sure to hold, or else 0.
func (c *Column) characters() int64 {
	for _, capacity := range capacities {
		if c.Type == capacity.prefix+"text" || c.Type == capacity.prefix+"blob" {
			return capacity.bytes / int64(bytesPerCharacter(c.Charset))
		}
	}
	return 0
}

// setCharset gives a string column its charset, and the type that follows from
// it. A TEXT or BLOB with a size becomes the smallest that holds as much.
func (c *Column) setCharset(name string, size int64, d Dialect) {
	c.Charset = name
	width := int64(bytesPerCharacter(name))
	maxVarchar := int64(65535)
	if d.MariaDB {
		maxVarchar = 65532
	}
	// Outside strict mode, an overlong VARCHAR is not an error.
	if strings.HasPrefix(c.Type, "var") && int64(c.Length)*width > maxVarchar {
		size, c.Length = int64(c.Length), 0
	}
	if size > 0 {
		i := 0
		for i < len(capacities)-1 && capacities[i].bytes < size*width {
			i++
		}
		c.Type = capacities[i].prefix + "text"
	}
	if name == binaryCharset && c.family() != labelled {
		c.Type, c.Charset = binaryTwin(c.Type), ""
	}
}

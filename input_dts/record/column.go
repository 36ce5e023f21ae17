package record

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// What each source's dataTypeNumber stands for.
var (
	mysqlTypes = map[int]string{
		0: "decimal", 1: "tinyint", 2: "smallint", 3: "int", 4: "float", 5: "double", 7: "timestamp", 8: "bigint",
		9: "mediumint", 10: "date", 11: "time", 12: "datetime", 13: "year", 14: "date", 15: "varchar", 16: "bit",
		17: "timestamp", 18: "datetime", 19: "time", 245: "json", 246: "decimal", 247: "enum", 248: "set",
		249: "tinyblob", 250: "mediumblob", 251: "longblob", 252: "blob", 253: "varchar", 254: "char", 255: "geometry",
	}
	postgresTypes = map[int]change.Column{
		16: {Kind: change.KindBoolean}, 17: {Kind: change.KindBlob}, 25: {Kind: change.KindText},
		20: {Kind: change.KindInteger, Size: 8}, 21: {Kind: change.KindInteger, Size: 2}, 23: {Kind: change.KindInteger, Size: 4},
		700: {Kind: change.KindFloat, Size: 4}, 701: {Kind: change.KindFloat, Size: 8},
		1042: {Kind: change.KindChar}, 1043: {Kind: change.KindVarChar}, 114: {Kind: change.KindJSON}, 3802: {Kind: change.KindJSON},
		1082: {Kind: change.KindDate}, 1083: {Kind: change.KindTime}, 1114: {Kind: change.KindDateTime}, 1184: {Kind: change.KindTimestamp},
	}
	oracleTypes = map[int]change.Column{
		1: {Kind: change.KindVarChar}, 96: {Kind: change.KindChar}, 112: {Kind: change.KindText},
		23: {Kind: change.KindVarBinary}, 24: {Kind: change.KindBlob}, 113: {Kind: change.KindBlob},
		100: {Kind: change.KindFloat, Size: 4}, 101: {Kind: change.KindFloat, Size: 8},
	}
)

// The kinds that share a type code and differ by charset, and the words for them in MySQL's type names.
var (
	textKinds   = []change.Kind{change.KindChar, change.KindVarChar, change.KindText}
	binaryKinds = []change.Kind{change.KindBinary, change.KindVarBinary, change.KindBlob}
	toText      = strings.NewReplacer("binary", "char", "blob", "text")
	toBinary    = strings.NewReplacer("char", "binary", "text", "blob")
)

type column struct {
	change.Column

	// charsetName is that of the last Character value; charset is nil for `binary`.
	charsetName string
	charset     *charset.Charset
	// given is what the user says of values that name no charset, or nil.
	given *Encoding

	// typeName is that of the last BinaryObject or TextObject, and says what that holds.
	typeName             string
	holdsText, holdsJSON bool
}

func newColumn(name string, source sourceType, code int) column {
	var c change.Column
	switch {
	case source.isMySQL():
		c = (&schema.Column{Type: mysqlTypes[code]}).Neutral()
		c.MySQLType = mysqlTypes[code] // the record tells no length
	case source.isPostgreSQL():
		c = postgresTypes[code]
	case source == sourceOracle:
		c = oracleTypes[code]
	}
	c.Name = name
	// Where the record does not tell a width, the largest loses nothing.
	switch c.Kind {
	case change.KindBits:
		c.Length = 64
	case change.KindTime, change.KindDateTime, change.KindTimestamp:
		c.Scale = 6
	}
	return column{Column: c}
}

func (c *column) floatBits() int {
	if c.Kind == change.KindFloat && c.Size == 4 {
		return 32
	}
	return 64
}

// setBinary notes whether a column holds bytes or text, which may change its kind.
func (p *plan) setBinary(c *column, isBinary bool) {
	from, to, words := binaryKinds, textKinds, toText
	if isBinary {
		from, to, words = textKinds, binaryKinds, toBinary
	}
	if i := slices.Index(from, c.Kind); i >= 0 {
		c.Kind, c.MySQLType, c.charsetName = to[i], words.Replace(c.MySQLType), ""
		p.refined = true
	}
}

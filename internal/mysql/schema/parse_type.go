package schema

import (
	"cmp"
	"encoding/hex"
	"math/big"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

type alias struct{ phrase, name string }

// aliases has longer phrases before those that they start with.
var aliases = []alias{
	{"INTEGER", "int"}, {"INT1", "tinyint"}, {"INT2", "smallint"}, {"INT3", "mediumint"}, {"MIDDLEINT", "mediumint"},
	{"INT4", "int"}, {"INT8", "bigint"}, {"DEC", "decimal"}, {"NUMERIC", "decimal"}, {"FIXED", "decimal"},
	{"FLOAT4", "float"}, {"FLOAT8 PRECISION", "double"}, {"FLOAT8", "double"}, {"DOUBLE PRECISION", "double"},
	{"CHAR VARYING", "varchar"}, {"CHARACTER VARYING", "varchar"}, {"VARCHARACTER", "varchar"}, {"CHARACTER", "char"},
	{"LONG VARBINARY", "mediumblob"}, {"LONG VARCHAR", "mediumtext"}, {"LONG VARCHARACTER", "mediumtext"},
	{"LONG CHAR VARYING", "mediumtext"}, {"LONG CHARACTER VARYING", "mediumtext"}, {"LONG", "mediumtext"},
	{"SQL_TSI_YEAR", "year"},
	{"MARIADB_SCHEMA . DATE", "date"}, {"MARIADB_SCHEMA . TIMESTAMP", "timestamp"},
	{"ORACLE_SCHEMA . DATE", "datetime"}, {"MAXDB_SCHEMA . TIMESTAMP", "datetime"},
}

var oracleAliases = []alias{{"VARCHAR2", "varchar"}, {"RAW", "varbinary"}, {"CLOB", "longtext"}, {"DATE", "datetime"}}

// displayWidths are the defaults, signed and unsigned.
var displayWidths = map[string][2]int{
	"tinyint": {4, 3}, "smallint": {6, 5}, "mediumint": {9, 8}, "int": {11, 10}, "bigint": {20, 20},
}

func (p *parser) acceptAlias(list []alias, c *columnSpec) bool {
	for _, alias := range list {
		if p.accept(alias.phrase) {
			c.Type = alias.name
			return true
		}
	}
	return false
}

func (p *parser) typeName(c *columnSpec) {
	mode := func(bit uint64) bool { return p.dialect.MariaDB && p.query.SQLMode&bit != 0 }
	switch {
	case mode(modeOracle) && p.acceptAlias(oracleAliases, c), p.acceptAlias(aliases, c):
	case mode(modeOracle) && p.accept("NUMBER"):
		c.Type = "double"
		if p.at("(") {
			c.Type = "decimal"
		}
	case mode(modeOracle) && !p.at("BLOB (") && p.accept("BLOB"):
		c.Type = "longblob"
	case mode(modeMaxDB) && p.accept("TIMESTAMP"):
		c.Type = "datetime"
	case p.accept("BOOL", "BOOLEAN"):
		c.Type, c.Width = "tinyint", 1
	case p.accept("SERIAL"):
		c.Type, c.Unsigned = "bigint", true
		c.makeSerial()
	case p.accept("REAL"):
		c.Type = "double"
		if p.query.SQLMode&modeRealAsFloat != 0 {
			c.Type = "float"
		}
	case p.accept("NVARCHAR", "NCHAR VARCHAR", "NCHAR VARCHARACTER", "NCHAR VARYING", "NATIONAL VARCHAR",
		"NATIONAL VARCHARACTER", "NATIONAL CHAR VARYING", "NATIONAL CHARACTER VARYING"):
		c.Type, c.Charset = "varchar", "utf8mb3"
	case p.accept("NCHAR", "NATIONAL CHAR", "NATIONAL CHARACTER"):
		c.Type, c.Charset = "char", "utf8mb3"
	case !p.dialect.isGuess && p.acceptMariaDB("JSON"):
		c.Type, c.Charset = "longtext", "utf8mb4"
		c.collation.imply("utf8mb4_bin")
	case p.dialect.isMySQL8() && p.accept("GEOMETRYCOLLECTION"):
		c.Type = "geomcollection"
	case p.token.isName() && KindOf(strings.ToLower(p.token.text)) != change.KindUnknown:
		c.Type = strings.ToLower(p.name())
	default:
		p.fail("a known column type")
	}
}

// columnType reads a type up to its sign, as in DDL and in COLUMN_TYPE.
func (p *parser) columnType(c *columnSpec) {
	p.typeName(c)
	var arguments []int64
	if p.accept("(") {
		for more := true; more; more = p.accept(",") {
			if c.family() == labelled {
				c.labels = append(c.labels, p.label())
			} else {
				arguments = append(arguments, p.number())
			}
		}
		p.expect(")")
	}
	for p.at("SIGNED", "UNSIGNED", "ZEROFILL") {
		word := p.advance()
		if c.Type != "year" {
			c.Zerofill = c.Zerofill || word.is("ZEROFILL")
			c.Unsigned = c.Unsigned || !word.is("SIGNED")
		}
	}
	c.setArguments(arguments, p.dialect)
	c.onMySQL57 = p.dialect.IsMySQL57()
}

func (c *columnSpec) setArguments(arguments []int64, d Dialect) {
	var given [2]int64
	copy(given[:], arguments)
	first, second := int(given[0]), int(given[1])
	switch family := c.family(); {
	case family == integer:
		c.setWidth(cmp.Or(first, c.Width), d)
	case c.Type == "year" && d.printsWidths() && first == 2:
		c.Width = 2
	case c.Type == "year" && d.printsWidths():
		c.Width = 4
	case c.Type == "decimal":
		c.Length, c.Scale = cmp.Or(first, 10), second
	case family == fractional && len(arguments) == 2:
		c.Length, c.Scale = first, second
	case c.Type == "float" && first > 24:
		c.Type = "double"
	case family == clock:
		c.Scale = first
	case family == sizedString && len(arguments) > 0:
		c.Length = first
	case family == sizedString || c.Type == "bit":
		c.Length = cmp.Or(first, 1)
	case c.Type == "vector":
		c.Length = cmp.Or(first, 2048)
	case family == largeString:
		c.size = given[0]
		if len(arguments) > 0 && d.isMySQL8() {
			c.size = max(c.size, 1) // TEXT(0) is TINYTEXT
		}
	}
}

// printsWidths reports whether the server has int(11) where MySQL now has int.
func (d Dialect) printsWidths() bool { return d.MariaDB || d.IsMySQLBefore(80019) }

func (c *columnSpec) setWidth(width int, d Dialect) {
	switch {
	case !d.printsWidths() && !c.Zerofill && (c.Type != "tinyint" || width != 1 || c.Unsigned):
		c.Width = 0 // kept only for ZEROFILL and booleans
	case width > 0:
		c.Width = width
	case c.Unsigned:
		c.Width = displayWidths[c.Type][1]
	default:
		c.Width = displayWidths[c.Type][0]
	}
}

func (p *parser) label() label {
	if p.token.kind == stringToken {
		text := p.advance().text
		if p.dialect.IsMySQL57() {
			text, _, _ = strings.Cut(text, "\x00") // it stores labels as C strings
		}
		// The server writes its own text in utf8mb3, and escapes in any sql_mode.
		garbled := strings.Contains(text, "?") || p.query.SQLMode&modeNoBackslashEscapes != 0 && strings.Contains(text, `\`)
		return label{text: text, doubtful: garbled && p.serverWritten}
	}
	raw, ok := p.bytesLiteral()
	if !ok {
		p.fail("a label")
	}
	return label{text: raw, raw: true}
}

// bytesLiteral reads bytes that are written in hex or in bits.
func (p *parser) bytesLiteral() (_ string, ok bool) {
	base, digits := "", ""
	switch word := p.advance(); {
	case (word.is("X") || word.is("B")) && p.token.kind == stringToken:
		base, digits = strings.ToLower(word.text), p.advance().text
	case word.kind == wordToken && len(word.text) > 2 && word.text[0] == '0':
		base, digits = word.text[1:2], word.text[2:]
	}
	if base == "x" {
		if raw, err := hex.DecodeString(strings.Repeat("0", len(digits)%2) + digits); err == nil {
			return string(raw), true
		}
	}
	if base == "b" && len(digits) <= 8*1020 && strings.Trim(digits, "01") == "" {
		bits, _ := new(big.Int).SetString("0"+digits, 2)
		return string(bits.FillBytes(make([]byte, (len(digits)+7)/8))), true
	}
	return "", false
}

// ParseColumnType reads a type in any of DDL's spellings, such as SERIAL or
// NUMERIC(8, 3) UNSIGNED. Attributes after the sign are ignored.
func ParseColumnType(text string) (Column, error) {
	var spec columnSpec
	p := newParser(Query{SQL: text}, Dialect{})
	p.columnType(&spec)
	for _, label := range spec.labels {
		// The server drops a label's trailing spaces.
		spec.Labels = append(spec.Labels, strings.TrimRight(label.text, " "))
	}
	return spec.Column, p.err
}

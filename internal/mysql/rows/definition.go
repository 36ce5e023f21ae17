package rows

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// mariaDBWithVectors is the first version with VECTOR, which it logs as a VARBINARY.
const mariaDBWithVectors = 110700

var blobPrefixes = map[int]string{1: "tiny", 2: "", 3: "medium", 4: "long"}

// typesOfWire lists the column types that are logged under each code. The
// first is the one to assume when only the code is known.
var typesOfWire = map[byte][]string{
	mysql.MYSQL_TYPE_TINY: {"tinyint"}, mysql.MYSQL_TYPE_SHORT: {"smallint"}, mysql.MYSQL_TYPE_INT24: {"mediumint"},
	mysql.MYSQL_TYPE_LONG: {"int"}, mysql.MYSQL_TYPE_LONGLONG: {"bigint"}, mysql.MYSQL_TYPE_NEWDECIMAL: {"decimal"},
	mysql.MYSQL_TYPE_FLOAT: {"float"}, mysql.MYSQL_TYPE_DOUBLE: {"double"}, mysql.MYSQL_TYPE_BIT: {"bit"},
	mysql.MYSQL_TYPE_YEAR: {"year"}, mysql.MYSQL_TYPE_DATE: {"date"},
	mysql.MYSQL_TYPE_TIME: {"time"}, mysql.MYSQL_TYPE_TIME2: {"time"},
	mysql.MYSQL_TYPE_DATETIME: {"datetime"}, mysql.MYSQL_TYPE_DATETIME2: {"datetime"},
	mysql.MYSQL_TYPE_TIMESTAMP: {"timestamp"}, mysql.MYSQL_TYPE_TIMESTAMP2: {"timestamp"},
	mysql.MYSQL_TYPE_STRING:  {"char", "binary", "uuid", "inet6", "inet4"},
	mysql.MYSQL_TYPE_VARCHAR: {"varchar", "varbinary", "vector"}, typeCompressedVarchar: {"varchar", "varbinary"},
	mysql.MYSQL_TYPE_BLOB: {"text", "blob"}, typeCompressedBlob: {"text", "blob"},
	mysql.MYSQL_TYPE_ENUM: {"enum"}, mysql.MYSQL_TYPE_SET: {"set"},
	mysql.MYSQL_TYPE_JSON: {"json"}, mysql.MYSQL_TYPE_VECTOR: {"vector"},
	mysql.MYSQL_TYPE_GEOMETRY: {
		"geometry", "point", "linestring", "polygon", "multipoint", "multilinestring", "multipolygon",
		"geometrycollection", "geomcollection",
	},
}

func (l *logged) isBlob() bool {
	return l.wire == mysql.MYSQL_TYPE_BLOB || l.wire == typeCompressedBlob
}

func (l *logged) isOldTemporal() bool {
	return l.wire == mysql.MYSQL_TYPE_TIME || l.wire == mysql.MYSQL_TYPE_DATETIME || l.wire == mysql.MYSQL_TYPE_TIMESTAMP
}

func (l *logged) possibleTypes() []string {
	types := typesOfWire[l.wire]
	if l.isBlob() {
		return []string{blobPrefixes[l.size] + types[0], blobPrefixes[l.size] + types[1]}
	}
	return types
}

// characters is the declared length of a CHAR, VARCHAR, BINARY or VARBINARY.
func (l *logged) characters(charsetName string) int {
	size := l.size
	if l.wire == typeCompressedVarchar {
		size-- // the header of a value that is not compressed
	}
	if c, err := charset.Lookup(charsetName); err == nil {
		return size / c.MaxBytes()
	}
	return size
}

// contradiction says how the logged column differs from a definition, if it does.
func (l *logged) contradiction(c *schema.Column) string {
	switch {
	case !slices.Contains(l.possibleTypes(), c.Type):
		return fmt.Sprintf("it is logged as type code %d, not as %s", l.wire, c.SQLType())
	case c.Hidden:
		return ""
	case l.name != "" && !strings.EqualFold(l.name, c.Name):
		return "it is logged under the name " + l.name
	case l.hasSign && l.unsigned != c.Unsigned && c.Type != "year":
		return "it is logged with another signedness"
	case l.charset != "" && l.charset != cmp.Or(c.Charset, binaryCharset):
		return "it is logged with the charset " + l.charset
	case !l.hasSizeOf(c):
		return "it is logged with another size than " + c.SQLType()
	}
	return ""
}

func (l *logged) hasSizeOf(c *schema.Column) bool {
	switch c.Type {
	case "char", "varchar", "binary", "varbinary":
		return l.characters(c.Charset) == c.Length
	case "decimal", "bit":
		return l.size == c.Length && l.scale == c.Scale
	case "time", "datetime", "timestamp":
		return l.isOldTemporal() || l.scale == c.Scale
	case "vector":
		return l.wire == mysql.MYSQL_TYPE_VECTOR || l.size == 4*c.Length
	case "uuid", "inet6":
		return l.size == 16
	case "inet4":
		return l.size == 4
	}
	return true
}

// HasNames reports whether the map was logged with binlog_row_metadata=FULL.
func (m *TableMap) HasNames() bool { return m.columns[0].name != "" }

// Definition makes a table from a map that HasNames. It fails where MariaDB's
// map leaves doubt.
func (m *TableMap) Definition(name schema.Name) (*schema.Table, error) {
	table := &schema.Table{Name: name, HasOnlyKey: true}
	for i := range m.columns {
		l := &m.columns[i]
		if doubt := m.doubt(i); doubt != "" {
			return nil, fmt.Errorf("the binlog does not tell %s, for column %s", doubt, l.name)
		}
		column := schema.Column{Name: l.name, Type: l.possibleTypes()[0], Unsigned: l.unsigned, NotNull: !l.nullable, Scale: l.scale}
		switch column.Type {
		case "char", "varchar":
			column.Length = l.characters(l.charset)
		case "decimal", "bit":
			column.Length = l.size
		case "year":
			column.Unsigned = false
		}
		if l.charset != binaryCharset || len(l.labels) > 0 {
			column.Charset = l.charset
		} else if l.isString() {
			column.Type = l.possibleTypes()[1]
		}
		column.Hidden = m.isNamedAsHidden(l)
		table.Columns = append(table.Columns, column)
	}
	key := schema.Index{Name: schema.PrimaryIndex, Unique: true}
	for _, i := range m.key {
		if table.Columns[i].Hidden {
			return table, nil
		}
		key.Parts = append(key.Parts, schema.Part{Column: m.columns[i].name})
	}
	if len(key.Parts) > 0 {
		table.Indexes = []schema.Index{key}
	}
	return table, nil
}

func (l *logged) isString() bool {
	return l.isBlob() || l.wire == mysql.MYSQL_TYPE_STRING || l.wire == mysql.MYSQL_TYPE_VARCHAR || l.wire == typeCompressedVarchar
}

func (m *TableMap) doubt(i int) string {
	l := &m.columns[i]
	mayBePeriod := func(l *logged) bool { return l.wire == mysql.MYSQL_TYPE_TIMESTAMP2 && l.scale == 6 && !l.nullable }
	switch {
	case typesOfWire[l.wire] == nil:
		return fmt.Sprintf("what type code %d is", l.wire)
	case l.isString() && l.charset == "":
		return "its charset"
	case !m.dialect.MariaDB:
		return ""
	case l.wire == mysql.MYSQL_TYPE_STRING && l.charset == binaryCharset && (l.size == 16 || l.size == 4):
		return "BINARY from UUID and INET"
	case l.wire == mysql.MYSQL_TYPE_VARCHAR && l.charset == binaryCharset && l.size%4 == 0 && m.dialect.Version >= mariaDBWithVectors:
		return "VARBINARY from VECTOR"
	case l.isOldTemporal():
		return "the fraction digits"
	case mayBePeriod(l) && (len(m.key) == 0 || slices.Contains(m.key, i)):
		for j := range m.columns {
			if j != i && mayBePeriod(&m.columns[j]) {
				return "whether the table is system-versioned"
			}
		}
	}
	return ""
}

// A functional index's column was named by an MD5 before it got this prefix.
const expressionPrefix = "!hidden!"

var isMD5 = regexp.MustCompile(`^[0-9a-f]{32}$`).MatchString

func (m *TableMap) isNamedAsHidden(l *logged) bool {
	if m.dialect.MariaDB {
		return l.wire == mysql.MYSQL_TYPE_LONGLONG && strings.HasPrefix(l.name, "DB_ROW_HASH_")
	}
	return l.name == schema.RowID || strings.HasPrefix(l.name, expressionPrefix)
}

// WithHiddenColumns adds to a definition the last columns of the map, if they
// are just those that some servers log and show to nobody: Aliyun's row id, and
// one for each expression in an index. Otherwise it returns nil.
func (m *TableMap) WithHiddenColumns(definition *schema.Table) *schema.Table {
	if m.dialect.MariaDB || len(m.columns) <= len(definition.Columns) {
		return nil
	}
	whole, expressions := *definition, 0
	whole.Columns = slices.Clone(definition.Columns)
	lacksRowID := definition.MayHaveRowID()
	for _, l := range m.columns[len(definition.Columns):] {
		switch {
		case lacksRowID && l.wire == mysql.MYSQL_TYPE_LONGLONG && !l.nullable && !l.unsigned && (l.name == "" || l.name == schema.RowID):
			lacksRowID = false
		case typesOfWire[l.wire] != nil && (l.name == "" || strings.HasPrefix(l.name, expressionPrefix) || isMD5(l.name)):
			expressions++
		default:
			return nil
		}
		whole.Columns = append(whole.Columns, schema.Column{Name: l.name, Type: l.possibleTypes()[0], Hidden: true})
	}
	if expressions > 0 && expressions != definition.IndexedExpressions() {
		return nil
	}
	return &whole
}

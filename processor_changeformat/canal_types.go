package changeformat

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// The codes of java.sql.Types.
const (
	sqlBit       = -7
	sqlTinyint   = -6
	sqlBigint    = -5
	sqlChar      = 1
	sqlDecimal   = 3
	sqlInteger   = 4
	sqlSmallint  = 5
	sqlReal      = 7
	sqlDouble    = 8
	sqlVarchar   = 12
	sqlDate      = 91
	sqlTime      = 92
	sqlTimestamp = 93
	sqlOther     = 1111
	sqlBlob      = 2004
	sqlClob      = 2005
)

var sqlTypes = map[string]int{
	"tinyint": sqlTinyint, "smallint": sqlSmallint, "mediumint": sqlInteger, "int": sqlInteger, "bigint": sqlBigint,
	"bit": sqlBit, "decimal": sqlDecimal, "float": sqlReal, "double": sqlDouble,
	"char": sqlChar, "tinytext": sqlClob, "text": sqlClob, "mediumtext": sqlClob, "longtext": sqlClob,
	"enum": sqlInteger, "set": sqlBit, "date": sqlDate, "time": sqlTime, "datetime": sqlTimestamp, "timestamp": sqlTimestamp,
}

// nullSQLTypes are the codes that differ for NULL.
var nullSQLTypes = map[string]int{"set": sqlBlob, "json": sqlOther}

// wideSQLTypes are the codes of unsigned values above the signed maximum.
var wideSQLTypes = map[string]struct {
	signedMax string
	code      int
}{
	"tinyint": {"127", sqlSmallint}, "smallint": {"32767", sqlInteger}, "int": {"2147483647", sqlBigint},
	"bigint": {"9223372036854775807", sqlDecimal},
}

// canalType holds a column's members of mysqlType and sqlType, each after a comma.
type canalType struct {
	mysqlType                         string
	sqlType, nullSQLType, wideSQLType string
	signedMax                         string // empty if there is no wideSQLType
	isKey                             bool
}

func (t *canalType) sqlTypeOf(value string) string {
	switch limit := t.signedMax; {
	case value == null:
		return t.nullSQLType
	case limit != "" && value[0] != '-' && (len(value) > len(limit) || len(value) == len(limit) && value > limit):
		return t.wideSQLType
	}
	return t.sqlType
}

// describeForCanal returns the type of each column that the plan has by now.
func (p *plan) describeForCanal() []canalType {
	for i := len(p.canalTypes); i < len(p.columns); i++ {
		c := &p.columns[i]
		code := cmp.Or(sqlTypes[c.Type], sqlVarchar)
		if isBinary(c.Type) || isGeometry(c.Type) {
			code = sqlBlob
		}
		wide := wideSQLTypes[c.Type]
		p.canalTypes = append(p.canalTypes, canalType{
			mysqlType: string(jsonwrite.AppendString([]byte(c.label), cmp.Or(c.SQLType, "varchar"))),
			sqlType:   c.label + strconv.Itoa(code), nullSQLType: c.label + strconv.Itoa(cmp.Or(nullSQLTypes[c.Type], code)),
			wideSQLType: c.label + strconv.Itoa(wide.code), signedMax: wide.signedMax,
			isKey: slices.Contains(p.table.Key, i),
		})
	}
	return p.canalTypes
}

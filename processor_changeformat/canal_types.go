package changeformat

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/sluice/sluice/internal/change"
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

// typeKey tells apart the types that canal treats differently.
type typeKey struct {
	kind change.Kind
	size int
}

// canalTypes has what canal says of each type. It takes any other for a varchar.
var canalTypes = map[typeKey]struct {
	// name is MySQL's nearest type, for a column of another database.
	name string
	code int
	// An unsigned value above signedMax has the code wideCode.
	signedMax string
	wideCode  int
}{
	{change.KindInteger, 1}:      {"tinyint", sqlTinyint, "127", sqlSmallint},
	{change.KindInteger, 2}:      {"smallint", sqlSmallint, "32767", sqlInteger},
	{change.KindInteger, 3}:      {name: "mediumint", code: sqlInteger},
	{change.KindInteger, 4}:      {"int", sqlInteger, "2147483647", sqlBigint},
	{change.KindInteger, 8}:      {"bigint", sqlBigint, "9223372036854775807", sqlDecimal},
	{change.KindFloat, 4}:        {name: "float", code: sqlReal},
	{change.KindFloat, 8}:        {name: "double", code: sqlDouble},
	{kind: change.KindDecimal}:   {name: "decimal", code: sqlDecimal},
	{kind: change.KindBits}:      {name: "bit", code: sqlBit},
	{kind: change.KindChar}:      {name: "char", code: sqlChar},
	{kind: change.KindVarChar}:   {name: "varchar", code: sqlVarchar},
	{kind: change.KindText}:      {name: "longtext", code: sqlClob},
	{kind: change.KindBinary}:    {name: "binary", code: sqlBlob},
	{kind: change.KindVarBinary}: {name: "varbinary", code: sqlBlob},
	{kind: change.KindBlob}:      {name: "longblob", code: sqlBlob},
	{kind: change.KindPoint}:     {name: "point", code: sqlBlob},
	{kind: change.KindGeometry}:  {name: "geometry", code: sqlBlob},
	{kind: change.KindEnum}:      {name: "enum", code: sqlInteger},
	{kind: change.KindSet}:       {name: "set", code: sqlBit},
	{kind: change.KindJSON}:      {name: "json", code: sqlVarchar},
	{kind: change.KindDate}:      {name: "date", code: sqlDate},
	{kind: change.KindTime}:      {name: "time", code: sqlTime},
	{kind: change.KindDateTime}:  {name: "datetime", code: sqlTimestamp},
	{kind: change.KindTimestamp}: {name: "timestamp", code: sqlTimestamp},
}

// nullSQLTypes are the codes that differ for NULL.
var nullSQLTypes = map[change.Kind]int{change.KindSet: sqlBlob, change.KindJSON: sqlOther}

// mysqlType spells a column's type as MySQL would.
func mysqlType(c *change.Column) string {
	return cmp.Or(c.MySQLType, canalTypes[typeKey{c.Kind, c.Size}].name, "varchar")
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
		known := canalTypes[typeKey{c.Kind, c.Size}]
		code := cmp.Or(known.code, sqlVarchar)
		p.canalTypes = append(p.canalTypes, canalType{
			mysqlType: string(jsonwrite.AppendString([]byte(c.label), mysqlType(&c.Column))),
			sqlType:   c.label + strconv.Itoa(code), nullSQLType: c.label + strconv.Itoa(cmp.Or(nullSQLTypes[c.Kind], code)),
			wideSQLType: c.label + strconv.Itoa(known.wideCode), signedMax: known.signedMax,
			isKey: slices.Contains(p.table.Key, i),
		})
	}
	return p.canalTypes
}

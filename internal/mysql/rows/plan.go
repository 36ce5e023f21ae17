package rows

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// form is how a value's bytes become JSON.
type form uint8

const (
	signedForm form = iota
	unsignedForm
	textForm
	decimalForm
	floatForm
	bitForm
	yearForm
	dateForm
	timeForm
	dateTimeForm
	timestampForm
	oldTimeForm
	oldDateTimeForm
	oldTimestampForm
	binaryForm
	enumForm
	setForm
	jsonForm
	vectorForm
	uuidForm
	inetForm
)

// column is the compiled way to read one column.
type column struct {
	form form
	// A value has width bytes, or else its length comes first, in prefix bytes.
	width, prefix int
	// padTo restores the zero bytes that the binlog cuts from fixed-size binaries.
	padTo              int
	digits, scale      int
	compressed, hidden bool
	rowEnd             bool
	charset            *charset.Charset
	// labels are escaped for JSON, without quotes. An unsure one is nil.
	labels [][]byte
}

// Plan reads the rows of one table map.
type Plan struct {
	Table   *change.Table
	columns []column
	// jsonColumns sizes the bitmap of partial JSON updates.
	jsonColumns     int
	bareJSONDoubles bool
}

// Compile checks a definition against a table map and makes their plan. Where
// the map has labels or collations they replace the definition's.
func Compile(m *TableMap, definition *schema.Table) (*Plan, error) {
	if len(m.columns) != len(definition.Columns) {
		return nil, fmt.Errorf("the binlog has %d columns and the definition %d", len(m.columns), len(definition.Columns))
	}
	merged := *definition
	merged.Columns = slices.Clone(definition.Columns)
	plan := &Plan{columns: make([]column, len(m.columns)), bareJSONDoubles: m.dialect.BareJSONDoubles}
	for i := range m.columns {
		l, declared := &m.columns[i], &merged.Columns[i]
		if problem := l.contradiction(declared); problem != "" {
			return nil, fmt.Errorf("column %d, %s: %s", i+1, declared.Name, problem)
		}
		if i > 0 && plan.columns[i-1].hidden && !declared.Hidden {
			return nil, fmt.Errorf("column %s follows a hidden one", declared.Name)
		}
		if l.collation != "" && l.charset != binaryCharset {
			declared.Collation = l.collation
		}
		compiled, err := compileColumn(l, declared)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", declared.Name, err)
		}
		plan.columns[i] = compiled
		if declared.Type == "json" {
			plan.jsonColumns++
		}
	}
	if slices.Contains(merged.Key(), -1) {
		return nil, errors.New("its key names no column")
	}
	plan.Table = change.NewTable(*merged.Shape())
	return plan, nil
}

// fixedColumns has the types whose width is known, but for a fraction of a second.
var fixedColumns = map[byte]column{
	mysql.MYSQL_TYPE_TINY: {width: 1}, mysql.MYSQL_TYPE_SHORT: {width: 2}, mysql.MYSQL_TYPE_INT24: {width: 3},
	mysql.MYSQL_TYPE_LONG: {width: 4}, mysql.MYSQL_TYPE_LONGLONG: {width: 8},
	mysql.MYSQL_TYPE_FLOAT: {form: floatForm, width: 4}, mysql.MYSQL_TYPE_DOUBLE: {form: floatForm, width: 8},
	mysql.MYSQL_TYPE_YEAR: {form: yearForm, width: 1}, mysql.MYSQL_TYPE_DATE: {form: dateForm, width: 3},
	mysql.MYSQL_TYPE_TIME2: {form: timeForm, width: 3}, mysql.MYSQL_TYPE_DATETIME2: {form: dateTimeForm, width: 5},
	mysql.MYSQL_TYPE_TIMESTAMP2: {form: timestampForm, width: 4}, mysql.MYSQL_TYPE_TIMESTAMP: {form: oldTimestampForm, width: 4},
}

func compileColumn(l *logged, declared *schema.Column) (c column, err error) {
	c, isFixed := fixedColumns[l.wire]
	c.hidden, c.rowEnd, c.digits, c.scale = declared.Hidden, declared.RowEnd, l.size, l.scale
	if l.isOldTemporal() {
		c.scale = declared.Scale
	}
	if l.wire != mysql.MYSQL_TYPE_NEWDECIMAL && c.scale > 6 {
		return c, fmt.Errorf("it has %d fraction digits", c.scale)
	}
	switch l.wire {
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		c.form = decimalForm
		c.width, err = decimalWidth(c.digits, c.scale)
	case mysql.MYSQL_TYPE_BIT:
		c.form, c.width = bitForm, (l.size+7)/8
	case mysql.MYSQL_TYPE_TIME:
		c.form, c.width = oldTimeForm, [...]int{3, 4, 4, 5, 5, 5, 6}[c.scale]
	case mysql.MYSQL_TYPE_DATETIME:
		c.form, c.width = oldDateTimeForm, [...]int{8, 6, 6, 7, 7, 7, 8}[c.scale]
	case mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET:
		err = c.compileLabels(l, declared)
	default:
		c.width += (c.scale + 1) / 2
		if !isFixed {
			err = c.compileString(l, declared)
		} else if c.form == signedForm && declared.Unsigned {
			c.form = unsignedForm
		}
	}
	return c, err
}

func (c *column) compileLabels(l *logged, declared *schema.Column) error {
	c.form, c.width = enumForm, l.size
	if l.wire == mysql.MYSQL_TYPE_SET {
		c.form = setForm
	}
	if len(l.labels) > 0 {
		name := declared.Charset
		if name == binaryCharset {
			name = "utf8mb4"
		}
		from, err := charset.Lookup(name)
		if err != nil {
			return err
		}
		declared.Labels, declared.DoubtfulLabels = nil, nil
		for i, label := range l.labels {
			text, err := from.AppendUTF8(nil, label)
			if err != nil {
				return fmt.Errorf("label %d: %w", i+1, err)
			}
			declared.Labels = append(declared.Labels, string(text))
		}
	}
	c.labels = make([][]byte, len(declared.Labels))
	for i, label := range declared.Labels {
		if !slices.Contains(declared.DoubtfulLabels, i) {
			quoted := jsonwrite.AppendString(nil, label)
			c.labels[i] = quoted[1 : len(quoted)-1]
		}
	}
	return nil
}

var formsOfStrings = map[string]form{"json": jsonForm, "vector": vectorForm, "uuid": uuidForm, "inet4": inetForm, "inet6": inetForm}

func (c *column) compileString(l *logged, declared *schema.Column) (err error) {
	c.compressed = l.wire == typeCompressedBlob || l.wire == typeCompressedVarchar
	switch {
	case !l.isString() || l.isBlob():
		c.prefix = l.size
	case l.size > 255:
		c.prefix = 2
	default:
		c.prefix = 1
	}
	if c.prefix < 1 || c.prefix > 4 {
		return fmt.Errorf("its length takes %d bytes", c.prefix)
	}
	if declared.Charset != "" {
		c.form = textForm
		c.charset, err = charset.Lookup(declared.Charset)
		return err
	}
	if l.wire == mysql.MYSQL_TYPE_STRING {
		c.padTo = l.size
	}
	c.form = cmp.Or(formsOfStrings[declared.Type], binaryForm)
	return nil
}

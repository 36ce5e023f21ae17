package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
)

// ErrChanged means that the table is no longer as it was described.
var ErrChanged = errors.New("the table's columns have changed")

// widths are the sizes of values in the binary protocol. The others state their own.
var widths = [256]int{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_YEAR: 2, mysql.MYSQL_TYPE_INT24: 4, mysql.MYSQL_TYPE_LONG: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_DOUBLE: 8,
}

// form picks out the usual values, which AppendMembers writes itself.
type form uint8

const (
	formOther form = iota
	formInt32
	formInt64
	formUTF8
	formDecimal
	formDate
)

type column struct {
	label change.Label
	// These are set for each result. width is 0 for a value that states its size.
	width, nullByte int
	nullMask        byte
	form            form

	// kind is KindText for all that the server sends as text, and KindInteger for a year.
	kind     change.Kind
	unsigned bool
	scale    int
	charset  *charset.Charset
	// keyPart is the column's index in the table's key, or -1.
	keyPart int
}

func (t *Table) compileColumns() (err error) {
	const aroundRow, aroundValue = 150, 10
	t.textBytes = aroundRow + len(t.Shape.Database) + len(t.Shape.Name)
	for i, shown := range t.Shape.Columns {
		t.textBytes += aroundValue + len(shown.Name)
		c := column{label: t.Shape.Label(i), keyPart: slices.Index(t.Shape.Key, i), kind: shown.Kind, unsigned: shown.Unsigned, scale: shown.Scale}
		name := "utf8mb4"
		switch declared := t.definition.Columns[i].Charset; {
		case declared != "" && declared != "binary":
			c.kind, name = change.KindText, declared
		case c.kind == change.KindEnum, c.kind == change.KindSet, c.kind == change.KindUUID, c.kind == change.KindAddress:
			c.kind = change.KindText
		case c.kind == change.KindYear:
			c.kind = change.KindInteger
		}
		c.charset, err = charset.Lookup(name)
		if err != nil {
			return failure.Stopf("column %s of %v: %w", shown.Name, t.definition.Name, err).WithFix("leave the table out with exclude_tables")
		}
		t.columns = append(t.columns, c)
	}
	return nil
}

var errMisfit = fmt.Errorf("%w: a row does not fit them", ErrChanged)

// decoder reads the result of one of a Table's queries.
type decoder struct {
	table *Table
	// columns has the table's, and then the numbers of the ENUMs in its order.
	columns []column
	text    change.TextEncoder
	// nullBytes is the size of the bitmap with which a row starts.
	nullBytes int

	// row is the one to write, and the rest is what AppendMembers has found in it.
	row []byte
	key []change.Span
	// jsonNulls are its columns that hold JSON's own null.
	jsonNulls []int
	// rejected is why it has no exact JSON, and isMisfit is set if it cannot be read at all.
	rejected error
	isMisfit bool
}

var _ change.WholeRow = (*decoder)(nil)

// newDecoder starts a result.
func (t *Table) newDecoder() *decoder {
	const ownCacheLine = 16 // or two cores would take it from each other for every row
	d := &decoder{table: t, columns: slices.Clone(t.columns), key: make([]change.Span, len(t.Shape.Key), len(t.Shape.Key)+ownCacheLine)}
	for _, part := range t.order {
		if t.isEnum(part.column) {
			d.columns = append(d.columns, column{kind: change.KindInteger})
		}
	}
	return d
}

// Columns learns the sizes of the values.
func (d *decoder) Columns(types []byte) error {
	const unusedBits = 2
	if len(types) != len(d.columns) {
		return ErrChanged
	}
	for i := range d.columns {
		c := &d.columns[i]
		c.width, c.nullByte, c.nullMask = widths[types[i]], (i+unusedBits)/8, 1<<((i+unusedBits)%8)
		isNumber := c.kind == change.KindInteger || c.kind == change.KindFloat
		if isNumber != (c.width > 0) || c.kind == change.KindFloat && c.width != d.table.Shape.Columns[i].Size {
			return ErrChanged
		}
		c.form, d.nullBytes = c.findForm(), c.nullByte+1
	}
	return nil
}

func (c *column) findForm() form {
	switch {
	case c.kind == change.KindInteger && c.width == 4:
		return formInt32
	case c.kind == change.KindInteger && c.width == 8:
		return formInt64
	case c.kind == change.KindText && c.charset.IsUTF8():
		return formUTF8
	case c.kind == change.KindDecimal:
		return formDecimal
	case c.kind == change.KindDate, c.kind == change.KindDateTime, c.kind == change.KindTimestamp:
		return formDate
	}
	return formOther
}

func (c *column) isNull(row []byte) bool { return row[c.nullByte]&c.nullMask != 0 }

// find returns where the value at an offset starts and ends. Its end is past a row that is cut short.
func (c *column) find(row []byte, at int) (start, end int) {
	rest, size := binlog.Cursor{Rest: row[at:]}, uint64(c.width)
	if size == 0 {
		size = rest.Packed()
	}
	start = len(row) - len(rest.Rest)
	rest.Take(size)
	if rest.Short {
		return start, len(row) + 1
	}
	return start, start + int(size)
}

// split returns each of a row's values, with nil for NULL.
func (d *decoder) split(row []byte) ([][]byte, error) {
	values, at := make([][]byte, len(d.columns)), d.nullBytes
	for i := 0; i < len(values) && at <= len(row); i++ {
		if c := &d.columns[i]; !c.isNull(row) {
			var start int
			start, at = c.find(row, at)
			values[i] = row[start:min(at, len(row))]
		}
	}
	if at != len(row) {
		return nil, errMisfit
	}
	return values, nil
}

// AppendMembers is most of a snapshot's work, so it has the usual sizes and forms in line.
func (d *decoder) AppendMembers(dst []byte) ([]byte, []change.Span) {
	const longSize = 0xfb
	row, at, columns, origin := d.row, d.nullBytes, d.columns[:len(d.table.columns)], len(dst)
	d.rejected, d.jsonNulls = nil, d.jsonNulls[:0]
	for i := 0; i < len(columns) && at <= len(row); i++ {
		c, member := &columns[i], len(dst)
		dst = c.label.AppendTo(dst)
		start := at
		switch {
		case c.isNull(row):
			dst = append(dst, "null"...)
		case c.form == formInt32 && at+4 <= len(row):
			number := binary.LittleEndian.Uint32(row[at : at+4])
			at += 4
			if c.unsigned || int32(number) >= 0 {
				dst = change.AppendUint(dst, uint64(number))
			} else {
				dst = change.AppendInt(dst, int64(int32(number)))
			}
		case c.form == formInt64 && at+8 <= len(row) && row[at+7] < 0x80:
			dst, at = change.AppendUint(dst, binary.LittleEndian.Uint64(row[at:at+8])), at+8
		case c.form >= formUTF8 && at < len(row) && row[at] < longSize && at+int(row[at]) < len(row):
			at += 1 + int(row[at])
			value := row[start+1 : at]
			if c.form == formDate {
				dst = c.appendDate(dst, value)
			} else if text, isValid := jsonwrite.AppendUTF8(dst, value); isValid && (c.form == formUTF8 || !isZeroFilled(value)) {
				dst = text
			} else {
				dst = d.appendValue(dst, i, value)
			}
		case c.width > 0 && at+c.width <= len(row):
			at += c.width
			dst = d.appendValue(dst, i, row[start:at])
		default:
			start, at = c.find(row, at)
			if at <= len(row) {
				dst = d.appendValue(dst, i, row[start:at])
			}
		}
		if c.keyPart >= 0 {
			d.key[c.keyPart] = change.Span{Start: uint32(member - origin), End: uint32(len(dst) - origin)}
		}
	}
	d.isMisfit = at > len(row) || at < len(row) && len(columns) == len(d.columns) // the numbers of ENUMs are left unread
	if d.isMisfit {
		return dst, nil
	}
	return dst, d.key
}

func isZeroFilled(decimal []byte) bool {
	return len(decimal) > 1 && decimal[0] == '0' && decimal[1] != '.'
}

// appendValue writes one of any form. If that has no exact JSON, it writes base64 and rejects the row.
func (d *decoder) appendValue(dst []byte, column int, value []byte) (text []byte) {
	var err error
	switch c := &d.columns[column]; c.kind {
	case change.KindInteger:
		if c.unsigned {
			return change.AppendUint(dst, binlog.LittleEndian(value))
		}
		return change.AppendInt(dst, binlog.Signed(value))
	case change.KindDecimal:
		for isZeroFilled(value) {
			value = value[1:]
		}
		fallthrough
	case change.KindText:
		text, err = d.text.Append(dst, value, c.charset)
	case change.KindFloat:
		return rows.AppendFloat(dst, value)
	case change.KindBits:
		return change.AppendUint(dst, binlog.BigEndian(value))
	case change.KindJSON:
		text, err = appendJSON(dst, value)
		if string(value) == "null" {
			d.jsonNulls = append(d.jsonNulls, column)
		}
	case change.KindVector:
		text, err = rows.AppendVector(dst, value)
	case change.KindTime:
		return c.appendTime(dst, value)
	case change.KindDate, change.KindDateTime, change.KindTimestamp:
		return c.appendDate(dst, value)
	default:
		return jsonwrite.AppendBase64(dst, value)
	}
	if err != nil {
		text, d.rejected = jsonwrite.AppendBase64(dst, value), rows.Inexact(d.table.Shape, column, err)
	}
	return text
}

func appendJSON(dst, document []byte) ([]byte, error) {
	text, err := jsonscan.AppendCompact(dst, document)
	if err != nil {
		// MySQL 5.7 leaves some control characters unescaped. It prints none between values.
		return jsonscan.AppendCompact(dst, jsonwrite.EscapeControls(document))
	}
	return text, nil
}

// Times and dates come with their trailing zero parts left out.

func (c *column) appendTime(dst, value []byte) []byte {
	var v [12]byte
	copy(v[:], value)
	le := binary.LittleEndian
	m := change.Moment{
		Negative: v[0] != 0, Hour: int(le.Uint32(v[1:]))*24 + int(v[5]), Minute: int(v[6]), Second: int(v[7]),
		Nanosecond: int(le.Uint32(v[8:])) * 1000, Digits: c.scale,
	}
	return m.AppendTime(dst)
}

func (c *column) appendDate(dst, value []byte) []byte {
	m := change.Moment{Digits: c.scale}
	if len(value) >= 4 {
		m.Year, m.Month, m.Day = int(binary.LittleEndian.Uint16(value)), int(value[2]), int(value[3])
	}
	if len(value) >= 7 {
		m.Hour, m.Minute, m.Second = int(value[4]), int(value[5]), int(value[6])
	}
	if len(value) >= 11 {
		m.Nanosecond = int(binary.LittleEndian.Uint32(value[7:])) * 1000
	}
	switch c.kind {
	case change.KindDate:
		return m.AppendDate(dst)
	case change.KindDateTime:
		return m.AppendDateTime(dst, 'T')
	}
	return m.AppendTimestamp(dst)
}

package snapshot

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/server"
)

// ErrChanged means that the table is no longer as it was described.
var ErrChanged = errors.New("the table's columns have changed")

// widths are the sizes of values in the binary protocol. The others state their own.
var widths = map[byte]uint64{
	mysql.MYSQL_TYPE_TINY: 1, mysql.MYSQL_TYPE_SHORT: 2, mysql.MYSQL_TYPE_YEAR: 2, mysql.MYSQL_TYPE_INT24: 4, mysql.MYSQL_TYPE_LONG: 4,
	mysql.MYSQL_TYPE_LONGLONG: 8, mysql.MYSQL_TYPE_FLOAT: 4, mysql.MYSQL_TYPE_DOUBLE: 8,
}

type column struct {
	// kind is KindText for all that the server sends as text, and KindInteger for a year.
	kind     change.Kind
	unsigned bool
	scale    int
	charset  *charset.Charset
	// keyPart is the column's index in the table's order, or -1.
	keyPart int
	width   uint64
}

func (t *Table) compileColumns() (err error) {
	const aroundRow, aroundValue = 150, 10
	t.textBytes = aroundRow + len(t.Shape.Database) + len(t.Shape.Name)
	for i, shown := range t.Shape.Columns {
		t.textBytes += aroundValue + len(shown.Name)
		c := column{kind: shown.Kind, unsigned: shown.Unsigned, scale: shown.Scale, keyPart: -1}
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

// decoder reads the result of one of a Table's queries.
type decoder struct {
	server.RowBuffer
	table *Table
	// emit gets each row, and why it has no exact JSON if it has none. Without it, only keys are decoded.
	emit    func(row *change.Row, rejected error) error
	columns []column
	row     change.Row
	text    change.TextEncoder

	// These are of the last row, and keyBytes are valid as long as its data.
	keyBytes, enumNumbers [][]byte
}

var _ server.RowReader = (*decoder)(nil)

// newDecoder starts a result.
func (t *Table) newDecoder() *decoder {
	d := &decoder{table: t, columns: append([]column(nil), t.columns...), keyBytes: make([][]byte, len(t.order))}
	for i, part := range t.order {
		d.columns[part.column].keyPart = i
		if t.isEnum(part.column) {
			d.enumNumbers = append(d.enumNumbers, nil)
		}
	}
	return d
}

// Columns learns the sizes of the values.
func (d *decoder) Columns(types []byte) error {
	if len(types) != len(d.columns)+len(d.enumNumbers) {
		return ErrChanged
	}
	for i := range d.columns {
		c := &d.columns[i]
		c.width = widths[types[i]]
		isNumber := c.kind == change.KindInteger || c.kind == change.KindFloat
		if isNumber != (c.width > 0) || c.kind == change.KindFloat && int(c.width) != d.table.Shape.Columns[i].Size {
			return ErrChanged
		}
	}
	for i, wire := range types[len(d.columns):] {
		d.enumNumbers[i] = make([]byte, widths[wire])
	}
	return nil
}

// Row decodes one row.
func (d *decoder) Row(data []byte) error {
	const unusedBits = 2
	values := binlog.Cursor{Rest: data}
	nulls := values.Take(uint64(len(d.columns)+len(d.enumNumbers)+unusedBits+7) / 8)
	d.row.Reset(d.table.Shape)
	var rejected error
	for i := 0; i < len(d.columns) && !values.Short; i++ {
		if nulls[(i+unusedBits)>>3]&(1<<((i+unusedBits)&7)) != 0 {
			d.row.SetNull(i)
			continue
		}
		c := &d.columns[i]
		size := c.width
		if size == 0 {
			size = values.Packed()
		}
		value := values.Take(size)
		if values.Short {
			break
		}
		if c.keyPart >= 0 {
			d.keyBytes[c.keyPart] = value
		} else if d.emit == nil {
			continue
		}
		text, err := d.appendValue(d.row.Begin(i), c, value)
		if err != nil {
			text, rejected = jsonwrite.AppendBase64(d.row.Begin(i), value), rows.Inexact(d.table.Shape, i, err)
		}
		d.row.End(i, text)
	}
	for _, number := range d.enumNumbers {
		copy(number, values.Take(uint64(len(number))))
	}
	if values.Short || values.More() {
		return fmt.Errorf("%w: a row does not fit them", ErrChanged)
	}
	if d.emit == nil {
		return nil
	}
	return d.emit(&d.row, rejected)
}

func (d *decoder) appendValue(dst []byte, c *column, value []byte) ([]byte, error) {
	switch c.kind {
	case change.KindInteger:
		if c.unsigned {
			return change.AppendUint(dst, binlog.LittleEndian(value)), nil
		}
		return change.AppendInt(dst, binlog.Signed(value)), nil
	case change.KindText:
		return d.text.Append(dst, value, c.charset)
	case change.KindDecimal:
		for len(value) > 1 && value[0] == '0' && value[1] != '.' { // ZEROFILL
			value = value[1:]
		}
		return d.text.Append(dst, value, c.charset)
	case change.KindFloat:
		return rows.AppendFloat(dst, value), nil
	case change.KindBits:
		return change.AppendUint(dst, binlog.BigEndian(value)), nil
	case change.KindJSON:
		return appendJSON(dst, value)
	case change.KindVector:
		return rows.AppendVector(dst, value)
	case change.KindDate, change.KindTime, change.KindDateTime, change.KindTimestamp:
		return c.appendTemporal(dst, value), nil
	}
	return jsonwrite.AppendBase64(dst, value), nil
}

func appendJSON(dst, document []byte) ([]byte, error) {
	text, err := jsonscan.AppendCompact(dst, document)
	if err != nil {
		// MySQL 5.7 leaves some control characters unescaped. It prints none between values.
		return jsonscan.AppendCompact(dst, jsonwrite.EscapeControls(document))
	}
	return text, nil
}

// appendTemporal reads a value whose trailing zero parts are left out.
func (c *column) appendTemporal(dst, value []byte) []byte {
	var v [12]byte
	copy(v[:], value)
	le := binary.LittleEndian
	if c.kind == change.KindTime {
		m := change.Moment{
			Negative: v[0] != 0, Hour: int(le.Uint32(v[1:]))*24 + int(v[5]), Minute: int(v[6]), Second: int(v[7]),
			Nanosecond: int(le.Uint32(v[8:])) * 1000, Digits: c.scale,
		}
		return m.AppendTime(dst)
	}
	m := change.Moment{
		Year: int(le.Uint16(v[:])), Month: int(v[2]), Day: int(v[3]), Hour: int(v[4]), Minute: int(v[5]), Second: int(v[6]),
		Nanosecond: int(le.Uint32(v[7:])) * 1000, Digits: c.scale,
	}
	switch c.kind {
	case change.KindDate:
		return m.AppendDate(dst)
	case change.KindDateTime:
		return m.AppendDateTime(dst, 'T')
	}
	return m.AppendTimestamp(dst)
}

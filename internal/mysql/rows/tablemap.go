// Package rows turns the row images of a binlog into the row model, through a
// plan that is compiled once for each shape of a table.
package rows

import (
	"errors"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
)

const (
	// MariaDB's COMPRESSED columns, which go-mysql's table map misreads.
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141

	// maxColumns is twice what a server allows.
	maxColumns    = 8192
	binaryCharset = "binary"
)

// logged is what a table map says of a column. Which parts it has depends on
// binlog_row_metadata.
type logged struct {
	// wire is the type code. CHAR, ENUM and SET, which share one, are told apart.
	wire byte
	// size is the most bytes of a string, the bytes of an ENUM, a SET or a BLOB's
	// length, the bits of a BIT or the digits of a DECIMAL.
	size     int
	scale    int
	nullable bool

	hasSign, unsigned  bool
	charset, collation string
	name               string
	labels             [][]byte
}

// TableMap is the layout of the rows that follow it.
type TableMap struct {
	columns []logged
	key     []int
	dialect schema.Dialect
}

// ErrDamaged marks an event that no server would write.
var ErrDamaged = errors.New("the bytes do not fit their layout")

// ParseTableMap reads a table map's binlog.TableLayout.
func ParseTableMap(layout []byte, dialect schema.Dialect) (*TableMap, error) {
	c := binlog.Cursor{Rest: layout}
	types := c.Take(c.Packed())
	details := binlog.Cursor{Rest: c.Take(c.Packed())}
	nullable := c.Take(uint64(len(types)+7) / 8)
	if c.Short || len(types) == 0 || len(types) > maxColumns {
		return nil, ErrDamaged
	}
	m := &TableMap{columns: make([]logged, len(types)), dialect: dialect}
	for i, wire := range types {
		m.columns[i] = readDetails(wire, &details)
		m.columns[i].nullable = bit(nullable, i)
	}
	for c.More() {
		field := c.Uint(1)
		value := binlog.Cursor{Rest: c.Take(c.Packed())}
		if err := m.readOptional(field, &value); err != nil {
			return nil, err
		}
		c.Short = c.Short || value.Short
	}
	if c.Short || details.Short {
		return nil, ErrDamaged
	}
	return m, nil
}

func bit(bitmap []byte, i int) bool { return bitmap[i>>3]&(1<<(i&7)) != 0 }

func readDetails(wire byte, c *binlog.Cursor) logged {
	column := logged{wire: wire}
	next := func() int { return int(c.Uint(1)) }
	switch wire {
	case mysql.MYSQL_TYPE_STRING:
		// Two spare bits of the real type hold the top of a long CHAR's size.
		actual := next()
		column.wire, column.size = byte(actual|0x30), next()|(actual&0x30^0x30)<<4
	case mysql.MYSQL_TYPE_VARCHAR, typeCompressedVarchar:
		column.size = int(c.Uint(2))
	case mysql.MYSQL_TYPE_NEWDECIMAL:
		column.size, column.scale = next(), next()
	case mysql.MYSQL_TYPE_BIT:
		column.size = next() + 8*next()
	case mysql.MYSQL_TYPE_TIME2, mysql.MYSQL_TYPE_DATETIME2, mysql.MYSQL_TYPE_TIMESTAMP2:
		column.scale = next()
	case mysql.MYSQL_TYPE_BLOB, typeCompressedBlob, mysql.MYSQL_TYPE_GEOMETRY, mysql.MYSQL_TYPE_JSON,
		mysql.MYSQL_TYPE_VECTOR, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE:
		column.size = next()
	}
	return column
}

// having returns the columns of some types. Optional fields list values for those alone.
func (m *TableMap) having(wires ...byte) (columns []*logged) {
	for i := range m.columns {
		if slices.Contains(wires, m.columns[i].wire) {
			columns = append(columns, &m.columns[i])
		}
	}
	return columns
}

func (m *TableMap) readOptional(field uint64, c *binlog.Cursor) error {
	const (
		signs, defaultCharset, charsets, names, setLabels, enumLabels = 1, 2, 3, 4, 5, 6
		key, keyWithPrefixes, defaultLabelCharset, labelCharsets      = 8, 9, 10, 11
	)
	switch field {
	case signs:
		numeric := m.having(mysql.MYSQL_TYPE_TINY, mysql.MYSQL_TYPE_SHORT, mysql.MYSQL_TYPE_INT24, mysql.MYSQL_TYPE_LONG,
			mysql.MYSQL_TYPE_LONGLONG, mysql.MYSQL_TYPE_NEWDECIMAL, mysql.MYSQL_TYPE_FLOAT, mysql.MYSQL_TYPE_DOUBLE, mysql.MYSQL_TYPE_YEAR)
		bits := c.Take(uint64(len(numeric)+7) / 8)
		if !c.Short {
			for i, column := range numeric {
				column.hasSign, column.unsigned = true, bits[i/8]&(0x80>>(i%8)) != 0
			}
		}
	case defaultCharset, charsets:
		wires := []byte{
			mysql.MYSQL_TYPE_STRING, mysql.MYSQL_TYPE_VARCHAR, mysql.MYSQL_TYPE_BLOB, mysql.MYSQL_TYPE_VECTOR,
			typeCompressedBlob, typeCompressedVarchar,
		}
		if m.dialect.MariaDB {
			wires = append(wires, mysql.MYSQL_TYPE_GEOMETRY)
		}
		return m.readCharsets(m.having(wires...), field == defaultCharset, c)
	case defaultLabelCharset, labelCharsets:
		return m.readCharsets(m.having(mysql.MYSQL_TYPE_ENUM, mysql.MYSQL_TYPE_SET), field == defaultLabelCharset, c)
	case names:
		for i := range m.columns {
			m.columns[i].name = string(c.Take(c.Packed()))
		}
	case setLabels:
		readLabels(m.having(mysql.MYSQL_TYPE_SET), c)
	case enumLabels:
		readLabels(m.having(mysql.MYSQL_TYPE_ENUM), c)
	case key, keyWithPrefixes:
		for c.More() {
			column := c.Packed()
			if column >= uint64(len(m.columns)) {
				return errors.New("its key names no column")
			}
			m.key = append(m.key, int(column))
			if field == keyWithPrefixes {
				c.Packed()
			}
		}
	}
	return nil
}

func readLabels(columns []*logged, c *binlog.Cursor) {
	for _, column := range columns {
		for count := c.Packed(); count > 0 && !c.Short; count-- {
			column.labels = append(column.labels, c.Take(c.Packed()))
		}
	}
}

// readCharsets reads a collation for each column, or one for all and then the exceptions.
func (m *TableMap) readCharsets(columns []*logged, withDefault bool, c *binlog.Cursor) error {
	collations := make([]uint64, len(columns))
	for i := range collations {
		collations[i] = collations[0]
		if i == 0 || !withDefault {
			collations[i] = c.Packed()
		}
	}
	for withDefault && c.More() {
		i, collation := c.Packed(), c.Packed()
		if i >= uint64(len(columns)) {
			return errors.New("it gives a charset to no column")
		}
		collations[i] = collation
	}
	for i, column := range columns {
		// A collation newer than this release leaves the charset to the definition.
		column.charset, _ = charset.ByCollation(int(collations[i]), m.dialect.MariaDB)
		column.collation = charset.CollationName(int(collations[i]), m.dialect.MariaDB)
	}
	return nil
}

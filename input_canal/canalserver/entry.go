package canalserver

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/sluice/sluice/internal/change"
)

const (
	entryBegin   = 1
	entryRowData = 2
	entryEnd     = 3

	eventInsert     = 1
	eventUpdate     = 2
	eventDelete     = 3
	eventQuery      = 7
	eventXACommit   = 13
	eventXARollback = 14
)

// entry is one binlog event as canal sends it. Its slices point into raw.
type entry struct {
	raw                   []byte
	kind, event           uint64
	file, database, table []byte
	// gtid is the transaction's own, and gtidSet all that the server has run.
	gtid, gtidSet []byte
	hasProps      bool
	offset        uint64
	timeMS        int64
	serverID      uint32
	value         []byte
	// err is set for a malformed entry, which is rejected when the decoder reaches it.
	err error
}

func (e *entry) position(row int) string {
	return change.NewPosition(string(e.file), e.offset).OfRow(row)
}

// parse has proto2's defaults, which servers up to 1.1.0 leave out.
func (e *entry) parse(raw []byte) {
	*e = entry{raw: raw, kind: entryRowData}
	var header scanner
	s := scanner{data: raw}
	for s.next() {
		switch s.tag {
		case 1<<3 | delimited:
			header.data = s.bytes()
		case 2<<3 | varint:
			e.kind = s.number
		case 3<<3 | delimited:
			e.value = s.bytes()
		}
	}
	for header.next() {
		switch header.tag {
		case 2<<3 | delimited:
			e.file = header.bytes()
		case 3<<3 | varint:
			e.offset = header.number
		case 4<<3 | varint:
			e.serverID = uint32(header.number)
		case 6<<3 | varint:
			e.timeMS = int64(header.number)
		case 8<<3 | delimited:
			e.database = header.bytes()
		case 9<<3 | delimited:
			e.table = header.bytes()
		case 11<<3 | varint:
			e.event = header.number
		case 12<<3 | delimited:
			e.hasProps = true
			if key, _ := takeText(header.bytes(), 1<<3|delimited); string(key) == "curtGtid" {
				e.gtid = (&scanner{data: header.bytes()}).textOf(2)
			}
		case 13<<3 | delimited:
			e.gtidSet = header.bytes()
		}
	}
	e.err = cmp.Or(s.err, header.err)
}

// thread is the MySQL connection of a BEGIN.
func (e *entry) thread() uint32 { return uint32((&scanner{data: e.value}).numberOf(4)) }

// rowChange is the value of a ROWDATA entry: rows, or else a statement.
type rowChange struct {
	tableID, event       uint64
	isDDL                bool
	sql, defaultDatabase []byte
	rows                 [][]byte
}

func (c *rowChange) parse(value []byte) error {
	*c = rowChange{event: eventUpdate, rows: c.rows[:0]}
	s := scanner{data: value}
	for s.next() {
		switch s.tag {
		case 1<<3 | varint:
			c.tableID = s.number
		case 2<<3 | varint:
			c.event = s.number
		case 10<<3 | varint:
			c.isDDL = s.number != 0
		case 11<<3 | delimited:
			c.sql = s.bytes()
		case 12<<3 | delimited:
			c.rows = append(c.rows, s.bytes())
		case 14<<3 | delimited:
			c.defaultDatabase = s.bytes()
		}
	}
	return s.err
}

// cell is one column of one image of a row.
type cell struct {
	index                  uint64
	sqlType                int32
	isKey, isNull          bool
	name, mysqlType, value []byte
}

// images are the cells of one row.
type images struct{ before, after []cell }

func (m *images) parse(row []byte) error {
	m.before, m.after = m.before[:0], m.after[:0]
	s := scanner{data: row}
	for s.next() {
		var image *[]cell
		switch s.tag {
		case 1<<3 | delimited:
			image = &m.before
		case 2<<3 | delimited:
			image = &m.after
		default:
			continue
		}
		*image = append(*image, cell{})
		if err := (*image)[len(*image)-1].parse(s.bytes()); err != nil {
			return err
		}
		if len(*image) > maxColumns {
			return errMalformed
		}
	}
	return s.err
}

// parse reads the usual fields in canal's order with no loop, and leaves the rest,
// such as a long value, to the scanner.
func (c *cell) parse(column []byte) error {
	c.index, column = takeNumber(column, 1<<3|varint)
	n, column := takeNumber(column, 2<<3|varint)
	c.sqlType = int32(n)
	c.name, column = takeText(column, 3<<3|delimited)
	n, column = takeNumber(column, 4<<3|varint)
	c.isKey = n != 0
	_, column = takeNumber(column, 5<<3|varint)
	n, column = takeNumber(column, 6<<3|varint)
	c.isNull = n != 0
	c.value, column = takeText(column, 8<<3|delimited)
	c.mysqlType, column = takeText(column, 10<<3|delimited)
	if len(column) == 0 {
		return nil
	}
	s := scanner{data: column}
	for s.next() {
		switch s.tag {
		case 1<<3 | varint:
			c.index = s.number
		case 2<<3 | varint:
			c.sqlType = int32(s.number)
		case 3<<3 | delimited:
			c.name = s.bytes()
		case 4<<3 | varint:
			c.isKey = s.number != 0
		case 6<<3 | varint:
			c.isNull = s.number != 0
		case 8<<3 | delimited:
			c.value = s.bytes()
		case 10<<3 | delimited:
			c.mysqlType = s.bytes()
		}
	}
	return s.err
}

// xaStep is the statement of an XA transaction that an entry stands for.
type xaStep string

const (
	notXA      xaStep = ""
	xaStart    xaStep = "XA START"
	xaEnd      xaStep = "XA END"
	xaCommit   xaStep = "XA COMMIT"
	xaRollback xaStep = "XA ROLLBACK"
)

// xa returns the step and the transaction's id.
func (e *entry) xa() (step xaStep, xid string) {
	const boundaryProps, changeProps, changeSQL = 3, 13, 11
	s, props := scanner{data: e.value}, uint64(changeProps)
	switch {
	case e.kind == entryBegin:
		step, props = xaStart, boundaryProps
	case e.kind == entryEnd:
		step, props = xaEnd, boundaryProps
	case e.event == eventXACommit:
		step = xaCommit
	case e.event == eventXARollback:
		step = xaRollback
	case e.event == eventQuery:
		return xaOfQuery(s.textOf(changeSQL))
	}
	for step != notXA && s.next() {
		if s.tag != props<<3|delimited {
			continue
		}
		if pair := (scanner{data: s.bytes()}); string(pair.textOf(1)) == "XA_XID" {
			return step, strings.TrimSpace(string(pair.textOf(2)))
		}
	}
	return notXA, ""
}

// xaOfQuery is for servers up to 1.0.25, which send these statements as any other.
func xaOfQuery(sql []byte) (xaStep, string) {
	for _, step := range [...]xaStep{xaStart, xaEnd, xaCommit, xaRollback} {
		if xid, found := bytes.CutPrefix(sql, []byte(step)); found {
			return step, strings.TrimSpace(string(xid))
		}
	}
	return notXA, ""
}

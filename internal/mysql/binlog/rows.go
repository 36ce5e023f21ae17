package binlog

import (
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/change"
)

// tableHeaderSize covers the table id and flags that start a table map and a rows event.
const tableHeaderSize = 8

// TableID is the id in the body of a table map or rows event. It means
// something only within one statement.
func TableID(body []byte) uint64 { return LittleEndian(body[:8]) & (1<<48 - 1) }

// TableName is the part of a table map that names the table, or nil if the map
// is cut short. It serves as a map key; SplitTableName reads it.
func TableName(body []byte) []byte {
	c := Cursor{Rest: body}
	c.Take(tableHeaderSize)
	c.Take(c.Uint(1) + 1)
	c.Take(c.Uint(1) + 1)
	if c.Short {
		return nil
	}
	return body[tableHeaderSize : len(body)-len(c.Rest)]
}

// SplitTableName reads the result of TableName.
func SplitTableName(name []byte) (database, table string) {
	c := Cursor{Rest: name}
	database = string(c.Take(c.Uint(1)))
	c.Take(1)
	return database, string(c.Take(c.Uint(1)))
}

// TableLayout is the part of a table map after TableName.
func TableLayout(body []byte) []byte { return body[tableHeaderSize+len(TableName(body)):] }

type rowsForm struct {
	isRows, hasExtra, compressed bool
	op                           change.Op
}

var rowsForms = [256]rowsForm{
	replication.WRITE_ROWS_EVENTv1:                      {isRows: true, op: change.Insert},
	replication.UPDATE_ROWS_EVENTv1:                     {isRows: true, op: change.Update},
	replication.DELETE_ROWS_EVENTv1:                     {isRows: true, op: change.Delete},
	replication.WRITE_ROWS_EVENTv2:                      {isRows: true, op: change.Insert, hasExtra: true},
	replication.UPDATE_ROWS_EVENTv2:                     {isRows: true, op: change.Update, hasExtra: true},
	replication.DELETE_ROWS_EVENTv2:                     {isRows: true, op: change.Delete, hasExtra: true},
	replication.PARTIAL_UPDATE_ROWS_EVENT:               {isRows: true, op: change.Update, hasExtra: true},
	replication.MARIADB_WRITE_ROWS_COMPRESSED_EVENT_V1:  {isRows: true, op: change.Insert, compressed: true},
	replication.MARIADB_UPDATE_ROWS_COMPRESSED_EVENT_V1: {isRows: true, op: change.Update, compressed: true},
	replication.MARIADB_DELETE_ROWS_COMPRESSED_EVENT_V1: {isRows: true, op: change.Delete, compressed: true},
}

// IsRows reports whether the event holds row images.
func (e *Event) IsRows() bool { return rowsForms[e.Type].isRows }

// Rows is a rows event taken apart, with its images still in wire form.
type Rows struct {
	Op      change.Op
	Columns int
	// Present has a bit for each column in a row's first image, and PresentAfter
	// for an update's second.
	Present, PresentAfter []byte
	// JSONDiffs is set when a second image may hold changes to JSON in place of values.
	JSONDiffs bool
	Images    []byte
}

// Rows reads an event for which IsRows holds.
func (e *Event) Rows() (rows Rows, err error) {
	form := rowsForms[e.Type]
	c := Cursor{Rest: e.Body}
	c.Take(tableHeaderSize)
	if form.hasExtra {
		c.Take(c.Uint(2) - 2)
	}
	columns := c.Packed()
	rows = Rows{Op: form.op, Columns: int(columns), JSONDiffs: e.Type == replication.PARTIAL_UPDATE_ROWS_EVENT}
	rows.Present = c.Take((columns + 7) / 8)
	if form.op == change.Update {
		rows.PresentAfter = c.Take((columns + 7) / 8)
	}
	rows.Images = c.Rest
	if c.Short {
		return rows, errCutShort
	}
	if form.compressed {
		rows.Images, err = mysql.DecompressMariadbData(rows.Images)
	}
	return rows, err
}

package canalserver

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// maxColumns is MySQL's limit, with room for the hidden ones.
const maxColumns = 4200

// column is what is known of one position in a table. Canal names only the
// columns that a row has, so a position may be unknown, with no name.
type column struct {
	change.Column
	isKey  bool
	encode encoder
}

func (c *column) describes(cell *cell) bool {
	return c.encode != nil && c.Name == string(cell.name) && c.MySQLType == string(cell.mysqlType) && c.isKey == cell.isKey
}

// plan turns the rows of one table into JSON. It keeps the columns of earlier
// rows, which is how a row that lacks its last columns is seen to be partial.
type plan struct {
	database, name string
	followed       bool
	// keyColumns is the user's key, if any.
	keyColumns                 []string
	keepsRowID, mayBeHeartbeat bool

	// tableID is the binlog's, which changes when the table does.
	tableID uint64
	columns []column
	table   *change.Table
}

func (p *plan) forget() { p.columns, p.table = nil, nil }

func (p *plan) describes(image []cell) bool {
	next := uint64(0)
	for i := range image {
		c := &image[i]
		if c.index < next || c.index >= uint64(len(p.columns)) || !p.columns[c.index].describes(c) {
			return false
		}
		next = c.index + 1
	}
	return true
}

// fit makes the plan describe a row.
func (p *plan) fit(row *images) error {
	fits := func() bool { return p.describes(row.before) && p.describes(row.after) }
	if p.table != nil && fits() {
		return nil
	}
	cells := slices.Concat(row.before, row.after)
	p.table = nil
	if slices.ContainsFunc(cells, p.contradicts) {
		p.forget()
	}
	for i := range cells {
		if err := p.learn(&cells[i]); err != nil {
			return err
		}
	}
	if len(cells) == 0 || !fits() {
		return failure.Rejectf("the row has no columns, or they are out of order")
	}
	return p.compile()
}

func (p *plan) contradicts(c cell) bool {
	return c.index < uint64(len(p.columns)) && p.columns[c.index].encode != nil && !p.columns[c.index].describes(&c)
}

func (p *plan) learn(c *cell) error {
	if c.index >= maxColumns || !utf8.Valid(c.name) || !utf8.Valid(c.mysqlType) {
		return failure.Rejectf("a column is malformed")
	}
	parsed, err := schema.ParseColumnType(string(c.mysqlType))
	if err != nil || len(c.name) == 0 {
		return failure.Rejectf("canal does not know column %d: it gave the name %q and the type %.100q", c.index+1, c.name, c.mysqlType).
			WithFix("set canal.instance.filter.table.error = false and canal.instance.tsdb.enable = true on the canal server")
	}
	if parsed.Type == "json" && c.isBlob() {
		parsed.Type = "longtext" // MariaDB's JSON
	}
	if missing := int(c.index) + 1 - len(p.columns); missing > 0 {
		p.columns = append(p.columns, make([]column, missing)...)
	}
	known := parsed.Neutral()
	known.Name, known.MySQLType, known.NotNull = string(c.name), string(c.mysqlType), c.isKey || parsed.NotNull
	p.columns[c.index] = column{Column: known, isKey: c.isKey, encode: encoders[known.Kind]}
	return nil
}

func (p *plan) compile() error {
	shape := change.Shape{Database: p.database, Name: p.name}
	for i, c := range p.columns {
		shape.Columns = append(shape.Columns, c.Column)
		if c.isKey && p.keyColumns == nil {
			shape.Key = append(shape.Key, i)
		}
	}
	for _, name := range p.keyColumns {
		i := slices.IndexFunc(p.columns, func(c column) bool { return strings.EqualFold(c.Name, name) })
		if i < 0 {
			return failure.Stopf("%s names the column %s, which the row lacks", fieldKeys, name).WithFix("correct %s", fieldKeys)
		}
		shape.Key = append(shape.Key, i)
	}
	p.table = change.NewTable(shape)
	return nil
}

// fill encodes an image that the plan describes.
func (p *plan) fill(row *change.Row, image []cell, v *values) error {
	row.Reset(p.table)
	for i := range image {
		c := &image[i]
		index := int(c.index)
		if c.isNull {
			row.SetNull(index)
			continue
		}
		column := &p.columns[index]
		text, err := column.encode(v, row.Begin(index), c, &column.Column)
		if err != nil {
			return fmt.Errorf("column %s (%.60s): %w", column.Name, column.MySQLType, err)
		}
		row.End(index, text)
		if column.Kind == change.KindJSON {
			row.NoteJSON(index)
		}
	}
	return nil
}

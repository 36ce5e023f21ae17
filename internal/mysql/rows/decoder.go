package rows

import (
	"errors"
	"fmt"
	"math/bits"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// ErrUnsureLabel means that a row uses an ENUM or SET label that the plan does
// not know for sure.
var ErrUnsureLabel = errors.New("a row uses an ENUM or SET label that is not known for sure")

// Change is one decoded row. It is valid until the next one.
type Change struct {
	Op            change.Op
	Before, After *change.Row
	// History marks a row of a versioned table that is not current.
	History bool
	// Rejected is set when a value has no exact JSON. It then stands as the
	// base64 of its bytes, so that a dead letter loses nothing.
	Rejected error
}

// image is the space for one of a row's two images.
type image struct {
	row     change.Row
	present []byte
	// count is the bits set in present; nulls has one for each.
	count   int
	history bool
	// documents are the first image's JSON values, which diffs are applied to.
	documents [][]byte
}

// Decoder reads the rows of one event after another.
type Decoder struct {
	plan          *Plan
	rows          binlog.Rows
	first, second image
	change        Change
	text          change.TextEncoder
	scratch       []byte
	// emptyRow is an insert that names no column, and so has no bytes.
	emptyRow bool
}

// Start begins an event.
func (d *Decoder) Start(plan *Plan, rows binlog.Rows) error {
	if rows.Columns != len(plan.columns) {
		return fmt.Errorf("%w: the rows have %d columns and their table map %d", ErrDamaged, rows.Columns, len(plan.columns))
	}
	d.plan, d.rows = plan, rows
	d.first.present, d.first.count = rows.Present, countBits(rows.Present, rows.Columns)
	d.second.present, d.second.count = rows.PresentAfter, countBits(rows.PresentAfter, rows.Columns)
	d.emptyRow = d.first.count+d.second.count == 0
	if d.emptyRow && len(rows.Images) > 0 {
		return fmt.Errorf("%w: there are rows without columns", ErrDamaged)
	}
	return nil
}

// Replan goes on with a newer plan for the same table map.
func (d *Decoder) Replan(plan *Plan) { d.plan = plan }

func countBits(bitmap []byte, limit int) (count int) {
	for i, b := range bitmap {
		if spare := 8*(i+1) - limit; spare > 0 {
			b <<= spare
		}
		count += bits.OnesCount8(b)
	}
	return count
}

// More reports whether the event has another row.
func (d *Decoder) More() bool { return len(d.rows.Images) > 0 || d.emptyRow }

// Next decodes a row. After an error the decoder is still at that row.
func (d *Decoder) Next() (*Change, error) {
	result := &d.change
	*result = Change{Op: d.rows.Op}
	rest, err := d.readImage(&d.first, d.rows.Images, nil)
	result.History = d.first.history
	switch {
	case err != nil:
	case result.Op == change.Insert:
		result.After = &d.first.row
	case result.Op == change.Delete:
		result.Before = &d.first.row
	default:
		result.Before, result.After = &d.first.row, &d.second.row
		rest, err = d.readSecondImage(rest)
		if d.second.history {
			// A versioned table deletes a row by ending its period.
			result.Op, result.After = change.Delete, nil
		}
	}
	if err != nil {
		return nil, err
	}
	d.rows.Images, d.emptyRow = rest, false
	return result, nil
}

func (d *Decoder) readSecondImage(data []byte) ([]byte, error) {
	var diffs []byte
	if d.rows.JSONDiffs {
		c := binlog.Cursor{Rest: data}
		if options := c.Packed(); options&1 != 0 {
			diffs = c.Take(uint64(d.plan.jsonColumns+7) / 8)
		}
		data = c.Rest
		if c.Short {
			return nil, ErrDamaged
		}
	}
	return d.readImage(&d.second, data, diffs)
}

// readImage fills into. diffs, if not nil, has a bit for each JSON column.
func (d *Decoder) readImage(into *image, data, diffs []byte) ([]byte, error) {
	nullBytes := (into.count + 7) / 8
	if len(data) < nullBytes {
		return nil, ErrDamaged
	}
	nulls, data := data[:nullBytes], data[nullBytes:]
	row := &into.row
	row.Reset(d.plan.Table)
	into.history, into.documents = false, into.documents[:0]

	logged, columns, isWhole := 0, d.plan.columns, into.count == len(d.plan.columns)
	for i := range columns {
		c := &columns[i]
		if c.form == jsonForm {
			into.documents = append(into.documents, nil)
		}
		if !isWhole && !bit(into.present, i) {
			continue
		}
		logged++
		if bit(nulls, logged-1) {
			if !c.hidden {
				row.SetNull(i)
			}
			continue
		}

		size := c.width
		if c.prefix > 0 {
			if len(data) < c.prefix {
				return nil, ErrDamaged
			}
			size, data = int(binlog.LittleEndian(data[:c.prefix])), data[c.prefix:]
		}
		if len(data) < size {
			return nil, ErrDamaged
		}
		value := data[:size:size]
		data = data[size:]

		if c.rowEnd {
			into.history = !c.endsNever(value)
		}
		if c.hidden {
			continue
		}
		if c.form == jsonForm {
			document := len(into.documents) - 1
			into.documents[document] = value
			if diffs != nil && bit(diffs, document) {
				d.applyDiffs(row, i, d.first.documents[document], value)
				continue
			}
		}
		if c.form == signedForm { // the commonest form is spared a call
			row.End(i, change.AppendInt(row.Begin(i), binlog.Signed(value)))
			continue
		}
		text, err := d.appendValue(row.Begin(i), c, value)
		if err == nil {
			row.End(i, text)
			if c.form == jsonForm {
				row.NoteJSON(i)
			}
		} else if errors.Is(err, ErrUnsureLabel) {
			return nil, fmt.Errorf("column %s: %w", d.plan.Table.Columns[i].Name, err)
		} else {
			d.reject(row, i, value, Inexact(d.plan.Table, i, err))
		}
	}
	return data, nil
}

func (d *Decoder) reject(row *change.Row, column int, value []byte, reason error) {
	row.End(column, jsonwrite.AppendBase64(row.Begin(column), value))
	d.change.Rejected = reason
}

// Inexact is the reject for a value that JSON cannot carry.
func Inexact(table *change.Table, column int, cause error) *failure.Error {
	return failure.Rejectf("column %s of %s.%s has no exact JSON value: %w", table.Columns[column].Name, table.Database, table.Name, cause).
		WithFix("correct the value in the source")
}

func (d *Decoder) applyDiffs(row *change.Row, column int, document, diffs []byte) {
	if document == nil && len(diffs) == 0 {
		return // it is unchanged, and left out like any such column
	}
	text, err := appendPatchedJSON(row.Begin(column), document, diffs)
	if err != nil {
		d.reject(row, column, diffs, Inexact(d.plan.Table, column, err).WithFix("set binlog_row_image=FULL or binlog_row_value_options=''"))
		return
	}
	row.End(column, text)
	row.NoteJSON(column)
}

package record

import (
	"fmt"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// The branches of an image's value.
const (
	branchNull = iota
	branchInteger
	branchCharacter
	branchDecimal
	branchFloat
	branchTimestamp
	branchDateTime
	branchZonedTime
	branchBinaryGeometry
	branchTextGeometry
	branchBinaryObject
	branchTextObject
	branchEmptyObject
	branchCount
)

// readValue goes by the value's branch. The column's type code means something
// else in each source, and only settles what the branch leaves open.
func (d *Decoder) readValue(row *change.Row, index int) (err error) {
	r, c := &d.reader, &d.plan.columns[index]
	text := row.Begin(index)
	switch r.choice(branchCount) {
	case branchNull:
		text = append(text, "null"...)
	case branchInteger:
		r.long() // precision
		text, err = appendInteger(text, r.bytes())
	case branchCharacter:
		text, err = d.appendCharacter(text, c)
	case branchDecimal:
		text, err = d.appendDecimal(text, c)
	case branchFloat:
		text = jsonwrite.AppendFloat(text, r.double(), c.floatBits())
		r.long() // precision
		r.long() // scale
	case branchTimestamp:
		text, err = appendTimestamp(text, r.long(), r.int(), d.header.source)
	case branchDateTime:
		var t dateTime
		err = t.read(r, d.header.fractionUnit())
		if err == nil {
			text, err = t.appendTo(text)
		}
	case branchZonedTime:
		text, err = d.appendZonedTime(text)
	case branchBinaryGeometry:
		r.bytes() // type
		text = jsonwrite.AppendBase64(text, r.bytes())
	case branchTextGeometry:
		r.bytes() // type
		text, err = d.text.Append(text, r.bytes(), utf8mb4)
	case branchBinaryObject:
		text, err = d.appendBinaryObject(text, c)
	case branchTextObject:
		text, err = d.appendTextObject(text, c)
	case branchEmptyObject:
		if isLeftOut := r.choice(2) == 1; isLeftOut {
			return nil
		}
		text = append(text, "null"...)
	}
	if err == nil {
		row.End(index, text)
	}
	return err
}

// appendInteger drops a plus sign and the zeros of ZEROFILL, which JSON does not allow.
func appendInteger(dst, text []byte) ([]byte, error) {
	digits := text
	if len(digits) > 0 && digits[0] == '-' {
		dst, digits = append(dst, '-'), digits[1:]
	} else if len(digits) > 0 && digits[0] == '+' {
		digits = digits[1:]
	}
	dst, ok := change.AppendUnsigned(dst, digits)
	if !ok {
		return dst, fmt.Errorf("%.40q is not an integer", text)
	}
	return dst, nil
}

func (d *Decoder) appendDecimal(dst []byte, c *column) ([]byte, error) {
	const mostDigits, largestScale = 65, 30 // of MySQL's DECIMAL
	r := &d.reader
	value := r.bytes()
	r.long() // the precision of this value, not of its column
	if scale := r.int(); scale > c.Scale && scale <= largestScale && c.Kind == change.KindDecimal {
		c.Scale, c.MySQLType = scale, fmt.Sprintf("decimal(%d,%d)", mostDigits, scale)
		d.plan.refined = true
	}
	return d.text.Append(dst, value, utf8mb4)
}

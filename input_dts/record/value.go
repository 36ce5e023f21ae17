package record

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/jsonscan"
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
	branch := r.choice(branchCount)
	switch branch {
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
	if err != nil {
		return err
	}
	row.End(index, text)
	if branch != branchNull && branch != branchEmptyObject && (c.holdsJSON || c.Kind == change.KindJSON) {
		row.NoteJSON(index)
	}
	return nil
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

var utf8mb4, _ = charset.Lookup("utf8mb4")

var textTypes = []string{"TEXT", "TINYTEXT", "MEDIUMTEXT", "LONGTEXT", "ENUM", "SET", "XML"}

// readObject returns the value of a BinaryObject or a TextObject. It takes the type's name in any letter case, as the SDK does.
func (c *column) readObject(r *reader) []byte {
	name := r.bytes()
	if string(name) != c.typeName {
		upper := strings.ToUpper(string(name))
		c.typeName, c.holdsText, c.holdsJSON = string(name), slices.Contains(textTypes, upper), upper == "JSON" || upper == "JSONB"
	}
	return r.bytes()
}

func (d *Decoder) appendCharacter(dst []byte, c *column) ([]byte, error) {
	name, value := d.reader.bytes(), d.reader.bytes()
	if string(name) != c.charsetName || len(name) == 0 {
		encoding, err := d.encodingNamed(name, c)
		switch {
		case err != nil && len(value) == 0: // which is the same in any charset
			return append(dst, `""`...), nil
		case err != nil:
			return dst, fmt.Errorf("%w; fix: give its charset in text_columns or fallback_charset, where `binary` gives base64", err)
		}
		d.plan.setBinary(c, encoding.charset == nil)
		c.charsetName, c.charset = string(name), encoding.charset
	}
	if c.charset == nil {
		return jsonwrite.AppendBase64(dst, value), nil
	}
	return d.text.Append(dst, value, c.charset)
}

func (d *Decoder) encodingNamed(name []byte, c *column) (*Encoding, error) {
	given := cmp.Or(c.given, d.catalog.Fallback)
	if len(name) == 0 && given != nil {
		return given, nil
	}
	encoding, err := ParseEncoding(string(name))
	if err != nil && given != nil {
		return given, nil
	}
	return encoding, err
}

// appendBinaryObject goes by the type name, since TEXT has the type codes of BLOB.
func (d *Decoder) appendBinaryObject(dst []byte, c *column) ([]byte, error) {
	value := c.readObject(&d.reader)
	switch {
	case c.given != nil && c.given.charset != nil:
		d.plan.setBinary(c, false)
		return d.text.Append(dst, value, c.given.charset)
	case c.given != nil:
	case c.holdsJSON || c.Kind == change.KindJSON && (c.holdsText || d.header.source.isPostgreSQL()):
		return appendJSON(dst, value)
	case c.holdsText:
		d.plan.setBinary(c, false)
		text, err := d.text.Append(dst, value, utf8mb4)
		if err != nil {
			err = fmt.Errorf("%w; fix: give its charset in text_columns", err)
		}
		return text, err
	}
	d.plan.setBinary(c, true)
	return jsonwrite.AppendBase64(dst, value), nil
}

func (d *Decoder) appendTextObject(dst []byte, c *column) ([]byte, error) {
	value := c.readObject(&d.reader)
	switch {
	case c.holdsJSON || c.Kind == change.KindJSON:
		return appendJSON(dst, value)
	case c.Kind == change.KindBoolean:
		return appendBool(dst, value)
	case c.holdsText:
		d.plan.setBinary(c, false)
	}
	return d.text.Append(dst, value, utf8mb4)
}

// appendBool takes PostgreSQL's words, in any letter case.
func appendBool(dst, value []byte) ([]byte, error) {
	switch strings.ToLower(string(value)) {
	case "t", "true", "y", "yes", "on", "1":
		return append(dst, "true"...), nil
	case "f", "false", "n", "no", "off", "0":
		return append(dst, "false"...), nil
	}
	return dst, fmt.Errorf("%.40q is not a boolean", value)
}

// appendJSON nests a document on one line, with its numbers digit for digit.
func appendJSON(dst, document []byte) ([]byte, error) {
	if len(document) == 0 {
		// MySQL stores this for a NOT NULL column with no value, and shows it as null.
		return append(dst, "null"...), nil
	}
	return jsonscan.AppendCompact(dst, document)
}

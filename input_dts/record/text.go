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

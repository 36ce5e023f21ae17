package record

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

var errNotUTF8 = errors.New("the text is not valid UTF-8")

// content is what the type name of a BinaryObject or a TextObject says that it holds.
type content uint8

const (
	contentOther content = iota
	contentText
	contentJSON
)

var contents = map[string]content{
	"TEXT": contentText, "TINYTEXT": contentText, "MEDIUMTEXT": contentText, "LONGTEXT": contentText,
	"ENUM": contentText, "SET": contentText, "XML": contentText,
	"JSON": contentJSON, "JSONB": contentJSON,
}

// contentOf takes the name in any letter case, as the SDK does.
func (c *column) contentOf(typeName []byte) content {
	if string(typeName) != c.typeName {
		c.typeName = string(typeName)
		c.content = contents[strings.ToUpper(c.typeName)]
	}
	return c.content
}

// setBinary notes whether the value at hand is bytes or text.
func (d *Decoder) setBinary(c *column, isBinary bool) {
	if c.setBinary(isBinary) {
		d.plan.refined, c.charsetName = true, ""
	}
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
		d.setBinary(c, encoding.charset == nil)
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
	holds, value := c.contentOf(d.reader.bytes()), d.reader.bytes()
	switch {
	case c.given != nil && c.given.charset != nil:
		d.setBinary(c, false)
		return d.text.Append(dst, value, c.given.charset)
	case c.given != nil:
	case holds == contentJSON || c.Kind == change.KindJSON && (holds == contentText || d.header.source.isPostgreSQL()):
		return appendJSON(dst, value)
	case holds == contentText:
		d.setBinary(c, false)
		text, err := appendText(dst, value)
		if err != nil {
			err = fmt.Errorf("%w; fix: give its charset in text_columns", err)
		}
		return text, err
	}
	d.setBinary(c, true)
	return jsonwrite.AppendBase64(dst, value), nil
}

func (d *Decoder) appendTextObject(dst []byte, c *column) ([]byte, error) {
	holds, value := c.contentOf(d.reader.bytes()), d.reader.bytes()
	switch {
	case holds == contentJSON || c.Kind == change.KindJSON:
		return appendJSON(dst, value)
	case c.Kind == change.KindBoolean:
		return appendBool(dst, value)
	case holds == contentText:
		d.setBinary(c, false)
	}
	return appendText(dst, value)
}

// appendBool takes PostgreSQL's words, in any letter case.
func appendBool(dst, value []byte) ([]byte, error) {
	switch strings.ToLower(string(value)) {
	case "t", "true", "y", "yes", "on", "1":
		return strconv.AppendBool(dst, true), nil
	case "f", "false", "n", "no", "off", "0":
		return strconv.AppendBool(dst, false), nil
	}
	return dst, fmt.Errorf("%.40q is not a boolean", value)
}

func appendText(dst, value []byte) ([]byte, error) {
	quoted, valid := jsonwrite.AppendUTF8(dst, value)
	if !valid {
		return dst, errNotUTF8
	}
	return quoted, nil
}

// appendJSON nests a document on one line, with its numbers digit for digit.
func appendJSON(dst, document []byte) ([]byte, error) {
	if len(document) == 0 {
		// MySQL stores this for a NOT NULL column with no value, and shows it as null.
		return append(dst, "null"...), nil
	}
	return jsonscan.AppendCompact(dst, document)
}

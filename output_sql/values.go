package sqlwriter

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
)

// jsonNull stands in a row's text for JSON's own null, which the event spells like SQL's.
// No JSON column can hold it otherwise, as its one name comes twice.
const jsonNull = `{"null":null,"null":null}`

// field is a member of a row, with the column that it goes to.
type field struct {
	*column
	// kind is the source's, if that is known.
	kind change.Kind
	// isBase64 and isJSON tell how to read its values. isSingle is set if the source has them in 32 bits.
	isBase64, isJSON, isSingle bool
}

// newField goes by the target's type wherever the source's is not certain.
func newField(c *column, source change.Column, isCertain bool) field {
	isUnknown := source.Kind == change.KindUnknown
	return field{
		column: c, kind: source.Kind, isSingle: source.Kind == change.KindFloat && source.Size == 4,
		isBase64: source.Kind.IsBytes() && (isCertain || c.class == classBytes) || isUnknown && c.class == classBytes,
		isJSON:   source.Kind == change.KindJSON || source.Kind == change.KindVector || isUnknown && c.class == classJSON,
	}
}

// form is how a value must be written.
type form uint8

const (
	formNull form = iota
	formText
	formNumber // only for MySQL, which would compare text with a number as floats
	formBytes
	formVector
)

// encoder turns JSON values into SQL. A value that it returns lasts until the next.
type encoder struct {
	server server
	*serverFacts
	converts bool
	scratch  []byte
}

// appendLiteral takes an empty value for NULL.
func (e *encoder) appendLiteral(dst []byte, f *field, raw string) ([]byte, error) {
	switch value, form, err := e.read(f, raw); form {
	case formNull:
		return append(dst, "NULL"...), err
	case formNumber:
		return append(dst, value...), err
	case formBytes:
		return e.server.appendBytes(dst, e.scratch), err
	case formVector:
		return append(appendQuoted(append(dst, "STRING_TO_VECTOR("...), value), ')'), err
	default:
		return e.server.appendText(dst, value), err
	}
}

// appendCopied writes a value in the text format of PostgreSQL's COPY, which LOAD DATA reads too, apart from bytes.
func (e *encoder) appendCopied(dst []byte, f *field, raw string) ([]byte, error) {
	value, form, err := e.read(f, raw)
	switch {
	case form == formNull:
		return append(dst, `\N`...), err
	case form == formBytes:
		return hex.AppendEncode(append(dst, `\\x`...), e.scratch), err
	case strings.IndexByte(raw, '\\') < 0 && raw[0] != '{' && raw[0] != '[': // JSON escapes all that COPY does
		return append(dst, value...), err
	}
	start := 0
	for i := range len(value) {
		if escape := copyEscapes[value[i]]; escape != 0 {
			dst, start = append(append(dst, value[start:i]...), '\\', escape), i+1
		}
	}
	return append(dst, value[start:]...), err
}

var copyEscapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func (e *encoder) read(f *field, raw string) (value string, _ form, err error) {
	switch {
	case f.isJSON && (raw == jsonNull || raw == "null" && f.notNull):
		return "null", formText, nil
	case raw == "" || raw == "null":
		return "", formNull, nil
	case f.isJSON && f.class == classVector:
		return raw, formVector, nil
	case f.isJSON:
		return e.readJSON(f, raw)
	}
	value = raw
	if raw[0] == '"' {
		value = jsonscan.Unquote(raw)
	}
	if f.isBase64 {
		e.scratch, err = base64.StdEncoding.AppendDecode(e.scratch[:0], []byte(value))
		if err != nil {
			return "", formNull, unfitValue(f, "it is not base64")
		}
		return "", formBytes, nil
	}
	switch f.class {
	case classInteger, classDecimal, classFloat32, classFloat64:
		return e.readNumber(f, value)
	case classDate, classDateTime:
		return e.readDate(f, value)
	case classBitString:
		if bits, err := strconv.ParseUint(raw, 10, 64); err == nil {
			return fmt.Sprintf("%0*b", f.length, bits), formText, nil
		}
	case classBytes:
		e.scratch = append(e.scratch[:0], value...)
		return "", formBytes, nil
	case classJSON:
		return e.readJSON(f, value)
	}
	if e.isPostgres && len(value) < len(raw)-2 && strings.IndexByte(value, 0) >= 0 {
		return strings.ReplaceAll(value, "\x00", "\uFFFD"), formText, e.unlessConverted(f, "PostgreSQL's text cannot hold a NUL")
	}
	return value, formText, nil
}

func unfitValue(f *field, why string) error {
	return unfit{fmt.Errorf("the value of %s does not fit its type, %s: %s", f.name, f.sqlType, why)}
}

func (e *encoder) unlessConverted(f *field, why string) error {
	if e.converts {
		return nil
	}
	return unfit{failure.Rejectf("%w", unfitValue(f, why)).WithFix("set %s: %s on the output, or replace the value in %s", fieldUnfit, unfitConvert, fieldRow)}
}

var nulInJSON = strings.NewReplacer(`\\`, `\\`, `\u0000`, `\ufffd`, "\x00", `\ufffd`)

func (e *encoder) readJSON(f *field, text string) (string, form, error) {
	if e.isPostgres && (strings.Contains(text, `\u0000`) || strings.IndexByte(text, 0) >= 0) {
		if converted := nulInJSON.Replace(text); converted != text {
			return converted, formText, e.unlessConverted(f, "PostgreSQL's JSON cannot hold a NUL")
		}
	}
	return text, formText, nil
}

func (e *encoder) readNumber(f *field, value string) (string, form, error) {
	switch {
	case f.kind == change.KindInteger && f.class == classInteger && isDigits(value):
	case value == "true":
		value = "1"
	case value == "false":
		value = "0"
	case !jsonscan.IsNumber(value):
		return value, formText, refuseNUL(f, value)
	case f.class == classInteger && !isDigits(value):
		whole, fraction, _ := strings.Cut(value, ".")
		if !isDigits(whole) || strings.Trim(fraction, "0") != "" { // which MySQL would round
			return "", formNull, unfitValue(f, "it is not a whole number")
		}
		value = whole
	case f.class == classFloat64 && f.isSingle, f.class == classFloat32 && !e.isPostgres:
		// MySQL reads a number as a double, and then finds the largest float too large, and others unequal.
		if single, err := strconv.ParseFloat(value, 32); err == nil {
			e.scratch = strconv.AppendFloat(e.scratch[:0], single, 'e', -1, 64)
			value = jsonscan.String(e.scratch)
		}
	case f.class == classFloat64 && !e.isPostgres && !strings.ContainsAny(value, "eE"): // or it would be a decimal
		e.scratch = append(append(e.scratch[:0], value...), "e0"...)
		value = jsonscan.String(e.scratch)
	}
	if e.isPostgres {
		return value, formText, nil
	}
	return value, formNumber, nil
}

func refuseNUL(f *field, value string) error {
	if strings.IndexByte(value, 0) >= 0 {
		return unfitValue(f, "it holds a NUL")
	}
	return nil
}

func isDigits(text string) bool {
	text = strings.TrimPrefix(text, "-")
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return text != ""
}

func (e *encoder) readDate(f *field, value string) (string, form, error) {
	const dateLength = len(time.DateOnly)
	switch {
	case len(value) < dateLength || value[4] != '-' || value[7] != '-':
	case !e.isPostgres && len(value) > dateLength && value[dateLength] == 'T':
		e.scratch = append(e.scratch[:0], strings.TrimSuffix(value, "Z")...)
		e.scratch[dateLength] = ' '
		return jsonscan.String(e.scratch), formText, nil
	case e.isPostgres && !isRealDate(value[:dateLength]):
		err := e.unlessConverted(f, "PostgreSQL has no date "+value[:dateLength])
		if f.notNull {
			return "-infinity", formText, err
		}
		return "", formNull, err
	}
	return value, formText, refuseNUL(f, value)
}

func isRealDate(date string) bool {
	if date[:4] == "0000" || date[5:7] == "00" || date[8:] == "00" {
		return false
	}
	if date[8:] <= "28" {
		return true
	}
	_, err := time.Parse(time.DateOnly, date)
	return err == nil
}

func refuseIf(condition bool, why string) error {
	if condition {
		return errors.New(why)
	}
	return nil
}

// timeAsNumber turns '2026-01-31 09:30:00.5' into 20260131093000.5, in place, which MySQL
// stores sooner. It leaves any other literal as it is, and a date that would be ambiguous so.
func timeAsNumber(literal []byte) []byte {
	const layout = "'dddd-dd-dd dd:dd:dd.dddddd"
	end := len(literal) - 1
	if end < len("'"+time.DateTime) || end > len(layout) || literal[1] == '0' {
		return literal
	}
	for i, c := range literal[:end] {
		if c != layout[i] && layout[i] != 'd' || layout[i] == 'd' && c-'0' > 9 {
			return literal
		}
	}
	return slices.DeleteFunc(literal, func(c byte) bool { return c != '.' && c-'0' > 9 })
}

package snapshot

import (
	"encoding/base64"
	"fmt"
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// Cursor is a key, as an SQL literal for each of its columns. Text is in hex,
// so no value can be read as SQL.
type Cursor []string

// members yields the names in a JSON object, each with the JSON of its value.
func members(object string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		gjson.Parse(object).ForEach(func(name, value gjson.Result) bool { return yield(name.Str, value.Raw) })
	}
}

// keyOf is that of a row, in the table's order.
func (d *decoder) keyOf(row []byte) (cursor Cursor, _ error) {
	values, err := d.split(row)
	if err != nil {
		return nil, err
	}
	t := d.table
	numbers := values[len(t.columns):]
	for _, part := range t.order {
		switch declared, value := &t.definition.Columns[part.column], values[part.column]; {
		case t.isEnum(part.column):
			cursor, numbers = append(cursor, strconv.FormatUint(binlog.LittleEndian(numbers[0]), 10)), numbers[1:]
		case value == nil:
			return nil, errMisfit
		case declared.Charset != "":
			// The stored bytes, since two characters of a charset may be one in Unicode.
			cursor = append(cursor, fmt.Sprintf("_%s X'%x'", declared.Charset, value))
		default:
			cursor = append(cursor, t.literal(part.column, string(d.appendValue(nil, part.column, value))))
		}
	}
	return cursor, nil
}

// literal turns a column's JSON value back into SQL.
func (t *Table) literal(column int, value string) string {
	text := gjson.Parse(value).String()
	switch t.columns[column].kind {
	case change.KindText, change.KindJSON, change.KindVector:
		return fmt.Sprintf("_utf8mb4 X'%x'", text)
	case change.KindFloat:
		// A FLOAT is compared as the DOUBLE that it widens to.
		number, _ := strconv.ParseFloat(value, 8*t.Shape.Columns[column].Size)
		return strconv.FormatFloat(number, 'e', -1, 64)
	case change.KindInteger, change.KindBits, change.KindDecimal:
		return strings.Trim(value, `"`)
	case change.KindDate, change.KindTime, change.KindDateTime, change.KindTimestamp:
		return "'" + strings.NewReplacer("T", " ", "Z", "").Replace(text) + "'"
	}
	data, _ := base64.StdEncoding.DecodeString(text)
	return fmt.Sprintf("X'%x'", data)
}

// Tables are read in UTC, where each TIMESTAMP has one spelling. But a virtual
// column such as DATE(at) is worked out in the reader's zone, and the binlog has
// it as of the writer's. So a table that has one is read in the server's zone,
// and its timestamps go by way of Unix time.

func (t *Table) isLocalTimestamp(column int) bool {
	return t.inServerZone && t.columns[column].kind == change.KindTimestamp
}

// selected is the expression for a column's value.
func (t *Table) selected(column int) string {
	if !t.isLocalTimestamp(column) {
		return t.nameOf(column)
	}
	// NULL and the zero date stay as they are.
	return fmt.Sprintf("IF(UNIX_TIMESTAMP(%[1]s) > 0, TIMESTAMP'1970-01-01 00:00:00' + INTERVAL UNIX_TIMESTAMP(%[1]s) SECOND, %[1]s)", t.nameOf(column))
}

// compare writes a comparison of a column with one of a Cursor's literals.
func (t *Table) compare(column int, operator, literal string) string {
	name := t.nameOf(column)
	if !t.isLocalTimestamp(column) {
		return name + " " + operator + " " + literal
	}
	var seconds, micros int64 // which the zero date keeps
	if moment, err := time.Parse(time.DateTime, strings.Trim(literal, "'")); err == nil {
		seconds, micros = moment.Unix(), int64(moment.Nanosecond()/1000)
	}
	terms := []string{fmt.Sprintf("IFNULL(UNIX_TIMESTAMP(%s), 0) %s %d.%06d", name, operator, seconds, micros)}

	// That is exact, but only local time can use the index. Where clocks are set
	// back local time repeats, so these bounds allow for the offsets a day either side.
	const day = 24 * 3600
	if seconds > 2*day && seconds < math.MaxInt32-2*day {
		spellings := fmt.Sprintf("(FROM_UNIXTIME(%d) + INTERVAL 1 DAY, FROM_UNIXTIME(%d), FROM_UNIXTIME(%d) - INTERVAL 1 DAY)", seconds-day, seconds, seconds+day)
		if operator[0] != '<' {
			terms = append(terms, name+" >= LEAST"+spellings)
		}
		if operator[0] != '>' {
			terms = append(terms, name+" <= GREATEST"+spellings+" + INTERVAL 1 SECOND")
		}
	}
	return strings.Join(terms, " AND ")
}

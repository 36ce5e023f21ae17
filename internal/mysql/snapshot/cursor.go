package snapshot

import (
	"encoding/base64"
	"fmt"
	"iter"
	"strconv"
	"strings"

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

// lastKey is the key of the last row that was read.
func (d *decoder) lastKey() (cursor Cursor) {
	t := d.table
	numbers := d.enumNumbers
	for i, part := range t.order {
		switch declared := &t.definition.Columns[part.column]; {
		case t.isEnum(part.column):
			cursor, numbers = append(cursor, strconv.FormatUint(binlog.LittleEndian(numbers[0]), 10)), numbers[1:]
		case declared.Charset != "":
			// The stored bytes, since two characters of a charset may be one in Unicode.
			cursor = append(cursor, fmt.Sprintf("_%s X'%x'", declared.Charset, d.keyBytes[i]))
		default:
			cursor = append(cursor, t.literal(part.column, string(d.row.Value(part.column))))
		}
	}
	return cursor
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

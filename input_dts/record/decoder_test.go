package record

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

func decode(d *Decoder, value []byte) (events []string, mark Mark, err error) {
	var batch change.Batch
	mark, err = d.Append(&batch, value, 41)
	for i := range batch.Len() {
		events = append(events, string(batch.Body(i)))
	}
	return events, mark, err
}

func newDecoder() *Decoder { return NewDecoder(Options{}) }

// exact makes numbers of the same value equal, without rounding any.
func exact(value any) any {
	switch v := value.(type) {
	case json.Number:
		number, _ := new(big.Rat).SetString(v.String())
		return json.Number(number.String())
	case map[string]any:
		for key := range v {
			v[key] = exact(v[key])
		}
	case []any:
		for i := range v {
			v[i] = exact(v[i])
		}
	}
	return value
}

func labelledPart(t *testing.T, event []byte) (fields map[string]any) {
	decoder := json.NewDecoder(bytes.NewReader(event))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&fields))
	for _, name := range []string{"position", "ts_ms", "old_key", "schema", "partial"} {
		delete(fields, name)
	}
	exact(fields)
	return fields
}

// openCases holds a piece of the event, or of the reject, for each case with no label.
var openCases = map[string]string{
	"command_string_image":         `"op":"ddl"`,
	"fields_and_before_as_strings": "as MongoDB sources send",
	"empty_arrays":                 `"after":{}`,
	"charset_binary_empty_unknown": "unknown character set",
	"invalid_utf8":                 "not valid UTF-8",
	"oracle_intervals":             `"P`,
}

func testCases(t *testing.T, cases []testdts.Case) {
	require.NotEmpty(t, cases)
	// One decoder takes them all twice, so plans are both made and reused.
	d := newDecoder()
	for _, c := range append(cases, cases...) {
		events, _, err := decode(d, c.Value)
		if c.Events == nil {
			require.Contains(t, openCases, c.Name)
			require.Contains(t, fmt.Sprint(events, err), openCases[c.Name], c.Name)
			continue
		}
		require.NoError(t, err, c.Name)
		require.Len(t, events, len(c.Events), c.Name)
		for i, want := range c.Events {
			require.Equal(t, labelledPart(t, want), labelledPart(t, []byte(events[i])), c.Name)
		}
	}
}

func TestGoldenRecords(t *testing.T)   { testCases(t, testdts.Golden(t)) }
func TestCapturedRecords(t *testing.T) { testCases(t, testdts.Captured(t)) }

var idAndName = []testdts.Field{{Name: "id", Type: 8}, {Name: "name", Type: 253}}

func TestWholeEvents(t *testing.T) {
	events, mark, err := decode(newDecoder(), testdts.Record{
		Op: testdts.Update, Seconds: 1718000014123, Source: testdts.PostgreSQL, Object: "shop.public.orders", Key: []string{"id"}, Fields: idAndName,
		Before: []testdts.Value{testdts.Int(1), testdts.None()}, After: []testdts.Value{testdts.Int(2), testdts.Text("b")},
	}.Encode())
	require.NoError(t, err)
	const table, origin = `"database":"shop","schema":"public","table":"orders"`, `"ts_ms":1718000014123,"position":"1718000014:41:0"}`
	require.Equal(t, []string{
		`{"op":"delete",` + table + `,"key":{"id":1},"before":{"id":1},"after":null,"partial":true,` + origin,
		`{"op":"insert",` + table + `,"key":{"id":2},"old_key":{"id":1},"before":null,"after":{"id":2,"name":"b"},` + origin,
	}, events)
	require.Equal(t, Mark{Seconds: 1718000014, IsLogged: true}, mark)
}

func TestValues(t *testing.T) {
	const mysql, postgres, oracle = testdts.MySQL, testdts.PostgreSQL, testdts.Oracle
	for _, c := range []struct {
		source       testdts.Source
		code         int
		value        testdts.Value
		want, reject string
	}{
		{mysql, 3, testdts.Integer("00042"), `42`, ""},
		{mysql, 3, testdts.Integer("+7"), `7`, ""},
		{mysql, 3, testdts.Integer("4x"), "", "not an integer"},
		{mysql, 3, testdts.Integer(""), "", "not an integer"},
		{mysql, 4, testdts.Float(float64(float32(0.1))), `0.1`, ""},
		{mysql, 253, testdts.Character("binary", "\xff\x00"), `"/wA="`, ""},
		{mysql, 253, testdts.Character("GBK", "\xc9\xcf\xba\xa3"), `"上海"`, ""},
		{mysql, 253, testdts.Character("gbk", "\xc9"), "", "gbk"},
		{mysql, 253, testdts.Character("klingon", "a"), "", "fallback_charset"},
		{mysql, 253, testdts.Character("", "a"), "", "fallback_charset"},
		{mysql, 253, testdts.Character("", ""), `""`, ""},
		{oracle, 1, testdts.Character("ISO8859_15", "\xa4"), `"€"`, ""},
		{mysql, 252, testdts.BinaryObject("TEXT", "杭州"), `"杭州"`, ""},
		{mysql, 251, testdts.BinaryObject("longtext", "a"), `"a"`, ""},
		{mysql, 252, testdts.BinaryObject("Text", "\xc9\xcf"), "", "text_columns"},
		{mysql, 252, testdts.BinaryObject("BLOB", "a"), `"YQ=="`, ""},
		{mysql, 247, testdts.BinaryObject("ENUM", "m"), `"m"`, ""},
		{mysql, 248, testdts.BinaryObject("set", "a,c"), `"a,c"`, ""},
		{mysql, 245, testdts.BinaryObject("Json", `{"a": 1}`), `{"a":1}`, ""},
		{mysql, 245, testdts.TextObject("json", `{"a": 1}`), `{"a":1}`, ""},
		{postgres, 3802, testdts.TextObject("XTYPE", `[1]`), `[1]`, ""},
		{postgres, 16, testdts.TextObject("BOOL", "T"), `true`, ""},
		{postgres, 16, testdts.TextObject("bool", "TRUE"), `true`, ""},
		{postgres, 16, testdts.TextObject("BOOL", "F"), `false`, ""},
		{postgres, 16, testdts.TextObject("BOOL", "maybe"), "", "not a boolean"},
		{oracle, 231, testdts.Zoned("", 2024, 7, 1, 12, 0, 0), `"2024-07-01T12:00:00"`, ""},
		{oracle, 181, testdts.Zoned("CST", 2024, 7, 1, 12, 0, 0), "", "time_zones"},
		{mysql, 245, testdts.TextObject("JSON", "{\n \"a\": 2.50, \"b\": 18446744073709551617}"), `{"a":2.50,"b":18446744073709551617}`, ""},
		{mysql, 245, testdts.TextObject("JSON", `1,"op":"delete"`), "", "not JSON"},
		{mysql, 11, testdts.Time(0, 0, 0, -500000), `"-00:00:00.5"`, ""},
		{mysql, 12, testdts.DateTime(2024, 13, 1), "", "out of range"},
		{mysql, 12, testdts.DateTime(), "", "no date, time or interval"},
		{mysql, 7, testdts.Timestamp(1, 1_000_000), "", "no timestamp"},
		{postgres, 1114, testdts.Timestamp(0, 0), `"1970-01-01T00:00:00Z"`, ""},
		{postgres, 1184, testdts.Zoned("America/New_York", 2024, 7, 1, 12, 0, 0, 5), `"2024-07-01T16:00:00.000005Z"`, ""},
		{postgres, 1184, testdts.Zoned("America/New_York", 2024, 11, 3, 1, 30, 0), "", "2 times"},
		{postgres, 1184, testdts.Zoned("Mars/Olympus", 2024, 1, 1), "", "unknown time zone"},
		{postgres, 600, testdts.TextGeometry("POINT(1 2)"), `"POINT(1 2)"`, ""},
		{oracle, 182, testdts.DateTime(-1, -2), `"-P1Y2M"`, ""},
	} {
		events, _, err := decode(newDecoder(), testdts.Record{
			Source: c.source, Object: "d.t", Fields: []testdts.Field{{Name: "c", Type: c.code}}, After: []testdts.Value{c.value},
		}.Encode())
		if c.reject != "" {
			require.ErrorContains(t, err, c.reject)
			require.ErrorContains(t, err, "insert of d.t: column c:")
			continue
		}
		require.NoError(t, err)
		require.Contains(t, events[0], `"after":{"c":`+c.want+`},`)
	}
}

func TestJSONsOwnNullIsNoted(t *testing.T) {
	var batch change.Batch
	_, err := newDecoder().Append(&batch, testdts.Record{
		Object: "d.t", Fields: []testdts.Field{{Name: "a", Type: 245}, {Name: "b", Type: 245}, {Name: "c", Type: 245}},
		After: []testdts.Value{testdts.Null(), testdts.TextObject("JSON", "null"), testdts.TextObject("JSON", "[null]")},
	}.Encode(), 41)
	require.NoError(t, err)
	require.Equal(t, `{"a":null,"b":null,"c":[null]}`, string(batch.After(0)))
	_, after := batch.JSONNulls(0)
	require.Equal(t, []int{1}, after)
}

func TestAShapeIsFollowedWithoutDDL(t *testing.T) {
	d := newDecoder()
	values := []testdts.Value{testdts.Int(1), testdts.Text("a")}
	for want, r := range map[string]testdts.Record{
		`"key":{"id":1},"before":null,"after":{"id":1,"name":"a"}`:     {Key: []string{"id"}, Fields: idAndName, After: values},
		`"key":{"name":"a"},"before":null,"after":{"id":1,"name":"a"}`: {Key: []string{"name"}, Fields: idAndName, After: values},
		`"key":{"id":1},"before":null,"after":{"id":1}`:                {Key: []string{"id"}, Fields: idAndName[:1], After: values[:1]},
		"has 1 values for the record's 2 fields":                       {Key: []string{"id"}, Fields: idAndName, After: values[:1]},
		"more values than the record's 1 fields":                       {Key: []string{"id"}, Fields: idAndName[:1], After: values},
	} {
		r.Object = "d.t"
		events, _, err := decode(d, r.Encode())
		require.Contains(t, fmt.Sprint(events, err), want)
	}
}

func TestTruncateIsToldFromTheStatement(t *testing.T) {
	for _, c := range []struct {
		source            testdts.Source
		object, sql, want string
	}{
		{testdts.MySQL, "shop.orders", "truncate orders", "truncate shop.orders"},
		{testdts.MySQL, "shop", "/* by cron */ TRUNCATE\r\nTABLE `a``b`;", "truncate shop.a`b"},
		{testdts.MySQL, "shop", "TRUNCATE TABLE other . 订单", "truncate other.订单"},
		{testdts.MySQL, "shop", "truncate table_a", "truncate shop.table_a"},
		{testdts.MySQL, "shop.orders", "ALTER TABLE orders TRUNCATE PARTITION p0", "ddl shop.orders"},
		{testdts.PostgreSQL, "shop", `TRUNCATE ONLY public.A, "B" CASCADE`, "truncate shop.a; truncate shop.B"},
	} {
		events, _, err := decode(newDecoder(), testdts.Record{Op: testdts.DDL, Source: c.source, Object: c.object, SQL: c.sql}.Encode())
		require.NoError(t, err)
		for i, event := range events {
			fields := labelledPart(t, []byte(event))
			require.Equal(t, c.sql, fields["sql"])
			events[i] = fmt.Sprintf("%s %s.%s", fields["op"], fields["database"], fields["table"])
		}
		require.Equal(t, c.want, strings.Join(events, "; "))
	}
}

func TestFillerGivesNoEventAndNoTime(t *testing.T) {
	for _, value := range [][]byte{nil, {}, {1}, {0xff, 0xff}, testdts.Record{Op: testdts.Noop, Seconds: 1718000000}.Encode()} {
		events, mark, err := decode(newDecoder(), value)
		require.NoError(t, err)
		require.Empty(t, events)
		require.Zero(t, mark)
	}
}

func TestARecordCutShortIsRejectedOrWhole(t *testing.T) {
	d := newDecoder()
	for _, c := range testdts.Golden(t) {
		whole, _, _ := decode(d, c.Value)
		for size := maxFillerBytes + 1; size < len(c.Value); size++ {
			if events, _, err := decode(d, c.Value[:size]); err == nil {
				require.Equal(t, whole, events, "%s at %d bytes", c.Name, size)
			}
		}
	}
	_, _, err := decode(d, testdts.Record{Op: testdts.Heartbeat, Seconds: 1718000000}.Encode()[:28])
	require.ErrorContains(t, err, "not a DTS Avro record")
}

func FuzzDecoder(f *testing.F) {
	cases := testdts.Golden(f)
	for i, c := range cases {
		f.Add(cases[max(i-1, 0)].Value, c.Value)
	}
	f.Fuzz(func(t *testing.T, earlier, value []byte) {
		events, mark, err := decode(newDecoder(), value)
		if err != nil {
			require.Empty(t, events)
		} else {
			require.Equal(t, mark.Seconds, MarkOf(value).Seconds)
		}
		for _, event := range events {
			require.True(t, json.Valid([]byte(event)) && utf8.ValidString(event) && !strings.Contains(event, "\n"), event)
		}

		// What a decoder remembers never changes its answer.
		used := newDecoder()
		for _, before := range [][]byte{earlier, value} {
			_, _, _ = decode(used, before)
			again, _, againErr := decode(used, value)
			require.Equal(t, events, again)
			require.Equal(t, err == nil, againErr == nil)
		}
	})
}

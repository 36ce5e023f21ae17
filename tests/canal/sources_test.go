package canal_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testdts"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// logged runs each list of statements in a session of its own, and returns an
// input that reads their changes.
func logged(t *testing.T, sessions ...[]string) (input string) {
	server := testserver.SharedMySQL(t, testserver.MySQL84)
	database, start := server.NewDatabase(t), server.Position(t)
	for _, statements := range sessions {
		server.Exec(t, database, statements...)
	}
	return fmt.Sprintf("mysql_binlog: {dsn: %q, tables: [%s.*], start_from: %q, stop_at_end: true}", server.DSN(), database, start)
}

// rowsOf runs an input to its end, without its DDL.
func rowsOf(t *testing.T, input string, processors ...string) []string {
	processors = append([]string{`mapping: 'root = if @op == "ddl" { deleted() }'`}, processors...)
	return testbinary.New(t, "input: {%s}\npipeline: {processors: [%s]}\noutput: {stdout: {}}", input, strings.Join(processors, ", ")).Start().Succeeds().Lines()
}

func canalInput(t *testing.T, entries ...[]byte) string {
	server, log := testcanal.Start(t), testcanal.NewLog()
	log.TimeMS = time.Now().Add(time.Hour).UnixMilli() // ends stop_at_end at once
	server.Append(append(entries, log.End(""))...)
	return fmt.Sprintf("canal_server: {addresses: [%q], destination: example, time_zone: %s, stop_at_end: true}", server.Addr, testcanal.CaseZone)
}

// sameValue is one value as each source has it.
type sameValue struct {
	name, sqlType string
	dtsType       int
	sql, canal    string
	dts           testdts.Value
}

var sameRow = []sameValue{
	{"big", "bigint unsigned", 8, "18446744073709551615", "18446744073709551615", testdts.Integer("18446744073709551615")},
	{"small", "tinyint", 1, "-128", "-128", testdts.Int(-128)},
	{"flags", "bit(64)", 16, "257", "257", testdts.Int(257)},
	{"price", "decimal(10,2)", 246, "12", "12.0", testdts.Decimal("12.00", 10, 2)},
	{"ratio", "float", 4, "0.1", "0.1", testdts.Float(float64(float32(0.1)))},
	{"mass", "double", 5, "1e300", "1.0E300", testdts.Float(1e300)},
	{"city", "varchar(20)", 253, `'杭州 "😀"'`, `杭州 "😀"`, testdts.Text(`杭州 "😀"`)},
	{"photo", "blob", 252, "x'00ff80'", "\x00ÿ\u0080", testdts.Blob("\x00\xff\x80")},
	{"size", "enum('s','m')", 247, "'m'", "2", testdts.TextObject("ENUM", "m")},
	{"tags", "set('a','b','c')", 248, "'c,a'", "5", testdts.TextObject("SET", "a,c")},
	{"day", "date", 10, "'2024-02-29'", "2024-02-29", testdts.DateTime(2024, 2, 29)},
	{"span", "time", 11, "'838:59:59'", "838:59:59", testdts.Time(838, 59, 59, 0)},
	{"wall", "datetime(6)", 12, "'2024-02-29 12:00:01.500001'", "2024-02-29 12:00:01.500001", testdts.DateTime(2024, 2, 29, 12, 0, 1, 500001)},
	{"stamp", "timestamp", 7, "FROM_UNIXTIME(1718000014)", "2024-06-10 14:13:34", testdts.Timestamp(1718000014, 0)},
	{"born", "year", 13, "2155", "2155", testdts.DateTime(2155)},
	{"doc", "json", 245, `'{"a":[1,2.5,"x"]}'`, `{"a": [1, 2.5, "x"]}`, testdts.TextObject("JSON", `{"a": [1, 2.5, "x"]}`)},
}

// sameChanges gives an input for each source. Each has a row inserted, set to
// NULLs, moved to another key and deleted.
func sameChanges(t *testing.T) (inputs map[string]func() string) {
	table := testcanal.Table{Database: "shop", Name: "things", Columns: []testcanal.Column{{Name: "id", Type: "int", Key: true}}}
	fields := []testdts.Field{{Name: "id", Type: 3}}
	var definitions, literals, clearings []string
	for _, v := range sameRow {
		table.Columns, fields = append(table.Columns, testcanal.Column{Name: v.name, Type: v.sqlType}), append(fields, testdts.Field{Name: v.name, Type: v.dtsType})
		definitions, literals, clearings = append(definitions, v.name+" "+v.sqlType), append(literals, v.sql), append(clearings, v.name+" = NULL")
	}
	images := func(id int, isNull bool) (canal row, dts []testdts.Value) {
		canal, dts = row{strconv.Itoa(id)}, []testdts.Value{testdts.Int(id)}
		for _, v := range sameRow {
			if isNull {
				v.canal, v.dts = testcanal.Null, testdts.Null()
			}
			canal, dts = append(canal, v.canal), append(dts, v.dts)
		}
		return canal, dts
	}
	full, fullDTS := images(1, false)
	empty, emptyDTS := images(1, true)
	moved, movedDTS := images(2, true)

	binlog := logged(t, []string{
		"CREATE TABLE things (id INT PRIMARY KEY, " + strings.Join(definitions, ", ") + ") CHARSET utf8mb4",
		"INSERT INTO things VALUES (1, " + strings.Join(literals, ", ") + ")",
		"UPDATE things SET " + strings.Join(clearings, ", "), "UPDATE things SET id = 2", "DELETE FROM things",
	})
	return map[string]func() string{
		"mysql_binlog": func() string { return binlog },
		"canal_server": func() string {
			log := testcanal.NewLog()
			return canalInput(t, log.Insert(table, full), log.Update(table, full, empty), log.Update(table, empty, moved), log.Delete(table, moved))
		},
		"aliyun_dts": func() string {
			server := testdts.Start(t)
			record := func(op testdts.Operation, before, after []testdts.Value) testdts.Record {
				return testdts.Record{Op: op, Seconds: 1718000014, Object: "shop.things", Key: []string{"id"}, Fields: fields, Before: before, After: after}
			}
			server.Append(record(testdts.Insert, nil, fullDTS), record(testdts.Update, fullDTS, emptyDTS),
				record(testdts.Update, emptyDTS, movedDTS), record(testdts.Delete, movedDTS, nil))
			return "aliyun_dts: {" + server.Fields() + ", stop_at_end: true}"
		},
	}
}

func TestAllSourcesGiveTheSameRows(t *testing.T) {
	t.Parallel()
	inputs := sameChanges(t)
	for _, c := range []struct {
		processors  []string
		path, first string
	}{
		{nil, "[op,key,old_key,before,after]", `["insert",{"id":1},null,{"id":1,"big":18446744073709551615,"small":-128,"flags":257,"price":"12.00",` +
			`"ratio":0.1,"mass":1e+300,"city":"杭州 \"😀\"","photo":"AP+A","size":"m","tags":"a,c","day":"2024-02-29","span":"838:59:59",` +
			`"wall":"2024-02-29T12:00:01.500001","stamp":"2024-06-10T06:13:34Z","born":2155,"doc":{"a":[1,2.5,"x"]}}]`},
		{[]string{"change_format: {format: debezium, debezium: {tombstones: false}}"}, "[op,before,after]",
			`["c",null,{"id":1,"big":18446744073709551615,"small":-128,"flags":"AQEAAAAAAAA=","price":12.00,"ratio":0.1,"mass":1.0E300,` +
				`"city":"杭州 \"😀\"","photo":"AP+A","size":"m","tags":"a,c","day":19782,"span":3020399000000,"wall":1709208001500001,` +
				`"stamp":"2024-06-10T06:13:34Z","born":2155,"doc":"{\"a\":[1,2.5,\"x\"]}"}]`},
		// DTS has no list of labels, and so no index for canal's form.
		{[]string{"change_filter: {rules: [{name: all, exclude_columns: [size, tags]}]}", "change_format: {format: canal, canal: {time_zone: Asia/Shanghai}}"},
			"[type,pkNames,data,old]",
			`["INSERT",["id"],[{"id":"1","big":"18446744073709551615","small":"-128","flags":"257","price":"12.0","ratio":"0.1","mass":"1.0E300",` +
				`"city":"杭州 \"😀\"","photo":"\u0000ÿ` + "\u0080" + `","day":"2024-02-29","span":"838:59:59","wall":"2024-02-29 12:00:01.500001",` +
				`"stamp":"2024-06-10 14:13:34","born":"2155","doc":"{\"a\": [1, 2.5, \"x\"]}"}],null]`},
	} {
		want := pick(rowsOf(t, inputs["mysql_binlog"](), c.processors...), c.path)
		require.Len(t, want, 5)
		require.Equal(t, c.first, want[0])
		for _, source := range []string{"canal_server", "aliyun_dts"} {
			require.Equal(t, want, pick(rowsOf(t, inputs[source](), c.processors...), c.path), source)
		}
	}
}

// The recorded entries are what canal's own converter made of these statements.
func TestMySQLAgreesWithRecordedCanal(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/case_statements.jsonl")
	require.NoError(t, err)
	var sessions [][]string
	var entries [][]byte
	for _, c := range testcanal.Cases(t) {
		if statements := gjson.GetBytes(text, `..#(name=="`+c.Name+`").sql`).Array(); len(statements) > 0 {
			session := []string{}
			for _, statement := range statements {
				session = append(session, statement.Str)
			}
			sessions, entries = append(sessions, session), append(entries, c.Entries...)
		}
	}
	require.Len(t, sessions, 9)
	binlog, fromCanal := logged(t, sessions...), rowsOf(t, canalInput(t, entries...))

	// Some cases keep only their first entries.
	recorded := func(lines []string) []string {
		left := map[string]int{}
		for _, table := range pick(fromCanal, "table") {
			left[table]++
		}
		return slices.DeleteFunc(lines, func(line string) bool {
			table := gjson.Get(line, "table").Raw
			left[table]--
			return left[table] < 0
		})
	}
	const body = "[op,table,key,before,after]"
	require.Equal(t, pick(fromCanal, body), pick(recorded(rowsOf(t, binlog)), body))
	requireCanalsStrings(t, imagesOf(t, entries), recorded(rowsOf(t, binlog, "change_format: {canal: {time_zone: "+testcanal.CaseZone+"}}")))
}

// The sample has no DDL, so each column's type and value are told by its name.
func TestDebeziumFormatMatchesPublicTypes(t *testing.T) {
	t.Parallel()
	sample := gjson.Get(publicSample(t, "debezium-all-types.json"), "expected_binlog")
	types := map[string][2]string{
		"id": {"SERIAL", "1"}, "big_c": {"BIGINT"}, "big_un_c": {"BIGINT UNSIGNED", "~0"}, "big_un_z_c": {"BIGINT ZEROFILL", "~0"},
		"decimal_c": {"DECIMAL(8,4)", "123.4567"}, "decimal_un_c": {"DECIMAL(8,4) UNSIGNED", "123.4568"}, "decimal_un_z_c": {"DECIMAL(8,4) ZEROFILL", "123.4569"},
		"numeric_c": {"NUMERIC(6,0)", "346"}, "big_decimal_c": {"DECIMAL(65,1)", "34567892.1"}, "real_c": {"REAL"}, "year_c": {"YEAR"},
		"bit1_c": {"BIT(1)", "0"}, "bit_c": {"BIT(64)", "0x0404040404040404"}, "tiny1_c": {"TINYINT(1)"}, "boolean_c": {"BOOLEAN"},
		"date_c": {"DATE", "'2020-07-17'"}, "time_c": {"TIME", "'18:00:22'"}, "timestamp_c": {"TIMESTAMP", "FROM_UNIXTIME(1595008822)"},
		"datetime3_c": {"DATETIME(3)", "'2020-07-17 18:00:22.123'"}, "datetime6_c": {"DATETIME(6)", "'2020-07-17 18:00:22.123456'"},
		"enum_c": {"ENUM('red','white')"}, "set_c": {"SET('a','b')"}, "json_c": {"JSON", `'{"key1": "value1"}'`}, "point_c": {"POINT"},
	}
	var definitions, literals []string
	for name, value := range sample.Get("before").ForEach {
		sqlType, literal := "VARCHAR(20)", value.Raw
		switch kind, _, _ := strings.Cut(name.Str, "_"); {
		case value.IsObject():
			wkb, _ := base64.StdEncoding.DecodeString(value.Get("wkb").Str)
			sqlType, literal = "GEOMETRY", fmt.Sprintf("ST_GeomFromWKB(x'%x')", wkb)
		case strings.Contains(name.Str, "blob"), kind == "file":
			sqlType, literal = "BLOB", "FROM_BASE64("+value.Raw+")"
		case kind == "float", kind == "double":
			sqlType = kind
		case value.Type == gjson.Number:
			sqlType = strings.TrimRight(strings.TrimPrefix(kind, "int"), "1") + "INT"
			if strings.Contains(name.Str, "_un") {
				sqlType += " UNSIGNED"
			}
		}
		known := types[name.Str]
		definitions, literals = append(definitions, name.Str+" "+cmp.Or(known[0], sqlType)), append(literals, cmp.Or(known[1], literal))
	}
	lines := rowsOf(t, logged(t, []string{
		"CREATE TABLE full_types (" + strings.Join(definitions, ", ") + ")", "INSERT INTO full_types VALUES (" + strings.Join(literals, ", ") + ")",
		"UPDATE full_types SET timestamp_c = timestamp_c + INTERVAL 33 MINUTE",
	}), "change_format: {format: debezium, debezium: {decimal_mode: precise, bigint_unsigned_mode: precise}}")
	require.Len(t, lines, 2)
	require.Equal(t, tokens(sample), tokens(gjson.Parse(lines[1]), "source", "ts_ms", "ts_us", "ts_ns"))
}

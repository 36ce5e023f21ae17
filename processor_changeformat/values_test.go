package changeformat

import (
	"encoding/json"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/schema"
)

const refused = "refused"

var (
	defaultModes = debeziumModes{modeExact, modeExact, modeAdaptive}
	shanghai     = time.FixedZone("", 8*3600)
)

func converted(writer valueWriter, c change.Column, value string) string {
	p := newPlan(change.NewTable(change.Shape{Columns: []change.Column{c}}), writer)
	text, ok := writer.appendValue(nil, &p.columns[0], value)
	if !ok {
		return refused
	}
	return string(text)
}

var valueCases = []struct{ sqlType, value, canal, debezium string }{
	{"bigint unsigned", "18446744073709551615", `"18446744073709551615"`, "18446744073709551615"},
	{"year", "0", `"0000"`, "0"},
	{"bit(1)", "1", `"1"`, "true"},
	{"bit(9)", "258", `"258"`, `"AgE="`},
	{"decimal(10,2)", `"-0.50"`, `"-0.50"`, "-0.50"},
	{"decimal(10,2)", `"0.00"`, `"0.0"`, "0.00"},
	{"decimal(20,11)", `"1.50000000000"`, `"1.500000000"`, "1.50000000000"},
	{"decimal(8,0)", `"100"`, `"100"`, "100"},
	{"decimal(8,0)", `"NaN"`, `"NaN"`, `"NaN"`},
	{"decimal(8,0)", `"1,5"`, refused, refused},
	{"float", "1", `"1.0"`, "1.0"},
	{"float(7,2)", "1.1", `"1.1"`, "1.100000023841858"},
	{"float", "-0", `"-0.0"`, "-0.0"},
	{"float", "0.001", `"0.001"`, "0.001"},
	{"float", "0.0001", `"1.0E-4"`, "1.0E-4"},
	{"double", "9999999", `"9999999.0"`, "9999999.0"},
	{"double", "10000000", `"1.0E7"`, "1.0E7"},
	{"double", "-1.5e+300", `"-1.5E300"`, "-1.5E300"},
	{"date", `"1969-12-31"`, `"1969-12-31"`, "-1"},
	{"date", `"2021-00-00"`, `"2021-00-00"`, null},
	{"date", `"2021-02-30"`, `"2021-02-30"`, refused},
	{"time(2)", `"-838:59:59.50"`, `"-838:59:59.50"`, "-3020399500000"},
	{"datetime(3)", `"1969-12-31T23:59:59.999"`, `"1969-12-31 23:59:59.999"`, "-1"},
	{"datetime(4)", `"2020-07-17T18:00:22.1234"`, `"2020-07-17 18:00:22.1234"`, "1595008822123400"},
	{"datetime", `"0000-00-00T00:00:00"`, `"0000-00-00 00:00:00"`, null},
	{"timestamp(3)", `"2024-02-29T23:30:00.050Z"`, `"2024-03-01 07:30:00.050"`, `"2024-02-29T23:30:00.050Z"`},
	{"timestamp", `"0000-00-00T00:00:00Z"`, `"0000-00-00 00:00:00"`, null},
	{"json", `{"a":[1,"x,:\"\\"]}`, `"{\"a\": [1, \"x,:\\\"\\\\\"]}"`, `"{\"a\":[1,\"x,:\\\"\\\\\"]}"`},
	{"json", `"a"`, `"\"a\""`, `"\"a\""`},
	{`enum('a','b"')`, `"b\""`, `"2"`, `"b\""`},
	{"enum('a')", `""`, `"0"`, `""`},
	{"enum('a')", `"c"`, refused, `"c"`},
	{"set('a','b','c')", `"a,c"`, `"5"`, `"a,c"`},
	{"binary(4)", `"/yIAAA=="`, `"ÿ\""`, `"/yIAAA=="`},
	{"blob", `"/wA="`, `"ÿ\u0000"`, `"/wA="`},
	{"blob", `"***"`, refused, `"***"`},
	{"point", `"5hAAAAEBAAAAAAAAAAAA8D8AAAAAAAAEQA=="`,
		`"æ\u0010\u0000\u0000\u0001\u0001\u0000\u0000\u0000\u0000\u0000\u0000\u0000\u0000\u0000ð?\u0000\u0000\u0000\u0000\u0000\u0000\u0004@"`,
		`{"x":1.0,"y":2.5,"wkb":"AQEAAAAAAAAAAADwPwAAAAAAAARA","srid":4326}`},
	{"", "true", `"true"`, "true"},
}

func TestValueForms(t *testing.T) {
	for _, c := range valueCases {
		column := columnOf(t, "c", c.sqlType)
		require.Equal(t, c.canal, converted(&canal{zone: shanghai}, column, c.value), "%s %s", c.sqlType, c.value)
		require.Equal(t, c.debezium, converted(&debezium{modes: defaultModes}, column, c.value), "%s %s", c.sqlType, c.value)
	}
}

func TestDebeziumModes(t *testing.T) {
	for _, c := range []struct {
		modes                debeziumModes
		sqlType, value, want string
	}{
		{debeziumModes{decimal: modePrecise}, "decimal(8,4)", `"123.4567"`, `"EtaH"`},
		{debeziumModes{decimal: modePrecise}, "decimal(8,2)", `"0.00"`, `"AA=="`},
		{debeziumModes{decimal: modePrecise}, "decimal(8,2)", `"1.28"`, `"AIA="`},
		{debeziumModes{decimal: modePrecise}, "decimal(8,2)", `"-1.28"`, `"gA=="`},
		{debeziumModes{decimal: modePrecise}, "decimal(8,2)", `"-1.29"`, `"/38="`},
		{debeziumModes{decimal: modeString}, "decimal(8,2)", `"1.00"`, `"1.00"`},
		{debeziumModes{decimal: modeDouble}, "decimal(30,2)", `"12345678901234567890.10"`, "1.2345678901234567E19"},
		{debeziumModes{unsigned: modePrecise}, "bigint unsigned", "18446744073709551615", `"AP//////////"`},
		{debeziumModes{unsigned: modeLong}, "bigint unsigned", "18446744073709551615", "-1"},
		{debeziumModes{time: modeConnect}, "time(6)", `"00:00:01.500900"`, "1500"},
		{debeziumModes{time: modeConnect}, "datetime(6)", `"1969-12-31T23:59:59.999999"`, "-1"},
	} {
		column := columnOf(t, "c", c.sqlType)
		require.Equal(t, c.want, converted(&debezium{modes: c.modes}, column, c.value), "%+v", c)
	}
}

func TestZeroDatesOfNotNullColumnsAreTheEpoch(t *testing.T) {
	for _, c := range [][3]string{
		{"date", `"0000-00-00"`, "0"}, {"datetime", `"0000-00-00T00:00:00"`, "0"}, {"timestamp", `"0000-00-00T00:00:00Z"`, `"1970-01-01T00:00:00Z"`},
	} {
		require.Equal(t, c[2], converted(&debezium{modes: defaultModes}, change.Column{Kind: schema.KindOf(c[0]), NotNull: true}, c[1]))
	}
}

func TestRandomValuesKeepTheirValue(t *testing.T) {
	random, v := rand.New(rand.NewPCG(7, 7)), &debezium{modes: debeziumModes{modePrecise, modeExact, modeAdaptive}}
	javaForm := regexp.MustCompile(`^-?(\d{1,7}\.\d+|[1-9]\.\d+E-?[1-9]\d*)$`)
	for range 5000 {
		f := (random.Float64() - 0.5) * math.Pow(10, float64(random.IntN(60)-30))
		text := converted(v, change.Column{Kind: change.KindFloat}, string(jsonwrite.AppendFloat(nil, f, 64)))
		require.True(t, javaForm.MatchString(text), text)
		require.Equal(t, f, gjson.Parse(text).Num)

		moment := time.UnixMicro(random.Int64N(2.5e17) - 3e16).UTC()
		text = converted(v, change.Column{Kind: change.KindDateTime, Scale: 6}, moment.Format(`"2006-01-02T15:04:05.000000"`))
		require.Equal(t, strconv.FormatInt(moment.UnixMicro(), 10), text)

		n := new(big.Int).Lsh(big.NewInt(random.Int64N(1<<20)-1<<19), random.UintN(200))
		var data []byte
		require.NoError(t, json.Unmarshal([]byte(converted(v, change.Column{Kind: change.KindDecimal}, n.String())), &data))
		back := new(big.Int).SetBytes(data)
		if data[0] >= 0x80 {
			back.Sub(back, new(big.Int).Lsh(big.NewInt(1), uint(8*len(data))))
		}
		require.Zero(t, n.Cmp(back), n)
	}
}

func TestStatementTypes(t *testing.T) {
	for sql, want := range map[string]string{
		"/* app */ create table `index` (a int)":       "CREATE",
		"CREATE TABLE t (INDEX (a))":                   "CREATE",
		"CREATE UNIQUE INDEX i ON t (a)":               "CINDEX",
		"ALTER TABLE `a b`.`t`\r\n\tADD KEY(a)":        "CINDEX",
		"ALTER TABLE t ADD CONSTRAINT u UNIQUE (a)":    "CINDEX",
		"ALTER TABLE t ADD keyword INT":                "ALTER",
		"alter table shop.t drop index i":              "DINDEX",
		"DROP INDEX i ON t":                            "DINDEX",
		"ALTER TABLE t RENAME TO u":                    "RENAME",
		"ALTER TABLE t RENAME COLUMN a TO b":           "ALTER",
		"-- swap\nRENAME TABLE a TO b":                 "RENAME",
		"DROP TABLE `t` /* generated by server */":     "ERASE",
		"/*!40000 ALTER TABLE `t` DISABLE KEYS */":     "ALTER",
		"CREATE DATABASE shop":                         "QUERY",
		"DROP DATABASE IF EXISTS `create table t (a)`": "QUERY",
	} {
		kind, _ := describeStatement(&change.Event{Op: change.DDL, SQL: sql})
		require.Equal(t, want, kind, sql)
	}
}

// FuzzRow gives every converter any JSON that a mapping could leave in a row.
func FuzzRow(f *testing.F) {
	var shape change.Shape
	for i, c := range valueCases {
		shape.Columns = append(shape.Columns, columnOf(f, "c"+strconv.Itoa(i), c.sqlType))
		f.Add(`{"c` + strconv.Itoa(i) + `":` + c.value + `}`)
	}
	f.Add(`{"c0":1 ,"c1":{"a":"}"},"new":[]}`)
	table := change.NewTable(shape)
	f.Fuzz(func(t *testing.T, object string) {
		var members map[string]json.RawMessage
		if json.Unmarshal([]byte(object), &members) != nil || members == nil {
			return
		}
		for _, writer := range []valueWriter{
			&canal{zone: shanghai}, &canal{zone: time.UTC},
			&debezium{modes: defaultModes}, &debezium{modes: debeziumModes{modePrecise, modeLong, modeConnect}},
		} {
			p := newPlan(table, writer)
			values := p.split(gjson.Get(`{"after":`+object+`}`, "after").Raw, nil)
			for i, value := range values {
				if want, plain := members[p.columns[i].Name]; plain && i < len(shape.Columns) {
					require.Equal(t, string(want), value)
				}
			}
			if text, err := p.appendObject(nil, values); err == nil {
				require.True(t, json.Valid(text), "%s", text)
			}
		}
	})
}

package binlog_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// seeded returns the same numbers on every run, unless SLUICE_SEED is set.
func seeded(stream uint64) *rand.Rand {
	seed, _ := strconv.ParseUint(os.Getenv("SLUICE_SEED"), 10, 64)
	return rand.New(rand.NewPCG(seed, stream))
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// columnKind is a column type, with values for it and the server's own word on them.
type columnKind struct {
	sql   string
	value func() string
	// selected is an expression, with % for the column, whose text the value must match.
	selected string
	// is tells how to compare: as "number", "float", "double", "json" or "text".
	is string
}

func digitText(r *rand.Rand, count int) (text string) {
	fixed := pick(r, "", "", "0", "9")
	for range count {
		if fixed == "" {
			text += strconv.Itoa(r.IntN(10))
		}
		text += fixed
	}
	return text
}

func randomBytes(r *rand.Rand, most int) string {
	data := make([]byte, r.IntN(most+1))
	for i := range data {
		data[i] = pick(r, 0, byte(r.Uint32()), byte(r.Uint32()))
	}
	return fmt.Sprintf("X'%x'", data)
}

func randomText(r *rand.Rand, most int) string {
	letters := []rune("ab Z09\"'\\/\n\t\b\f\x00\x1f\x7f<&é€ßЖя中文かな한\u2028😀")
	text := make([]rune, r.IntN(most+1))
	for i := range text {
		text[i] = pick(r, letters...)
	}
	return fmt.Sprintf("CONVERT(X'%x' USING utf8mb4)", string(text))
}

func randomDouble(r *rand.Rand, mostPower int) string {
	power := pick(r, r.IntN(2*mostPower)-mostPower, r.IntN(40)-20, 0)
	return strconv.FormatFloat(pick(r, r.NormFloat64(), float64(r.IntN(2000)-1000))*math.Pow10(power), 'e', -1, 64)
}

func randomDate(r *rand.Rand) string {
	return pick(r, "0000-00-00", "9999-12-31", "2024-00-00", fmt.Sprintf("%04d-%02d-%02d", r.IntN(10000), 1+r.IntN(12), 1+r.IntN(28)))
}

func randomClock(r *rand.Rand, hours, digits int) string {
	return fmt.Sprintf("%02d:%02d:%02d.%s0", r.IntN(hours), r.IntN(60), r.IntN(60), digitText(r, digits))
}

func randomJSON(r *rand.Rand, depth int) string {
	var members []string
	if kind := r.IntN(3); depth > 0 && kind > 0 {
		for range r.IntN(6) {
			if kind == 1 {
				members = append(members, randomText(r, 3))
			}
			members = append(members, randomJSON(r, depth-1))
		}
		return []string{"", "JSON_OBJECT(", "JSON_ARRAY("}[kind] + strings.Join(members, ",") + ")"
	}
	return pick(r, "NULL", "TRUE", "FALSE", randomText(r, 20), randomDouble(r, 300), randomDouble(r, 20), strconv.FormatInt(int64(r.Uint64())>>r.IntN(64), 10),
		fmt.Sprintf("CAST(%d AS UNSIGNED)", r.Uint64()>>r.IntN(64)), pick(r, "", "-")+"1"+digitText(r, r.IntN(20))+"."+digitText(r, 1+r.IntN(12)),
		"DATE'2024-02-29'", "TIME'-"+randomClock(r, 800, 3)+"'", "TIMESTAMP'2001-02-03 "+randomClock(r, 24, 5)+"'", randomBytes(r, 150),
		fmt.Sprintf("REPEAT('long', %d)", pick(r, 40, 20000)))
}

func randomKind(r *rand.Rand, flavor testserver.Flavor) columnKind {
	const base64 = "REPLACE(TO_BASE64(%), '\n', '')"
	digits, size, bits := r.IntN(7), pick(r, 1, 20, 255), 1+r.IntN(64)
	precision := 1 + r.IntN(65)
	scale := r.IntN(min(precision, 30) + 1)
	sign := pick(r, "", "", " UNSIGNED", " ZEROFILL")
	charset := " CHARSET " + pick(r, "utf8mb4", "utf8mb4", "utf8mb3", "latin1", "gbk", "gb2312", "big5", "sjis", "euckr", "cp1251", "utf16", "utf32", "ucs2", "ascii")
	labels := "('a','It''s','é\"x','中', 'b\\\\','" + strings.Join(strings.Split("c d e f g h i j", " ")[:r.IntN(8)+1], "','") + "')"
	kinds := []columnKind{
		{pick(r, "TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT") + sign, func() string {
			return pick(r, strconv.FormatInt(int64(r.Uint64())>>r.IntN(64), 10), strconv.FormatUint(r.Uint64(), 10))
		}, "%+0", "number"},
		{fmt.Sprintf("DECIMAL(%d,%d)%s", precision, scale, sign), func() string {
			return pick(r, "", "-") + "0" + digitText(r, r.IntN(precision-scale+1)) + "." + digitText(r, scale) + "0"
		}, fmt.Sprintf("CAST(%% AS DECIMAL(%d,%d))", precision, scale), "text"},
		{"FLOAT", func() string { return randomDouble(r, 37) }, "%+0e0", "float"},
		{"DOUBLE", func() string { return randomDouble(r, 300) }, "%", "double"},
		{fmt.Sprintf("BIT(%d)", bits), func() string { return strconv.FormatUint(r.Uint64()>>(64-bits), 10) }, "CAST(% AS UNSIGNED)", "number"},
		{"YEAR", func() string { return strconv.Itoa(pick(r, 0, 1901+r.IntN(255))) }, "%+0", "number"},
		{"DATE", func() string { return "'" + randomDate(r) + "'" }, "%", "text"},
		{fmt.Sprintf("TIME(%d)", digits), func() string { return "'" + pick(r, "", "-") + randomClock(r, pick(r, 1, 838), digits) + "'" }, "%", "text"},
		{fmt.Sprintf("DATETIME(%d)", digits), func() string { return "'" + randomDate(r) + " " + randomClock(r, 24, digits) + "'" }, "REPLACE(%, ' ', 'T')", "text"},
		{fmt.Sprintf("TIMESTAMP(%d) NULL", digits), func() string {
			return pick(r, "0", fmt.Sprintf("FROM_UNIXTIME(%d.%s0)", 1+r.IntN(math.MaxInt32-1), digitText(r, min(digits, 5))))
		}, "CONCAT(REPLACE(%, ' ', 'T'), 'Z')", "text"},
		{fmt.Sprintf("%s(%d)%s", pick(r, "CHAR", "VARCHAR"), size, charset), func() string { return randomText(r, size) }, "%", "text"},
		{pick(r, "TINYTEXT", "TEXT", "MEDIUMTEXT", "LONGTEXT") + charset, func() string { return randomText(r, 60) }, "%", "text"},
		{fmt.Sprintf("%s(%d)", pick(r, "BINARY", "VARBINARY"), size), func() string { return randomBytes(r, size) }, base64, "text"},
		{pick(r, "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB"), func() string { return randomBytes(r, 255) }, base64, "text"},
		{"ENUM" + labels + pick(r, "", " CHARSET gbk"), func() string { return strconv.Itoa(r.IntN(7)) }, "%", "text"},
		{"SET" + labels, func() string { return strconv.Itoa(r.IntN(64)) }, "%", "text"},
		{"GEOMETRY", func() string { return fmt.Sprintf("POINT(%d, %s)", r.IntN(90), randomDouble(r, 5)) }, base64, "text"},
	}
	if flavor != testserver.MariaDB {
		json := columnKind{"JSON", func() string { return "JSON_EXTRACT(JSON_ARRAY(" + randomJSON(r, 3) + "), '$[0]')" }, "%", "json"}
		kinds = append(kinds, json, json, json)
		if flavor == testserver.MySQL9 {
			kinds = append(kinds, columnKind{"VECTOR(3)", func() string { return fmt.Sprintf("TO_VECTOR('[%d.5,-2,0.1]')", r.IntN(99)) }, "FROM_VECTOR(%)", "vector"})
		}
		return pick(r, kinds...)
	}
	group := func() string { return pick(r, "0", "0", "ffff", strconv.FormatInt(r.Int64N(1<<16), 16)) }
	return pick(r, append(kinds,
		columnKind{"UUID", func() string {
			return fmt.Sprintf("'%08x-%04x-%d%03x-a%03x-%012x'", r.Uint32(), r.IntN(1<<16), pick(r, 1, 4, 7), r.IntN(1<<12), r.IntN(1<<12), r.IntN(1<<16)<<r.IntN(32))
		}, "%", "text"},
		columnKind{"INET4", func() string { return fmt.Sprintf("'%d.0.%d.0'", r.IntN(256), r.IntN(2)) }, "%", "text"},
		columnKind{"INET6", func() string {
			return "'" + pick(r, "0:0:0:0:0", strings.Join([]string{group(), group(), group(), group(), group()}, ":")) + ":" + group() + ":" + group() + ":" + group() + "'"
		}, "%", "text"},
		columnKind{pick(r, "TEXT", "VARCHAR(3000)") + " COMPRESSED", func() string { return fmt.Sprintf("REPEAT(%s, %d)", randomText(r, 9), pick(r, 1, 300)) }, "%", "text"},
	)...)
}

// rawControls are those that MySQL 5.7 leaves unescaped when it prints JSON.
var rawControls = strings.NewReplacer("\n", `\n`, "\x1f", `\u001f`)

// tokens is JSON as a list, so that order and digits count and spelling does not.
func tokens(t *testing.T, text string) (all []json.Token) {
	require.True(t, json.Valid([]byte(text)), text)
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		all = append(all, token)
	}
	return all
}

func (k columnKind) check(t *testing.T, selected string, got gjson.Result) {
	switch {
	case selected == "NULL":
		require.Equal(t, "null", got.Raw, k.sql)
	case k.is == "number":
		require.Equal(t, selected, got.Raw, k.sql)
	case k.is == "float":
		require.Equal(t, float32(gjson.Parse(selected).Num), float32(got.Num), k.sql)
	case k.is == "double":
		require.Equal(t, gjson.Parse(selected).Num, got.Num, k.sql)
	case k.is == "json":
		require.Equal(t, tokens(t, rawControls.Replace(selected)), tokens(t, got.Raw), k.sql)
	case k.is == "vector":
		require.JSONEq(t, selected, got.Raw)
	default:
		require.Equal(t, []any{gjson.String, selected}, []any{got.Type, got.Str}, k.sql)
	}
}

// TestValues compares the binlog's values with SELECT's, and a snapshot's rows
// with the binlog's, byte for byte.
func TestValues(t *testing.T) {
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, server *testserver.MySQL) {
		const tables, columns, rows = 20, 12, 20
		r, d := seeded(1), newDatabase(t, server).mark()
		session := server.Session(t, d.name)
		defer session.Close()
		session.Exec(t, "SET sql_mode = '', time_zone = '+00:00'")
		kinds := make([][]columnKind, tables)
		for table := range kinds {
			definition := "id INT PRIMARY KEY"
			for i := range columns {
				kinds[table] = append(kinds[table], randomKind(r, server.Flavor))
				definition += fmt.Sprintf(", c%d %s", i, kinds[table][i].sql)
			}
			var values []string
			for id := range rows {
				row := []string{strconv.Itoa(id)}
				for _, kind := range kinds[table] {
					row = append(row, pick(r, "NULL", kind.value(), kind.value(), kind.value(), kind.value()))
				}
				values = append(values, "("+strings.Join(row, ",")+")")
			}
			session.Exec(t, fmt.Sprintf("CREATE TABLE t%02d (%s)", table, definition), fmt.Sprintf("INSERT INTO t%02d VALUES %s", table, strings.Join(values, ",")))
		}

		var inserted []json.RawMessage
		for _, e := range parse(t, d.catchUp().Succeeds().Lines()) {
			if e.Op == "insert" {
				inserted = append(inserted, e.After)
			}
		}
		require.Len(t, inserted, tables*rows)
		for table := range kinds {
			var list []string
			for i, kind := range kinds[table] {
				list = append(list, strings.ReplaceAll(kind.selected, "%", fmt.Sprintf("c%d", i)))
			}
			query := fmt.Sprintf("SELECT %s FROM %s.t%02d ORDER BY id", strings.Join(list, ","), d.name, table)
			for id, row := range session.Query(t, query) {
				for i, kind := range kinds[table] {
					kind.check(t, row[i], gjson.GetBytes(inserted[table*rows+id], fmt.Sprintf("c%d", i)))
				}
			}
		}

		snapshot := parse(t, d.configure("start_from: snapshot, checkpoint: {path: other}").catchUp().Succeeds().Lines())
		require.Len(t, snapshot, len(inserted))
		for i, e := range snapshot {
			if !bytes.Equal(inserted[i], e.After) {
				require.Equal(t, string(inserted[i]), string(e.After), "%+v", kinds[i/rows])
			}
		}
	})
}

package effects_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const plainSession = "NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES', time_zone = 'SYSTEM', timestamp = DEFAULT, explicit_defaults_for_timestamp = ON"

// addition is a column that is added under some settings.
type addition struct{ settings, definition string }

// add returns what was stated of each addition that the server accepts. A value that
// is stated, with the catalog or from the text alone, must be the one that a row got.
func (d *database) add(additions []addition) (fills map[addition]string) {
	d.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "SET "+plainSession)
	d.read()
	var accepted []addition
	for _, a := range additions {
		if a.settings != "" && !d.accepts("SET "+a.settings) {
			continue
		}
		isAdded := d.accepts("ALTER TABLE t ADD c " + a.definition)
		d.exec("SET " + plainSession)
		if isAdded {
			accepted = append(accepted, a)
			d.exec("DELETE FROM t", "ALTER TABLE t DROP c", "INSERT INTO t VALUES (1)")
		}
	}
	events, fills := d.read(), map[addition]string{}
	for _, a := range accepted {
		require.GreaterOrEqual(d.t, len(events), 4, a)
		alter, deleted := events[0], events[1]
		events = events[4:]
		if !alter.effect.KnowsColumns {
			fills[a] = ""
			continue
		}
		require.Len(d.t, alter.effect.Columns, 1, a)
		edit, got := alter.effect.Columns[0], string(deleted.row["c"])
		assert.Equal(d.t, &deleted.shape.Columns[1], edit.Column, a)
		fills[a] = edit.Fill
		if edit.Fill == "" {
			d.t.Logf("%v gave %s, which is not stated", a, got)
		}
		if edit.Fill != "" {
			assert.True(d.t, got == edit.Fill, "%v gave %s, not %s", a, got, edit.Fill)
		}
		fromText := schema.EffectOf(&change.Event{Database: d.name, Table: "t", SQL: alter.sql}).Columns
		if len(fromText) > 0 && fromText[0].Fill != "" && !strings.Contains(a.settings, "NAMES") && !strings.Contains(a.settings, "_NULL") {
			assert.True(d.t, got == fromText[0].Fill, "%v gave %s, and its text alone says %s", a, got, fromText[0].Fill)
		}
	}
	require.Empty(d.t, events)
	return fills
}

// addZone gives the server a named zone that no other program knows.
func (d *database) addZone() {
	d.server.Exec(d.t, "mysql", "SET sql_log_bin = 0", "INSERT IGNORE INTO time_zone VALUES (9999, 'N')",
		"INSERT IGNORE INTO time_zone_name VALUES ('Own/Zone', 9999)", "INSERT IGNORE INTO time_zone_transition_type VALUES (9999, 0, 20700, 0, 'OWN')")
}

func TestCommonDefaultsAreKnown(t *testing.T) {
	const lax, then = "sql_mode = ''", "timestamp = 1720000000.123456"
	everywhere := map[addition]string{
		{"", "INT"}:                                                              `null`,
		{"", "INT NOT NULL"}:                                                     `0`,
		{"", "INT DEFAULT '-7'"}:                                                 `-7`,
		{"", "BOOL NOT NULL DEFAULT TRUE"}:                                       `1`,
		{"", "BIGINT UNSIGNED DEFAULT 0xFFFFFFFFFFFFFFFF"}:                       `18446744073709551615`,
		{"", "DECIMAL(6,2) DEFAULT 12"}:                                          `"12.00"`,
		{"", "DECIMAL(6,2) DEFAULT -1.005"}:                                      `"-1.01"`,
		{"", "FLOAT DEFAULT 0.1"}:                                                `0.1`,
		{"", "DOUBLE(8,2) DEFAULT 1.239"}:                                        `1.24`,
		{"", "BIT(4) DEFAULT b'101'"}:                                            `5`,
		{"", "YEAR DEFAULT 24"}:                                                  `2024`,
		{"", "VARCHAR(9) NOT NULL"}:                                              `""`,
		{"", "TEXT NOT NULL"}:                                                    `""`,
		{"", "VARCHAR(9) DEFAULT 1.50"}:                                          `"1.50"`,
		{"", "CHAR(5) DEFAULT 'e' 'u '"}:                                         `"eu"`,
		{"", "VARCHAR(9) CHARSET gbk DEFAULT '杭州'"}:                              `"杭州"`,
		{"", "VARCHAR(9) DEFAULT _latin1 X'E9'"}:                                 `"é"`,
		{"NAMES latin1", "VARCHAR(9) DEFAULT '\xe9'"}:                            `"é"`,
		{"", "BINARY(3) DEFAULT 'a'"}:                                            `"YQAA"`,
		{"", "ENUM('s','M') NOT NULL"}:                                           `"s"`,
		{"", "ENUM('s','M') DEFAULT 'm'"}:                                        `"M"`,
		{lax, "ENUM('男','女') DEFAULT '女'"}:                                       `"女"`,
		{"", "ENUM('0','1') DEFAULT 1"}:                                          ``, // on which servers differ
		{"", "SET('a','b','c') DEFAULT 'c,A'"}:                                   `"a,c"`,
		{"", "DATE DEFAULT '2024-2-29'"}:                                         `"2024-02-29"`,
		{lax, "DATE NOT NULL"}:                                                   `"0000-00-00"`,
		{"", "TIME(1) DEFAULT '-100:00:01.5'"}:                                   `"-100:00:01.5"`,
		{"", "DATETIME(3) DEFAULT '2024-01-01'"}:                                 `"2024-01-01T00:00:00.000"`,
		{lax, "TIMESTAMP NOT NULL DEFAULT 0"}:                                    `"0000-00-00T00:00:00Z"`,
		{"", "TIMESTAMP DEFAULT '2024-01-01 00:00:00'"}:                          `"2024-01-01T05:00:00Z"`,
		{"time_zone = '+08:00'", "TIMESTAMP DEFAULT '1970-01-01 08:00:01'"}:      `"1970-01-01T00:00:01Z"`,
		{then, "TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP"}:                   `"2024-07-03T09:46:40Z"`,
		{then, "TIMESTAMP(6) DEFAULT NOW(6) ON UPDATE NOW(6)"}:                   `"2024-07-03T09:46:40.123456Z"`,
		{then, "DATETIME(3) DEFAULT NOW(3)"}:                                     `"2024-07-03T05:46:40.123"`,
		{then + ", time_zone = '-03:30'", "DATETIME DEFAULT CURRENT_TIMESTAMP"}:  `"2024-07-03T06:16:40"`,
		{then + ", time_zone = 'Own/Zone'", "DATETIME DEFAULT LOCALTIMESTAMP()"}: `"2024-07-03T15:31:40"`,
		{then + ", explicit_defaults_for_timestamp = OFF", "TIMESTAMP"}:          `"2024-07-03T09:46:40Z"`,
		{"", "INT AS (id + 1)"}:                                                  ``,
		{"", "SERIAL"}:                                                           ``,
	}
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, d *database) {
		want := map[addition]string{}
		switch d.server.Flavor {
		case testserver.MySQL57:
			want[addition{"", "JSON NOT NULL"}] = `null`
		case testserver.MariaDB:
			want[addition{"", "TEXT DEFAULT ('x')"}] = `"x"`
			want[addition{"", "DATE DEFAULT (DATE '2024-02-29')"}] = `"2024-02-29"`
			want[addition{"", "JSON DEFAULT '{\"b\": 1}'"}] = `"{\"b\": 1}"`
			want[addition{"", "INET6 NOT NULL"}] = `"::"`
			want[addition{"", "TEXT DEFAULT _utf8mb4'é'"}] = `` // which the server garbles
		default:
			want[addition{"", "TEXT DEFAULT ('x')"}] = `"x"`
			want[addition{"", "DATE DEFAULT (DATE '2024-02-29')"}] = `"2024-02-29"`
			want[addition{"", "JSON NOT NULL"}] = `null`
			want[addition{lax, "TEXT DEFAULT ''"}] = `null`
			want[addition{"", "JSON DEFAULT (JSON_ARRAY())"}] = `[]`
			want[addition{"", `JSON DEFAULT ('{"aa": [1.50, true], "b": null}')`}] = `{"b":null,"aa":[1.5,true]}`
			want[addition{"", "DOUBLE DEFAULT (1 + 1)"}] = ``
		}
		maps.Copy(want, everywhere)
		d.addZone()
		fills := d.add(slices.Collect(maps.Keys(want)))
		for a, fill := range want {
			stated, isAccepted := fills[a]
			assert.True(t, isAccepted && stated == fill, "%v is accepted: %t, and has %q, not %q", a, isAccepted, stated, fill)
		}
	})
}

var (
	numbers = []string{
		"0", "1", "-1", "+5", "007", "2", "69", "70", "127", "-128", "255", "1999", "1.5", "2.5", "-2.5", "-0.4", "-0", "-0.0", ".5", "1.", "00.50", "0.125",
		"1.005", "99.995", "16777217", "0.1234567890123456789", "9223372036854775807", "18446744073709551615", "1e2", "2.5e0", "1.5e-3", "1e30", "1e-40",
		"TRUE", "FALSE", "0x31", "X'31'", "x''", "0xFFFFFFFFFFFFFFFF", "b'1'", "0b110001", "b''", "'0'", "'00'", "'0000'", "'1'", "'12'", "' 12 '", "'1.5'",
		"'-2.5'", "'+3'", "'1e2'", "'25e-1'", "'.5'", "'1.005'", "'2024'", "'12abc'", "''", "_utf8mb4'7'", "_binary'7'", "N'7'", "_utf16'07'", "_latin1 0x37",
	}
	texts = []string{
		"''", "' '", "'a'", "'A'", "'a '", "' a'", "'b'", "'b,a'", "'B,a,b'", "'a,'", "'a, b'", `"a" 'b'`, `'it''s'`, `'a\nb'`, `'a\0'`, `'\%'`, `'\\'`, "'é'", "'e'", "'É'", "'杭'", "'😀'",
		"'\xe9'", "'\xba\xbc'", "'abcde  '", "'abcdefgh'", "N'é'", "_latin1'é'", "_utf8mb4'é'", "_binary'é'", "_binary'a'", "_gbk 0xBABC", "_utf16 0x0061", "_ucs2'a'",
		"0x61", "0xC3A9", "0xE9", "X'6120'", "0x161", "b'1100001'", "0", "1", "2", "3", "'1'", "'2'", "-1.50", "007", "00.5", ".5", "1.", "1e2", "TRUE",
		"DATE '2024-01-01'", "NOW()", "JSON_ARRAY()",
	}
	times = []string{
		"0", "'0'", "''", "'0000-00-00'", "'0000-00-00 00:00:00'", "'2024-00-01'", "'2023-02-30'", "'0001-01-01'", "'2024-2-9'", "'2024/02/29'", "'24-02-29'", "20240229",
		"'20240229'", "20240229010203", "20240229010203.55", "'2024-02-29 1:2'", "'2024-02-29T01:02:03'", "'2024-02-29 23:59:59.9996'", "'2024-02-29 01:02:03.4567'",
		"'2024-03-10 02:30:00'", "'2024-11-03 01:30:00'", "'1970-01-01 00:00:01'", "'2038-01-19 03:14:07'", "'9999-12-31 23:59:59.9'", "'2024-02-29 01:02:03+02:00'",
		"DATE '2024-02-29'", "TIMESTAMP '2024-02-29 01:02:03.5'", "TIME '01:02:03'", "TIME '12'", "'1:2'", "'-838:59:59'", "'838:59:59.5'", "'-00:00:00.4'", "'-1:02:03.4567'",
		"'00:00:59.9996'", "10203", "102", "59", "-1234", "'123456.5'", "1234.56", "'1 02:00:00'", "'2024'",
	}
	clocks = []string{
		"NOW()", "NOW(3)", "NOW(6)", "NOW(0)", "CURRENT_TIMESTAMP", "CURRENT_TIMESTAMP(3)", "LOCALTIME", "LOCALTIMESTAMP(6)", "UTC_TIMESTAMP()", "UTC_TIMESTAMP(3)",
		"CURRENT_DATE", "CURDATE()", "SYSDATE()",
	}
	documents = []string{
		"'{}'", "'null'", `'"é\\n"'`, "' [1, -2, 1.0, 0.10, -0.0000001, 1234567.1234567] '", `'{"bb": 1, "c": {"a": 1, "a": 2}, "ab": []}'`, "'1e2'", "'-0'",
		`'"\\u00e9\\ud83d\\ude00\\u0000"'`, "JSON_OBJECT()", "JSON_ARRAY()", "JSON_ARRAY(1)", "1", "TRUE", "_utf8mb4'[]'", "_binary'[]'", "_latin1'\"é\"'",
	}
	identifiers = []string{
		"'::'", "'::1'", "'::1:2'", "'1::2:0:3'", "'FE80::1'", "'::ffff:1.2.3.4'", "'1.2.3.4'", "'01.2.3.4'", "'123E4567-e89b-12d3-a456-426655440000'", "0x01020304",
	}
	// families has some types, and the defaults that they are likely to accept.
	families = [][2][]string{
		{{"TINYINT", "TINYINT UNSIGNED", "INT(5) ZEROFILL", "BIGINT", "BIGINT UNSIGNED", "YEAR", "BIT", "BIT(9)", "BIT(64)"}, numbers},
		{{"DECIMAL", "DECIMAL(4,2)", "DECIMAL(3,3) UNSIGNED", "DECIMAL(50,20)", "FLOAT", "FLOAT(7,2)", "DOUBLE", "DOUBLE(9,2)", "DOUBLE(9,0) UNSIGNED"}, numbers},
		{{
			"CHAR(5)", "VARCHAR(5)", "TINYTEXT", "CHAR(5) CHARSET latin1", "VARCHAR(5) CHARSET gbk", "VARCHAR(5) CHARSET utf16", "NCHAR(5)",
			"TEXT CHARSET latin1", "BINARY(5)", "VARBINARY(5)", "BLOB", "POINT",
		}, texts},
		{{
			"ENUM('b','a ','')", "ENUM('e','é','A','a')", "ENUM('A','a') COLLATE utf8mb4_bin", "ENUM('2','1','0')", "ENUM('é','a') CHARSET latin1",
			"ENUM('a ','a') CHARSET binary", "SET('a','b')", "SET('2','1','é')",
		}, texts},
		{{"DATE", "DATETIME", "DATETIME(3)", "TIMESTAMP", "TIMESTAMP(3)", "TIME", "TIME(3)"}, times},
		{{"DATE", "DATETIME", "DATETIME(3)", "DATETIME(6)", "TIMESTAMP", "TIMESTAMP(3)", "TIMESTAMP(6)"}, clocks},
		{{"JSON", "JSON", "UUID", "INET4", "INET6"}, slices.Concat(documents, identifiers)},
	}
)

func randomAddition(r *rand.Rand) addition {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	family := families[r.IntN(len(families))]
	value := pick(family[1]...)
	if r.IntN(20) == 0 {
		value = pick("NULL", pick(families[r.IntN(len(families))][1]...))
	}
	initial := pick("", " DEFAULT ("+value+")", " DEFAULT ("+value+")", " DEFAULT "+value, " DEFAULT "+value, " DEFAULT "+value, " DEFAULT "+value)
	mode := pick("", "", "STRICT_ALL_TABLES", "TRADITIONAL", pick(
		"NO_BACKSLASH_ESCAPES", "ALLOW_INVALID_DATES", "NO_ZERO_DATE,NO_ZERO_IN_DATE", "TIME_TRUNCATE_FRACTIONAL", "TIME_ROUND_FRACTIONAL", "EMPTY_STRING_IS_NULL"))
	return addition{
		settings: pick("", "", "", pick("NAMES latin1, ", "NAMES gbk, ", "NAMES utf8, ", "NAMES binary, ", "NAMES utf8mb4, character_set_connection = latin1, ")) +
			fmt.Sprintf("sql_mode = '%s', time_zone = '%s', explicit_defaults_for_timestamp = %s, timestamp = %s", mode,
				pick("SYSTEM", "+00:00", "-09:30", "Own/Zone"), pick("ON", "OFF"), pick("DEFAULT", "1730615400.999999", "1700000000")),
		definition: pick(family[0]...) + pick("", " NULL", " NOT NULL") + initial + pick("", "", "", ", ALGORITHM = COPY"),
	}
}

func TestNoFillIsWrong(t *testing.T) {
	onFlavors(t, testserver.AllFlavors, func(t *testing.T, d *database) {
		r := rand.New(rand.NewPCG(*seed, 0))
		additions := make([]addition, *tries)
		for i := range additions {
			additions[i] = randomAddition(r)
		}
		d.addZone()
		fills, unknown := d.add(additions), 0
		for _, fill := range fills {
			if fill == "" {
				unknown++
			}
		}
		assert.Less(t, unknown, len(fills)/2, "to say nothing is always safe, so it must not be the rule")
	})
}

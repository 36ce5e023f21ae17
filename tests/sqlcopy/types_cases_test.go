package sqlcopy_test

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// typeCase is a column type with its extreme values, as SQL.
type typeCase struct {
	sql string
	// postgres is the documented type there. It is empty where none is documented.
	postgres string
	values   []string
	// key is the primary key of a further table whose key is this column, v.
	key string
}

// typeFamily is the columns of one table.
type typeFamily struct {
	name  string
	cases []typeCase
}

// texts spells values in hex, so that no mode of the server changes them.
func texts(values ...string) []string {
	for i, value := range values {
		values[i] = fmt.Sprintf("CONVERT(X'%x' USING utf8mb4)", value)
	}
	return values
}

func awkwardTexts() []string {
	return texts("", "NULL", `\N`, `\.`, "it's", `"a",b`, `back\slash\`, "tab\tline\nreturn\r\x1a\b", " both ends ", "😀杭州é\u2028\ufffd",
		"'); DROP TABLE t; --", "? $1 %s ${! x }", "{a,b}", `\x41`, "/* open")
}

func awkwardBytes() []string {
	var every [256]byte
	for i := range every {
		every[i] = byte(i)
	}
	return []string{"X''", "X'00'", "X'0000'", "X'5c'", "X'5c4e'", "X'5c7834315c30'", "X'2700220a0d091a'", "X'bf27'", "X'fffe20'", fmt.Sprintf("X'%x'", every)}
}

func typeFamilies(source testserver.Flavor, holdsAnyValue bool) []typeFamily {
	words := strings.Fields
	nines := strings.Repeat("9", 35) + "." + strings.Repeat("9", 30)
	families := []typeFamily{
		{"integers", []typeCase{
			{"TINYINT", "smallint", words("-128 127 0"), ""},
			{"TINYINT(1)", "smallint", words("0 1 2 -1"), ""},
			{"TINYINT UNSIGNED", "smallint", words("0 255"), ""},
			{"SMALLINT", "smallint", words("-32768 32767"), ""},
			{"SMALLINT UNSIGNED", "integer", words("0 65535"), ""},
			{"MEDIUMINT", "integer", words("-8388608 8388607"), ""},
			{"MEDIUMINT UNSIGNED", "integer", words("0 16777215"), ""},
			{"INT", "integer", words("-2147483648 2147483647"), ""},
			{"INT UNSIGNED", "bigint", words("0 4294967295"), ""},
			{"INT(6) ZEROFILL", "bigint", words("7 4294967295"), ""},
			{"BIGINT", "bigint", words("-9223372036854775808 9223372036854775807 9223372036854775806"), "v"},
			{"BIGINT UNSIGNED", "numeric(20,0)", words("0 18446744073709551615 18446744073709551614 9223372036854775808"), "v"},
			{"BIT(1)", "bigint", words("0 1"), ""},
			{"BIT(63)", "bigint", words("0 9223372036854775807"), ""},
			{"BIT(64)", "numeric(20,0)", words("0 49 18446744073709551615 18446744073709551614 9223372036854775808"), "v"},
			{"YEAR", "smallint", words("0 1901 2000 2155"), "v"},
		}},
		{"fractions", []typeCase{
			{"DECIMAL(65,30)", "numeric(65,30)", []string{nines, "-" + nines, nines[:65] + "8", "0", "-0." + strings.Repeat("0", 29) + "1"}, "v"},
			{"DECIMAL(65,0)", "numeric(65,0)", []string{strings.Repeat("9", 65), "-1" + strings.Repeat("0", 64), "10000"}, ""},
			{"DECIMAL(4,4)", "numeric(4,4)", words("0.9999 -0.0001 0"), ""},
			{"DECIMAL(10,2) UNSIGNED", "numeric(10,2)", words("99999999.99 0.10"), ""},
			{"FLOAT", "real", words("3.4028234e38 -3.4028234e38 1.17549435e-38 1.4e-45 0.1 16777216 1.0000001 7.0385306918512091e-26 0"), "v"},
			{"FLOAT(7,3)", "real", words("9999.999 -0.001 1.1"), ""},
			{"DOUBLE", "double precision", words("1.7976931348623157e308 -1.7976931348623157e308 2.2250738585072014e-308 5e-324 0.1 0.30000000000000004 1e23 0"), "v"},
			{"DOUBLE(12,4)", "double precision", words("99999999.9999 -0.0001"), ""},
		}},
		{"times", []typeCase{
			{"DATE", "date", words("'0001-01-01' '1000-01-01' '1582-10-10' '1969-12-31' '2024-02-29' '9999-12-31'"), "v"},
			{"TIME", "interval", words("'-838:59:59' '838:59:59' '00:00:00' '24:00:00' '-00:00:01'"), ""},
			{"TIME(6)", "interval", words("'-838:59:58.999999' '838:59:59' '-00:00:00.000001' '00:00:00.5' '25:00:00'"), "v"},
			{"DATETIME", "timestamp without time zone", words("'1000-01-01T00:00:00' '9999-12-31T23:59:59' '1986-05-04T02:30:00'"), ""},
			{"DATETIME(6)", "timestamp without time zone", words("'0001-01-01T00:00:00.000001' '9999-12-31T23:59:59.999999' '1969-12-31T23:59:59.5'"), "v"},
			{"TIMESTAMP NULL", "timestamp with time zone", words("'1970-01-01T00:00:01' '2038-01-19T03:14:07'"), ""},
			{"TIMESTAMP(6) NULL", "timestamp with time zone", words("'1970-01-01T00:00:01.000001' '2038-01-19T03:14:07.999999' '1986-09-13T17:30:00'"), "v"},
		}},
		{"texts", []typeCase{
			{"CHAR(30)", "character varying(30)", awkwardTexts(), "v"},
			{"VARCHAR(30)", "character varying(30)", awkwardTexts(), "v"},
			{"VARCHAR(2) COLLATE utf8mb4_bin", "character varying(2)", texts("😀😁", "a", "A", "á"), "v"},
			{"CHAR(0)", "", texts(""), ""},
			{"TINYTEXT", "text", []string{"REPEAT('é', 127)"}, ""},
			{"TEXT", "text", awkwardTexts(), "v(20)"},
			{"MEDIUMTEXT", "text", []string{"REPEAT('杭''', 30000)", "''", "'x'"}, ""},
			{"LONGTEXT", "text", awkwardTexts(), ""},
			{"VARCHAR(9) CHARSET latin1", "character varying(9)", append(texts("café", "€ÿ", `\'`), "_latin1 X'818d9d'"), "v"},
			{"VARCHAR(9) CHARSET gbk", "character varying(9)", append(texts("杭州", "縗'"), "_gbk X'955c'"), "v"},
			{"TEXT CHARSET utf16", "text", texts("😀a", ""), ""},
			{"VARCHAR(9) CHARSET utf8mb3", "character varying(9)", texts("杭州", "\uffff"), ""},
			{`ENUM('it''s', 'a"b', 'a,b', 'back\\', '杭州', '2', '1', 'NULL', '')`, "text", words("1 2 3 4 5 6 7 8 9"), "v"},
			{`SET('it''s', 'a"b', 'back\\', '杭州', '2', '1')`, "text", words("0 1 6 16 32 63"), "v"},
		}},
		{"bytes", []typeCase{
			{"BINARY(4)", "bytea", words("X'' X'61' X'6120' X'5c005c27' X'ffffffff'"), "v"},
			{"VARBINARY(256)", "bytea", awkwardBytes(), "v"},
			{"TINYBLOB", "bytea", []string{"REPEAT(X'00', 255)"}, ""},
			{"BLOB", "bytea", awkwardBytes(), "v(20)"},
			{"MEDIUMBLOB", "bytea", []string{"REPEAT(X'5c0027ff', 30000)", "X''", "X'00'"}, ""},
			{"LONGBLOB", "bytea", awkwardBytes(), ""},
		}},
		{"shapes", []typeCase{
			{"GEOMETRY", "bytea", []string{"POINT(0.1, -1e300)", "ST_GeomFromText('POINT(30 120)', 4326)", "ST_GeomFromText('MULTIPOINT(0 0, 1 1)')"}, ""},
			{"POINT", "bytea", []string{"POINT(1, 2)"}, ""},
			{"LINESTRING", "bytea", []string{"ST_GeomFromText('LINESTRING(0 0, 1 1.5)')"}, ""},
			{"POLYGON", "bytea", []string{"ST_GeomFromText('POLYGON((0 0, 4 0, 4 4, 0 0))')"}, ""},
			{"GEOMETRYCOLLECTION", "bytea", []string{"ST_GeomFromText('GEOMETRYCOLLECTION(POINT(1 1), LINESTRING(0 0, 1 1))')"}, ""},
		}},
	}

	documents := typeCase{"JSON", "jsonb", texts("null", `"null"`, "true", "0", "-1.5", `""`, `"{\"a\": 1}"`, "[]", "{}", "[null]",
		"18446744073709551615", "-9223372036854775808", "[1e300, 2.5e-300, 0.1, 1.0]",
		`{"b": {"": [1, {"c": null}]}, "a": "it's \"q\" \\ \n \u0001 😀 杭州 ?", "A": false}`), ""}
	if source == testserver.MariaDB {
		documents.postgres = "" // it is LONGTEXT there
		families = append(families, typeFamily{"addresses", []typeCase{
			{"UUID", "", words("'00000000-0000-0000-0000-000000000000' '123e4567-e89b-12d3-a456-426655440000'"), "v"},
			{"INET6", "", words("'::' '2001:db8::ff00:42:8329' '::ffff:192.0.2.1'"), "v"},
			{"INET4", "", words("'0.0.0.0' '192.0.2.255'"), ""},
		}})
	} else {
		documents.values = append(documents.values, "JSON_ARRAY(DATE'2024-02-29', TIME'-01:02:03', 12.50, X'00ff')")
	}
	families = append(families, typeFamily{"documents", []typeCase{documents}})

	if holdsAnyValue {
		families = append(families, typeFamily{"unfit", []typeCase{
			{"DATE", "", words("'0000-00-00' '2024-00-00' '2024-02-31' '0000-01-01'"), "v"},
			{"DATETIME(3)", "", words("'0000-00-00T00:00:00' '2024-02-00T01:02:03.004' '1000-00-00T00:00:00' '2024-02-31T23:59:59.999' '0069-01-02T03:04:05'"), ""},
			{"TIMESTAMP NULL", "", words("0"), ""},
			{"VARCHAR(9)", "", texts("\x00", "a\x00b"), ""},
			{"JSON", "", texts(`{"\u0000": "\u0000"}`), ""},
		}})
	}
	return families
}

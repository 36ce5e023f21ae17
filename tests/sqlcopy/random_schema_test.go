package sqlcopy_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// randomType is a column type whose few values often collide.
type randomType struct {
	sql    string
	values []string
	// spare is a further value, by way of which two others are swapped. A type with none is in no key.
	spare string
	// wider names the types that hold each of its values exactly.
	wider string
}

func numbersFrom(first int, others ...string) []string {
	for n := range 30 {
		others = append(others, strconv.Itoa(first+n))
	}
	return others
}

var (
	// Which of these are equal depends on the collation.
	similarTexts = []string{"'a'", "'A'", "'a '", "'á'", "'b'", "'B'", "'b  '", "'ss'", "'ß'", "''", "' '", "'it''s'", `'\\'`, "'c'", "'d'", "'e'", "'F'", "'10'", "'9'"}
	unicodeTexts = append([]string{"'😀'", "'😁'", "'杭州'"}, similarTexts...)
	someDays     = strings.Fields("'1000-01-01' '1969-12-31' '2024-02-28' '2024-02-29' '2024-03-01' '2031-07-04' '9999-12-31'")
	someBytes    = strings.Fields("X'' X'00' X'61' X'41' X'6100' X'6120' X'5c' X'27ff' X'0102'")
	someLabels   = strings.Fields("'s' 'm' 'l' 'it''s'")
)

var randomTypes = map[string]randomType{
	"tiny":      {"TINYINT", numbersFrom(-5, "-128"), "99", "int text"},
	"int":       {"INT", numbersFrom(-5, "-2147483648"), "99", "big decimal text"},
	"unsigned":  {"INT UNSIGNED", numbersFrom(0, "4294967295"), "99", "big huge"},
	"big":       {"BIGINT", numbersFrom(-5, "-9223372036854775808"), "99", "decimal text"},
	"huge":      {"BIGINT UNSIGNED", numbersFrom(18446744, "18446744073709551615"), "99", "decimal"},
	"money":     {"DECIMAL(8,2)", numbersFrom(0, "-0.01", "1.5", "999999.99"), "99", "decimal text"},
	"decimal":   {"DECIMAL(30,4)", numbersFrom(0, "-0.0001", "1.5"), "99", ""},
	"float":     {"FLOAT", strings.Fields("0 0.1 -1.5 1e30"), "", "double"},
	"double":    {"DOUBLE", strings.Fields("0 0.1 -1.5 1e300"), "", ""},
	"bits":      {"BIT(9)", strings.Fields("0 b'101' 511"), "", ""},
	"year":      {"YEAR", numbersFrom(1990), "2155", ""},
	"date":      {"DATE", someDays, "'2000-01-01'", "datetime micros"},
	"datetime":  {"DATETIME", append([]string{"'2024-02-29 23:59:59'"}, someDays...), "'2000-01-01'", "micros"},
	"micros":    {"DATETIME(6)", append([]string{"'2024-02-29 00:00:00.000001'"}, someDays...), "'2000-01-01'", ""},
	"timestamp": {"TIMESTAMP(3)", []string{"'1971-01-01'", "'2024-02-29 12:00:00.5'", "'2024-02-29 12:00:00'", "'2037-12-31'"}, "'2000-01-01'", ""},
	"time":      {"TIME", strings.Fields("'-838:59:59' '00:00:00' '12:30:00' '100:00:00'"), "'01:01:01'", "millis"},
	"millis":    {"TIME(3)", strings.Fields("'-00:00:00.001' '00:00:00' '838:59:59'"), "'01:01:01'", ""},
	"char":      {"CHAR(8)", unicodeTexts, "'spare'", "text"},
	"short":     {"VARCHAR(8)", unicodeTexts, "'spare'", "text long"},
	"text":      {"VARCHAR(40)", unicodeTexts, "'spare'", "long"},
	"padded":    {"VARCHAR(8) COLLATE utf8mb4_general_ci", unicodeTexts, "'spare'", "exact"},
	"exact":     {"VARCHAR(12) COLLATE utf8mb4_bin", unicodeTexts, "'spare'", "long"},
	"latin":     {"VARCHAR(8) CHARSET latin1", similarTexts, "'spare'", "exact"},
	"long":      {"TEXT", unicodeTexts, "", ""},
	"binary":    {"BINARY(3)", someBytes, "X'ee'", "bytes"},
	"bytes":     {"VARBINARY(8)", someBytes, "X'ee'", "blob"},
	"blob":      {"BLOB", someBytes, "", ""},
	"enum":      {"ENUM('s','m','l','it''s','spare')", someLabels, "'spare'", "appended inserted text"},
	"appended":  {"ENUM('s','m','l','it''s','spare','xl')", append([]string{"'xl'"}, someLabels...), "'spare'", "inserted"},
	"inserted":  {"ENUM('xs','s','m','l','xl','it''s','spare')", append([]string{"'xs'", "'xl'"}, someLabels...), "'spare'", ""},
	"set":       {"SET('a','b','c')", strings.Fields("'' 'a' 'b,c' 'a,b,c'"), "", ""},
	"json":      {"JSON", []string{"'null'", "'1'", `'"a"'`, `'{"a": [1, null], "b": "c"}'`}, "", ""},
}

var (
	allTypeNames = slices.Sorted(maps.Keys(randomTypes))
	// keyTypeNames has the usual ones several times.
	keyTypeNames  = strings.Fields("int int int tiny unsigned big huge money date micros timestamp char short short padded padded exact exact latin binary bytes enum")
	textTypeNames = strings.Fields("char short text padded exact latin long")
)

type randomColumn struct {
	name, typeName string
	isRequired     bool
}

func (c randomColumn) kind() randomType { return randomTypes[c.typeName] }

// definition leaves the type's name in the comment, for readTables.
func (c randomColumn) definition() string {
	nulls := "NULL"
	if c.isRequired {
		nulls = "NOT NULL"
	}
	return fmt.Sprintf("%s %s %s COMMENT '%s'", c.name, c.kind().sql, nulls, c.typeName)
}

func (c randomColumn) is(typeNames ...string) bool { return slices.Contains(typeNames, c.typeName) }

func namesOf(columns []randomColumn) string {
	var names []string
	for _, c := range columns {
		names = append(names, c.name)
	}
	return strings.Join(names, ", ")
}

type randomTable struct {
	name    string
	columns []randomColumn
	// keys are the primary and unique keys, by the names of their indexes.
	keys map[string][]randomColumn
	// indexed are the columns of all indexes.
	indexed []randomColumn
}

func (t *randomTable) keyColumns() (columns []randomColumn) {
	for _, name := range slices.Sorted(maps.Keys(t.keys)) {
		columns = append(columns, t.keys[name]...)
	}
	return columns
}

func (t *randomTable) isIndexed(c randomColumn) bool { return slices.Contains(t.indexed, c) }

// readTables asks the source what its DDL has led to.
func (s *scenario) readTables() {
	s.tables = nil
	byName := map[string]*randomTable{}
	for _, row := range s.session.Query(s.t, `SELECT table_name, column_name, column_comment, is_nullable FROM information_schema.columns
		WHERE table_schema = DATABASE() ORDER BY table_name, ordinal_position`) {
		if byName[row[0]] == nil {
			byName[row[0]] = &randomTable{name: row[0], keys: map[string][]randomColumn{}}
			s.tables = append(s.tables, byName[row[0]])
		}
		table := byName[row[0]]
		table.columns = append(table.columns, randomColumn{row[1], row[2], row[3] == "NO"})
	}
	for _, row := range s.session.Query(s.t, `SELECT table_name, index_name, column_name, non_unique FROM information_schema.statistics
		WHERE table_schema = DATABASE() ORDER BY seq_in_index`) {
		table := byName[row[0]]
		at := slices.IndexFunc(table.columns, func(c randomColumn) bool { return strings.EqualFold(c.name, row[2]) })
		table.indexed = append(table.indexed, table.columns[at])
		if row[3] == "0" {
			table.keys[row[1]] = append(table.keys[row[1]], table.columns[at])
		}
	}
}

// freeName is often one that was in use before.
func (s *scenario) freeName(prefix string, isTaken func(string) bool) string {
	for n := s.random.IntN(4); ; n++ {
		if name := fmt.Sprint(prefix, n); !isTaken(name) {
			return name
		}
	}
}

func (s *scenario) freeTableName() string {
	return s.freeName("t", func(name string) bool {
		return slices.ContainsFunc(s.tables, func(t *randomTable) bool { return t.name == name })
	})
}

// createTable makes a table with a key of one column or two, or none, and fills it.
func (s *scenario) createTable() {
	table := &randomTable{name: s.freeTableName()}
	add := func(typeNames []string, count int, isRequired bool) []randomColumn {
		for range count {
			table.columns = append(table.columns, randomColumn{fmt.Sprint("c", len(table.columns)), pick(s.random, typeNames...), isRequired})
		}
		return table.columns[len(table.columns)-count:]
	}
	var parts []string
	if size := pick(s.random, 0, 1, 1, 2); size > 0 {
		parts = append(parts, "PRIMARY KEY ("+namesOf(add(keyTypeNames, size, true))+")")
	}
	for range pick(s.random, 0, 0, 1, 1, 2) {
		parts = append(parts, "UNIQUE ("+namesOf(add(keyTypeNames, pick(s.random, 1, 1, 2), s.oneIn(3)))+")")
	}
	for range 1 + s.random.IntN(4) {
		add(allTypeNames, 1, s.oneIn(3))
	}
	for _, c := range shuffled(s.random, table.columns) {
		parts = append([]string{c.definition()}, parts...)
	}
	s.must("CREATE TABLE %s (%s)", table.name, strings.Join(parts, ", "))
	s.must("INSERT IGNORE INTO %s %s", table.name, s.rows(table, 20))
}

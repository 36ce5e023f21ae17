package schema

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
)

// replay does edits as an ALTER TABLE would: first all that name an old column, and then each move in turn.
func replay(before []change.Column, edits []change.ColumnEdit) (columns []change.Column) {
	for _, c := range before {
		i := slices.IndexFunc(edits, func(e change.ColumnEdit) bool { return e.Old == c.Name })
		switch {
		case i < 0:
		case edits[i].New == "":
			continue
		case edits[i].Column == nil:
			c.Name = edits[i].New
		default:
			c = *edits[i].Column
		}
		columns = append(columns, c)
	}
	find := func(name string) int {
		return slices.IndexFunc(columns, func(c change.Column) bool { return c.Name == name })
	}
	for _, e := range edits {
		if e.Old == "" {
			columns = append(columns, *e.Column)
		}
		if e.IsFirst || e.After != "" {
			columns = slices.Delete(columns, find(e.New), find(e.New)+1)
			columns = slices.Insert(columns, find(e.After)+1, *e.Column)
		}
	}
	return columns
}

// checkEffects requires that an ALTER's edits lead from the old definition to the new one.
func checkEffects(t *testing.T, s *Statement, o *Outcome) {
	if s.alters == nil || s.Err != nil || s.TargetsUnknown || s.hasSequel {
		return
	}
	from, to := s.Targets[0], s.Targets[0]
	if len(s.Renames) > 0 {
		to = s.Renames[0].To
	}
	old, now := o.EffectOn(from), o.EffectOn(to)
	if old.Before == nil || now.Shape == nil || bringsShadow(rename{From: from, To: to}) {
		return
	}
	require.True(t, old.KnowsColumns && now.KnowsColumns, s.query.SQL)
	require.Equal(t, old.Columns, now.Columns, s.query.SQL)
	require.Equal(t, now.Shape.Columns, replay(old.Before.Columns, now.Columns), s.query.SQL)
}

func describeEdits(e *change.Effect) string {
	if !e.KnowsColumns {
		return "unknown"
	}
	var lines []string
	for _, edit := range e.Columns {
		words := []string{edit.Old + ">" + edit.New}
		add := func(condition bool, word string) {
			if condition {
				words = append(words, word)
			}
		}
		if c := edit.Column; c != nil {
			add(true, c.MySQLType)
			add(c.Charset != "", c.Charset)
			add(c.NotNull, "required")
		}
		add(edit.Fill != "", "="+edit.Fill)
		add(edit.IsComputed, "computed")
		add(edit.IsFirst, "first")
		add(edit.After != "", "after "+edit.After)
		lines = append(lines, strings.Join(words, " "))
	}
	return strings.Join(lines, "; ")
}

var tableT = Name{Database: "d", Table: "t"}

const createT = "CREATE TABLE t (id INT, a INT, b TEXT CHARSET latin1)"

// effectAfter is the last statement's effect on t. The catalog is stored and read back before each.
func effectAfter(t *testing.T, d Dialect, statements ...string) (effect *change.Effect, c *Catalog) {
	c = apply(t, NewCatalog(d), "CREATE DATABASE d", createT)
	for _, sql := range statements {
		restored := new(Catalog)
		require.NoError(t, json.Unmarshal([]byte(marshal(t, c)), restored))
		session := &Session{Time: time.Unix(86400, 0), Zone: "+01:00", ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4"}
		outcome := restored.Follow(Parse(Query{SQL: sql, Database: "d", SQLMode: modeStrict, ExplicitDefaultsForTimestamp: true, Session: session}, d))
		effect, c = outcome.EffectOn(tableT), outcome.After
	}
	return effect, c
}

func TestEditsAreThoseThatHappened(t *testing.T) {
	for sql, want := range map[string]string{
		"ALTER TABLE t MODIFY a INT COMMENT 'x', ADD KEY (a)":                         "",
		"ALTER TABLE t ADD IF NOT EXISTS a TEXT, DROP IF EXISTS z":                    "",
		"ALTER TABLE t DROP A, ADD a DATE":                                            "a>; >a date =null",
		"ALTER TABLE t CHANGE A id INT, RENAME COLUMN ID TO a":                        "id>a; a>id",
		"ALTER TABLE t ADD x CHAR(1) AFTER ID, MODIFY a INT FIRST":                    "a>a int(11) first; >x char(1) utf8mb4 =null after id",
		"ALTER TABLE t ADD x INT, ADD PRIMARY KEY (id, x)":                            "id>id int(11) required; >x int(11) required =0",
		"ALTER TABLE t CONVERT TO CHARSET utf8mb4":                                    "b>b mediumtext utf8mb4",
		"ALTER TABLE t MODIFY a INT AS (id) STORED, ADD x INT AS (id)":                "a>a int(11) computed; >x int(11) computed",
		"ALTER TABLE t MODIFY a INT AUTO_INCREMENT UNIQUE":                            "a>a int(11) required",
		"ALTER TABLE t ADD x INT DEFAULT 1, ALTER x SET DEFAULT 2":                    ">x int(11)",
		"ALTER TABLE t ADD x DATETIME DEFAULT NOW(), ADD y DATETIME(3) DEFAULT NOW()": `>x datetime ="1970-01-02T01:00:00"; >y datetime(3)`,
		"ALTER TABLE t DROP a, RENAME u":                                              "a>",
		"RENAME TABLE t TO u":                                                         "",
		"ALTER TABLE t DROP z":                                                        "unknown",
		"ALTER TABLE t DROP a, POLISH":                                                "unknown",
	} {
		effect, _ := effectAfter(t, Dialect{MariaDB: true}, sql)
		assert.Equal(t, want, describeEdits(effect), sql)
	}
}

func TestEditsOfAnUnknownTableComeFromTheText(t *testing.T) {
	for sql, want := range map[string]string{"ALTER TABLE t DROP a, ADD x INT DEFAULT 1": "a>; >x int =1", "ALTER TABLE t DROP IF EXISTS a": "unknown"} {
		effect, _ := effectAfter(t, Dialect{}, "ALTER TABLE t POLISH", sql)
		assert.Equal(t, want, describeEdits(effect), sql)
	}
}

func TestStepsAreThoseThatHappened(t *testing.T) {
	effect, _ := effectAfter(t, Dialect{MariaDB: true}, "RENAME TABLE IF EXISTS missing TO u, t TO v")
	assert.Equal(t, []change.Rename{{From: tableT, To: Name{Database: "d", Table: "v"}}}, effect.Steps)
	assert.NotNil(t, effect.Before)
	assert.Nil(t, effect.Shape)
}

func TestStrictness(t *testing.T) {
	assert.True(t, Parse(Query{SQL: "ALTER ONLINE TABLE d.t FORCE", SQLMode: 1 << 21}, Dialect{}).EffectOn(tableT).IsStrict)
	assert.False(t, Parse(Query{SQL: "ALTER TABLE d.t FORCE"}, Dialect{}).EffectOn(tableT).IsStrict)
	ignoring := Parse(Query{SQL: "ALTER ONLINE IGNORE TABLE d.t ADD UNIQUE (a)", SQLMode: 1 << 22}, Dialect{}).EffectOn(tableT)
	assert.False(t, ignoring.IsStrict || ignoring.RemovesRows)
}

func TestASwapHasTheEditsOfItsShadow(t *testing.T) {
	const (
		like, ghost = "CREATE TABLE _t_gho LIKE t", "RENAME TABLE t TO _t_20240101120000_del, _t_gho TO t"
		text, pt    = "CREATE TABLE _t_new (id INT, a INT, b TEXT CHARSET latin1)", "RENAME TABLE t TO _t_old, _t_new TO t"
	)
	for _, test := range []struct {
		want       string
		statements []string
	}{
		{"", []string{like, ghost}},
		{"b>; >y bigint =5 first; a>z", []string{
			like, "ALTER TABLE _t_gho ADD x INT DEFAULT 5 FIRST, CHANGE a c INT, ADD gone INT", "ALTER TABLE _t_gho AUTO_INCREMENT = 7",
			"ALTER TABLE _t_gho CHANGE x y BIGINT DEFAULT 5, CHANGE c z INT, DROP gone, DROP b", ghost,
		}},
		{"a>a bigint after b", []string{text, "ALTER TABLE _t_new DROP a, ADD a BIGINT", pt}},
		{"a>; >a bigint =null", []string{like, "ALTER TABLE _t_gho DROP a, ADD a BIGINT", ghost}},
		{"a>c; >a int =null", []string{text, "ALTER TABLE _t_new CHANGE a c INT, ADD a INT", pt}},
		{">x datetime", []string{like, "ALTER TABLE _t_gho ADD x DATETIME DEFAULT NOW()", ghost}},
		{">x int", []string{like, "ALTER TABLE _t_gho ADD x INT DEFAULT 1", "ALTER TABLE _t_gho ALTER x SET DEFAULT 2", ghost}},
		{">x int", []string{like, "ALTER TABLE _t_gho ADD x INT DEFAULT 1", "ALTER TABLE _t_gho MODIFY x INT DEFAULT 2", ghost}},
		{"", []string{like, "ALTER TABLE _t_gho DROP a", "DROP TABLE _t_gho", like, ghost}},
		{"unknown", []string{like, "ALTER TABLE t DROP a", ghost}},
		{"unknown", []string{like, "ALTER TABLE _t_gho POLISH", ghost}},
		{"unknown", []string{"CREATE TABLE _t_new (id INT)", pt}},
		{"unknown", []string{"CREATE TABLE u LIKE t", "RENAME TABLE u TO _t_gho", ghost}},
		{"unknown", []string{like, "DROP TABLE t", "RENAME TABLE _t_gho TO t"}},
	} {
		effect, c := effectAfter(t, Dialect{}, test.statements...)
		assert.Equal(t, test.want, describeEdits(effect), test.statements)
		assert.NotContains(t, marshal(t, c), "shadow", test.statements)
		if effect.KnowsColumns {
			assert.True(t, effect.IsStrict, test.statements)
			assert.Equal(t, effect.Shape.Columns, replay(effect.Before.Columns, effect.Columns), test.statements)
		}
	}
	effect, _ := effectAfter(t, Dialect{}, like, "ALTER IGNORE TABLE _t_gho MODIFY a TINYINT", "ALTER TABLE _t_gho DROP b", ghost)
	assert.False(t, effect.IsStrict)
	_, c := effectAfter(t, Dialect{}, like, "CREATE TABLE u LIKE _t_gho", "DROP TABLE _t_gho")
	assert.NotContains(t, marshal(t, c), "shadow")
}

func TestUniques(t *testing.T) {
	for _, test := range []struct {
		mariaDB   bool
		sql, want string
	}{
		{false, "ALTER TABLE t ADD KEY (a)", "[]"},
		{false, "ALTER TABLE t ADD UNIQUE (b(5), a), ADD UNIQUE (a, (id + 1)), ADD PRIMARY KEY (id)", "[{true [{0 0}]} {false [{2 5} {1 0}]}]"},
		{true, "ALTER TABLE t ADD UNIQUE (b), ADD UNIQUE (a)", "[{false [{1 0}]}]"},
	} {
		effect, _ := effectAfter(t, Dialect{MariaDB: test.mariaDB}, test.sql)
		assert.NotNil(t, effect.Shape.Uniques)
		assert.Equal(t, test.want, fmt.Sprint(effect.Shape.Uniques), test.sql)
	}
	effect, _ := effectAfter(t, Dialect{MariaDB: true}, "ALTER TABLE t ADD PRIMARY KEY (id), ADD UNIQUE u (a)", "ALTER TABLE t DROP CONSTRAINT u")
	assert.Len(t, effect.Shape.Uniques, 1)
}

func TestEffectsFromTheTextAlone(t *testing.T) {
	for sql, want := range map[string]string{
		"ALTER TABLE t DROP IF EXISTS a, ADD IF NOT EXISTS x VARCHAR(3) DEFAULT '杭' AFTER id": `a>; >x varchar(3) ="杭" after id`,
		"ALTER TABLE t CHANGE a c ENUM('x ') CHARSET gbk NOT NULL, RENAME COLUMN b TO e":      "b>e; a>c enum('x') gbk required",
		"ALTER TABLE t ADD x JSON, ADD y TIMESTAMP, ADD z DATETIME DEFAULT NOW()":             ">x json =null; >y timestamp; >z datetime",
		"ALTER TABLE t ADD x INT, ADD PRIMARY KEY (x);":                                       ">x int(11) required =0",
		"ALTER TABLE t CONVERT TO CHARSET gbk":                                                "unknown",
		"ALTER TABLE t DROP a; ALTER TABLE t DROP b":                                          "unknown",
		"RENAME TABLE t TO _t_del, _t_gho TO t":                                               "unknown",
		"RENAME TABLE t TO u":                                                                 "",
	} {
		effect := EffectOf(&change.Event{Database: "d", Table: "t", SQL: sql})
		assert.Equal(t, want, describeEdits(effect), sql)
		assert.False(t, effect.IsStrict)
	}
	assert.False(t, EffectOf(&change.Event{Database: "d", Schema: "public", Table: "t", SQL: "ALTER TABLE t ADD x REAL"}).KnowsColumns)

	shapeOf := func(sql string) *change.Shape {
		return EffectOf(&change.Event{Database: "d", Table: "t", SQL: sql}).Shape
	}
	assert.Equal(t, &change.Shape{Database: "d", Name: "t", Key: []int{1}, Columns: []change.Column{
		{Name: "a", Kind: change.KindText, MySQLType: "text"},
		{Name: "id", Kind: change.KindChar, Length: 2, NotNull: true, MySQLType: "char(2)", Charset: "ascii"},
	}}, shapeOf("CREATE TABLE t (a TEXT(100), id CHAR(2) CHARSET ascii, PRIMARY KEY (id))"))
	assert.Nil(t, shapeOf("CREATE TABLE t LIKE u"))
	assert.Nil(t, shapeOf("CREATE TABLE t (a INT) SELECT 1 b"))
}

// FuzzFill checks that whatever follows ADD gives one JSON value, or none.
func FuzzFill(f *testing.F) {
	for _, definition := range []string{
		"INT DEFAULT -1.5e1", "DECIMAL(5,2) DEFAULT ('1.005')", "FLOAT(5,2) DEFAULT 0x10", "BIT(3) DEFAULT b'11'", "YEAR DEFAULT '0'",
		"CHAR(3) DEFAULT _latin1'a' 'b'", "BINARY(2) DEFAULT X'00'", "ENUM('a') NOT NULL", "SET('a','b') DEFAULT 'b,a'", "TIME(2) DEFAULT -10203.456",
		"DATETIME(3) DEFAULT NOW(3)", "TIMESTAMP DEFAULT TIMESTAMP '2024-01-01 00:00:00.5'", `JSON DEFAULT ('{"a":[1.50]}')`, "INET6 DEFAULT '::1'",
	} {
		f.Add(definition, uint64(0), false)
		f.Add(definition, uint64(modeRoundFractions), true)
	}
	f.Fuzz(func(t *testing.T, definition string, mode uint64, mariaDB bool) {
		d, sql := Dialect{MariaDB: mariaDB}, "ALTER TABLE t ADD c "+strings.ToValidUTF8(definition, "\uFFFD")
		session := &Session{Time: time.Unix(1e9, 1e6), HasMicroseconds: true, Zone: "-01:00", ClientCharset: "utf8mb4", ConnectionCharset: "utf8mb4"}
		s := Parse(Query{SQL: sql, Database: "d", SQLMode: mode, Session: session}, d)
		outcome := apply(t, NewCatalog(d), "CREATE DATABASE d", createT).Follow(s)
		checkEffects(t, s, outcome)
		for _, edit := range slices.Concat(outcome.EffectOn(tableT).Columns, EffectOf(&change.Event{Database: "d", Table: "t", SQL: sql}).Columns) {
			require.True(t, edit.Fill == "" || edit.Old == "" && json.Valid([]byte(edit.Fill)), edit.Fill)
		}
	})
}

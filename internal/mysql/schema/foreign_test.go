package schema

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
)

var foreignSummaries = map[string]string{
	`TRUNCATE ONLY s.A *, "B", e.s.c RESTART IDENTITY`: "truncate d.s.a d.public.B e.s.c removes",
	"--nightly\nTRUNCATE only":                         "truncate d.public.only removes",
	"TRUNCATE TABLE [dbo].[It's a b]":                  "truncate d.dbo.It's a b removes",
	"TRUNCATE TABLE [dbo":                              "truncate d.public.dbo removes",
	`ALTER TABLE ONLY "T" DETACH PARTITION p`:          "ddl d.public.T removes",
	`ALTER TABLE t ALTER c SET DEFAULT 'C:\'`:          "ddl d.public.t",
	"ALTER TABLE t RENAME CONSTRAINT a TO b":           "ddl d.public.t error",
	"ALTER TABLE t ADD c int[]":                        "ddl d.public.t error",
	"DROP SEQUENCE s":                                  "other",
	"CREATE OR REPLACE VIEW v AS SELECT 1":             "other",
}

func TestForeignStatements(t *testing.T) {
	postgres := &Foreign{HasSchemas: true, Schema: "public", FoldBare: strings.ToLower}
	for sql, want := range foreignSummaries {
		assert.Equal(t, want, summarize(ParseAnyMode(Query{SQL: sql, Database: "d", Foreign: postgres})), sql)
	}
}

func TestTheSQLModeIsFoundByTrying(t *testing.T) {
	for _, sql := range []string{
		`ALTER TABLE t COMMENT "a\"b", RENAME u`, `ALTER TABLE "t" COMMENT 'it\'s', RENAME "u"`, `ALTER TABLE t COMMENT 'C:\', RENAME u`,
		"RENAME TABLE t WAIT 5 TO u",
	} {
		assert.Equal(t, "ddl d.t d.u", summarize(ParseAnyMode(Query{SQL: sql, Database: "d"})), sql)
	}
}

func TestEffectOf(t *testing.T) {
	a, b := Name{Table: "a"}, Name{Table: "b"}
	for _, c := range []struct {
		table, sql string
		want       change.Effect
	}{
		{"A", "RENAME TABLE a TO b, c TO d", change.Effect{
			Action: change.Renames, Renames: []change.Rename{{From: a, To: b}}, KnowsColumns: true,
			Steps: []change.Rename{{From: a, To: b}, {From: Name{Table: "c"}, To: Name{Table: "d"}}},
		}},
		{"", "DROP TABLE a, b", change.Effect{Action: change.Drops, RemovesRows: true, Tables: []Name{a, b}, KnowsColumns: true}},
		// A list that is not read to its end must not pass for the whole.
		{"", "DROP TABLE a, ?", change.Effect{Action: change.Drops, RemovesRows: true, Tables: []Name{}}},
		{"c", "RENAME TABLE a TO b, ?", change.Effect{Action: change.Renames, RemovesRows: true, Renames: []change.Rename{}}},
	} {
		assert.Equal(t, &c.want, EffectOf(&change.Event{Table: c.table, SQL: c.sql}), c.sql)
	}
	stated := &change.Effect{AddsRows: true}
	assert.Same(t, stated, EffectOf(&change.Event{SQL: "DROP TABLE a", Effect: stated}))
}

// FuzzForeign checks that a sink which has only the SQL misses no removal that the binlog's reader states.
func FuzzForeign(f *testing.F) {
	for _, cases := range []map[string]string{summaries, foreignSummaries} {
		for sql := range cases {
			f.Add(sql)
		}
	}
	f.Fuzz(func(t *testing.T, sql string) {
		found, stated := EffectOf(&change.Event{SQL: sql}), parse(sql, Dialect{MariaDB: true})
		// A sequence is a table only on MariaDB, and ONLY is a name only on MySQL.
		upper := strings.ToUpper(sql)
		if stated.Err != nil || strings.Contains(upper, "SEQUENCE") || strings.Contains(upper, "ONLY") {
			return
		}
		require.True(t, found.RemovesRows || !stated.RemovesRows, "%+v", found)
		require.True(t, found.RemovesRows || len(found.Renames) == len(stated.Renames), "%+v", found)
	})
}

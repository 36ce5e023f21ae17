package schema

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
)

func collationsOf(shape *change.Shape) (names []string) {
	for _, c := range shape.Columns {
		names = append(names, c.Collation)
	}
	return names
}

func TestDefaultsThatCannotBeKnownStayEmpty(t *testing.T) {
	const sql = "CREATE TABLE t (a TEXT, b TEXT CHARSET utf8mb4, c TEXT CHARSET latin1, d TEXT CHARSET gbk BINARY, e TEXT COLLATE utf8_bin, f TEXT COLLATE 'gbk_new')"
	on := func(version string, q Query) []string {
		q.SQL, q.Database = sql, "d"
		return collationsOf(Parse(q, DialectOf(version)).EffectOn(tableT).Shape)
	}
	stated := []string{"", "", "", "gbk_bin", "utf8mb3_bin", ""}
	assert.Equal(t, stated, on("11.4.2-MariaDB", Query{}))
	assert.Equal(t, stated, on("10.11.2-MariaDB", Query{RemapsCollations: true}))
	assert.Equal(t, []string{"", "", "latin1_swedish_ci", "gbk_bin", "utf8mb3_bin", ""}, on("8.0.40", Query{}))

	fromText := func(sql string) []string {
		return collationsOf(EffectOf(&change.Event{Database: "d", Table: "t", SQL: sql}).Shape)
	}
	assert.Equal(t, stated, fromText(sql))
	assert.Equal(t, append([]string{"utf8mb4_bin"}, stated[1:]...), fromText(sql+" CHARSET utf8mb4 COLLATE utf8mb4_bin"))
}

func TestACatalogStoredWithoutCollations(t *testing.T) {
	const definition = " (a TEXT, b TEXT) COLLATE latin1_bin"
	text := marshal(t, apply(t, NewCatalog(Dialect{}), "CREATE DATABASE d COLLATE latin1_bin", "CREATE TABLE t"+definition))
	var c, old Catalog
	require.NoError(t, json.Unmarshal([]byte(text), &c))
	assert.Equal(t, []string{"latin1_bin", "latin1_bin"}, collationsOf(c.Table(tableT).Shape()))
	assert.Equal(t, "latin1_bin", c.lookup(Name{Database: "d"}).collation)

	require.NoError(t, json.Unmarshal(regexp.MustCompile(`,"collation":"\w+"`).ReplaceAll([]byte(text), nil), &old))
	assert.Equal(t, []string{"", "", ""}, collationsOf(apply(t, &old, "ALTER TABLE t ADD c TEXT").Table(tableT).Shape()))

	// The shadow's known collations neither make it another table, nor count as edits.
	shadowed := apply(t, &old, "CREATE TABLE _t_new"+definition, "ALTER TABLE _t_new MODIFY b TEXT COLLATE latin1_general_ci")
	swap := Parse(Query{SQL: "RENAME TABLE t TO _t_old, _t_new TO t", Database: "d"}, Dialect{})
	assert.Equal(t, "b>b text latin1", describeEdits(shadowed.Follow(swap).EffectOn(tableT)))
}

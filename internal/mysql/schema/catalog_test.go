package schema

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// apply runs statements that must lose nothing.
func apply(tb testing.TB, c *Catalog, statements ...string) *Catalog {
	for _, sql := range statements {
		var lost []Name
		c, lost = c.Apply(parse(sql, c.dialect))
		require.Empty(tb, lost, sql)
	}
	return c
}

func marshal(tb testing.TB, c *Catalog) string {
	data, err := json.Marshal(c)
	require.NoError(tb, err)
	return string(data)
}

func knownTables(c *Catalog) (tables []*Table) {
	for e := range c.all {
		if e.table != nil {
			tables = append(tables, e.table)
		}
	}
	return tables
}

func manyTables(tb testing.TB) *Catalog {
	c := apply(tb, NewCatalog(Dialect{}), "CREATE DATABASE d")
	for i := range 10000 {
		c = apply(tb, c, fmt.Sprintf("CREATE TABLE t%d (id BIGINT PRIMARY KEY, note VARCHAR(40), at DATETIME, KEY (at))", i))
	}
	return c
}

func TestWhatIsLost(t *testing.T) {
	const database, table = "CREATE DATABASE d", "CREATE TABLE t (a INT)"
	for _, test := range []struct {
		before    []string
		sql, lost string
	}{
		{nil, "CREATE TABLE IF NOT EXISTS t (a INT)", "[d.t]"},
		{[]string{"CREATE DATABASE IF NOT EXISTS d"}, "CREATE TABLE IF NOT EXISTS t (a INT)", "[d.t]"},
		{[]string{database}, "CREATE TABLE IF NOT EXISTS t (a INT)", "[]"},
		{[]string{"DROP TABLE t"}, "CREATE TABLE IF NOT EXISTS t (a INT)", "[]"},
		{[]string{"DROP DATABASE d", "CREATE DATABASE IF NOT EXISTS d"}, "CREATE TABLE IF NOT EXISTS t (a TEXT)", "[]"},
		{[]string{database, "CREATE TABLE t (a NEWTYPE)"}, "CREATE TABLE IF NOT EXISTS t (a INT)", "[d.t]"},
		{nil, "CREATE TABLE t (a TEXT)", "[d.t]"},
		{nil, "CREATE TABLE t (a TEXT) CHARSET gbk", "[]"},
		{[]string{table}, "ALTER TABLE t ADD b TEXT", "[d.t]"},
		{[]string{database, "ALTER DATABASE d SPARKLY"}, "CREATE TABLE t (a TEXT)", "[d.t]"},
		{nil, "ALTER TABLE t ADD b INT", "[d.t]"},
		{nil, "CREATE TABLE t LIKE u", "[d.t]"},
		{nil, "RENAME TABLE t TO x, x TO u", "[d.u]"},
		{nil, "ALTER TABLE mysql.user ADD b INT", "[]"},
		{[]string{table}, "ALTER TABLE t ADD A INT", "[d.t]"},
		{[]string{table}, "ALTER TABLE t DROP b", "[d.t]"},
		{[]string{table}, "ALTER TABLE t ADD b INT AFTER c", "[d.t]"},
		{[]string{table}, "ALTER TABLE t ADD KEY (b)", "[d.t]"},
		{[]string{table}, "DROP INDEX i ON t", "[d.t]"},
		{[]string{table}, "ALTER TABLE t POLISH, RENAME u", "[d.t d.u]"},
		{[]string{table}, "RENAME TABLE u TO v, ?", "[d.t]"},
	} {
		c := NewCatalog(Dialect{})
		for _, sql := range test.before {
			c, _ = c.Apply(parse(sql, c.dialect))
		}
		var restored Catalog
		require.NoError(t, json.Unmarshal([]byte(marshal(t, c)), &restored))
		for _, c := range []*Catalog{c, &restored} {
			next, lost := c.Apply(parse(test.sql, c.dialect))
			assert.Equal(t, test.lost, fmt.Sprint(lost), "%s after %q", test.sql, test.before)
			for _, name := range lost {
				assert.Nil(t, next.Table(name))
			}
		}
	}
}

func TestNoChangeGivesTheSameCatalog(t *testing.T) {
	c := apply(t, NewCatalog(Dialect{MariaDB: true}), "CREATE DATABASE d", "CREATE DATABASE e", "CREATE TABLE t (a INT KEY, b TEXT UNIQUE)")
	for _, sql := range []string{
		"ALTER TABLE t COMMENT 'x'", "ALTER TABLE t MODIFY a INT", "CREATE TABLE IF NOT EXISTS t (z INT)", "DROP TABLE IF EXISTS u",
		"TRUNCATE t", "OPTIMIZE TABLE t", "CREATE DATABASE IF NOT EXISTS d", "ALTER DATABASE d CHARSET utf8mb4",
		"CREATE OR REPLACE DATABASE e", "GRANT ALL ON d.* TO u",
	} {
		assert.Same(t, c, apply(t, c, sql), sql)
	}
}

func TestDropDatabaseSparesItsNeighbours(t *testing.T) {
	old := apply(t, NewCatalog(Dialect{}), "CREATE DATABASE d", "CREATE TABLE t (a INT)", "CREATE TABLE u (a INT)", "CREATE TABLE dd.t (a INT)")
	c := apply(t, old, "DROP DATABASE d")
	assert.Empty(t, c.lookup(Name{Database: "d"}).charset)
	assert.Nil(t, c.Table(Name{Database: "d", Table: "t"}))
	assert.NotNil(t, c.Table(Name{Database: "dd", Table: "t"}))
	assert.NotNil(t, old.Table(Name{Database: "d", Table: "t"}))
}

func TestLetterCaseOfNames(t *testing.T) {
	for _, lower := range []bool{false, true} {
		c := apply(t, NewCatalog(Dialect{LowerCaseNames: lower}), "CREATE TABLE Shop.Orders (a INT)")
		assert.NotNil(t, c.Table(Name{Database: "Shop", Table: "Orders"}))
		assert.Equal(t, lower, c.Table(Name{Database: "shop", Table: "ORDERS"}) != nil)
	}
}

func TestAdopt(t *testing.T) {
	live := apply(t, NewCatalog(Dialect{}), "CREATE DATABASE d",
		"CREATE TABLE own (live INT)", "CREATE TABLE safe (a INT)", "CREATE TABLE unsafe (a INT)")
	c := apply(t, NewCatalog(Dialect{}), "CREATE TABLE own (old INT)").Adopt(live, func(n Name) bool { return n.Table != "unsafe" })
	assert.NotEmpty(t, c.lookup(Name{Database: "d"}).charset)
	assert.Equal(t, "old", c.Table(Name{Database: "d", Table: "own"}).Columns[0].Name)
	assert.NotNil(t, c.Table(Name{Database: "d", Table: "safe"}))
	assert.Nil(t, c.Table(Name{Database: "d", Table: "unsafe"}))
	_, lost := c.Apply(parse("CREATE TABLE IF NOT EXISTS dropped_later (a INT)", c.dialect))
	assert.Len(t, lost, 1)
}

func TestJSON(t *testing.T) {
	c := manyTables(t)
	data := marshal(t, c)
	assert.Less(t, len(data), 120_000, "equal definitions are stored once")
	var restored Catalog
	require.NoError(t, json.Unmarshal([]byte(data), &restored))
	assert.Equal(t, data, marshal(t, &restored))
	assert.Equal(t, c.Table(Name{Database: "d", Table: "t77"}), restored.Table(Name{Database: "d", Table: "t77"}))

	for data, want := range map[string]string{
		`{"version":2}`: "format 2",
		`{"version":1,"databases":[{"name":"d","tables":{"t":0}}]}`:                                                        "d.t is missing",
		`{"version":1,"definitions":[{"columns":[{"name":"a"}],"indexes":[{"name":"PRIMARY","parts":[{"column":"b"}]}]}]}`: "damaged",
	} {
		assert.ErrorContains(t, json.Unmarshal([]byte(data), &restored), want)
	}
}

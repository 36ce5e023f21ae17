package sinks

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestSwapsPassAndRemovalsStopUntilTheUserChooses(t *testing.T) {
	t.Parallel()
	s, i, redis := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 20), newIndex(t), testserver.StartRedis(t)
	pipeline := testbinary.New(t, "")
	run := func(choice string) *testbinary.Process {
		pipeline.Configure(`
input:
  mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot, stop_at_end: true}
output:
  broker:
    pattern: fan_out_sequential_fail_fast
    outputs:
      - search_writer: {url: %q, index: %s, on_truncate: %s}
      - redis_writer: {url: %q, key: 'item:${! this.key.id }', mode: set, on_truncate: %[5]s}
`, s.server.DSN(), s.database, i.URL(), i.name, choice, redis.URL())
		return pipeline.Start()
	}
	requireEqual := func() {
		t.Helper()
		want := tableRows(t, s.server, s.table())
		require.Equal(t, want, jsonRows(i.documents(t)))
		require.Equal(t, want, jsonRows(cached(t, redis, "item:")))
	}
	run("stop").Succeeds()

	// What gh-ost runs, and then pt-online-schema-change.
	s.session.Exec(t, "DROP TABLE IF EXISTS _items_ghc", "CREATE TABLE _items_ghc (id INT PRIMARY KEY, hint TEXT)", "INSERT INTO _items_ghc VALUES (1, 'heartbeat')",
		"CREATE TABLE _items_gho LIKE items", "ALTER TABLE _items_gho ADD extra INT", "INSERT INTO _items_gho SELECT *, NULL FROM items",
		"CREATE TABLE _items_del (id INT PRIMARY KEY)", "DROP /* gh-ost */ TABLE IF EXISTS _items_del",
		"RENAME /* gh-ost */ TABLE items TO _items_del, _items_gho TO items", "DROP TABLE _items_ghc, _items_del")
	s.change(10)
	s.session.Exec(t, "CREATE TABLE _items_new LIKE items", "ALTER TABLE _items_new PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (20), PARTITION high VALUES LESS THAN MAXVALUE)",
		"INSERT INTO _items_new SELECT * FROM items", "RENAME TABLE items TO _items_old, _items_new TO items", "DROP TABLE IF EXISTS _items_old")
	s.change(10)
	run("stop").Succeeds()
	requireEqual()

	for choice, byHand := range map[string]bool{"clear": false, "ignore": true} {
		s.session.Exec(t, "REPLACE INTO items (id, step, note) VALUES (5, 1, 'before')", "TRUNCATE items", "INSERT INTO items (id, step, note) VALUES (7, 2, 'after')")
		run("stop").FailsWith("TRUNCATE items", "set on_truncate on the output to clear")
		require.Contains(t, i.documents(t)["5"], "before")
		if byHand { // the restart must not write row 5 again
			i.Do(t, "DELETE", "/"+i.name, "")
			require.NoError(t, redis.Client.FlushAll(t.Context()).Err())
		}
		run(choice).Succeeds()
		requireEqual()
	}

	s.session.Exec(t, "ALTER TABLE items DROP PARTITION low")
	run("clear").FailsWith("DROP PARTITION low", "on_truncate: ignore")
}

func TestAMappingErrorSetsOnlyItsRowAside(t *testing.T) {
	t.Parallel()
	s, i := newShop(t, testserver.SharedMySQL(t, testserver.MySQL84), 3), newIndex(t)
	i.Do(t, "PUT", "/"+i.name, `{"mappings":{"properties":{"step":{"type":"byte"}}}}`)
	s.session.Exec(t, "UPDATE items SET step = 1000 WHERE id = 3")
	const config = `
input:
  mysql_binlog: {dsn: %q, tables: [%s], start_from: snapshot, stop_at_end: true, %s}
output:
  search_writer: {url: %q, index: %s}
`
	pipeline := testbinary.New(t, config, s.server.DSN(), s.table(), "", i.URL(), i.name)
	pipeline.Start().FailsWith(`the document \"3\"`, "mapper_parsing_exception", "dead_letter")

	pipeline.Configure(config, s.server.DSN(), s.table(), "dead_letter: {file: {path: rejected.jsonl}}", i.URL(), i.name)
	pipeline.Start().Succeeds()
	require.Equal(t, rows{"1": "1\t0\tfirst", "5": "5\t0\tfirst"}, jsonRows(i.documents(t)))
	letters, err := os.ReadFile(filepath.Join(pipeline.Dir, "rejected.jsonl"))
	require.NoError(t, err)
	require.Contains(t, string(letters), `\"step\":1000`)
}

func TestRedisKeysAndValuesSeeTheMetadataOfEveryRow(t *testing.T) {
	t.Parallel()
	const count = 500
	backlog := testbench.WriteBacklog(t, testserver.SharedMySQL(t, testserver.MySQL84), testbench.Table{Columns: "id INT PRIMARY KEY", Values: "n"}, 1, count, count)
	cache := testserver.StartRedis(t)
	for _, c := range []struct{ settings, prefix string }{
		{`key: '${! @table }:${! this.key.id }'`, "t0:"},
		{`key: '${! @table.uppercase() }:${! this.after.id + 0 }', value: 'root = if @table != "t0" { deleted() }'`, "T0:"},
		{`key: '${! @op }:${! this.key.id }'`, "insert:"},
		{`key: 'v:${! this.key.id }', value: 'root = @key'`, "v:"},
	} {
		testbinary.New(t, "input: {%s}\noutput: {redis_writer: {url: %q, mode: set, %s}}", backlog.Input(), cache.URL(), c.settings).Start().Succeeds()
		values := cached(t, cache, c.prefix)
		require.Len(t, values, count, c.settings)
		require.Equal(t, `{"id":500}`, values["500"], c.settings)
	}
}

func TestExamples(t *testing.T) {
	t.Parallel()
	server, search, redis := testserver.SharedMySQL(t, testserver.MySQL84), testserver.SharedOpenSearch(t), testserver.StartRedis(t)
	server.Exec(t, "", "DROP DATABASE IF EXISTS shop", "CREATE DATABASE shop",
		"CREATE TABLE shop.products (id INT PRIMARY KEY, cost DECIMAL(6,2), archived BOOL)", "INSERT INTO shop.products VALUES (1, 2.5, 0), (2, 4, 0)")
	start := func(example string) *testbinary.Process {
		pipeline := testbinary.New(t, "%s", testbinary.Example(t, example))
		pipeline.Env = []string{"MYSQL_DSN=" + server.DSN(), "REDIS_URL=" + redis.URL(), "SEARCH_URL=" + search.URL()}
		return pipeline.Command("run", "--set", "http.enabled=false", testbinary.ConfigFile)
	}
	cache, indexer := start("redis_cache.yaml"), start("search_index.yaml")
	indexer.Await("both rows", func() bool { return len(search.Documents(t, "products")) == 2 })

	server.Exec(t, "", "UPDATE shop.products SET archived = 1 WHERE id = 2")
	indexer.Await("one row", func() bool { return len(search.Documents(t, "products")) == 1 })
	require.JSONEq(t, `{"id":1,"archived":0}`, search.Documents(t, "products")["1"])
	cache.Await("the update", func() bool {
		values := cached(t, redis, "product:")
		return len(values) == 2 && values["2"] == `{"id":2,"cost":"4.00","archived":1}`
	})
}

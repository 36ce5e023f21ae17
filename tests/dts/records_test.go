package dts_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testdts"
)

type printed struct {
	Op, Database, Table string
	Key, After          json.RawMessage
}

func deliver(t *testing.T, settings string, records ...testdts.Record) (events []printed) {
	t.Parallel()
	dts := testdts.Start(t)
	dts.Append(records...)
	for _, line := range testbinary.New(t, "input: {aliyun_dts: {%s, %s, %s}}", dts.Fields(), stopAtEnd, settings).Start().Succeeds().Lines() {
		var event printed
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	return events
}

func named(events []printed) string {
	var names []string
	for _, e := range events {
		names = append(names, fmt.Sprintf("%s %s.%s", e.Op, e.Database, e.Table))
	}
	return strings.Join(names, ", ")
}

func rowOf(object string, tags ...string) testdts.Record {
	r := row(1, 0)
	r.Object, r.Tags = object, tags
	return r
}

func statement(object, sql string, tags ...string) testdts.Record {
	return testdts.Record{Op: testdts.DDL, Seconds: epoch, Object: object, SQL: sql, Tags: tags}
}

var ordersTags = []string{"l_db_name", "shop", "l_tb_name", "orders"}

func TestShardsGoByEitherName(t *testing.T) {
	t.Parallel()
	records := []testdts.Record{rowOf("shop_0.orders_1", ordersTags...), rowOf("shop_1.orders", "l_db_name", "shop"), rowOf("shop_1.items_7")}
	const items = "logical_tables: [{name: shop.items, shards: [shop_*.items_*]}]"
	for settings, want := range map[string]string{
		"":                                             "insert shop_0.orders_1, insert shop_1.orders, insert shop_1.items_7",
		"tables: [shop.orders]":                        "insert shop.orders, insert shop.orders",
		"tables: [shop_0.*]":                           "insert shop_0.orders_1",
		"exclude_tables: [shop.orders]":                "insert shop_1.items_7",
		"shard_names: logical":                         "insert shop.orders, insert shop.orders, insert shop_1.items_7",
		"tables: [shop.items], " + items:               "insert shop.items",
		"tables: [shop_1.i*], " + items:                "insert shop.items",
		"tables: [shop.*], shard_names: physical":      "insert shop_0.orders_1, insert shop_1.orders",
		"tables: [shop.*], exclude_tables: [shop_0.*]": "insert shop.orders",
	} {
		t.Run(settings, func(t *testing.T) { require.Equal(t, want, named(deliver(t, settings, records...))) })
	}
}

func TestAStatementOnAShardNeverEmptiesTheLogicalTable(t *testing.T) {
	t.Parallel()
	const alter, truncate = "ALTER TABLE orders_1 ADD n INT", "TRUNCATE TABLE orders_1"
	for name, c := range map[string]struct {
		settings, want string
		records        []testdts.Record
	}{
		"with tags": {"tables: [shop.orders]", "ddl shop.orders, ddl shop., ddl shop.", []testdts.Record{
			statement("shop_0.orders_1", alter, ordersTags...), statement("shop_0", truncate, ordersTags...),
			statement("shop_0.orders_1", "DROP /* old */ TABLE orders_1", ordersTags...),
		}},
		"after rows with tags": {"tables: [shop.orders]", "insert shop.orders, ddl shop., ddl shop., ddl shop.", []testdts.Record{
			rowOf("shop_0.orders_1", ordersTags...), rowOf("shop_0.log"), statement("shop_0", alter), statement("shop_0", truncate),
			statement("shop_0", "TRUNCATE orders_2"), statement("shop_0", "TRUNCATE log"), statement("other", truncate),
		}},
		"by the config": {"tables: [shop.orders], logical_tables: [{name: shop.orders, shards: [shop_*.orders_*]}]", "ddl shop., ddl shop.", []testdts.Record{
			statement("shop_0", alter), statement("shop_0", truncate), statement("shop_0", "TRUNCATE log"),
		}},
		"a partition, which a cache may clear for": {"tables: [shop.orders]", "ddl shop.orders", []testdts.Record{
			statement("shop_0.orders_1", "ALTER TABLE orders_1 DROP PARTITION p0", ordersTags...),
		}},
		"by its physical name": {"tables: [shop_0.*]", "truncate shop_0.orders_1", []testdts.Record{statement("shop_0", truncate, ordersTags...)}},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, named(deliver(t, c.settings, c.records...))) })
	}
}

func TestATruncateOfOneShardStopsACache(t *testing.T) {
	r := newRig(t)
	r.dts.Append(rowOf("shop_0.orders_1", ordersTags...))
	r.Configure("%soutput: {redis_writer: {url: %q, key: 'orders:${! @key }', mode: set, on_truncate: clear}}", r.config("tables: [shop.orders]"), r.redis.URL())
	isCached := func() bool { return len(r.redis.Client.Keys(t.Context(), "orders:*").Val()) > 0 }
	process := r.Start()
	process.Await("the row", isCached)
	r.dts.Append(statement("shop_0", "TRUNCATE TABLE orders_2", ordersTags...))
	process.FailsWith("TRUNCATE TABLE orders_2")
	require.True(t, isCached())
}

func TestTheHeartbeatTableIsLeftOutUnlessNamed(t *testing.T) {
	t.Parallel()
	for settings, want := range map[string]string{
		"tables: [app.*]":                      "insert app.items",
		"tables: [app.dts_postgres_heartbeat]": "insert app.dts_postgres_heartbeat",
	} {
		t.Run(settings, func(t *testing.T) {
			require.Equal(t, want, named(deliver(t, settings, rowOf("app.public.dts_postgres_heartbeat"), rowOf("app.public.items"))))
		})
	}
}

func TestTheConfigTellsWhatARecordLeavesOpen(t *testing.T) {
	const shanghai = "\xc9\xcf\xba\xa3"
	r := rowOf("shop_0.orders_1", ordersTags...)
	r.Fields = []testdts.Field{
		{Name: "note", Type: 252}, {Name: "City", Type: 252}, {Name: "photo", Type: 252}, {Name: "raw", Type: 252},
		{Name: "a", Type: 253}, {Name: "b", Type: 253}, {Name: "c", Type: 253}, {Name: "at", Type: 7},
	}
	r.After = []testdts.Value{
		testdts.BinaryObject("TEXT", "杭州"), testdts.Blob(shanghai), testdts.Blob("a"), testdts.BinaryObject("TEXT", "a"),
		testdts.Character("", "\xe9"), testdts.Character("made_up", shanghai), testdts.Text("é"), testdts.Zoned("cst", 2024, 7, 1, 12, 0, 0),
	}
	events := deliver(t, `fallback_charset: latin1, time_zones: {CST: Asia/Shanghai}, text_columns: [
    {tables: [shop.orders], columns: [city, b, c], charset: GBK}, {tables: [shop_0.*], columns: [raw], charset: binary},
    {tables: [shop.items], columns: [photo]}]`, r)
	require.JSONEq(t, `{"note":"杭州","City":"上海","photo":"YQ==","raw":"YQ==","a":"é","b":"上海","c":"é","at":"2024-07-01T04:00:00Z"}`, string(events[0].After))
}

func TestTheHiddenRowIDIsAColumnIfDTSSendsIt(t *testing.T) {
	const rowID = "__#alibaba_rds_row_id#__"
	hidden := row(1, 0)
	hidden.Key = []string{rowID}
	sent := hidden
	sent.Fields, sent.After = append(sent.Fields, testdts.Field{Name: rowID, Type: 8}), append(sent.After, testdts.Int(7))
	events := deliver(t, "", hidden, sent)
	require.Equal(t, `null {"`+rowID+`":7}`, fmt.Sprintf("%s %s", events[0].Key, events[1].Key))
}

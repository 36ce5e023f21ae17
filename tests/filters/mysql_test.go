package filters_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestARulesStoreEqualsMySQLsOwnWhere(t *testing.T) {
	t.Parallel()
	server := testserver.SharedMySQL(t, testserver.MySQL84)
	database := server.NewDatabase(t)
	server.Exec(t, database, "CREATE TABLE t (id INT PRIMARY KEY, Big BIGINT UNSIGNED, price DECIMAL(30,2), cost DECIMAL(25,4), live BOOL, secret TEXT)")
	start, random := server.Position(t), rand.New(rand.NewPCG(8, 9))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	var statements []string
	for range 400 {
		id := random.IntN(40)
		values := fmt.Sprintf("Big = %s, price = %s, cost = %s, live = %s",
			pick("NULL", "18446744073709551614", "18446744073709551615"), pick("NULL", "9.5", "10", "100000000000000000000.01", "100000000000000000000.02"),
			pick("NULL", "9.75", "100000000000000000000.015"), pick("NULL", "0", "1"))
		statements = append(statements, pick(
			fmt.Sprintf("INSERT IGNORE t SET id = %d, secret = 'x', %s", id, values),
			fmt.Sprintf("REPLACE t SET id = %d, %s", id, values),
			fmt.Sprintf("UPDATE t SET %s WHERE id %% 13 = %d", values, id%13),
			fmt.Sprintf("UPDATE IGNORE t SET id = %d, %s WHERE id = %d", random.IntN(40), values, id),
			fmt.Sprintf("DELETE FROM t WHERE id = %d", id)))
	}
	server.Exec(t, database, statements...)

	conditions := map[string]string{
		"this.big == 18446744073709551615":                      "Big = 18446744073709551615",
		"this.PRICE > this.cost":                                "price > cost",
		"this.price <= 100000000000000000000.01":                "price <= 100000000000000000000.01",
		"this.live && [9.5, 10].contains(this.price)":           "live AND price IN (9.5, 10)",
		"this.cost == null || this.live == false":               "cost IS NULL OR live = false",
		"if this.live == 1 { this.price > 9.6 } else { false }": "IF(live = 1, price > 9.6, false)",
	}
	rules, stores := "", map[string]map[string]string{}
	for where := range conditions {
		rules += fmt.Sprintf("{name: %q, where: %[1]q, changed: [price], exclude_columns: [secret]},", where)
		stores[where] = map[string]string{}
	}
	process := testbinary.New(t, `
input: {mysql_binlog: {dsn: %q, tables: [%s.t], start_from: %q, stop_at_end: true}}
pipeline:
  processors:
    - change_filter: {rules: [%s]}
    - mutation: root.rule = @rule
output: {stdout: {}}`, server.DSN(), database, start, rules).Start().Succeeds()
	require.NotContains(t, process.Stdout(), `"secret"`)
	for _, line := range process.Lines() {
		event := gjson.Parse(line)
		store, id := stores[event.Get("rule").Str], event.Get("key.id").Raw
		_, stored := store[id]
		require.Equal(t, event.Get("op").Str != "insert", stored, line)
		store[id] = event.Get("after.price").Str
		if event.Get("op").Str == "delete" {
			delete(store, id)
		}
	}
	for where, sql := range conditions {
		want := map[string]string{}
		for _, row := range server.Query(t, fmt.Sprintf("SELECT id, IFNULL(price, '') FROM %s.t WHERE %s", database, sql)) {
			want[row[0]] = row[1]
		}
		require.NotEmpty(t, want, sql)
		require.Equal(t, want, stores[where], where)
	}
}

func TestFilteredChangesKeepTheirTypesForChangeFormat(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, `
input: {canal_server: {addresses: ["${CANAL_ADDRESSES}"], destination: example, stop_at_end: true}}
pipeline:
  processors:
    - change_filter: {rules: [{tables: [shop.products], where: this.price > 10, columns: [id, price]}]}
    - change_format: {format: canal}
output: {stdout: {}}`)
	p.Env = []string{shopCanal(t)}
	require.Equal(t, `["INSERT",[{"id":"1","price":"12.0"}],null,"decimal(6,2)"]`,
		gjson.Get(p.Start().Succeeds().Stdout(), "[type,data,old,mysqlType.price]").Raw)
}

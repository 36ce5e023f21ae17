package changeformat

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
)

const (
	asCanal    = "change_format: {format: canal}"
	asDebezium = "change_format: {format: debezium}"
)

type values = []string

func orders(t *testing.T) *change.Table {
	return tableOf(t, "orders", []int{0}, "id", "int", "total", "decimal(10,2)", "note", "text")
}

// withoutClock hides the times of processing.
func withoutClock(bodies []string) (hidden []string) {
	canal, debezium := regexp.MustCompile(`"ts":\d{13},`), regexp.MustCompile(`"ts_ms":\d{13},"ts_us":\d{16},"ts_ns":\d{19},`)
	for _, body := range bodies {
		hidden = append(hidden, debezium.ReplaceAllString(canal.ReplaceAllString(body, `"ts":0,`), `"ts_ms":0,"ts_us":0,"ts_ns":0,`))
	}
	return hidden
}

func TestCanalMessages(t *testing.T) {
	table := orders(t)
	source := new(changes).event().row(table, change.Update, values{"7", `"10.50"`, "null"}, values{"7", `"12.00"`, "null"})
	source.event().AddStatement(change.Truncate, change.Name{Database: "shop", Table: "orders"}, "TRUNCATE orders", nil, 0)
	out := source.through(t, asCanal)
	require.Equal(t, []string{
		`{"data":[{"id":"7","total":"12.0","note":null}],"database":"shop","es":1718000014000,"gtid":"0-1-41","id":1,"isDdl":false,` +
			`"mysqlType":{"id":"int","total":"decimal(10,2)","note":"text"},"old":[{"total":"10.50"}],"pkNames":["id"],"sql":"",` +
			`"sqlType":{"id":4,"total":3,"note":2005},"table":"orders","ts":0,"type":"UPDATE"}`,
		`{"data":null,"database":"shop","es":1718000014000,"gtid":"0-1-41","id":1,"isDdl":true,"mysqlType":null,"old":null,"pkNames":null,` +
			`"sql":"TRUNCATE orders","sqlType":null,"table":"orders","ts":0,"type":"TRUNCATE"}`,
	}, withoutClock(out.bodies()))
	require.Equal(t, []string{`{"id":7}`, ""}, out.meta("key"))
}

func TestCanalGivesARenamesFirstNewName(t *testing.T) {
	for sql, c := range map[string]struct{ followed, want string }{
		"RENAME TABLE a TO b, c TO a":                   {"shop.a shop.b shop.c", "shop.b"},
		"rename table shop.to to /* x */ `old`.`b``.c`": {"shop.to", "old.b`.c"},
		"ALTER TABLE `rename` RENAME AS 旧":              {"shop.rename", "shop.旧"},
		"ALTER TABLE other.a RENAME b":                  {"other.a shop.b", "shop.b"},
		"ALTER TABLE a ADD n INT, RENAME b":             {"shop.a shop.b", "shop.a"},
	} {
		source := new(changes).event()
		for i, name := range strings.Fields(c.followed) {
			database, table, _ := strings.Cut(name, ".")
			source.AddStatement(change.DDL, change.Name{Database: database, Table: table}, sql, nil, i)
		}
		out := source.through(t, asCanal)
		database, table, _ := strings.Cut(c.want, ".")
		require.Equal(t, `["`+database+`","`+table+`"]`, out.pick("[database,table]")[0], sql)
		require.Equal(t, [2]string{database, table}, [2]string{out.meta("database")[0], out.meta("table")[0]}, sql)
	}
}

func FuzzRenamedTo(f *testing.F) {
	f.Add("RENAME TABLE a TO `b`.\"c\"")
	f.Add("ALTER TABLE a RENAME")
	f.Fuzz(func(t *testing.T, sql string) {
		_, name := describeStatement(&change.Event{Op: change.DDL, SQL: sql})
		require.LessOrEqual(t, len(name.Database)+len(name.Table), len(sql))
	})
}

func TestDebeziumMessages(t *testing.T) {
	table := orders(t)
	source := new(changes).event().row(table, change.Delete, values{"7", `"10.50"`, "null"}, nil)
	source.event().AddStatement(change.Truncate, change.Name{Database: "shop", Table: "orders"}, "TRUNCATE orders", nil, 0)
	source.event().AddStatement(change.DDL, change.Name{Database: "shop", Table: "orders"}, "DROP TABLE orders", nil, 0)
	out := source.through(t, asDebezium)
	require.Equal(t, []string{
		`{"before":{"id":7,"total":10.50,"note":null},"after":null,"source":{"version":"3.7.0","connector":"mysql","name":"sluice",` +
			`"ts_ms":1718000014000,"snapshot":"false","db":"shop","sequence":null,"ts_us":1718000014000000,"ts_ns":1718000014000000000,` +
			`"table":"orders","server_id":1,"gtid":"0-1-41","file":"binlog.000003","pos":100,"row":0,"thread":7,"query":null},` +
			`"op":"d","ts_ms":0,"ts_us":0,"ts_ns":0,"transaction":null}`,
		"",
	}, withoutClock(out.bodies()))
	require.Equal(t, []string{`{"id":7}`, `{"id":7}`}, out.meta("key"))
	require.Equal(t, []string{"", "true"}, out.meta("kafka_tombstone"))
	require.Contains(t, out.log, "shop.orders was truncated")

	out = source.through(t, "change_format: {format: Debezium, debezium: {truncates: true, tombstones: false, name: eu}}")
	require.Equal(t, []string{`["d","eu",100]`, `["t","eu",200]`}, out.pick("[op,source.name,source.pos]"))
}

func TestSnapshotsAndKeylessTables(t *testing.T) {
	table := tableOf(t, "log", nil, "line", "text")
	source := new(changes).event().row(table, change.Snapshot, nil, values{`"a"`}).row(table, change.Delete, values{`"a"`}, nil)
	require.Equal(t, []string{`["INSERT",null]`, `["DELETE",null]`}, source.through(t, asCanal).pick("[type,pkNames]"))
	require.Equal(t, []string{`["r","true"]`, `["d","false"]`}, source.through(t, asDebezium).pick("[op,source.snapshot]"))
}

func TestKeyChange(t *testing.T) {
	table := tableOf(t, "days", []int{1, 0}, "id", "int", "day", "date")
	source := new(changes).event().row(table, change.Update, values{"1", `"1970-01-02"`}, values{"1", `"1970-01-03"`})
	source.row(table, change.Delete, values{"2", `"1970-01-02"`}, nil).row(table, change.Insert, nil, values{"3", `"1970-01-02"`})
	out := source.through(t, asDebezium)
	const old, current = `{"day":1,"id":1}`, `{"day":2,"id":1}`
	require.Equal(t, []string{`"d"`, "", `"c"`, `"d"`, "", `"c"`}, out.pick("op"))
	require.Equal(t, []string{old, old, current}, out.meta("key")[:3])
	require.Equal(t, []string{current, current, "", "", "", ""}, out.meta(metaNewKey))
	require.Equal(t, []string{"", "", old, "", "", ""}, out.meta(metaOldKey))

	require.Equal(t, []string{`["DELETE",["id","day"]]`, `["INSERT",["id","day"]]`}, source.through(t, asCanal).pick("[type,pkNames]")[:2])
}

func TestCanalKeepsTheKeyOfAPartialRow(t *testing.T) {
	source := new(changes).event().row(orders(t), change.Update, values{"7", "", ""}, values{"", "", `"x"`})
	require.Equal(t, []string{`[[{"id":"7","note":"x"}],[{}],["id"],{"id":4,"note":2005}]`}, source.through(t, asCanal).pick("[data,old,pkNames,sqlType]"))
}

func TestCanalGroupsTheRowsOfOneEvent(t *testing.T) {
	table, source := tableOf(t, "t", []int{0}, "id", "tinyint unsigned", "note", "text"), new(changes).event()
	for _, id := range []string{"1", "200", "3"} {
		source.row(table, change.Insert, nil, values{id, "null"})
	}
	source.event().row(table, change.Insert, nil, values{"4", `"` + strings.Repeat("x", groupBytes) + `"`}).row(table, change.Insert, nil, values{"5", "null"})
	out := source.through(t, "change_format: {canal: {max_rows: 2}}")
	require.Equal(t, []string{`[["1","200"],5]`, `[["3"],-6]`, `[["4"],-6]`, `[["5"],-6]`}, out.pick("[data.#.id,sqlType.id]"))
	require.Equal(t, make([]string, 4), out.meta("key"))
}

func TestCanalSendsAStatementOnce(t *testing.T) {
	source := new(changes)
	for range 2 {
		source.event().AddStatement(change.DDL, change.Name{Database: "shop", Table: "a"}, "DROP TABLE IF EXISTS a, b", nil, 0)
		source.AddStatement(change.DDL, change.Name{Database: "shop", Table: "b"}, "DROP TABLE IF EXISTS a, b", nil, 1)
	}
	require.Equal(t, []string{`["a","ERASE"]`, `["a","ERASE"]`}, source.through(t, asCanal).pick("[table,type]"))
}

func TestAfterAMapping(t *testing.T) {
	source := new(changes).event().row(orders(t), change.Update, values{"7", `"1.00"`, `"a"`}, values{"7", `"2.50"`, `"b"`})
	const mapping = `mapping: |
  root = this
  root.table = "all_orders"
  root.after = this.after.without("note").merge({"a\"dded": {"x": [1, "}"]}})
  root = root.format_json()`
	require.Equal(t, []string{`["all_orders",[{"id":"7","total":"2.50","a\"dded":"{\"x\":[1,\"}\"]}"}],[{"total":"1.0"}],{"id":4,"total":3,"a\"dded":12}]`},
		source.through(t, strings.Replace(mapping, "format_json()", `format_json(no_indent: true)`, 1), asCanal).pick("[table,data,old,sqlType]"))
	require.JSONEq(t, `{"id":7,"total":2.50,"a\"dded":{"x":[1,"}"]}}`, source.through(t, mapping, asDebezium).pick("after")[0])
}

func TestAValueOfAnotherTypeIsRejectedAlone(t *testing.T) {
	table, source := orders(t), new(changes).event()
	for _, total := range []string{`"1.10"`, `"s3cret"`, `"3.30"`} {
		source.row(table, change.Insert, nil, values{"1", total, "null"})
	}
	out := source.through(t, "change_format: {canal: {max_rows: 10}}")
	require.Equal(t, []string{`["1.10"]`, `["3.30"]`}, out.pick("data.#.total"))
	require.Contains(t, out.log, "column total of shop.orders holds no valid decimal(10,2)")
	require.NotContains(t, out.log, "s3cret")
}

func TestAnotherChangesShapeIsAStop(t *testing.T) {
	source := new(changes).event().row(orders(t), change.Insert, nil, values{"1", "null", "null"})
	source.event().row(tableOf(t, "other", nil, "total", "date"), change.Insert, nil, values{`"2024-01-01"`})
	out := source.through(t, "archive: {format: lines}", "unarchive: {format: lines}", asDebezium)
	require.Empty(t, out.messages)
	require.Contains(t, out.log, "lacks the column types of shop.other")
}

func TestALargeBatchKeepsItsOrderAroundAReject(t *testing.T) {
	const rows, bad = 5000, 4500
	table, source := orders(t), new(changes).event()
	var want []string
	for id := range rows {
		total := `"no number"`
		if id != bad {
			total, want = `"1.10"`, append(want, strconv.Quote(strconv.Itoa(id)))
		}
		source.row(table, change.Insert, nil, values{strconv.Itoa(id), total, "null"})
	}
	require.Equal(t, want, source.through(t, asCanal).pick("data.0.id"))
}

func TestACanalMessageOfSeveralChangesEndsATransactionIfItsLastDoes(t *testing.T) {
	table, source := tableOf(t, "t", []int{0}, "id", "int"), new(changes)
	source.SetOrigin(change.Origin{Transaction: change.TransactionID{Prefix: "rows"}})
	for _, id := range []string{"1", "2", "3", "4"} {
		source.row(table, change.Insert, nil, values{id})
	}
	source.EndTransaction()
	source.SetOrigin(change.Origin{Transaction: change.TransactionID{Prefix: "drop"}})
	for i, name := range []string{"a", "b"} {
		source.AddStatement(change.DDL, change.Name{Database: "shop", Table: name}, "DROP TABLE a, b", nil, i)
	}
	source.EndTransaction()
	out := source.through(t, "change_format: {canal: {max_rows: 2}}")
	require.Equal(t, []string{"rows", "rows", "drop"}, out.meta("transaction"))
	require.Equal(t, []string{"", "true", "true"}, out.meta("transaction_end"))
}

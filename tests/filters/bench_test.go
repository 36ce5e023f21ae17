package filters_test

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// The peer is a custom binary whose functions print what they get.
var peers = testbench.Peers{"custom": func([]string) error {
	var mu sync.Mutex
	out := bufio.NewWriterSize(os.Stdout, 1<<16)
	sluice.RegisterSubscriber("print_event", func(_ context.Context, e sluice.Event) error {
		mu.Lock()
		defer mu.Unlock()
		_, _ = out.WriteString(string(e.Fields))
		return out.WriteByte('\n')
	})
	sluice.RegisterHook("flush", func(context.Context) error { return out.Flush() })
	sluice.RegisterBatchHandler("print_changes", func(_ context.Context, changes []sluice.Change) error {
		for _, c := range changes {
			for _, part := range [...]sluice.Object{`{"op":"`, sluice.Object(c.Op), `","key":`, c.Key, `,"before":`, c.Before, `,"after":`, c.After, "}\n"} {
				if part == "" {
					part = "null"
				}
				_, _ = out.WriteString(string(part))
			}
		}
		return out.Flush()
	})
	sluice.Main()
	return nil
}}

type contender struct{ name, input, processor string }

// compare times each contender, which must print as many lines as wanted, and the
// same ones as the others. part picks what is compared of a line.
func compare(b *testing.B, rows, wanted int, part string, contenders func() []contender) {
	var agreed uint64
	for i, c := range contenders() {
		b.Run("by="+c.name, func(b *testing.B) {
			testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
				c := contenders()[i]
				output := testbench.ToStdout
				if c.name == "sluice-go" {
					output = "output: {drop: {}}"
				}
				p := testbinary.New(b, "input: %s\npipeline: {processors: [%s]}\n%s\nlogger: {level: error}", c.input, c.processor, output)
				cmd := testbench.Binary.Command(b, p)
				if c.name == "sluice-go" {
					cmd = testbench.Peer("custom", cmd.Args[1:]...)
					cmd.Dir = p.Dir
				}
				eachLine := testbench.Capture(b, cmd)
				return cmd, func() {
					var lines int
					var sum uint64
					eachLine(func(line []byte) {
						lines++
						sum += checksum(b, []byte(gjson.GetBytes(line, part).Raw))
					})
					require.Equal(b, wanted, lines)
					if agreed == 0 {
						agreed = sum
					}
					require.Equal(b, agreed, sum)
				}
			})
		})
	}
}

// checksum ignores the order of keys.
func checksum(b *testing.B, text []byte) uint64 {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	require.NoError(b, decoder.Decode(&value))
	sorted, _ := json.Marshal(value)
	return uint64(crc32.ChecksumIEEE(sorted))
}

func repeat(count int, format string) (text string) {
	for i := range count {
		text += fmt.Sprintf(format, i)
	}
	return text
}

func BenchmarkEventSubscription(b *testing.B) {
	const order = `,"customer":{"id":4711,"name":"Åse Nordmann","email":"ase@example.com"},"created":"2026-01-01T10:00:00.123Z","currency":"NOK",` +
		`"address":{"street":"Storgata 1","city":"Tromsø","zip":"9008"},"lines":[{"sku":"A-1","qty":2,"price":10.5},{"sku":"B-22","qty":1,"price":99}],` +
		`"note":"Leave it at the door","gift":false,"trace":"4bf92f3577b34da6a3ce929d0e0e4736"`
	for _, shape := range []struct {
		name                  string
		subscriptions, events int
		partitions            int32
		rest, filter          string
	}{
		{"1-subscription", 1, 30_000, 1, order, ""},
		{"50-subscriptions", 50, 30_000, 1, order, ""},
		{"64-partitions", 50, 30_000, 64, order, ""},
		{"filter", 1, 30_000, 1, order, `this.customer.id > 100 && this.currency.lowercase() == "nok"`},
		{"5-fields", 1, 70_000, 1, "", ""},
		{"200-fields", 1, 6_000, 1, repeat(195, `,"field%[1]d":"value %[1]d"`), ""},
		{"large-json", 1, 1_000, 1, `,"doc":[` + repeat(500, `{"sku":"item-%d","price":12.25,"tags":["a","b"]},`) + "null]", ""},
	} {
		testbench.Shape(b, shape.name, shape.events, func(b *testing.B, events int) {
			cluster := testserver.StartKafka(b)
			topic, wanted := cluster.NewTopic(b, shape.partitions), 0
			records := make([]*kgo.Record, events)
			for n := range records {
				channel := []string{"web", "app", "shop"}[n%3]
				records[n] = &kgo.Record{Topic: topic, Partition: int32(n) % shape.partitions, Value: fmt.Appendf(nil,
					`{"@event_name":"event%d","id":%d,"item":{"sku":"s%[2]d"},"channel":%q,"amount":%d%s}`,
					n%shape.subscriptions, 1<<60+n, channel, n%7, shape.rest)}
				if channel != "shop" && n%7 != 0 {
					wanted++
				}
			}
			cluster.Produce(b, records...)

			subscriptions := func(handler string) string {
				return "{event_subscription: {subscriptions: [" + repeat(shape.subscriptions,
					`{name: s%[1]d, events: [event%[1]d], fields: [id, item], values: {channel: [web, app]}, without_values: {amount: [0]}, `+
						"filter: '"+shape.filter+"', processors: ["+handler+"]},") + "]}}"
			}
			rules, kept := `this.id != null && this.item != null && ["web", "app"].contains(this.channel) && this.amount != 0`, ""
			if shape.filter != "" {
				rules, kept = rules+" && "+shape.filter, `, "customer": this.customer, "currency": this.currency`
			}
			mapping := "let name = this.\"@event_name\"\nmeta event_name = $name\nmeta subscription = $name.replace_all(\"event\", \"s\")\nroot = match {\n" +
				repeat(shape.subscriptions, `$name == "event%d" && `+rules+` => {"id": this.id, "item": this.item, "channel": this.channel, "amount": this.amount`+kept+"}\n") +
				"_ => deleted()\n}"
			group := 0
			compare(b, events, wanted, "@this", func() []contender {
				input := func(more string) string {
					group++
					return fmt.Sprintf("{kafka_consumer: {brokers: [%q], topics: [%s], group: %[2]s-%d, stop_at_end: true, %s}}", cluster.Brokers, topic, group, more)
				}
				return []contender{
					{"sluice", input(""), subscriptions("")},
					{"sluice-go", input("on_shutdown: [flush: {}]"), subscriptions("print_event: {}")},
					{"bloblang", input(""), fmt.Sprintf("{mapping: %q}", mapping)},
				}
			})
		})
	}
}

func BenchmarkChangeFilter(b *testing.B) {
	// Each table starts with these. A third of the rows are live.
	table := func(columns, values string) testbench.Table {
		return testbench.Table{
			Columns: "id BIGINT PRIMARY KEY, state INT, price DECIMAL(12,2)" + columns,
			Values:  "n, n%3, 10+n%977/4" + values,
		}
	}
	_, orderColumns, _ := strings.Cut(testbench.Orders.Columns, ",")
	orders := table(","+orderColumns, strings.TrimPrefix(testbench.Orders.Values, "n"))
	for _, shape := range []struct {
		name         string
		table        testbench.Table
		tables, rows int
		where        string
	}{
		{"orders", orders, 1, 15_000, ""},
		{"method-in-where", orders, 1, 15_000, ` && ROW.email.has_suffix(".com")`},
		{"3-columns", table("", ""), 1, 30_000, ""},
		{"200-columns", table(repeat(197, ", c%d VARCHAR(20) CHARSET latin1"), repeat(197, ", CONCAT('v%d-', n)")), 1, 2_000, ""},
		{"json-and-blob", table(", doc JSON, data BLOB",
			`, CONCAT('[', REPEAT(CONCAT('{"sku":"', SHA2(n, 224), '","tags":["a","b"]},'), 200), 'null]'), REPEAT(UNHEX(SHA2(n, 256)), 1000)`), 1, 300, ""},
		{"gbk", table(", address TEXT CHARSET gbk", ", CONCAT(REPEAT('浙江省杭州市西湖区文三路', 1+n%8), n)"), 1, 20_000, ""},
		{"1000-tables", orders, 1000, 15_000, ""},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, rows int) {
			server := testserver.SharedMySQL(b, testserver.MySQL84)
			backlog := testbench.WriteBacklog(b, server, shape.table, shape.tables, rows, min(1000, max(rows/shape.tables, 1)))
			// Then every row is updated: some leave, some enter, and some change their price.
			session := server.Session(b, backlog.Database)
			for i := range shape.tables {
				session.Exec(b, fmt.Sprintf("UPDATE t%d SET state = IF(id%%2=0, (state+1)%%3, state), price = price + id%%2", i))
			}
			session.Close()
			wanted := 0
			for n := 1; n <= rows; n++ {
				if n%3 == 0 {
					wanted += 2
				} else if n%3 == 2 && n%2 == 0 {
					wanted++
				}
			}

			rule := func(handler string) string {
				return fmt.Sprintf("{change_filter: {rules: [{name: live, tables: [%s.*], where: %q, changed: [price], columns: [id, price], processors: [%s]}]}}",
					backlog.Database, "this.state == 0 && this.price >= 9.99"+strings.ReplaceAll(shape.where, "ROW", "this"), handler)
			}
			holds := func(row string) string {
				return strings.ReplaceAll("ROW != null && ROW.state == 0 && ROW.price.number() >= 9.99"+shape.where, "ROW", row)
			}
			mapping := fmt.Sprintf(`let was = %s
let is = %s
let op = if $was && $is { if this.before.price != this.after.price { "update" } else { "" } } else if $was { "delete" } else if $is { "insert" } else { "" }
meta op = $op
meta rule = "live"
root = if $op == "" || this.database != %q { deleted() } else { {
  "op": $op, "database": this.database, "table": this.table, "key": this.key,
  "before": if $was { {"id": this.before.id, "price": this.before.price} } else { null },
  "after": if $is { {"id": this.after.id, "price": this.after.price} } else { null },
  "ts_ms": this.ts_ms, "position": this.position
} }`, holds("this.before"), holds("this.after"), backlog.Database)
			input := "{" + backlog.Input() + "}"
			compare(b, 2*rows, wanted, "[op,key,before,after]", func() []contender {
				return []contender{
					{"sluice", input, rule("")},
					{"sluice-go", input, rule("print_changes: {}")},
					{"bloblang", input, fmt.Sprintf("{mapping: %q}", mapping)},
				}
			})
		})
	}
}

package canal_test

import (
	"fmt"
	"hash/crc32"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// tally is a checksum of the rows' ids and one text column, in order.
type tally struct {
	rows int
	sum  uint32
}

func (t *tally) add(id, text string) {
	t.rows++
	t.sum = crc32.Update(t.sum, crc32.IEEETable, []byte(id+"\x00"+text+"\x00"))
}

// contend measures a command whose lines hold a row at path.
func contend(b *testing.B, name string, want tally, path string, command func(b *testing.B) *exec.Cmd) {
	b.Run("by="+name, func(b *testing.B) {
		testbench.Measure(b, want.rows, func() (*exec.Cmd, func()) {
			cmd := command(b)
			eachLine := testbench.Capture(b, cmd)
			return cmd, func() {
				var got tally
				eachLine(func(line []byte) {
					row := gjson.GetBytes(line, path)
					got.add(row.Get("id").String(), row.Get("email").Str)
				})
				require.Equal(b, want, got)
			}
		})
	})
}

func contendAsSluice(b *testing.B, suffix string, want tally, path string, input func() string, processors ...string) {
	for _, by := range testbench.Interfaces {
		contend(b, string(by)+suffix, want, path, func(b *testing.B) *exec.Cmd {
			return by.Command(b, testbinary.New(b, "input: {%s}\npipeline: {processors: [%s]}\n%s", input(), strings.Join(processors, ", "), testbench.ToStdout))
		})
	}
}

func email(n int) string { return "user" + strconv.Itoa(n) + "@example.com" }

type canalColumn struct {
	name, mysqlType string
	value           func(n int) string
}

func numbered(format string, modulus int) func(int) string {
	return func(n int) string { return fmt.Sprintf(format, 1+n%modulus) }
}

var (
	narrowColumns = []canalColumn{
		{"id", "bigint unsigned", strconv.Itoa}, {"email", "varchar(100)", email}, {"customer", "int", numbered("%d", 99991)},
	}
	orderColumns = append(narrowColumns[:3:3], []canalColumn{
		{"status", "enum('new','paid','shipped')", numbered("%d", 3)}, {"total", "decimal(12,2)", numbered("%d.50", 9973)},
		{"tax", "decimal(10,4)", numbered("%d.1234", 97)}, {"weight", "double", numbered("%d.125", 503)}, {"quantity", "smallint", numbered("%d", 50)},
		{"gift", "tinyint", numbered("%d", 2)}, {"city", "varchar(60)", func(n int) string { return []string{"Oslo", "München", "杭州"}[n%3] }},
		{"note", "text", numbered("Leave it at the door, ref %056d", 1e6)}, {"due", "date", numbered("2026-01-%02d", 28)},
		{"created", "datetime(3)", numbered("2026-01-01 12:00:00.%03d", 999)}, {"updated", "timestamp", numbered("2026-01-01 12:00:%02d", 59)},
	}...)
)

func wideColumns() []canalColumn {
	columns := narrowColumns[:2:2]
	for i := len(columns); i < 200; i++ {
		c := orderColumns[2+i%12]
		c.name += strconv.Itoa(i)
		columns = append(columns, c)
	}
	return columns
}

func withColumn(mysqlType, value string) []canalColumn {
	return append(narrowColumns[:2:2], canalColumn{"payload", mysqlType, func(int) string { return value }})
}

func BenchmarkCanalServer(b *testing.B) {
	var blob []rune
	for i := range 16 << 10 {
		blob = append(blob, rune(crc32.ChecksumIEEE([]byte(strconv.Itoa(i)))&0xff))
	}
	document := "[" + strings.Repeat(`{"sku": "A-1029", "price": 12.5, "tags": ["new", "sale"], "note": "gift wrap"}, `, 200) + "null]"
	for _, shape := range []struct {
		name                   string
		columns                []canalColumn
		rows, tables, perEvent int
	}{
		{"orders", orderColumns, 40_000, 1, 50},
		{"single-row", orderColumns, 30_000, 1, 1},
		{"1000-tables", orderColumns, 30_000, 1000, 5},
		{"3-columns", narrowColumns, 150_000, 1, 200},
		{"200-columns", wideColumns(), 3000, 1, 4},
		{"large-json", withColumn("json", document), 2000, 1, 1},
		{"large-blob", withColumn("blob", string(blob)), 2000, 1, 1},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, count int) {
			server, log, table := testcanal.Start(b), testcanal.NewLog(), testcanal.Table{Database: "shop"}
			for i, c := range shape.columns {
				table.Columns = append(table.Columns, testcanal.Column{Name: c.name, Type: c.mysqlType, Key: i == 0})
			}
			var want tally
			for event := range max(count/shape.perEvent, 1) {
				rows := make([]row, shape.perEvent)
				for i := range rows {
					n := want.rows + 1
					for _, c := range shape.columns {
						rows[i] = append(rows[i], c.value(n))
					}
					want.add(strconv.Itoa(n), email(n))
				}
				table.Name = "t" + strconv.Itoa(event%shape.tables)
				server.Append(log.Begin(""), log.Insert(table, rows...), log.End(""))
			}
			// A change from after the start ends stop_at_end with no wait for quiet.
			log.TimeMS = time.Now().Add(time.Hour).UnixMilli()
			server.Append(log.End(""))

			contendAsSluice(b, "", want, "after", func() string {
				server.Rewind()
				return fmt.Sprintf("canal_server: {addresses: [%q], destination: example, time_zone: Asia/Shanghai, stop_at_end: true}", server.Addr)
			})
			contend(b, "protobuf", want, "after", func(*testing.B) *exec.Cmd {
				server.Rewind()
				return testbench.Peer("protobuf", server.Addr, strconv.Itoa(want.rows))
			})
		})
	}
}

func mysqlTable(columns, values string) testbench.Table {
	return testbench.Table{Columns: "id BIGINT PRIMARY KEY, email VARCHAR(100), " + columns, Values: "n, CONCAT('user', n, '@example.com'), " + values}
}

func BenchmarkChangeFormat(b *testing.B) {
	var columns, values []string
	for i := range 66 {
		columns = append(columns, fmt.Sprintf("a%d INT, b%[1]d VARCHAR(20), c%[1]d DECIMAL(10,2)", i))
		values = append(values, fmt.Sprintf("n*%d, CONCAT('v', n), n/7", i))
	}
	for _, shape := range []struct {
		name                         string
		table                        testbench.Table
		rows, tables, perTransaction int
	}{
		{"orders", testbench.Orders, 100_000, 1, 1000},
		{"100-tables", testbench.Orders, 20_000, 100, 10},
		{"3-columns", mysqlTable("customer INT", "n%1000"), 150_000, 1, 1000},
		{"200-columns", mysqlTable(strings.Join(columns, ","), strings.Join(values, ",")), 4000, 1, 1000},
		{"large-json", mysqlTable("payload JSON", `CONCAT('[', REPEAT('{"sku":"A-1029","price":12.5,"tags":["new","sale"]},', 300), n, ']')`), 500, 1, 100},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, count int) {
			server := testserver.SharedMySQL(b, testserver.MySQL84)
			backlog := testbench.WriteBacklog(b, server, shape.table, shape.tables, count, shape.perTransaction)
			var want tally
			for n := 1; n <= backlog.Rows; n++ {
				want.add(strconv.Itoa(n), email(n))
			}
			for _, format := range [][2]string{{"canal", "data.0"}, {"debezium", "after"}} {
				contendAsSluice(b, "-"+format[0], want, format[1], backlog.Input, "change_format: {format: "+format[0]+"}")
			}
			contend(b, "go-mysql", want, "after", func(*testing.B) *exec.Cmd { return testbench.Peer("go-mysql", backlog.Args()...) })
			backlog.MeasureReading(b)
		})
	}
}

package pipelines_test

import (
	"bufio"
	"encoding/json"
	"hash/crc32"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/canal"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

type object = map[string]any

// mappingShape is one job, as Bloblang, as Go and as SQL.
type mappingShape struct {
	name    string
	table   testbench.Table
	mapping string
	// inGo returns nil for a row that is dropped.
	inGo func(event *canal.RowsEvent, row object) object
	// Each result has so many members. Its values at paths are what query selects, in order.
	members int
	paths   []string
	query   string
}

var (
	referencedOrders = testbench.Table{Columns: strings.Replace(testbench.Orders.Columns, "note", "ref", 1), Values: testbench.Orders.Values}
	documentedOrders = testbench.Table{
		Columns: strings.Replace(testbench.Orders.Columns, "note TEXT", "details JSON", 1),
		Values: strings.Replace(testbench.Orders.Values, "IF(n%4=0, NULL, CONCAT('Leave it at the door, ref ', SHA2(n, 224)))",
			`JSON_OBJECT('channel', ELT(1+n%2, 'web', 'app'), 'shipping', JSON_OBJECT('carrier', CONCAT('c', n%7), 'days', n%9), 'tags', JSON_ARRAY('a', CONCAT('t', n%5)))`, 1),
	}
)

var mappingShapes = []mappingShape{
	{
		"ordinary", referencedOrders, `
root = this.after.or(this.before).without("ref")
root.grams = root.weight * 1000`,
		func(_ *canal.RowsEvent, row object) object {
			delete(row, "ref")
			row["grams"] = row["weight"].(float64) * 1000
			return row
		},
		14, []string{"id", "email", "city", "grams", "ref"}, "SELECT id, email, city, weight*1000, '' FROM t0",
	},
	{
		"rename", testbench.Orders, `
root = this.after
root.order_id = this.after.id
root.customer_id = this.after.customer
root.id = deleted()
root.customer = deleted()
root.source = @table`,
		func(event *canal.RowsEvent, row object) object {
			row["order_id"], row["customer_id"], row["source"] = row["id"], row["customer"], event.Table.Name
			delete(row, "id")
			delete(row, "customer")
			return row
		},
		15, []string{"order_id", "customer_id", "city", "source", "id"}, "SELECT id, customer, city, 't0', '' FROM t0",
	},
	{
		"filter", testbench.Orders, `root = if this.op == "delete" || this.after.quantity < 10 { deleted() } else { this.after }`,
		func(event *canal.RowsEvent, row object) object {
			if event.Action == canal.DeleteAction || row["quantity"].(int16) < 10 {
				return nil
			}
			return row
		},
		14, []string{"id", "email", "quantity"}, "SELECT id, email, quantity FROM t0 WHERE quantity >= 10",
	},
	{
		"nest", testbench.Orders, `
root.id = this.after.id
root.op = this.op
root.buyer = {"id": this.after.customer, "email": this.after.email, "city": this.after.city}
root.price.total = this.after.total
root.price.tax = this.after.tax`,
		func(event *canal.RowsEvent, row object) object {
			return object{
				"id": row["id"], "op": event.Action, "price": object{"total": row["total"], "tax": row["tax"]},
				"buyer": object{"id": row["customer"], "email": row["email"], "city": row["city"]},
			}
		},
		4, []string{"id", "op", "buyer.id", "buyer.email", "buyer.city"}, "SELECT id, 'insert', customer, email, city FROM t0",
	},
	{
		"json-column", documentedOrders, `
root = this.after.without("details")
root.carrier = this.after.details.shipping.carrier.uppercase()
root.tags = this.after.details.tags.join(",")`,
		func(_ *canal.RowsEvent, row object) object {
			var details struct {
				Shipping struct{ Carrier string }
				Tags     []string
			}
			_ = json.Unmarshal([]byte(row["details"].(string)), &details) // the check would fail
			delete(row, "details")
			row["carrier"], row["tags"] = strings.ToUpper(details.Shipping.Carrier), strings.Join(details.Tags, ",")
			return row
		},
		15, []string{"id", "email", "carrier", "tags"}, "SELECT id, email, UPPER(details->>'$.shipping.carrier'), CONCAT('a,', details->>'$.tags[1]') FROM t0",
	},
}

var peers = testbench.Peers{"canal": func(args []string) error {
	shape := mappingShapes[slices.IndexFunc(mappingShapes, func(s mappingShape) bool { return s.name == args[0] })]
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	defer out.Flush()
	encoder := json.NewEncoder(out)
	return testbench.ReadRowsWithCanal(args[1:], func(event *canal.RowsEvent, row object) error {
		if result := shape.inGo(event, row); result != nil {
			return encoder.Encode(result)
		}
		return nil
	})
}}

// digest sums up rows in a way that depends on their order.
type digest struct{ rows, sum uint64 }

func (d *digest) add(text string) {
	d.rows++
	d.sum += d.rows * uint64(crc32.ChecksumIEEE([]byte(text)))
}

func (s mappingShape) expected(b *testing.B, backlog testbench.Backlog) (want digest) {
	columns := "c" + strings.Join(strings.Split("12345"[:len(s.paths)], ""), ", c")
	row := backlog.Server.Query(b, "SELECT COUNT(*), COALESCE(SUM(n*crc), 0) % 18446744073709551616 FROM (SELECT ROW_NUMBER() OVER (ORDER BY c1) n, CRC32(CONCAT_WS('|', "+columns+")) crc FROM ("+
		strings.Replace(s.query, "FROM t0", "FROM "+backlog.Database+".t0", 1)+") r ("+columns+")) numbered")[0]
	want.rows, _ = strconv.ParseUint(row[0], 10, 64)
	want.sum, _ = strconv.ParseUint(row[1], 10, 64)
	require.NotZero(b, want.rows)
	return want
}

func (s mappingShape) measure(b *testing.B, by string, rows int, want digest, command func(b *testing.B) *exec.Cmd) {
	b.Run("by="+by, func(b *testing.B) {
		testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
			cmd := command(b)
			eachLine := testbench.Capture(b, cmd)
			return cmd, func() {
				var got digest
				values := make([]string, len(s.paths))
				eachLine(func(line []byte) {
					result, members := gjson.ParseBytes(line), 0
					for range result.ForEach {
						members++
					}
					if members != s.members {
						b.Fatalf("%s does not have %d members", line, s.members)
					}
					for i, path := range s.paths {
						values[i] = result.Get(path).String()
					}
					got.add(strings.Join(values, "|"))
				})
				require.Equal(b, want, got)
			}
		})
	})
}

// BenchmarkMapping drains a backlog through one mapping to a plain `stdout`.
func BenchmarkMapping(b *testing.B) {
	server := testserver.StartMySQL(b, testserver.MySQL84, "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G", "--innodb-flush-log-at-trx-commit=0")
	for _, s := range mappingShapes {
		testbench.Shape(b, s.name, 50_000, func(b *testing.B, rows int) {
			backlog := testbench.WriteBacklog(b, server, s.table, 1, rows, 1000)
			want := s.expected(b, backlog)
			sluice := func(b *testing.B, by testbench.Interface) *exec.Cmd {
				return by.Command(b, testbinary.New(b, "input: {%s}\npipeline: {processors: [{mapping: %q}]}\noutput: {stdout: {}}", backlog.Input(), s.mapping))
			}
			for _, by := range []testbench.Interface{testbench.Binary, testbench.GoAPI} {
				s.measure(b, string(by), rows, want, func(b *testing.B) *exec.Cmd { return sluice(b, by) })
			}
			s.measure(b, "one-core", rows, want, func(b *testing.B) *exec.Cmd {
				cmd := sluice(b, testbench.Binary)
				cmd.Env = append(cmd.Environ(), "GOMAXPROCS=1")
				return cmd
			})
			s.measure(b, "go-mysql-canal", rows, want, func(*testing.B) *exec.Cmd {
				return testbench.Peer("canal", append([]string{s.name}, backlog.Args()...)...)
			})
		})
	}
}

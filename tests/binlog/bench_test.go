package binlog_test

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testbench"
	"github.com/sluice/sluice/internal/testbinary"
	"github.com/sluice/sluice/internal/testserver"
)

var peers = testbench.Peers{
	"select": selectAsJSON,
	"canal": func(args []string) error {
		out := bufio.NewWriterSize(os.Stdout, 64<<10)
		defer out.Flush()
		return testbench.ReadWithCanal(args, func(_ string, _, body []byte) error {
			_, err := out.Write(append(body, '\n'))
			return err
		})
	},
}

const linesToStdout = "output: {stdout: {}, processors: [{archive: {format: lines}}]}"

func wideTable() (table testbench.Table) {
	table.Columns, table.Values = "id INT PRIMARY KEY", "n"
	kinds := [][2]string{{"INT", "n*%d%%99991"}, {"VARCHAR(20)", "CONCAT('v%d-', n)"}, {"DECIMAL(12,3)", "n/%d"}, {"DATETIME", "FROM_UNIXTIME(1767225600+n*%d)"}}
	for i := 1; i < 200; i++ {
		table.Columns += fmt.Sprintf(", c%d %s", i, kinds[i%4][0])
		table.Values += ", " + fmt.Sprintf(kinds[i%4][1], i)
	}
	return table
}

type shape struct {
	name                         string
	table                        testbench.Table
	tables, rows, perTransaction int
}

var (
	narrowTable = testbench.Table{Columns: "id INT PRIMARY KEY, a INT, b VARCHAR(20)", Values: "n, n%1000, CONCAT('v', n)"}
	largeTable  = testbench.Table{
		Columns: "id INT PRIMARY KEY, doc JSON, data MEDIUMBLOB",
		Values: `n, CONCAT('[', REPEAT(CONCAT('{"sku":"', SHA2(n, 224), '","price":', n%977, '.25,"tags":["a","b"]},'), 200), 'null]'),
			REPEAT(UNHEX(SHA2(n, 256)), 1000)`,
	}
	gbkTable = testbench.Table{
		Columns: "id INT PRIMARY KEY, name VARCHAR(60) CHARSET gbk, address TEXT CHARSET gbk",
		Values:  "n, CONCAT('客户', n), CONCAT(REPEAT('浙江省杭州市西湖区文三路', 1+n%8), n, '号')",
	}
	shapes = []shape{
		{"bulk", testbench.Orders, 1, 1_000_000, 1000},
		{"single-row", testbench.Orders, 1, 200_000, 1},
		{"one-transaction", testbench.Orders, 1, 500_000, 1 << 30},
		{"3-columns", narrowTable, 1, 1_000_000, 1000},
		{"200-columns", wideTable(), 1, 60_000, 1000},
		{"json-and-blob", largeTable, 1, 4_000, 20},
		{"gbk", gbkTable, 1, 500_000, 1000},
		{"1000-tables", testbench.Orders, 1000, 500_000, 100},
	}
)

// measureIDs times a command whose output must hold the ids 1 to rows, in order.
func measureIDs(b *testing.B, rows int, idOf func(line []byte) (int64, bool), command func() *exec.Cmd) {
	testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
		cmd := command()
		eachLine := testbench.Capture(b, cmd)
		return cmd, func() {
			var seen int64
			eachLine(func(line []byte) {
				if id, found := idOf(line); found {
					if seen++; id != seen {
						b.Fatalf("row %d has id %d", seen, id)
					}
				}
			})
			require.EqualValues(b, rows, seen)
		}
	})
}

func idInJSON(line []byte) (int64, bool) { return gjson.GetBytes(line, "after.id").Int(), true }

func idInDump(line []byte) (int64, bool) {
	text, found := bytes.CutPrefix(line, []byte("###   @1="))
	if !found {
		return 0, false
	}
	id, _ := strconv.ParseInt(string(text), 10, 64)
	return id, true
}

func clientFlags(server *testserver.MySQL) []string {
	host, port, _ := strings.Cut(server.Addr, ":")
	return []string{"--no-defaults", "-h" + host, "-P" + port, "-u" + testserver.ReaderUser, "-p" + testserver.ReaderPassword, "--ssl-mode=DISABLED", "--get-server-public-key"}
}

// BenchmarkBinlog drains a backlog to stdout. Sluice starts at an offset, so its
// time includes a first pass over the backlog, which looks for DDL. Resumed
// from a checkpoint, it needs none.
func BenchmarkBinlog(b *testing.B) {
	for _, s := range shapes {
		b.Run("shape="+s.name, func(b *testing.B) {
			server := mysqlOffsets.start(b, "--innodb-buffer-pool-size=1G", "--innodb-flush-log-at-trx-commit=0")
			backlog := testbench.WriteBacklog(b, server, s.table, s.tables, testbench.Scale(s.rows), s.perTransaction)
			b.Run("by=sluice", func(b *testing.B) {
				measureIDs(b, backlog.Rows, idInJSON, func() *exec.Cmd {
					return testbench.Connect(b, testbinary.New(b, "input: {mysql_binlog: {dsn: %q, start_from: %q, stop_at_end: true}}\n%s",
						server.DSN(), backlog.Start, linesToStdout))
				})
			})
			b.Run("by=sluice-resumed", func(b *testing.B) {
				measureIDs(b, backlog.Rows, idInJSON, func() *exec.Cmd {
					p := testbinary.New(b, "input: {mysql_binlog: {dsn: %q, stop_at_end: true}}\n%s", server.DSN(), linesToStdout)
					p.Command("checkpoint", "set", testbinary.ConfigFile, backlog.Start).Succeeds()
					return testbench.Connect(b, p)
				})
			})
			b.Run("by=mysqlbinlog", func(b *testing.B) {
				file, offset, _ := strings.Cut(backlog.Start, ":")
				measureIDs(b, backlog.Rows, idInDump, func() *exec.Cmd {
					return exec.Command(server.Flavor.Tool(b, "mysqlbinlog", ""), append(clientFlags(server),
						"--read-from-remote-server", "-v", "--to-last-log", "--start-position="+offset, file)...)
				})
			})
			b.Run("by=go-mysql-canal", func(b *testing.B) {
				measureIDs(b, backlog.Rows, idInJSON, func() *exec.Cmd { return testbench.Peer("canal", backlog.Args()...) })
			})
		})
	}
}

type arrivals chan time.Time

func (a arrivals) Write(text []byte) (int, error) {
	for range bytes.Count(text, []byte("\n")) {
		a <- time.Now()
	}
	return len(text), nil
}

// BenchmarkLatency times from sending an INSERT to its line on stdout, when idle.
func BenchmarkLatency(b *testing.B) {
	for _, s := range []setup{mysqlGTID, mariaDB} {
		b.Run("shape="+s.name+"/by=sluice", func(b *testing.B) {
			d := newDatabase(b, s.start(b), "CREATE TABLE t (id INT PRIMARY KEY)")
			arrived := make(arrivals, 1)
			d.Stdout = arrived
			d.Start().AwaitReady()
			session := d.server.Session(b, d.name)
			defer session.Close()
			var samples []time.Duration
			for i := range 1000 * b.N {
				time.Sleep(3 * time.Millisecond)
				sent := time.Now()
				session.Exec(b, fmt.Sprintf("INSERT INTO t VALUES (%d)", i))
				samples = append(samples, (<-arrived).Sub(sent))
			}
			testbench.ReportLatency(b, samples)
		})
	}
}

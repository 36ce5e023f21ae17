package binlog_test

import (
	"bufio"
	"bytes"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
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
	checked                      string // a column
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
		{"bulk", testbench.Orders, "note", 1, 200_000, 1000},
		{"single-row", testbench.Orders, "note", 1, 30_000, 1},
		{"one-transaction", testbench.Orders, "note", 1, 100_000, 1 << 30},
		{"3-columns", narrowTable, "b", 1, 400_000, 1000},
		{"200-columns", wideTable(), "c197", 1, 10_000, 1000},
		{"json-and-blob", largeTable, "data", 1, 800, 20},
		{"gbk", gbkTable, "address", 1, 200_000, 1000},
		{"1000-tables", testbench.Orders, "note", 1000, 100_000, 100},
	}
)

// checksum is of the shape's checked column, as text, on the server.
func (s shape) checksum(b *testing.B, backlog testbench.Backlog) (sum uint64) {
	value := "CONVERT(" + s.checked + " USING utf8mb4)"
	if s.checked == "data" {
		value = `REPLACE(TO_BASE64(data), '\n', '')`
	}
	for i := range s.tables {
		part, err := strconv.ParseUint(backlog.Server.Query(b, fmt.Sprintf("SELECT COALESCE(SUM(CRC32(%s)), 0) FROM %s.t%d", value, backlog.Database, i))[0][0], 10, 64)
		require.NoError(b, err)
		sum += part
	}
	return sum
}

// measureSluice is measureIDs with the checksum too, which the peers' forms would not match.
func (s shape) measureSluice(b *testing.B, backlog testbench.Backlog, command func() *exec.Cmd) {
	var sum uint64
	measureIDs(b, backlog.Rows, func(line []byte) (int64, bool) {
		sum += uint64(crc32.ChecksumIEEE([]byte(gjson.GetBytes(line, "after."+s.checked).Str)))
		return idInJSON(line)
	}, func() *exec.Cmd {
		sum = 0
		return command()
	})
	require.Equal(b, s.checksum(b, backlog), sum)
}

const plainFile = "plain-file"

// measureIDs times a command whose output must hold the ids 1 to rows, in order.
func measureIDs(b *testing.B, rows int, idOf func(line []byte) (int64, bool), command func() *exec.Cmd) {
	testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
		cmd := command()
		capture := testbench.Capture
		if strings.HasSuffix(b.Name(), plainFile) {
			capture = testbench.CaptureAppended
		}
		eachLine := capture(b, cmd)
		return cmd, func() {
			var seen int64
			eachLine(func(line []byte) {
				if id, found := idOf(line); found {
					seen++
					if id != seen {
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

// BenchmarkBinlog drains a backlog to stdout. Sluice starts at an offset.
func BenchmarkBinlog(b *testing.B) {
	for _, s := range shapes {
		testbench.Shape(b, s.name, s.rows, func(b *testing.B, rows int) {
			server := mysqlOffsets.start(b, "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G", "--innodb-flush-log-at-trx-commit=0")
			backlog := testbench.WriteBacklog(b, server, s.table, s.tables, rows, s.perTransaction)
			run := func(name string, by testbench.Interface, output string) {
				b.Run("by="+name, func(b *testing.B) {
					s.measureSluice(b, backlog, func() *exec.Cmd {
						return by.Command(b, testbinary.New(b, "input: {mysql_binlog: {dsn: %q, start_from: %q, stop_at_end: true}}\n%s",
							server.DSN(), backlog.Start, output))
					})
				})
			}
			for _, by := range testbench.Interfaces {
				run(string(by), by, testbench.ToStdout)
			}
			if s.name == "bulk" || s.name == "3-columns" {
				run(string(testbench.GoFunction), testbench.GoFunction, "")
				run("plain-stdout", testbench.Binary, "output: {stdout: {}}")
				run(plainFile, testbench.Binary, "output: {file: {path: "+testbench.AppendedFile+"}}")
			}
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

// BenchmarkPastStart drains a backlog from MariaDB, which must be searched for DDL to its end.
func BenchmarkPastStart(b *testing.B) {
	s := shapes[0]
	for _, link := range []string{"loopback", "1-gbit"} {
		testbench.Shape(b, link, s.rows/2, func(b *testing.B, rows int) {
			backlog := testbench.WriteBacklog(b, mariaDB.start(b, "--innodb-buffer-pool-size=1G"), s.table, s.tables, rows, s.perTransaction)
			d := &database{tb: b, server: backlog.Server, name: backlog.Database, dsn: backlog.Server.DSN()}
			if link != "loopback" {
				d.dsn = testserver.ReaderDSN(testserver.StartNarrowProxy(b, d.server.Addr, 1e9/8))
			}
			run := func(by, fields string, isStored bool) {
				b.Run("by="+by, func(b *testing.B) {
					s.measureSluice(b, backlog, func() *exec.Cmd {
						p := d.another(backlog.Start, "stop_at_end: true, "+fields, testbench.ToStdout)
						if isStored {
							p.checkpoint("set", backlog.Start).Succeeds()
						}
						return testbench.Binary.Command(b, p.Pipeline)
					})
				})
			}
			run(string(testbench.Binary), "", false)
			run("stored-position", "", true)
			run("read-twice", "max_backlog_spill: 0", false)
		})
	}
}

package binlog_test

import (
	"bufio"
	"bytes"
	"database/sql"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// selectAsJSON is the usual Go program for the job.
func selectAsJSON(args []string) error {
	db, err := sql.Open("mysql", args[0])
	if err != nil {
		return err
	}
	rows, err := db.Query("SELECT * FROM t0")
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, targets := make([]any, len(names)), make([]any, len(names))
	for i := range values {
		targets[i] = &values[i]
	}
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	defer out.Flush()
	for encoder := json.NewEncoder(out); err == nil && rows.Next(); {
		err = rows.Scan(targets...)
		if err != nil {
			break
		}
		after := make(map[string]any, len(names))
		for i, value := range values {
			if text, isText := value.([]byte); isText && names[i] != "data" {
				value = string(text)
			}
			after[names[i]] = value
		}
		err = encoder.Encode(struct {
			Op    string         `json:"op"`
			Table string         `json:"table"`
			After map[string]any `json:"after"`
		}{"snapshot", "t0", after})
	}
	if err != nil {
		return err
	}
	return rows.Err()
}

// keyedBy is Orders under another key, which rises with the id.
func keyedBy(columns, values string) testbench.Table {
	return testbench.Table{
		Columns: strings.Replace(testbench.Orders.Columns, " PRIMARY KEY", "", 1) + ", " + columns,
		Values:  testbench.Orders.Values + ", " + values,
	}
}

// snapshotThreads is the default of snapshot.connections.
const snapshotThreads = 4

func BenchmarkSnapshot(b *testing.B) {
	megabyte := testbench.Table{Columns: "id INT PRIMARY KEY, page MEDIUMTEXT", Values: "n, REPEAT(SHA2(n, 256), 16384)"}
	orders := shape{"orders", testbench.Orders, "note", 1, 200_000, 1000}
	server := mysqlGTID.start(b)
	backlogs := map[string]testbench.Backlog{}
	for _, s := range []struct {
		shape
		distance time.Duration
		// isPlain adds the slow peer, for the shapes that differ in their columns.
		isPlain bool
	}{
		{shape: orders, isPlain: true},
		{shape: orders, distance: 20 * time.Millisecond},
		{shape: shape{"3-columns", narrowTable, "b", 1, 400_000, 1000}, isPlain: true},
		{shape: shape{"200-columns", wideTable(), "c197", 1, 10_000, 1000}, isPlain: true},
		{shape: shape{"1mb-rows", megabyte, "page", 1, 60, 10}, isPlain: true},
		{shape: shape{"300-tables", testbench.Orders, "note", 300, 30_000, 100}},
		{shape: shape{"uuid-key", keyedBy("uuid CHAR(36) PRIMARY KEY", "CONCAT(LPAD(HEX(n), 8, '0'), '-', LEFT(MD5(n), 27))"), "note", 1, 60_000, 1000}},
		{shape: shape{"composite-key", keyedBy("cart INT, line INT, PRIMARY KEY (cart, line)", "n DIV 5, n % 5"), "note", 1, 60_000, 1000}},
		{shape: shape{"sparse-keys", keyedBy("ref BIGINT PRIMARY KEY", "n*n DIV 7 + n*4096 + (n DIV 90000 << 44)"), "note", 1, 60_000, 1000}},
	} {
		name, addr := s.name, server.Addr
		if s.distance > 0 {
			name, addr = fmt.Sprintf("%s-%v-away", name, s.distance), testserver.StartDistantProxy(b, addr, s.distance)
		}
		testbench.Shape(b, name, s.rows, func(b *testing.B, rows int) {
			data := fmt.Sprint(s.name, rows)
			if backlogs[data].Rows == 0 {
				backlogs[data] = testbench.WriteBacklog(b, server, s.table, s.tables, rows, s.perTransaction)
				server.Exec(b, backlogs[data].Database, "DROP TABLE numbers", "FLUSH BINARY LOGS")
			}
			tables := backlogs[data]
			for _, by := range testbench.Interfaces {
				b.Run("by="+string(by), func(b *testing.B) { s.measureSnapshot(b, by, tables, addr) })
			}
			if s.isPlain {
				b.Run("by=database-sql", func(b *testing.B) {
					measureIDs(b, rows, idInJSON, func() *exec.Cmd { return testbench.Peer("select", server.DSN()+tables.Database) })
				})
			}
			b.Run("by=mysqldump", func(b *testing.B) { measureMysqldump(b, tables, addr) })
			b.Run("by=mydumper", func(b *testing.B) { measureMydumper(b, tables, addr) })
		})
	}
}

// measureSnapshot wants each row once, those of a table in order, and the checksum of one column.
func (s shape) measureSnapshot(b *testing.B, by testbench.Interface, tables testbench.Backlog, addr string) {
	want := s.checksum(b, tables)
	testbench.Measure(b, tables.Rows, func() (*exec.Cmd, func()) {
		cmd := by.Command(b, testbinary.New(b, "input: {mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot, stop_at_end: true}}\n%s",
			testserver.ReaderDSN(addr), tables.Database, testbench.ToStdout))
		eachLine := testbench.Capture(b, cmd)
		return cmd, func() {
			rows, sum, lastIDs := 0, uint64(0), map[string]int64{}
			eachLine(func(line []byte) {
				table, id := gjson.GetBytes(line, "table").Str, gjson.GetBytes(line, "after.id").Int()
				if id <= lastIDs[table] {
					b.Fatalf("row %d of %s comes after row %d", id, table, lastIDs[table])
				}
				rows, lastIDs[table] = rows+1, id
				sum += uint64(crc32.ChecksumIEEE([]byte(gjson.GetBytes(line, "after."+s.checked).Str)))
			})
			require.Equal(b, tables.Rows, rows)
			require.Equal(b, want, sum)
		}
	})
}

func measureMysqldump(b *testing.B, tables testbench.Backlog, addr string) {
	_, port, _ := strings.Cut(addr, ":")
	testbench.Measure(b, tables.Rows, func() (*exec.Cmd, func()) {
		cmd := exec.Command(tables.Server.Flavor.Tool(b, "mysqldump", ""), append(clientFlags(tables.Server),
			"-P"+port, "--single-transaction", "--no-tablespaces", "--set-gtid-purged=OFF", tables.Database)...)
		eachLine := testbench.Capture(b, cmd)
		return cmd, func() {
			rows := 0
			eachLine(func(line []byte) {
				if bytes.HasPrefix(line, []byte("INSERT")) {
					rows += bytes.Count(line, []byte("),(")) + 1
				}
			})
			require.Equal(b, tables.Rows, rows)
		}
	})
}

// measureMydumper has it split tables, and take no lock, so that its threads need not agree on a moment.
func measureMydumper(b *testing.B, tables testbench.Backlog, addr string) {
	host, port, _ := strings.Cut(addr, ":")
	program, dir := testserver.Program(b, "mydumper"), filepath.Join(b.TempDir(), "dump")
	testbench.Measure(b, tables.Rows, func() (*exec.Cmd, func()) {
		require.NoError(b, os.RemoveAll(dir))
		cmd := exec.Command(program, "-h", host, "-P", port, "-u", testserver.ReaderUser, "-p", testserver.ReaderPassword, "-B", tables.Database, "-o", dir,
			"--no-locks", "--no-schemas", "--threads", fmt.Sprint(snapshotThreads), "--rows", fmt.Sprint(max(tables.Rows/(2*snapshotThreads), 1)))
		return cmd, func() {
			files, err := filepath.Glob(filepath.Join(dir, "*.sql"))
			require.NoError(b, err)
			rows := 0
			for _, file := range files {
				text, err := os.ReadFile(file)
				require.NoError(b, err)
				rows += bytes.Count(text, []byte("\n("))
			}
			require.Equal(b, tables.Rows, rows)
		}
	})
}

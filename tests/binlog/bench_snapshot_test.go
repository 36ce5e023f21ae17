package binlog_test

import (
	"bufio"
	"bytes"
	"database/sql"
	"encoding/json"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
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

func BenchmarkSnapshot(b *testing.B) {
	megabyte := testbench.Table{Columns: "id INT PRIMARY KEY, page MEDIUMTEXT", Values: "n, REPEAT(SHA2(n, 256), 16384)"}
	for _, s := range []shape{
		{"orders", testbench.Orders, "note", 1, 200_000, 1000},
		{"3-columns", narrowTable, "b", 1, 400_000, 1000},
		{"200-columns", wideTable(), "c197", 1, 10_000, 1000},
		{"1mb-rows", megabyte, "page", 1, 60, 10},
	} {
		testbench.Shape(b, s.name, s.rows, func(b *testing.B, rows int) {
			server := mysqlGTID.start(b, "--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=1G")
			table := testbench.WriteBacklog(b, server, s.table, 1, rows, s.perTransaction)
			server.Exec(b, "", "FLUSH BINARY LOGS")
			for _, by := range testbench.Interfaces {
				b.Run("by="+string(by), func(b *testing.B) {
					s.measureSluice(b, table, func() *exec.Cmd {
						return by.Command(b, testbinary.New(b, "input: {mysql_binlog: {dsn: %q, tables: [%s.t0], start_from: snapshot, stop_at_end: true}}\n%s",
							server.DSN(), table.Database, testbench.ToStdout))
					})
				})
			}
			b.Run("by=database-sql", func(b *testing.B) {
				measureIDs(b, table.Rows, idInJSON, func() *exec.Cmd { return testbench.Peer("select", server.DSN()+table.Database) })
			})
			b.Run("by=mysqldump", func(b *testing.B) {
				testbench.Measure(b, table.Rows, func() (*exec.Cmd, func()) {
					cmd := exec.Command(server.Flavor.Tool(b, "mysqldump", ""), append(clientFlags(server),
						"--single-transaction", "--no-tablespaces", "--set-gtid-purged=OFF", table.Database, "t0")...)
					eachLine := testbench.Capture(b, cmd)
					return cmd, func() {
						rows := 0
						eachLine(func(line []byte) {
							if bytes.HasPrefix(line, []byte("INSERT")) {
								rows += bytes.Count(line, []byte("),(")) + 1
							}
						})
						require.Equal(b, table.Rows, rows)
					}
				})
			})
		})
	}
}

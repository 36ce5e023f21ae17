package binlog_test

import (
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// largeRow is a way for a large row of the table big to reach the binlog.
type largeRow struct {
	name      string
	setup     setup
	settings  string
	fromFiles bool
}

var largeRows = []largeRow{
	{"plain", mysqlOffsets, "binlog_rows_query_log_events = OFF", false},
	{"with-its-statement", mysqlOffsets, "binlog_rows_query_log_events = ON", false},
	{"compressed", mysqlOffsets, "binlog_transaction_compression = ON, binlog_rows_query_log_events = ON", false},
	{"as-a-statement", mysqlOffsets, "binlog_format = 'STATEMENT'", false},
	{"annotated-in-a-file", mariaDB, "binlog_annotate_row_events = ON", true},
}

// write logs the row between rows 1 and 2 of the table t.
func (s largeRow) write(tb testing.TB, size int) *database {
	d := newDatabase(tb, s.setup.start(tb), "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE big (id INT PRIMARY KEY, data LONGBLOB)")
	noise := make([]byte, size/2) // so that it stays large when compressed
	_, _ = rand.Read(noise)
	d.exec("INSERT INTO t VALUES (1)", "SET "+s.settings, fmt.Sprintf("INSERT INTO big VALUES (1, '%x')", noise))
	d.exec("INSERT INTO t VALUES (2)", "FLUSH BINARY LOGS")
	return d
}

func (s largeRow) source(d *database) string {
	if s.fromFiles {
		return fmt.Sprintf("files: [%q]", filepath.Join(d.server.DataDir, "binlog.000001"))
	}
	return fmt.Sprintf("dsn: %q, start_from: earliest", d.dsn)
}

func TestALargeRowIsPassedOverUnlessFollowed(t *testing.T) {
	t.Parallel()
	const size = 5 << 20
	for _, s := range largeRows {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			d := s.write(t, size)
			d.Configure("input: {mysql_binlog: {%s, tables: [%s.t]}}", s.source(d), d.name)
			require.Subset(t, d.changes(), []string{`insert {"id":1}`, `insert {"id":2}`})

			d.Configure("input: {mysql_binlog: {%s, tables: [%s.big], checkpoint: {path: other}}}", s.source(d), d.name)
			if s.name == "as-a-statement" {
				d.Start().FailsWith("logged as a statement", "INSERT INTO big")
			} else {
				changes := d.changes()
				require.InDelta(t, size*4/3, len(changes[len(changes)-1]), 40, "the row in base64")
			}

			path := filepath.Join(d.Dir, "binlog.000001")
			file, err := os.ReadFile(filepath.Join(d.server.DataDir, filepath.Base(path)))
			require.NoError(t, err)
			file[len(file)-size/10]++
			require.NoError(t, os.WriteFile(path, file, 0o600))
			d.Configure("input: {mysql_binlog: {files: [%q], tables: [%s.t]}}", path, d.name)
			d.Start().FailsWith("checksum does not match")
		})
	}
}

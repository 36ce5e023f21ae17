package binlog_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
)

// BenchmarkUnfollowedRow is for the peak memory of 30 streams, when a table that
// none of them follows gets a row of 40 MB.
func BenchmarkUnfollowedRow(b *testing.B) {
	const streams, goal = 30, 300
	for _, s := range largeRows {
		b.Run("shape="+s.name+"/by=sluice", func(b *testing.B) {
			d := s.write(b, testbench.Scale(40<<20))
			for i := range streams {
				config := fmt.Sprintf("input: {mysql_binlog: {%s, tables: [%s.t], checkpoint: {path: state%d}}}\noutput: {file: {path: out%[3]d}}", s.source(d), d.name, i)
				require.NoError(b, os.WriteFile(filepath.Join(d.Dir, fmt.Sprintf("stream%d.yaml", i)), []byte(config), 0o600))
			}
			d.Configure("")
			process := d.Command("streams", "-o", testbinary.ConfigFile, "stream*.yaml")
			peak := process.WatchRSS()
			for i := range streams {
				process.Await("the row after it", func() bool {
					out, _ := os.ReadFile(filepath.Join(d.Dir, fmt.Sprint("out", i)))
					return strings.Contains(string(out), `"after":{"id":2}`)
				})
			}
			process.Kill()
			reportPeak(b, peak(), goal)
		})
	}
}

// BenchmarkHugeRows is for the peak memory of a snapshot.
func BenchmarkHugeRows(b *testing.B) {
	b.Run("shape=20mb-rows/by=sluice", func(b *testing.B) {
		const rows = 12
		d := newDatabase(b, mariaDB.start(b), "CREATE TABLE t (id INT PRIMARY KEY, page LONGTEXT)", "SET sql_log_bin = 0",
			fill("t", fmt.Sprintf("n, REPEAT(SHA2(n, 256), %d)", testbench.Scale(20<<20/64)), rows))
		process := d.configure("start_from: snapshot", "output: {file: {path: out}}").catchUp()
		peak := process.WatchRSS()
		process.Succeeds()
		out, err := os.ReadFile(filepath.Join(d.Dir, "out"))
		require.NoError(b, err)
		require.Equal(b, rows, bytes.Count(out, []byte("\n")))
		reportPeak(b, peak(), memoryGoal)
	})
}

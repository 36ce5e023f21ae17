package binlog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// MariaDB's files hold events that it does not send to a replica.
func TestFromFilesBackToTheServerInsideATransaction(t *testing.T) {
	t.Parallel()
	const haltAtThree = `pipeline: {processors: [{mapping: 'root = if this.key.id == 3 { throw("halt") }'}]}`
	d := newDatabase(t, mariaDB.start(t), "CREATE TABLE t (id INT PRIMARY KEY)")
	d.configure("checkpoint: {path: state}").mark()
	file, _, _ := strings.Cut(d.server.Position(t), ":")
	d.exec("BEGIN", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2), (3)", "INSERT INTO t VALUES (4)", "COMMIT", "FLUSH BINARY LOGS")
	data, err := os.ReadFile(filepath.Join(d.server.DataDir, file))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(d.Dir, file), data, 0o600))

	d.Configure("input: {mysql_binlog: {files: [%s], checkpoint: {path: state}}}\n%s", file, haltAtThree)
	require.Len(t, d.Start().FailsWith("halt").Lines(), 2)
	require.Equal(t, []string{`insert {"id":3}`, `insert {"id":4}`}, d.configure("checkpoint: {path: state}").changes())
}

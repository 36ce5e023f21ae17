package binlog_test

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

var record = flag.Bool("record", false, "record the binlog files that the repository ships")

// logToFile runs write between two rotations, and returns that file's path.
func logToFile(t *testing.T, server *testserver.MySQL, write func()) string {
	server.Exec(t, "", "FLUSH BINARY LOGS")
	file, _, _ := strings.Cut(server.Position(t), ":")
	write()
	server.Exec(t, "", "FLUSH BINARY LOGS")
	return filepath.Join(server.DataDir, file)
}

func recordFile(t *testing.T, server *testserver.MySQL, target string, write func()) {
	data, err := os.ReadFile(logToFile(t, server, write))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(testbinary.Root(), target), data, 0o644))
}

func TestRecord(t *testing.T) {
	if !*record {
		t.Skip("rewrites the shipped binlog files; pass -record")
	}
	for _, s := range []setup{mysqlGTID, mariaDB} {
		server := s.start(t)
		if s.flavor != testserver.MariaDB {
			recordFile(t, server, "config/quickstart-binlog.000001", func() {
				server.Exec(t, "", "CREATE DATABASE shop CHARACTER SET utf8mb4", "USE shop",
					"CREATE TABLE orders (id INT PRIMARY KEY, city VARCHAR(40), status ENUM('new','paid'), total DECIMAL(10,2), items JSON)",
					`INSERT INTO orders VALUES (7, 'Oslo', 'new', 10.50, '["tea"]'), (8, '杭州', 'new', 99.00, '["pot", "cups"]')`,
					"UPDATE orders SET status = 'paid', total = 12.00 WHERE id = 7",
					"ALTER TABLE orders ADD shipped DATE", "DELETE FROM orders WHERE id = 8")
			})
		}
		// Without checksums, the fuzzer's changes reach the parsers.
		server.Exec(t, "", "SET GLOBAL binlog_checksum = NONE", "SET GLOBAL binlog_row_metadata = FULL")
		recordFile(t, server, "input_canal/mysqlbinlog/testdata/"+s.name+".000001", func() {
			for _, c := range loadCases(t, s.flavor) {
				if !strings.Contains(strings.Join(c.SQL, ""), "REPEAT(") {
					server.Exec(t, server.NewDatabase(t), c.SQL...)
				}
			}
		})
	}
}

func TestQuickstart(t *testing.T) {
	t.Parallel()
	p := testbinary.New(t, "")
	p.Dir = testbinary.Root()
	require.Equal(t, []string{
		"ddl ", "ddl orders",
		`insert {"id":7,"city":"Oslo","status":"new","total":"10.50","items":["tea"]}`,
		`insert {"id":8,"city":"杭州","status":"new","total":"99.00","items":["pot","cups"]}`,
		`update {"id":7,"city":"Oslo","status":"paid","total":"12.00","items":["tea"]}`, "ddl orders",
		`delete {"id":8,"city":"杭州","status":"new","total":"99.00","items":["pot","cups"],"shipped":null}`,
	}, brief(t, p.Command("run", "config/quickstart.yaml").Succeeds().Lines()))
}

func TestMySQLExample(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, testserver.SharedMySQL(t, testserver.MySQL84), "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)")
	d.Env = []string{"MYSQL_DSN=" + d.dsn, "MYSQL_TABLES=" + d.name + ".*"}
	d.Configure("%s", testbinary.Example(t, "mysql.yaml"))
	process := d.Command("run", "--set", "http.enabled=false", testbinary.ConfigFile)
	process.AwaitLines(1)
	d.exec("DELETE FROM t")
	require.Equal(t, []string{`snapshot {"id":1}`, `delete {"id":1}`}, brief(t, process.AwaitLines(2)))
}

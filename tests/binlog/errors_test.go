package binlog_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// stops runs the pipeline, which must fail with texts and leave its checkpoint alone.
func (d *database) stops(texts ...string) {
	d.tb.Helper()
	before := d.stored()
	process := d.Start().FailsWith(append(texts, "fix:")...)
	require.NotContains(d.tb, process.Log(), testserver.ReaderPassword)
	require.Equal(d.tb, before, d.stored())
}

// purge removes every binlog file but a new one.
func purge(tb testing.TB, server *testserver.MySQL) {
	server.Exec(tb, "", "FLUSH BINARY LOGS")
	file, _, _ := strings.Cut(server.Position(tb), ":")
	// A server keeps a file while a reader, or its crash recovery, needs it.
	require.Eventually(tb, func() bool {
		server.Exec(tb, "", "FLUSH ENGINE LOGS", "PURGE BINARY LOGS TO '"+file+"'")
		return len(server.Query(tb, "SHOW BINARY LOGS")) == 1
	}, testbinary.Patience, 100*time.Millisecond)
}

func TestStops(t *testing.T) {
	onSetups(t, allSetups, func(t *testing.T, s setup) {
		server := s.start(t)
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)").mark()
		insert := func(id string) []string {
			d.exec("INSERT INTO t VALUES (" + id + ")")
			return []string{`insert {"id":` + id + `}`}
		}
		quietly := func(sql string) { server.Exec(t, "", "SET sql_log_bin=0", sql) }
		pending := insert("1")

		d.dsn = strings.Replace(server.DSN(), "@", "-wrong@", 1)
		d.configure("").stops("refused the login", "correct the user and password")
		d.dsn = server.DSN()
		d.configure("")
		for _, grant := range []string{"SELECT", "REPLICATION SLAVE", "REPLICATION CLIENT"} {
			quietly("REVOKE " + grant + " ON *.* FROM cdc")
			d.stops("GRANT " + grant + " ON *.* TO 'cdc'@'%';")
			quietly("GRANT " + grant + " ON *.* TO cdc")
		}
		quietly("SET GLOBAL binlog_format = 'STATEMENT'")
		d.stops("binlog_format is STATEMENT", "binlog_format = 'ROW'")
		quietly("SET GLOBAL binlog_format = 'ROW'")

		good := d.stored()
		for _, damaged := range []string{"", good[:len(good)/2], strings.Replace(good, `"offset":`, `"offset":1`, 1)} {
			require.NoError(t, os.WriteFile(d.positionFile(), []byte(damaged), 0o600))
			d.stops("is damaged", "connect checkpoint set")
		}
		require.NoError(t, os.WriteFile(d.positionFile(), []byte(good), 0o600))
		require.Equal(t, pending, d.changes())

		if s.name != mysqlOffsets.name {
			purge(t, server)
			require.Equal(t, insert("2"), d.changes(), "GTIDs show that the purged file had nothing more")
		}
		insert("3")
		insert("4")
		purge(t, server)
		d.stops("was purged", "up to 1 files", "connect snapshot CONFIG", "cannot remove rows that were deleted")
		if s.name != mysqlOffsets.name {
			d.stops("2 transactions")
		}
		d.checkpoint("set", "snapshot").Succeeds()
		require.Contains(t, d.changes(), `snapshot {"id":4}`)

		reset := "RESET BINARY LOGS AND GTIDS"
		if s.flavor == testserver.MariaDB {
			reset = "RESET MASTER"
		}
		d.exec(reset)
		d.stops("It was reset, restored or cut short")
	})
}

func TestBinlogOff(t *testing.T) {
	t.Parallel()
	newDatabase(t, mariaDB.start(t, "--skip-log-bin")).stops("the binlog is off", "log_bin=binlog")
}

func TestReplicaThatDoesNotLog(t *testing.T) {
	onSetups(t, []setup{mysqlOffsets, mariaDB}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t, "--log-slave-updates=OFF")).mark()
		follow(t, d.server, "127.0.0.1:1", false)
		d.stops("a replica that does not log its updates")
	})
}

func TestStatementFormatInOneSession(t *testing.T) {
	onFlavors(t, testserver.MainFlavors, func(t *testing.T, server *testserver.MySQL) {
		d := newDatabase(t, server, "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE other (id INT)")
		d.configure("tables: [" + d.name + ".t]").mark()
		d.exec("SET binlog_format = 'STATEMENT'", "INSERT INTO other SELECT id FROM t", "INSERT INTO t VALUES (1)",
			"SET binlog_format = 'ROW'", "INSERT INTO t VALUES (2)")
		log := d.Start().FailsWith("logged as a statement", "INSERT INTO t VALUES (1)").Log()
		d.checkpoint("set", suggestedPosition(t, log)).Succeeds()
		require.Equal(t, []string{`insert {"id":2}`}, d.changes())
	})
}

// suggestedPosition is that of the last `checkpoint set` in a stop's fix.
func suggestedPosition(t *testing.T, log string) string {
	const command = "checkpoint set CONFIG "
	require.Contains(t, log, command)
	position, _, _ := strings.Cut(log[strings.LastIndex(log, command)+len(command):], "`")
	return position
}

func TestFiles(t *testing.T) {
	onSetups(t, []setup{mysqlGTID, mariaDB}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "FLUSH BINARY LOGS",
			"INSERT INTO t VALUES (2)", "FLUSH BINARY LOGS", "INSERT INTO t VALUES (3)", "FLUSH BINARY LOGS")
		files, err := filepath.Glob(filepath.Join(d.server.DataDir, "binlog.0*"))
		require.NoError(t, err)
		files = files[len(files)-4:]
		read := func(fields string, files ...string) *testbinary.Process {
			d.Configure("input: {mysql_binlog: {files: [%s], %s}}", strings.Join(files, ","), fields)
			return d.Start()
		}
		all := []string{"ddl ", "ddl t", `insert {"id":1}`, `insert {"id":2}`, `insert {"id":3}`}
		require.Equal(t, all, brief(t, read("", `"`+filepath.Join(d.server.DataDir, "binlog.*")+`"`).Succeeds().Lines()))
		require.NoDirExists(t, filepath.Join(d.Dir, "sluice-state"))
		read("", files[0], files[2]).FailsWith("does not follow")
		read("", files[1]).FailsWith("the files do not describe it")
		read("", testbinary.ConfigFile).FailsWith("is not a binlog file")

		const stored = "checkpoint: {path: sluice-state/mysql_binlog}"
		require.Equal(t, all[:4], brief(t, read(stored, files[:2]...).Succeeds().Lines()))
		whole, err := os.ReadFile(files[1])
		require.NoError(t, err)
		before, cut := d.stored(), filepath.Join(d.Dir, filepath.Base(files[1]))
		require.NoError(t, os.WriteFile(cut, whole[:len(whole)-9], 0o600))
		read(stored, cut).FailsWith("the binlog file is truncated", "copy the file again")
		require.Equal(t, before, d.stored())
		require.Equal(t, all[4:], d.configure("").changes(), "the server goes on where its files ended")
	})
}

func TestBadSettings(t *testing.T) {
	t.Parallel()
	for fields, message := range map[string]string{
		`dsn: "mysql://cdc:hunter2@db:3306/shop"`:             "and then @tcp(host:3306)/",
		`dsn: "cdc:hunter2@tcp(db:3306"`:                      "and then @tcp(host:3306)/",
		`dsn: "cdc:hunter2@tcp(db)/", files: [a]`:             "set either dsn",
		`dsn: "cdc:hunter2@tcp(db)/", start_from: 01/02/2026`: "file:offset",
		`files: [a], start_from: snapshot`:                    "files are read from earliest",
	} {
		log := testbinary.New(t, "input: {mysql_binlog: {%s}}", fields).Start().FailsWith(message).Log()
		require.NotContains(t, log, "hunter2")
	}
}

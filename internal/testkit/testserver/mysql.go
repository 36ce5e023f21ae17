package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// Flavor names a MySQL-compatible server and its version.
type Flavor string

// The supported servers.
const (
	MySQL57 Flavor = "mysql-5.7"
	MySQL80 Flavor = "mysql-8.0"
	MySQL84 Flavor = "mysql-8.4"
	MySQL9  Flavor = "mysql-9"
	MariaDB Flavor = "mariadb"
)

// MainFlavors get every test; AllFlavors get those about values and DDL.
var (
	MainFlavors = []Flavor{MySQL84, MariaDB}
	AllFlavors  = []Flavor{MySQL57, MySQL80, MySQL84, MySQL9, MariaDB}
)

// The account that Sluice reads with. It has only the three documented grants.
const (
	ReaderUser     = "cdc"
	ReaderPassword = "s3cret-of-cdc"
)

// MySQL is a running MySQL or MariaDB with a row-format binlog.
type MySQL struct {
	Process
	Flavor  Flavor
	Addr    string
	DataDir string
	// Admin is a pool of root connections.
	Admin *sql.DB

	dir string
}

var serverIDs, databaseIDs atomic.Int32

// StartMySQL starts a server of the test's own; flags are added to mysqld's.
func StartMySQL(tb testing.TB, flavor Flavor, flags ...string) *MySQL {
	tb.Helper()
	server := startMySQL(tb, flavor, flags)
	tb.Cleanup(server.remove)
	return server
}

var shared struct {
	sync.Mutex
	servers  map[Flavor]*MySQL
	postgres map[PostgresVersion]*Postgres
}

// SharedMySQL returns a server that the package's tests share, each in a
// database of its own. The package's TestMain must call StopShared.
func SharedMySQL(tb testing.TB, flavor Flavor) *MySQL {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[Flavor]*MySQL{}
	}
	if shared.servers[flavor] == nil {
		shared.servers[flavor] = startMySQL(tb, flavor, nil)
	}
	return shared.servers[flavor]
}

// StopShared removes the servers that SharedMySQL and SharedPostgres started.
func StopShared() {
	for _, server := range shared.servers {
		server.remove()
	}
	for _, server := range shared.postgres {
		server.remove()
	}
}

// Tool finds a program that comes with the flavor's server or client.
func (f Flavor) Tool(tb testing.TB, mysqlName, mariadbName string) string {
	tb.Helper()
	if f == MariaDB {
		return Program(tb, mariadbName, "/usr/sbin/"+mariadbName)
	}
	return Program(tb, filepath.Join(InstallDir(), string(f), "bin", mysqlName))
}

func startMySQL(tb testing.TB, flavor Flavor, flags []string) *MySQL {
	tb.Helper()
	program := flavor.Tool(tb, "mysqld", "mariadbd")
	// Not tb.TempDir: a socket's path must be short.
	dir, err := os.MkdirTemp("", "sluice-db")
	require.NoError(tb, err)
	port := strconv.Itoa(FreePort(tb))
	server := &MySQL{Flavor: flavor, Addr: "127.0.0.1:" + port, DataDir: filepath.Join(dir, "data"), dir: dir}
	require.NoError(tb, os.CopyFS(server.DataDir, os.DirFS(emptyDataDir(tb, flavor))))

	server.Admin, err = sql.Open("mysql", server.AdminDSN(""))
	require.NoError(tb, err)
	args := append(storageFlags(tb, flavor, server.DataDir),
		"--port="+port, "--bind-address=127.0.0.1", "--socket="+filepath.Join(dir, "sock"), "--tmpdir="+dir,
		"--server-id="+strconv.Itoa(int(serverIDs.Add(1))), "--log-bin=binlog", "--binlog-format=ROW",
		"--relay-log=relay", "--character-set-server=utf8mb4", "--max-allowed-packet=256M",
		"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=2", "--loose-mysqlx=OFF")
	if _, isBenchmark := tb.(*testing.B); isBenchmark {
		args = append(args, loadingFlags(flavor)...)
	}
	server.Process = Process{
		Path: program, Args: append(args, flags...),
		LogPath: filepath.Join(dir, "log"), Probe: server.Admin.Ping,
	}
	server.Start(tb)
	// Unlogged, so that a replica can follow this server from its start.
	server.Exec(tb, "", "SET SESSION sql_log_bin=0",
		fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'", ReaderUser, ReaderPassword),
		"GRANT SELECT, REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO "+ReaderUser)
	return server
}

func storageFlags(tb testing.TB, flavor Flavor, dataDir string) []string {
	tb.Helper()
	account, err := user.Current()
	require.NoError(tb, err)
	flags := []string{"--no-defaults", "--user=" + account.Username, "--datadir=" + dataDir}
	if flavor == MySQL57 {
		home := filepath.Join(InstallDir(), string(flavor))
		flags = append(flags, "--lc-messages-dir="+filepath.Join(home, "share", "mysql"), "--plugin-dir="+filepath.Join(home, "lib", "plugin"))
	}
	if flavor == MariaDB || flavor == MySQL57 {
		return append(flags, "--innodb-log-file-size=32M")
	}
	return append(flags, "--innodb-redo-log-capacity=32M", "--innodb-doublewrite=OFF")
}

// loadingFlags keep a benchmark's server from waiting for the disk while its data
// is made, and from writing pages out while a contender is timed.
func loadingFlags(flavor Flavor) []string {
	if flavor == MariaDB {
		return []string{"--innodb-buffer-pool-size=1G", "--debug-no-sync", "--innodb-flush-log-at-trx-commit=0", "--innodb-log-file-size=256M"}
	}
	return []string{
		"--innodb-buffer-pool-size=2G", "--innodb-flush-method=nosync", "--innodb-flush-log-at-trx-commit=0",
		"--loose-innodb-redo-log-capacity=1G", "--loose-innodb-log-writer-threads=OFF", "--loose-innodb-idle-flush-pct=0",
	}
}

// emptyDataDir initialises a data directory once per machine, because copying
// one is ten times faster.
func emptyDataDir(tb testing.TB, flavor Flavor) string {
	tb.Helper()
	require.NoError(tb, os.MkdirAll(InstallDir(), 0o750))
	dir := filepath.Join(InstallDir(), string(flavor)+"-empty")
	lock := flock.New(dir + ".lock")
	require.NoError(tb, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}

	unfinished := dir + ".new"
	require.NoError(tb, os.RemoveAll(unfinished))
	args := storageFlags(tb, flavor, unfinished)
	if flavor == MariaDB {
		args = append(args, "--auth-root-authentication-method=normal", "--skip-test-db")
	} else {
		args = append(args, "--initialize-insecure")
	}
	out, err := exec.Command(flavor.Tool(tb, "mysqld", "mariadb-install-db"), args...).CombinedOutput()
	require.NoError(tb, err, "%s", out)
	if flavor == MySQL57 { // later versions make their own certificates
		WriteCertificate(tb, unfinished)
	}
	// Without this file each copy makes up a server UUID of its own.
	require.NoError(tb, os.RemoveAll(filepath.Join(unfinished, "auto.cnf")))
	require.NoError(tb, os.Rename(unfinished, dir))
	return dir
}

func (m *MySQL) remove() {
	_ = m.Admin.Close()
	m.Kill()
	_ = os.RemoveAll(m.dir)
}

// DSN is the address for Sluice's reading account.
func (m *MySQL) DSN() string { return ReaderDSN(m.Addr) }

// ReaderDSN is DSN for another address, such as a proxy's.
func ReaderDSN(addr string) string {
	return fmt.Sprintf("%s:%s@tcp(%s)/", ReaderUser, ReaderPassword, addr)
}

// AdminDSN is the address for root, in database if that is not empty.
func (m *MySQL) AdminDSN(database string) string {
	return fmt.Sprintf("root@tcp(%s)/%s?charset=utf8mb4", m.Addr, database)
}

// NewDatabase creates an empty utf8mb4 database and returns its name.
func (m *MySQL) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("db%d", databaseIDs.Add(1))
	m.Exec(tb, "", "CREATE DATABASE "+name+" CHARACTER SET utf8mb4")
	return name
}

// Session is one connection of the administrator's, so session variables hold.
type Session struct {
	*sql.Conn
	pool *sql.DB
}

// Session opens a new connection in database, which may be empty.
func (m *MySQL) Session(tb testing.TB, database string) *Session {
	tb.Helper()
	pool, err := sql.Open("mysql", m.AdminDSN(database))
	require.NoError(tb, err)
	conn, err := pool.Conn(context.Background())
	require.NoError(tb, err)
	return &Session{Conn: conn, pool: pool}
}

// Exec runs statements that must all succeed.
func (s *Session) Exec(tb testing.TB, statements ...string) {
	tb.Helper()
	for _, statement := range statements {
		_, err := s.ExecContext(context.Background(), statement)
		require.NoError(tb, err, "%.300s", statement)
	}
}

// Close disconnects.
func (s *Session) Close() {
	_ = s.Conn.Close()
	_ = s.pool.Close()
}

// Exec runs statements in a session of their own.
func (m *MySQL) Exec(tb testing.TB, database string, statements ...string) {
	tb.Helper()
	session := m.Session(tb, database)
	defer session.Close()
	session.Exec(tb, statements...)
}

// Query returns every row as text, with NULL as "NULL".
func (m *MySQL) Query(tb testing.TB, query string) [][]string {
	tb.Helper()
	return queryText(tb, m.Admin.QueryContext, query)
}

// Query is MySQL.Query in this session.
func (s *Session) Query(tb testing.TB, query string) [][]string {
	tb.Helper()
	return queryText(tb, s.QueryContext, query)
}

func queryText(tb testing.TB, run Querier, query string) [][]string {
	tb.Helper()
	table, err := QueryText(run, query)
	require.NoError(tb, err, query)
	return table
}

// Position is the end of the binlog, as file:offset.
func (m *MySQL) Position(tb testing.TB) string {
	tb.Helper()
	files := m.Query(tb, "SHOW BINARY LOGS")
	last := files[len(files)-1]
	return last[0] + ":" + last[1]
}

func init() {
	// The driver logs every connection that a killed server drops.
	_ = mysql.SetLogger(&mysql.NopLogger{})
}

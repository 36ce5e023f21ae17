package testserver

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gofrs/flock"
	"github.com/jackc/pgx/v5/pgconn"
	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"
	"github.com/stretchr/testify/require"
)

// PostgresVersion names an installation of PostgreSQL.
type PostgresVersion string

// The installations: the newest that Debian's packages have put there, and conda-forge's.
const (
	PostgresDebian PostgresVersion = "postgresql"
	Postgres18     PostgresVersion = "postgresql-18"
)

// PostgresVersions get the tests about values and DDL.
var PostgresVersions = []PostgresVersion{PostgresDebian, Postgres18}

// The superuser of every Postgres.
const (
	PostgresUser     = "postgres"
	PostgresPassword = "s3cret-of-postgres"
)

// Postgres is a running PostgreSQL, in UTF8 and UTC, that does not wait for the disk.
// Its methods take an empty database to mean "postgres".
type Postgres struct {
	Process
	Version PostgresVersion
	Addr    string
	DataDir string

	dir string
}

// StartPostgres starts Debian's server for the test alone. Settings look like "fsync=on".
func StartPostgres(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	return StartPostgresOf(tb, PostgresDebian, settings...)
}

// StartPostgresOf is StartPostgres for any version.
func StartPostgresOf(tb testing.TB, version PostgresVersion, settings ...string) *Postgres {
	tb.Helper()
	server := startPostgres(tb, version, settings)
	tb.Cleanup(server.remove)
	return server
}

// SharedPostgres returns a server that the package's tests share, each in a
// database of its own. The package's TestMain must call StopShared.
func SharedPostgres(tb testing.TB) *Postgres {
	tb.Helper()
	return SharedPostgresOf(tb, PostgresDebian)
}

// SharedPostgresOf is SharedPostgres for any version.
func SharedPostgresOf(tb testing.TB, version PostgresVersion) *Postgres {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.postgres == nil {
		shared.postgres = map[PostgresVersion]*Postgres{}
	}
	if shared.postgres[version] == nil {
		shared.postgres[version] = startPostgres(tb, version, nil)
	}
	return shared.postgres[version]
}

// Tool finds a program that comes with the version, such as psql.
func (v PostgresVersion) Tool(tb testing.TB, name string) string {
	tb.Helper()
	if v != PostgresDebian {
		return Program(tb, filepath.Join(InstallDir(), string(v), "bin", name))
	}
	pattern := "/usr/lib/postgresql/*/bin/" + name
	installed, err := filepath.Glob(pattern)
	require.NoError(tb, err)
	slices.Reverse(installed)
	return Program(tb, append(installed, pattern)...)
}

// leaveRoot hands dir to another account if this is root's, which PostgreSQL refuses
// to run as, and returns what makes a command run as that account.
func (v PostgresVersion) leaveRoot(tb testing.TB, dir string) func(*exec.Cmd) {
	tb.Helper()
	if os.Geteuid() != 0 {
		return func(*exec.Cmd) {}
	}
	if v != PostgresDebian { // installed in root's home, which no other account may enter
		return seemNobody
	}
	require.NoError(tb, filepath.WalkDir(dir, func(path string, _ os.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Lchown(path, nobody, nobody)
	}))
	return beNobody
}

func startPostgres(tb testing.TB, version PostgresVersion, settings []string) *Postgres {
	tb.Helper()
	program, empty := version.Tool(tb, "postgres"), emptyCluster(tb, version)
	// Not tb.TempDir, whose parent no other account may enter.
	dir, err := os.MkdirTemp("", "sluice-pg")
	require.NoError(tb, err)
	port := strconv.Itoa(FreePort(tb))
	server := &Postgres{Version: version, Addr: "127.0.0.1:" + port, DataDir: filepath.Join(dir, "data"), dir: dir}
	require.NoError(tb, os.Mkdir(server.DataDir, 0o700))
	require.NoError(tb, os.CopyFS(server.DataDir, os.DirFS(empty)))

	args := []string{"-D", server.DataDir}
	for _, setting := range append([]string{
		"port=" + port, "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off",
		"max_connections=200", "timezone=UTC",
		"dynamic_shared_memory_type=mmap", // in the data directory, so a crash leaves nothing in /dev/shm
	}, settings...) {
		args = append(args, "-c", setting)
	}
	server.Process = Process{
		Path: program, Args: args, LogPath: filepath.Join(dir, "log"), Probe: server.ping,
		// SIGTERM would wait for every client to leave.
		stopSignal: syscall.SIGINT, forks: true, prepare: version.leaveRoot(tb, dir),
	}
	server.Start(tb)
	return server
}

// emptyCluster initialises a data directory once per machine and release.
func emptyCluster(tb testing.TB, version PostgresVersion) string {
	tb.Helper()
	initdb := version.Tool(tb, "initdb")
	banner, err := exec.Command(initdb, "--version").Output() // initdb (PostgreSQL) 15.4 ...
	require.NoError(tb, err)
	require.NoError(tb, os.MkdirAll(InstallDir(), 0o750))
	dir := filepath.Join(InstallDir(), fmt.Sprintf("%s-%s-empty", version, strings.Fields(string(banner))[2]))
	lock := flock.New(dir + ".lock")
	require.NoError(tb, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return dir
	}

	scratch, err := os.MkdirTemp("", "sluice-pg")
	require.NoError(tb, err)
	defer os.RemoveAll(scratch)
	require.NoError(tb, os.WriteFile(filepath.Join(scratch, "password"), []byte(PostgresPassword), 0o600))
	cmd := exec.Command(initdb, "--pgdata=data", "--encoding=UTF8", "--no-locale", "--no-sync",
		"--auth=scram-sha-256", "--username="+PostgresUser, "--pwfile=password")
	cmd.Dir = scratch
	DieWithTests(cmd)
	version.leaveRoot(tb, scratch)(cmd)
	out, err := cmd.CombinedOutput()
	require.NoError(tb, err, "%s", out)

	unfinished := dir + ".new"
	require.NoError(tb, os.RemoveAll(unfinished))
	require.NoError(tb, os.CopyFS(unfinished, os.DirFS(filepath.Join(scratch, "data"))))
	require.NoError(tb, os.Rename(unfinished, dir))
	return dir
}

func (p *Postgres) ping() error {
	pool, err := sql.Open("pgx", p.DSN(""))
	if err != nil {
		return err
	}
	defer pool.Close()
	return pool.Ping()
}

func (p *Postgres) remove() {
	// Unlike Kill, this frees the server's System V memory.
	p.Signal(syscall.SIGCONT)
	p.end(syscall.SIGQUIT)
	_ = os.RemoveAll(p.dir)
}

// DSN is the superuser's URL for database.
func (p *Postgres) DSN(database string) string { return PostgresDSN(p.Addr, database) }

// PostgresDSN is DSN for another address, such as a proxy's.
func PostgresDSN(addr, database string) string {
	if database == "" {
		database = "postgres"
	}
	dsn := url.URL{Scheme: "postgres", User: url.UserPassword(PostgresUser, PostgresPassword), Host: addr, Path: "/" + database}
	return dsn.String()
}

// NewDatabase creates an empty database and returns its name.
func (p *Postgres) NewDatabase(tb testing.TB) string {
	tb.Helper()
	name := fmt.Sprintf("db%d", databaseIDs.Add(1))
	p.Exec(tb, "", "CREATE DATABASE "+name)
	return name
}

// Open returns a pool of the superuser's connections, which is closed when the test ends.
func (p *Postgres) Open(tb testing.TB, database string) *sql.DB {
	tb.Helper()
	pool, err := sql.Open("pgx", p.DSN(database))
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = pool.Close() })
	return pool
}

// Session opens a new connection in database.
func (p *Postgres) Session(tb testing.TB, database string) *Session {
	tb.Helper()
	pool, err := sql.Open("pgx", p.DSN(database))
	require.NoError(tb, err)
	conn, err := pool.Conn(context.Background())
	require.NoError(tb, err)
	return &Session{Conn: conn, pool: pool}
}

// Exec runs statements in a session of their own.
func (p *Postgres) Exec(tb testing.TB, database string, statements ...string) {
	tb.Helper()
	session := p.Session(tb, database)
	defer session.Close()
	session.Exec(tb, statements...)
}

// Query returns every row as psql prints it, with NULL as "NULL".
func (p *Postgres) Query(tb testing.TB, database, query string) [][]string {
	tb.Helper()
	ctx := context.Background()
	// Not database/sql, which would print times, floats and bytes in Go's way.
	conn, err := pgconn.Connect(ctx, p.DSN(database))
	require.NoError(tb, err)
	defer conn.Close(ctx)
	result := conn.ExecParams(ctx, query, nil, nil, nil, nil)
	var table [][]string
	for result.NextRow() {
		row := make([]string, len(result.Values()))
		for i, value := range result.Values() {
			row[i] = string(value)
			if value == nil {
				row[i] = "NULL"
			}
		}
		table = append(table, row)
	}
	_, err = result.Close()
	require.NoError(tb, err, query)
	return table
}

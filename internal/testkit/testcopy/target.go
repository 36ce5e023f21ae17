// Package testcopy has the servers that `sql_writer` copies into, and compares a
// copy with its source. It uses none of Sluice's own code to do that.
package testcopy

import (
	"context"
	"database/sql"
	"net/url"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Kind names a target's server. Any testserver.Flavor converts to one.
type Kind string

// The main targets.
const (
	MySQL    = Kind(testserver.MySQL84)
	MariaDB  = Kind(testserver.MariaDB)
	Postgres = Kind("postgres")
)

// Kinds get every test.
var Kinds = []Kind{MySQL, MariaDB, Postgres}

// A target's sessions start outside UTC, so that a writer that trusts the default is found out.
const (
	mysqlZone    = "--default-time-zone=+08:00"
	postgresZone = "Asia/Shanghai"
)

// Target is where one test's copy goes.
type Target struct {
	Kind Kind
	// Either MySQL is set, or else Postgres and the test's own Database in it.
	MySQL    *testserver.MySQL
	Postgres *testserver.Postgres
	Database string
	// DB is a pool whose sessions are in UTC, and quote names with " on every server.
	DB *sql.DB
}

// EachTarget runs a parallel subtest on the shared server of each of Kinds.
func EachTarget(t *testing.T, run func(t *testing.T, target *Target)) {
	for _, kind := range Kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			run(t, Shared(t, kind))
		})
	}
}

// Start starts a server of the test's own, which loses no commit when it is
// killed. The flags are added to the server's.
func Start(tb testing.TB, kind Kind, flags ...string) *Target {
	tb.Helper()
	if kind == Postgres {
		return OnPostgres(tb, testserver.StartPostgres(tb, flags...))
	}
	return onMySQL(tb, startMySQL(tb, kind, flags...))
}

func startMySQL(tb testing.TB, kind Kind, flags ...string) *testserver.MySQL {
	return testserver.StartMySQL(tb, testserver.Flavor(kind), append([]string{mysqlZone}, flags...)...)
}

var shared struct {
	sync.Mutex
	servers  map[Kind]*testserver.MySQL
	cleanups []func()
}

// outliving leaves a test's cleanups to StopShared.
type outliving struct{ testing.TB }

func (outliving) Cleanup(cleanup func()) { shared.cleanups = append(shared.cleanups, cleanup) }

// Shared returns a target on a server that the package's tests share, and that
// is none of testserver.SharedMySQL's. In MySQL they share `_sluice` too. The
// package's TestMain must call StopShared.
func Shared(tb testing.TB, kind Kind) *Target {
	tb.Helper()
	if kind == Postgres {
		return OnPostgres(tb, testserver.SharedPostgres(tb))
	}
	shared.Lock()
	defer shared.Unlock()
	if shared.servers == nil {
		shared.servers = map[Kind]*testserver.MySQL{}
	}
	if shared.servers[kind] == nil {
		shared.servers[kind] = startMySQL(outliving{tb}, kind)
	}
	return onMySQL(tb, shared.servers[kind])
}

// StopShared removes the shared targets, and testserver's shared servers.
func StopShared() {
	for _, cleanup := range shared.cleanups {
		cleanup()
	}
	testserver.StopShared()
}

func onMySQL(tb testing.TB, server *testserver.MySQL) *Target {
	pool, err := openMySQL(server)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = pool.Close() })
	return &Target{Kind: Kind(server.Flavor), MySQL: server, DB: pool}
}

func openMySQL(server *testserver.MySQL) (*sql.DB, error) {
	session := url.Values{"time_zone": {"'+00:00'"}, "sql_mode": {"'ANSI_QUOTES,STRICT_ALL_TABLES'"}}
	return sql.Open("mysql", server.AdminDSN("")+"&"+session.Encode())
}

// OnPostgres is a target in a new database of a server.
func OnPostgres(tb testing.TB, server *testserver.Postgres) *Target {
	database := server.NewDatabase(tb)
	address, err := url.Parse(server.DSN(database))
	require.NoError(tb, err)
	session := address.Query()
	session.Set("timezone", "UTC")
	// A prepared statement does not outlast DDL on its table.
	session.Set("default_query_exec_mode", "exec")
	address.RawQuery = session.Encode()
	pool, err := sql.Open("pgx", address.String())
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = pool.Close() })
	target := &Target{Kind: Postgres, Postgres: server, Database: database, DB: pool}
	target.Exec(tb, "ALTER DATABASE "+Quote(database)+" SET timezone = '"+postgresZone+"'")
	return target
}

// DSN is the value for sql_writer's `dsn`.
func (t *Target) DSN() string {
	if t.Kind == Postgres {
		return t.Postgres.DSN(t.Database)
	}
	return "root@tcp(" + t.MySQL.Addr + ")/"
}

// Addr is the server's, which DSN holds once.
func (t *Target) Addr() string {
	if t.Kind == Postgres {
		return t.Postgres.Addr
	}
	return t.MySQL.Addr
}

// Kill ends the server as a crash would.
func (t *Target) Kill() {
	if t.Kind == Postgres {
		t.Postgres.Kill()
	} else {
		t.MySQL.Kill()
	}
}

// Stop shuts the server down cleanly.
func (t *Target) Stop() {
	if t.Kind == Postgres {
		t.Postgres.Stop()
	} else {
		t.MySQL.Stop()
	}
}

// Restart starts the server again after Kill or Stop.
func (t *Target) Restart(tb testing.TB) {
	tb.Helper()
	if t.Kind == Postgres {
		t.Postgres.Start(tb)
	} else {
		t.MySQL.Start(tb)
	}
}

// Exec runs statements that must all succeed, in one session. On every server
// a copied table is DATABASE.TABLE, and CREATE SCHEMA makes a place for one.
func (t *Target) Exec(tb testing.TB, statements ...string) {
	tb.Helper()
	session, err := t.DB.Conn(context.Background())
	require.NoError(tb, err)
	defer session.Close()
	for _, statement := range statements {
		_, err := session.ExecContext(context.Background(), statement)
		require.NoError(tb, err, "%.300s", statement)
	}
}

// Query returns every row as text, with NULL as "NULL".
func (t *Target) Query(tb testing.TB, query string) [][]string {
	tb.Helper()
	rows, err := t.TryQuery(query)
	require.NoError(tb, err, query)
	return rows
}

// TryQuery is Query for a table that may not exist yet, or a server that may be down.
func (t *Target) TryQuery(query string) ([][]string, error) {
	return testserver.QueryText(t.DB.QueryContext, query)
}

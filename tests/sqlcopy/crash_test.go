package sqlcopy_test

import (
	"io"
	"net"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
)

// In MySQL, DDL commits by itself, apart from the position. Each of these fails or
// does harm if it is run twice, or not at all.
var fragileMigrations = map[string]string{
	"swap-columns":   "ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a",
	"replace-column": "ALTER TABLE t DROP a, ADD a INT DEFAULT 7",
	"shift-columns":  "ALTER TABLE t DROP a, CHANGE b a BIGINT, ADD b INT NOT NULL, DROP PRIMARY KEY, ADD PRIMARY KEY (a, id)",
	"swap-tables":    "RENAME TABLE t TO spare, u TO t, spare TO u",
	"create-select":  "CREATE TABLE v SELECT * FROM u",
	"truncate":       "TRUNCATE u",
	"gh-ost": "CREATE TABLE _t_gho LIKE t; ALTER TABLE _t_gho CHANGE a b INT, CHANGE b a INT; INSERT INTO _t_gho SELECT * FROM t; " +
		"RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del",
}

func TestACrashAtEachStepOfDDL(t *testing.T) {
	t.Parallel()
	for name, migration := range fragileMigrations {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) { crashAtEachStep(t, target, migration) })
		})
	}
}

func crashAtEachStep(t *testing.T, target *testcopy.Target, migration string) {
	r, trap := newRig(t, target), startTrap(t, target.Addr())
	r.exec("CREATE TABLE t (id INT)")
	r.pipeline.Configure("input: {mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot}}\noutput: {sql_writer: {dsn: %q, on_drop: drop}}",
		r.source.DSN(), r.database, strings.Replace(target.DSN(), target.Addr(), trap.addr, 1))
	process := r.pipeline.Start()
	for passed := 0; ; passed++ {
		t.Logf("the kill comes after %d requests", passed)
		r.exec("DROP TABLE IF EXISTS t, u, v", "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT)", "CREATE TABLE u (id INT, a INT, b INT)",
			"INSERT INTO t VALUES (1, 2, 3)", "INSERT INTO u VALUES (4, 5, 6)")
		r.awaitEqual(process)

		trap.set(process, passed)
		r.exec("INSERT INTO u VALUES (4, 5, 6)")
		r.exec(strings.Split(migration, "; ")...)
		r.exec("INSERT INTO u (id, a, b) VALUES (7, 8, 9)")
		process.Await("a kill or an equal copy", func() bool { return trap.hasSprung() || r.difference() == "" })
		trap.unset()
		if !trap.hasSprung() {
			require.Positive(t, passed, "the trap saw no change to a table")
			return
		}
		process = r.pipeline.Start()
		r.awaitEqual(process)
	}
}

// changesTables finds the first request that carries a migration. A truncate may be a DELETE.
var changesTables = regexp.MustCompile(`(?i)\b((ALTER|CREATE|DROP|RENAME) TABLE|TRUNCATE|DELETE FROM)\b`)

// trap relays connections to a target, and kills a process at a chosen request.
type trap struct {
	addr string

	mu     sync.Mutex // guards all below
	victim *testbinary.Process
	// toPass counts the requests that may still pass, from the first that changes a table.
	toPass               int
	isCounting, isSprung bool
}

func startTrap(t *testing.T, target string) *trap {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	p := &trap{addr: listener.Addr().String()}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.relay(client, target)
		}
	}()
	return p
}

func (p *trap) relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for request := make([]byte, 1<<16); ; {
		size, err := client.Read(request)
		if err != nil || !p.admits(request[:size]) {
			return
		}
		if _, err := server.Write(request[:size]); err != nil {
			return
		}
	}
}

// admits kills the process in place of passing a request. All earlier ones have had their effect by then.
func (p *trap) admits(request []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.isCounting = p.victim != nil && (p.isCounting || changesTables.Match(request))
	if !p.isCounting {
		return true
	}
	if p.toPass > 0 {
		p.toPass--
		return true
	}
	p.victim.Kill()
	p.victim, p.isSprung = nil, true
	return false
}

func (p *trap) set(victim *testbinary.Process, toPass int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.victim, p.toPass, p.isCounting, p.isSprung = victim, toPass, false, false
}

func (p *trap) unset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.victim = nil
}

func (p *trap) hasSprung() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.isSprung
}

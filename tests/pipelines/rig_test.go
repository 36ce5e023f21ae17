package pipelines_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// change is a change of the table users, which n tells from all others.
type change struct {
	id, n    int64
	isDelete bool
}

// failsOnPoison is a mapping. A poison row has no email.
const failsOnPoison = `if this.op != "delete" { root = this.after.email.lowercase() }` + "\nroot = this"

func parseChange(line string) change {
	event := gjson.Parse(line)
	c := change{id: event.Get("key.id").Int(), n: event.Get("after.n").Int(), isDelete: event.Get("op").Str == "delete"}
	if c.isDelete {
		c.n = event.Get("before.n").Int()
	}
	return c
}

func parseChanges(lines []string) (changes []change) {
	for _, line := range lines {
		changes = append(changes, parseChange(line))
	}
	return changes
}

// history is a database, and the changes that were made to its table users.
type history struct {
	*testserver.MySQL
	database, start string
	changes         []change
	poison          map[change]bool
}

func newHistory(t *testing.T) *history {
	h := &history{MySQL: testserver.SharedMySQL(t, testserver.MySQL84), poison: map[change]bool{}}
	h.database = h.NewDatabase(t)
	h.Exec(t, h.database, "CREATE TABLE users (id INT PRIMARY KEY, n INT, email VARCHAR(20), password VARCHAR(20) DEFAULT 'hunter2')")
	h.start = h.Position(t)
	return h
}

// write makes count random changes to a few rows, of which after the first eight one in
// poisonOneIn is poison, and last a good one to a row of its own.
func (h *history) write(t *testing.T, seed uint64, count, poisonOneIn int) *history {
	random, rows := rand.New(rand.NewPCG(seed, 0)), map[int64]int64{}
	statements := []string{"BEGIN"}
	for n := int64(1); n <= int64(count); n++ {
		c, email := change{id: 1 + random.Int64N(5), n: n}, "'a@example.com'"
		old, exists := rows[c.id]
		if n == int64(count) {
			c.id, exists = 99, false
		} else if exists && random.IntN(3) == 0 {
			c.n, c.isDelete = old, true
		} else if poisonOneIn > 0 && n > 8 && random.IntN(poisonOneIn) == 0 {
			email, h.poison[c] = "NULL", true
		}
		statement := fmt.Sprintf("INSERT INTO users (id, n, email) VALUES (%d, %d, %s)", c.id, n, email)
		rows[c.id] = n
		if c.isDelete {
			statement = fmt.Sprintf("DELETE FROM users WHERE id = %d", c.id)
			delete(rows, c.id)
		} else if exists {
			statement = fmt.Sprintf("UPDATE users SET n = %d, email = %s WHERE id = %d", n, email, c.id)
		}
		statements, h.changes = append(statements, statement), append(h.changes, c)
	}
	h.Exec(t, h.database, append(statements, "COMMIT")...)
	return h
}

// good are the changes that are not poison.
func (h *history) good() []change {
	return slices.DeleteFunc(slices.Clone(h.changes), func(c change) bool { return h.poison[c] })
}

// source is a mysql_binlog with these further fields, in YAML's flow style.
func (h *history) source(fields string) string {
	return fmt.Sprintf("mysql_binlog: {dsn: %q, tables: [%s.*], start_from: %q, %s}", h.DSN(), h.database, h.start, fields)
}

// input ends with the history.
func (h *history) input(fields string) string {
	return "input: {" + h.source("stop_at_end: true, "+fields) + "}\n"
}

const (
	lettersFile = "letters.jsonl"
	deadLetters = "dead_letter: {file: {path: " + lettersFile + "}}"
)

// pipeline runs the config with the plugins of this package.
func pipeline(t *testing.T, format string, args ...any) *testbinary.Pipeline {
	p := testbinary.New(t, format, args...)
	var err error
	p.Binary, err = os.Executable()
	require.NoError(t, err)
	p.Env = []string{envBeConnect + "=1"}
	return p
}

// linesOf is empty for a file that does not exist.
func linesOf(p *testbinary.Pipeline, name string) []string {
	text, _ := os.ReadFile(filepath.Join(p.Dir, name))
	lines := strings.Split(string(text), "\n")
	return lines[:len(lines)-1]
}

func lettered(p *testbinary.Pipeline) map[change]bool {
	changes := map[change]bool{}
	for _, letter := range linesOf(p, lettersFile) {
		changes[parseChange(gjson.Get(letter, "content").Str)] = true
	}
	return changes
}

// server answers each request with its body, and keeps the lines of those that it took.
type server struct {
	*httptest.Server
	mu sync.Mutex // guards all below
	// answer gives the status for a request, and whether it takes effect.
	answer   func(path, body string) (status int, isTaken bool)
	requests int
	taken    map[string][]string
}

func startServer(t *testing.T, answer func(path, body string) (status int, isTaken bool)) *server {
	s := &server{answer: answer, taken: map[string][]string{}}
	s.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.requests++
		status, isTaken := s.answer(r.URL.Path, string(body))
		if isTaken {
			s.taken[r.URL.Path] = append(s.taken[r.URL.Path], strings.Split(string(body), "\n")...)
		}
		w.WriteHeader(status)
		_, _ = w.Write(body)
	}))
	t.Cleanup(s.Close)
	return s
}

func takeAll(string, string) (int, bool) { return http.StatusOK, true }

// refusePoison answers a request that holds a poison row with this status.
func refusePoison(status int) func(path, body string) (int, bool) {
	return func(_, body string) (int, bool) {
		for line := range strings.Lines(body) {
			if after := gjson.Get(line, "after"); after.IsObject() && after.Get("email").Type == gjson.Null {
				return status, false
			}
		}
		return http.StatusOK, true
	}
}

func (s *server) lines(path string) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.taken[path])
}

func (s *server) count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests
}

// client is the config of an http processor or an http_client that does not retry by itself.
func (s *server) client(path string) string {
	return fmt.Sprintf("{url: %q, verb: POST, retries: 0}", s.URL+path)
}

func lastOfEachRow(changes []change) map[int64]change {
	last := map[int64]change{}
	for _, c := range changes {
		last[c.id] = c
	}
	return last
}

// requireDelivered allows repeats. No change may come before one that preceded it has,
// and each row must end on its newest.
func requireDelivered(t *testing.T, want, got []change, context ...any) {
	t.Helper()
	var firsts []change
	for _, c := range got {
		if !slices.Contains(firsts, c) {
			firsts = append(firsts, c)
		}
	}
	require.Equal(t, want, firsts, context...)
	require.Equal(t, lastOfEachRow(want), lastOfEachRow(got), context...)
}

// startStreams runs the folder streams, and returns the address of its HTTP server too.
func startStreams(t *testing.T, p *testbinary.Pipeline, flags ...string) (*testbinary.Process, string) {
	address := fmt.Sprintf("127.0.0.1:%d", testserver.FreePort(t))
	return p.Command(slices.Concat([]string{"streams", "--set", "http.address=" + address}, flags, []string{"streams"})...), address
}

// get is empty until the server answers.
func get(address, path string) string {
	reply, err := http.Get("http://" + address + path)
	if err != nil {
		return ""
	}
	defer reply.Body.Close()
	body, _ := io.ReadAll(reply.Body)
	return string(body)
}

package binlog_test

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbinary"
)

type row map[string]json.RawMessage

// sink is a keyed store behind HTTP, which takes one or more events a request.
type sink struct {
	url       string
	failEvery int
	// holdWhile, if set, delays each answer.
	holdWhile func() bool

	mu       sync.Mutex // guards all below
	requests int
	events   []event
	// tables has each table's rows by key.
	tables map[string]map[string]row
	// deleted is the row of the last delete.
	deleted row
}

func newSink(t testing.TB) *sink {
	s := &sink{tables: map[string]map[string]row{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *sink) setDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failEvery = 0
	if down {
		s.failEvery = 1
	}
}

func (s *sink) output(fields string) string {
	return fmt.Sprintf("output: {http_client: {url: %q, %s}}", s.url, fields)
}

func (s *sink) batchOutput() string {
	return fmt.Sprintf("output: {http_client: {url: %q}, processors: [{archive: {format: lines}}]}", s.url)
}

func (s *sink) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	var events []event
	for decoder := json.NewDecoder(request.Body); decoder.More(); {
		var e event
		if decoder.Decode(&e) != nil {
			w.WriteHeader(http.StatusBadRequest) // cut off by a kill
			return
		}
		events = append(events, e)
	}
	for s.holdWhile != nil && s.holdWhile() {
		time.Sleep(10 * time.Millisecond)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests++
	if s.failEvery > 0 && s.requests%s.failEvery == 0 {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	s.apply(events)
}

func (s *sink) apply(events []event) {
	for _, e := range events {
		if s.tables[e.Table] == nil || e.Op == "truncate" {
			s.tables[e.Table] = map[string]row{}
		}
		var image row
		switch table := s.tables[e.Table]; {
		case e.Op == "delete":
			s.deleted = table[string(e.Key)]
			delete(table, string(e.Key))
		case json.Unmarshal(e.After, &image) != nil || image == nil:
		case e.Partial && e.OldKey != nil && s.deleted != nil: // a row that moves takes the columns that it had
			maps.Copy(s.deleted, image)
			table[string(e.Key)], s.deleted = s.deleted, nil
		case e.Partial && table[string(e.Key)] != nil:
			maps.Copy(table[string(e.Key)], image)
		default:
			table[string(e.Key)] = image
		}
	}
	s.events = append(s.events, events...)
}

func (s *sink) received() []event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.events
}

func (s *sink) count() int { return len(s.received()) }

func (s *sink) distinct() int {
	seen := map[string]bool{}
	for _, e := range s.received() {
		seen[e.Op+e.Position] = true
	}
	return len(seen)
}

func (s *sink) awaitMore(process *testbinary.Process, count int) {
	count += s.count()
	process.Await(fmt.Sprintf("%d events", count), func() bool { return s.count() >= count })
}

// requireEqual compares the workload's columns with SELECT.
func (s *sink) requireEqual(d *database, table string) {
	d.tb.Helper()
	want, got := map[string]string{}, map[string]string{}
	for _, values := range d.server.Query(d.tb, "SELECT id, n, note FROM "+d.name+"."+table) {
		want[`{"id":`+values[0]+`}`] = strings.Join(values, " ")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range s.tables[table] {
		got[key] = fmt.Sprintf("%s %s %s", r["id"], r["n"], gjson.ParseBytes(r["note"]).Str)
	}
	require.NotEmpty(d.tb, want)
	for key := range want {
		require.Equal(d.tb, want[key], got[key], key)
		delete(got, key)
	}
	require.Empty(d.tb, got, "rows that the table lacks")
}

const (
	workloadTable = "CREATE TABLE t (id INT PRIMARY KEY, n INT NOT NULL, note TEXT NOT NULL)"
	workloadKeys  = 2000
)

// startWorkload inserts, updates, deletes and moves rows of t until it is stopped.
// A statement may fail. extra, if not nil, now and then gives one of its own.
func (d *database) startWorkload(stream uint64, pause time.Duration, extra func(*rand.Rand) string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	admin, table := d.server.Admin, d.name+".t"
	running.Go(func() {
		for r := seeded(stream); ctx.Err() == nil; time.Sleep(pause) {
			id, other := r.IntN(workloadKeys), r.IntN(workloadKeys)
			sql := pick(r,
				fmt.Sprintf("INSERT INTO %s (id, n, note) VALUES (%d, 0, 'new') ON DUPLICATE KEY UPDATE n = n + 1", table, id),
				fmt.Sprintf("INSERT IGNORE INTO %s (id, n, note) VALUES (%d, 0, 'a'), (%d, 0, 'b')", table, id%10, other),
				fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id < 10 OR id BETWEEN %d AND %d", table, id, id+20),
				fmt.Sprintf("UPDATE %s SET note = 'note %d' WHERE id >= %d ORDER BY id LIMIT 2", table, other, id),
				fmt.Sprintf("UPDATE %s SET id = %d WHERE id >= %d ORDER BY id LIMIT 1", table, other, id),
				fmt.Sprintf("DELETE FROM %s WHERE id >= %d ORDER BY id LIMIT 1", table, id))
			if extra != nil && r.IntN(15) == 0 {
				sql = extra(r)
			}
			_, _ = admin.Exec(sql)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	d.tb.Cleanup(stop)
	return stop
}

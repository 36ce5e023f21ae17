package sqlcopy_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	defaultSeeds      = 6
	migrationsPerSeed = 16
)

func numberFromEnv(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	number, err := strconv.ParseUint(text, 10, 63)
	require.NoError(t, err, "%s takes a whole number", name)
	return number
}

func TestRandomMigrations(t *testing.T) {
	t.Parallel()
	first := numberFromEnv(t, "SLUICE_SEED", 0)
	for i := range numberFromEnv(t, "SLUICE_COPY_SEEDS", defaultSeeds) {
		t.Run(fmt.Sprint(first+i), func(t *testing.T) {
			t.Parallel()
			testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) { copyScenario(t, target, first+i) })
		})
	}
}

func copyScenario(t *testing.T, target *testcopy.Target, seed uint64) {
	flavor := testserver.MySQL84
	if seed%3 == 2 {
		flavor = testserver.MariaDB
	}
	r := newRigFrom(t, testserver.SharedMySQL(t, flavor), target)
	s := newScenario(t, r, seed)
	defer s.session.Close()
	// The faults have numbers of their own, so that they do not change the statements.
	k := &killer{rig: r, random: rand.New(rand.NewPCG(seed, 1))}
	r.output = "on_drop: drop"
	r.input = fmt.Sprintf("max_batch_count: %d", pick(k.random, 3, 20, 1000))
	if seed%2 == 1 {
		r.input += fmt.Sprintf(", exclude_tables: [%q]", shadowTables)
	}
	// So many migrations come while a slow snapshot reads the tables.
	amidSnapshot := pick(k.random, 0, migrationsPerSeed/2)
	if amidSnapshot > 0 {
		r.input += ", snapshot: {max_chunk_rows: 2, max_rows_per_second: 30}"
	}
	defer func() {
		if t.Failed() {
			t.Logf("SLUICE_SEED=%d SLUICE_COPY_SEEDS=1, from %s with %s:\n%s", seed, flavor, r.input, strings.Join(s.history, "\n"))
		}
	}()
	k.note = func(event string) { s.history = append(s.history, "-- "+event) }

	k.process = r.start().AwaitReady()
	for i := range migrationsPerSeed {
		k.isLoading = i < amidSnapshot
		for range s.random.IntN(5) {
			s.transaction()
		}
		k.around(s.migrate)
	}
	s.transaction()
	k.catchUp()
	k.process.AwaitReady().Stop()
	r.copyAll() // a further start must change nothing
	if target.Kind != testcopy.Postgres {
		r.requireSameColumns()
	}
}

// killer runs a rig's processes, one after another.
type killer struct {
	*rig
	random  *rand.Rand
	process *testbinary.Process
	note    func(event string)
	// isLoading keeps it from waiting for the end of the snapshot.
	isLoading bool
}

func (k *killer) catchUp() {
	k.awaitEqual(k.process)
	k.note("the copy is equal")
}

func (k *killer) kill() {
	k.process.Kill()
	require.Equal(k.t, -1, k.process.Wait(), "it had exited by itself:\n%s", k.process.Log())
	k.note("kill -9")
}

// around runs a migration, and may kill the process before the migration or while it is being carried.
func (k *killer) around(migrate func()) {
	switch k.random.IntN(6) {
	case 0:
		k.kill()
		migrate()
		k.process = k.start()
	case 1, 2:
		if k.isLoading {
			k.process.AwaitReady()
		} else {
			k.catchUp()
		}
		migrate()
		time.Sleep(time.Duration(k.random.Int64N(int64(30 * time.Millisecond))))
		k.kill()
		k.process = k.start()
	default:
		migrate()
	}
}

// scenario runs random statements on the source. A seed always gives the same ones.
type scenario struct {
	t       *testing.T
	random  *rand.Rand
	session *testserver.Session
	tables  []*randomTable
	history []string

	isMariaDB bool
}

func newScenario(t *testing.T, r *rig, seed uint64) *scenario {
	s := &scenario{t: t, random: rand.New(rand.NewPCG(seed, 0)), session: r.source.Session(t, r.database)}
	s.isMariaDB = r.source.Flavor == testserver.MariaDB
	s.must("SET time_zone = '%s'", pick(s.random, "+00:00", "-05:00"))
	for range 3 {
		s.createTable()
		s.readTables()
	}
	return s
}

func (s *scenario) must(format string, args ...any) {
	s.t.Helper()
	statement := fmt.Sprintf(format, args...)
	s.session.Exec(s.t, statement)
	s.history = append(s.history, statement+";")
}

// refusals are for a duplicate, for a NULL, and MariaDB's for dropping a part of a unique key.
var refusals = []uint16{1062, 1048, 1138, 1265, 1072}

// try runs a statement that the source may refuse.
func (s *scenario) try(format string, args ...any) {
	s.t.Helper()
	statement := fmt.Sprintf(format, args...)
	_, err := s.session.ExecContext(context.Background(), statement)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && slices.Contains(refusals, refusal.Number) {
		return
	}
	require.NoError(s.t, err, statement)
	s.history = append(s.history, statement+";")
}

func (s *scenario) oneIn(n int) bool { return s.random.IntN(n) == 0 }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func shuffled[T any](random *rand.Rand, items []T) []T {
	items = slices.Clone(items)
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
	return items
}

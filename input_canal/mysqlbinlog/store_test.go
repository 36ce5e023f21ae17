package mysqlbinlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/mysql/schema"
)

// memoryStore counts what is written, and fails when asked to.
type memoryStore struct {
	checkpoint.Store
	entries map[string][]byte
	written int
	// fails is asked before a write and after it.
	fails func() bool
}

var errWrite = errors.New("the write failed")

func newMemoryStore() *memoryStore {
	return &memoryStore{entries: map[string][]byte{}, fails: func() bool { return false }}
}

func (m *memoryStore) Describe(entry string) string { return entry }

func (m *memoryStore) Get(_ context.Context, entry string) ([]byte, error) {
	return m.entries[entry], nil
}

func (m *memoryStore) Put(_ context.Context, entry string, data []byte) error {
	if m.fails() {
		return errWrite
	}
	m.entries[entry], m.written = data, m.written+len(data)
	if m.fails() {
		return errWrite
	}
	return nil
}

func emptyPoint() *resumePoint {
	return &resumePoint{shared: &sharedState{catalog: schema.NewCatalog(schema.Dialect{}), snapshots: &snapshotQueue{}}}
}

func (p *resumePoint) run(format string, args ...any) {
	catalog, _ := p.shared.catalog.Apply(schema.Parse(schema.Query{SQL: fmt.Sprintf(format, args...), ServerCharset: "utf8mb4"}, schema.Dialect{}))
	p.change(func(f *sharedState) { f.catalog = catalog })
}

func (p *resumePoint) takeSnapshot() {
	if len(p.shared.snapshots.waiting) > 0 {
		p.change(func(f *sharedState) { f.snapshots = f.snapshots.withNextTable().withCurrent(nil) })
	}
}

func (p *resumePoint) addSnapshots(names []schema.Name) {
	p.change(func(f *sharedState) { f.snapshots = f.snapshots.withTables(names) })
}

func bulkText(t *testing.T, p *resumePoint) string {
	prepared := preparedSet{}
	maps.Copy(prepared, p.prepared)
	text, err := json.Marshal([]any{p.shared.catalog, fmt.Sprint(p.shared.snapshots.waiting), prepared})
	require.NoError(t, err)
	return string(text)
}

func changeAtRandom(p *resumePoint, r *rand.Rand) {
	name, other := schema.Name{Database: fmt.Sprint("d", r.IntN(4)), Table: fmt.Sprint("t", r.IntN(90))}, r.IntN(90)
	switch n := r.IntN(1000); {
	case n < 1:
		p.run("RENAME TABLE ?") // forgets everything
	case n < 10:
		p.run([]string{"DROP DATABASE %s", "CREATE DATABASE %s", "ALTER DATABASE %s CHARSET gbk"}[n%3], name.Database)
	case n < 300:
		p.run("CREATE TABLE %v (c%d INT PRIMARY KEY)", name, other)
	case n < 500:
		p.run([]string{"ALTER TABLE %v ADD c%d TEXT", "RENAME TABLE %v TO d0.t%d", "DROP TABLE %v /* %d */", "ALTER TABLE %v UNHEARD OF %d"}[n%4], name, other)
	case n < 600:
		p.addSnapshots([]schema.Name{name})
	case n < 690:
		p.takeSnapshot()
	case n < 850:
		p.prepared.apply(xaChange{name.Table, &preparedXA{XID: name.Table, Server: fmt.Sprint(other)}})
	default:
		p.prepared.apply(xaChange{xid: name.Table})
	}
}

func TestTheStoreAlwaysHoldsAPointThatWasSaved(t *testing.T) {
	r, store, p := rand.New(rand.NewPCG(1, 2)), newMemoryStore(), emptyPoint()
	a, saved, deepest := &pointStore{entries: store}, map[uint64]string{}, 0
	for round := range uint64(1500) {
		for range r.IntN(30) {
			changeAtRandom(p, r)
		}
		p.position.Offset, saved[round] = round, bulkText(t, p)
		saveErr := a.save(t.Context(), recordOf(p.clone()))
		store.fails = func() bool { return r.IntN(10) == 0 }

		restarted := &pointStore{entries: store}
		loaded, err := restarted.load(t.Context())
		require.NoError(t, err)
		require.True(t, saveErr != nil || loaded.position.Offset == round)
		require.Equal(t, saved[loaded.position.Offset], bulkText(t, loaded), "round %d", round)
		deepest = max(deepest, len(restarted.last.layers))
		if r.IntN(40) == 0 {
			a, p = restarted, loaded
		}
	}
	require.Greater(t, deepest, 2)
}

func TestWritesGrowWithWhatChanged(t *testing.T) {
	const tables, each = 5000, 20
	for name, change := range map[string]func(p *resumePoint, i int){
		"snapshot": func(p *resumePoint, _ int) { p.takeSnapshot() },
		"ddl":      func(p *resumePoint, i int) { p.run("ALTER TABLE d.t%d ADD extra INT", i) },
		"xa": func(p *resumePoint, i int) {
			p.prepared.apply(xaChange{fmt.Sprint(i), &preparedXA{XID: fmt.Sprint(i)}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			store, p := newMemoryStore(), emptyPoint()
			var names []schema.Name
			for i := range tables {
				p.run("CREATE TABLE d.t%d (c%[1]d INT PRIMARY KEY)", i)
				names = append(names, schema.Name{Database: "d", Table: fmt.Sprint("t", i)})
			}
			p.addSnapshots(names)
			a := &pointStore{entries: store}
			require.NoError(t, a.save(t.Context(), recordOf(p.clone())))
			whole := store.written
			for i := range tables {
				change(p, i)
				if i%each == 0 {
					require.NoError(t, a.save(t.Context(), recordOf(p.clone())))
				}
			}
			require.Less(t, store.written, 12*whole, "after %d checkpoints", tables/each)
			require.Less(t, len(store.entries), 20)
		})
	}
}

func TestALostOrOlderLayerIsDamage(t *testing.T) {
	store, p := newMemoryStore(), emptyPoint()
	a := &pointStore{entries: store}
	for i := 0; a.last == nil || len(a.last.layers) < 3; i++ {
		p.run("CREATE TABLE d.t%d (c%[1]d INT)", i)
		require.NoError(t, a.save(t.Context(), recordOf(p.clone())))
	}
	older := store.entries[layerEntry(0, a.last.layers[0].generation+1)]
	require.NotNil(t, older)
	for depth, l := range a.last.layers {
		entry := layerEntry(depth, l.generation)
		for _, damaged := range [][]byte{nil, older} {
			copied := newMemoryStore()
			copied.entries = maps.Clone(store.entries)
			copied.entries[entry] = damaged
			_, err := (&pointStore{entries: copied}).load(t.Context())
			require.ErrorIs(t, err, checkpoint.ErrDamaged)
			require.ErrorContains(t, err, entry)
		}
	}
}

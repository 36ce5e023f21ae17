package checkpoint

import (
	"os"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/standby"
)

type state struct{ Offset int }

func TestEntriesReadBackFromEveryStore(t *testing.T) {
	dir, err := OpenDir(t.TempDir())
	require.NoError(t, err)
	defer dir.Close()
	cache, err := OpenCache(t.Context(), service.MockResources(service.MockResourcesOptAddCache("c")), "c", "key")
	require.NoError(t, err)

	for _, store := range []Store{dir, cache} {
		require.NoError(t, Save(t.Context(), store, Position, "test", state{7}))
		require.NoError(t, Save(t.Context(), store, "other", "test", state{8}))
		require.NoError(t, store.Delete(t.Context(), "other"))
		for entry, want := range map[string]*state{Position: {7}, "other": nil} {
			got, err := Load[state](t.Context(), store, entry, "test")
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	}
}

func TestChangedFiles(t *testing.T) {
	dir := ViewDir(t.TempDir())
	require.NoError(t, Save(t.Context(), dir, Position, "test", state{1540}))
	saved, err := os.ReadFile(dir.Describe(Position))
	require.NoError(t, err)
	edit := func(old, replacement string) string { return strings.ReplaceAll(string(saved), old, replacement) }

	for text, problem := range map[string]string{
		"\uFEFF" + edit(":", ":\r\n  "): "",
		"":                              "damaged",
		"{}":                            "damaged",
		string(saved[:30]):              "damaged",
		edit("1540", "1541"):            "checksum",
		edit(`"test"`, `"other"`):       "belongs to the input other",
		edit(`on":1`, `on":2`):          "later release",
	} {
		require.NoError(t, dir.Put(t.Context(), Position, []byte(text)))
		got, err := Load[state](t.Context(), dir, Position, "test")
		if problem == "" {
			require.NoError(t, err)
			require.Equal(t, &state{1540}, got)
		} else {
			require.ErrorContains(t, err, problem, text)
			require.Equal(t, failure.Stop, failure.ClassOf(err))
		}
	}
}

func TestDirectoryHasOneUser(t *testing.T) {
	path := t.TempDir()
	first, err := OpenDir(path)
	require.NoError(t, err)
	_, err = OpenDir(path)
	require.ErrorIs(t, err, standby.ErrInUse)
	require.NoError(t, first.Close())
	second, err := OpenDir(path)
	require.NoError(t, err)
	require.NoError(t, second.Close())
}

package checkpoint

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/require"
)

func TestOpeningRemovesOnlyUnfinishedWrites(t *testing.T) {
	path := t.TempDir()
	kept := []string{"position.json", ".position.json1", ".position.json.20270102150405", ".notes20270102150405"}
	for _, name := range kept {
		require.NoError(t, WriteFile(filepath.Join(path, name), nil))
	}
	unfinished, err := renameio.TempFile(path, filepath.Join(path, "position.json"))
	require.NoError(t, err)
	require.NoError(t, unfinished.Close())
	require.FileExists(t, unfinished.Name())

	dir, err := OpenDir(path)
	require.NoError(t, err)
	defer dir.Close()
	require.NoFileExists(t, unfinished.Name())
	files, err := os.ReadDir(path)
	require.NoError(t, err)
	require.Len(t, files, len(kept)+1, "and the lock")
}

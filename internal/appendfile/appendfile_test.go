package appendfile

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecordsOfAnySizeEndInOneDelimiter(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, delimiter := range []string{"\n", "<>", ""} {
		path := filepath.Join(t.TempDir(), "new", "file")
		var want []byte
		for range 20 {
			records := make([][]byte, 1+random.IntN(5))
			for i := range records {
				body := bytes.Repeat([]byte{'a' + byte(i)}, []int{0, 9, flushAt / 2, flushAt}[random.IntN(4)])
				records[i], want = body, append(append(want, body...), delimiter...)
				if random.IntN(2) == 0 {
					records[i] = append(body, delimiter...)
				}
			}
			w, err := Open(path, delimiter, os.O_APPEND, 0o600)
			require.NoError(t, err)
			require.NoError(t, w.Append(slices.Values(records)))
			require.NoError(t, w.Close())
		}
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "%q", delimiter)
	}
}

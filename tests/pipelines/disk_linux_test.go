package pipelines_test

import (
	"cmp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sys/unix"
)

// A limit on the size of files fails a write halfway, as a full disk does.
func TestEveryLineIsWholeAfterTheDiskWasFull(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ fields, rest string }{
		"output":      {"", "output: {file: {path: " + lettersFile + "}}"},
		"dead letter": {"max_rejects_in_a_row: 0, " + deadLetters, `output: {drop: {}, processors: [{mapping: 'root = throw("no")'}]}`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHistory(t)
			p := pipeline(t, "input: {%s}\n%s", h.source(c.fields), c.rest)
			const torn = `{"left by":"a ki`
			p.WriteFile(lettersFile, torn)
			process := p.Start().AwaitReady()
			limit := func(size uint64) {
				require.NoError(t, unix.Prlimit(process.Pid(), unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
			}
			limit(10_001)
			h.write(t, 1, 100, 0)
			process.AwaitLog("file too large")
			limit(unix.RLIM_INFINITY)
			process.Await("the last change", func() bool { return slices.Contains(changesIn(linesOf(p, lettersFile)), h.changes[99]) })
			process.Stop()

			lines := linesOf(p, lettersFile)
			require.Equal(t, torn, lines[0])
			for _, line := range lines[1:] {
				require.True(t, gjson.Valid(line), line)
			}
			requireDelivered(t, h.changes, changesIn(lines[1:]))
		})
	}
}

// changesIn reads changes and dead letters alike.
func changesIn(lines []string) (changes []change) {
	for _, line := range lines {
		changes = append(changes, parseChange(cmp.Or(gjson.Get(line, "content").Str, line)))
	}
	return changes
}

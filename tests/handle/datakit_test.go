package handle_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func TestLogsOfAKafkamqHandle(t *testing.T) {
	t.Parallel()
	const plain = `{"measurement":"app","fields":{"message":"hi"}}`
	const changed = `{"measurement":"app","tags":{"source":"web","dir":"a\nD:\\"},"fields":{"http.status":200,"date":"today"}}`
	const dotted = `{"measurement":"app","fields":{"http.status":200}}`
	run := func(t *testing.T, input, settings string, values ...string) (p *testbinary.Pipeline, stored []string) {
		t.Parallel()
		dataKit := testserver.StartDataKit(t)
		handle := startHandle(t, func(w http.ResponseWriter, values [][]byte) {
			w.Header().Set("X-Category", "logging")
			asJSON(w, values)
		})
		p = newTopic(t, 1).write(values...).pipeline(input, handle+settings, fmt.Sprintf("target: datakit, url: %q", dataKit.URL))
		require.Contains(t, p.Start().Succeeds().Log(), "gives a log with no status")
		for _, log := range dataKit.Stored("logging") {
			log.Time = 0
			stored = append(stored, string(log.AppendJSON(nil)))
		}
		return p, stored
	}
	const storedPlain = `{"measurement":"app","tags":{},"fields":{"message":"hi","status":"info"}}`

	t.Run("one that would change is a reject", func(t *testing.T) {
		p, stored := run(t, deadLetters, "", plain, dotted, plain)
		require.Equal(t, []string{storedPlain, storedPlain}, stored)
		require.Contains(t, lettersOf(t, p)[0].Reason, `would rename the key "http.status"`)
	})

	t.Run("the guide's mapping keeps every value", func(t *testing.T) {
		guide, err := os.ReadFile(filepath.Join(testbinary.Root(), "docs", "moving-from-kafkamq.md"))
		require.NoError(t, err)
		_, mapping, _ := strings.Cut(string(guide), "pipeline: |\n")
		mapping, _, _ = strings.Cut(mapping, "```")
		_, stored := run(t, "", ", pipeline: "+strconv.Quote(mapping), plain, changed)
		require.Equal(t, []string{
			storedPlain,
			`{"measurement":"app","tags":{"dir":"a D:","original_source":"web"},"fields":{"http_status":200,"original_date":"today","status":"info"}}`,
		}, stored)
	})
}

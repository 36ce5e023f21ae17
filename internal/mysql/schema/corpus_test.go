package schema

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// script is a part of a file in testdata, from one "== name" line to the next.
// A statement ends with ";" and a line break. Tags before it name the servers
// that run it, say [new] if MySQL 5.7 lacks it, say [lost] if Apply must give
// up, or say [unsure] if it may leave a collation unknown. $DB is the database.
type script struct {
	name  string
	steps []step
}

type step struct {
	sql     string
	servers string
	isNew   bool
	lost    bool
	unsure  bool
}

var tagged = regexp.MustCompile(`(?s)^\s*(?:\[(m[^]]+)\] )?(\[new\] )?(\[lost\] )?(\[unsure\] )?(.+)`)

func readScripts(tb testing.TB) []script {
	paths, err := filepath.Glob("testdata/*.sql")
	require.NoError(tb, err)
	var scripts []script
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(tb, err)
		for _, part := range strings.Split("\n"+string(text), "\n== ")[1:] {
			name, body, _ := strings.Cut(part, "\n")
			s := script{name: name}
			for statement := range strings.SplitSeq(strings.TrimRight(body, ";\n"), ";\n") {
				match := tagged.FindStringSubmatch(statement)
				s.steps = append(s.steps, step{servers: match[1], isNew: match[2] != "", lost: match[3] != "", unsure: match[4] != "", sql: match[5]})
			}
			scripts = append(scripts, s)
		}
	}
	require.NotEmpty(tb, scripts)
	return scripts
}

func TestCorpusMatchesTheServer(t *testing.T) {
	onServers(t, testserver.AllFlavors, func(t *testing.T, server *testserver.MySQL) {
		for _, s := range readScripts(t) {
			steps := slices.DeleteFunc(s.steps, func(s step) bool {
				return !strings.HasPrefix(string(server.Flavor), s.servers) || s.isNew && server.Flavor == testserver.MySQL57
			})
			if len(steps) == 0 {
				continue
			}
			t.Run(s.name, func(t *testing.T) {
				f := newFollower(t, server)
				for _, step := range steps {
					f.unsure = nil
					lost, err := f.run(strings.ReplaceAll(step.sql, "$DB", f.database))
					assert.NoError(t, err, step.sql)
					assert.Equal(t, step.lost, len(lost) > 0, "lost %v: %s", lost, step.sql)
					assert.True(t, step.unsure || f.unsure == nil, "a collation is unknown: %s", step.sql)
				}
			})
		}
	})
}

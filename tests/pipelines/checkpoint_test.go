package pipelines_test

import (
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// home is a directory of configs that follow one database from its latest position.
type home struct {
	*testbinary.Pipeline
	*history
	t *testing.T
}

func newHome(t *testing.T) home { return home{pipeline(t, ""), newHistory(t), t} }

func (h home) configure(name, fields, rest string) {
	h.WriteFile(name, fmt.Sprintf("input: {mysql_binlog: {dsn: %q, tables: [%s.*], stop_at_end: true, %s}}\nhttp: {enabled: false}\n%s",
		h.DSN(), h.database, fields, rest))
}

func (h home) insert(id int64) change {
	h.Exec(h.t, h.database, fmt.Sprintf("INSERT INTO users (id, n) VALUES (%d, %[1]d)", id))
	return change{id: id, n: id}
}

// from returns the same user's process, in another directory.
func (h home) from(dir string) *testbinary.Pipeline {
	elsewhere := *h.Pipeline
	elsewhere.Dir = dir
	return &elsewhere
}

func (h home) requireFile(name string, want ...change) {
	h.t.Helper()
	require.Equal(h.t, want, parseChanges(linesOf(h.Pipeline, name)))
}

const toStdout = "output: {stdout: {}}"

func toFile(name string) string { return "output: {file: {path: " + name + "}}" }

func TestTwoConfigsInOneDirectoryKeepTheirOwnPositions(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.configure("cache.yaml", "", toFile("cache"))
	h.configure("index.yaml", "start_from: snapshot", toFile("index"))
	first := h.insert(1)
	h.Command("run", "cache.yaml").Succeeds()
	second := h.insert(2)
	h.Command("run", "index.yaml").Succeeds()
	third := h.insert(3)
	h.Command("run", "index.yaml").Succeeds()
	h.Command("run", "cache.yaml").Succeeds()
	h.requireFile("cache", second, third)
	h.requireFile("index", first, second, third)
	require.Contains(t, h.Command("checkpoint", "show", "index.yaml").Succeeds().Stdout(), "mysql_binlog.index")
}

func TestAnotherPipelineIsRefusedACheckpointUntilItAdoptsIt(t *testing.T) {
	t.Parallel()
	inRedis := fmt.Sprintf("\ncache_resources: [{label: c, redis_checkpoint: {url: %q, lease: 2s}}]", testserver.StartRedis(t).URL())
	for name, c := range map[string]struct{ fields, old, new string }{
		"a named directory": {"checkpoint: {path: state}", toFile("old"), toStdout},
		"a default key":     {"checkpoint: {cache: c}", toFile("old") + inRedis, toStdout + inRedis},
		"an edited copy":    {"", toStdout, toStdout + "\npipeline: {processors: [{noop: {}}]}"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHome(t)
			h.configure("old.yaml", c.fields, c.old)
			h.configure("new.yaml", c.fields, c.new)
			h.Command("run", "old.yaml").Succeeds()
			missed := h.insert(1)
			h.Command("doctor", "new.yaml").FailsWith("belongs to another pipeline")
			require.Empty(t, h.Command("run", "new.yaml").FailsWith("belongs to another pipeline", "old.yaml", "checkpoint adopt").Lines())
			h.Command("checkpoint", "adopt", "new.yaml").Succeeds()
			require.Equal(t, []change{missed}, parseChanges(h.Command("run", "new.yaml").Succeeds().Lines()))
			h.Command("run", "old.yaml").FailsWith("checkpoint")
		})
	}
}

func TestAPipelineKeepsItsCheckpointThroughEditsAndMoves(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	resumes := func(p *testbinary.Pipeline, config string, id int64) {
		t.Helper()
		want := h.insert(id)
		require.Equal(t, []change{want}, parseChanges(p.Command("run", config).Succeeds().Lines()))
	}
	h.configure("a.yaml", "", toFile("out"))
	h.Command("run", "a.yaml").Succeeds()
	h.configure("a.yaml", "", toStdout)
	resumes(h.Pipeline, "a.yaml", 1)

	require.NoError(t, os.Remove(filepath.Join(h.Dir, "a.yaml")))
	h.configure("renamed.yaml", "max_batch_count: 5", toStdout)
	resumes(h.Pipeline, "renamed.yaml", 2)

	copied := t.TempDir()
	require.NoError(t, os.CopyFS(copied, os.DirFS(h.Dir)))
	resumes(h.from(copied), "renamed.yaml", 3)
}

func TestAConfigThatIsStartedFromAnotherDirectoryStops(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fields                   string
		isAnotherUser, isOldOnly bool
	}{
		"default":         {},
		"a relative path": {fields: "checkpoint: {path: state}"},
		"a snapshot":      {fields: "start_from: snapshot"},
		"another user":    {isAnotherUser: true},
		"no trail":        {isAnotherUser: true, isOldOnly: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := newHome(t)
			h.configure("a.yaml", c.fields, toFile("out"))
			config, usual := filepath.Join(h.Dir, "a.yaml"), h.from(t.TempDir())
			if c.isOldOnly {
				usual = h.Pipeline
			}
			usual.Command("run", config).Succeeds()
			if c.isOldOnly { // as an earlier release left it
				require.NoError(t, os.RemoveAll(filepath.Join(h.Dir, "sluice-state/.trails")))
				require.NoError(t, os.Remove(filepath.Join(h.Dir, "sluice-state/mysql_binlog/pipeline.json")))
			}
			missed, other := h.insert(1), h.from(t.TempDir())
			if c.isAnotherUser {
				other.Env = append(other.Env, "XDG_STATE_HOME="+t.TempDir())
			}
			other.Command("run", config).FailsWith("has its checkpoint in " + usual.Dir)
			usual.Command("run", config).Succeeds()
			require.Equal(t, []change{missed}, parseChanges(linesOf(usual, "out")))
		})
	}
}

func TestALostCheckpointIsNoFirstStart(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.configure("a.yaml", "", toStdout)
	h.Command("run", "a.yaml").Succeeds()
	position, missed := h.Position(t), h.insert(1)
	require.NoError(t, os.RemoveAll(filepath.Join(h.Dir, "sluice-state")))
	h.Command("run", "a.yaml").FailsWith("is gone", "checkpoint set")
	h.Command("checkpoint", "set", "a.yaml", position).Succeeds()
	require.Equal(t, []change{missed}, parseChanges(h.Command("run", "a.yaml").Succeeds().Lines()))
}

// The entry is as the first release that had it wrote it, on another machine.
func TestAStoredOwnerIsStillUnderstood(t *testing.T) {
	t.Parallel()
	h := newHome(t)
	h.configure("a.yaml", "", toStdout)
	h.Command("run", "a.yaml").Succeeds()
	state := `{"file":"/etc/sluice/config.yaml","relative":"../../../etc/sluice/config.yaml","host":"pod-1","digest":"0123456789abcdef",` +
		`"source":"0123456789abcdef","tables":[{"prefix":"/"}],"sinks":[{"component":"http_client","names":{"prefix":""},"address":"949090044ba50696"}]}`
	h.WriteFile("sluice-state/mysql_binlog/pipeline.json",
		fmt.Sprintf(`{"version":1,"input":"mysql_binlog","crc32":%d,"state":%s}`, crc32.ChecksumIEEE([]byte(state)), state))

	h.configure("a.yaml", "", "output: {http_client: {url: 'http://127.0.0.1:1/other'}}")
	h.Command("run", "a.yaml").FailsWith("/etc/sluice/config.yaml on pod-1")
	h.configure("a.yaml", "", "output: {http_client: {url: 'http://127.0.0.1:1/rows'}}")
	h.Command("run", "a.yaml").Succeeds()
}

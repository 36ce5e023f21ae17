// Package ship tests what users are given: the binaries, the image, the
// deployment files, the examples and the manual.
package ship

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const module = "github.com/sluice/sluice"

var (
	root        = testbinary.Root()
	mysqlConfig = filepath.Join(root, "config", "mysql.yaml")
)

func TestMain(m *testing.M) {
	defer testserver.StopShared()
	m.Run()
}

func long(t *testing.T, why string) {
	if os.Getenv("SLUICE_LONG") == "" {
		t.Skipf("%s: set SLUICE_LONG=1", why)
	}
}

// tool finds a program in one of the folders of scripts/install-servers, or on the PATH.
func tool(t *testing.T, folder, name string) string {
	t.Helper()
	return testserver.Program(t, filepath.Join(testserver.InstallDir(), folder, "bin", name), name)
}

// shell runs programs that must succeed.
type shell struct {
	dir string
	env []string
}

func (s shell) run(t *testing.T, program string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, append(os.Environ(), s.env...), &stderr
	testserver.DieWithTests(cmd)
	out, err := cmd.Output()
	require.NoError(t, err, "%s %s\n%s%s", program, strings.Join(args, " "), out, &stderr)
	return string(out)
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

// filesIn returns the paths, from the repository's top, of a folder's files with that ending.
func filesIn(t *testing.T, folder, ending string) (paths []string) {
	t.Helper()
	require.NoError(t, fs.WalkDir(os.DirFS(root), folder, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(path, ending) {
			paths = append(paths, path)
		}
		return err
	}))
	require.NotEmpty(t, paths)
	return paths
}

// shop is a table in a real MySQL, with the variables that point config/mysql.yaml at it.
type shop struct {
	server   *testserver.MySQL
	database string
	env      []string
}

func newShop(t *testing.T) shop {
	server := testserver.SharedMySQL(t, testserver.MySQL84)
	database := server.NewDatabase(t)
	server.Exec(t, database, "CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20))", "INSERT INTO orders VALUES (1, 'before')")
	return shop{server, database, []string{"MYSQL_DSN=" + server.DSN(), "MYSQL_TABLES=" + database + ".*"}}
}

// requireStreaming follows config/mysql.yaml through a snapshot, a change, a
// stop, and a change that is made while nothing runs.
func (s shop) requireStreaming(t *testing.T, start func() *testbinary.Process, terminate func(*testbinary.Process)) {
	t.Helper()
	first := start()
	awaitChanges(t, first, "snapshot 1 before")
	s.server.Exec(t, s.database, "UPDATE orders SET note = '运行中'")
	awaitChanges(t, first, "snapshot 1 before", "update 1 运行中")
	terminate(first)
	first.Succeeds()

	s.server.Exec(t, s.database, "INSERT INTO orders VALUES (2, 'between')")
	second := start()
	awaitChanges(t, second, "insert 2 between")
	terminate(second)
	second.Succeeds()
}

func awaitChanges(t *testing.T, process *testbinary.Process, want ...string) {
	t.Helper()
	var got []string
	for _, line := range process.AwaitLines(len(want)) {
		var change struct {
			Op    string
			After struct {
				ID   int
				Note string
			}
		}
		require.NoError(t, json.Unmarshal([]byte(line), &change), line)
		got = append(got, fmt.Sprint(change.Op, " ", change.After.ID, " ", change.After.Note))
	}
	require.Equal(t, want, got)
}

// requireBinaryStreams runs config, a copy of config/mysql.yaml, in an empty directory.
func requireBinaryStreams(t *testing.T, binary, config string) {
	t.Helper()
	shop, p := newShop(t), testbinary.New(t, "%s", config)
	p.Binary, p.Env = binary, shop.env
	shop.requireStreaming(t, p.Start, func(process *testbinary.Process) { process.Signal(syscall.SIGTERM) })
}

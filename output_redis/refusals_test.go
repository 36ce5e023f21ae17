package redis

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

func do(t *testing.T, server *testserver.Redis, command string) {
	var args []any
	for arg := range strings.FieldsSeq(command) {
		args = append(args, arg)
	}
	require.NoError(t, server.Client.Do(t.Context(), args...).Err())
}

func TestAServerThatRefusesWritesIsWaitedFor(t *testing.T) {
	t.Parallel()
	type step func(*testing.T, *testserver.Redis)
	run := func(command string) step { return func(t *testing.T, s *testserver.Redis) { do(t, s, command) } }
	await := func(t *testing.T, s *testserver.Redis, text string) {
		require.Eventually(t, func() bool { return strings.Contains(s.Client.Info(t.Context()).Val(), text) }, time.Minute, time.Millisecond)
	}
	for name, c := range map[string]struct {
		cause, cure step
		fix         string
	}{
		"OOM":        {run("config set maxmemory 1"), run("config set maxmemory 0"), "raise its maxmemory"},
		"NOREPLICAS": {run("config set min-replicas-to-write 1"), run("config set min-replicas-to-write 0"), "min-replicas-to-write"},
		"READONLY":   {run("replicaof 127.0.0.1 " + strconv.Itoa(testserver.FreePort(t))), run("replicaof no one"), "master's address"},
		"MISCONF": {func(t *testing.T, s *testserver.Redis) {
			require.NoError(t, os.Mkdir(filepath.Join(filepath.Dir(s.LogPath), "dump.rdb"), 0o700))
			require.NoError(t, s.Client.ConfigSet(t.Context(), "save", "3600 1000000").Err())
			do(t, s, "bgsave")
			await(t, s, "rdb_last_bgsave_status:err")
		}, run("config set stop-writes-on-bgsave-error no"), "free its disk"},
		"LOADING": {func(t *testing.T, s *testserver.Redis) {
			do(t, s, "debug populate 200000")
			do(t, s, "config set key-load-delay 300 loading-process-events-interval-bytes 1024")
			conn, err := net.Dial("tcp", s.Addr) // a client would give up, and send it again
			require.NoError(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			_, err = conn.Write([]byte("debug reload\r\n"))
			require.NoError(t, err)
			await(t, s, "\nloading:1")
		}, run("config set key-load-delay 0"), "has loaded its data"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := testserver.StartRedis(t, "enable-debug-command local", "appendonly no")
			var writers []*writer
			for _, path := range paths {
				// One has its session before the fault, and one must open it.
				writers = append(writers, open(t, server, path.settings), open(t, server, path.settings))
				persist(t, writers[len(writers)-2], set(1, "before"))
			}
			c.cause(t, server)
			for n, w := range writers {
				if name == "OOM" && w.mode == modeInvalidate {
					continue // a full server takes deletes
				}
				err := write(t, w, append(paths[n/2].before, set(1, "after"))...)
				require.ErrorContains(t, err, c.fix, paths[n/2].settings)
				require.Equal(t, failure.Retry, failure.ClassOf(err))
				if name != "OOM" {
					require.ErrorContains(t, w.Check(t.Context()).Err(), "fix: ", paths[n/2].settings)
				}
			}
			c.cure(t, server)
			for n, w := range writers[2:] {
				persist(t, w, append(paths[1+n/2].before, set(10+n, "after"))...)
				require.Equal(t, "after", site{reader: server.Client}.value(t, 10+n))
			}
		})
	}
}

func TestAClusterThatIsDownIsWaitedFor(t *testing.T) {
	t.Parallel()
	masters := testserver.StartRedisCluster(t)
	for _, master := range masters {
		do(t, master, "cluster delslots 0")
	}
	for _, path := range paths {
		err := write(t, open(t, masters[0], "kind: cluster, "+path.settings), set(1, "a"))
		require.ErrorContains(t, err, "give every slot a master", path.settings)
		require.Equal(t, failure.Retry, failure.ClassOf(err))
	}
}

func requireStops(t *testing.T, w *writer, fix string, events ...string) {
	t.Helper()
	for _, err := range []error{w.Check(t.Context()).Err(), write(t, w, events...)} {
		require.ErrorContains(t, err, fix)
		require.Equal(t, failure.Stop, failure.ClassOf(err))
	}
}

func TestACommandThatIsMissingStopsAndEchoesNoRow(t *testing.T) {
	t.Parallel()
	server := testserver.StartRedis(t, `rename-command MULTI ""`, `rename-command MSET ""`)
	requireStops(t, open(t, server, "mode: hash, fence_key: ''"), "allow the command", set(1, "a"))
	err := write(t, open(t, server, "mode: set, fence_key: ''"), set(1, "private"))
	require.Equal(t, failure.Stop, failure.ClassOf(err))
	require.NotContains(t, err.Error(), "private")
}

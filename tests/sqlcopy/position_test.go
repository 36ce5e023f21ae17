package sqlcopy_test

import (
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// keyless is a rig with the table `events`, which has no key, so that a repeat shows as well as a loss.
type keyless struct {
	*rig
	next int
}

func newKeyless(t *testing.T, kind testcopy.Kind) *keyless {
	t.Parallel()
	return withEvents(newRig(t, testcopy.Shared(t, kind)))
}

func withEvents(r *rig) *keyless {
	k := &keyless{rig: r}
	k.exec("CREATE TABLE events (n INT)")
	k.write(3)
	return k
}

// write adds rows in one transaction.
func (k *keyless) write(count int) {
	k.t.Helper()
	values := make([]string, count)
	for i := range values {
		values[i] = fmt.Sprintf("(%d)", k.next)
		k.next++
	}
	k.exec("INSERT INTO events VALUES " + strings.Join(values, ","))
}

func (r *rig) ask(query string) string { return ask(r.target, r.database, query) }

func (r *rig) awaitAnswer(process *testbinary.Process, query, want string) {
	r.t.Helper()
	awaitAnswer(r.t, process, want, func() string { return r.ask(query) })
}

// operate runs a command such as "checkpoint show" on the config.
func (r *rig) operate(command string, arguments ...string) *testbinary.Process {
	return r.pipeline.Command(append(append(strings.Fields(command), testbinary.ConfigFile), arguments...)...)
}

// moveToNewMachine loses all local state.
func (r *rig) moveToNewMachine() { r.pipeline = testbinary.New(r.t, "") }

// backUpLocal returns what puts the local state back as it is now.
func (r *rig) backUpLocal() (restore func()) {
	backup := r.t.TempDir()
	require.NoError(r.t, os.CopyFS(backup, os.DirFS(r.pipeline.Dir)))
	return func() {
		require.NoError(r.t, os.RemoveAll(r.pipeline.Dir))
		require.NoError(r.t, os.CopyFS(r.pipeline.Dir, os.DirFS(backup)))
	}
}

// backUpTarget is backUpLocal for PostgreSQL.
func (k *keyless) backUpTarget() (restore func()) {
	var restoring []string
	for i, table := range []string{k.table("events"), "_sluice.sluice_pipelines", "_sluice.sluice_checkpoints"} {
		k.target.Exec(k.t, fmt.Sprintf("CREATE TABLE backup%d AS TABLE %s", i, table))
		restoring = append(restoring, "DELETE FROM "+table, fmt.Sprintf("INSERT INTO %s TABLE backup%d", table, i))
	}
	return func() { k.target.Exec(k.t, restoring...) }
}

// printToEnd runs the input into stdout, and returns the count of changes.
func (r *rig) printToEnd() int {
	r.pipeline.Configure("input: {mysql_binlog: {dsn: %q, tables: [%s.*], stop_at_end: true}}\noutput: {stdout: {}}", r.source.DSN(), r.database)
	return len(r.pipeline.Start().Succeeds().Lines())
}

func TestTheTargetsPositionWins(t *testing.T) {
	t.Parallel()
	for _, kind := range []testcopy.Kind{testcopy.Postgres, testcopy.MySQL} {
		t.Run(string(kind), func(t *testing.T) {
			k := newKeyless(t, kind)
			k.copyAll()
			makeOlder := k.backUpLocal()
			makeNewer := func() { require.Equal(t, 2, k.printToEnd(), "the local checkpoint follows the target's") }
			damage := func() {
				damaged := 0
				require.NoError(t, filepath.WalkDir(k.pipeline.Dir, func(path string, _ fs.DirEntry, err error) error {
					if strings.HasPrefix(filepath.Base(path), "position") {
						damaged++
						return os.WriteFile(path, []byte("{"), 0o600)
					}
					return err
				}))
				require.Positive(t, damaged)
			}
			skipHistory := func() { k.moveToNewMachine(); k.input = "start_from: latest" }
			for _, upset := range []func(){makeNewer, makeOlder, damage, k.moveToNewMachine, skipHistory} {
				k.write(2)
				upset()
				k.copyAll()
			}
		})
	}
}

func TestATransactionOfSeveralCommitsComesBeforeTheStatementAfterIt(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.copyAll()
	for _, statement := range []string{"TRUNCATE events", "ALTER TABLE events ADD m INT DEFAULT 7"} {
		k.write(15_000)
		k.exec(statement)
	}
	k.copyAll()
}

func TestARestoredTargetCatchesUp(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.copyAll()
	restore := k.backUpTarget()
	k.write(2)
	process := k.start()
	k.awaitEqual(process)

	process.Signal(syscall.SIGSTOP)
	k.target.Exec(t, "SELECT pg_terminate_backend(pid, 10000) FROM pg_locks WHERE locktype = 'advisory' AND database = (SELECT oid FROM pg_database WHERE datname = current_database())")
	restore()
	process.Signal(syscall.SIGCONT)
	k.write(2)
	process.FailsWith("the target has lost transactions")
	k.copyAll()
}

func TestATargetThatHasLostItsPosition(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.copyAll()
	k.target.Exec(t, "DROP SCHEMA _sluice CASCADE")
	k.write(2)
	k.copyAll()

	k.target.Exec(t, "DROP SCHEMA _sluice CASCADE")
	k.write(2)
	k.input = "start_from: latest"
	k.runToEnd().FailsWith("is gone", "connect checkpoint set CONFIG snapshot")
	k.operate("checkpoint set", "snapshot").Succeeds()
	k.copyAll()
}

func TestTheOutputIsAddedToAPipelineWithACheckpoint(t *testing.T) {
	t.Parallel()
	t.Run("and loads the tables", func(t *testing.T) {
		k := newKeyless(t, testcopy.Postgres)
		k.printToEnd()
		k.write(2)
		k.copyAll()
	})
	t.Run("and goes on from there", func(t *testing.T) {
		k := newKeyless(t, testcopy.Postgres)
		k.printToEnd()
		k.write(2)
		k.input = "start_from: latest"
		k.runToEnd().Succeeds()
		require.Equal(t, "3, 4", k.ask("SELECT n FROM ~events ORDER BY n"))
	})
}

func TestAnOperatorsCommandsUseTheTargetsPosition(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.configure(true)
	k.operate("doctor").Succeeds()
	require.Contains(t, k.operate("checkpoint show").Succeeds().Stdout(), "nothing stored")
	require.Empty(t, k.ask("SELECT nspname FROM pg_namespace WHERE nspname = '_sluice'"), "looking changes nothing")

	process := k.start()
	k.awaitEqual(process)
	require.Contains(t, k.operate("checkpoint show").Succeeds().Stdout(), "sluice_checkpoints")
	k.operate("doctor").Succeeds()
	k.target.Exec(t, "UPDATE "+k.table("events")+" SET n = 9 WHERE n = 1")
	k.operate("snapshot", k.database+".events").Succeeds()
	k.write(2)
	k.awaitEqual(process)
	process.Stop()

	k.write(1)
	k.operate("checkpoint set", "latest").Succeeds()
	k.write(1)
	k.moveToNewMachine()
	k.runToEnd().Succeeds()
	k.write(1)
	file, offset, _ := strings.Cut(k.source.Position(t), ":")
	k.write(1)
	k.pipeline.WriteFile("foreign", fmt.Sprintf(`{"file":%q,"pos":%s}`, file, offset))
	k.operate("checkpoint import", "foreign").Succeeds()
	k.runToEnd().Succeeds()
	require.Equal(t, "0, 1, 2, 3, 4, 6, 8", k.ask("SELECT n FROM ~events ORDER BY n"))

	k.operate("checkpoint set", "snapshot").Succeeds()
	k.copyAll()
}

func TestPipelinesInOneTargetAreToldApart(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.exec("CREATE TABLE b (n INT)", "CREATE TABLE c (n INT)")
	follow := func(r *rig, tables ...string) {
		r.input = "tables: [" + k.database + "." + strings.Join(tables, ", "+k.database+".") + "]"
	}
	write := func() { k.write(1); k.exec("INSERT INTO b VALUES (1)", "INSERT INTO c VALUES (1)") }
	other := *k.rig
	other.moveToNewMachine()

	follow(k.rig, "b")
	k.runToEnd().Succeeds()
	write()
	follow(k.rig, "b", "c")
	k.runToEnd().Succeeds()
	follow(&other, "events")
	first, second := k.start(), other.start()
	write()
	k.awaitEqual(first)
	first.Stop()
	second.Stop()

	write()
	other.moveToNewMachine()
	follow(&other, "ev*")
	_, advice, _ := strings.Cut(other.runToEnd().FailsWith("if this pipeline replaces that one").Log(), "set id: ")
	other.output = "id: " + strconv.Quote(strings.Trim(strings.Fields(advice)[0], `\"`))
	require.Contains(t, other.runToEnd().Succeeds().Log(), "Resuming from the stored position")
	k.copyAll()
}

func TestANewPipelineDoesNotTakeTheIDOfAnEditedOne(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.exec("CREATE TABLE b (n INT)", "INSERT INTO b VALUES (1)")
	other := *k.rig
	other.moveToNewMachine()
	other.input = "tables: [" + k.database + ".events]"
	k.input = other.input
	k.runToEnd().Succeeds()
	k.write(1)
	k.input = "tables: [" + k.database + ".b]"
	k.runToEnd().Succeeds()
	other.runToEnd().FailsWith("other tables or pipelines write to it", "drop the table in the target")
	k.target.Exec(t, "DROP TABLE "+k.table("events"))
	other.copyAll()
	require.Equal(t, "2", k.ask("SELECT count(*) FROM _sluice.sluice_pipelines"))
}

func TestANewerProcessFencesAnOlder(t *testing.T) {
	t.Parallel()
	testcopy.EachTarget(t, func(t *testing.T, target *testcopy.Target) {
		k := withEvents(newRig(t, target))
		oldest := k.start()
		k.awaitEqual(oldest)
		k.moveToNewMachine()
		older := k.start().AwaitReady()
		k.write(1)
		oldest.FailsWith("has taken over")
		k.awaitEqual(older)

		// A lock on the table holds the older one in its transaction until it is paused.
		blocker, err := target.DB.Begin()
		require.NoError(t, err)
		lock, waiting := "SELECT * FROM "+k.table("events")+" FOR UPDATE", "SELECT count(*) FROM information_schema.processlist WHERE id <> connection_id() AND info LIKE '%"+k.database+"%'"
		if target.Kind == testcopy.Postgres {
			lock, waiting = "LOCK "+k.table("events"), "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
		}
		_, err = blocker.Exec(lock)
		require.NoError(t, err)
		k.write(2000)
		k.awaitAnswer(older, waiting, "1")
		older.Signal(syscall.SIGSTOP)
		require.NoError(t, blocker.Rollback())

		k.moveToNewMachine()
		newest := k.start().AwaitReady()
		k.write(1)
		k.awaitEqual(newest)
		older.Signal(syscall.SIGCONT)
		older.FailsWith("has taken over")
		k.write(1)
		k.awaitEqual(newest)
	})
}

func TestAStandbyTakesTheCopyOver(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.input = "checkpoint: {cache: leases}"
	k.sections = fmt.Sprintf("cache_resources: [{label: leases, redis_checkpoint: {url: %q, lease: 2s}}]", testserver.StartRedis(t).URL())
	first := k.start()
	k.awaitEqual(first)
	k.moveToNewMachine()
	second := k.start()
	second.AwaitLog("Standing by")
	k.write(1)
	k.awaitEqual(first)

	k.write(5000)
	first.Signal(syscall.SIGSTOP)
	k.write(1)
	k.awaitEqual(second)
	first.Signal(syscall.SIGCONT)
	first.Await("a step down", func() bool {
		_, after, _ := strings.Cut(first.Log(), "No longer leading")
		return strings.Contains(after, "Standing by")
	})
	k.write(5000)
	second.Kill()
	k.write(1)
	k.awaitEqual(first)
	first.Stop()
}

func get(url string) (code int, body string) {
	response, err := http.Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func TestWhileTheTargetIsDown(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	proxy, address := testserver.StartProxy(t, k.target.Addr()), fmt.Sprint("127.0.0.1:", testserver.FreePort(t))
	k.pipeline.Configure("input: {mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot, stall_timeout: 1s}}\noutput: {sql_writer: {dsn: %q}}\nhttp: {address: %q}",
		k.source.DSN(), k.database, strings.Replace(k.target.DSN(), k.target.Addr(), proxy.Addr, 1), address)
	awaitCode := func(process *testbinary.Process, want int) {
		t.Helper()
		process.Await(fmt.Sprint(want, " from /isready"), func() bool { code, _ := get("http://" + address + "/isready"); return code == want })
	}
	awaitOutage := func(process *testbinary.Process) {
		t.Helper()
		process.AwaitLog("will be retried")
		awaitCode(process, http.StatusServiceUnavailable)
		_, status := get("http://" + address + "/status")
		require.Contains(t, status, proxy.Addr)
	}

	proxy.Redirect("")
	process := k.pipeline.Start()
	awaitOutage(process)
	process.Stop()

	process = k.pipeline.Start()
	proxy.Redirect(k.target.Addr())
	k.awaitEqual(process)
	awaitCode(process, http.StatusOK)
	proxy.Redirect("")
	k.write(1)
	process.AwaitLog("Committing failed")
	awaitOutage(process)
	proxy.Redirect(k.target.Addr())
	k.awaitEqual(process)
	awaitCode(process, http.StatusOK)

	proxy.Silence()
	k.write(1)
	awaitCode(process, http.StatusServiceUnavailable)
	process.Stop()
	k.awaitEqual(k.pipeline.Start())
}

func TestATargetOnTheSourcesOwnServer(t *testing.T) {
	t.Parallel()
	target := testcopy.Start(t, testcopy.MariaDB) // which no other test writes to
	k := withEvents(newRigFrom(t, target.MySQL, target))
	k.runToEnd().FailsWith("would be copied onto itself")
	require.Equal(t, "3", k.ask("SELECT count(*) FROM ~events"))

	k.moveToNewMachine()
	k.input, k.output = "tables: ['*.events', '_sluice.*']", "table: 'copy.${! @table }_copy'"
	process := k.start()
	const commits = "SELECT max(last_commit) FROM _sluice.sluice_pipelines"
	k.awaitAnswer(process, "SELECT count(*) FROM copy.events_copy", "3")
	k.write(1)
	k.awaitAnswer(process, "SELECT count(*) FROM copy.events_copy", "4")
	process.Await("a quiet target", func() bool {
		before := k.ask(commits)
		k.ask("SELECT sleep(0.3)")
		return k.ask(commits) == before
	})
	process.Stop()
}

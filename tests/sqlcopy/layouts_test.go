package sqlcopy_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
)

// asProgram makes the test binary a user's own build of `connect`, which saves linking another.
const asProgram = "SQLCOPY_AS_PROGRAM"

func init() {
	if os.Getenv(asProgram) == "" {
		return
	}
	var calls atomic.Int64
	sluice.RegisterChangeHandler("flaky", func(context.Context, sluice.Change) error {
		if call := calls.Add(1); call == 2 || call == 150 {
			return sluice.Retry(io.ErrUnexpectedEOF)
		}
		return nil
	})
	sluice.Main()
	os.Exit(0)
}

// layOut writes a config, in which $input and $writer are the usual fields of mysql_binlog and sql_writer.
func (r *rig) layOut(config string) {
	r.pipeline.Configure("%s", strings.NewReplacer(
		"$input", fmt.Sprintf("dsn: %q, tables: [%s.*], start_from: snapshot", r.source.DSN(), r.database),
		"$writer", fmt.Sprintf("dsn: %q", r.target.DSN()), "$db", r.database,
	).Replace(config))
}

// requireExactThroughKills makes each restart repeat changes, unless the target has the position.
func (k *keyless) requireExactThroughKills(start func() *testbinary.Process) {
	k.t.Helper()
	process := start()
	k.awaitEqual(process)
	for range 2 {
		k.write(300)
		k.write(1)
		k.awaitEqual(process)
		k.write(300)
		process.Kill()
		process = start()
	}
	k.write(1)
	k.awaitEqual(process)
	process.Stop()
}

func TestLayoutsThatStayExact(t *testing.T) {
	t.Parallel()
	const input, output = "input: {mysql_binlog: {$input}}\n", "\noutput: {sql_writer: {$writer}}"
	for name, config := range map[string]string{
		"resource": input + "output: {resource: copy}\noutput_resources: [{label: copy, sql_writer: {$writer}}]",
		"split":    input + "pipeline: {threads: 4, processors: [split: {size: 7}]}" + output,
		"lanes":    "input: {mysql_binlog: {$input, lanes: 4}}" + output,
		"switch":   input + "output: {switch: {cases: [{check: '@table == \"events\"', output: {sql_writer: {$writer}}}, {output: {drop: {}}}]}}",
		"batching": input + "output: {broker: {outputs: [sql_writer: {$writer}], batching: {count: 50, period: 10ms}}}",
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeyless(t, testcopy.Postgres)
			k.layOut(config)
			k.requireExactThroughKills(k.pipeline.Start)
		})
	}
}

func TestACopyInStreamsMode(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	k.layOut("input: {mysql_binlog: {$input}}\noutput: {sql_writer: {$writer}}")
	config, err := os.ReadFile(filepath.Join(k.pipeline.Dir, testbinary.ConfigFile))
	require.NoError(t, err)
	stream, _, _ := strings.Cut(string(config), "\nhttp:")
	k.pipeline.WriteFile("copy.yaml", stream)
	k.pipeline.Configure("")
	k.requireExactThroughKills(func() *testbinary.Process {
		return k.pipeline.Command("streams", "-o", testbinary.ConfigFile, "copy.yaml")
	})
}

func TestACopyBehindAGoFunction(t *testing.T) {
	k := newKeyless(t, testcopy.Postgres)
	self, err := os.Executable()
	require.NoError(t, err)
	k.pipeline.Binary, k.pipeline.Env = self, []string{asProgram + "=1"}
	k.layOut("input: {mysql_binlog: {$input}}\npipeline: {processors: [flaky: {}]}\noutput: {sql_writer: {$writer}}")
	k.requireExactThroughKills(k.pipeline.Start)
}

func TestACopyBesideAnOutputThatFails(t *testing.T) {
	t.Parallel()
	for name, output := range map[string]string{
		"fan_out":    "{broker: {pattern: fan_out, outputs: [sql_writer: {$writer}, http_client: {url: %q, retries: 0}]}}",
		"fail_fast":  "{broker: {pattern: fan_out_fail_fast, outputs: [sql_writer: {$writer}, http_client: {url: %q, retries: 0}]}}",
		"in a retry": "{retry: {output: {broker: {pattern: fan_out_fail_fast, outputs: [sql_writer: {$writer}, http_client: {url: %q, retries: 0}]}}}}",
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeyless(t, testcopy.Postgres)
			var seen sync.Map
			var requests atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if n := requests.Add(1); n == 2 || n == 20 || n == 21 || n == 60 {
					w.WriteHeader(http.StatusServiceUnavailable)
				} else {
					seen.Store(gjson.GetBytes(body, "after.n").Int(), true)
				}
			}))
			t.Cleanup(server.Close)
			k.layOut("input: {mysql_binlog: {$input}}\noutput: " + fmt.Sprintf(output, server.URL))
			process := k.pipeline.Start()
			k.awaitEqual(process)
			for range 10 {
				k.write(10)
			}
			k.awaitEqual(process)
			for n := range k.next {
				_, isSeen := seen.Load(int64(n))
				require.True(t, isSeen, n)
			}
		})
	}
}

func TestProcessorsMayDropTheEndOfATransaction(t *testing.T) {
	t.Parallel()
	for name, processor := range map[string]string{
		"mapping":  `mapping: 'root = if this.after.n > 3 && this.after.n < 5003 { deleted() }'`,
		"filter":   `change_filter: {rules: [where: this.n <= 3 || this.n >= 5003]}`,
		"branched": `switch: [{check: 'this.after.n > 3 && this.after.n < 5003', processors: [mapping: root = deleted()]}]`,
	} {
		t.Run(name, func(t *testing.T) {
			k := newKeyless(t, testcopy.Postgres)
			k.sections = "pipeline: {processors: [{" + processor + "}]}"
			const query = "SELECT n FROM ~events ORDER BY n"
			process := k.start()
			k.awaitAnswer(process, query, "0, 1, 2")
			k.write(4000)
			k.awaitAnswer(process, query, "0, 1, 2, 3")
			k.write(1000)
			k.write(1)
			k.awaitAnswer(process, query, "0, 1, 2, 3, 5003")
			process.Kill()
			k.runToEnd().Succeeds()
			require.Equal(t, "0, 1, 2, 3, 5003", k.ask(query))
		})
	}
}

func TestTwoInputsIntoOneOutput(t *testing.T) {
	t.Parallel()
	for name, id := range map[string]string{"unnamed": `""`, "named": "both"} {
		t.Run(name, func(t *testing.T) {
			k := newKeyless(t, testcopy.Postgres)
			other := withEvents(newRig(t, k.target))
			k.layOut(fmt.Sprintf(`input: {broker: {inputs: [{label: a, mysql_binlog: {$input}}, {label: b, mysql_binlog: {dsn: %q, tables: [%s.*], start_from: snapshot}}]}}
output: {sql_writer: {$writer, id: %s}}`, other.source.DSN(), other.database, id))
			k.requireExactThroughKills(func() *testbinary.Process {
				process := k.pipeline.Start()
				other.write(100)
				other.awaitEqual(process)
				return process
			})
			other.requireEqual()
		})
	}
}

func TestTwoWritersInOneStreamWriteByKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, testcopy.Shared(t, testcopy.Postgres))
	second := *r
	second.target = testcopy.Shared(t, testcopy.MySQL)
	r.exec("CREATE TABLE t (id INT PRIMARY KEY, n INT)", "INSERT INTO t VALUES (1, 1), (2, 2)")
	r.layOut(fmt.Sprintf("input: {mysql_binlog: {$input}}\noutput: {broker: {outputs: [sql_writer: {$writer}, sql_writer: {dsn: %q}]}}", second.target.DSN()))
	for _, statement := range []string{"UPDATE t SET id = id + 10", "DELETE FROM t WHERE n = 1"} {
		process := r.pipeline.Start().AwaitReady()
		r.exec(statement)
		r.awaitEqual(process)
		second.awaitEqual(process)
		process.Kill()
	}
	withEvents(r)
	r.pipeline.Start().FailsWith("has no key", "a change may come twice")
}

func TestARowThatTheTargetRefuses(t *testing.T) {
	t.Parallel()
	const large = 30_000 // rows, which take several commits
	for _, c := range []struct {
		name, fields string
		rows         int
	}{
		{"stops", "", 3}, {"stops a large transaction", "", large},
		{"is skipped", "on_reject: skip", 3},
		{"is a dead letter", "dead_letter: {stdout: {}}", 3}, {"is a dead letter of a large transaction", "dead_letter: {stdout: {}}", large},
	} {
		t.Run(c.name, func(t *testing.T) {
			k := newKeyless(t, testcopy.Postgres)
			k.input = c.fields
			k.copyAll()
			k.target.Exec(t, "ALTER TABLE "+k.table("events")+" ADD CONSTRAINT picky CHECK (n <> 8)")
			k.write(2)
			k.write(2)
			k.write(c.rows)
			k.write(2)
			process := k.runToEnd()
			if c.fields == "" {
				process.FailsWith("was rejected", "picky")
				require.Equal(t, "7 7", k.ask(countEvents))
				k.target.Exec(t, "ALTER TABLE "+k.table("events")+" DROP CONSTRAINT picky")
				k.copyAll()
				return
			}
			letters := process.Succeeds().Lines()
			require.Equal(t, fmt.Sprint(k.next-1, k.next-1), k.ask(countEvents))
			if strings.HasPrefix(c.fields, "dead_letter") {
				require.Len(t, letters, 1)
				require.Regexp(t, `n\\?":8\b`, letters[0])
				require.Contains(t, letters[0], "picky")
			}
		})
	}
}

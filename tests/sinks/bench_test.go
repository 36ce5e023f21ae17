package sinks

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// Sluice does the whole job, from MySQL's binlog. Its peers only send what was
// made for them beforehand.

const farAway = 20 * time.Millisecond

var articles = testbench.Table{
	Columns: "id INT PRIMARY KEY, body TEXT",
	Values:  "n, REPEAT(CONCAT(SHA2(n, 224), ' 杭州 \"quoted\" '), 200)",
}

// load is a backlog and its rows as JSON. Row i has the id i+1.
type load struct {
	testbench.Backlog
	rows []string
}

func newLoad(b *testing.B, table testbench.Table, count int) load {
	l := load{Backlog: testbench.WriteBacklog(b, testserver.StartMySQL(b, testserver.MySQL84, "--innodb-buffer-pool-size=1G", "--innodb-redo-log-capacity=1G"), table, 1, count, 1000)}
	cmd := l.connect(b, testbench.Binary, 1, "stdout: {}")
	eachLine := testbench.Capture(b, cmd)
	require.NoError(b, cmd.Run())
	eachLine(func(line []byte) { l.rows = append(l.rows, strings.Clone(gjson.GetBytes(line, "after").Raw)) })
	require.Len(b, l.rows, l.Rows)
	return l
}

// loads makes each size of a table once, for all the shapes of a benchmark.
func loads(b *testing.B, table testbench.Table) func(count int) load {
	made := map[int]load{}
	return func(count int) load {
		if _, ok := made[count]; !ok {
			made[count] = newLoad(b, table, count)
		}
		return made[count]
	}
}

func (l load) connect(b *testing.B, by testbench.Interface, lanes int, output string, args ...any) *exec.Cmd {
	input := strings.Replace(l.Input(), "{", fmt.Sprintf("{lanes: %d, ", max(lanes, 1)), 1)
	return by.Command(b, testbinary.New(b, "input: {%s}\noutput:\n  %s", input, fmt.Sprintf(output, args...)))
}

// layout is how a sink keeps a load's rows.
type layout struct {
	// column names a row's copy, and is id if it is empty.
	column   string
	isMapped bool
}

// hotColumn has 5,003 values, so every full batch writes each of them.
const hotColumn = "weight"

const ordinaryMapping = `root = this.without("note").merge({"bulky": this.quantity > 25})`

func (y layout) name() string {
	if y.column == "" {
		return "${! this.key.id }"
	}
	return "${! this.after." + y.column + " }"
}

// mapping is a setting that ends in a comma, or empty.
func (y layout) mapping(field string) string {
	if !y.isMapped {
		return ""
	}
	return fmt.Sprintf("%s: '%s',", field, ordinaryMapping)
}

// requireRows compares the last row of each name with its copy. A mapping may order and spell members in its own way.
func (l load) requireRows(b *testing.B, y layout, copies map[string]string) {
	last := make(map[string]string, len(copies))
	for _, row := range l.rows {
		last[gjson.Get(row, cmp.Or(y.column, "id")).Raw] = row
	}
	require.Equal(b, len(last), len(copies))
	for name, row := range last {
		isEqual := copies[name] == row
		if y.isMapped {
			want, got := gjson.GetMany(row, "email", "created", "quantity"), gjson.GetMany(copies[name], "email", "created", "bulky", "note")
			isEqual = got[0].Str == want[0].Str && got[1].Str == want[1].Str && got[2].Bool() == (want[2].Int() > 25) && !got[3].Exists()
		}
		if !isEqual {
			b.Fatalf("%s is no copy of %s", copies[name], row)
		}
	}
}

// shape is a job for either sink.
type shape struct {
	name, settings string
	layout
	lanes int
	load  func(int) load
	rows  int
	// hasTwin runs it across a network too. The other two add the peer and the Go API.
	hasTwin, hasPeer, twinHasPeer bool
}

// run gives work the server's address, and then that of a distant proxy.
func (s shape) run(b *testing.B, near, far string, work func(b *testing.B, l load, address string, hasPeer bool)) {
	testbench.Shape(b, s.name, s.rows, func(b *testing.B, rows int) { work(b, s.load(rows), near, s.hasPeer) })
	if s.hasTwin {
		testbench.Shape(b, s.name+"-20ms-away", s.rows, func(b *testing.B, rows int) { work(b, s.load(rows), far, s.twinHasPeer) })
	}
}

func interfaces(hasPeer bool) []testbench.Interface {
	if hasPeer {
		return testbench.Interfaces
	}
	return []testbench.Interface{testbench.Binary}
}

// measure also reports the server's CPU, which sets the pace of a peer that only sends.
func measure(b *testing.B, by string, rows int, serverSeconds func() float64, next func(*testing.B) (*exec.Cmd, func())) {
	b.Run("by="+by, func(b *testing.B) {
		var spent float64
		testbench.Measure(b, rows, func() (*exec.Cmd, func()) {
			cmd, check := next(b)
			before := serverSeconds()
			return cmd, func() {
				spent = serverSeconds() - before
				check()
			}
		})
		b.ReportMetric(spent*1e9/float64(rows), "server-cpu-ns/row")
	})
}

func BenchmarkRedis(b *testing.B) {
	cli, server := testserver.Program(b, "redis-cli"), testserver.StartRedis(b, "appendonly no")
	far, undelayed := testserver.StartDistantProxy(b, server.Addr, farAway), testserver.StartDistantProxy(b, server.Addr, 0)
	orders, large := loads(b, testbench.Orders), loads(b, articles)
	set := func(key, row string) [][]string { return [][]string{{"SET", key, row}} }
	commands := map[string]func(key, row string) [][]string{
		"mode: set":          set,
		"mode: set, ttl: 1h": func(key, row string) [][]string { return [][]string{{"SET", key, row, "PX", "3600000"}} },
		"mode: invalidate":   func(key, _ string) [][]string { return [][]string{{"DEL", key}} },
		"mode: hash": func(key, row string) [][]string {
			return [][]string{{"MULTI"}, {"DEL", key}, append([]string{"HSET", key}, hashFields(row)...), {"EXEC"}}
		},
	}
	for _, s := range []shape{
		{name: "set", settings: "mode: set", load: orders, rows: 100_000, hasTwin: true, hasPeer: true, twinHasPeer: true},
		{name: "set-hot-keys", settings: "mode: set", layout: layout{column: hotColumn}, load: orders, rows: 100_000, hasTwin: true},
		{name: "set-mapped", settings: "mode: set", layout: layout{isMapped: true}, load: orders, rows: 30_000, hasTwin: true},
		{name: "set-32-lanes", settings: "mode: set", lanes: 32, load: orders, rows: 100_000, hasTwin: true},
		{name: "set-14kB", settings: "mode: set", load: large, rows: 3_000, hasPeer: true},
		{name: "set-ttl", settings: "mode: set, ttl: 1h", load: orders, rows: 30_000, hasPeer: true},
		{name: "invalidate", settings: "mode: invalidate", load: orders, rows: 100_000, hasTwin: true, hasPeer: true},
		{name: "hash", settings: "mode: hash", load: orders, rows: 30_000, hasTwin: true, hasPeer: true},
	} {
		s.run(b, server.Addr, far, func(b *testing.B, l load, address string, hasPeer bool) {
			prepare := func(b *testing.B) (check func()) {
				require.NoError(b, server.Client.Do(b.Context(), "flushall", "sync").Err())
				switch s.name {
				case "invalidate":
					fill := exec.Command(cli, "-u", server.URL(), "--pipe")
					fill.Stdin = l.commandFile(b, set)
					require.NoError(b, fill.Run())
					return func() { require.Zero(b, server.Client.DBSize(b.Context()).Val()) }
				case "hash":
					return func() { l.requireHashes(b, server.Client) }
				}
				return func() { l.requireRows(b, s.layout, cached(b, server, "order:")) }
			}
			contend := func(name string, command func(*testing.B) *exec.Cmd) {
				measure(b, name, l.Rows, func() float64 { return redisCPU(b, server) },
					func(b *testing.B) (*exec.Cmd, func()) { return command(b), prepare(b) })
			}
			ours := func(by testbench.Interface, address string) func(*testing.B) *exec.Cmd {
				return func(b *testing.B) *exec.Cmd {
					return l.connect(b, by, s.lanes, "redis_writer: {url: 'redis://%s', key: 'order:%s', %s %s}", address, s.layout.name(), s.mapping("value"), s.settings)
				}
			}
			for _, by := range interfaces(hasPeer) {
				contend(string(by), ours(by, address))
			}
			if address == far {
				contend(testbench.NoDelay, ours(testbench.Binary, undelayed))
			}
			if hasPeer {
				contend("redis-cli", func(b *testing.B) *exec.Cmd {
					cmd := exec.Command(cli, "-u", "redis://"+address, "--pipe")
					cmd.Stdin = l.commandFile(b, commands[s.settings])
					return cmd
				})
			}
			if hasPeer && address == server.Addr {
				l.MeasureReading(b)
			}
		})
	}
}

// redisCPU is in seconds.
func redisCPU(b *testing.B, server *testserver.Redis) (seconds float64) {
	info := server.Client.InfoMap(b.Context(), "cpu")
	for _, name := range []string{"used_cpu_sys", "used_cpu_user"} {
		part, err := strconv.ParseFloat(info.Item("CPU", name), 64)
		require.NoError(b, err)
		seconds += part
	}
	return seconds
}

func hashFields(row string) (texts []string) {
	gjson.Parse(row).ForEach(func(name, value gjson.Result) bool {
		if value.Type == gjson.String {
			texts = append(texts, name.Str, value.Str)
		} else if value.Type != gjson.Null {
			texts = append(texts, name.Str, value.Raw)
		}
		return true
	})
	return texts
}

func (l load) requireHashes(b *testing.B, client *redis.Client) {
	require.Equal(b, l.Rows, len(client.Keys(b.Context(), "order:*").Val()))
	const step = 1000
	for first := 0; first < l.Rows; first += step {
		pipeline, rows := client.Pipeline(), l.rows[first:min(first+step, l.Rows)]
		for i := range rows {
			pipeline.HGetAll(b.Context(), "order:"+strconv.Itoa(first+i+1))
		}
		replies, err := pipeline.Exec(b.Context())
		require.NoError(b, err)
		for i, row := range rows {
			hash, want := replies[i].(*redis.MapStringStringCmd).Val(), hashFields(row)
			for pair := range slices.Chunk(want, 2) {
				if hash[pair[0]] != pair[1] || 2*len(hash) != len(want) {
					b.Fatalf("%v is not %s", hash, row)
				}
			}
		}
	}
}

func (l load) commandFile(b *testing.B, commands func(key, row string) [][]string) *os.File {
	var text bytes.Buffer
	for i, row := range l.rows {
		for _, command := range commands("order:"+strconv.Itoa(i+1), row) {
			fmt.Fprintf(&text, "*%d\r\n", len(command))
			for _, argument := range command {
				text.WriteString("$" + strconv.Itoa(len(argument)) + "\r\n")
				text.WriteString(argument)
				text.WriteString("\r\n")
			}
		}
	}
	path := filepath.Join(b.TempDir(), "commands")
	require.NoError(b, os.WriteFile(path, text.Bytes(), 0o600))
	file, err := os.Open(path)
	require.NoError(b, err)
	b.Cleanup(func() { _ = file.Close() })
	return file
}

func BenchmarkSearch(b *testing.B) {
	curl, server := testserver.Program(b, "curl"), testserver.StartOpenSearch(b)
	far := testserver.StartDistantProxy(b, server.Addr, farAway)
	orders, large := loads(b, testbench.Orders), loads(b, articles)
	fresh := func(b *testing.B, l load, y layout) (index string, check func()) {
		index = server.NewIndexName()
		server.Do(b, http.MethodPut, "/"+index, `{"settings":{"number_of_replicas":0},"mappings":{"properties":{"weight":{"type":"double"}}}}`)
		return index, func() {
			l.requireRows(b, y, server.Documents(b, index))
			server.Do(b, http.MethodDelete, "/"+index, "")
		}
	}
	post := func(b *testing.B, l load, address string) (*exec.Cmd, func()) {
		index, check := fresh(b, l, layout{})
		var args []string
		for _, file := range l.bulkFiles(b, index) {
			args = append(args, "--next", "-sSf", "-o", os.DevNull, "-H", "Content-Type: application/x-ndjson", "-H", "Expect:",
				"--data-binary", "@"+file, "http://"+address+"/_bulk?filter_path=errors")
		}
		return exec.Command(curl, args[1:]...), check
	}
	// Java must have compiled the server before the first contender is timed.
	for _, l := range []load{orders(testbench.Scale(100_000)), orders(testbench.Scale(100_000)), large(testbench.Scale(5_000))} {
		warmUp, check := post(b, l, server.Addr)
		require.NoError(b, warmUp.Run())
		check()
	}
	for _, s := range []shape{
		{name: "orders", load: orders, rows: 10_000, hasTwin: true, hasPeer: true, twinHasPeer: true},
		{name: "hot-documents", layout: layout{column: hotColumn}, load: orders, rows: 10_000, hasTwin: true},
		{name: "mapped", layout: layout{isMapped: true}, load: orders, rows: 10_000, hasTwin: true},
		{name: "32-lanes", lanes: 32, load: orders, rows: 10_000, hasTwin: true},
		{name: "14kB", load: large, rows: 500, hasPeer: true},
	} {
		s.run(b, server.Addr, far, func(b *testing.B, l load, address string, hasPeer bool) {
			for _, by := range interfaces(hasPeer) {
				measure(b, string(by), l.Rows, server.CPUSeconds, func(b *testing.B) (*exec.Cmd, func()) {
					index, check := fresh(b, l, s.layout)
					return l.connect(b, by, s.lanes, "search_writer: {url: 'http://%s', id: '%s', %s index: %s}", address, s.layout.name(), s.mapping("document"), index), check
				})
			}
			if hasPeer {
				measure(b, "curl", l.Rows, server.CPUSeconds, func(b *testing.B) (*exec.Cmd, func()) { return post(b, l, address) })
			}
		})
	}
}

// bulkFiles are bodies of 5 MB.
func (l load) bulkFiles(b *testing.B, index string) (files []string) {
	var body bytes.Buffer
	dir := b.TempDir()
	for i, row := range l.rows {
		fmt.Fprintf(&body, `{"index":{"_index":%q,"_id":"%d","version_type":"external_gte","version":%[2]d}}`+"\n%s\n", index, i+1, row)
		if body.Len() >= 5e6 || i == len(l.rows)-1 {
			files = append(files, filepath.Join(dir, strconv.Itoa(i)))
			require.NoError(b, os.WriteFile(files[len(files)-1], body.Bytes(), 0o600))
			body.Reset()
		}
	}
	return files
}

package sinks

import (
	"bytes"
	"fmt"
	"hash/crc32"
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
	cmd := l.connect(b, testbench.Binary, "stdout: {}")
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

func (l load) connect(b *testing.B, by testbench.Interface, output string, args ...any) *exec.Cmd {
	return by.Command(b, testbinary.New(b, "input: {%s}\noutput:\n  %s", l.Input(), fmt.Sprintf(output, args...)))
}

// requireRows compares a checksum of each row with that of its copy.
func (l load) requireRows(b *testing.B, copies map[string]string) {
	require.Equal(b, l.Rows, len(copies))
	var want, got uint64
	for i, row := range l.rows {
		want += uint64(crc32.ChecksumIEEE([]byte(row)))
		got += uint64(crc32.ChecksumIEEE([]byte(copies[strconv.Itoa(i+1)])))
	}
	require.Equal(b, want, got)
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
	orders, large := loads(b, testbench.Orders), loads(b, articles)
	set := func(key, row string) [][]string { return [][]string{{"SET", key, row}} }
	for _, shape := range []struct {
		name, settings, address string
		load                    func(int) load
		rows                    int
		commands                func(key, row string) [][]string
	}{
		{"set", "mode: set", server.Addr, orders, 200_000, set},
		{"set-20ms-away", "mode: set", testserver.StartDistantProxy(b, server.Addr, farAway), orders, 50_000, set},
		{"set-14kB", "mode: set", server.Addr, large, 3_000, set},
		{"set-ttl", "mode: set, ttl: 1h", server.Addr, orders, 50_000, func(key, row string) [][]string { return [][]string{{"SET", key, row, "PX", "3600000"}} }},
		{"invalidate", "mode: invalidate", server.Addr, orders, 200_000, func(key, _ string) [][]string { return [][]string{{"DEL", key}} }},
		{"hash", "mode: hash", server.Addr, orders, 50_000, func(key, row string) [][]string {
			return [][]string{{"MULTI"}, {"DEL", key}, append([]string{"HSET", key}, hashFields(row)...), {"EXEC"}}
		}},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, rows int) {
			l := shape.load(rows)
			prepare := func(b *testing.B) (check func()) {
				require.NoError(b, server.Client.Do(b.Context(), "flushall", "sync").Err())
				switch shape.name {
				case "invalidate":
					fill := exec.Command(cli, "-u", server.URL(), "--pipe")
					fill.Stdin = l.commandFile(b, set)
					require.NoError(b, fill.Run())
					return func() { require.Zero(b, server.Client.DBSize(b.Context()).Val()) }
				case "hash":
					return func() { l.requireHashes(b, server.Client) }
				}
				return func() { l.requireRows(b, cached(b, server, "order:")) }
			}
			contend := func(name string, command func(*testing.B) *exec.Cmd) {
				measure(b, name, rows, func() float64 { return redisCPU(b, server) },
					func(b *testing.B) (*exec.Cmd, func()) { return command(b), prepare(b) })
			}
			for _, by := range testbench.Interfaces {
				contend(string(by), func(b *testing.B) *exec.Cmd {
					return l.connect(b, by, "redis_writer: {url: 'redis://%s', key: 'order:${! this.key.id }', %s}", shape.address, shape.settings)
				})
			}
			contend("redis-cli", func(b *testing.B) *exec.Cmd {
				cmd := exec.Command(cli, "-u", "redis://"+shape.address, "--pipe")
				cmd.Stdin = l.commandFile(b, shape.commands)
				return cmd
			})
			l.MeasureReading(b)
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
	orders, large := loads(b, testbench.Orders), loads(b, articles)
	fresh := func(b *testing.B, l load) (index string, check func()) {
		index = server.NewIndexName()
		server.Do(b, http.MethodPut, "/"+index, `{"settings":{"number_of_replicas":0},"mappings":{"properties":{"weight":{"type":"double"}}}}`)
		return index, func() {
			l.requireRows(b, server.Documents(b, index))
			server.Do(b, http.MethodDelete, "/"+index, "")
		}
	}
	post := func(b *testing.B, l load, address string) (*exec.Cmd, func()) {
		index, check := fresh(b, l)
		var args []string
		for _, file := range l.bulkFiles(b, index) {
			args = append(args, "--next", "-sSf", "-o", os.DevNull, "-H", "Content-Type: application/x-ndjson", "-H", "Expect:",
				"--data-binary", "@"+file, "http://"+address+"/_bulk?filter_path=errors")
		}
		return exec.Command(curl, args[1:]...), check
	}
	write := func(b *testing.B, by testbench.Interface, l load, address string) (*exec.Cmd, func()) {
		index, check := fresh(b, l)
		return l.connect(b, by, "search_writer: {url: 'http://%s', index: %s}", address, index), check
	}
	// Java must have compiled the server before the first contender is timed.
	for _, l := range []load{orders(testbench.Scale(200_000)), large(testbench.Scale(10_000))} {
		warmUp, check := post(b, l, server.Addr)
		require.NoError(b, warmUp.Run())
		check()
	}
	for _, shape := range []struct {
		name, address string
		load          func(int) load
		rows          int
	}{
		{"orders", server.Addr, orders, 20_000},
		{"orders-20ms-away", testserver.StartDistantProxy(b, server.Addr, farAway), orders, 20_000},
		{"14kB", server.Addr, large, 1_000},
	} {
		testbench.Shape(b, shape.name, shape.rows, func(b *testing.B, rows int) {
			l := shape.load(rows)
			for _, by := range testbench.Interfaces {
				measure(b, string(by), rows, server.CPUSeconds, func(b *testing.B) (*exec.Cmd, func()) { return write(b, by, l, shape.address) })
			}
			measure(b, "curl", rows, server.CPUSeconds, func(b *testing.B) (*exec.Cmd, func()) { return post(b, l, shape.address) })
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

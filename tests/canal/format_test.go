package canal_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcanal"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// publicSample reads a file that may not be kept in this repository.
func publicSample(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(testbinary.Root(), "..", "shared", "data", "canal", name))
	if os.IsNotExist(err) {
		t.Skipf("the public sample %s is not at hand", name)
	}
	require.NoError(t, err)
	return strings.TrimSpace(string(data))
}

// formatted runs entries through canal_server and change_format.
func formatted(t *testing.T, format string, entries ...[]byte) []string {
	server := testcanal.Start(t)
	p := reader(t, server.Addr, "time_zone: "+testcanal.CaseZone, "pipeline: {processors: [change_format: "+format+"]}").Start()
	// The first batches are small, and would split the rows of an event.
	const warmUp = 500
	appendCounts(server, testcanal.NewLog(), 0, warmUp)
	p.Await("acks", server.AllAcked)
	server.Append(entries...)
	p.Await("acks", server.AllAcked)
	return p.Stop().Lines()[warmUp:]
}

// tokens keeps the order of keys and the text of numbers, but not the spelling
// of escapes. It leaves out the members with these names.
func tokens(value gjson.Result, without ...string) (all []string) {
	switch {
	case value.Type == gjson.String:
		return []string{`"` + value.Str}
	case value.Type != gjson.JSON:
		return []string{value.Raw}
	}
	all = append(all, value.Raw[:1])
	for name, member := range value.ForEach {
		if !slices.Contains(without, name.Str) {
			all = append(append(all, name.Str), tokens(member)...)
		}
	}
	return append(all, "end")
}

// imagesOf gives the image that canal's flat JSON has of each row.
func imagesOf(t *testing.T, entries [][]byte) (images [][]*pb.Column) {
	for _, raw := range entries {
		var entry pb.Entry
		var rows pb.RowChange
		require.NoError(t, proto.Unmarshal(raw, &entry))
		require.NoError(t, proto.Unmarshal(entry.StoreValue, &rows))
		for _, r := range rows.Rows {
			images = append(images, r.After)
			if r.After == nil {
				images[len(images)-1] = r.Before
			}
		}
	}
	return images
}

func TestCanalFormatGivesCanalsOwnStrings(t *testing.T) {
	t.Parallel()
	var entries [][]byte
	for _, c := range testcanal.Cases(t) {
		// These others give more or fewer rows or columns than canal, on purpose.
		if c.Lossy == "" && !slices.Contains([]string{"xa_commit_and_rollback", "rows_keys_and_ddl", "row_image_minimal"}, c.Name) {
			entries = append(entries, c.Entries...)
		}
	}
	requireCanalsStrings(t, imagesOf(t, entries), formatted(t, "{format: canal}", entries...))
}

func requireCanalsStrings(t *testing.T, want [][]*pb.Column, lines []string) {
	require.Len(t, lines, len(want))
	for i, line := range lines {
		var flat struct {
			Data      []map[string]*string
			MysqlType map[string]string
			SQLType   map[string]int32
		}
		require.NoError(t, json.Unmarshal([]byte(line), &flat))
		require.Len(t, flat.Data[0], len(want[i]))
		for _, c := range want[i] {
			require.Equal(t, c.MysqlType, flat.MysqlType[c.Name])
			if c.MysqlType == "json" && (c.Value == "null" || c.Value == "") && !c.IsNull {
				continue // a change event has one null for both
			}
			require.Equal(t, c.SqlType, flat.SQLType[c.Name], "%s of %s", c.Name, line)
			require.Equal(t, c.IsNull, flat.Data[0][c.Name] == nil, "%s of %s", c.Name, line)
			require.Equal(t, c.Value, *cmp.Or(flat.Data[0][c.Name], new("")), "%s of %s", c.Name, line)
		}
	}
}

// entryOf makes the entry that canal turned into a flat message.
func entryOf(log *testcanal.Log, flat gjson.Result) []byte {
	log.TimeMS = flat.Get("es").Int()
	table := testcanal.Table{Database: flat.Get("database").Str, Name: flat.Get("table").Str}
	if flat.Get("isDdl").Bool() {
		return log.Statement(table, pb.EventType_CREATE, flat.Get("sql").Str)
	}
	for name, mysqlType := range flat.Get("mysqlType").ForEach {
		table.Columns = append(table.Columns, testcanal.Column{Name: name.Str, Type: mysqlType.Str, Key: name.Str == flat.Get("pkNames.0").Str})
	}
	rowOf := func(layers ...gjson.Result) (r row) {
		for _, c := range table.Columns {
			value := layers[slices.IndexFunc(layers, func(layer gjson.Result) bool { return layer.Get(c.Name).Exists() })].Get(c.Name)
			r = append(r, value.Str)
			if value.Type == gjson.Null {
				r[len(r)-1] = testcanal.Null
			}
		}
		return r
	}
	var rows []row
	for i, data := range flat.Get("data").Array() {
		if old := flat.Get("old").Array(); len(old) > 0 {
			rows = append(rows, rowOf(old[i], data))
		}
		rows = append(rows, rowOf(data))
	}
	write := map[string]func(testcanal.Table, ...row) []byte{"INSERT": log.Insert, "UPDATE": log.Update, "DELETE": log.Delete}
	return write[flat.Get("type").Str](table, rows...)
}

func TestCanalFormatMatchesPublicSamples(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"flat-products.jsonl", "flat-all-types.jsonl"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The statement names another database than the sample's message.
			samples, log := strings.Split(strings.ReplaceAll(publicSample(t, name), "`xj_`.", ""), "\n"), testcanal.NewLog()
			var entries [][]byte
			for _, sample := range samples {
				entries = append(entries, entryOf(log, gjson.Parse(sample)))
			}
			lines := formatted(t, "{format: canal, canal: {max_rows: 100}}", entries...)
			require.Len(t, lines, len(samples))
			for i, sample := range samples {
				// The samples are of a canal with no gtid, and with other codes for these NULLs.
				sample = regexp.MustCompile(`("_\w*text"):-[34]`).ReplaceAllString(sample, "$1:2005")
				sample = regexp.MustCompile(`("_\w+"):-[234]\b`).ReplaceAllString(sample, "$1:2004")
				require.Equal(t, tokens(gjson.Parse(sample), "id", "ts"), tokens(gjson.Parse(lines[i]), "id", "ts", "gtid"))
			}
		})
	}
}

// requireKeysInOrder allows ours more keys, since the samples are of Debezium 1.1.
func requireKeysInOrder(t *testing.T, sample, ours gjson.Result) {
	var want, got []string
	for name := range sample.ForEach {
		want = append(want, name.Str)
	}
	for name := range ours.ForEach {
		if slices.Contains(want, name.Str) {
			got = append(got, name.Str)
		}
	}
	require.Equal(t, want, got)
}

func TestDebeziumFormatMatchesPublicProducts(t *testing.T) {
	t.Parallel()
	samples, log := strings.Split(publicSample(t, "debezium-products.jsonl"), "\n"), testcanal.NewLog()
	// That release widened a FLOAT, so it is a DOUBLE here.
	products := testcanal.Table{Database: "inventory", Name: "products", Columns: []testcanal.Column{
		{Name: "id", Type: "int", Key: true}, {Name: "name", Type: "varchar(255)"}, {Name: "description", Type: "varchar(512)"}, {Name: "weight", Type: "double"},
	}}
	var entries [][]byte
	for _, sample := range samples {
		var rows []row
		for _, image := range gjson.Get(sample, "[before,after]").Array() {
			if image.IsObject() {
				rows = append(rows, row{image.Get("id").Raw, image.Get("name").Str, image.Get("description").Str, image.Get("weight").Raw})
			}
		}
		log.TimeMS = gjson.Get(sample, "source.ts_ms").Int()
		write := map[string]func(testcanal.Table, ...row) []byte{"c": log.Insert, "u": log.Update, "d": log.Delete}
		entries = append(entries, write[gjson.Get(sample, "op").Str](products, rows...))
	}
	lines := formatted(t, "{format: debezium, debezium: {name: dbserver1, tombstones: false}}", entries...)
	require.Len(t, lines, len(samples))
	for i, sample := range samples {
		const same = "[before,after,op,transaction,source.connector,source.name,source.ts_ms,source.db,source.table,source.gtid,source.row,source.query]"
		require.JSONEq(t, gjson.Get(sample, same).Raw, gjson.Get(lines[i], same).Raw)
		for _, path := range []string{"@this", "source", "before", "after"} {
			requireKeysInOrder(t, gjson.Get(sample, path), gjson.Get(lines[i], path))
		}
	}
}

func TestFormattedMessagesKeepTheirMetadata(t *testing.T) {
	t.Parallel()
	const rows, describe = 3000, `{mapping: 'root = "%s %s %s %v".format(@op, @table, @key, content().string().split("\n").length())'}`
	backlog := testbench.WriteBacklog(t, testserver.SharedMySQL(t, testserver.MySQL84), testbench.Table{Columns: "id INT PRIMARY KEY", Values: "n"}, 1, rows, 100)
	for _, format := range []string{"canal", "debezium"} {
		for _, between := range []string{"", "{archive: {format: lines}},"} {
			next := 1
			for _, line := range testbinary.New(t, "input: {%s}\npipeline: {processors: [{change_format: {format: %s}}, %s %s]}",
				backlog.Input(), format, between, describe).Start().Succeeds().Lines() {
				var id, count int
				_, err := fmt.Sscanf(line, `insert t0 {"id":%d} %d`, &id, &count)
				require.NoError(t, err, line)
				require.Equal(t, next, id)
				next += count
			}
			require.Equal(t, rows+1, next)
		}
	}
}

func TestArchivedLinesEqualTheMessages(t *testing.T) {
	t.Parallel()
	backlog := testbench.WriteBacklog(t, testserver.SharedMySQL(t, testserver.MySQL84), testbench.Table{Columns: "id INT PRIMARY KEY, n INT", Values: "n, 0"}, 1, 2000, 100)
	backlog.Server.Exec(t, backlog.Database, "UPDATE t0 SET n = 1 WHERE id % 2", "CREATE TABLE t1 (id INT)",
		"UPDATE t0 SET id = -id WHERE id % 3 = 0", "DELETE FROM t0 WHERE id % 5 = 0")
	// These hold the time of formatting and the number of the batch.
	varying := regexp.MustCompile(`"id":\d+,"isDdl"|"ts":\d+|"ts_ms":\d+,"ts_us":\d+,"ts_ns":\d+,"transaction"`)
	for _, format := range []string{"canal", "debezium"} {
		run := func(output string) string {
			return varying.ReplaceAllString(testbinary.New(t, "input: {%s}\npipeline: {processors: [{change_format: {format: %s}}]}\n%s",
				backlog.Input(), format, output).Start().Succeeds().Stdout(), "")
		}
		// stdout adds no line break to a batch that ends in one, as with a last tombstone.
		want, got := strings.Fields(run("output: {stdout: {}}")), strings.Fields(run(testbench.ToStdout))
		require.Greater(t, len(want), 4000)
		require.True(t, slices.Equal(want, got), format)
	}
}

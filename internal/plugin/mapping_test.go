package plugin_test

import (
	"context"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/plugin"
)

// twoTables is a source of 1,500 inserts, in chunks of several sizes.
type twoTables struct{}

type tableChunk struct{ message.Changes }

func (*tableChunk) Delivered(int) {}

func (twoTables) Run(ctx context.Context, in *plugin.Input) error {
	in.Ready()
	var tables []*change.Table
	for _, name := range []string{"a", "b"} {
		tables = append(tables, change.NewTable(change.Shape{Database: "shop", Name: name, Columns: []change.Column{{Name: "note"}, {Name: "id"}}, Key: []int{1}}))
	}
	lane, row, id := in.NewLane(nil), &change.Row{}, 0
	for _, size := range []int{1, 1100, 3, 396} {
		chunk := &tableChunk{}
		chunk.SetOrigin(change.Origin{Position: change.NewPosition("binlog.000001", 4)})
		for range size {
			id++
			row.Reset(tables[id/7%2])
			row.End(0, append(row.Begin(0), `{"z":"<\u2028","a":1.50}`...))
			row.End(1, strconv.AppendInt(row.Begin(1), int64(id), 10))
			chunk.AddRow(change.Insert, nil, row, id)
		}
		if err := lane.Push(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func (twoTables) Close(context.Context) error { return nil }

func init() {
	plugin.RegisterInput("two_tables", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Source, error) {
		return twoTables{}, nil
	})
}

// resultsOf is filesOf, with the counts of messages at each processor other than an archive.
func resultsOf(t *testing.T, config string) (files map[string]string, counts map[string]int64) {
	counted, counts = &totals{}, map[string]int64{}
	files = filesOf(t, config+"\nmetrics: {totals: {}}")
	require.NotEmpty(t, files)
	for key, sum := range counted.Range {
		name := key.(string)
		if strings.HasPrefix(name, "processor_") && !strings.Contains(name, "batch") && (!strings.Contains(config, "archive") || strings.Contains(name, "pipeline")) {
			counts[name] = sum.(*total).Load()
		}
	}
	return files, counts
}

func TestMappingsGiveWhatTheStockProcessorsGive(t *testing.T) {
	const (
		changes  = "input: {two_tables: {}}\n"
		toFile   = "output: {file: {path: DIR/out}}"
		pipeline = "pipeline: {processors: [FIRST]}\n"
		// Only a value that has not been through JSON passes this.
		typed = `{mapping: 'root = [this, @, this.at.type(), (this.big | 0).string()].catch(content())'}`
	)
	places := map[string]string{
		"before a file":          changes + pipeline + toFile,
		"before a path":          changes + pipeline + `output: {file: {path: 'DIR/${! @table }'}}`,
		"before a typed path":    changes + pipeline + `output: {file: {path: 'DIR/${! this.at.type().catch("none") }'}}`,
		"before another codec":   changes + pipeline + "output: {file: {path: DIR/out, codec: 'delim:;'}}",
		"before another mapping": changes + "pipeline: {processors: [FIRST, " + typed + "]}\n" + toFile,
		"between two filters": changes + "pipeline: {processors: [{mapping: 'root = if this.after.id % 5 == 0 { deleted() }'}, FIRST, " +
			"{mapping: 'root = if content().length() % 4 == 0 { deleted() } else { [content().string(), @key] }'}]}\n" + toFile,
		"in the input":  "input: {two_tables: {}, processors: [FIRST]}\n" + toFile,
		"in the output": changes + "output: {file: {path: DIR/out}, processors: [FIRST]}",
		"in a switch":   changes + `pipeline: {processors: [{switch: [{check: '@table == "a"', processors: [FIRST]}]}]}` + "\n" + toFile,
		"in a switch by a field": changes + `pipeline: {processors: [{switch: [{check: 'this.after.id % 4 == 0', processors: [FIRST]}, {check: 'this.table == "a"', processors: [{noop: {}}]}]}, ` +
			typed + "]}\n" + toFile,
		"in a branch": changes + `pipeline: {processors: [{branch: {request_map: 'root.after = this.after', processors: [FIRST], result_map: 'root.r = content()'}}]}` + "\n" + toFile,
		"in a case that falls through": changes + `pipeline: {processors: [{switch: [{processors: [FIRST], fallthrough: true}, {processors: [` +
			typed + "]}]}]}\n" + toFile,
		"in a handler":         changes + "pipeline: {processors: [{handler: [FIRST]}]}\n" + toFile,
		"behind a stock input": `input: {generate: {count: 200, batch_size: 200, interval: "", mapping: 'root = {"after": {"id": counter()}}.string()'}}` + "\n" + pipeline + toFile,
	}
	mappings := map[string]string{
		"carries":       "root = this.after.without(\"x\")\nroot.big = 1000000000000000000000.0 * root.id\nroot.at = root.id.ts_tz(\"UTC\")",
		"filters":       `root = if this.after.id % 3 == 0 || this.after.id > 600 { deleted() }`,
		"reads a table": "root.t = @table\nroot.id = this.after.id",
		"reads a key":   "root.k = @key",
		"sets metadata": "meta table = if this.after.id % 2 == 0 { \"c\" } else { \"d\" }\nroot = this.after",
		"gives text":    `root = ["", "line\n", "text"].index(this.after.id % 3)`,
		"counts":        "root.n = counter()\nroot.id = this.after.id",
	}
	compare := func(t *testing.T, place, kind, source string) (files map[string]string) {
		with := func(source string) string {
			return strings.Replace(place, "FIRST", fmt.Sprintf("{label: first, %s: %q}", kind, source), 1)
		}
		// One that looks at its batch is left to the stock processor.
		wantFiles, wantCounts := resultsOf(t, with(source+"\nlet n = batch_size()"))
		files, counts := resultsOf(t, with(source))
		require.True(t, maps.Equal(wantFiles, files), "want %.300q\ngot  %.300q", wantFiles, files)
		require.NotEmpty(t, wantCounts)
		require.Equal(t, wantCounts, counts)
		return files
	}
	for placeName, place := range places {
		for name, source := range mappings {
			if placeName == "in a branch" && name == "filters" {
				continue // a branch fails a whole batch for that, wherever the batch ends
			}
			t.Run(placeName+"/"+name, func(t *testing.T) {
				compare(t, place, "mapping", source)
				if placeName == "before a file" || placeName == "before another mapping" {
					compare(t, place, "mutation", source)
				}
			})
		}
	}
	t.Run("before an archive", func(t *testing.T) {
		compare(t, changes+pipeline+"output: {file: {path: DIR/out}, processors: [{archive: {format: lines}}]}", "bloblang", mappings["filters"])
	})
	const fails = "meta table = \"x\"\nroot = this\nroot.after.n = 1\nroot.after.m = if this.after.id % 400 == 0 { throw(\"no\") }"
	for _, kind := range []string{"mapping", "mutation", "bloblang"} {
		t.Run("a failure of a "+kind, func(t *testing.T) {
			const report = `{catch: [{mapping: 'root = [this, @table, error(), error_source_name(), error_source_label(), error_source_path()]'}]}`
			for _, source := range []string{fails, strings.TrimPrefix(fails, "meta table = \"x\"\n")} {
				files := compare(t, changes+"pipeline: {processors: [FIRST, "+report+"]}\n"+toFile, kind, source)
				require.Equal(t, 3, strings.Count(files["out"], `no","`+kind+`","first","pipeline.processors.0"]`))
			}
		})
	}
	t.Run("a switch hands on whole documents", func(t *testing.T) {
		const all = "{mapping: root = this}"
		want, _ := resultsOf(t, changes+"pipeline: {processors: ["+all+"]}\n"+toFile)
		got, _ := resultsOf(t, changes+"pipeline: {processors: [{switch: [{check: 'this.after.id < 700', processors: [{jq: {query: .}}]}]}, "+all+"]}\n"+toFile)
		require.Equal(t, strings.Count(want["out"], `"note"`), strings.Count(got["out"], `"note"`))
	})
	t.Run("a reject", func(t *testing.T) {
		source := `root = if this.after.id == 700 { throw("no") } else { this.after.id }`
		files, _ := resultsOf(t, fmt.Sprintf("input: {two_tables: {on_reject: skip}}\npipeline: {processors: [{mapping: %q}]}\n%s", source, toFile))
		require.Contains(t, files["out"], "\n699\n701\n")
		require.Equal(t, 1499, strings.Count(files["out"], "\n"))
	})
}

func TestBatchesAreSmallerWhereMessagesKeepTheirValues(t *testing.T) {
	largest := func(first string) (most int) {
		r := &rig{}
		r.process = func(batch service.MessageBatch) error {
			most = max(most, len(batch))
			return nil
		}
		replayed = &replay{chunk: newInserts(), chunks: 40}
		r.run(t, "input: {replay: {}}\npipeline: {processors: ["+first+"{ours: {}}]}\noutput: {drop: {}}")
		return most
	}
	small := (512<<10)*changesInChunk/newInserts().Size() + 10
	require.Greater(t, largest(""), small)
	require.LessOrEqual(t, largest("{noop: {}}, "), small)
}

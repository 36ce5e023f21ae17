package plugin_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/plugin"
)

const mixedChunks, mixedChunkRows = 6, 50

// mixed is a source of changes to three tables. Every other chunk has had a change dropped.
type mixed struct{}

func (mixed) Close(context.Context) error { return nil }

func (mixed) Run(ctx context.Context, in *plugin.Input) error {
	in.Ready()
	lane, random, row := in.NewLane(nil), rand.New(rand.NewPCG(1, 2)), &change.Row{}
	var tables []*change.Table
	for _, name := range []string{"a", "b", "c"} {
		tables = append(tables, change.NewTable(change.Shape{Database: "shop", Name: name, Columns: []change.Column{{Name: "id"}}, Key: []int{0}}))
	}
	for c := range mixedChunks {
		chunk, table := &inserts{}, tables[0]
		chunk.SetOrigin(change.Origin{Position: change.NewPosition("log", uint64(c))})
		for i := range mixedChunkRows + c%2 {
			if random.IntN(6) == 0 {
				table = tables[random.IntN(len(tables))]
			}
			row.Reset(table)
			row.End(0, strconv.AppendInt(row.Begin(0), int64(100*c+i), 10))
			chunk.AddRow([]change.Op{change.Snapshot, change.Insert}[min(random.IntN(9), 1)], nil, row, i)
		}
		chunk.DropFunc(func(i int) bool { return c%2 == 1 && i == 7 })
		if err := lane.Push(ctx, chunk); err != nil {
			return err
		}
	}
	return nil
}

func init() {
	plugin.RegisterInput("mixed", service.NewConfigSpec(), func(*service.ParsedConfig, *service.Resources) (plugin.Source, error) {
		return mixed{}, nil
	})
}

// filesOf runs a config in which DIR stands for a new directory, and returns what that then holds.
func filesOf(t *testing.T, config string) map[string]string {
	dir, files := t.TempDir(), map[string]string{}
	(&rig{total: mixedChunks * mixedChunkRows, process: passAll}).run(t, strings.ReplaceAll(config, "DIR", dir))
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

func TestFilesAreTheSameInEveryFormOfBatch(t *testing.T) {
	for input, paths := range map[string][]string{
		"numbers": {"out", "${! @key }"},
		"mixed": {
			"out", "${! @table }-${! @op }", "${! this.table.uppercase() }", `${! @table }${! now().ts_format("x") }`,
			"${! this.after.id % 3 }", "${! @key.parse_json().id % 2 }", "${! counter() % 2 }",
		},
	} {
		for _, path := range paths {
			for _, codec := range []string{"lines", "append", "all-bytes", "delim:}", "delim:<>"} {
				config := fmt.Sprintf("input: {%s: {}}\nmetrics: {totals: {}}\noutput: {file: {path: 'DIR/%s', codec: %q}", input, path, codec)
				counted = &totals{}
				want := filesOf(t, config+", processors: [{noop: {}}]}") // which hands on plain messages
				require.NotEmpty(t, want)
				for _, end := range []string{"}", ", processors: [{ours: {}}]}"} {
					counted = &totals{}
					require.Equal(t, want, filesOf(t, config+end), config+end)
					for _, name := range []string{"input_received root.input", "output_sent root.output"} {
						sum, _ := counted.Load(name)
						require.EqualValues(t, mixedChunks*mixedChunkRows, sum.(*total).Load(), name)
					}
				}
			}
		}
	}
}

func TestAPathFromAFineClockIsNotShared(t *testing.T) {
	require.Greater(t, len(filesOf(t, "input: {mixed: {}}\noutput: {file: {path: 'DIR/${! timestamp_unix_nano() }'}}")), mixedChunks*mixedChunkRows*9/10)
}

func TestAPathThatFailsRejectsOnlyItsOwnChange(t *testing.T) {
	files := filesOf(t, `
input: {mixed: {dead_letter: {file: {path: DIR/letters}}}}
output: {file: {path: 'DIR/${! if this.after.id == 220 { throw("no path") } else { "out" } }'}}`)
	require.Equal(t, mixedChunks*mixedChunkRows-1, strings.Count(files["out"], "\n"))
	require.NotContains(t, files["out"], `"id":220}`)
	require.Equal(t, 1, strings.Count(files["letters"], "\n"))
	require.Contains(t, files["letters"], "log:2:20")
}

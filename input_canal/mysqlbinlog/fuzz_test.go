package mysqlbinlog

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/rows"
	"github.com/sluice/sluice/internal/mysql/schema"
)

var recordings = []string{"testdata/mysql-gtid.000001", "testdata/mariadb.000001"}

// eachGroup reads a file until its end or its first error.
func eachGroup(tb testing.TB, path string, visit func(g *binlog.Group, mariaDB bool)) error {
	stream, err := binlog.OpenFiles([]string{path}, binlog.Position{})
	if err != nil {
		return err
	}
	groups := binlog.NewAssembler(stream, "", func([]byte) bool { return true })
	defer groups.Close()
	for {
		g, err := groups.Next()
		if err != nil {
			return err
		}
		require.LessOrEqual(tb, g.Start.Offset, g.End.Offset)
		visit(g, schema.DialectOf(g.Format.Version).MariaDB)
	}
}

// decodeRows returns the rows that it could read. Each must be valid JSON.
func decodeRows(tb testing.TB, layout []byte, event *binlog.Event, mariaDB bool) (batch change.Batch) {
	m, err := rows.ParseTableMap(layout, schema.Dialect{MariaDB: mariaDB})
	if err != nil || !m.HasNames() || !event.IsRows() {
		return batch
	}
	definition, err := m.Definition(schema.Name{Database: "d", Table: "t"})
	if err != nil {
		return batch
	}
	plan, planErr := rows.Compile(m, definition)
	images, err := event.Rows()
	var decoder rows.Decoder
	if planErr != nil || err != nil || decoder.Start(plan, images) != nil {
		return batch
	}
	batch.SetOrigin(change.Origin{})
	for decoder.More() {
		c, err := decoder.Next()
		if err != nil {
			break
		}
		batch.AddRow(c.Op, c.Before, c.After, batch.Len())
	}
	for i := range batch.Len() {
		require.True(tb, json.Valid(batch.Body(i)), "%s", batch.Body(i))
	}
	return batch
}

func FuzzRows(f *testing.F) {
	decoded := 0
	for _, path := range recordings {
		var event binlog.Event
		var layout []byte
		err := eachGroup(f, path, func(g *binlog.Group, mariaDB bool) {
			require.NoError(f, g.Each(&event, func() error {
				if event.Type == replication.TABLE_MAP_EVENT {
					layout = bytes.Clone(binlog.TableLayout(event.Body))
				} else if event.IsRows() {
					batch := decodeRows(f, layout, &event, mariaDB)
					decoded += batch.Len()
					f.Add(layout, byte(event.Type), bytes.Clone(event.Body), mariaDB)
				}
				return nil
			}))
		})
		require.True(f, isEndOfFiles(err), "%v", err)
	}
	require.Greater(f, decoded, 100)
	f.Fuzz(func(t *testing.T, layout []byte, kind byte, body []byte, mariaDB bool) {
		decodeRows(t, layout, &binlog.Event{Type: replication.EventType(kind), Body: body}, mariaDB)
	})
}

// FuzzFile starts from each recorded transaction, behind its file's head.
func FuzzFile(f *testing.F) {
	for _, path := range recordings {
		whole, err := os.ReadFile(path)
		require.NoError(f, err)
		var head []byte
		_ = eachGroup(f, path, func(g *binlog.Group, _ bool) {
			if g.Kind == binlog.Progress {
				return
			}
			if head == nil {
				head = whole[:g.Start.Offset:g.Start.Offset]
			}
			f.Add(append(head, whole[g.Start.Offset:g.End.Offset]...))
		})
	}
	path := filepath.Join(f.TempDir(), "binlog.000001")
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.WriteFile(path, data, 0o600))
		var event binlog.Event
		err := eachGroup(t, path, func(g *binlog.Group, mariaDB bool) {
			if g.Previous == nil { // whose flavor need not be that of a damaged file
				recording := binlog.NewRecording("", 0, mariaDB)
				require.NoError(t, recording.Add(g))
				requireReplay(t, recording, []string{describe(t, g)})
			}
			require.NoError(t, g.Each(&event, func() error {
				if query, err := event.Query(); event.IsQuery() && err == nil {
					schema.Parse(query.Decode(mariaDB, g.InTransaction), schema.Dialect{MariaDB: mariaDB})
				}
				return nil
			}))
		})
		require.False(t, isEndOfFiles(err) && len(data) < 100, "too short to be a whole file")
	})
}

func TestEveryCutOfAFileIsNoticed(t *testing.T) {
	whole, err := os.ReadFile("../../config/quickstart-binlog.000001")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "binlog.000001")
	for size := binlog.FirstOffset; size < len(whole); size++ {
		require.NoError(t, os.WriteFile(path, whole[:size], 0o600))
		require.ErrorContains(t, eachGroup(t, path, func(*binlog.Group, bool) {}), "is truncated", "%d bytes", size)
	}
}

func FuzzStart(f *testing.F) {
	for _, text := range []string{"latest", "binlog.000003:1540:0", "0-1-42,1-2-3", "3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:tag:7", "2026-01-02 15:04:05"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := parseStart(text, true); err == nil && s.kind == fromGTIDs {
			again, err := binlog.ParseGTIDs(s.gtids.String(), s.mariaDBGTIDs)
			require.NoError(t, err)
			require.Zero(t, s.gtids.CountMissingFrom(again))
		}
	})
}

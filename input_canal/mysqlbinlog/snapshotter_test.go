package mysqlbinlog

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
	"github.com/sluice/sluice/internal/mysql/schema"
	"github.com/sluice/sluice/internal/plugin"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// quietStream stands for the stream of a server that nobody writes to.
type quietStream struct {
	position binlog.Position
	observer observer
	// sent has each load and row, and stored the progress that goes with it.
	sent   []string
	stored []*snapshotQueue
}

func (s *quietStream) Position() binlog.Position { return s.position }
func (s *quietStream) GTIDs() *binlog.GTIDSet    { return nil }

func (s *quietStream) ReadTo(end binlog.Position) error {
	s.position = end
	return nil
}

func (s *quietStream) insert(batch change.Batch, _ error) error {
	if load := batch.Load; load != nil {
		s.sent, s.stored = append(s.sent, fmt.Sprint("load ", load.Shape.Name, load.Shape.Key)), append(s.stored, s.observer.progress())
	}
	for i := range batch.Len() {
		_, jsonNulls := batch.JSONNulls(i)
		s.sent, s.stored = append(s.sent, fmt.Sprint(string(batch.After(i)), jsonNulls)), append(s.stored, s.observer.progress())
	}
	return nil
}

func openTestSession(t *testing.T, server *testserver.MySQL) *session {
	conf, err := spec().ParseYAML(fmt.Sprintf("{dsn: %q, snapshot: {max_chunk_rows: 1}}", server.DSN()), nil)
	require.NoError(t, err)
	resources := service.MockResources()
	settings, err := readSettings(conf, resources)
	require.NoError(t, err)
	opened, err := (&source{conf: settings, log: resources.Logger()}).openSession(t.Context())
	require.NoError(t, err)
	t.Cleanup(opened.close)
	return opened
}

func runSnapshots(t *testing.T, server *testserver.MySQL, queue *snapshotQueue) *quietStream {
	s := &snapshotter{session: openTestSession(t, server), lane: new(plugin.Lane), queue: queue, failedSpills: new(int)}
	stream := &quietStream{position: s.session.lastLog(), observer: s}
	s.stream = stream
	defer s.disconnect()
	for s.queue.isActive() {
		require.NoError(t, s.advance())
	}
	return stream
}

func loggedJSONNulls(t *testing.T, server *testserver.MySQL) (logged []string) {
	var event binlog.Event
	var layout []byte
	err := eachGroup(t, filepath.Join(server.DataDir, "binlog.000001"), func(g *binlog.Group, mariaDB bool) {
		require.NoError(t, g.Each(&event, func() error {
			if event.Type == replication.TABLE_MAP_EVENT {
				layout = bytes.Clone(binlog.TableLayout(event.Body))
			}
			batch := decodeRows(t, layout, &event, mariaDB)
			for i := range batch.Len() {
				before, after := batch.JSONNulls(i)
				logged = append(logged, fmt.Sprint(batch.Op(i), before, after))
			}
			return nil
		}))
	})
	require.True(t, isEndOfFiles(err), "%v", err)
	return logged
}

func TestWhatTravelsBesideTheEvents(t *testing.T) {
	server := testserver.StartMySQL(t, testserver.MySQL84, "--binlog-row-metadata=FULL")
	database := server.NewDatabase(t)
	var names []schema.Name
	for _, table := range [][2]string{{"keyed", "id INT PRIMARY KEY"}, {"keyless", "id INT"}} {
		server.Exec(t, database, fmt.Sprintf("CREATE TABLE %s (%s, doc JSON)", table[0], table[1]), fmt.Sprintf("CREATE TABLE empty_%s LIKE %[1]s", table[0]),
			"INSERT INTO "+table[0]+" VALUES (1, 'null'), (2, NULL)")
		names = append(names, schema.Name{Database: database, Table: table[0]}, schema.Name{Database: database, Table: "empty_" + table[0]})
	}

	t.Run("a load comes before the rows, and again with them", func(t *testing.T) {
		const first, second = `{"id":1,"doc":null}[1]`, `{"id":2,"doc":null}[]`
		want := []string{"load keyed[0]", first, second, "load empty_keyed[0]", "load keyless[]", first, second, "load empty_keyless[]"}
		whole := runSnapshots(t, server, snapshotQueue{}.withTables(names))
		require.Equal(t, want, whole.sent)
		for stoppedAfter, next := range []int{0, 2, 3, 3, 4, 4, 4, 7} {
			require.Equal(t, want[next:], runSnapshots(t, server, whole.stored[stoppedAfter]).sent, "after %s", want[stoppedAfter])
		}
	})

	t.Run("the binlog's rows tell JSON's null", func(t *testing.T) {
		server.Exec(t, database, "UPDATE keyed SET doc = IF(id = 1, NULL, CAST('null' AS JSON))", `UPDATE keyed SET doc = '"null"' WHERE id = 1`, "DELETE FROM keyed")
		require.Equal(t, []string{
			"insert [] [1]", "insert [] []", "insert [] [1]", "insert [] []",
			"update [1] []", "update [] [1]", "update [] []", "delete [] []", "delete [1] []",
		}, loggedJSONNulls(t, server))
	})
}

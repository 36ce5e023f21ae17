package binlog_test

import (
	"encoding/binary"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	rowID = "`__#alibaba_rds_row_id#__`"
	// addRowID is what Aliyun's servers do, unlogged, to a table with no key.
	addRowID = "ALTER TABLE t ADD " + rowID + " BIGINT NOT NULL AUTO_INCREMENT, ADD KEY (" + rowID + ")"
)

func (d *database) execUnlogged(statements ...string) {
	d.tb.Helper()
	d.exec(append([]string{"SET sql_log_bin = 0"}, statements...)...)
}

func (d *database) changesInFile(path string) []string {
	d.tb.Helper()
	d.Configure("input: {mysql_binlog: {files: [%q]}}", path)
	return brief(d.tb, d.Start().Succeeds().Lines())
}

func TestAliyunsRowID(t *testing.T) {
	onSetups(t, []setup{
		{"mysql-5.7", testserver.MySQL57, append([]string{"--log-bin-use-v1-row-events=ON"}, gtidFlags...)},
		mysqlGTID, {"full-metadata", testserver.MySQL80, []string{"--binlog-row-metadata=FULL"}},
	}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t)).runsOn(onAliyun).mark()
		file := logToFile(t, d.server, func() {
			d.exec("CREATE TABLE t (a INT, b TEXT) CHARSET utf8mb4")
			d.execUnlogged(addRowID)
			d.exec("INSERT INTO t (a, b) VALUES (1, 'x'), (2, 'y')", "UPDATE t SET b = 'z' WHERE a = 1", "DELETE FROM t WHERE a = 2", "ALTER TABLE t ADD c BIGINT NOT NULL")
			d.execUnlogged("ALTER TABLE t MODIFY c BIGINT NOT NULL AFTER b")
			d.exec("INSERT INTO t (a, c) VALUES (3, 77)")
		})
		want := []string{
			"ddl t", `insert {"a":1,"b":"x"}`, `insert {"a":2,"b":"y"}`, `update {"a":1,"b":"z"}`, `delete {"a":2,"b":"y"}`,
			"ddl t", `insert {"a":3,"b":null,"c":77}`,
		}
		require.Equal(t, want, d.changes())
		require.Equal(t, want, d.changesInFile(file))

		// A server that is not known as Aliyun's is asked before a column is taken for hidden.
		d.dsn = d.server.DSN()
		require.Equal(t, []string{`snapshot {"a":1,"b":"z","c":0}`, `snapshot {"a":3,"b":null,"c":77}`},
			d.configure("start_from: snapshot, checkpoint: {path: other}").changes())
		d.exec("INSERT INTO t (a, c) VALUES (4, 78)", "CREATE TABLE u (a INT)")
		d.execUnlogged("ALTER TABLE u ADD ordinary BIGINT NOT NULL")
		d.exec("INSERT INTO u VALUES (5, 6)")
		require.Equal(t, []string{`insert {"a":4,"b":null,"c":78}`, "ddl u", `insert {"a":5,"ordinary":6}`}, d.changes())
	})
}

// PolarDB logs a column for each expression in an index. Here an unlogged one stands in.
func TestTheColumnOfAFunctionalIndex(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mysqlOffsets.start(t)).runsOn(onAliyun).mark()
	for _, metadata := range []string{"MINIMAL", "FULL"} {
		d.exec("SET GLOBAL binlog_row_metadata = "+metadata, "CREATE TABLE t (id INT PRIMARY KEY, phone CHAR(11), KEY last4 ((RIGHT(phone, 4))))")
		d.execUnlogged("ALTER TABLE t ADD `2a86b4202bcad184a408c5a79e5c0adf` VARCHAR(4) AS (RIGHT(phone, 4)) VIRTUAL")
		d.exec("INSERT INTO t (id, phone) VALUES (1, '13800001234'), (2, NULL), (3, '5')", "DROP TABLE t")
		require.Equal(t, []string{
			"ddl t", `insert {"id":1,"phone":"13800001234"}`, `insert {"id":2,"phone":null}`, `insert {"id":3,"phone":"5"}`, "ddl t",
		}, d.changes())
	}
	d.exec("SET GLOBAL binlog_row_metadata = MINIMAL", "CREATE TABLE t (id INT PRIMARY KEY)")
	d.execUnlogged("ALTER TABLE t ADD unexplained BIGINT NOT NULL")
	d.exec("INSERT INTO t VALUES (1, 2)", "DROP TABLE t")
	d.catchUp().FailsWith("the binlog has 2 columns and the definition 1")
}

const eventHeader, eventChecksum = 19, 4

// rewriteEvents replaces each event of a file, without its checksum, by those that edit returns.
func rewriteEvents(t *testing.T, path string, edit func(event []byte) [][]byte) {
	le := binary.LittleEndian
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	file := slices.Clone(data[:4])
	for rest := data[4:]; len(rest) > 0; rest = rest[le.Uint32(rest[9:]):] {
		for _, event := range edit(slices.Clone(rest[:le.Uint32(rest[9:])-eventChecksum])) {
			size := len(event) + eventChecksum
			le.PutUint32(event[9:], uint32(size))
			le.PutUint32(event[13:], uint32(len(file)+size))
			file = le.AppendUint32(append(file, event...), crc32.ChecksumIEEE(event))
		}
	}
	require.NoError(t, os.WriteFile(path, file, 0o600))
}

// AliSQL pads the space before a large transaction, and Aliyun's consensus
// engine puts an event of its own before each. Both mark them as ignorable.
func TestIgnorableEventsBetweenTransactions(t *testing.T) {
	onSetups(t, []setup{mysql57, mysqlGTID}, func(t *testing.T, s setup) {
		const consensus, ignorable = 101, 0x80
		d := newDatabase(t, s.start(t)).mark()
		file := logToFile(t, d.server, func() {
			d.exec("CREATE TABLE t (id INT PRIMARY KEY)", "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)")
		})
		filler := func(like []byte, kind replication.EventType, size int) []byte {
			event := append(slices.Clone(like[:eventHeader]), make([]byte, size)...)
			event[4], event[17], event[18] = byte(kind), ignorable, 0
			return event
		}
		rewriteEvents(t, file, func(event []byte) [][]byte {
			if kind := replication.EventType(event[4]); kind != replication.GTID_EVENT && kind != replication.ANONYMOUS_GTID_EVENT {
				return [][]byte{event}
			}
			return [][]byte{filler(event, replication.IGNORABLE_EVENT, 200<<10), filler(event, consensus, 36), event}
		})
		want := []string{"ddl t", `insert {"id":1}`, `insert {"id":2}`}
		require.Equal(t, want, d.changes())
		require.Equal(t, want, d.changesInFile(file))
	})
}

// From 11.7, MariaDB logs a VECTOR(n) just as it does a VARBINARY(4n).
func TestMariaDBVectors(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mariaDB.start(t, "--binlog-row-metadata=FULL"))
	asVectors := strings.NewReplacer("VARBINARY(8) NOT NULL)", "VECTOR(2) NOT NULL, VECTOR INDEX (v) M=8 DISTANCE=cosine)", "10.11.", "11.80.")
	const insert = "INSERT INTO t VALUES (1, X'0000C03F000000C0')"
	described, bare := logToFile(t, d.server, func() { d.exec("CREATE TABLE t (id INT, v VARBINARY(8) NOT NULL)", insert) }), logToFile(t, d.server, func() { d.exec(insert) })
	for _, file := range []string{described, bare} {
		rewriteEvents(t, file, func(event []byte) [][]byte {
			return [][]byte{append(event[:eventHeader:eventHeader], asVectors.Replace(string(event[eventHeader:]))...)}
		})
	}
	require.Equal(t, []string{"ddl t", `insert {"id":1,"v":[1.5,-2]}`}, d.changesInFile(described))
	d.Configure("input: {mysql_binlog: {files: [%q]}}", bare)
	d.Start().FailsWith("does not tell VARBINARY from VECTOR")
}

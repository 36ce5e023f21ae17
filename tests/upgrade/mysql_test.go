package upgrade_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

const (
	binlogFile = "binlog.000001"
	// shownFile has the details that the release itself read from its checkpoint.
	shownFile = "shown.json"
)

// startShop runs the statements, and then empties the binlog.
func startShop(t *testing.T, flavor testserver.Flavor, statements ...string) *testserver.MySQL {
	flags, reset := []string{"--gtid-mode=ON", "--enforce-gtid-consistency=ON"}, "RESET BINARY LOGS AND GTIDS"
	if flavor == testserver.MariaDB {
		flags, reset = nil, "RESET MASTER"
	}
	server := testserver.StartMySQL(t, flavor, flags...)
	server.Exec(t, "", "CREATE DATABASE shop CHARACTER SET utf8mb4")
	server.Exec(t, "shop", append(statements, reset)...)
	return server
}

func (f *fixture) details() map[string]string {
	var summary checkpoint.Summary
	shown := f.Command("checkpoint", "show", "--json", testbinary.ConfigFile).Succeeds().Stdout()
	require.NoError(f.t, json.Unmarshal([]byte(shown), &summary))
	summary.Details["position"] = summary.Position
	return summary.Details
}

func (f *fixture) recordDetails() {
	data, err := json.MarshalIndent(f.details(), "", "  ")
	require.NoError(f.t, err)
	f.write(shownFile, append(data, '\n'))
}

// requireDetails returns the recorded details, which must include those named.
func (f *fixture) requireDetails(names ...string) (recorded map[string]string) {
	require.NoError(f.t, json.Unmarshal(f.read(shownFile), &recorded))
	for _, name := range names {
		require.NotEmpty(f.t, recorded[name], name)
	}
	require.Subset(f.t, f.details(), recorded)
	return recorded
}

// recordTransaction stops inside a rows event, with an XA transaction prepared.
// The binlog has no CREATE TABLE, so only the checkpoint knows the columns.
func recordTransaction(flavor testserver.Flavor) func(*fixture) {
	return func(f *fixture) {
		server := startShop(f.t, flavor, `CREATE TABLE orders (id INT PRIMARY KEY, status ENUM('new','paid') DEFAULT 'paid',
			city VARCHAR(9) CHARSET gbk DEFAULT '杭州', stock INT UNSIGNED DEFAULT 4294967295, code BINARY(3) DEFAULT 'a')`)
		f.configure("mysql_binlog", fmt.Sprintf("dsn: %q", server.DSN()), 4).changes()
		server.Exec(f.t, "shop", "ALTER TABLE orders ADD total DECIMAL(6,2) DEFAULT 1.5 AFTER id")
		xa := server.Session(f.t, "shop")
		defer xa.Close()
		xa.Exec(f.t, "XA START 'x'", "INSERT INTO orders (id) VALUES (9)", "XA END 'x'", "XA PREPARE 'x'")
		server.Exec(f.t, "shop", "BEGIN", "INSERT INTO orders (id) VALUES (1), (2)", "INSERT INTO orders (id) VALUES (3), (4), (5)", "COMMIT")
		f.Start().FailsWith("halfway")
		f.recordDetails()

		xa.Exec(f.t, "XA COMMIT 'x'", "INSERT INTO orders (id) VALUES (6)", "FLUSH BINARY LOGS")
		f.recordBinlog(server)
	}
}

func (f *fixture) recordBinlog(server *testserver.MySQL) {
	data, err := os.ReadFile(filepath.Join(server.DataDir, binlogFile))
	require.NoError(f.t, err)
	f.write(binlogFile, data)
}

func (f *fixture) readRecordedBinlog() {
	f.configure("mysql_binlog", fmt.Sprintf("files: [%q]", filepath.Join(f.path, binlogFile)), 0)
}

func resumeTransaction(f *fixture) {
	f.readRecordedBinlog()
	f.requireDetails("gtids", "partly_delivered_transaction", "prepared_xa")
	var want []string
	for _, id := range []int{4, 5, 9, 6} {
		want = append(want, fmt.Sprintf(`insert {"id":%d,"total":"1.50","status":"paid","city":"杭州","stock":4294967295,"code":"YQAA"}`, id))
	}
	require.Equal(f.t, want, f.changes())
	require.Empty(f.t, f.changes(), "from the checkpoint that this build made of it")
}

// recordLayers leaves the first definitions in one entry, a run of changes in a
// second, and the last few in the position's own.
func recordLayers(f *fixture) {
	var tables, alters []string
	for i := range 60 {
		tables = append(tables, fmt.Sprintf("CREATE TABLE t%d (id INT PRIMARY KEY, c%[1]d INT DEFAULT 7)", i))
	}
	for i := range 12 {
		alters = append(alters, fmt.Sprintf("ALTER TABLE t%d RENAME COLUMN c%[1]d TO second%[1]d", i))
	}
	prepare := func(id int) []string {
		xid := fmt.Sprintf(" 'x%d'", id)
		return []string{"XA START" + xid, fmt.Sprintf("INSERT INTO t59 (id) VALUES (%d)", id), "XA END" + xid, "XA PREPARE" + xid}
	}
	server := startShop(f.t, testserver.MySQL84, tables...)
	f.configure("mysql_binlog", fmt.Sprintf("dsn: %q", server.DSN()), 0).changes()
	server.Exec(f.t, "shop", slices.Concat(alters, []string{"DROP TABLE t20"}, prepare(1), prepare(2))...)
	f.changes()
	server.Exec(f.t, "shop", append([]string{"ALTER TABLE t0 RENAME COLUMN second0 TO third", "RENAME TABLE t21 TO moved", "XA COMMIT 'x1'"}, prepare(3)...)...)
	f.changes()
	f.recordDetails()

	server.Exec(f.t, "shop", "XA COMMIT 'x3'", "XA COMMIT 'x2'", "CREATE TABLE IF NOT EXISTS t20 (id INT, anew INT DEFAULT 7)")
	for _, table := range []string{"t0", "t1", "t20", "moved", "t30"} {
		server.Exec(f.t, "shop", "INSERT INTO "+table+" (id) VALUES (4)")
	}
	server.Exec(f.t, "", "FLUSH BINARY LOGS")
	f.recordBinlog(server)
}

func resumeLayers(f *fixture) {
	f.readRecordedBinlog()
	require.Equal(f.t, "2", f.requireDetails("gtids")["prepared_xa"])
	require.Equal(f.t, []string{
		`insert {"id":3,"c59":7}`, `insert {"id":2,"c59":7}`, "ddl null", `insert {"id":4,"third":7}`, `insert {"id":4,"second1":7}`,
		`insert {"id":4,"anew":7}`, `insert {"id":4,"c21":7}`, `insert {"id":4,"c30":7}`,
	}, f.changes())
	require.Empty(f.t, f.changes(), "from the checkpoint that this build made of it")
}

var snapshotTables = []string{
	"CREATE TABLE asked (id INT PRIMARY KEY)", "INSERT INTO asked VALUES (20)",
	"CREATE TABLE done (id INT PRIMARY KEY)", "INSERT INTO done VALUES (30)",
	"CREATE TABLE halfway (city VARCHAR(9), id INT, PRIMARY KEY (city, id))",
	"INSERT INTO halfway VALUES ('Oslo', 1), ('杭州', 2), ('杭州', 3), ('杭州', 4)",
	"CREATE TABLE waiting (id INT PRIMARY KEY)", "INSERT INTO waiting VALUES (40)",
}

func snapshotFields(server *testserver.MySQL) string {
	return fmt.Sprintf("dsn: %q, tables: [shop.*], start_from: snapshot, snapshot: {max_chunk_rows: 2}", server.DSN())
}

// recordSnapshot stops inside one table, and leaves a request for another.
func recordSnapshot(f *fixture) {
	server := startShop(f.t, testserver.MySQL84, snapshotTables...)
	server.Exec(f.t, "", "CREATE DATABASE other") // for a GTID
	f.configure("mysql_binlog", snapshotFields(server), 3).Start().FailsWith("halfway")
	f.Command("snapshot", testbinary.ConfigFile, "shop.asked").Succeeds()
	f.recordDetails()
}

// resumeSnapshot needs a server, so it makes one that looks like a promoted replica.
func resumeSnapshot(f *fixture) {
	server := startShop(f.t, testserver.MySQL84, snapshotTables...)
	recorded := f.configure("mysql_binlog", snapshotFields(server), 0).requireDetails("gtids", "snapshot")
	server.Exec(f.t, "", fmt.Sprintf("SET GLOBAL gtid_purged = '%s'", recorded["gtids"]))
	require.Equal(f.t, []string{
		`snapshot {"city":"杭州","id":3}`, `snapshot {"city":"杭州","id":4}`, `snapshot {"id":40}`, `snapshot {"id":20}`,
	}, f.changes())
}

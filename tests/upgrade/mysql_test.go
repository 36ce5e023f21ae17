package upgrade_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/testbinary"
	"github.com/sluice/sluice/internal/testserver"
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
		data, err := os.ReadFile(filepath.Join(server.DataDir, binlogFile))
		require.NoError(f.t, err)
		f.write(binlogFile, data)
	}
}

func resumeTransaction(f *fixture) {
	f.configure("mysql_binlog", fmt.Sprintf("files: [%q]", filepath.Join(f.path, binlogFile)), 0)
	f.requireDetails("gtids", "partly_delivered_transaction", "prepared_xa")
	var want []string
	for _, id := range []int{4, 5, 9, 6} {
		want = append(want, fmt.Sprintf(`insert {"id":%d,"total":"1.50","status":"paid","city":"杭州","stock":4294967295,"code":"YQAA"}`, id))
	}
	require.Equal(f.t, want, f.changes())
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

package binlog_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// outlastMargin lets enough time pass for what is logged next to count as later than all DDL so far.
func outlastMargin() { time.Sleep(3100 * time.Millisecond) }

func TestAStartInThePastSearchesNoFurtherThanTheLastDDL(t *testing.T) {
	setups := []setup{mysql57, {"mysql-8.0", testserver.MySQL80, nil}, mysqlGTID, {"mysql-9", testserver.MySQL9, nil}}
	onSetups(t, setups, func(t *testing.T, s setup) {
		const rows, rowSize = 400, 100_000
		d := newDatabase(t, s.start(t), "CREATE TABLE t (id INT PRIMARY KEY)", "CREATE TABLE big (s LONGTEXT)")
		readsOnce := func(start string, want ...string) {
			require.NoError(t, os.RemoveAll(filepath.Dir(d.positionFile())))
			before := d.bytesSent()
			process := d.configure(fmt.Sprintf("tables: [%s.t*], start_from: %q", d.name, start)).catchUp().Succeeds()
			require.Equal(t, want, brief(t, process.Lines()))
			require.NotContains(t, process.Log(), "up to the end of the binlog")
			require.InDelta(t, 1.3, (d.bytesSent()-before)/(rows*rowSize), 0.4, "backlogs sent, from %s", start)
		}
		backlog := fill("big", fmt.Sprintf("REPEAT('x', %d)", rowSize), rows)

		outlastMargin()
		starts := d.startsHere()
		d.exec(backlog, "INSERT INTO t VALUES (1)", "CREATE TABLE t2 (a INT)", "INSERT INTO t2 VALUES (2)")
		for _, start := range starts {
			readsOnce(start, `insert {"id":1}`, "ddl t2", `insert {"a":2}`)
		}

		// With DDL in it, only the stretch up to that is searched.
		d.exec("FLUSH BINARY LOGS")
		start := d.server.Position(t)
		d.exec("ALTER TABLE t2 CHANGE a b INT", "CREATE INDEX i ON big (s(1))", "DROP INDEX i ON big", "CREATE TABLE gone (a INT)",
			"RENAME TABLE gone TO going", "DROP TABLE going", "CREATE DATABASE other", "ALTER DATABASE other CHARSET latin1", "DROP DATABASE other")
		outlastMargin()
		d.exec(backlog, "FLUSH BINARY LOGS", "INSERT INTO t2 VALUES (3)", "CREATE TEMPORARY TABLE x (a INT)", "DROP TEMPORARY TABLE x")
		readsOnce(start, "ddl t2", `insert {"b":3}`)
	})
}

// Each of these leaves the layout of the rows as it was, so only the search for DDL can notice it.
func TestNoWayToRedefineATableEscapesAStartInThePast(t *testing.T) {
	const (
		swap    = "ALTER TABLE t CHANGE a b INT, CHANGE b a INT"
		restart = "restart"
	)
	ways := []struct {
		name       string
		before     string
		statements []string
		// spoilsCounts is set if the server can prove nothing more until it is restarted.
		spoilsCounts bool
	}{
		{"altered", "", []string{swap}, false},
		{"renamed", "", []string{"RENAME TABLE t TO old, twin TO t"}, false},
		{"made again", "", []string{"DROP TABLE t", "CREATE TABLE t LIKE twin"}, false},
		{"with its database", "", []string{"DROP DATABASE %s", "CREATE DATABASE %s", "CREATE TABLE %s.t (b INT, a INT)"}, false},
		{"dated back", "", []string{"SET timestamp = 1000000000", swap}, false},
		{"after rows that are dated ahead", "SET timestamp = UNIX_TIMESTAMP() + 3600", []string{swap}, false},
		{"before the status is flushed", "", []string{swap, "FLUSH STATUS"}, false},
		{"before a restart", "", []string{swap, restart}, false},
		{"prepared", "", []string{"PREPARE s FROM '" + swap + "'", "EXECUTE s"}, true},
		{"before the digests are reset", "", []string{swap, "TRUNCATE performance_schema.events_statements_summary_by_digest"}, true},
		{"in a procedure, after a failure", "", []string{"CALL p()"}, true},
	}
	onSetups(t, []setup{mysql57, mysqlOffsets}, func(t *testing.T, s setup) {
		server := s.start(t)
		for _, way := range ways {
			d := newDatabase(t, server, "CREATE TABLE t (a INT, b INT)", "CREATE TABLE twin (b INT, a INT)", "CREATE PROCEDURE p() "+swap)
			if way.statements[0] == "CALL p()" { // this has a digest, and fails before it is counted
				_, err := server.Admin.Exec("ALTER TABLE in_no_database ADD a INT")
				require.Error(t, err)
			}
			start := server.Position(t)
			outlastMargin()
			session := server.Session(t, d.name)
			if way.before != "" {
				session.Exec(t, way.before)
			}
			session.Exec(t, "INSERT INTO t VALUES (1, 2)", "SET timestamp = DEFAULT")
			for _, statement := range way.statements {
				if statement != restart {
					session.Exec(t, strings.ReplaceAll(statement, "%s", d.name))
				}
			}
			session.Close()
			if way.statements[len(way.statements)-1] == restart {
				server.Stop()
				server.Start(t)
			}
			t.Run(way.name, func(t *testing.T) {
				p := testbinary.New(t, "input: {mysql_binlog: {dsn: %q, tables: [%s.t], start_from: %q, stop_at_end: true}}", d.dsn, d.name, start)
				require.Empty(t, p.Start().FailsWith("cannot be known").Lines())
			})
			if way.spoilsCounts {
				server.Stop()
				server.Start(t)
			}
		}
	})
}

func TestAReplacedTableDoesNotEscapeAStartInThePast(t *testing.T) {
	t.Parallel()
	d := newDatabase(t, mariaDB.start(t), "CREATE TABLE t (a INT, b INT)")
	start := d.server.Position(t)
	d.exec("INSERT INTO t VALUES (1, 2)", "CREATE OR REPLACE TABLE t (b INT, a INT)")
	process := d.configure("start_from: '" + start + "'").catchUp().FailsWith("cannot be known")
	require.Empty(t, process.Lines())
}

func TestDDLThatAReplicaAppliedDoesNotEscapeAStartInThePast(t *testing.T) {
	t.Parallel()
	p := newPair(t, mysqlGTID)
	p.exec("CREATE TABLE swapped (a INT, b INT)")
	p.awaitReplica()
	p.proxy.Redirect(p.replica.Addr)
	start := p.replica.Position(t)
	outlastMargin()
	p.exec("INSERT INTO swapped VALUES (1, 2)", "ALTER TABLE swapped CHANGE a b INT, CHANGE b a INT")
	p.awaitReplica()
	require.Empty(t, p.configure("start_from: '"+start+"'").catchUp().FailsWith("cannot be known").Lines())
}

func TestFullMetadataCarriesAStartInThePastAcrossDDL(t *testing.T) {
	onSetups(t, []setup{mysqlOffsets, mariaDB}, func(t *testing.T, s setup) {
		d := newDatabase(t, s.start(t, "--binlog-row-metadata=FULL"), "CREATE TABLE t (a INT, b INT, e ENUM('x', 'y'))")
		start := d.server.Position(t)
		outlastMargin()
		d.exec("INSERT INTO t VALUES (1, 2, 'x')", "ALTER TABLE t CHANGE a b INT, CHANGE b a INT, MODIFY e ENUM('y', 'x')")
		outlastMargin()
		d.exec("INSERT INTO t VALUES (3, 4, 'y')")
		require.Equal(t, []string{`insert {"a":1,"b":2,"e":"x"}`, "ddl t", `insert {"b":3,"a":4,"e":"y"}`}, d.configure("start_from: '"+start+"'").changes())
	})
}

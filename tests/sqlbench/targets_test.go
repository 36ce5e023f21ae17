package sqlbench_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice/internal/testkit/testserver"
)

// startMySQLTarget puts back the defaults that make a commit durable, which testserver takes away.
func startMySQLTarget(b *testing.B) *testserver.MySQL {
	return testserver.StartMySQL(b, testserver.MySQL84, inUTC,
		"--sync-binlog=1", "--innodb-flush-log-at-trx-commit=1", "--innodb-flush-method=O_DIRECT", "--innodb-doublewrite=ON",
		"--innodb-log-writer-threads=ON", "--innodb-idle-flush-pct=100",
		"--innodb-buffer-pool-size=2G", "--innodb-redo-log-capacity=2G", "--replica-parallel-workers=8")
}

// prepareMySQL gives the target a backlog's starting data, with nothing of it left to write
// out. finish reports the target's CPU, checks its tables and empties it.
func prepareMySQL(b *testing.B, target *testserver.MySQL, log *backlog) (finish func()) {
	session := target.Session(b, "")
	defer session.Close()
	session.Exec(b, "SET sql_log_bin = 0")
	session.Exec(b, log.startingData(log.table.Columns)...)
	for i := range log.tables {
		session.Exec(b, fmt.Sprintf("FLUSH TABLES %s.t%d FOR EXPORT", log.Database, i), "UNLOCK TABLES")
	}
	empty := func() {
		target.Exec(b, "", "STOP REPLICA", "RESET REPLICA ALL",
			"DROP DATABASE IF EXISTS "+log.Database, "DROP DATABASE IF EXISTS _sluice", "RESET BINARY LOGS AND GTIDS")
	}
	b.Cleanup(empty) // a run that fails does not finish
	before := target.CPU(b)
	return func() {
		b.ReportMetric(float64(target.CPU(b)-before)/float64(log.Rows), "server-cpu-ns/row")
		log.want.requireInMySQL(b, target)
		empty()
	}
}

func startPostgresTarget(b *testing.B) *testserver.Postgres {
	return testserver.StartPostgres(b, "fsync=on", "shared_buffers=1GB", "max_wal_size=4GB")
}

// preparePostgres makes a database with the statements, with nothing of it left to write
// out. finish checks its tables and drops it.
func preparePostgres(b *testing.B, target *testserver.Postgres, want contents, statements ...string) (database string, finish func()) {
	database = target.NewDatabase(b)
	target.Exec(b, database, append(statements, "ANALYZE", "CHECKPOINT")...)
	return database, func() {
		want.requireInPostgres(b, target, database)
		target.Exec(b, "", "DROP DATABASE "+database+" WITH (FORCE)")
	}
}

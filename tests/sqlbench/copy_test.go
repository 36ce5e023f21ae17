package sqlbench_test

import (
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbench"
	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// toPostgres ends the name of a shape whose target is PostgreSQL, and localInfile of one whose MySQL takes LOAD DATA LOCAL.
const toPostgres, localInfile = "-to-postgres", "-local-infile"

func BenchmarkSQLCopy(b *testing.B) {
	const pay = "status = 'paid', quantity = quantity + 1, total = total + 1.5"
	singleRows := workload{table: orders, tables: 1, perTransaction: 1}
	source, mysql, postgres := testserver.StartMySQL(b, testserver.MySQL84, inUTC), startMySQLTarget(b), startPostgresTarget(b)
	distantMySQL := testserver.StartDistantProxy(b, mysql.Addr, distance)
	for _, s := range []struct {
		name string
		rows int
		workload
		// turns is how often the binary and the replica run, one after the other. A close ratio needs several.
		turns int
		twins []string
	}{
		// A backlog long enough to hide a distant start would take the replica minutes.
		{"single-row", 3000, singleRows, 1, nil},
		{"single-row-long", 40_000, singleRows, 0, []string{distant, toPostgres}},
		{"inserts", 50_000, workload{table: orders, tables: 1, perTransaction: 1000}, 7, []string{localInfile, toPostgres}},
		{"mixed-same-rows", 100_000, workload{orders, 1, 1000, pay, false}, 1, []string{distant, toPostgres}},
		{"mixed-scattered", 40_000, workload{orders, 1, 1000, pay, true}, 7, []string{distant, toPostgres}},
		{"unique-key", 10_000, workload{uniqueOrders, 1, 1000, pay + ", reference = MD5(-id)", true}, 1, []string{toPostgres}},
		{"50-tables", 10_000, workload{orders, 50, 100, pay, true}, 1, []string{toPostgres}},
		{"one-transaction", 100_000, workload{table: orders, tables: 1}, 0, []string{toPostgres}},
	} {
		write := func(b *testing.B, rows int) *backlog { return s.write(b, source, rows) }
		testbench.Twins(b, s.name, s.twins, s.rows, write, func(b *testing.B, twin string, log *backlog) {
			switch twin {
			case distant:
				measureIntoMySQL(b, testbench.Binary, log, mysql, distantMySQL)
			case toPostgres:
				measureIntoPostgres(b, log, postgres)
			case localInfile:
				mysql.Exec(b, "", "SET GLOBAL local_infile = ON")
				defer mysql.Exec(b, "", "SET GLOBAL local_infile = OFF")
				for range s.turns {
					measureIntoMySQL(b, testbench.Binary, log, mysql, mysql.Addr)
					measureReplica(b, log, mysql)
				}
			default:
				for range max(s.turns, 1) {
					measureIntoMySQL(b, testbench.Binary, log, mysql, mysql.Addr)
					if s.turns > 0 {
						measureReplica(b, log, mysql)
					}
				}
				measureIntoMySQL(b, testbench.GoAPI, log, mysql, mysql.Addr)
			}
		})
	}
}

func measureIntoMySQL(b *testing.B, by testbench.Interface, log *backlog, target *testserver.MySQL, addr string) {
	b.Run("by="+string(by), func(b *testing.B) {
		testbench.Measure(b, log.Rows, func() (*exec.Cmd, func()) {
			return copyCommand(b, by, log.Input(), "root@tcp("+addr+")/"), prepareMySQL(b, target, log)
		})
	})
}

func measureIntoPostgres(b *testing.B, log *backlog, target *testserver.Postgres) {
	b.Run("by="+string(testbench.Binary), func(b *testing.B) {
		testbench.Measure(b, log.Rows, func() (*exec.Cmd, func()) {
			database, finish := preparePostgres(b, target, log.want, log.startingData(log.postgresColumns())...)
			return copyCommand(b, testbench.Binary, log.Input(), target.DSN(database)), finish
		})
	})
}

func measureReplica(b *testing.B, log *backlog, target *testserver.MySQL) {
	b.Run("by=mysql-replica", func(b *testing.B) {
		host, port, err := net.SplitHostPort(log.Server.Addr)
		require.NoError(b, err)
		file, offset, _ := strings.Cut(log.Start, ":")
		testbench.MeasureCall(b, log.Rows, func() (run, check func()) {
			finish := prepareMySQL(b, target, log)
			target.Exec(b, "", fmt.Sprintf(`CHANGE REPLICATION SOURCE TO SOURCE_HOST = '%s', SOURCE_PORT = %s, SOURCE_USER = '%s',
				SOURCE_PASSWORD = '%s', GET_SOURCE_PUBLIC_KEY = 1, SOURCE_LOG_FILE = '%s', SOURCE_LOG_POS = %s`,
				host, port, testserver.ReaderUser, testserver.ReaderPassword, file, offset))
			return func() { replicate(b, log, target) }, finish
		})
	})
}

// replicate waits for the last row, since workers commit in order. SOURCE_POS_WAIT
// would add the time until their next checkpoint.
func replicate(b *testing.B, log *backlog, target *testserver.MySQL) {
	target.Exec(b, "", "START REPLICA")
	deadline := time.Now().Add(5 * testbinary.Patience)
	for target.Query(b, fmt.Sprintf("SELECT 1 FROM %s.t0 WHERE id = %d", log.Database, lastID)) == nil {
		if time.Now().After(deadline) {
			b.Fatalf("the replica did not finish: %v", target.Query(b, "SHOW REPLICA STATUS"))
		}
		time.Sleep(10 * time.Millisecond)
	}
}

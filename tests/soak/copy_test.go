package soak_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// copyLayout is the two ends of a pipeline with `sql_writer`.
type copyLayout struct {
	name        string
	source      testserver.Flavor
	sourceFlags []string
	target      testcopy.Kind
}

var copies = []copyLayout{
	{"mysql-into-mysql", testserver.MySQL84, gtidFlags, testcopy.MySQL},
	{"mariadb-into-mariadb", testserver.MariaDB, nil, testcopy.MariaDB},
	{"mysql-into-postgres", testserver.MySQL84, nil, testcopy.Postgres},
}

// maxMovesBehind keeps the load from outrunning the copy on a busy machine.
const maxMovesBehind = 2 * lastInBulk

// copyRig is a bank, its copy, and the pipeline between them.
type copyRig struct {
	t                  *testing.T
	random             *rand.Rand
	bank               *bank
	target             *testcopy.Target
	auditor            *auditor
	toSource, toTarget proxy
	pipeline           *testbinary.Pipeline
	process            *testbinary.Process
	faults             tally
}

func newCopyRig(t *testing.T, random *rand.Rand, l copyLayout) *copyRig {
	source, target := testserver.StartMySQL(t, l.source, l.sourceFlags...), testcopy.Start(t, l.target)
	return &copyRig{
		t: t, random: random, bank: openBank(t, rand.New(rand.NewPCG(random.Uint64(), 0)), source),
		target: target, auditor: startAuditor(t, target),
		toSource: startProxy(t, source.Addr), toTarget: startProxy(t, target.Addr()),
		pipeline: testbinary.New(t, ""), faults: tally{},
	}
}

func (r *copyRig) soak(kills int) {
	r.start()
	stopLoad := r.startLoad()
	defer stopLoad()
	r.await("the snapshot's first rows", func() bool {
		rows, _ := r.target.TryQuery("SELECT id FROM bank.accounts LIMIT 1")
		return len(rows) > 0
	})
	r.replace()
	r.awaitLoaded()

	faults := r.allFaults()
	for _, i := range r.random.Perm(len(faults)) {
		r.suffer(faults[i])
	}
	for r.faults["kill -9"] < kills {
		r.suffer(faults[r.random.IntN(len(faults))])
		r.suffer(copyFault{name: "kill at any moment", strike: r.replace})
		r.suffer(copyFault{name: "kill at DDL", strike: r.killAtDDL})
	}
	stopLoad()
	r.awaitEqual()
	r.process.Stop()
	require.Empty(r.t, r.difference())
}

func (r *copyRig) startLoad() (stop func()) {
	return repeat(15*time.Millisecond, func() {
		if r.bank.moves.Load()-r.auditor.latest().moves < maxMovesBehind {
			r.bank.step()
		}
	})
}

// start gives each process another size of batch. A bulk transfer spans many of any.
func (r *copyRig) start() {
	r.pipeline.Env = []string{"GORACE=halt_on_error=1", fmt.Sprint("GOMAXPROCS=", cores)}
	r.pipeline.Configure(`
input:
  mysql_binlog:
    {dsn: %q, tables: [bank.*], timeout: 3s, max_batch_count: %d, start_from: snapshot, snapshot: {max_chunk_rows: 500, max_rows_per_second: 10000}}
output: {sql_writer: {dsn: %q, on_drop: drop}}`,
		testserver.ReaderDSN(r.toSource.Addr), 100+r.random.IntN(900),
		strings.Replace(r.target.DSN(), r.toTarget.target, r.toTarget.Addr, 1))
	r.process = r.pipeline.Start()
}

// await fails as soon as the auditor has seen a violation.
func (r *copyRig) await(what string, condition func() bool) {
	r.t.Helper()
	awaitSoundly(r.t, r.process, what, condition, func() error { return r.auditor.latest().violation })
}

// awaitMoves waits until the copy has what the source has now.
func (r *copyRig) awaitMoves() {
	r.t.Helper()
	moves := r.bank.moves.Load()
	r.await("the copy catch up", func() bool { return r.auditor.latest().moves >= moves })
}

// awaitLoaded starts the audit, once the snapshot has brought every row.
func (r *copyRig) awaitLoaded() {
	r.await("the last account", func() bool {
		rows, _ := r.target.TryQuery(fmt.Sprint("SELECT id FROM bank.accounts WHERE id = ", accounts))
		return len(rows) > 0
	})
	r.bank.writing.Lock()
	defer r.bank.writing.Unlock()
	r.awaitEqual()
	r.auditor.beStrict()
}

func (r *copyRig) difference() string { return r.target.Difference(r.bank.server, "bank") }

// awaitEqual needs the load to be still.
func (r *copyRig) awaitEqual() {
	r.t.Helper()
	var difference string
	defer func() { require.Empty(r.t, difference) }()
	r.await("an equal copy", func() bool {
		time.Sleep(100 * time.Millisecond) // comparing is work for both servers
		difference = r.difference()
		return difference == ""
	})
}

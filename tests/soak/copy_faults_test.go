package soak_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testbinary"
	"github.com/sluice/sluice/internal/testkit/testcopy"
)

// copyFault is something that a copy has to stay exact through.
type copyFault struct {
	name   string
	strike func()
	// after is optional, and runs once the copy has caught up.
	after func()
	// isAmidTransfer strikes while most of a bulk transfer is written and none committed.
	isAmidTransfer bool
}

func (r *copyRig) allFaults() []copyFault {
	var older *testbinary.Process
	overtake := func() {
		older = r.process
		older.Signal(syscall.SIGSTOP)
		r.pipeline = testbinary.New(r.t, "") // as on another machine
		r.start()
	}
	wakeOlder := func() {
		older.Signal(syscall.SIGCONT)
		older.FailsWith("has taken over")
	}
	return []copyFault{
		{"kill amid a transfer", r.replace, nil, true},
		{"kill at DDL", r.killAtDDL, nil, false},
		{"lost checkpoint", r.behindTransfer(r.loseCheckpoint), nil, false},
		{"takeover", overtake, wakeOlder, false},
		{"takeover amid a transfer", overtake, wakeOlder, true},
		{"target crash", func() { r.restartTarget(r.target.Kill) }, nil, true},
		{"target restart", func() { r.restartTarget(r.target.Stop) }, nil, false},
		{"target cut", r.behindTransfer(r.toTarget.Cut), nil, false},
		{"source cut", r.behindTransfer(r.toSource.Cut), nil, false},
		{"kill amid a backlog", r.amidBacklog(r.replace), nil, false},
		{"takeover amid a backlog", r.amidBacklog(overtake), wakeOlder, false},
		{"target cut amid a backlog", r.amidBacklog(r.toTarget.Cut), nil, false},
		{"source crash", r.crashSource, nil, true},
	}
}

func (r *copyRig) suffer(f copyFault) {
	defer func() {
		if r.t.Failed() {
			r.t.Logf("at the fault %q, after %v", f.name, r.faults)
		}
	}()
	r.linger(400 * time.Millisecond)
	if f.isAmidTransfer {
		r.amidTransfer(f.strike)
	} else {
		f.strike()
	}
	struck := r.bank.moves.Load()
	r.await("a later transfer in the copy", func() bool { return r.auditor.latest().moves > struck })
	if f.after != nil {
		f.after()
	}
	r.faults[f.name]++
}

func (r *copyRig) linger(most time.Duration) { time.Sleep(time.Duration(r.random.Int64N(int64(most)))) }

// amidTransfer holds the writer up, with a lock in the target on the last row of a bulk transfer.
func (r *copyRig) amidTransfer(strike func()) {
	r.bank.writing.Lock()
	defer r.bank.writing.Unlock()
	r.bank.transfer()
	r.awaitMoves() // DDL that was still on its way would wait for the lock

	holder, err := r.target.DB.Begin()
	require.NoError(r.t, err)
	defer func() { _ = holder.Rollback() }() // the server may have gone
	_, err = holder.Exec(fmt.Sprintf("SELECT id FROM bank.accounts WHERE id = %d FOR UPDATE", lastInBulk))
	require.NoError(r.t, err)
	r.bank.bulkTransfer()

	waiters := "SELECT 1 FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'"
	if r.target.Kind == testcopy.Postgres {
		waiters = "SELECT 1 FROM pg_locks WHERE NOT granted"
	}
	r.await("the writer wait for the lock", func() bool {
		time.Sleep(110 * time.Millisecond) // InnoDB renews its table only after a tenth of a second with no reader
		return len(r.target.Query(r.t, waiters)) > 0
	})
	readings := r.auditor.latest().readings
	r.await("a whole reading meanwhile", func() bool { return r.auditor.latest().readings > readings+1 })
	strike()
}

// behindTransfer may strike while a bulk transfer is still being read.
func (r *copyRig) behindTransfer(strike func()) func() {
	return func() {
		r.bank.writing.Lock()
		defer r.bank.writing.Unlock()
		r.bank.bulkTransfer()
		r.linger(150 * time.Millisecond)
		strike()
	}
}

// amidBacklog strikes while the copy is far enough behind to write several commits at once.
func (r *copyRig) amidBacklog(strike func()) func() {
	return func() {
		r.bank.writing.Lock()
		defer r.bank.writing.Unlock()
		r.awaitMoves()
		before := r.bank.moves.Load()
		r.process.Signal(syscall.SIGSTOP)
		r.bank.payRun()
		r.process.Signal(syscall.SIGCONT)
		r.await("the backlog's first commit", func() bool { return r.auditor.latest().moves > before })
		r.linger(40 * time.Millisecond)
		strike()
	}
}

func (r *copyRig) kill() {
	killProcess(r.t, r.process)
	r.faults["kill -9"]++
}

func (r *copyRig) replace() {
	r.kill()
	r.start()
}

func (r *copyRig) killAtDDL() {
	r.bank.writing.Lock()
	defer r.bank.writing.Unlock()
	r.bank.migrate()
	r.linger(40 * time.Millisecond)
	r.replace()
}

func (r *copyRig) loseCheckpoint() {
	r.kill()
	directory := filepath.Join(r.pipeline.Dir, "sluice-state")
	require.DirExists(r.t, directory)
	require.NoError(r.t, os.RemoveAll(directory))
	r.start()
}

func (r *copyRig) restartTarget(end func()) {
	end()
	r.target.Restart(r.t)
}

// crashSource needs the load to be still.
func (r *copyRig) crashSource() {
	r.bank.server.Kill()
	r.bank.server.Start(r.t)
}

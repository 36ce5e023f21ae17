package soak_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testkit/testcopy"
)

var (
	errWavered  = errors.New("a sum wavered")
	errWentBack = errors.New("the copy went back")
)

// auditor reads the copy of a bank all the time.
type auditor struct {
	mu sync.Mutex // guards all below
	// isStrict is false while the snapshot is being loaded.
	isStrict bool
	audit
}

type audit struct {
	readings  int
	moves     int64
	violation error
}

func startAuditor(t *testing.T, target *testcopy.Target) *auditor {
	a := &auditor{}
	t.Cleanup(repeat(25*time.Millisecond, func() { a.read(target) }))
	return a
}

func (a *auditor) read(target *testcopy.Target) {
	a.mu.Lock()
	isStrict := a.isStrict
	a.mu.Unlock()
	var balance, moves, ledger int64
	// One statement sees one moment of both tables.
	err := target.DB.QueryRow(`SELECT COALESCE(SUM(balance), 0), COALESCE(SUM(moves), 0),
		(SELECT COALESCE(SUM(amount), 0) FROM bank.ledger) FROM bank.accounts`).Scan(&balance, &moves, &ledger)
	if err != nil {
		return // the server is down; whoever waits for a reading notices if that lasts
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !isStrict || a.violation != nil:
	case balance != totalBalance || ledger != 0:
		a.violation = fmt.Errorf("%w: the balances are off by %d and the ledger by %d, at %d moves", errWavered, balance-totalBalance, ledger, moves)
	case moves < a.moves:
		a.violation = fmt.Errorf("%w: from %d moves to %d", errWentBack, a.moves, moves)
	}
	a.readings, a.moves = a.readings+1, moves
}

func (a *auditor) beStrict() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.isStrict = true
}

func (a *auditor) latest() audit {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.audit
}

package soak_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/testkit/testcopy"
	"github.com/sluice/sluice/internal/testkit/testserver"
)

// This shows that the checks of a copy can fail.
func TestAFaultyCopyIsCaught(t *testing.T) {
	t.Parallel()
	r := newCopyRig(t, rand.New(rand.NewPCG(0, 0)), copyLayout{source: testserver.MariaDB, target: testcopy.Postgres})
	r.start()
	r.awaitLoaded()
	requireViolation := func(want error) {
		r.process.Await("a violation", func() bool { return r.auditor.latest().violation != nil })
		require.ErrorIs(t, r.auditor.latest().violation, want)
	}
	auditAnew := func() {
		r.auditor = startAuditor(t, r.target)
		r.auditor.beStrict()
		r.awaitEqual()
		r.await("a reading", func() bool { return r.auditor.latest().readings > 0 })
	}

	// Half a transfer is seen, although the copy ends equal.
	r.bank.exec("UPDATE accounts SET balance = balance - 1, moves = 1 WHERE id = 1")
	requireViolation(errWavered)
	r.bank.exec("UPDATE accounts SET balance = balance + 1, moves = 1 WHERE id = 2")
	r.process.Await("an equal copy", func() bool { return r.difference() == "" })
	auditAnew()

	// A transfer that is written twice leaves the sums as they are.
	r.target.Exec(t, "INSERT INTO bank.ledger SELECT * FROM bank.ledger LIMIT 2")
	require.Contains(t, r.difference(), "has 2 others")

	// So does an older state of its accounts.
	r.target.Exec(t, "UPDATE bank.accounts SET balance = 1000, moves = 0 WHERE id <= 2")
	requireViolation(errWentBack)
}

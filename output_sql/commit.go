package sqlwriter

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/failure"
)

// commit is one transaction in the target. Its entries are rows, or else those of one statement.
type commit struct {
	*session
	pipeline string
	entries  []entry
	// isExact is set if no change will come twice.
	isExact bool

	// reject returns nil if the commit may go on without an entry, after inRow others.
	// setAside, which may be nil, remembers those for the next try.
	reject   func(e *entry, reason error, inRow int) error
	setAside map[entryID]bool
	inRow    int

	// The rest is unset unless a position is stored. With isOpen, the entries only join the open rows.
	open          *openRows
	isOpen        bool
	start, finish func(*script)

	waiting waitingRows

	// isCareful is set on the second try, which finds and deals with each row that fails.
	isCareful bool
}

func (c *commit) run(ctx context.Context) error {
	if c.crew.isBusy() { // with another input's rows, or with some that come after a stop
		c.restWorkers(errOvertaken)
	}
	if err := c.openState(ctx); err != nil {
		return err
	}
	if len(c.entries) > 0 && c.entries[0].op == opStatement {
		if err := c.carry(ctx); err != nil {
			return &halted{c.classify(err), &c.entries[0]}
		}
		c.entries = nil
		clear(c.lastShapes)
	}
	c.entries = joinMoves(c.entries)
	err := c.try(ctx)
	if fault := c.faultOf(err); err == nil || !fault.isOfRow() && fault != faultSetup {
		return err
	}
	if err := c.exec(ctx, "ROLLBACK"); err != nil {
		return err
	}
	c.isCareful = true
	if c.faultOf(err) != faultConflict && c.faultOf(err) != faultValue {
		c.forgetTables() // someone may have altered one
	}
	return c.try(ctx)
}

func (c *commit) try(ctx context.Context) error {
	// DDL would end the transaction in MySQL, so tables are made ready before it begins.
	if err := c.open.prepare(ctx, c); err != nil {
		return err
	}
	if err := c.loadWaiting(ctx); err != nil || len(c.entries) == 0 && c.finish == nil {
		return err
	}
	sc := c.newScript(ctx)
	defer sc.await()
	sc.add(c.begin)
	if c.start != nil {
		c.start(sc)
	}
	parts, err := c.writeRows(sc)
	if err != nil {
		return err
	}
	if c.finish != nil {
		c.finish(sc)
	}
	sc.add("COMMIT")
	if err := sc.flush(); err != nil {
		return err
	}
	if c.open != nil {
		c.open.parts = parts
	}
	return nil
}

// writeRows returns how many parts of open rows there are afterwards.
func (c *commit) writeRows(sc *script) (parts int64, err error) {
	if c.isOpen {
		return c.open.add(sc, c.entries), sc.err
	}
	if err := c.open.release(sc, func(entries []entry) error { return c.apply(sc, entries) }); err != nil {
		return 0, err
	}
	if err := c.apply(sc, c.entries); err != nil {
		return 0, err
	}
	return 0, c.retryWaiting(sc)
}

// apply writes entries, whose routes are bound. When careful, it halves their number
// after each failure, down to the one at fault, and doubles it after each success.
func (c *commit) apply(sc *script, entries []entry) error {
	if !c.isCareful {
		c.fold(sc, entries, true)
		return sc.err
	}
	for size := len(entries); len(entries) > 0; {
		count := min(size, len(entries))
		err := c.attempt(sc, func() { c.fold(sc, entries[:count], true) })
		switch {
		case err == nil:
			size, c.inRow = 2*count, 0
		case !c.faultOf(err).isOfRow():
			return err
		case count > 1:
			size = count / 2
			continue
		default:
			if err := c.settle(sc, &entries[0], err); err != nil {
				return err
			}
		}
		entries = entries[count:]
	}
	return nil
}

// attempt runs what write adds, and undoes it if a row fails.
func (c *commit) attempt(sc *script, write func()) error {
	const release = "RELEASE SAVEPOINT sluice"
	sc.add("SAVEPOINT sluice")
	if err := sc.flush(); err != nil {
		return failure.Retryf("%w", err) // which is of no row
	}
	write()
	err := sc.flush()
	if err != nil && c.faultOf(err).isOfRow() {
		sc.recover("ROLLBACK TO SAVEPOINT sluice")
	}
	sc.add(release)
	return err
}

// settle deals with an entry that has failed by itself.
func (c *commit) settle(sc *script, e *entry, cause error) error {
	b, alone := e.route.binding, []entry{*e}
	if c.faultOf(cause) == faultForeignKey {
		if !c.mayRelax {
			return &halted{failure.Stopf("a foreign key keeps %s from %v: %w", describeRow(e), b.table.name, cause).WithFix("%s", c.relaxFix()), e}
		}
		cause = c.attempt(sc, func() { c.fold(sc, alone, false) }) // the source has let it pass
	}
	if cause != nil && c.faultOf(cause) == faultConflict && e.op != opDelete {
		if mayWait(e) && !b.isPartial && !c.isExact {
			return c.wait(sc, e)
		}
		cause = c.attempt(sc, func() {
			c.evict(sc, e)
			c.fold(sc, alone, false)
		})
	}
	if cause == nil || !c.faultOf(cause).isOfRow() {
		c.inRow = 0
		return cause
	}
	if id := e.id(); !c.setAside[id] {
		if err := c.reject(e, c.explain(e, cause), c.inRow); err != nil {
			return &halted{err, e}
		}
		c.setAside[id] = true // only a ledger goes on
	}
	c.inRow++
	if old, current := c.keysOf(e); e.op == opUpdate && old != current && b.key != nil { // the row has left its old key all the same
		alone[0].op, alone[0].key, alone[0].leavesKey = opDelete, e.oldKey, true
		c.fold(sc, alone, false)
	}
	return nil
}

func (s *session) relaxFix() string {
	return "let Sluice turn foreign keys off, with GRANT SET ON PARAMETER session_replication_role TO " + s.user + ", or drop them"
}

func (c *commit) explain(e *entry, cause error) error {
	b := e.route.binding
	if c.faultOf(cause) != faultConflict {
		return fmt.Errorf("%v cannot take %s: %w", b.table.name, describeRow(e), cause)
	}
	fix := "give the target's keys the columns of the source's, and a collation that tells as many values apart"
	if b.sharesKeys {
		fix = fmt.Sprintf("its rows may come from several tables, so add a column that tells them apart, as with %s: 'root = this.merge({\"shard\": @table})', "+
			"and make it part of each key in the target; if the row there is only out of date, delete it", fieldRow)
	}
	return failure.Rejectf("%v has another row with the key or a unique value of %s (%w)", b.table.name, describeRow(e), cause).WithFix("%s", fix)
}

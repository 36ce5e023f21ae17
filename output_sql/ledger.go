package sqlwriter

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/checkpoint"
	"github.com/sluice/sluice/internal/failure"
)

// ledger writes one input's changes, with its position.
//
// Its connection holds a lock for as long as it lasts. A new writer ends the connection
// that has the lock, and those of its workers, since a paused process would block it for
// ever. It then raises the epoch. The older one sees that when it connects again.
type ledger struct {
	*writer
	name string

	held heldEntries

	// The rest is guarded by the writer's mu. epoch is 0 until Take.
	epoch, lastCommit int64
	// openParts counts those in openTable.
	openParts int64
	// setAside are the changes of the commit under way that have been skipped or dead-lettered.
	setAside map[entryID]bool
	loading  loading
	// gathered keeps the memory for the entries of a commit.
	gathered []entry
}

// NewLedger implements checkpoint.Keeper.
func (w *writer) NewLedger(id string) checkpoint.Ledger {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.users++
	return &ledger{writer: w, name: id, setAside: map[entryID]bool{}}
}

func (l *ledger) Close() { _ = l.writer.Close(context.Background()) }

// lockName is a digest, since MySQL takes 64 characters at most.
func (l *ledger) lockName() string { return "sluice." + checkpoint.Digest(l.stateSchema, l.name) }

func (l *ledger) Witness() string {
	if _, isMySQL := l.target.(mysqlTarget); !isMySQL {
		return ""
	}
	return witnessSQL(l.witness)
}

func (l *ledger) SharesServer() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.isOnSource = true
}

func (l *ledger) where(s *session) string { return " WHERE id = " + literal(s.server, l.name) }

// progress is a row of pipelinesTable, or zero.
type progress struct{ epoch, lastCommit, openParts int64 }

func (l *ledger) readProgress(ctx context.Context, s *session) (p progress, err error) {
	answers, err := s.query(ctx, "SELECT epoch, last_commit, (SELECT count(*) FROM "+s.stateTable(openTable)+l.where(s)+") FROM "+s.stateTable(pipelinesTable)+l.where(s))
	if err != nil {
		return p, err
	}
	for _, row := range answers[0] {
		for i, number := range []*int64{&p.epoch, &p.lastCommit, &p.openParts} {
			*number, _ = strconv.ParseInt(row[i], 10, 64) // they are integers
		}
	}
	if l.epoch > 0 && p.epoch > l.epoch {
		return p, failure.Stopf("another process has taken over the position %s", l.name).
			WithFix("run only one of them, or share a redis_checkpoint cache so that one stands by; if it is another pipeline, give each its own %s", fieldID)
	}
	if l.epoch > 0 && (p.epoch < l.epoch || p.lastCommit < l.lastCommit) {
		return p, failure.Stopf("the target has lost transactions that it had committed, as after a failover or a restore").
			WithFix("restart, and Sluice goes on from the position that the target has now")
	}
	return p, nil
}

// lock makes the session this ledger's only writer, and learns what the last one did.
func (l *ledger) lock(ctx context.Context, s *session) error {
	if err := s.openState(ctx); err != nil || s.locked[l] {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	for !s.locked[l] {
		answers, err := s.query(waiting, s.server.lockSQL(l.lockName())+l.workersSQL(s))
		if err != nil {
			return fmt.Errorf("waiting for the last writer's connection to end: %w", err)
		}
		p, err := l.readProgress(ctx, s)
		if err != nil {
			return err
		}
		if answers[0][0][0] != "1" {
			err = s.server.evict(waiting, l.lockName())
		} else if locks := l.workersIn(answers[1:]); len(locks) > 0 {
			err = s.evictWorkers(waiting, locks)
		} else {
			s.locked[l], l.lastCommit, l.openParts = true, p.lastCommit, p.openParts
		}
		if err != nil {
			return failure.Retryf("ending the connection of the last writer: %w", err).WithFix("stop that process, or use the same account as it does")
		}
	}
	return s.loadRecords(ctx) // which the last writer may have changed until now
}

// Take implements checkpoint.Ledger.
func (l *ledger) Take(ctx context.Context) (entries checkpoint.Entries, err error) {
	l.Rewind(0)
	err = l.use(ctx, func(s *session) error {
		s.dismissCrew()
		if err := l.lock(ctx, s); err != nil {
			return err
		}
		p, err := l.readProgress(ctx, s)
		if err != nil {
			return err
		}
		table, id := s.stateTable(pipelinesTable), literal(s.server, l.name)
		l.epoch, l.lastCommit = 0, 0 // in case the answer is lost
		err = s.exec(ctx, fmt.Sprintf("%s; DELETE FROM %s%s; INSERT INTO %[2]s VALUES (%[4]s, %[5]d, 0); COMMIT", s.begin, table, l.where(s), id, p.epoch+1))
		if err != nil {
			return err
		}
		l.epoch = p.epoch + 1
		all, err := s.readEntries(ctx, "id = "+id)
		entries = all[l.name]
		return err
	})
	return entries, err
}

// Holds implements checkpoint.Ledger.
func (l *ledger) Holds(end int64) bool { return l.held.hasBelow(end) }

// Rewind implements checkpoint.Ledger.
func (l *ledger) Rewind(first int64) { l.held.dropFrom(first) }

// entriesOf returns the changes of a commit, with the start of each snapshot among them.
func (l *ledger) entriesOf(c *checkpoint.Commit) []entry {
	entries := l.held.appendRange(l.gathered[:0], 0, c.End)
	l.gathered = entries
	if len(c.Loads) == 0 {
		return entries
	}
	all, taken := make([]entry, 0, len(entries)+len(c.Loads)), 0
	for _, load := range c.Loads {
		next := indexOf(entries, load.Number)
		all, taken = append(append(all, entries[taken:next]...), l.loadEntry(load)...), next
	}
	return append(all, entries[taken:]...)
}

// Commit implements checkpoint.Ledger.
func (l *ledger) Commit(ctx context.Context, c *checkpoint.Commit) error {
	err := l.use(ctx, func(s *session) error {
		if err := l.lock(ctx, s); err != nil {
			return err
		}
		if isMade, err := l.overlap(ctx, s, c); isMade || err != nil {
			return err
		}
		entries, loading := l.placeLoads(l.entriesOf(c))
		if l.lastCommit != c.Sequence { // or else only the answer was lost
			if err := l.commit(ctx, s, c, entries); err != nil {
				return err
			}
		}
		l.lastCommit, l.loading = c.Sequence, loading
		clear(l.setAside)
		clear(l.gathered)
		return nil
	})
	if halt, ok := errors.AsType[*halted](err); ok && failure.ClassOf(err) == failure.Stop {
		return &checkpoint.Halt{Number: halt.entry.number, Err: err}
	}
	if err == nil {
		l.held.dropBelow(c.End)
	}
	return err
}

func (l *ledger) commit(ctx context.Context, s *session, c *checkpoint.Commit, entries []entry) error {
	open := &openRows{session: s, ledger: l, parts: l.openParts}
	if c.ForgetsOpen {
		open.parts = 0
	}
	work := &commit{session: s, pipeline: l.name, isExact: true, setAside: l.setAside, entries: entries, open: open, isOpen: !c.IsWhole}
	work.reject = func(e *entry, reason error, inRow int) error {
		return c.SetAside(ctx, checkpoint.Rejected{Number: e.number, At: e.position(), Body: e.body(), Reason: reason}, inRow)
	}
	work.start = func(sc *script) {
		if c.ForgetsOpen && l.openParts > 0 {
			open.clear(sc)
		}
	}
	work.finish = func(sc *script) { l.putPosition(sc, c) }
	if err := work.run(ctx); err != nil {
		return err
	}
	l.openParts = open.parts
	return nil
}

func (l *ledger) putPosition(sc *script, c *checkpoint.Commit) {
	sc.putEntries(l.name, c.Entries)
	// The lock has seen to this already, unless a proxy shares connections out. NULL fails the commit.
	sc.add(fmt.Sprintf("UPDATE %s SET last_commit = CASE WHEN epoch = %d THEN %d END%s", sc.stateTable(pipelinesTable), l.epoch, c.Sequence, l.where(sc.session)))
}

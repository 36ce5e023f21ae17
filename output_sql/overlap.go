package sqlwriter

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/sluice/sluice/internal/checkpoint"
)

// One connection uses one of MySQL's cores. So with a backlog, workers write the rows of the
// next commits side by side, each in a transaction of its own. A worker adds the position and
// commits only when its turn comes, so readers and restarts see what one connection would give.
//
// The server's locks keep that right: a worker's transaction is SERIALIZABLE, so nothing that it
// has read or written can be changed by an earlier one. That one would wait for the lock, and
// fail. After any failure all workers roll back, and the session's own connection goes on.

const (
	// leastMessages is the fewest for which a commit of their own pays.
	leastMessages = 2048

	shortestRest, longestRest = time.Second, 2 * time.Minute
)

var (
	errOvertaken = errors.New("other rows had to be written first")
	errRowFailed = errors.New("the server refused a row, which may only have come too early")
)

// crew is a session's workers.
type crew struct {
	ledger *ledger
	// owner is the server's number for the session's connection.
	owner     string
	roundTrip time.Duration
	// busy has those with a transaction, the oldest first.
	busy, idle []*worker
}

func (c *crew) isBusy() bool { return c != nil && len(c.busy) > 0 }

// dismissCrew ends the workers' connections. Until a ledger has locked again, the server may still be making a commit for one.
func (s *session) dismissCrew() {
	if s.crew == nil {
		return
	}
	for _, w := range s.crew.busy {
		w.cancel()
	}
	for _, w := range append(s.crew.busy, s.crew.idle...) {
		w.close()
	}
	s.crew = nil
}

// rest keeps workers from failing again and again on rows that do not suit them.
type rest struct {
	until  time.Time
	delays *backoff.ExponentialBackOff
}

func (r *rest) begin() time.Duration {
	if time.Since(r.until) > longestRest {
		r.delays = &backoff.ExponentialBackOff{InitialInterval: shortestRest, MaxInterval: longestRest, Multiplier: 2}
	}
	delay := r.delays.NextBackOff()
	r.until = time.Now().Add(delay)
	return delay
}

func (r *rest) isOver() bool { return time.Now().After(r.until) }

func (s *session) restWorkers(cause error) {
	s.dismissCrew()
	if s.faultOf(cause).isOfRow() { // if it fails again, it is explained then
		cause = errRowFailed
	}
	s.log.Infof("Writing on one connection for %v, as the %s could not go on: %v", s.rest.begin(), fieldWorkers, cause)
}

// Overlap implements checkpoint.Ledger. PostgreSQL's locks would not keep workers right.
func (l *ledger) Overlap() checkpoint.Overlap {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch _, isMySQL := l.target.(mysqlTarget); {
	case isMySQL && l.workers > 1 && l.rest.isOver():
		return checkpoint.Overlap{Commits: l.workers, Messages: leastMessages}
	case l.session != nil && l.session.crew.isBusy(): // they finish what they have
		return checkpoint.Overlap{Commits: 1, Messages: leastMessages}
	}
	return checkpoint.Overlap{}
}

// overlap has a worker make a commit, if one can. If that fails, lastCommit tells afterwards whether only its answer was lost.
func (l *ledger) overlap(ctx context.Context, s *session, c *checkpoint.Commit) (isMade bool, err error) {
	isPlain := c.IsWhole && len(c.Loads) == 0 && l.openParts == 0 && len(l.loading) == 0 && len(l.setAside) == 0
	if !isPlain || l.lastCommit == c.Sequence {
		return false, nil
	}
	if !s.crew.isBusy() && len(c.Ahead) > 0 && l.rest.isOver() {
		if err := l.hire(ctx, s); err != nil {
			return false, err
		}
		l.start(ctx, s, 0, c.End)
	}
	if !s.crew.isBusy() || s.crew.ledger != l || s.crew.busy[0].end != c.End {
		return false, nil
	}
	head := s.crew.busy[0]
	head.turn <- func(sc *script) { l.putPosition(sc, c) }
	for i := len(s.crew.busy) - 1; i < len(c.Ahead) && l.rest.isOver(); i++ {
		if !l.start(ctx, s, s.crew.busy[i].end, c.Ahead[i]) {
			break
		}
	}
	<-head.done
	switch {
	case head.err == nil:
		head.rows.clear()
		s.crew.busy, s.crew.idle, l.lastCommit = s.crew.busy[1:], append(s.crew.idle, head), c.Sequence
		return true, nil
	case ctx.Err() != nil:
		return false, ctx.Err()
	}
	s.restWorkers(head.err)
	delete(s.locked, l)
	return false, l.lock(ctx, s)
}

// hire gives the session a crew for this ledger. Each worker connects when it is first needed.
func (l *ledger) hire(ctx context.Context, s *session) error {
	if s.crew != nil && s.crew.ledger == l {
		return nil
	}
	s.dismissCrew()
	answers, err := s.query(ctx, "SELECT CONNECTION_ID()")
	if err != nil {
		return err
	}
	s.crew = &crew{ledger: l, owner: answers[0][0][0], roundTrip: s.roundTrip}
	for slot := range l.workers {
		s.crew.idle = append(s.crew.idle, &worker{crew: s.crew, lock: l.workerLock(slot), rows: newWriteSet()})
	}
	return nil
}

// start reports whether a worker has taken the commit of the messages from first up to end.
func (l *ledger) start(ctx context.Context, s *session, first, end int64) bool {
	c := s.crew
	w := c.idle[len(c.idle)-1]
	w.rows.early = joinMoves(l.held.appendRange(w.rows.early, first, end))
	if !l.areBound(s, w.rows.early) {
		w.rows.clear()
		return false
	}
	earlier := make([]*writeSet, len(c.busy))
	for i, other := range c.busy {
		earlier[i] = &other.rows
	}
	w.rows.divide(s, earlier)
	if len(w.rows.early) < len(w.rows.late) { // one large commit would fold more of them
		w.rows.clear()
		l.log.Debugf("Writing on one connection for %v, as most changes must wait for earlier ones", l.rest.begin())
		return false
	}
	c.idle, c.busy = c.idle[:len(c.idle)-1], append(c.busy, w)
	w.start(ctx, end)
	return true
}

// areBound is false unless there are entries, and they are rows for which no table
// must be created or altered. That would wait for the workers' transactions.
func (l *ledger) areBound(s *session, entries []entry) bool {
	for i := range entries {
		e := &entries[i]
		if e.op == opStatement || (i == 0 || e.route != entries[i-1].route) && !s.bindAsBefore(e.route, l.name) {
			return false
		}
	}
	return len(entries) > 0
}

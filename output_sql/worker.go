package sqlwriter

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// maxWorkers is also how many of their locks a new writer looks for, so it must never be lowered.
const maxWorkers = 16

// workerSetup gives up on a lock after a second, since the server cannot see that the transaction
// which has it may be waiting for this one's commit.
const workerSetup = `SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE; SET SESSION innodb_lock_wait_timeout = 1, lock_wait_timeout = 1`

// worker is a further connection to MySQL, which writes one commit at a time.
type worker struct {
	crew *crew
	// lock is held while it is connected, so that a new writer can find it.
	lock string
	// session is nil while there is no connection.
	session *session

	// The rest is of the commit under way. turn gets what ends it, and err is set before done is closed.
	rows   writeSet
	end    int64
	turn   chan func(*script)
	cancel context.CancelFunc
	done   chan struct{}
	err    error
}

func (w *worker) start(ctx context.Context, end int64) {
	ctx, w.cancel = context.WithCancel(ctx)
	w.end, w.turn, w.done = end, make(chan func(*script), 1), make(chan struct{})
	go func() {
		defer close(w.done)
		defer w.cancel()
		w.err = w.write(ctx)
		if w.err != nil {
			w.disconnect()
		}
	}()
}

func (w *worker) write(ctx context.Context) error {
	if err := w.connect(ctx); err != nil {
		return err
	}
	c, sc := &commit{session: w.session, isExact: true}, w.session.newScript(ctx)
	defer sc.await()
	sc.add(c.begin)
	c.fold(sc, w.rows.early, true)
	if err := sc.flush(); err != nil {
		return err
	}
	select {
	case finish := <-w.turn:
		c.fold(sc, w.rows.late, true)
		finish(sc)
		sc.add("COMMIT")
		return sc.flush()
	case <-ctx.Done():
		return ctx.Err()
	}
}

var errOtherServer = errors.New("the first connection has ended, or leads to another server")

// connect takes the worker's lock before it looks at the ledger's, and a new writer does the
// opposite. So either that one finds this worker, or this one finds that it is too late.
func (w *worker) connect(ctx context.Context) (err error) {
	if w.session != nil {
		return nil
	}
	l := w.crew.ledger
	w.session, err = l.connect(ctx)
	if err != nil {
		return err
	}
	s := w.session
	s.roundTrip = w.crew.roundTrip
	answers, err := s.query(ctx, fmt.Sprintf("%s; %s; SELECT IS_USED_LOCK(%s)", workerSetup, s.server.lockSQL(w.lock), literal(s.server, l.lockName())))
	if n := len(answers); err == nil && (answers[n-2][0][0] != "1" || answers[n-1][0][0] != w.crew.owner) {
		return errOtherServer
	}
	return err
}

func (w *worker) disconnect() {
	if w.session != nil {
		w.session.server.close()
		w.session = nil
	}
}

// close waits for a commit that is under way to end.
func (w *worker) close() {
	if w.done != nil {
		<-w.done
	}
	w.disconnect()
}

func (l *ledger) workerLock(slot int) string { return l.lockName() + "." + strconv.Itoa(slot) }

// workersSQL follows another query, and asks which of the workers' locks are held.
func (l *ledger) workersSQL(s *session) string {
	if s.isPostgres {
		return ""
	}
	holders := make([]string, maxWorkers)
	for slot := range holders {
		holders[slot] = "IS_USED_LOCK(" + literal(s.server, l.workerLock(slot)) + ")"
	}
	return "; SELECT " + strings.Join(holders, ", ")
}

// workersIn takes the answer to workersSQL.
func (l *ledger) workersIn(answers results) (locks []string) {
	for _, rows := range answers {
		for slot, holder := range rows[0] {
			if holder != "" {
				locks = append(locks, l.workerLock(slot))
			}
		}
	}
	return locks
}

// evictWorkers ends the connections that have the locks, and waits a while for their rollbacks.
func (s *session) evictWorkers(ctx context.Context, locks []string) error {
	for _, lock := range locks {
		if err := s.server.evict(ctx, lock); err != nil {
			return err
		}
	}
	return s.exec(ctx, joined(locks, ";", func(lock string) string {
		return fmt.Sprintf("DO GET_LOCK(%s, 1), RELEASE_LOCK(%[1]s)", literal(s.server, lock))
	}))
}

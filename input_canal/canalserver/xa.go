package canalserver

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"
)

const (
	// xaBytes bounds the entries that wait, and again those kept for undoing.
	xaBytes      = 16 << 20
	itemOverhead = 128
)

type verdict uint8

const (
	undecided verdict = iota
	committed
	rolledBack
)

type xaTransaction struct {
	xid     string
	verdict verdict
	// seen and timeMS are when its newest entry arrived and was logged.
	seen   time.Time
	timeMS int64
	// passed is set once it was let through undecided. kept then has its entries.
	passed, forgotten bool
	kept              [][]byte
}

// waiting is one of an entry, the end of a batch, and the undoing of txn.
type waiting struct {
	entry    []byte
	endsID   int64
	undoesIt bool
	txn      *xaTransaction
}

// xaGate keeps the rows of a rolled-back XA transaction from the decoder.
//
// Canal sends the rows at XA PREPARE and the verdict later, but for XA COMMIT
// ONE PHASE it sends the same rows and no verdict. So the gate waits only for a
// while, and everything behind waits too: if the transaction did commit, later
// ones may change the same rows. A rollback that comes after all is undone with
// the opposite changes, which is exact because a prepared transaction keeps its
// locks.
type xaGate struct {
	to   *decoder
	wait time.Duration
	log  *service.Logger

	open         *xaTransaction // between XA START and XA END
	undecided    map[string]*xaTransaction
	queue        []waiting
	queuedBytes  int
	passed       []*xaTransaction // oldest first
	keptBytes    int
	newestTimeMS int64
}

func newXAGate(s *settings, to lane, p *progress, log *service.Logger) *xaGate {
	return &xaGate{to: newDecoder(s, to, p), wait: s.xaWait, log: log, undecided: map[string]*xaTransaction{}}
}

// addBatch takes the entries of one batch, which it does not keep.
func (g *xaGate) addBatch(ctx context.Context, id int64, entries [][]byte) error {
	var e entry
	for _, raw := range entries {
		e.parse(raw)
		g.follow(&e)
		if g.open == nil && len(g.queue) == 0 {
			if err := g.to.decode(ctx, &e, false); err != nil {
				return err
			}
			continue
		}
		g.enqueue(waiting{entry: bytes.Clone(raw), txn: g.open})
		if e.kind == entryEnd {
			g.open = nil
		}
	}
	g.enqueue(waiting{endsID: id, txn: g.open})
	return g.release(ctx, false)
}

func (g *xaGate) enqueue(item waiting) {
	g.queue = append(g.queue, item)
	g.queuedBytes += len(item.entry) + itemOverhead
}

// follow notes the start and the verdict of XA transactions.
func (g *xaGate) follow(e *entry) {
	g.newestTimeMS = e.timeMS
	switch {
	case e.kind == entryBegin:
		g.open = nil
		if xid := e.xid(); xid != "" {
			g.decide(xid, committed) // an id is free again only after one phase
			g.open = &xaTransaction{xid: xid}
			g.undecided[xid] = g.open
		}
	case e.event == eventXACommit:
		g.open = nil
		g.decide(e.xid(), committed)
	case e.event == eventXARollback:
		g.open = nil
		if txn := g.decide(e.xid(), rolledBack); txn == nil {
			g.log.Warnf("XA transaction %s was rolled back at %s, and this connection does not have its rows. "+
				"If it changed a followed table, those changes may have been delivered and are not undone", e.xid(), e.position(0))
		} else if txn.passed {
			g.enqueue(waiting{undoesIt: true, txn: txn})
		}
	}
	if g.open != nil {
		g.open.seen, g.open.timeMS = time.Now(), e.timeMS
	}
}

func (g *xaGate) decide(xid string, v verdict) *xaTransaction {
	txn := g.undecided[xid]
	if txn != nil {
		txn.verdict = v
		delete(g.undecided, xid)
	}
	return txn
}

// release decodes what need wait no longer. The clock counts only while the
// server is idle; in a backlog the verdict may be one fetch away.
func (g *xaGate) release(ctx context.Context, idle bool) error {
	released := 0
	for _, item := range g.queue {
		if txn := item.txn; txn != nil && txn.verdict == undecided && !txn.passed {
			overdue := idle && time.Since(txn.seen) >= g.wait ||
				g.newestTimeMS-txn.timeMS > (g.wait+time.Second).Milliseconds() // the log has whole seconds
			if !overdue && g.queuedBytes < xaBytes {
				break
			}
			txn.passed = true
			g.passed = append(g.passed, txn)
		}
		if err := g.pass(ctx, item); err != nil {
			return err
		}
		g.queuedBytes -= len(item.entry) + itemOverhead
		released++
	}
	g.queue = slices.Delete(g.queue, 0, released)
	g.forgetOldest()
	if released == 0 && g.to.chunk.Len() == 0 {
		return nil
	}
	return g.to.flush(ctx)
}

func (g *xaGate) pass(ctx context.Context, item waiting) error {
	var e entry
	switch txn := item.txn; {
	case item.endsID != 0:
		g.to.chunk.completes = item.endsID
	case item.undoesIt:
		for _, raw := range slices.Backward(txn.kept) {
			e.parse(raw)
			if err := g.to.decode(ctx, &e, true); err != nil {
				return err
			}
		}
	case txn == nil || txn.verdict != rolledBack:
		if txn != nil && txn.verdict == undecided && !txn.forgotten {
			txn.kept = append(txn.kept, item.entry)
			g.keptBytes += len(item.entry) + itemOverhead
		}
		e.parse(item.entry)
		return g.to.decode(ctx, &e, false)
	}
	return nil
}

// forgetOldest bounds what is kept, since one-phase commits are never decided.
func (g *xaGate) forgetOldest() {
	for g.keptBytes > xaBytes {
		txn := g.passed[0]
		g.passed[0], g.passed = nil, g.passed[1:]
		for _, raw := range txn.kept {
			g.keptBytes -= len(raw) + itemOverhead
		}
		if txn.verdict == undecided {
			txn.forgotten, txn.kept = true, nil
			delete(g.undecided, txn.xid)
		}
	}
}

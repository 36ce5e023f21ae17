package canalserver

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/failure"
)

const (
	// xaBytes bounds the entries that wait, and again those kept for undoing.
	xaBytes      = 16 << 20
	itemOverhead = 128

	// With half of canal's default buffer unacknowledged, an idle server may be a full
	// one, which cannot take the verdict in. It gets fullBufferWait at most.
	halfBufferEntries, halfBufferBytes = 8192, 8 << 20
	fullBufferWait                     = time.Second
	// clockSkew is how far MySQL's clock may be ahead of ours.
	clockSkew = time.Minute
	// endWait is how long an idle server has to tell whether a held chunk ends its
	// transaction. It is short, since the server may be idle only because that chunk's
	// batches are not acknowledged.
	endWait = 100 * time.Millisecond
)

// held is an XA transaction as one connection has received it.
type held struct {
	*xaTransaction
	// seen and timeMS are when its newest entry arrived and was logged.
	seen   time.Time
	timeMS int64
	// rollbackBatch is the batch that has its rollback.
	rollbackBatch int64
}

// waiting is an entry, or the end of a batch.
type waiting struct {
	entry  []byte
	endsID int64
	txn    *held
	// A rollback's entry comes with those to undo, or else is lost.
	undo   [][]byte
	isLost bool
	bytes  int
}

// xaGate keeps the rows of a rolled-back XA transaction from the decoder.
//
// Canal sends the rows at XA PREPARE and the verdict later, but for XA COMMIT
// ONE PHASE it sends the same rows and no verdict. So the gate waits only for a
// while, and everything behind waits too: if the transaction did commit, later
// ones may change the same rows. A rollback that comes after all is undone with
// the opposite changes, which is exact because a prepared transaction keeps its
// locks. One whose rows are not at hand is rejected.
type xaGate struct {
	to     *decoder
	memory *xaMemory
	wait   time.Duration
	// An earlier reader may have had what was logged before connectedMS.
	connectedMS int64

	open *held // between XA START and XA END
	// holding are the undecided transactions in the queue.
	holding      map[string]*held
	queue        []waiting
	queuedBytes  int
	hasEntries   bool
	newestTimeMS int64
	// No batch before ackFrom is acknowledged on its own, or a restart would find a
	// rollback without the rows that it belongs to.
	ackFrom int64
	// Until all that the decoder released is delivered, the server may be idle only because
	// it is full. fullAt is when that was last so, and batchAt when the last batch was taken.
	fullAt, batchAt time.Time
}

func newXAGate(to *decoder, memory *xaMemory) *xaGate {
	return &xaGate{
		to: to, memory: memory, wait: to.settings.xaWait, holding: map[string]*held{},
		connectedMS: time.Now().Add(clockSkew).UnixMilli(),
	}
}

// addBatch takes the entries of one batch, which it does not keep.
func (g *xaGate) addBatch(ctx context.Context, id int64, entries [][]byte) error {
	var e entry
	for _, raw := range entries {
		e.parse(raw)
		g.newestTimeMS = e.timeMS
		step, xid := e.xa()
		if step != notXA {
			g.follow(step, xid, &e, id)
		} else if e.kind == entryBegin {
			g.open = nil
		}
		switch g.hasEntries = true; {
		case g.open != nil:
			g.hold(&e, step)
		case len(g.queue) > 0:
			g.enqueue(waiting{entry: bytes.Clone(raw)})
		default:
			if err := g.to.decode(ctx, &e, false); err != nil {
				return err
			}
		}
	}
	g.enqueue(waiting{endsID: id})
	err := g.release(ctx, false)
	g.batchAt = time.Now()
	return err
}

// isEmpty reports whether the lane has all that has arrived.
func (g *xaGate) isEmpty() bool { return len(g.queue) == 0 && g.to.held == nil }

func (g *xaGate) enqueue(item waiting) {
	item.bytes = len(item.entry) + itemOverhead
	for _, entry := range item.undo {
		item.bytes += len(entry) + itemOverhead
	}
	g.queue, g.queuedBytes = append(g.queue, item), g.queuedBytes+item.bytes
}

// hold queues an entry of the open transaction.
func (g *xaGate) hold(e *entry, step xaStep) {
	txn, raw := g.open, bytes.Clone(e.raw)
	txn.seen, txn.timeMS = time.Now(), e.timeMS
	if e.kind == entryRowData && e.event != eventQuery && g.to.planFor(e).followed {
		g.memory.keep(txn.xaTransaction, raw)
	}
	g.enqueue(waiting{entry: raw, txn: txn})
	if step == xaEnd || e.kind == entryEnd {
		txn.ended, g.open = true, nil
	}
}

// follow notes a step of an XA transaction.
func (g *xaGate) follow(step xaStep, xid string, e *entry, batch int64) {
	txn, inQueue := g.memory.byXID[xid], g.holding[xid]
	if step == xaEnd {
		// A connection that began inside the transaction took its last rows for plain ones.
		if txn != nil && g.open == nil && g.hasEntries {
			txn.passed = true
		}
		return
	}
	g.open = nil
	if delete(g.holding, xid); inQueue != nil {
		txn = inQueue.xaTransaction // the memory may have forgotten it
	}
	switch {
	case step == xaStart:
		g.open = &held{xaTransaction: g.memory.begin(xid, e.position(0))}
		g.holding[xid] = g.open
	case step == xaCommit && txn != nil:
		txn.committed = txn.isUndecided()
		g.memory.remove(txn)
	case step == xaRollback:
		if inQueue != nil {
			inQueue.rollbackBatch = batch
			txn.passed = txn.passed || g.earlierReaderPassed(inQueue, e)
		}
		g.rollBack(txn, e)
	}
}

// earlierReaderPassed reports whether a reader that was up to date would have given
// up waiting for this rollback. It may have ended before it could acknowledge the rows.
func (g *xaGate) earlierReaderPassed(txn *held, rollback *entry) bool {
	const second = 1000 // the log has whole seconds
	return txn.timeMS < g.connectedMS && rollback.timeMS-txn.timeMS >= max(g.wait.Milliseconds()/second*second, second)
}

func (g *xaGate) rollBack(txn *xaTransaction, e *entry) {
	position := e.position(0)
	if txn == nil || txn.rollback != "" && txn.rollback != position {
		if !g.to.settings.ignoreUnseenRollbacks || g.memory.lostRows {
			g.enqueue(waiting{entry: bytes.Clone(e.raw), isLost: true})
		}
		return
	}
	switch txn.rollback = position; {
	case !txn.passed:
	case txn.forgotten || !txn.ended:
		g.enqueue(waiting{entry: bytes.Clone(e.raw), isLost: true})
	case len(txn.kept) > 0:
		g.enqueue(waiting{entry: bytes.Clone(e.raw), undo: txn.kept})
	}
}

// release decodes what need wait no longer.
func (g *xaGate) release(ctx context.Context, idle bool) error {
	if idle && g.to.chunk.progress.delivered.Load() < g.to.released {
		g.fullAt = time.Now()
	}
	count := 0
	for _, item := range g.queue {
		if txn := item.txn; txn != nil && txn.isUndecided() && !txn.passed {
			if !g.isOverdue(txn, idle) {
				break
			}
			txn.passed = true
		}
		if err := g.pass(ctx, item); err != nil {
			return err
		}
		g.queuedBytes -= item.bytes
		count++
	}
	g.queue = slices.Delete(g.queue, 0, count)
	switch {
	case count > 0 || !idle:
		return g.to.flush(ctx)
	case min(time.Since(g.batchAt), time.Since(g.fullAt)) >= endWait:
		return g.to.release(ctx)
	}
	return nil
}

// isOverdue counts the clock only while the server is idle. In a backlog the verdict
// may be one fetch away.
func (g *xaGate) isOverdue(txn *held, idle bool) bool {
	patience := g.wait
	if len(g.queue) >= halfBufferEntries || g.queuedBytes >= halfBufferBytes {
		patience = min(patience, fullBufferWait)
	}
	return g.queuedBytes >= xaBytes || idle && min(time.Since(txn.seen), time.Since(g.fullAt)) >= patience ||
		g.newestTimeMS-txn.timeMS > (g.wait+time.Second).Milliseconds() // the log has whole seconds
}

func (g *xaGate) pass(ctx context.Context, item waiting) error {
	txn := item.txn
	if txn != nil {
		g.ackFrom = max(g.ackFrom, txn.rollbackBatch)
		if g.holding[txn.xid] == txn {
			delete(g.holding, txn.xid)
		}
	}
	if item.endsID >= max(g.ackFrom, 1) {
		g.to.chunk.completes = item.endsID
	}
	if item.entry == nil || txn != nil && !txn.passed && !txn.committed {
		return nil
	}
	var e entry
	e.parse(item.entry)
	switch {
	case item.isLost:
		return g.rejectRollback(ctx, &e)
	case item.undo != nil:
		return g.to.undo(ctx, &e, item.undo)
	}
	return g.to.decode(ctx, &e, false)
}

func (g *xaGate) rejectRollback(ctx context.Context, e *entry) error {
	if e.timeMS < g.to.skipBeforeMS {
		return nil
	}
	_, xid := e.xa()
	return g.to.reject(ctx, e, 0, original{Entry: e.raw},
		failure.Rejectf("XA transaction %s was rolled back, and its rows are not at hand. If it changed a followed table, the output may have those changes", xid).
			WithFix("find its rows with mysqlbinlog and copy them to the sink again, then go past it with dead_letter. "+
				"If XA transactions change only tables that canal filters out, set %s: true", fieldIgnoreUnseenRollbacks))
}

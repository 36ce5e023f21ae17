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

// received is an XA transaction as it has come on one connection.
type received struct {
	*xaTransaction
	// seen and timeMS are when its newest entry arrived and was logged.
	seen   time.Time
	timeMS int64
	// rollbackBatch is the batch that has its rollback, and rolledBack is where that is.
	rollbackBatch int64
	rolledBack    cursor
	// isRepeat is set if an output that keeps the position has changes from its rows on.
	isRepeat bool
}

// waiting is an entry, or the end of a batch.
type waiting struct {
	entry  []byte
	endsID int64
	txn    *received
	// A rollback's entry comes with those to undo, or else is lost.
	undo   [][]byte
	isLost bool
	bytes  int
}

// xaQueue keeps the rows of a rolled-back XA transaction from the decoder.
//
// Canal sends the rows at XA PREPARE and the verdict later, but for XA COMMIT
// ONE PHASE it sends the same rows and no verdict. So the queue waits only for a
// while, and everything behind waits too: if the transaction did commit, later
// ones may change the same rows. A rollback that comes after all is undone with
// the opposite changes, which is exact because a prepared transaction keeps its
// locks. One whose rows are not at hand is rejected.
type xaQueue struct {
	to     *decoder
	memory *xaMemory
	wait   time.Duration
	// An earlier reader may have had what was logged before connectedMS.
	connectedMS int64

	open *received // between XA START and XA END
	// holding are the undecided transactions in the queue.
	holding      map[string]*received
	items        []waiting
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

func newXAQueue(to *decoder, memory *xaMemory) *xaQueue {
	return &xaQueue{
		to: to, memory: memory, wait: to.settings.xaWait, holding: map[string]*received{},
		connectedMS: time.Now().Add(clockSkew).UnixMilli(),
	}
}

// addBatch takes the entries of one batch, which it does not keep.
func (q *xaQueue) addBatch(ctx context.Context, id int64, entries [][]byte) error {
	var e entry
	for _, raw := range entries {
		e.parse(raw)
		q.newestTimeMS = e.timeMS
		step, xid := e.xa()
		if step != notXA {
			q.follow(step, xid, &e, id)
		} else if e.kind == entryBegin {
			q.open = nil
		}
		q.hasEntries = true
		switch {
		case q.open != nil:
			q.hold(&e, step)
		case len(q.items) > 0:
			q.enqueue(waiting{entry: bytes.Clone(raw)})
		default:
			if err := q.to.decode(ctx, &e, false); err != nil {
				return err
			}
		}
	}
	q.enqueue(waiting{endsID: id})
	err := q.release(ctx, false)
	q.batchAt = time.Now()
	return err
}

// isEmpty reports whether the lane has all that has arrived.
func (q *xaQueue) isEmpty() bool { return len(q.items) == 0 && q.to.held == nil }

func (q *xaQueue) enqueue(item waiting) {
	item.bytes = len(item.entry) + itemOverhead
	for _, entry := range item.undo {
		item.bytes += len(entry) + itemOverhead
	}
	q.items, q.queuedBytes = append(q.items, item), q.queuedBytes+item.bytes
}

// hold queues an entry of the open transaction.
func (q *xaQueue) hold(e *entry, step xaStep) {
	txn, raw := q.open, bytes.Clone(e.raw)
	txn.seen, txn.timeMS = time.Now(), e.timeMS
	if e.kind == entryRowData && e.event != eventQuery && q.to.planFor(e).followed {
		q.memory.keep(txn.xaTransaction, raw)
		txn.isRepeat = txn.isRepeat || q.to.repeats.isPast(e)
	}
	q.enqueue(waiting{entry: raw, txn: txn})
	if step == xaEnd || e.kind == entryEnd {
		txn.ended, q.open = true, nil
	}
}

// follow notes a step of an XA transaction.
func (q *xaQueue) follow(step xaStep, xid string, e *entry, batch int64) {
	txn, inQueue := q.memory.byXID[xid], q.holding[xid]
	if step == xaEnd {
		// A connection that began inside the transaction took its last rows for plain ones.
		if txn != nil && q.open == nil && q.hasEntries {
			txn.passed = true
		}
		return
	}
	q.open = nil
	delete(q.holding, xid)
	if inQueue != nil {
		txn = inQueue.xaTransaction // the memory may have forgotten it
	}
	switch {
	case step == xaStart:
		q.open = &received{xaTransaction: q.memory.begin(xid, e.position(0))}
		q.holding[xid] = q.open
	case step == xaCommit && txn != nil:
		txn.committed = txn.isUndecided()
		q.memory.remove(txn)
	case step == xaRollback:
		if inQueue != nil {
			inQueue.rollbackBatch, inQueue.rolledBack = batch, cursor{Position: positionOf(e), TimeMS: e.timeMS}
			txn.passed = txn.passed || q.earlierReaderPassed(inQueue, e)
		}
		q.rollBack(txn, e)
	}
}

// earlierReaderPassed reports whether a reader that was up to date would have given
// up waiting for this rollback. It may have ended before it could acknowledge the rows.
func (q *xaQueue) earlierReaderPassed(txn *received, rollback *entry) bool {
	if q.to.repeats != nil { // the output's position leaves nothing to guess
		return txn.isRepeat && !q.to.repeats.hasDropped(rollback)
	}
	const second = 1000 // the log has whole seconds
	return txn.timeMS < q.connectedMS && rollback.timeMS-txn.timeMS >= max(q.wait.Milliseconds()/second*second, second)
}

func (q *xaQueue) rollBack(txn *xaTransaction, e *entry) {
	position := e.position(0)
	if q.to.repeats.hasDropped(e) {
		if txn != nil {
			txn.rollback = position
		}
		return
	}
	if txn == nil || txn.rollback != "" && txn.rollback != position {
		if !q.to.settings.ignoreUnseenRollbacks || q.memory.lostRows {
			q.enqueue(waiting{entry: bytes.Clone(e.raw), isLost: true})
		}
		return
	}
	txn.rollback = position
	switch {
	case !txn.passed:
	case txn.forgotten || !txn.ended:
		q.enqueue(waiting{entry: bytes.Clone(e.raw), isLost: true})
	case len(txn.kept) > 0:
		q.enqueue(waiting{entry: bytes.Clone(e.raw), undo: txn.kept})
	}
}

// release decodes what need wait no longer.
func (q *xaQueue) release(ctx context.Context, idle bool) error {
	if idle && q.to.chunk.progress.delivered.Load() < q.to.released {
		q.fullAt = time.Now()
	}
	count := 0
	for _, item := range q.items {
		if txn := item.txn; txn != nil && txn.isUndecided() && !txn.passed {
			if !q.isOverdue(txn, idle) {
				break
			}
			txn.passed = true
		}
		if err := q.pass(ctx, item); err != nil {
			return err
		}
		q.queuedBytes -= item.bytes
		count++
	}
	q.items = slices.Delete(q.items, 0, count)
	switch {
	case count > 0 || !idle:
		return q.to.flush(ctx)
	case min(time.Since(q.batchAt), time.Since(q.fullAt)) >= endWait:
		return q.to.release(ctx)
	}
	return nil
}

// isOverdue counts the clock only while the server is idle. In a backlog the verdict
// may be one fetch away.
func (q *xaQueue) isOverdue(txn *received, idle bool) bool {
	limit := q.wait
	if len(q.items) >= halfBufferEntries || q.queuedBytes >= halfBufferBytes {
		limit = min(limit, fullBufferWait)
	}
	return q.queuedBytes >= xaBytes || idle && min(time.Since(txn.seen), time.Since(q.fullAt)) >= limit ||
		q.newestTimeMS-txn.timeMS > (q.wait+time.Second).Milliseconds() // the log has whole seconds
}

func (q *xaQueue) pass(ctx context.Context, item waiting) error {
	txn := item.txn
	if txn != nil {
		q.ackFrom = max(q.ackFrom, txn.rollbackBatch)
		if q.holding[txn.xid] == txn {
			delete(q.holding, txn.xid)
		}
	}
	if item.endsID >= max(q.ackFrom, 1) {
		q.to.chunk.completes = item.endsID
	}
	if item.entry == nil {
		return nil
	}
	if txn != nil && !txn.passed && !txn.committed {
		q.to.repeats.drop(txn.rolledBack)
		return nil
	}
	var e entry
	e.parse(item.entry)
	switch {
	case item.isLost:
		return q.rejectRollback(ctx, &e)
	case item.undo != nil:
		return q.to.undo(ctx, &e, item.undo)
	}
	return q.to.decode(ctx, &e, false)
}

func (q *xaQueue) rejectRollback(ctx context.Context, e *entry) error {
	if e.timeMS < q.to.skipBeforeMS {
		return nil
	}
	if q.to.repeats.hasFinished(e) {
		return q.to.enter(e, true)
	}
	_, xid := e.xa()
	return q.to.reject(ctx, e, 0, original{Entry: e.raw},
		failure.Rejectf("XA transaction %s was rolled back, and its rows are not at hand. If it changed a followed table, the output may have those changes", xid).
			WithFix("find its rows with mysqlbinlog and copy them to the sink again, then go past it with dead_letter. "+
				"If XA transactions change only tables that canal filters out, set %s: true", fieldIgnoreUnseenRollbacks))
}

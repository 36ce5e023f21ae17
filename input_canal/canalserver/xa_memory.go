package canalserver

import "container/list"

// xaTransaction is one that has begun and is not known to have committed.
type xaTransaction struct {
	xid string
	// start and rollback are the positions of those statements. They tell a repeat
	// from a new use of the id.
	start, rollback string
	committed       bool
	// ended is set at XA END. passed is set once the output may have some of it.
	ended, passed bool

	// kept are the entries of followed tables, unless forgotten.
	kept      [][]byte
	forgotten bool
	bytes     int
	element   *list.Element
}

func (t *xaTransaction) isUndecided() bool { return !t.committed && t.rollback == "" }

// xaMemory keeps what a late rollback needs, from one connection to the next. A
// transaction that was rolled back stays too, since a restarted server repeats some entries.
type xaMemory struct {
	byXID map[string]*xaTransaction
	order list.List // oldest first
	bytes int
	// lostRows is set once rows were forgotten that may yet be rolled back.
	lostRows bool
}

func newXAMemory() *xaMemory { return &xaMemory{byXID: map[string]*xaTransaction{}} }

func (m *xaMemory) begin(xid, position string) *xaTransaction {
	txn := &xaTransaction{xid: xid, start: position}
	if earlier := m.byXID[xid]; earlier != nil {
		txn.passed = earlier.passed && earlier.start == position
		earlier.committed = earlier.isUndecided() // an id is free again only after one phase
		m.remove(earlier)
	}
	m.byXID[xid], txn.element = txn, m.order.PushBack(txn)
	m.grow(txn, len(xid)+2*itemOverhead)
	return txn
}

func (m *xaMemory) keep(txn *xaTransaction, entry []byte) {
	if txn.forgotten {
		m.lostRows = true
		return
	}
	txn.kept = append(txn.kept, entry)
	m.grow(txn, len(entry)+itemOverhead)
}

// grow forgets the oldest past the limit, since one-phase commits are never decided.
func (m *xaMemory) grow(txn *xaTransaction, bytes int) {
	txn.bytes, m.bytes = txn.bytes+bytes, m.bytes+bytes
	for m.bytes > xaBytes {
		oldest := m.order.Front().Value.(*xaTransaction)
		m.lostRows = m.lostRows || oldest.isUndecided() && len(oldest.kept) > 0
		m.remove(oldest)
	}
}

func (m *xaMemory) remove(txn *xaTransaction) {
	if txn.forgotten {
		return
	}
	m.order.Remove(txn.element)
	delete(m.byXID, txn.xid)
	m.bytes -= txn.bytes
	txn.forgotten, txn.kept = true, nil
}

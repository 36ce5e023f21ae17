package canalserver

import (
	"bytes"
	"strings"
)

// xaStep is the statement of an XA transaction that an entry stands for.
type xaStep string

const (
	notXA      xaStep = ""
	xaStart    xaStep = "XA START"
	xaEnd      xaStep = "XA END"
	xaCommit   xaStep = "XA COMMIT"
	xaRollback xaStep = "XA ROLLBACK"
)

// xa returns the step and the transaction's id.
func (e *entry) xa() (step xaStep, xid string) {
	const boundaryProps, changeProps, changeSQL = 3, 13, 11
	s, props := scanner{data: e.value}, uint64(changeProps)
	switch {
	case e.kind == entryBegin:
		step, props = xaStart, boundaryProps
	case e.kind == entryEnd:
		step, props = xaEnd, boundaryProps
	case e.event == eventXACommit:
		step = xaCommit
	case e.event == eventXARollback:
		step = xaRollback
	case e.event == eventQuery:
		return xaOfQuery(s.textOf(changeSQL))
	}
	for step != notXA && s.next() {
		if s.tag != props<<3|delimited {
			continue
		}
		if pair := (scanner{data: s.bytes()}); string(pair.textOf(1)) == "XA_XID" {
			return step, strings.TrimSpace(string(pair.textOf(2)))
		}
	}
	return notXA, ""
}

// xaOfQuery is for servers up to 1.0.25, which send these statements as any other.
func xaOfQuery(sql []byte) (xaStep, string) {
	for _, step := range [...]xaStep{xaStart, xaEnd, xaCommit, xaRollback} {
		if xid, found := bytes.CutPrefix(sql, []byte(step)); found {
			return step, strings.TrimSpace(string(xid))
		}
	}
	return notXA, ""
}

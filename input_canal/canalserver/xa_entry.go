package canalserver

import (
	"bytes"
	"strings"
)

// xaStep is the statement of an XA transaction that an entry stands for.
type xaStep uint8

const (
	notXA xaStep = iota
	xaStart
	xaEnd
	xaCommit
	xaRollback
)

var xaStatements = map[xaStep]string{xaStart: "XA START", xaEnd: "XA END", xaCommit: "XA COMMIT", xaRollback: "XA ROLLBACK"}

// xa returns the step and the transaction's id.
func (e *entry) xa() (step xaStep, xid string) {
	const boundaryProps, changeProps, changeSQL = 3<<3 | delimited, 13<<3 | delimited, 11<<3 | delimited
	props := changeProps
	switch {
	case e.kind == entryBegin:
		step, props = xaStart, boundaryProps
	case e.kind == entryEnd:
		step, props = xaEnd, boundaryProps
	case e.event == eventXACommit:
		step = xaCommit
	case e.event == eventXARollback:
		step = xaRollback
	case e.event != eventQuery:
		return notXA, ""
	}
	for s := (scanner{data: e.value}); s.next(); {
		if step == notXA && s.tag == changeSQL {
			return xaOfQuery(s.bytes())
		}
		if step != notXA && s.tag == props {
			if key, value := parsePair(s.bytes()); string(key) == "XA_XID" {
				return step, strings.TrimSpace(string(value))
			}
		}
	}
	return notXA, ""
}

// xaOfQuery is for servers up to 1.0.25, which send these statements as any other.
func xaOfQuery(sql []byte) (xaStep, string) {
	for step, start := range xaStatements {
		if xid, found := bytes.CutPrefix(sql, []byte(start)); found {
			return step, strings.TrimSpace(string(xid))
		}
	}
	return notXA, ""
}

package record

import (
	"bytes"
	"hash/crc32"
	"strconv"
)

type operation uint8

// The schema's operations, in its order.
const (
	opInsert operation = iota
	opUpdate
	opDelete
	opDDL
	opBegin
	opCommit
	opRollback
	opAbort
	opCommand operation = 10
	opNoop    operation = 15
	opInit    operation = 16

	operationCount = 17
)

func (op operation) isStatement() bool { return op == opDDL || op == opCommand }

func (op operation) isChange() bool {
	return op == opInsert || op == opUpdate || op == opDelete || op == opInit || op.isStatement()
}

// sourceType is the kind of database that a record came from.
type sourceType int

const (
	sourceMySQL      sourceType = 0
	sourceOracle     sourceType = 1
	sourcePostgreSQL sourceType = 3
	sourcePPAS       sourceType = 7
	sourceDRDS       sourceType = 8
)

func (s sourceType) isMySQL() bool      { return s == sourceMySQL || s == sourceDRDS }
func (s sourceType) isPostgreSQL() bool { return s == sourcePostgreSQL || s == sourcePPAS }

// Mark is what a record means for the checkpoint.
type Mark struct {
	// Seconds is the Unix time of the record in its source, or 0 for filler.
	Seconds int64
	// Begins and Ends tell the marks of a transaction.
	Begins, Ends bool
	// IsLogged is set for what the source itself logged, unlike a heartbeat.
	IsLogged bool
	// Excluded is set for a change to a table that is not selected.
	Excluded bool
}

// Seconds reads a time that DTS or its SDK gave in seconds or in milliseconds.
func Seconds(timestamp int64) int64 { return milliseconds(timestamp) / 1000 }

func milliseconds(timestamp int64) int64 {
	if timestamp >= 1e10 {
		return timestamp
	}
	return max(timestamp, 0) * 1000
}

// maxFillerBytes is the size of the values that DTS puts in place of filtered data.
const maxFillerBytes = 2

// IsFiller reports whether a value only takes up an offset.
func IsFiller(value []byte) bool { return len(value) <= maxFillerBytes }

// header is a record up to its operation.
type header struct {
	timeMS   int64
	position []byte
	txid     []byte
	source   sourceType
	op       operation
}

func readHeader(r *reader) (h header) {
	if IsFiller(r.data) {
		return header{op: opNoop}
	}
	r.long() // version
	r.long() // id
	h.timeMS = milliseconds(r.long())
	h.position = r.bytes()
	r.bytes() // safeSourcePosition
	h.txid = r.bytes()
	h.source = sourceType(r.int())
	r.bytes() // the source's version
	h.op = operation(r.choice(operationCount))
	return h
}

func (h *header) mark() Mark {
	if h.op == opNoop {
		return Mark{}
	}
	begins, ends := h.op == opBegin, h.op == opCommit || h.op == opRollback || h.op == opAbort
	return Mark{Seconds: h.timeMS / 1000, Begins: begins, Ends: ends, IsLogged: begins || ends || h.op.isChange() && h.op != opInit}
}

// fractionUnit is the nanoseconds in one unit of a DateTime's `millis`, which
// never holds milliseconds.
func (h *header) fractionUnit() int {
	if (h.source.isMySQL() || h.source == sourcePostgreSQL) && !bytes.Contains(h.position, []byte("<->")) {
		return 1000
	}
	return 1
}

// MarkOf reads only a record's header. It is zero for filler and for what is no record.
func MarkOf(value []byte) Mark {
	r := reader{data: value}
	h := readHeader(&r)
	if r.err != nil {
		return Mark{}
	}
	return h.mark()
}

// IdentityOf digests where and when the source logged a record, which no DStore changes. Neighbours
// may share it. It is stored, so it must never change. seconds is 0 unless the source logged the record.
func IdentityOf(value []byte) (identity uint32, seconds int64) {
	r := reader{data: value}
	h := readHeader(&r)
	if mark := h.mark(); r.err == nil && mark.IsLogged {
		return crc32.Update(uint32(mark.Seconds), crc32.IEEETable, h.position), mark.Seconds
	}
	return 0, 0
}

// subject is the part of a record between its operation and its fields.
type subject struct {
	objectName, keys, gtid []byte
	serverID, thread       uint32
	// A shard's records may have these.
	logicalDatabase, logicalTable []byte
}

func (s *subject) shardTags() shardTags {
	return shardTags{string(s.logicalDatabase), string(s.logicalTable)}
}

func (s *subject) read(r *reader) {
	*s = subject{}
	if r.present() {
		s.objectName = r.bytes()
	}
	if r.present() {
		for range r.items {
			r.long() // processTimestamps
		}
	}
	for range r.items {
		switch name, value := r.bytes(), r.bytes(); string(name) {
		case "pk_uk_info":
			s.keys = value
		case "GTID":
			s.gtid = value
		case "server_id":
			s.serverID = idOf(value)
		case "thread_id":
			s.thread = idOf(value)
		case "l_db_name":
			s.logicalDatabase = value
		case "l_tb_name":
			s.logicalTable = value
		}
	}
}

// idOf gives 0, which stands for unknown, for text that is no number.
func idOf(text []byte) uint32 {
	id, _ := strconv.ParseUint(string(text), 10, 32)
	return uint32(id)
}

package change

import "strconv"

// Origin is where a run of rows came from, such as one binlog event.
type Origin struct {
	TimeMS   int64
	Position Position
	// Transaction is zero for a row of a snapshot, and where the source does not tell.
	Transaction TransactionID

	// The rest is for foreign formats, and is zero where the source lacks it.
	ServerID, Thread uint32
	GTID             TransactionID
	// GTIDSet is all that the server has run so far.
	GTIDSet string
}

// Position tells where a change is in its source. Only that source can order positions or resume from one.
type Position struct {
	log    string
	offset uint64
}

// NewPosition names an offset in one of a source's logs.
func NewPosition(log string, offset uint64) Position { return Position{log, offset} }

// Parts is for a foreign format that shows the two apart.
func (p Position) Parts() (log string, offset uint64) { return p.log, p.offset }

// OfRow is the `position` of one of the rows at p.
func (p Position) OfRow(row int) string {
	var digits [48]byte // on the stack, which leaves one allocation
	return p.log + string(AppendInt(append(AppendUint(append(digits[:0], ':'), p.offset), ':'), int64(row)))
}

// TransactionID, such as a GTID, is in two parts so that a source makes no text for
// each transaction.
type TransactionID struct {
	Prefix   string // such as "3e11fa47-71ca-11e1-9e33-c80aa9429562:" or "0-1-"
	Sequence uint64 // 0 when Prefix is all of it
}

func (id TransactionID) String() string {
	if id.Sequence == 0 {
		return id.Prefix
	}
	var digits [20]byte // on the stack, which saves an allocation for each message
	return id.Prefix + string(strconv.AppendUint(digits[:0], id.Sequence, 10))
}

package binlog

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/failure"
)

// Assembler reads a stream group by group.
type Assembler struct {
	// Until, if set, is asked after each event of a transaction, which it sees as far as that.
	// Once it says yes, Next returns ErrReached, and the rest of the transaction is not read.
	Until func(*Group) bool

	stream Stream
	frames *framer // the stream's
	// wants reports whether to keep the rows of a table, named as TableName does.
	wants func(name []byte) bool

	group      Group
	open       bool // is set while group has yet to end
	void       bool // is set if group's statement had no effect
	ordinal    uint32
	wanted     []uint64 // table ids of the statement being read
	savepoints savepoints
	inflater   inflater
	// source and prefix are those of the last GTID, which nearly every transaction shares.
	source [16]byte
	prefix string
}

// ErrReached is the end that Assembler.Until asked for.
var ErrReached = errors.New("the end of the search is reached")

// NewAssembler takes over a stream. With a nil wants it keeps no rows.
func NewAssembler(stream Stream, spillPath string, wants func(name []byte) bool) *Assembler {
	a := &Assembler{stream: stream, frames: stream.frames(), wants: wants}
	a.frames.needsRest, a.inflater.needsRest = a.needsRest, a.needsRest
	a.frames.overflow.Dir, a.inflater.overflow.Dir = spillPath, spillPath
	a.group.events.Dir, a.savepoints.stack.Dir = spillPath, spillPath
	return a
}

// Close closes the stream.
func (a *Assembler) Close() {
	a.group.events.Reset()
	a.savepoints.stack.Reset()
	a.frames.overflow.Reset()
	a.inflater.close()
	a.stream.Close()
}

// Next returns the next group, which is valid until the next call. It passes on
// its stream's io.EOF and ErrWouldWait.
func (a *Assembler) Next() (*Group, error) {
	g := &a.group
	for {
		event, err := a.stream.Next()
		if errors.Is(err, io.EOF) && a.open {
			return nil, truncated(g.Start, "inside a transaction")
		}
		if err != nil {
			return nil, err
		}
		ended, err := a.add(event)
		if err != nil && !failure.IsClassified(err) {
			err = Damaged(Position{a.frames.position.File, event.Offset}, "a %v cannot be read: %v", event.Type, err)
		}
		if err != nil {
			return nil, err
		}
		g.End = a.frames.position
		if a.Until != nil && a.open && g.Kind != Progress && a.Until(g) {
			return nil, ErrReached
		}
		if !ended {
			continue
		}
		a.open = false
		// Between a rotation and the next file's first event, that file's format is not known.
		g.Format = a.frames.format
		if g.Format.File == g.End.File {
			return g, nil
		}
	}
}

func (a *Assembler) begin(kind Kind, offset uint64) {
	g := &a.group
	g.events.Reset()
	*g = Group{Kind: kind, Start: Position{a.frames.position.File, offset}, events: g.events, undone: g.undone[:0]}
	a.open, a.void, a.ordinal, a.wanted = true, false, 0, a.wanted[:0]
	a.savepoints.stack.Reset()
}

func (a *Assembler) add(event *Event) (ended bool, err error) {
	switch event.Type {
	case replication.GTID_EVENT, replication.ANONYMOUS_GTID_EVENT, replication.GTID_TAGGED_LOG_EVENT, replication.MARIADB_GTID_EVENT:
		if a.open {
			return false, errors.New("the transaction before it has no end")
		}
		a.begin(Committed, event.Offset)
		a.group.Time = event.Time
		return false, a.readGTID(event)
	case replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2:
		if a.open {
			return false, nil
		}
		a.begin(Progress, 0)
		a.group.Idle = true
		return true, nil
	case replication.ROTATE_EVENT, replication.FORMAT_DESCRIPTION_EVENT, replication.STOP_EVENT,
		replication.MARIADB_BINLOG_CHECKPOINT_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
		replication.PREVIOUS_GTIDS_EVENT, replication.MARIADB_GTID_LIST_EVENT:
		return true, a.addProgress(event)
	case replication.INCIDENT_EVENT:
		at := a.frames.position
		return false, failure.Stopf("the server logged an incident before %s: it made changes that are not in the binlog", at).
			WithFix("go on with `connect checkpoint set CONFIG %s`, and reload the tables", at)
	}
	if !a.open && event.isIgnorable() { // such as the padding that AliSQL puts before a large transaction
		return true, a.addProgress(event)
	}
	if !a.open {
		return false, errors.New("it is outside any transaction")
	}
	a.group.Time = max(a.group.Time, event.Time)
	if event.Type == replication.TRANSACTION_PAYLOAD_EVENT {
		return true, a.addCompressed(event)
	}
	return a.addToGroup(event)
}

func (a *Assembler) addProgress(event *Event) (err error) {
	// A file ends inside a group only by a crash, which rolled that group back;
	// the server's own replicas drop it too. A copied file may simply be cut.
	if _, isCopy := a.stream.(*files); a.open && isCopy {
		return truncated(a.group.Start, "inside a transaction")
	}
	a.begin(Progress, 0)
	isList := event.Type == replication.PREVIOUS_GTIDS_EVENT || event.Type == replication.MARIADB_GTID_LIST_EVENT
	if isList && event.flags&flagArtificial == 0 {
		a.group.Previous, err = parsePrevious(event)
	}
	return err
}

func (a *Assembler) addToGroup(event *Event) (ended bool, err error) {
	// MariaDB keeps these in its files and does not send them. Checkpoints hold
	// ordinals, which must mean the same either way.
	if event.Type == replication.MARIADB_ANNOTATE_ROWS_EVENT {
		return false, nil
	}
	a.ordinal++
	event.Ordinal = a.ordinal
	switch {
	case event.Type == replication.TABLE_MAP_EVENT:
		name := TableName(event.Body)
		if name == nil {
			return false, errCutShort
		}
		if a.wants == nil || !a.wants(name) {
			return false, nil
		}
		a.wanted = append(a.wanted, TableID(event.Body))
		return false, a.group.keep(event)
	case event.IsRows():
		return false, a.addRows(event)
	case event.Type == replication.XID_EVENT:
		return true, nil
	case event.IsQuery():
		return a.addQuery(event)
	case event.Type == replication.XA_PREPARE_LOG_EVENT:
		return true, a.addPrepare(event)
	case slices.Contains(harmless, event.Type) || event.isIgnorable():
		return false, nil
	}
	return false, failure.Stopf("the transaction at %s holds an event of type %d, which this release cannot read", a.group.Start, event.Type).
		WithFix("upgrade Sluice, or turn off the server feature that writes it")
}

// harmless events change no row by themselves.
var harmless = []replication.EventType{
	replication.ROWS_QUERY_EVENT, replication.IGNORABLE_EVENT,
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
	replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
}

// plainRowChange matches a statement that has named the one table that it writes.
var plainRowChange = regexp.MustCompile(`(?i)^\s*((INSERT|REPLACE)\s+(IGNORE\s+)?INTO\s+` + plainName + `(\s*\(|\s+(VALUES|SET)\b)|UPDATE\s+` + plainName + `\s+SET\b)`)

const plainName = "[\\w$.`]+"

// needsRest is false for an event of which add reads no more than the head.
func (a *Assembler) needsRest(head *Event) bool {
	switch {
	case head.IsRows():
		return slices.Contains(a.wanted, TableID(head.Body))
	case head.Type == replication.QUERY_EVENT:
		query, err := head.Query()
		return err != nil || !plainRowChange.Match(query.text)
	}
	return head.Type != replication.MARIADB_ANNOTATE_ROWS_EVENT && !slices.Contains(harmless, head.Type)
}

func (a *Assembler) addRows(event *Event) error {
	if len(event.Body) < tableHeaderSize {
		return errCutShort
	}
	wanted := slices.Contains(a.wanted, TableID(event.Body))
	if event.Body[6]&replication.RowsEventStmtEndFlag != 0 { // it is the last to use the table maps before it
		a.wanted = a.wanted[:0]
	}
	if !wanted {
		return nil
	}
	return a.group.keep(event)
}

func (a *Assembler) addPrepare(event *Event) error {
	c := Cursor{Rest: event.Body}
	onePhase, format, globalSize, branchSize := c.Uint(1), int32(c.Uint(4)), c.Uint(4), c.Uint(4)
	if onePhase == 0 {
		a.group.Kind = Prepared
		a.group.XID = fmt.Sprintf("X'%x',X'%x',%d", c.Take(globalSize), c.Take(branchSize), format)
	}
	if c.Short {
		return errCutShort
	}
	return nil
}

func (a *Assembler) addQuery(event *Event) (ended bool, err error) {
	query, err := event.Query()
	if err != nil {
		return false, err
	}
	g, text := &a.group, query.text
	g.Thread = query.Thread
	verb, operand := controlStatement(text)
	switch verb {
	case "BEGIN", "XA START ":
		g.InTransaction = true
		if g.Clock == 0 && verb == "BEGIN" { // MySQL 5.7 logs no time of commit
			g.Clock = event.Time + query.took
		}
	case "XA END ":
	case "COMMIT":
		return true, nil
	case "ROLLBACK":
		g.undo(0, a.ordinal)
		return true, nil
	case "SAVEPOINT ":
		return false, a.savepoints.set(operand, a.ordinal)
	case "ROLLBACK TO ":
		from, err := a.savepoints.rollBackTo(operand)
		g.undo(from, a.ordinal)
		return false, err
	case "XA COMMIT ":
		g.Kind, g.XID = XACommit, string(operand)
		return true, nil
	case "XA ROLLBACK ":
		g.Kind, g.XID = XARollback, string(operand)
		return true, nil
	default:
		// MySQL's CREATE ... SELECT has no BEGIN.
		if bytes.HasPrefix(text, []byte("CREATE TABLE")) && bytes.HasSuffix(text, []byte(" START TRANSACTION")) {
			g.InTransaction = true
		}
		if !a.void {
			err = g.keep(event)
		}
		return !g.InTransaction, err
	}
	return false, nil
}

// controlVerbs are in the server's own spelling. Those with an operand end in a space.
var controlVerbs = []string{"BEGIN", "COMMIT", "ROLLBACK", "SAVEPOINT ", "ROLLBACK TO ", "XA START ", "XA END ", "XA COMMIT ", "XA ROLLBACK "}

func controlStatement(text []byte) (verb string, operand []byte) {
	for _, verb := range controlVerbs {
		if len(text) >= len(verb) && string(text[:len(verb)]) == verb && (len(text) == len(verb) || verb[len(verb)-1] == ' ') {
			return verb, text[len(verb):]
		}
	}
	return "", nil
}

package binlog

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"slices"
	"sort"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/change"
)

// Kind says what became of a group.
type Kind uint8

const (
	// Progress holds no change. Only the position moved, as at a rotation or a heartbeat.
	Progress Kind = iota
	// Committed is a transaction or a lone statement. It may have undone parts.
	Committed
	// Prepared is the rows of an XA transaction, whose fate a later group tells.
	Prepared
	// XACommit and XARollback settle the Prepared group with the same XID.
	XACommit
	XARollback
)

// Group is the events that the server logged as one unit. None is emitted
// before its end is seen, since the end can undo them.
type Group struct {
	Kind       Kind
	Start, End Position
	// Format is that of End's file.
	Format Format
	GTID   change.TransactionID // zero without GTIDs
	// Time is the latest time that the group states, in Unix seconds.
	Time uint32
	// Clock is what the logging server's own clock read at some moment before the group was
	// logged. Unlike Time, no session or primary can set it. It is 0 on MariaDB.
	Clock  uint32
	Thread uint32
	XID    string
	// InTransaction is false for a lone statement.
	InTransaction bool
	// Previous, on Progress, is the set that a file says came before it.
	Previous *GTIDSet
	// Idle, on Progress, is set by a heartbeat.
	Idle bool

	// events holds statements, and the table maps and rows of wanted tables.
	events Spool
	// undone is in order, and its ranges do not overlap.
	undone []ordinalRange
}

// ordinalRange is from one ordinal up to, and without, another.
type ordinalRange struct{ from, to uint32 }

func (g *Group) undo(from, to uint32) {
	for len(g.undone) > 0 && g.undone[len(g.undone)-1].from >= from {
		g.undone = g.undone[:len(g.undone)-1]
	}
	g.undone = append(g.undone, ordinalRange{from, to})
}

func (g *Group) isUndone(ordinal uint32) bool {
	i := sort.Search(len(g.undone), func(i int) bool { return g.undone[i].to > ordinal })
	return i < len(g.undone) && g.undone[i].from <= ordinal
}

const recordHeaderSize = 4 + 1 + 4 + 4 + 8 + 4 + 2

func (g *Group) keep(event *Event) error {
	le := binary.LittleEndian
	var header [recordHeaderSize]byte
	le.PutUint32(header[0:], uint32(len(event.Body)))
	header[4] = byte(event.Type)
	le.PutUint32(header[5:], event.Time)
	le.PutUint32(header[9:], event.ServerID)
	le.PutUint64(header[13:], event.Offset)
	le.PutUint32(header[21:], event.Ordinal)
	le.PutUint16(header[25:], event.flags)
	g.events.tail = append(g.events.tail, header[:]...)
	_, err := g.events.Write(event.Body)
	return err
}

func readRecordHeader(header []byte, into *Event) (bodySize int) {
	le := binary.LittleEndian
	into.Type, into.Time, into.ServerID = replication.EventType(header[4]), le.Uint32(header[5:]), le.Uint32(header[9:])
	into.Offset, into.Ordinal, into.flags = le.Uint64(header[13:]), le.Uint32(header[21:]), le.Uint16(header[25:])
	return int(le.Uint32(header))
}

// Each calls visit for each kept event, but not for rows that were rolled back.
// event is the space for them.
func (g *Group) Each(event *Event, visit func() error) error {
	rest := g.events.tail
	var spilled *bufio.Reader
	if g.events.file != nil {
		spilled, rest = bufio.NewReaderSize(g.events.reader(), int(min(g.events.Size(), spoolBuffer))), nil
	}
	defer func() { event.Body = nil }() // or the last would stay in memory
	var scratch []byte
	take := func(size int) (taken []byte, err error) {
		if spilled == nil {
			taken, rest = rest[:size:size], rest[size:]
			return taken, nil
		}
		scratch = slices.Grow(scratch[:0], size)[:size]
		_, err = io.ReadFull(spilled, scratch)
		return scratch[:size:size], err
	}
	for left := g.events.Size(); left > 0; left -= int64(recordHeaderSize + len(event.Body)) {
		header, err := take(recordHeaderSize)
		if err == nil {
			event.Body, err = take(readRecordHeader(header, event))
		}
		if err == nil && (len(g.undone) == 0 || event.IsQuery() || !g.isUndone(event.Ordinal)) {
			err = visit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// TransactionID is the GTID, or without one the position at which the group starts.
func (g *Group) TransactionID() change.TransactionID {
	if g.GTID.Prefix != "" {
		return g.GTID
	}
	return change.TransactionID{Prefix: g.Format.positionPrefix, Sequence: g.Start.Offset}
}

// Size is the bytes of the kept events.
func (g *Group) Size() int64 { return g.events.Size() }

const savepointSize = sha256.Size + 4

// savepoints are those of one transaction, oldest first, each as the hash of its
// name and its ordinal. Their number has no limit: an ORM makes up a name for
// each, and the binlog does not tell when one is released.
type savepoints struct{ stack Spool }

func (s *savepoints) set(quotedName []byte, ordinal uint32) error {
	name := hashSavepoint(quotedName)
	_, err := s.stack.Write(binary.LittleEndian.AppendUint32(name[:], ordinal))
	return err
}

// rollBackTo forgets the savepoints after the named one, as the server does, and
// returns its ordinal. That is 0 for one set before anything was logged.
func (s *savepoints) rollBackTo(quotedName []byte) (uint32, error) {
	name := hashSavepoint(quotedName)
	var last [savepointSize]byte
	for s.stack.Size() > 0 {
		before := s.stack.Size() - savepointSize
		if err := s.stack.Fill(last[:], before); err != nil {
			return 0, err
		}
		if [sha256.Size]byte(last[:]) == name {
			return binary.LittleEndian.Uint32(last[sha256.Size:]), nil
		}
		s.stack.truncate(before)
	}
	return 0, nil
}

// hashSavepoint undoes the quoting, which varies with the session's settings.
func hashSavepoint(quoted []byte) [sha256.Size]byte {
	name := strings.ToLower(string(quoted))
	if len(name) >= 2 && (name[0] == '`' || name[0] == '"') {
		name = strings.ReplaceAll(name[1:len(name)-1], name[:1]+name[:1], name[:1])
	}
	return sha256.Sum256([]byte(name))
}

// PreparedGroups keeps XA transactions until they are settled. They share one spool, so
// its memory hardly depends on their size.
type PreparedGroups struct {
	events Spool
	groups map[string]*preparedGroup
	// live is how much of events belongs to groups that are still here.
	live int64
}

type preparedGroup struct {
	Group
	offset, size int64
}

// NewPreparedGroups takes the directory for what does not fit in memory.
func NewPreparedGroups(spillPath string) *PreparedGroups {
	return &PreparedGroups{events: Spool{Dir: spillPath}, groups: map[string]*preparedGroup{}}
}

// Put copies a group, in place of any with its XID.
func (s *PreparedGroups) Put(g *Group) error {
	if err := s.Drop(g.XID); err != nil {
		return err
	}
	kept := &preparedGroup{Group: *g, offset: s.events.Size(), size: g.Size()}
	kept.events, kept.undone = Spool{}, slices.Clone(g.undone)
	if err := s.events.add(g.events); err != nil {
		return err
	}
	s.groups[g.XID], s.live = kept, s.live+kept.size
	return nil
}

// Get returns nil, or a group that is valid until the next Put or Drop.
func (s *PreparedGroups) Get(xid string) *Group {
	kept := s.groups[xid]
	if kept == nil {
		return nil
	}
	g := kept.Group
	g.events = s.events.section(kept.offset, kept.size)
	return &g
}

// Drop forgets a group, if it is here. After an error only Close may be called.
func (s *PreparedGroups) Drop(xid string) error {
	kept := s.groups[xid]
	if kept == nil {
		return nil
	}
	delete(s.groups, xid)
	s.live -= kept.size
	if s.live == 0 {
		s.events.Reset()
	} else if s.events.Size()-s.live > max(s.live, spoolMemory/4) {
		return s.compact()
	}
	return nil
}

// compact frees the space of the groups that have gone, which one that is never
// settled would otherwise keep.
func (s *PreparedGroups) compact() error {
	old := s.events
	defer old.Reset()
	s.events = Spool{Dir: old.Dir}
	for _, kept := range s.groups {
		events := old.section(kept.offset, kept.size)
		kept.offset = s.events.Size()
		if err := s.events.add(events); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the disk.
func (s *PreparedGroups) Close() { s.events.Reset() }

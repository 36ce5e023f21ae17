package binlog

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/go-mysql-org/go-mysql/mysql"
)

// ErrNoRoom is the ErrSpill of a Recording that has reached its bound. The disk is not full.
var ErrNoRoom = errors.New("it would take more of the disk than it may")

// Recording keeps groups so that they can be read once more, in order. All are added
// before the first is read.
type Recording struct {
	mariaDB bool
	limit   int64

	// records has for each group the size of its header, the header, and its events.
	records Spool
	// count leaves out a last record that is not whole.
	count int
	// formats has one for each file.
	formats []Format
	header  []byte
	// group is the last that was read. Before that, its GTID is that of the last one added.
	group Group

	reader *bufio.Reader
	// offset is where the next record starts.
	offset int64
	events []byte
}

// NewRecording takes a directory, and the most bytes to put there.
func NewRecording(spillPath string, limit int64, mariaDB bool) *Recording {
	return &Recording{mariaDB: mariaDB, limit: limit, records: Spool{Dir: spillPath}}
}

// Bound makes the transaction that a has open share the recording's room. Once that
// is used up, Add or a.Next returns ErrNoRoom.
func (r *Recording) Bound(a *Assembler) {
	dir := cmp.Or(r.records.Dir, os.TempDir())
	// Leaving as much as is taken keeps room for others, however many of them do the same.
	admits := func(size int64) bool {
		return r.records.written+a.group.events.written+size <= min(r.limit, SpareDisk(dir))
	}
	r.records.admits, a.group.events.admits = admits, admits
}

// Add copies a group. After an error those before it can still be read.
func (r *Recording) Add(g *Group) error {
	if len(r.formats) == 0 || r.formats[len(r.formats)-1] != g.Format {
		r.formats = append(r.formats, g.Format)
	}
	r.header = r.appendHeader(append(r.header[:0], 0, 0, 0, 0), g)
	binary.LittleEndian.PutUint32(r.header, uint32(len(r.header)-4))
	if _, err := r.records.Write(r.header); err != nil {
		return err
	}
	if err := r.records.add(g.events); err != nil {
		return err
	}
	r.count, r.group.GTID = r.count+1, g.GTID
	return nil
}

const (
	recordedInTransaction = 1 << iota
	recordedPrefix
	recordedPrevious
)

// appendHeader leaves out Idle: a heartbeat that is read later does not show that the reader has caught up.
func (r *Recording) appendHeader(header []byte, g *Group) []byte {
	var flags uint64
	var prefix, previous string
	if g.InTransaction {
		flags |= recordedInTransaction
	}
	if r.count == 0 || g.GTID.Prefix != r.group.GTID.Prefix {
		flags, prefix = flags|recordedPrefix, g.GTID.Prefix
	}
	if g.Previous != nil {
		flags, previous = flags|recordedPrevious, g.Previous.String()
	}
	for _, n := range [...]uint64{
		uint64(g.Size()), flags, uint64(g.Kind), uint64(len(r.formats) - 1), g.Start.Offset, g.End.Offset,
		g.GTID.Sequence, uint64(g.Time), uint64(g.Clock), uint64(g.Thread),
	} {
		header = mysql.AppendLengthEncodedInteger(header, n)
	}
	for _, text := range [...]string{g.XID, prefix, previous} {
		header = append(mysql.AppendLengthEncodedInteger(header, uint64(len(text))), text...)
	}
	for _, undone := range g.undone {
		header = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(header, undone.from), undone.to)
	}
	return header
}

func (r *Recording) readHeader() (eventsSize int64, err error) {
	c, g := Cursor{Rest: r.header}, &r.group
	eventsSize, flags := int64(c.Packed()), c.Packed()
	g.Kind, g.Format, g.InTransaction = Kind(c.Packed()), r.formats[c.Packed()], flags&recordedInTransaction != 0
	g.Start, g.End = Position{g.Format.File, c.Packed()}, Position{g.Format.File, c.Packed()}
	g.GTID.Sequence, g.Time, g.Clock, g.Thread = c.Packed(), uint32(c.Packed()), uint32(c.Packed()), uint32(c.Packed())
	g.XID, g.Previous, g.undone = string(c.Take(c.Packed())), nil, g.undone[:0]
	if prefix := c.Take(c.Packed()); flags&recordedPrefix != 0 {
		g.GTID.Prefix = string(prefix)
	}
	if previous := c.Take(c.Packed()); flags&recordedPrevious != 0 {
		g.Previous, err = ParseGTIDs(string(previous), r.mariaDB)
	}
	for c.More() {
		g.undone = append(g.undone, ordinalRange{uint32(c.Uint(4)), uint32(c.Uint(4))})
	}
	return eventsSize, err
}

// Len is the number of groups that Next has yet to return.
func (r *Recording) Len() int { return r.count }

// Size is the number of bytes held.
func (r *Recording) Size() int64 { return r.records.Size() }

// Next returns the next group, which is valid until the next call. Len must not be 0.
func (r *Recording) Next() (*Group, error) {
	if err := r.readRecord(); err != nil {
		return nil, spillFailed(err)
	}
	r.count--
	return &r.group, nil
}

func (r *Recording) readRecord() error {
	if r.reader == nil {
		r.reader = bufio.NewReaderSize(r.records.reader(), spoolBuffer)
	}
	err := r.read(&r.header, 4)
	if err == nil {
		err = r.read(&r.header, int64(binary.LittleEndian.Uint32(r.header)))
	}
	if err != nil {
		return err
	}
	size, err := r.readHeader()
	if err != nil {
		return err
	}
	if size <= spoolBuffer {
		err = r.read(&r.events, size)
		r.group.events = Spool{tail: r.events}
		return err
	}
	r.group.events = r.records.section(r.offset, size)
	r.offset += size
	rest := r.records.section(r.offset, r.Size()-r.offset)
	r.reader.Reset(rest.reader())
	return nil
}

func (r *Recording) read(into *[]byte, size int64) error {
	*into = slices.Grow((*into)[:0], int(size))[:size]
	r.offset += size
	_, err := io.ReadFull(r.reader, *into)
	return unexpected(err)
}

// Close forgets the groups, and frees their disk and memory.
func (r *Recording) Close() {
	r.records.Reset()
	*r = Recording{}
}

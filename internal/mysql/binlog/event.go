// Package binlog reads MySQL and MariaDB binary logs, from a server or from
// files, and puts their events together into transactions.
package binlog

import (
	"cmp"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/sluice/sluice/internal/failure"
)

const (
	headerSize   = 19
	checksumSize = 4
	// FirstOffset is where a file's first event starts.
	FirstOffset = 4
	// maxEventSize is above the server's own limit of 1 GiB for a packet.
	maxEventSize = 1<<30 + 1<<20

	flagInUse          = 0x01
	flagThreadSpecific = 0x04
	flagArtificial     = 0x20
	flagIgnorable      = 0x80
)

// Position is a file and an offset in one server's binlog.
type Position struct {
	File   string `json:"file"`
	Offset uint64 `json:"offset"`
}

func (p Position) String() string { return p.File + ":" + strconv.FormatUint(p.Offset, 10) }

// Compare orders two positions of one server.
func (p Position) Compare(other Position) int {
	if p.File == other.File {
		return cmp.Compare(p.Offset, other.Offset)
	}
	return cmp.Or(cmp.Compare(FileNumber(p.File), FileNumber(other.File)), strings.Compare(p.File, other.File))
}

// FileNumber is the 42 of binlog.000042, or 0 for a name without one.
func FileNumber(file string) int {
	n, _ := strconv.Atoi(file[strings.LastIndexByte(file, '.')+1:])
	return n
}

// Event is one event. Its Body is valid until the next one is read.
type Event struct {
	Type     replication.EventType
	Time     uint32 // Unix seconds, as the writing session had them
	ServerID uint32
	// Offset is where the event starts; inside a compressed transaction, where that does.
	Offset uint64
	// Ordinal counts the events of a group, those not kept included.
	Ordinal uint32
	Body    []byte

	flags uint16
	// payload is the body of a compressed transaction, which may be on disk.
	payload io.Reader
}

// isIgnorable reports whether the server says that a reader need not know the event.
func (e *Event) isIgnorable() bool {
	return e.flags&flagIgnorable != 0 || e.Type == replication.IGNORABLE_EVENT
}

// ErrWouldWait says that all that has arrived is read, which may end inside an
// event. It is the caller's chance to pass on what it has: the next call waits
// for the server, and goes on where this one left off.
var ErrWouldWait error = wouldWait{}

// wouldWait is a temporary net.Error, since crypto/tls survives no other kind.
type wouldWait struct{}

var _ net.Error = wouldWait{}

func (wouldWait) Error() string   { return "the next read waits for the server" }
func (wouldWait) Timeout() bool   { return true }
func (wouldWait) Temporary() bool { return true }

// Stream is a source of events, for an Assembler.
type Stream interface {
	// Next returns io.EOF at the end of the last file. A server has no end, and
	// returns ErrWouldWait instead.
	Next() (*Event, error)
	Close()
	frames() *framer
}

// Format is what a file's first event says.
type Format struct {
	File string
	// Version is that of the server that wrote the file.
	Version string
	// Created tells apart two files of one name, as after a reset of the binlog.
	Created   uint32
	checksums bool
	inUse     bool
	// positionPrefix is File and a colon, kept so that no transaction allocates it.
	positionPrefix string
}

// Damaged is the stop for bytes that are no valid event.
func Damaged(at Position, format string, args ...any) error {
	return failure.Stopf("the binlog is damaged at %s: %s", at, fmt.Sprintf(format, args...)).
		WithFix("check it with mysqlbinlog, and read an intact copy, such as a replica's")
}

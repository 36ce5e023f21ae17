package binlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Request says where a stream starts.
type Request struct {
	// Position, with an empty file for the oldest, is used if GTIDs is nil.
	Position Position
	// GTIDs are the transactions to leave out.
	GTIDs *GTIDSet
	// Heartbeat is how often an idle server sends its position.
	Heartbeat time.Duration
}

// dump is the stream of a replication connection. It speaks through go-mysql's
// client, not its syncer, which reconnects silently, sends KILL, and allocates
// for every event.
type dump struct {
	framer
	conn    *client.Conn
	packets *Packets
	packet  packetWriter
	// skipTo is a start beyond 4 GiB, which the protocol cannot ask for.
	skipTo Position
}

var _ Stream = (*dump)(nil)

// Dump turns conn into a stream of events, which then owns it.
func Dump(conn *client.Conn, mariaDB bool, request Request) (Stream, error) {
	d := &dump{conn: conn, packets: NewPackets(conn)}
	d.packet.event = &d.framer
	if request.GTIDs == nil && request.Position.Offset > math.MaxUint32 {
		d.skipTo, request.Position.Offset = request.Position, FirstOffset
	}
	// NONE says that we understand checksums and want none on the first rotate
	// event.
	setup := fmt.Sprintf("SET @master_binlog_checksum='NONE', @source_binlog_checksum='NONE', "+
		"@master_heartbeat_period=%d, @source_heartbeat_period=%[1]d, @mariadb_slave_capability=4",
		request.Heartbeat.Nanoseconds())
	if mariaDB && request.GTIDs != nil {
		setup += fmt.Sprintf(", @slave_connect_state='%s', @slave_gtid_strict_mode=1", request.GTIDs)
	}
	if _, err := conn.Execute(setup); err != nil {
		return nil, err
	}
	return d, d.packets.Send(dumpCommand(conn, mariaDB, request))
}

func dumpCommand(conn *client.Conn, mariaDB bool, request Request) []byte {
	// On MySQL this flag asks for heartbeats with 64-bit offsets. On MariaDB it
	// asks for statement texts, which from 11.4 are needed to count offsets.
	flags := uint16(2)
	if order, err := conn.CompareServerVersion("11.4.0"); mariaDB && (err != nil || order < 0) {
		flags = 0
	}
	// A random id in the upper half, where no real replica's is likely to be.
	serverID := 1<<31 | rand.Uint32()
	le := binary.LittleEndian
	var command []byte
	if request.GTIDs == nil || mariaDB {
		command = le.AppendUint32(append(command, mysql.COM_BINLOG_DUMP), uint32(max(request.Position.Offset, FirstOffset)))
		command = le.AppendUint32(le.AppendUint16(command, flags), serverID)
		if request.GTIDs != nil {
			return command
		}
		return append(command, request.Position.File...)
	}
	gtids := request.GTIDs.settled().Encode()
	command = le.AppendUint32(le.AppendUint16(append(command, mysql.COM_BINLOG_DUMP_GTID), flags), serverID)
	command = le.AppendUint64(le.AppendUint32(command, 0), FirstOffset) // no file name
	return append(le.AppendUint32(command, uint32(len(gtids))), gtids...)
}

// packetWriter splits a packet into its status byte and the event or error.
type packetWriter struct {
	event   *framer
	started bool // is set while a packet is partly read
	refusal []byte
}

func (w *packetWriter) Write(piece []byte) (int, error) {
	size := len(piece)
	if !w.started && size > 0 && piece[0] == mysql.OK_HEADER {
		piece = piece[1:]
	} else if !w.started || w.refusal != nil {
		w.started, w.refusal = true, append(w.refusal, piece...)
		return size, nil
	}
	w.started = true
	_, err := w.event.Write(piece)
	return size, err
}

var errDumpEnded = errors.New("the server ended the binlog stream")

func (d *dump) Next() (*Event, error) {
	for {
		event, err := d.read()
		if err != nil || d.skipTo.File == "" {
			return event, err
		}
		if d.position.Compare(d.skipTo) >= 0 {
			d.skipTo = Position{}
			// The event before the start stands in for the skipped ones.
			event.Type, event.Body = replication.HEARTBEAT_EVENT, nil
			return event, nil
		}
	}
}

func (d *dump) read() (*Event, error) {
	if !d.packet.started {
		d.begin()
	}
	if err := d.packets.CopyNext(&d.packet); err != nil {
		return nil, err
	}
	d.packet.started = false
	if refusal := d.packet.refusal; len(refusal) > 2 && refusal[0] == mysql.ERR_HEADER {
		return nil, d.conn.HandleErrorPacket(refusal)
	} else if refusal != nil {
		return nil, errDumpEnded
	}
	event, statedEnd, err := d.finish()
	if err != nil {
		return nil, err
	}
	return event, d.move(event, statedEnd)
}

// move follows the position. Stated offsets have 32 bits, and jump where the
// server leaves events out.
func (d *dump) move(event *Event, statedEnd uint32) error {
	size, here := uint64(d.claimedSize()), d.position.Offset
	atOrAfter := func(least uint64) uint64 { return least + uint64(statedEnd-uint32(least)) }
	switch {
	case event.Type == replication.ROTATE_EVENT:
		if len(event.Body) < 8 {
			return Damaged(d.position, "a rotate event is cut short")
		}
		d.position = Position{File: string(event.Body[8:]), Offset: LittleEndian(event.Body[:8])}
	case event.Type == replication.HEARTBEAT_LOG_EVENT_V2:
		d.position.Offset = max(here, d.heartbeatOffset(event.Body))
	case event.Type == replication.HEARTBEAT_EVENT || event.flags&flagArtificial != 0:
		// One that seems to be 2 GiB ahead is really a little behind.
		if statedEnd != 0 && (here <= math.MaxUint32 && uint64(statedEnd) >= here || atOrAfter(here)-here < math.MaxInt32) {
			d.position.Offset = atOrAfter(here)
		}
	case event.Type == replication.FORMAT_DESCRIPTION_EVENT && (statedEnd == 0 || here > FirstOffset), event.Type == replication.MARIADB_START_ENCRYPTION_EVENT && here > 512:
		// Sent from the file's start, ahead of a stream that starts later.
	case statedEnd == 0:
		event.Offset, d.position.Offset = here, here+size
	default:
		d.position.Offset = atOrAfter(here + size)
		event.Offset = d.position.Offset - size
	}
	return nil
}

func (d *dump) heartbeatOffset(body []byte) (offset uint64) {
	const fileField, offsetField = 1, 2
	for c := (Cursor{Rest: body}); c.More(); {
		field := c.Packed()
		value := Cursor{Rest: c.Take(c.Packed())}
		if field == fileField && string(value.Rest) != d.position.File {
			return 0
		}
		if field == offsetField {
			offset = value.Packed()
		}
	}
	return offset
}

func (d *dump) Close() { _ = d.conn.Close() } // it was only read

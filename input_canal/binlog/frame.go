package binlog

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
)

// keptBuffer is the most memory that one huge event leaves behind.
const keptBuffer = 4 << 20

// framer turns the bytes of one event after another into Events, and keeps
// their place. Servers and files share it.
type framer struct {
	position Position
	format   Format
	event    Event

	raw []byte
	// overflow takes the body of a compressed transaction, which can be a gigabyte.
	overflow Spool
}

func (f *framer) Position() Position { return f.position }
func (f *framer) Format() Format     { return f.format }

func (f *framer) begin() {
	if f.raw = f.raw[:0]; cap(f.raw) > keptBuffer {
		f.raw = nil
	}
	f.overflow.Reset()
}

// Write takes the next piece of the event.
func (f *framer) Write(piece []byte) (int, error) {
	size := len(piece)
	if missing := headerSize - len(f.raw); missing > 0 {
		taken := min(missing, size)
		f.raw, piece = append(f.raw, piece[:taken]...), piece[taken:]
		if taken < missing {
			return size, nil
		}
	}
	if replication.EventType(f.raw[4]) == replication.TRANSACTION_PAYLOAD_EVENT {
		_, err := f.overflow.Write(piece)
		return size, err
	}
	if len(f.raw)+len(piece) > cap(f.raw) {
		// Doubling, but never past the size that the header claims.
		f.raw = slices.Grow(f.raw, max(len(piece), min(3*len(f.raw), f.claimedSize()-len(f.raw))))
	}
	f.raw = append(f.raw, piece...)
	return size, nil
}

func (f *framer) claimedSize() int { return int(binary.LittleEndian.Uint32(f.raw[9:])) }

// finish checks the event that was written and returns it, with the end offset
// that its header states.
func (f *framer) finish() (event *Event, statedEnd uint32, err error) {
	if len(f.raw) < headerSize || int64(f.claimedSize()) != int64(len(f.raw))+f.overflow.Size() {
		return nil, 0, Damaged(f.position, "an event's length is not what its header says")
	}
	f.event = Event{
		Time: binary.LittleEndian.Uint32(f.raw), Type: replication.EventType(f.raw[4]), ServerID: binary.LittleEndian.Uint32(f.raw[5:]),
		flags: binary.LittleEndian.Uint16(f.raw[17:]), Body: f.raw[headerSize:],
	}
	switch {
	case f.event.Type == replication.FORMAT_DESCRIPTION_EVENT:
		err = f.readFormat()
	case f.event.Type == replication.TRANSACTION_PAYLOAD_EVENT:
		err = f.checkPayload()
	case f.format.checksums:
		err = f.stripChecksum()
	}
	return &f.event, binary.LittleEndian.Uint32(f.raw[13:]), err
}

func (f *framer) stripChecksum() error {
	end := len(f.raw) - checksumSize
	if end < headerSize || crc32.ChecksumIEEE(f.raw[:end]) != binary.LittleEndian.Uint32(f.raw[end:]) {
		return Damaged(f.position, "an event's checksum does not match")
	}
	f.event.Body = f.raw[headerSize:end:end]
	return nil
}

func (f *framer) checkPayload() error {
	size := f.overflow.Size()
	if f.format.checksums {
		size -= checksumSize
		sum, body := crc32.NewIEEE(), f.overflow.reader()
		_, _ = sum.Write(f.raw)
		var stated uint32
		_, err := io.CopyN(sum, body, size)
		if err != nil || binary.Read(body, binary.LittleEndian, &stated) != nil || stated != sum.Sum32() {
			return Damaged(f.position, "a compressed transaction's checksum does not match")
		}
	}
	f.event.payload = io.LimitReader(f.overflow.reader(), size)
	return nil
}

func (f *framer) readFormat() error {
	const versionEnd, trailer = 2 + 50, 1 + checksumSize
	body := f.event.Body
	if len(body) < versionEnd+trailer || binary.LittleEndian.Uint16(body) != 4 {
		return Damaged(f.position, "the format event is not of binlog version 4")
	}
	f.format = Format{
		File:      f.position.File,
		MariaDB:   bytes.Contains(body[:versionEnd], []byte("MariaDB")),
		Created:   f.event.Time,
		checksums: body[len(body)-trailer] == 1,
		inUse:     f.event.flags&flagInUse != 0,
	}
	return nil
}

// rotation reads the place that a rotate event points to.
func (e *Event) rotation() (Position, bool) {
	c := Cursor{Rest: e.Body}
	offset := c.Uint(8)
	return Position{File: string(c.Rest), Offset: offset}, !c.Short
}

package binlog

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"
)

const (
	// keptBuffer is the most memory that one huge event leaves behind.
	keptBuffer = 4 << 20
	// headSize is how much of an event is read before it is known to be needed.
	headSize = 128 << 10
	// payloadMemory is the largest compressed transaction that does not go to disk.
	payloadMemory = 1 << 20
	// soundChecksum is the CRC-32 of any bytes that end with their own.
	soundChecksum = 0x2144df1c
)

// framer turns the bytes of one event after another into Events, and keeps
// their position. Servers and files share it.
type framer struct {
	position Position // just after the last event
	format   Format
	event    Event
	// needsRest is asked about the head of each large event. If it says no, the rest
	// is checked and dropped, and the event's Body is only its head.
	needsRest func(head *Event) bool

	raw []byte
	// isCut is set once no more of the event goes into raw. The rest is counted
	// in restSize, and sum is the checksum of both.
	isCut    bool
	restSize int64
	sum      uint32
	// overflow takes the body of a compressed transaction, which can be a gigabyte.
	overflow Spool
}

func (f *framer) frames() *framer { return f }

func (f *framer) begin() {
	if cap(f.raw) > keptBuffer {
		f.raw, f.event = nil, Event{}
	}
	f.raw, f.isCut, f.restSize = f.raw[:0], false, 0
	f.overflow.Reset()
}

// readEvent reads one that is not in a packet.
func (f *framer) readEvent(from *bufio.Reader) (*Event, error) {
	f.begin()
	if _, err := copyPieces(f, from, headerSize); err != nil {
		return nil, err
	}
	size := f.claimedSize()
	if size < headerSize || size > maxEventSize {
		return nil, Damaged(f.position, "an event claims %d bytes", size)
	}
	if _, err := copyPieces(f, from, size-headerSize); err != nil {
		return nil, err
	}
	event, _, err := f.finish()
	return event, err
}

// Write takes the next piece of the event.
func (f *framer) Write(piece []byte) (int, error) {
	size := len(piece)
	piece, isFilled := f.fillTo(headerSize, piece)
	if isFilled && f.isPayload() {
		f.cut()
		if f.claimedSize() > payloadMemory {
			if err := f.overflow.spill(); err != nil {
				return 0, err
			}
		}
	}
	if !f.isCut {
		piece, isFilled = f.fillTo(headSize, piece)
		if isFilled && f.claimedSize() > headSize+checksumSize && !f.needsRest(f.readHeader()) {
			f.cut()
		}
	}
	if f.isCut {
		return size, f.writeRest(piece)
	}
	if len(f.raw)+len(piece) > cap(f.raw) {
		// Doubling, but never past the size that the header claims.
		f.raw = slices.Grow(f.raw, max(len(piece), min(3*len(f.raw), f.claimedSize()-len(f.raw))))
	}
	f.raw = append(f.raw, piece...)
	return size, nil
}

// fillTo takes from piece what raw lacks of a size, and reports whether that completed it.
func (f *framer) fillTo(size int, piece []byte) (rest []byte, isFilled bool) {
	missing := size - len(f.raw)
	if missing <= 0 {
		return piece, false
	}
	taken := min(missing, len(piece))
	f.raw = append(f.raw, piece[:taken]...)
	return piece[taken:], taken == missing
}

func (f *framer) cut() { f.isCut, f.sum = true, crc32.ChecksumIEEE(f.raw) }

func (f *framer) writeRest(piece []byte) (err error) {
	f.restSize, f.sum = f.restSize+int64(len(piece)), crc32.Update(f.sum, crc32.IEEETable, piece)
	if f.isPayload() {
		_, err = f.overflow.Write(piece)
	}
	return err
}

func (f *framer) claimedSize() int { return int(binary.LittleEndian.Uint32(f.raw[9:])) }

func (f *framer) isPayload() bool {
	return replication.EventType(f.raw[4]) == replication.TRANSACTION_PAYLOAD_EVENT
}

func (f *framer) readHeader() *Event {
	f.event = Event{
		Time: binary.LittleEndian.Uint32(f.raw), Type: replication.EventType(f.raw[4]), ServerID: binary.LittleEndian.Uint32(f.raw[5:]),
		flags: binary.LittleEndian.Uint16(f.raw[17:]), Body: f.raw[headerSize:],
	}
	return &f.event
}

// finish checks the event that was written and returns it, with the end offset
// that its header states.
func (f *framer) finish() (event *Event, statedEnd uint32, err error) {
	if len(f.raw) < headerSize || int64(f.claimedSize()) != int64(len(f.raw))+f.restSize {
		return nil, 0, Damaged(f.position, "an event's length is not what its header says")
	}
	event = f.readHeader()
	switch {
	case event.Type == replication.FORMAT_DESCRIPTION_EVENT:
		err = f.readFormat()
	case f.format.checksums:
		err = f.stripChecksum()
	}
	if f.isPayload() {
		event.payload = io.LimitReader(f.overflow.reader(), f.restSize)
	}
	return event, binary.LittleEndian.Uint32(f.raw[13:]), err
}

func (f *framer) stripChecksum() error {
	if f.isCut {
		f.restSize -= checksumSize
	} else if end := len(f.raw) - checksumSize; end >= headerSize {
		f.sum, f.event.Body = crc32.ChecksumIEEE(f.raw), f.raw[headerSize:end:end]
	}
	if f.claimedSize() < headerSize+checksumSize || f.sum != soundChecksum {
		return Damaged(f.position, "an event's checksum does not match")
	}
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
		Version:   string(bytes.TrimRight(body[2:versionEnd], "\x00")),
		Created:   f.event.Time,
		checksums: body[len(body)-trailer] == 1,
		inUse:     f.event.flags&flagInUse != 0,

		positionPrefix: f.position.File + ":",
	}
	return nil
}

// inflater reads MySQL's compressed transactions an event at a time.
type inflater struct {
	framer
	source, inflated *bufio.Reader
	zstd             *zstd.Decoder
}

func (i *inflater) close() {
	if i.zstd != nil {
		i.zstd.Close()
	}
	i.begin()
	i.zstd, i.inflated = nil, nil
}

func (i *inflater) open(payload io.Reader) (events *bufio.Reader, err error) {
	const endMark, compressionField, none, longestHeader = 0, 2, 255, 64
	if i.zstd == nil {
		i.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(128<<20))
		if err != nil {
			return nil, err
		}
		i.source, i.inflated = bufio.NewReaderSize(nil, 64<<10), bufio.NewReaderSize(nil, 32<<10)
	}
	i.source.Reset(payload)
	header, _ := i.source.Peek(longestHeader) // a short one shows below
	c := Cursor{Rest: header}
	var compression uint64
	for field := c.Packed(); field != endMark; field = c.Packed() {
		value := Cursor{Rest: c.Take(c.Packed())}
		if field == compressionField {
			compression = value.Packed()
		}
	}
	if c.Short {
		return nil, errCutShort
	}
	_, _ = i.source.Discard(len(header) - len(c.Rest))
	switch compression {
	case 0:
		i.inflated.Reset(i.zstd)
		return i.inflated, i.zstd.Reset(i.source)
	case none:
		return i.source, nil
	}
	return nil, fmt.Errorf("its compression, %d, is not zstd", compression)
}

// inflating bounds how many streams of a process inflate a large transaction at once, each
// with a window of some MiB. The whole of it is at hand by then, so none waits for a server.
var inflating = make(chan struct{}, 4)

// addCompressed adds a whole transaction, from its BEGIN to its end.
func (a *Assembler) addCompressed(outer *Event) error {
	if a.frames.claimedSize() > payloadMemory {
		inflating <- struct{}{}
		defer func() { <-inflating }()
	}
	events, err := a.inflater.open(outer.payload)
	a.inflater.position = Position{a.group.Start.File, outer.Offset}
	size := 0
	for ended := false; err == nil && !ended; {
		var event *Event
		event, err = a.inflater.readEvent(events)
		if err == nil {
			event.Offset, size = outer.Offset, size+a.inflater.claimedSize()
			ended, err = a.addToGroup(event)
		}
	}
	if size > keptBuffer {
		a.inflater.close() // it has filled a window, which may be 128 MiB
	}
	return err
}

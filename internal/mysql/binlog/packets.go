package binlog

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"

	"github.com/go-mysql-org/go-mysql/client"
	"github.com/go-mysql-org/go-mysql/mysql"
)

// Packets reads a server's answer to a command. go-mysql copies each packet
// twice, which costs as much as decoding a small row.
type Packets struct {
	conn   *client.Conn
	buffer *bufio.Reader
	// A packet comes in parts of up to 16 MiB. left is what remains of the current one.
	left       int
	isLastPart bool
}

// NewPackets may be mixed with conn's own reading, but only between answers.
func NewPackets(conn *client.Conn) *Packets {
	return &Packets{conn: conn, buffer: bufio.NewReaderSize(conn.Conn.Conn, 128<<10)}
}

// Send starts a command.
func (p *Packets) Send(command []byte) error {
	p.conn.ResetSequence()
	return p.conn.WritePacket(append(make([]byte, 4), command...)) // after room for the header
}

var errSequence = errors.New("the server's packets are out of sequence")

// CopyNext writes the next packet in pieces, each valid only during the call.
// After ErrWouldWait, the next call goes on with the same packet.
func (p *Packets) CopyNext(to io.Writer) (err error) {
	for {
		if p.left == 0 {
			if err := p.readHeader(); err != nil {
				return err
			}
		}
		p.left, err = copyPieces(to, p.buffer, p.left)
		if err != nil || p.isLastPart {
			return err
		}
	}
}

func (p *Packets) readHeader() error {
	header, err := take(p.buffer, 4)
	if err != nil {
		return err
	}
	if header[3] != p.conn.Sequence {
		return errSequence
	}
	p.conn.Sequence++
	p.left = int(binary.LittleEndian.Uint32(header) & 0xffffff)
	p.isLastPart = p.left < mysql.MaxPayloadLen
	return nil
}

// Grow returns a packet's start with room for size more bytes.
type Grow func(start []byte, size int) ([]byte, error)

// Next returns the next packet. A small one is valid until the next call, and a large
// one is read into memory from grow. It cannot go on after an error.
func (p *Packets) Next(grow Grow) (packet []byte, err error) {
	for {
		if err := p.readHeader(); err != nil {
			return nil, err
		}
		size := p.left
		p.left = 0
		if packet == nil && size <= p.buffer.Size() {
			return take(p.buffer, size)
		}
		packet, err = grow(packet, size)
		if err != nil {
			return nil, err
		}
		packet = packet[:len(packet)+size]
		if _, err := io.ReadFull(p.buffer, packet[len(packet)-size:]); err != nil || p.isLastPart {
			return packet, unexpected(err)
		}
	}
}

// TakeMarked returns the next packets with their headers, as long as they have been read
// already and start with mark. last is the offset of the last one. They are valid until the next call.
func (p *Packets) TakeMarked(mark byte, maxCount, maxBytes int) (packets []byte, count, last int) {
	const header = 4
	packets, _ = p.buffer.Peek(min(p.buffer.Buffered(), maxBytes))
	end, sequence := 0, p.conn.Sequence
	for ; count < maxCount && end+header < len(packets); count++ {
		size := int(binary.LittleEndian.Uint32(packets[end:]) & 0xffffff)
		if size == 0 || end+header+size > len(packets) || packets[end+3] != sequence || packets[end+header] != mark {
			break
		}
		last, end, sequence = end, end+header+size, sequence+1
	}
	p.conn.Sequence = sequence
	_, _ = p.buffer.Discard(end) // which it holds
	return packets[:end], count, last
}

// copyPieces writes size bytes straight from a reader's buffer, and returns how many it has not.
func copyPieces(to io.Writer, from *bufio.Reader, size int) (left int, err error) {
	for size > 0 {
		piece, err := take(from, min(size, from.Size()))
		if err == nil {
			_, err = to.Write(piece)
		}
		if err != nil {
			return size, err
		}
		size -= len(piece)
	}
	return 0, nil
}

// take consumes nothing if it fails.
func take(from *bufio.Reader, size int) ([]byte, error) {
	piece, err := from.Peek(size)
	if err == nil {
		_, err = from.Discard(size)
		return piece, err
	}
	return piece, unexpected(err)
}

// unexpected replaces io.EOF, which would pass for the end of a stream.
func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

package canalserver

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"
)

const (
	packetHandshake = 1
	packetAuth      = 2
	packetAck       = 3
	packetSubscribe = 4
	packetGet       = 6
	packetMessages  = 7
	packetClientAck = 8
	packetRollback  = 12

	noBatch = -1
	// idleLimit is how long the server keeps a connection on which nothing is sent.
	idleLimit = time.Hour
	// keptBufferBytes keeps one huge packet from holding its memory for good.
	keptBufferBytes = 16 << 20
)

var errTooLarge = errors.New("packet too large")

// refusal is an Ack with an error code. Nearly all have the same code, so only
// the text tells them apart.
type refusal struct{ text string }

func (r *refusal) Error() string { return fmt.Sprintf("the server answered %.300q", r.text) }

// packetReader reads frames into one buffer, so a body lasts until the next read.
type packetReader struct {
	from   io.Reader
	limit  int
	buffer []byte
}

// read returns the body of a packet of the wanted type, or else an error.
func (r *packetReader) read(want uint64) ([]byte, error) {
	var prefix [4]byte
	if _, err := io.ReadFull(r.from, prefix[:]); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(prefix[:]))
	if size > int64(r.limit) {
		return nil, fmt.Errorf("%w: %d bytes, and the limit is %d", errTooLarge, size, r.limit)
	}
	if cap(r.buffer) > keptBufferBytes {
		r.buffer = nil
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size))[:size]
	if _, err := io.ReadFull(r.from, r.buffer); err != nil {
		return nil, err
	}

	packet := scanner{data: r.buffer}
	kind, compression, body := packet.numberOf(3), packet.numberOf(4), packet.textOf(5)
	err := packet.err
	if err == nil && kind == packetAck {
		err = parseAck(body)
	}
	switch {
	case err != nil:
		return nil, err
	case compression > 1:
		return nil, fmt.Errorf("a packet has compression %d, which canal does not use", compression)
	case kind != want:
		return nil, fmt.Errorf("got a packet of type %d in place of type %d", kind, want)
	}
	return body, nil
}

func parseAck(body []byte) error {
	ack := scanner{data: body}
	if code, text := ack.numberOf(1), ack.textOf(2); code != 0 {
		return &refusal{string(text)}
	}
	return ack.err
}

func parseSeeds(handshake []byte) ([]byte, error) {
	s := scanner{data: handshake}
	seeds := s.textOf(2)
	return seeds, s.err
}

// parseBatch appends the batch's entries to entries.
func parseBatch(body []byte, entries [][]byte) (id int64, _ [][]byte, err error) {
	s := scanner{data: body}
	for s.next() {
		switch s.tag {
		case 1<<3 | varint:
			id = int64(s.number)
		case 2<<3 | delimited:
			entries = append(entries, s.bytes())
		}
	}
	if s.err == nil && id < 1 && (id != noBatch || len(entries) > 0) {
		return 0, nil, fmt.Errorf("a batch has the id %d", id)
	}
	return id, entries, s.err
}

func appendFrame(dst []byte, kind int64, body protobuf) []byte {
	packet := protobuf{}.number(3, kind).text(5, string(body))
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(packet))), packet...)
}

func authFrame(user, password string, seeds []byte) []byte {
	proof := hex.EncodeToString(mysql.CalcNativePassword(seeds, []byte(password)))
	body := protobuf{}.text(1, user).text(2, proof).number(3, idleLimit.Milliseconds()).number(4, idleLimit.Milliseconds())
	return appendFrame(nil, packetAuth, body)
}

// identity names a cursor on the server, and starts every request.
type identity struct{ destination, clientID string }

func (id identity) request() protobuf { return protobuf{}.text(1, id.destination).text(2, id.clientID) }

func (id identity) subscribeFrame(filter string) []byte {
	return appendFrame(nil, packetSubscribe, id.request().text(7, filter))
}

func (id identity) rollbackFrame() []byte { return appendFrame(nil, packetRollback, id.request()) }

func (id identity) appendAck(dst []byte, batch int64) []byte {
	return appendFrame(dst, packetClientAck, id.request().number(3, batch))
}

// appendGet always sends the timeout and its unit, whose defaults differ
// between versions.
func (id identity) appendGet(dst []byte, size int, wait time.Duration) []byte {
	const milliseconds, atOnce = 2, -1
	timeout := wait.Milliseconds()
	if timeout == 0 {
		timeout = atOnce // 0 would wait for ever
	}
	return appendFrame(dst, packetGet, id.request().number(3, int64(size)).number(4, timeout).number(5, milliseconds).number(6, 0))
}

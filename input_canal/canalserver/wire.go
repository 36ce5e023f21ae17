package canalserver

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"
)

var errMalformed = errors.New("malformed protobuf")

// scanner walks the fields of one protobuf message without allocating.
type scanner struct {
	data []byte
	at   int
	// tag is the current field's number and wire type. Its value is in number,
	// or for a length-delimited field in bytes().
	tag    uint64
	number uint64
	err    error
}

// A tag is a field's number, shifted by 3, with one of these.
const (
	varint    = uint64(protowire.VarintType)
	delimited = uint64(protowire.BytesType)
)

// next moves to the next field. It is false at the end and at a malformed one.
func (s *scanner) next() bool {
	rest := s.data[s.at:]
	// Most fields have a tag and a value or length of one byte each.
	if len(rest) < 2 || rest[0]|rest[1] >= 0x80 || uint64(rest[0])&7&^delimited != 0 {
		return len(rest) > 0 && s.nextLong(rest)
	}
	s.tag, s.number = uint64(rest[0]), uint64(rest[1])
	size := 2
	if s.tag&7 == delimited {
		size += int(rest[1])
	}
	if size > len(rest) {
		s.err = errMalformed
		return false
	}
	s.at += size
	return true
}

func (s *scanner) nextLong(rest []byte) bool {
	number, kind, tagSize := protowire.ConsumeTag(rest)
	size := -1
	switch {
	case tagSize < 0:
	case kind == protowire.VarintType:
		s.number, size = protowire.ConsumeVarint(rest[tagSize:])
	case kind == protowire.BytesType:
		var value []byte
		value, size = protowire.ConsumeBytes(rest[tagSize:])
		s.number = uint64(len(value))
	default:
		size = protowire.ConsumeFieldValue(number, kind, rest[tagSize:])
	}
	if size < 0 {
		s.err = errMalformed
		return false
	}
	s.tag = protowire.EncodeTag(number, kind)
	s.at += tagSize + size
	return true
}

func (s *scanner) bytes() []byte { return s.data[s.at-int(s.number) : s.at] }

// numberOf and textOf read the whole message for the last value of one field. A message
// that has many fields, and comes with each row, is read in one loop instead.
func (s *scanner) numberOf(field uint64) (n uint64) {
	for s.at = 0; s.next(); {
		if s.tag == field<<3|varint {
			n = s.number
		}
	}
	return n
}

func (s *scanner) textOf(field uint64) (text []byte) {
	for s.at = 0; s.next(); {
		if s.tag == field<<3|delimited {
			text = s.bytes()
		}
	}
	return text
}

// takeNumber takes the first field if it has this tag and a value of one or two bytes.
func takeNumber(data []byte, tag uint64) (n uint64, rest []byte) {
	if len(data) > 2 && uint64(data[0]) == tag {
		if data[1] < 0x80 {
			return uint64(data[1]), data[2:]
		} else if data[2] < 0x80 {
			return uint64(data[1]&0x7f) | uint64(data[2])<<7, data[3:]
		}
	}
	return 0, data
}

// takeText takes the first field if it has this tag and a length of one byte.
func takeText(data []byte, tag uint64) (text, rest []byte) {
	if len(data) > 1 && uint64(data[0]) == tag && data[1] < 0x80 {
		if end := 2 + int(data[1]); end <= len(data) {
			return data[2:end], data[end:]
		}
	}
	return nil, data
}

// protobuf builds a message.
type protobuf []byte

func (m protobuf) number(field protowire.Number, n int64) protobuf {
	return protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(n))
}

func (m protobuf) text(field protowire.Number, text string) protobuf {
	return protowire.AppendString(protowire.AppendTag(m, field, protowire.BytesType), text)
}

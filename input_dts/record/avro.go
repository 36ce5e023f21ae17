package record

import (
	"encoding/binary"
	"fmt"
	"math"
)

// reader reads Avro's binary encoding. It keeps its first error and yields
// zeros after it, so callers check once.
type reader struct {
	data []byte
	at   int
	err  error
}

func (r *reader) fail(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("it is not a DTS Avro record: %s, at byte %d of %d", fmt.Sprintf(format, args...), r.at, len(r.data))
	}
	r.at = len(r.data)
}

func (r *reader) rest() []byte { return r.data[r.at:] }

func (r *reader) long() int64 {
	if at := r.at; uint(at) < uint(len(r.data)) && r.data[at] < 0x80 {
		r.at++
		b := int64(r.data[at])
		return b>>1 ^ -(b & 1)
	}
	n, size := binary.Varint(r.rest())
	if size <= 0 {
		r.fail("a number is cut short or too long")
		return 0
	}
	r.at += size
	return n
}

func (r *reader) int() int {
	n := r.long()
	if n != int64(int32(n)) {
		r.fail("%d does not fit an int", n)
		return 0
	}
	return int(n)
}

// choice reads the index of a union's branch or an enum's symbol.
func (r *reader) choice(count int) int {
	n := r.long()
	if uint64(n) >= uint64(count) {
		r.fail("choice %d is not one of the %d that the schema has", n, count)
		return 0
	}
	return int(n)
}

// present reads the branch of a union of null and one other type.
func (r *reader) present() bool { return r.choice(2) == 1 }

func (r *reader) bytes() []byte {
	size := r.long()
	if uint64(size) > uint64(len(r.data)-r.at) {
		r.fail("a length of %d is more than remains", size)
		return nil
	}
	start := r.at
	r.at += int(size)
	return r.data[start:r.at]
}

func (r *reader) double() float64 {
	if len(r.rest()) < 8 {
		r.fail("a double is cut short")
		return 0
	}
	r.at += 8
	return math.Float64frombits(binary.LittleEndian.Uint64(r.data[r.at-8:]))
}

// block starts the next block of an array or map, and returns how many items it
// has: 0 at the end.
func (r *reader) block() int {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size in bytes
	}
	// Every item of this schema takes at least a byte.
	if uint64(count) > uint64(len(r.data)-r.at) {
		r.fail("a count of %d is more than remains", count)
		return 0
	}
	return int(count)
}

// items yields once for each item of an array or map, which the caller reads.
func (r *reader) items(yield func() bool) {
	for count := r.block(); count > 0; count = r.block() {
		for range count {
			if r.err != nil || !yield() {
				return
			}
		}
	}
}

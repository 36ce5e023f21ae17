package snapshot

import (
	"encoding/binary"
	"sync"
)

// block is some rows as the server sent them, which is several times smaller
// than their JSON. It makes about one Run.
type block struct {
	// data has each row after its length, or else the packet of one large row.
	data    []byte
	isLarge bool
	rows    int
	// lastRow is where that row starts in data.
	lastRow int
	// size is what the block counts for in its chunk's memory.
	size int
}

const (
	lengthBytes = 4
	// keptBlock is the largest block whose memory is used again.
	keptBlock = 2 << 20
)

var spareBlocks sync.Pool

// newBlock has room for at least size bytes, and not for many more.
func newBlock(size int) *block {
	if b, ok := spareBlocks.Get().(*block); ok && cap(b.data) >= size && cap(b.data) <= size+size/2 {
		*b = block{data: b.data[:0], size: size}
		return b
	}
	return &block{data: make([]byte, 0, min(size+size/8, max(size, keptBlock))), size: size}
}

func (b *block) free() {
	if cap(b.data) <= keptBlock {
		spareBlocks.Put(b)
	}
}

func appendRow(dst, row []byte) []byte {
	return append(binary.LittleEndian.AppendUint32(dst, uint32(len(row))), row...)
}

func (b *block) fits(row []byte) bool { return len(b.data)+lengthBytes+len(row) <= cap(b.data) }

func (b *block) add(row []byte) {
	b.rows, b.lastRow = b.rows+1, len(b.data)+lengthBytes
	b.data = appendRow(b.data, row)
}

func (b *block) decode(d *decoder) error {
	if b.isLarge {
		return d.Row(b.data[b.lastRow:])
	}
	for rest := b.data; len(rest) > 0; {
		end := lengthBytes + int(binary.LittleEndian.Uint32(rest))
		if err := d.Row(rest[lengthBytes:end]); err != nil {
			return err
		}
		rest = rest[end:]
	}
	return nil
}

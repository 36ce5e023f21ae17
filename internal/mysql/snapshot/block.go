package snapshot

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/mysql/server"
)

// block is some rows as the server sent them, which is several times smaller
// than their JSON. It makes about one Run.
type block struct {
	// The Data of a large one is the packet of its one row, with no header.
	server.Rows
	isLarge bool
	// size is what the block counts for in its chunk's memory.
	size int
}

// hugeBlock is the size from which only one block is kept to be used again.
const hugeBlock = 2 << 20

// spareBlocks holds memory to be used again.
type spareBlocks struct {
	usual sync.Pool
	// huge spares the collector a row's size in garbage, and more while the row grows.
	huge atomic.Pointer[block]
}

// get returns a block with room for at least size bytes. Only the one huge block may have many more.
func (s *spareBlocks) get(size int) *block {
	var b *block
	if size > hugeBlock {
		b = s.huge.Swap(nil)
	} else if spare, ok := s.usual.Get().(*block); ok && cap(spare.Data) <= size+size/2 {
		b = spare
	}
	if b == nil || cap(b.Data) < size {
		return &block{Rows: server.Rows{Data: make([]byte, 0, min(size+size/8, max(size, hugeBlock)))}, size: size}
	}
	*b = block{Rows: server.Rows{Data: b.Data[:0]}, size: size}
	return b
}

func (s *spareBlocks) put(b *block) {
	if cap(b.Data) > hugeBlock {
		s.huge.Store(b)
	} else {
		s.usual.Put(b)
	}
}

func (b *block) decode(w *runWriter) (err error) {
	if b.isLarge {
		return w.add(b.Last())
	}
	for rest := b.Data; len(rest) > 0 && err == nil; {
		var row []byte
		row, rest = server.CutRow(rest)
		err = w.add(row)
	}
	return err
}

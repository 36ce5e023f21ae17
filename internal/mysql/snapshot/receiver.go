package snapshot

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/mysql/server"
)

// receiver gathers the result of a chunk's SELECT into blocks.
type receiver struct {
	ctx   context.Context
	chunk *chunk
	// keys decodes only those.
	keys *decoder
	// block is being filled, and text guesses the size of its JSON.
	block    *block
	text     int
	firstKey Cursor
	// These are of the blocks that were handed over.
	rows, bytes int
	lastKey     Cursor
	// stallLeft is what the SELECT has left of MaxStall.
	stallLeft       time.Duration
	hasAskedCeiling bool
}

var _ server.RowReader = (*receiver)(nil)

func (r *receiver) Columns(types []byte) error {
	r.chunk.types = types
	return r.keys.Columns(types)
}

func (r *receiver) Row(data []byte) error {
	if r.firstKey == nil {
		if err := r.keys.Row(data); err != nil {
			return err
		}
		r.firstKey = r.keys.lastKey()
	}
	text := r.chunk.table.textBytes + len(data) + len(data)/4
	switch b := r.block; {
	case b != nil && b.isLarge:
		b.rows, b.lastRow = 1, len(b.data)-len(data)
		return r.handOver()
	case b == nil || r.text+text > r.chunk.limits.RunText || !b.fits(data):
		if err := r.startBlock((r.chunk.limits.RunText/text + 1) * (lengthBytes + len(data))); err != nil {
			return err
		}
	}
	r.block.add(data)
	r.text += text
	return nil
}

// Grow gives a large row a block of its own. Waiting here leaves the row with the server.
func (r *receiver) Grow(start []byte, size int) (_ []byte, err error) {
	if start == nil {
		err = r.startBlock(size)
	} else {
		err = r.awaitRoom(size, r.block.size)
	}
	if err != nil {
		return nil, err
	}
	b := r.block
	b.isLarge, b.size = true, len(start)+size
	b.data = slices.Grow(b.data, size)[:b.size]
	return b.data[:len(start)], nil
}

func (r *receiver) startBlock(size int) error {
	if err := r.handOver(); err != nil {
		return err
	}
	if err := r.awaitRoom(size, 0); err != nil {
		return err
	}
	r.block, r.text = newBlock(size), 0
	return nil
}

// awaitRoom gives up with ErrInterrupted, because DDL waits for the SELECT.
func (r *receiver) awaitRoom(size, begun int) error {
	for !r.chunk.reserve(size, begun) {
		started := time.Now()
		select {
		case <-r.chunk.room:
			r.stallLeft -= time.Since(started)
		case <-time.After(r.stallLeft):
			return ErrInterrupted
		case <-r.ctx.Done():
			return r.ctx.Err()
		}
	}
	return nil
}

// handOver may be called once the SELECT has given a row or has ended, since what it sees is then fixed.
func (r *receiver) handOver() error {
	if !r.hasAskedCeiling {
		r.hasAskedCeiling = true
		go r.chunk.findCeiling()
	}
	b := r.block
	if b == nil || b.rows == 0 {
		return nil
	}
	if err := r.keys.Row(b.data[b.lastRow:]); err != nil {
		return err
	}
	r.lastKey = r.keys.lastKey()
	r.block, r.rows, r.bytes = nil, r.rows+b.rows, r.bytes+len(b.data)
	r.chunk.put(b)
	return nil
}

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
	conn  *server.Conn
	// keys decodes only those.
	keys *decoder
	// block is being filled.
	block *block
	// marks has the first row, and the last of each block that was handed over.
	marks []mark
	// These are of those blocks.
	rows, bytes int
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
	if r.marks == nil {
		if err := r.mark(data, 1); err != nil {
			return err
		}
	}
	maxText, text := r.chunk.limits.RunText, r.textOf(1, len(data))
	switch b := r.block; {
	case b != nil && b.isLarge:
		b.Count, b.LastStart = 1, len(b.Data)-len(data)
		return r.handOver()
	case b == nil || r.textOf(b.Count, len(b.Data))+text > maxText || !b.Fits(data):
		if err := r.startBlock((maxText/text + 1) * (server.RowHeader + len(data))); err != nil {
			return err
		}
	}
	b := r.block
	b.Add(data)
	r.conn.TakeRows(&b.Rows, (maxText-r.textOf(b.Count, len(b.Data)))/text)
	return nil
}

func (r *receiver) mark(row []byte, rows int) error {
	key, err := r.keys.keyOf(row)
	if err == nil {
		r.marks = append(r.marks, mark{key, rows})
	}
	return err
}

// textOf guesses the size of some rows' JSON.
func (r *receiver) textOf(rows, bytes int) int { return rows*r.chunk.table.textBytes + bytes + bytes/4 }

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
	b.Data = slices.Grow(b.Data, size)[:b.size]
	return b.Data[:len(start)], nil
}

func (r *receiver) startBlock(size int) error {
	if err := r.handOver(); err != nil {
		return err
	}
	if err := r.awaitRoom(size, 0); err != nil {
		return err
	}
	r.block = r.chunk.spare.get(size)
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
	if b == nil || b.Count == 0 {
		return nil
	}
	if err := r.mark(b.Last(), r.rows+b.Count); err != nil {
		return err
	}
	r.block, r.rows, r.bytes = nil, r.rows+b.Count, r.bytes+len(b.Data)
	r.chunk.put(b)
	return nil
}

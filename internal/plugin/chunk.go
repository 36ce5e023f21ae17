// Package plugin carries messages from a source to the output in order and
// without loss. Stock Benthos does neither, so the input is put in charge: a
// lane keeps one batch in flight and sends it again, from its start, until the
// output has all of it.
package plugin

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Chunk is a run of messages that a source read together. A chunk with no
// message only moves the position. Once pushed it must not change.
type Chunk interface {
	Len() int
	// Size is the memory that the chunk holds, in bytes.
	Size() int
	// Message builds message i anew, with ctx as its context. Every attempt
	// gets its own copy because processors change messages in place.
	Message(ctx context.Context, i int) *service.Message
	// Position tells an operator where message i came from.
	Position(i int) string
	// Delivered reports that the first n messages, and all chunks before this
	// one, are done with. It is called in order and must not block.
	Delivered(n int)
}

// SourceOf returns the chunk and index of the source message that msg is, or
// was made from. It fails behind an input that is not Sluice's.
func SourceOf(msg *service.Message) (chunk Chunk, index int, ok bool) {
	if s := stampOf(msg); s != nil && !s.segment.ticket.isDeadLetter {
		return s.segment.chunk, int(s.inChunk), true
	}
	return nil, 0, false
}

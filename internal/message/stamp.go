// Package message ties Benthos's messages to the lanes. It builds a batch from chunks,
// and gives each message a Stamp, through which components find its source and its ticket.
package message

import (
	"context"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/lane"
)

// Chunk is a run of messages that a source read together.
type Chunk interface {
	lane.Chunk
	// Message builds message i anew, with ctx as its context. Every attempt
	// gets its own copy, because processors change messages in place.
	Message(ctx context.Context, i int) *service.Message
}

// Keyed is a Chunk whose messages have keys of their source's own, as Kafka's records do.
type Keyed interface {
	// RecordKey is nil for a message with none.
	RecordKey(i int) []byte
}

// Partitioned is a Chunk from one partition of a topic.
type Partitioned interface {
	// HasSiblings reports whether the topic has other partitions.
	HasSiblings() bool
}

// IsOneOfPartitions reports whether a message is in no order with some others of its topic.
func IsOneOfPartitions(msg *service.Message) bool {
	chunk, _, _ := SourceOf(msg)
	partitioned, ok := chunk.(Partitioned)
	return ok && partitioned.HasSiblings()
}

// Stamp is the one value that travels with a message, in its context. The results of a
// processor keep the stamp of the message that they were made from.
type Stamp struct {
	*segment
	inChunk, inBatch int32
}

// segment is what the stamps of one run of a chunk share.
type segment struct {
	attempt *Attempt
	chunk   Chunk
	// changes is nil unless the chunk holds change events.
	changes *Changes
	// isMerged is set on a result of several messages, which has the stamp of the first.
	isMerged bool
	// bundled is the batch that a bundle stands for.
	bundled service.MessageBatch
	// runs is the batch in the form Runs.
	runs []Run
}

// A stamp is a context itself, where context.WithValue would cost an allocation for each message.
var _ context.Context = (*Stamp)(nil)

type stampKey struct{}

// Deadline implements context.Context.
func (*Stamp) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done implements context.Context.
func (*Stamp) Done() <-chan struct{} { return nil }

// Err implements context.Context.
func (*Stamp) Err() error { return nil }

// Value implements context.Context.
func (s *Stamp) Value(key any) any {
	if key == (stampKey{}) {
		return s
	}
	return nil
}

// StampOf is nil behind an input that is not Sluice's.
func StampOf(msg *service.Message) *Stamp {
	s, _ := msg.Context().Value(stampKey{}).(*Stamp)
	return s
}

// Number is that of the source message in its lane.
func (s *Stamp) Number() int64 { return s.attempt.First + int64(s.inBatch) }

// Attempt is the try that the message is part of.
func (s *Stamp) Attempt() *Attempt { return s.attempt }

// Position tells an operator where the source message came from.
func (s *Stamp) Position() string { return s.chunk.Position(int(s.inChunk)) }

// IsMerged reports whether the message was made from several.
func (s *Stamp) IsMerged() bool { return s.isMerged }

// fork returns a copy of s whose segment may be changed.
func (s *Stamp) fork() *Stamp {
	return &Stamp{segment: new(*s.segment), inChunk: s.inChunk, inBatch: s.inBatch}
}

// SourceOf returns the chunk and index of the source message that msg is, or was made
// from. It fails behind an input that is not Sluice's, and for a dead letter.
func SourceOf(msg *service.Message) (chunk Chunk, index int, ok bool) {
	if s := StampOf(msg); s != nil && s.chunk != nil {
		return s.chunk, int(s.inChunk), true
	}
	return nil, 0, false
}

// Writable returns a message that a processor may change in place of msg. That is msg
// itself if its input builds it anew for a retry, and otherwise a copy.
func Writable(msg *service.Message) *service.Message {
	if _, _, isRebuilt := SourceOf(msg); isRebuilt {
		return msg
	}
	return msg.Copy()
}

// MergedContext is the context for results that come from count messages together.
func MergedContext(first *service.Message, count int) context.Context {
	if count == 1 {
		return first.Context()
	}
	return AsMerged(first)
}

// AsMerged returns msg's context, with a stamp which says that msg was made from several.
func AsMerged(msg *service.Message) context.Context {
	s := StampOf(msg)
	if s == nil || s.isMerged {
		return msg.Context()
	}
	s = s.fork()
	s.isMerged = true
	return context.WithValue(msg.Context(), stampKey{}, s)
}

// HasOneSource reports whether all of the batch was made from one source
// message, so that a reject is that message's last attempt.
func HasOneSource(batch service.MessageBatch) bool {
	if runs := runsIn(batch); runs != nil {
		last := runs[len(runs)-1]
		return runs[0].stamp(0) == last.stamp(last.count-1)
	}
	for _, msg := range batch {
		if s, first := StampOf(msg), StampOf(batch[0]); s != first && (s == nil || first == nil || *s != *first) || s != nil && s.isMerged {
			return false
		}
	}
	return true
}

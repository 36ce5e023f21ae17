package message

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"
)

// Form is how a batch is handed to a component. Benthos spends more on passing a small
// message on than Sluice does on making it. So a batch goes as fewer messages wherever
// the component is known to make the same of them. BenchmarkForms shows what each gains.
type Form uint8

const (
	// Plain is the batch as it is.
	Plain Form = iota
	// Lines is for `archive: {format: lines}`, which keeps only the bodies and the
	// first message's metadata. It gets runs of bodies that are already joined.
	Lines
	// Bundle is for Sluice's own components. They get one empty message, whose
	// stamp holds the batch.
	Bundle
	// Runs is for the components that need no message to be built. They get one empty
	// message, whose stamp holds stretches of chunks.
	Runs
	// ArchivedRuns is for an archive of lines between an input and an output that would write
	// the same lines without it. Changes pass it as Runs, uncopied. Other messages go as Lines,
	// since they may be empty or end in a newline.
	ArchivedRuns
)

// joinBelow is the size of message past which copying it costs more than Lines saves.
const joinBelow = 4 << 10

// Bodies is a Chunk that can give a message's bytes without building it, which Lines needs.
type Bodies interface {
	Body(i int) []byte
}

// Pack puts a batch in the form f, and says how many messages that hides from Benthos's
// counters. A batch from a stock input stays as it is.
func (f Form) Pack(batch service.MessageBatch) (packed service.MessageBatch, hidden int64) {
	if f == Plain || len(batch) < 2 || StampOf(batch[0]) == nil {
		return batch, 0
	}
	var whole *service.Message
	switch {
	case f == Bundle:
		stamp := StampOf(batch[0]).fork()
		stamp.bundled = batch
		whole = service.NewMessage(nil).WithContext(stamp)
	case len(BodyOf(batch[0])) >= joinBelow || slices.ContainsFunc(batch, hasError):
		return batch, 0
	default:
		whole = batch[0].Copy()
		whole.SetBytes(join(bodiesOf(batch), 0, len(batch)))
	}
	return service.MessageBatch{whole}, int64(len(batch) - 1)
}

func hasError(msg *service.Message) bool { return msg.GetError() != nil }

// Unpack opens a bundle, and returns any other batch as it is. It says how many
// messages Benthos has not counted.
func Unpack(batch service.MessageBatch) (whole service.MessageBatch, hidden int64) {
	if runs := runsIn(batch); runs != nil {
		return batch, int64(countOf(runs) - 1)
	}
	if len(batch) == 1 {
		if s := StampOf(batch[0]); s != nil && s.bundled != nil {
			return s.bundled, int64(len(s.bundled) - 1)
		}
	}
	return batch, 0
}

// BodyOf is AsBytes, which never fails.
func BodyOf(msg *service.Message) []byte {
	body, _ := msg.AsBytes()
	return body
}

type bodiesOf service.MessageBatch

func (b bodiesOf) Body(i int) []byte { return BodyOf(b[i]) }

func join(source Bodies, first, count int) []byte {
	size := count - 1
	for i := range count {
		size += len(source.Body(first + i))
	}
	// Changes lie in memory as lines already, unless some between them were dropped.
	if chunk, ok := source.(ChangeChunk); ok {
		if lines := chunk.changes().Lines(first, first+count-1); len(lines) == size {
			return lines
		}
	}
	joined := make([]byte, 0, size+1)
	for i := range count {
		joined = append(append(joined, source.Body(first+i)...), '\n')
	}
	return joined[:size]
}

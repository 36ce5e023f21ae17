package plugin

import (
	"github.com/redpanda-data/benthos/v4/public/service"
)

// joinBelow is the size of message past which copying it costs more than is saved.
const joinBelow = 4 << 10

// bodies is a Chunk that can give a message's bytes without building it.
type bodies interface {
	Body(i int) []byte
}

// lined is bodies that may lie in memory as lines already.
type lined interface {
	Lines(first, last int) []byte
}

func (a *attempt) takeJoined(chunk Chunk, source bodies, count int) {
	first := a.end.index
	a.take(chunk, 1, asLines)
	a.messages[len(a.messages)-1].SetBytes(join(source, first, count))
	a.end.index, a.count = first+count, a.count+count-1
}

func join(source bodies, first, count int) []byte {
	size := count - 1
	for i := range count {
		size += len(source.Body(first + i))
	}
	if ready, ok := source.(lined); ok {
		if lines := ready.Lines(first, first+count-1); len(lines) == size {
			return lines
		}
	}
	joined := make([]byte, 0, size+1)
	for i := range count {
		joined = append(append(joined, source.Body(first+i)...), '\n')
	}
	return joined[:size]
}

// results are the bodies of a processor's messages.
type results service.MessageBatch

func (r results) Body(i int) []byte {
	body, _ := r[i].AsBytes() // it never fails
	return body
}

// joinResults returns nil where the archive must see each message, or gains nothing.
func joinResults(batch service.MessageBatch) *service.Message {
	if len(results(batch).Body(0)) >= joinBelow || FirstFlag(batch) != nil {
		return nil
	}
	joined := batch[0].Copy()
	joined.SetBytes(join(results(batch), 0, len(batch)))
	return joined
}

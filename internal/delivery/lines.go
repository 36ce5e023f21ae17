package delivery

import (
	"slices"

	"github.com/sluice/sluice/internal/engine"
)

// Benthos spends more on a small message than Sluice does on making it. Where
// the first thing done to a batch is `archive: {format: lines}`, which keeps only
// the bodies and the first message's metadata, a lane hands over each chunk's
// bodies already joined. The archive's result is the same.

// joinBelow is the size of message past which copying it costs more than is saved.
const joinBelow = 4 << 10

// bodies is a Chunk that can give a message's bytes without building it.
type bodies interface {
	Body(i int) []byte
}

// startsWithLines is reliable once a batch has gone through the stream, since
// all of it is built by then.
func (s *stream) startsWithLines() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, path := range []string{"input.processors.0", "pipeline.processors.0", "output.processors.0"} {
		if i := slices.IndexFunc(s.components, func(c engine.Component) bool { return c.Path == path }); i >= 0 {
			return s.components[i].Name == "archive" && s.components[i].Config["format"] == "lines"
		}
	}
	return false
}

// lined is bodies that may lie in memory as lines already.
type lined interface {
	Lines(first, last int) []byte
}

func (a *attempt) takeJoined(chunk Chunk, source bodies, count int) {
	first := a.end.index
	a.take(chunk, 1)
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

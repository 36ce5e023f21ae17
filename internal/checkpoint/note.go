package checkpoint

import (
	"context"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/engine"
)

const noteEntry = "note"

// Note is the trail of a position that a server keeps, and may forget. It is named
// after the position, so every config that shares the position finds it.
type Note[T any] struct {
	input  string
	trails []*Dir
}

// NewNote is the note of the position with this name, for the named kind of input.
func NewNote[T any](res *service.Resources, input string, name ...string) Note[T] {
	folder := Digest(append([]string{input}, name...)...)
	note := Note[T]{input: input, trails: []*Dir{userTrail(folder)}}
	if file := engine.ConfigFile(res); file != "" {
		note.trails = append(note.trails, trailBeside(file, folder))
	}
	return note
}

// Read returns the first copy that is whole, or the zero value.
func (n Note[T]) Read() (state T) {
	for _, trail := range n.trails {
		if stored, _ := Load[T](context.Background(), trail, noteEntry, n.input); stored != nil {
			return *stored
		}
	}
	return state
}

// Write succeeds if one folder takes the note.
func (n Note[T]) Write(state T) error {
	return saveInAny(context.Background(), n.trails, noteEntry, n.input, state)
}

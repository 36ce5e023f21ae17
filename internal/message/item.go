package message

import (
	"iter"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

// Item is one message of a batch in any form. In the form Runs, it is built only if
// Message is called.
type Item struct {
	run   *Run
	index int
	built *service.Message
}

// Headed is a Chunk whose messages can have any metadata, as Kafka's records do in their headers.
type Headed interface {
	// Header returns the header that gives message i its metadata of that name.
	Header(i int, name string) (value string, found bool)
}

// Items yields the messages of a batch, each with its index.
func Items(batch service.MessageBatch) iter.Seq2[int, Item] {
	return func(yield func(int, Item) bool) {
		runs, _ := RunsOf(batch)
		index := 0
		for r := range runs {
			for i := range runs[r].count {
				if !yield(index, Item{run: &runs[r], index: i}) {
					return
				}
				index++
			}
		}
	}
}

// Count is the number of messages in a batch of any form.
func Count(batch service.MessageBatch) int {
	_, hidden := RunsOf(batch)
	return len(batch) + int(hidden)
}

// Retain lets a component keep a batch's bodies after it has answered. A source may
// otherwise reuse the memory of a chunk from which no message was built.
func Retain(batch service.MessageBatch) {
	runs, _ := RunsOf(batch)
	for _, run := range runs {
		run.Message(0)
	}
}

// Message gives the same message each time.
func (it *Item) Message() *service.Message {
	if it.built == nil {
		it.built = it.run.Message(it.index)
	}
	return it.built
}

// Body is the message's bytes.
func (it *Item) Body() []byte { return it.run.Body(it.index) }

// Source fails for any message whose metadata may differ from what its chunk gives it.
func (it *Item) Source() (chunk Chunk, index int, ok bool) {
	if it.run.built != nil {
		return nil, 0, false
	}
	return it.run.first.chunk, int(it.run.stamp(it.index).inChunk), true
}

// Subject is Run's.
func (it *Item) Subject() (subject change.Subject, ok bool) { return it.run.Subject(it.index) }

// Extra returns metadata with a name that no source gives a meaning.
func (it *Item) Extra(name string) (value string) {
	chunk, index, ok := it.Source()
	if !ok {
		value, _ = it.Message().MetaGet(name)
	} else if headed, ok := chunk.(Headed); ok {
		value, _ = headed.Header(index, name)
	}
	return value
}

// ReadChange is the function of that name.
func (it *Item) ReadChange() (change.Event, error) {
	if _, index, ok := it.Source(); ok && it.run.first.changes != nil {
		return change.Read(it.Body(), &it.run.first.changes.Batch, index)
	}
	return ReadChange(it.Message())
}

// asRuns reports whether a batch is in the form Runs.
func asRuns(batch service.MessageBatch) bool {
	return len(batch) == 1 && StampOf(batch[0]) != nil && StampOf(batch[0]).runs != nil
}

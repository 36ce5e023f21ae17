package message

import (
	"iter"
	"strconv"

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
				if !yield(index, runs[r].Item(i)) {
					return
				}
				index++
			}
		}
	}
}

// ItemOf is a message that is built.
func ItemOf(msg *service.Message) Item {
	return Item{run: new(RunOf(service.MessageBatch{msg}))}
}

// Item is message i.
func (r *Run) Item(i int) Item { return Item{run: r, index: i} }

// Count is the number of messages in a batch of any form.
func Count(batch service.MessageBatch) int {
	_, hidden := Unpack(batch)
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

// Build is Message for a caller that asks only once. The item does not keep the message alive.
func (it *Item) Build() *service.Message { return it.run.Message(it.index) }

// Body is the message's bytes.
func (it *Item) Body() []byte { return it.run.body(it.index) }

// Source fails for any message whose metadata may differ from what its chunk gives it.
func (it *Item) Source() (chunk Chunk, index int, ok bool) {
	if it.run.built != nil || it.run.edits != nil {
		return nil, 0, false
	}
	return it.run.first.chunk, int(it.run.stamp(it.index).inChunk), true
}

// Subject is Run's.
func (it *Item) Subject() (subject change.Subject, ok bool) { return it.run.Subject(it.index) }

// Stamp is StampOf. It fails behind an input that is not Sluice's.
func (it *Item) Stamp() (stamp Stamp, ok bool) {
	if it.run.built == nil {
		return it.run.stamp(it.index), true
	}
	if s := StampOf(it.Message()); s != nil {
		return *s, true
	}
	return stamp, false
}

// added is the metadata that the message has beside its chunk's. It fails if only the message can tell.
func (it *Item) added() (meta []Meta, ok bool) {
	if it.run.edits == nil {
		return nil, it.run.built == nil
	}
	label := it.run.edits[it.index].Label
	return label.Meta, label.Then == nil
}

// Extra returns metadata with a name that no source gives a meaning.
func (it *Item) Extra(name string) string {
	value, _ := it.LookUp(name)
	return value
}

// LookUp is Extra, and also tells an empty value from none.
func (it *Item) LookUp(name string) (value string, found bool) {
	added, ok := it.added()
	if !ok {
		return it.Message().MetaGet(name)
	}
	for _, meta := range added {
		if meta.Name == name {
			return meta.Value.(string), true
		}
	}
	if headed, ok := it.run.first.chunk.(Headed); ok {
		return headed.Header(int(it.run.stamp(it.index).inChunk), name)
	}
	if it.run.first.changes == nil {
		return it.Message().MetaGet(name)
	}
	return "", false
}

// Table is nil unless the message is a change with all the metadata that its source gave
// it. LookUp then finds none of that, and otherwise finds whatever has a change's names.
func (it *Item) Table() *change.Table {
	if _, ok := it.added(); ok && it.run.first.changes != nil {
		return it.run.first.changes.Table(int(it.run.stamp(it.index).inChunk))
	}
	return nil
}

// IsBuilt is Run's.
func (it *Item) IsBuilt() bool { return it.run.IsBuilt() }

// Version is a change's metadata of that name, or 0.
func (it *Item) Version() (version int64) {
	if it.Table() != nil {
		return it.run.first.changes.Version(int(it.run.stamp(it.index).inChunk))
	}
	if text, ok := it.LookUp(change.MetaVersion); ok {
		version, _ = strconv.ParseInt(text, 10, 64) // a header of that name may hold anything
	}
	return version
}

// ReadChange is the function of that name.
func (it *Item) ReadChange() (change.Event, error) {
	r := it.run
	if r.built != nil {
		return ReadChange(it.Message())
	}
	if r.first.changes == nil {
		return change.Read(it.Body(), nil, 0)
	}
	source, index := &r.first.changes.Batch, int(r.stamp(it.index).inChunk)
	if r.edits != nil && r.edits[it.index].Layout != (change.Layout{}) {
		return change.ReadRewritten(it.Body(), r.edits[it.index].Layout, source, index), nil
	}
	return change.Read(it.Body(), source, index)
}

package message

import (
	"slices"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/change"
)

// Edit tells how a filter's copy differs from the message that it was made from.
type Edit struct {
	Label     *Label
	KeepsBody bool
	// Layout is set if the body is the source's change with only another op or other rows.
	Layout change.Layout
}

// Label is the metadata that a copy gains. Many copies can share one.
type Label struct {
	Meta []Meta
	// Then, if set, changes the metadata further.
	Then func(*service.Message)
}

// Meta is one entry of metadata. Value is a string, which is boxed once for all copies.
type Meta struct {
	Name  string
	Value any
}

func (l *Label) applyTo(msg *service.Message) {
	for _, meta := range l.Meta {
		msg.MetaSetMut(meta.Name, meta.Value)
	}
	if l.Then != nil {
		l.Then(msg)
	}
}

// Editor collects a filter's copies of the messages of one run after another.
type Editor struct {
	// Text is where the next copy's body is to be appended.
	Text     []byte
	rewrites []Rewrite
	edits    []Edit
}

// Add takes a copy of message index, which is no earlier than the last one's.
func (e *Editor) Add(index int, edit Edit) {
	start := 0
	if len(e.rewrites) > 0 {
		start = e.rewrites[len(e.rewrites)-1].End + 1
	}
	e.rewrites, e.edits = append(e.rewrites, Rewrite{index, start, len(e.Text)}), append(e.edits, edit)
	e.Text = append(e.Text, '\n')
}

// Finish returns the copies that were made of source, which is as its input gave it or
// else built. They are built if source is, or if that is asked for.
func (e *Editor) Finish(source Run, build bool) Run {
	const mostKept = 1 << 20
	copies := Run{count: len(e.edits), first: source.first, text: e.Text, rewrites: e.rewrites, edits: e.edits}
	defer clear(e.edits) // a label can hold on to its chunk
	e.rewrites, e.edits = e.rewrites[:0], e.edits[:0]
	if cap(e.Text) > mostKept {
		e.Text = nil
	} else {
		copies.text, e.Text = slices.Clone(e.Text), e.Text[:0]
	}
	if !build && !source.IsBuilt() {
		copies.rewrites, copies.edits = slices.Clone(copies.rewrites), slices.Clone(copies.edits)
		return copies
	}
	built := make(service.MessageBatch, copies.count)
	for i, at := range copies.rewrites {
		built[i] = source.Message(at.Index)
		if source.IsBuilt() {
			built[i] = copyOf(built[i], i == copies.count-1 || copies.rewrites[i+1].Index != at.Index)
		}
		copies.rewrite(built[i], i)
	}
	return RunOf(built)
}

// copyOf lets the last copy of a message be the original where it can, since copying
// the metadata costs more than all the matching. It cannot if the body has been
// parsed, as the earlier copies then share it.
func copyOf(msg *service.Message, isLast bool) *service.Message {
	if isLast && !msg.HasStructured() {
		return Writable(msg)
	}
	return msg.Copy()
}

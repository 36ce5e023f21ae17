package change

import "slices"

// Load tells that a snapshot of a table begins, even an empty one. For a table with no
// key, its rows stand for all earlier changes, and for none of the later ones.
type Load struct{ Shape *Shape }

// WholeRow is a row that has all its columns, and writes them itself.
type WholeRow interface {
	// AppendMembers writes each column's Label and value. key has those of the table's
	// key, in its order, as offsets from where the first Label starts.
	AppendMembers(dst []byte) (text []byte, key []Span)
}

// AddSnapshot is AddRow for a row that is written in place, which spares it a copy. The
// key comes first but is taken from the row, so room is left for one like the last.
func (b *Batch) AddSnapshot(table *Table, row WholeRow, number int) {
	const before, after = `,"before":null`, `,"after":`
	e, start := b.addEvent(table, Snapshot, number), len(b.text)
	text := append(b.text, table.heads[Snapshot]...)
	keyStart, keyEnd := len(text), len(text)+b.keyGuess
	text, key := row.AppendMembers(append(append(slices.Grow(text, b.keyGuess)[:keyEnd], before...), after...))

	length := len("null")
	if len(key) > 0 {
		length = len("}")
		for _, member := range key {
			length += int(member.End - member.Start)
		}
	}
	if more := length - b.keyGuess; more != 0 {
		moved := text[keyEnd:]
		text = append(slices.Grow(text, max(more, 0))[:keyEnd+more], moved...)
		b.keyGuess, keyEnd = length, keyEnd+more
	}
	afterStart := keyEnd + len(before) + len(after)
	keyText, members := text[:keyStart], text[afterStart:]
	for _, member := range key {
		keyText = append(keyText, members[member.Start:member.End]...)
	}
	enclose(keyText, keyStart)
	text = enclose(text, afterStart)

	e.keyLength = uint32(length)
	e.before = Span{uint32(keyEnd - start + len(before) - len("null")), uint32(keyEnd - start + len(before))}
	e.after = Span{uint32(afterStart - start), uint32(len(text) - start)}
	b.finish(text, e)
}

package change

import (
	"cmp"
	"slices"
)

// JSON's own null and SQL's NULL are the same bytes in an event, so the columns that hold
// the first are listed beside it. Few rows have any.

// NoteJSON follows End for a column that holds a JSON document, and not NULL.
func (r *Row) NoteJSON(column int) {
	if string(r.Value(column)) == "null" {
		r.jsonNulls = append(r.jsonNulls, column)
	}
}

// JSONNulls are the columns that hold JSON's null, until the next Reset.
func (r *Row) JSONNulls() []int {
	if r == nil {
		return nil
	}
	return r.jsonNulls
}

// jsonNulls are those of one event. It is known by where its text starts, which unlike its
// index stays the same when others are dropped.
type jsonNulls struct {
	start         int
	before, after []int
}

// SetJSONNulls copies those of the last event, which must have none so far.
func (b *Batch) SetJSONNulls(before, after []int) {
	start := b.events[len(b.events)-1].start
	b.jsonNulls = append(b.jsonNulls, jsonNulls{start, append([]int(nil), before...), append([]int(nil), after...)})
}

// JSONNulls indexes the columns that hold JSON's null in the images of event i.
func (b *Batch) JSONNulls(i int) (before, after []int) {
	if at, isFound := b.findJSONNulls(b.events[i].start); isFound {
		return b.jsonNulls[at].before, b.jsonNulls[at].after
	}
	return nil, nil
}

func (b *Batch) findJSONNulls(start int) (at int, isFound bool) {
	return slices.BinarySearchFunc(b.jsonNulls, start, func(n jsonNulls, start int) int { return cmp.Compare(n.start, start) })
}

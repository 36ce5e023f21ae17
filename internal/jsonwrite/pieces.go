package jsonwrite

import "slices"

// Pieces is one compact JSON value, not yet joined. A large one can be put inside others
// with no copy, where encoding/json would hold it several times over.
type Pieces [][]byte

// List makes an array of values.
func List(values [][]byte) Pieces {
	list := Pieces{[]byte("[")}
	for i, value := range values {
		if i > 0 {
			list = append(list, []byte(","))
		}
		list = append(list, value)
	}
	return append(list, []byte("]"))
}

// With returns p, an object, with one more member, which comes first.
func (p Pieces) With(name string, value Pieces) Pieces {
	member := append(Pieces{append(AppendString([]byte("{"), name), ':')}, value...)
	if p.Size() > len("{}") {
		member = append(member, []byte(","))
	}
	return slices.Concat(member, Pieces{p[0][1:]}, p[1:])
}

// Size is the length of the whole.
func (p Pieces) Size() (size int) {
	for _, piece := range p {
		size += len(piece)
	}
	return size
}

// Package jsontree turns JSON into the maps and slices that Bloblang works on, and those
// back into JSON. Both ways agree with encoding/json as Benthos uses it, but only what is
// wanted of a document is built, and what repeats between documents is worked out once.
package jsontree

// Want says how much of a value to build. An array is always built whole.
type Want struct {
	// Whole is all of it.
	Whole bool
	// Carried keeps the members that are not built as text, for an Encoder to write. They
	// are in the map as one entry, which only code that knows nothing of it may pass on.
	Carried bool
	// Members are built. The others are only checked.
	Members map[string]*Want
}

var whole = &Want{Whole: true}

// At returns what is wanted at a path, and has the objects on the way to it built.
func (w *Want) At(path []string) *Want {
	for _, name := range path {
		if w.Members == nil {
			w.Members = map[string]*Want{}
		}
		if w.Members[name] == nil {
			w.Members[name] = &Want{}
		}
		w = w.Members[name]
	}
	return w
}

// IsNothing reports whether no part of the value is wanted.
func (w *Want) IsNothing() bool { return !w.Whole && !w.Carried && len(w.Members) == 0 }

// member is nil for one that is not built. w may be nil.
func (w *Want) member(name string) *Want {
	switch {
	case w == nil:
		return nil
	case w.Whole:
		return whole
	case w.Carried && w.Members[name] != nil:
		inherits := *w.Members[name]
		inherits.Carried = true
		return &inherits
	}
	return w.Members[name]
}

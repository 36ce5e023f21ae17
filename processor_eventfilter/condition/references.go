package condition

import "slices"

// queryMethods take an expression in which `this` is something else, unless the
// expression names its argument.
var queryMethods = []string{
	"all", "any", "filter", "find_all_by", "find_by", "fold", "map", "map_each", "map_each_key", "sort", "sort_by", "unique",
}

// references is what a piece of Bloblang reads.
type references struct {
	// fields are top-level names, as written.
	fields []string
	// whole is set when the object is used as such, so any field may be read.
	whole bool
	// message is set when metadata or content may be read.
	message bool
}

// scope tells what names mean at some place in an expression.
type scope struct {
	rebound   bool // `this` is not the object
	arguments []string
}

func (r *references) add(field string) {
	if !slices.Contains(r.fields, field) {
		r.fields = append(r.fields, field)
	}
}

func (r *references) collect(list tokens, in scope) {
	blockRebinds := false
	for i, t := range list {
		previous, next := list.at(i-1), list.at(i+1)
		switch {
		case t.is("@"):
			r.message = true
		case closers[t.text] != "":
			inner := in
			takesQuery := previous.is(".") || list.at(i-2).is(".") && previous.is(queryMethods...)
			if t.is("(") && takesQuery && len(t.inside.find("->")) == 0 || t.is("{") && blockRebinds {
				inner.rebound, blockRebinds = true, false
			}
			r.collect(t.inside, inner)
		case !t.isWord() || t.isNumber() || previous.is(".", "$", "let", "map", "meta") || previous.is("@") && !t.spaced:
		case list.isCall(i):
			r.message = true
			r.whole = r.whole || t.is("json", "content")
		case t.is("match", "map"):
			blockRebinds = !next.is("{")
		case next.is("->"):
			in.arguments = append(slices.Clip(in.arguments), t.text)
		case in.rebound || t.is(keywords...) || t.is(in.arguments...) || next.is("="):
		case t.is("this"):
			if field, ok := list.segment(i + 1); ok {
				r.add(field)
			} else {
				r.whole = true
			}
		case !next.is(":"):
			r.add(t.text) // Bloblang reads a bare name as a field of this
		}
	}
}

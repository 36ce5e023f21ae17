package jsontree

import (
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

// place is somewhere in a document where a value stands. It remembers the names that the
// objects there have had, as a tree of shapes.
type place struct {
	// want is nil if the value is not built.
	want *Want
	// empty is the shape of an object before its first member, and size what the last one held.
	empty    *shape
	size     int
	elements *place
}

// shape is the names of an object's members, up to one of them. Rows of one table have one
// shape, so a name costs a comparison of its text, and its string is shared.
type shape struct {
	// label is the text from the last name up to its value.
	label, name string
	place
	parent *shape
	// next are the shapes that have followed, with the latest first.
	next   []*shape
	sorted []slot
}

// slot is a member that is not built.
type slot struct {
	*shape
	// written is its label as an Encoder writes it.
	written string
	// index counts the object's earlier members that are not built.
	index int
	// built is its place when it is built after all.
	built place
}

// These bound what a Decoder remembers, where names are data and never repeat.
const (
	maxBranches   = 32
	maxShapeBytes = 1 << 20
	shapeBytes    = 160
)

func (p *place) start() *shape {
	if p.empty == nil {
		p.empty = &shape{}
	}
	return p.empty
}

func (p *place) inArray() *place {
	if p.elements == nil {
		p.elements = &place{}
		if p.want != nil {
			p.elements.want = whole
		}
	}
	return p.elements
}

// follow reads the name at i of an object at p, whose shape so far is s. It returns nil for a fault.
func (d *Decoder) follow(p *place, s *shape, i int) *shape {
	for n, next := range s.next {
		if strings.HasPrefix(d.text[i:], next.label) {
			if n > 0 {
				s.next[0], s.next[n] = next, s.next[0]
			}
			return next
		}
	}
	if d.at(i) != '"' {
		return nil
	}
	end, _ := jsonscan.StringEnd(d.text, i)
	if end < 0 || d.at(d.space(end)) != ':' {
		return nil
	}
	label := strings.Clone(d.text[i : d.space(end)+1])
	next := &shape{label: label, name: jsonscan.Unquote(label[:end-i]), parent: s}
	next.want = p.want.member(next.name)
	s.next = slices.Insert(s.next[:min(len(s.next), maxBranches-1)], 0, next)
	d.remembered += shapeBytes + len(label)
	return next
}

// slots returns the members that are not built, in the order of their names. Of several
// with one name it has the last.
func (d *Decoder) slots(s *shape) []slot {
	if s.sorted != nil {
		return s.sorted
	}
	var all []slot
	for member := s; member.parent != nil; member = member.parent {
		if member.want == nil {
			all = append(all, slot{member, string(append(appendString(nil, member.name), ':')), len(all), place{want: whole}})
			d.remembered += shapeBytes + len(member.name)
		}
	}
	for n := range all {
		all[n].index = len(all) - 1 - n
	}
	slices.SortStableFunc(all, func(a, b slot) int { return strings.Compare(a.name, b.name) })
	s.sorted = slices.CompactFunc(all, func(a, b slot) bool { return a.name == b.name })
	return s.sorted
}

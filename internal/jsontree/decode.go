package jsontree

import (
	"encoding/json"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"

	"github.com/sluice/sluice/internal/jsonscan"
)

// maxDepth bounds the stack, and the times that carried text is scanned.
const maxDepth = 64

// Decoder reads documents one after another. What is not built whole is good only
// until the next. No value shares memory with its document.
type Decoder struct {
	root       place
	remembered int

	text string
	// hasSeparators is set if text has a U+2028 or U+2029, which are written as escapes.
	hasSeparators bool
	// open has the spans of the objects that are being read, and spans those of rests.
	open, spans []span
	rests       []rest
	maps        []map[string]any
	mapsUsed    int

	boxes  []string
	copies []byte
}

// span is where a value is in the text.
type span struct {
	start, end int
	// isFinal is set if an Encoder would write the very same text.
	isFinal bool
}

// rest is the members of an object that are carried.
type rest struct {
	decoder *Decoder
	shape   *shape
	spans   []span
}

// restKey is no name of a member, since it is not UTF-8, and sorts after all of them.
const restKey = "\xff"

// NewDecoder makes one that builds what is wanted.
func NewDecoder(want *Want) *Decoder { return &Decoder{root: place{want: want}} }

// Decode gives numbers as json.Number. It fails for what is not JSON, and also leaves
// to encoding/json what is not UTF-8 or is nested very deep. body must not change afterwards.
func (d *Decoder) Decode(body []byte) (value any, ok bool) {
	if !utf8.Valid(body) {
		return nil, false
	}
	d.Forget()
	d.text = jsonscan.String(body)
	d.hasSeparators = hasSeparators(d.text)
	value, end := d.value(&d.root, d.space(0), 0)
	return value, end >= 0 && d.space(end) == len(d.text)
}

// Carries reports whether any of the last document was kept as text.
func (d *Decoder) Carries() bool { return len(d.rests) > 0 }

// Complete returns a value that was made from the last document, with all that it
// carries built. It stays good after the next.
func (d *Decoder) Complete(value any) any {
	if d.mapsUsed == 0 {
		return value
	}
	switch v := value.(type) {
	case map[string]any:
		var slots []slot
		carried, _ := v[restKey].(*rest)
		if carried != nil {
			slots = d.slots(carried.shape)
		}
		object := make(map[string]any, len(v)+len(slots))
		for key, member := range v {
			if carried == nil || key != restKey {
				object[key] = d.Complete(member)
			}
		}
		for n := range slots {
			member := &slots[n]
			object[member.name], _ = d.value(&member.built, carried.spans[member.index].start, 0)
		}
		return object
	case []any:
		for n, element := range v {
			v[n] = d.Complete(element)
		}
	}
	return value
}

// Forget lets go of the last document.
func (d *Decoder) Forget() {
	const maxMaps, maxMembers, maxSpans = 64, 512, 4096
	d.maps = d.maps[:min(len(d.maps), maxMaps)]
	for n, used := range d.maps[:min(len(d.maps), d.mapsUsed)] {
		if len(used) > maxMembers {
			d.maps[n] = map[string]any{}
		}
		clear(used)
	}
	if d.remembered > maxShapeBytes || cap(d.open)+cap(d.spans) > maxSpans || d.mapsUsed > maxMaps {
		d.open, d.spans, d.rests, d.maps = nil, nil, nil, nil
	}
	if d.remembered > maxShapeBytes {
		d.root, d.remembered = place{want: d.root.want}, 0
	}
	d.text, d.open, d.spans, d.rests, d.mapsUsed = "", d.open[:0], d.spans[:0], d.rests[:0], 0
}

func (d *Decoder) at(i int) byte {
	if uint(i) < uint(len(d.text)) {
		return d.text[i]
	}
	return 0
}

// space returns the end of any white space at i.
func (d *Decoder) space(i int) int {
	for uint(i) < uint(len(d.text)) && d.text[i] <= ' ' && uint64(1<<' '|1<<'\n'|1<<'\r'|1<<'\t')>>d.text[i]&1 != 0 {
		i++
	}
	return i
}

// value builds the value at i. Like all that read one, it returns its end, which is negative for a fault.
func (d *Decoder) value(p *place, i, depth int) (value any, end int) {
	switch first := d.at(i); first {
	case '"':
		end, isEscaped := jsonscan.StringEnd(d.text, i)
		switch {
		case end < 0:
			return nil, end
		case isEscaped:
			return jsonscan.Unquote(d.text[i:end]), end
		}
		return d.box("", d.text[i+1:end-1]), end
	case '{':
		return d.object(p, i, depth)
	case '[':
		list := []any{}
		end = d.elements(i, depth, func(i int) (end int) {
			value, end = d.value(p.inArray(), i, depth+1)
			list = append(list, value)
			return end
		})
		return list, end
	case 't', 'f':
		return first == 't', jsonscan.ScalarEnd(d.text, i)
	case 'n':
		return nil, jsonscan.ScalarEnd(d.text, i)
	}
	end = jsonscan.ScalarEnd(d.text, i)
	if end < 0 {
		return nil, end
	}
	return d.box(json.Number(""), d.text[i:end]), end
}

func (d *Decoder) object(p *place, i, depth int) (object map[string]any, end int) {
	object, base := d.newMap(p), len(d.open)
	shape, end := d.members(p, i, depth, object, p.want.Carried)
	if len(d.open) > base {
		start := len(d.spans)
		d.spans, d.open = append(d.spans, d.open[base:]...), d.open[:base]
		d.rests = append(d.rests, rest{d, shape, d.spans[start:]})
		object[restKey] = &d.rests[len(d.rests)-1]
	}
	p.size = min(len(object), 256)
	return object, end
}

func (d *Decoder) newMap(p *place) map[string]any {
	if p.want.Whole {
		return make(map[string]any, p.size)
	}
	if d.mapsUsed == len(d.maps) {
		d.maps = append(d.maps, make(map[string]any, p.size))
	}
	d.mapsUsed++
	return d.maps[d.mapsUsed-1]
}

// members reads the object at i. It puts the members that are wanted in object, and if it
// carries, adds the others to open.
func (d *Decoder) members(p *place, i, depth int, object map[string]any, carries bool) (s *shape, end int) {
	s, i = p.start(), d.space(i+1)
	if d.at(i) == '}' {
		return s, i + 1
	}
	for depth < maxDepth {
		s = d.follow(p, s, i)
		if s == nil {
			break
		}
		i = d.space(i + len(s.label))
		if s.want != nil {
			object[s.name], end = d.value(&s.place, i, depth+1)
		} else {
			var isFinal bool
			end, isFinal = d.skip(&s.place, i, depth+1)
			if carries {
				d.open = append(d.open, span{i, end, isFinal})
			}
		}
		i = d.space(end)
		if d.at(i) == '}' {
			return s, i + 1
		}
		if d.at(i) != ',' {
			break
		}
		i = d.space(i + 1)
	}
	return nil, -1
}

// elements has each element of the array at i read.
func (d *Decoder) elements(i, depth int, read func(i int) (end int)) (end int) {
	i = d.space(i + 1)
	if d.at(i) == ']' {
		return i + 1
	}
	for depth < maxDepth {
		i = d.space(read(i))
		if d.at(i) == ']' {
			return i + 1
		}
		if d.at(i) != ',' {
			break
		}
		i = d.space(i + 1)
	}
	return -1
}

// skip checks the value at i.
func (d *Decoder) skip(p *place, i, depth int) (end int, isFinal bool) {
	switch d.at(i) {
	case '"':
		end, isEscaped := jsonscan.StringEnd(d.text, i)
		return end, !isEscaped && !d.hasSeparators
	case '{':
		_, end = d.members(p, i, depth, nil, false)
		return end, false
	case '[':
		return d.elements(i, depth, func(i int) int {
			end, _ := d.skip(p.inArray(), i, depth+1)
			return end
		}), false
	}
	return jsonscan.ScalarEnd(d.text, i), true
}

// box returns a copy of text as a value of like's type, which is a kind of string. A conversion
// would allocate for each. Blocks are small, since a value that is kept holds on to them.
func (d *Decoder) box(like any, text string) any {
	const boxesAtOnce, copiesAtOnce = 32, 512
	type iface struct {
		typ  unsafe.Pointer
		data *string
	}
	if len(text) > copiesAtOnce/4 {
		(*iface)(unsafe.Pointer(&like)).data = new(strings.Clone(text))
		return like
	}
	if len(text) > cap(d.copies)-len(d.copies) {
		d.copies = make([]byte, 0, copiesAtOnce)
	}
	d.copies = append(d.copies, text...)
	if len(d.boxes) == 0 {
		d.boxes = make([]string, boxesAtOnce)
	}
	d.boxes[0] = jsonscan.String(d.copies[len(d.copies)-len(text):])
	(*iface)(unsafe.Pointer(&like)).data, d.boxes = &d.boxes[0], d.boxes[1:]
	return like
}

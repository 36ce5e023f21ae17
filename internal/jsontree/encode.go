package jsontree

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// Encoder writes values as a json.Encoder that does not escape HTML would, byte for byte.
type Encoder struct {
	root       order
	remembered int
	// values has those of the maps that are being written.
	values []any
	failed bool
	// isLossy is set by a value that would be read back as another.
	isLossy bool
}

// order is the keys that the last map at some place had. If the next has the same, they
// need no sorting and no escaping.
type order struct {
	keys []string
	// labels has each key as it is written, with its colon, and ends says where each ends.
	labels []byte
	ends   []int
	inner  []order
	// isLossy is set if a key is not UTF-8.
	isLossy bool
}

// Append fails for a value that has no JSON, such as NaN, and for one that is nested very deep.
func (e *Encoder) Append(dst []byte, value any) (_ []byte, ok bool) {
	if e.remembered > maxShapeBytes {
		*e = Encoder{}
	}
	e.failed, e.isLossy = false, false
	dst = e.value(dst, value, &e.root, 0)
	return dst, !e.failed
}

// WasPlain reports whether the last value is what a Decoder would make of its text.
func (e *Encoder) WasPlain() bool { return !e.isLossy }

func (e *Encoder) value(dst []byte, value any, o *order, depth int) []byte {
	if depth > 2*maxDepth {
		e.failed = true
		return dst
	}
	switch v := value.(type) {
	case nil:
		return append(dst, "null"...)
	case string:
		if quoted, ok := appendUsual(dst, v); ok {
			return quoted
		}
	case json.Number:
		if jsonscan.IsNumber(string(v)) {
			return append(dst, v...)
		}
	case bool:
		return strconv.AppendBool(dst, v)
	case int64:
		e.isLossy = true
		return strconv.AppendInt(dst, v, 10)
	case float64:
		if size := math.Abs(v); size == 0 || size >= 1e-6 && size < 1e21 {
			e.isLossy = true
			return strconv.AppendFloat(dst, v, 'f', -1, 64)
		}
	case map[string]any:
		if v != nil {
			return e.object(dst, v, o, depth)
		}
	case []any:
		if v != nil {
			dst = append(dst, '[')
			for _, element := range v {
				dst = append(e.value(dst, element, o, depth+1), ',')
			}
			return closed(dst, ']')
		}
	}
	dst, ok := appendSlowly(dst, value)
	e.failed, e.isLossy = e.failed || !ok, true
	return dst
}

// closed puts closer in the place of a final comma.
func closed(dst []byte, closer byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, closer)
}

func (e *Encoder) object(dst []byte, object map[string]any, o *order, depth int) []byte {
	base := len(e.values)
	if !e.gather(object, o) {
		e.learn(object, o)
		e.values = e.values[:base]
		e.gather(object, o)
	}
	count := len(object)
	var carried *rest
	var slots []slot
	if count > 0 {
		carried, _ = e.values[base+count-1].(*rest)
	}
	if carried != nil {
		count, slots = count-1, carried.decoder.slots(carried.shape)
	}
	e.isLossy = e.isLossy || o.isLossy || count > 0 && o.keys[count-1] == restKey
	dst = append(dst, '{')
	start := 0
	for n, key := range o.keys[:count] {
		before := 0
		for before < len(slots) && slots[before].name < key {
			before++
		}
		if before > 0 {
			dst, slots = carried.decoder.appendMembers(dst, slots[:before], carried.spans), slots[before:]
		}
		dst, start = append(dst, o.labels[start:o.ends[n]]...), o.ends[n]
		dst = append(e.value(dst, e.values[base+n], &o.inner[n], depth+1), ',')
	}
	if len(slots) > 0 {
		dst = carried.decoder.appendMembers(dst, slots, carried.spans)
	}
	clear(e.values[base:])
	e.values = e.values[:base]
	return closed(dst, '}')
}

// gather adds the object's values in order, if its keys are those of o.
func (e *Encoder) gather(object map[string]any, o *order) bool {
	if len(object) != len(o.keys) {
		return false
	}
	for _, key := range o.keys {
		value, found := object[key]
		if !found {
			return false
		}
		e.values = append(e.values, value)
	}
	return true
}

func (e *Encoder) learn(object map[string]any, o *order) {
	clear(o.keys)
	o.keys, o.labels, o.ends, o.isLossy = o.keys[:0], o.labels[:0], o.ends[:0], false
	for key := range object {
		o.keys = append(o.keys, strings.Clone(key))
	}
	slices.Sort(o.keys)
	for _, key := range o.keys {
		o.labels = append(appendString(o.labels, key), ':')
		o.ends = append(o.ends, len(o.labels))
		o.isLossy = o.isLossy || key != restKey && !utf8.ValidString(key)
	}
	o.inner = append(o.inner, make([]order, max(0, len(o.keys)-len(o.inner)))...)
	e.remembered += shapeBytes*len(o.keys) + len(o.labels)
}

// appendMembers writes carried members, each with a comma after it.
func (d *Decoder) appendMembers(dst []byte, slots []slot, spans []span) []byte {
	for n := range slots {
		member, at := &slots[n], spans[slots[n].index]
		dst = append(dst, member.written...)
		if at.isFinal {
			dst = append(dst, d.text[at.start:at.end]...)
		} else {
			dst, _ = d.rewrite(dst, &member.place, at.start)
		}
		dst = append(dst, ',')
	}
	return dst
}

// rewrite writes the value at i, which has been checked, as if it had been built.
func (d *Decoder) rewrite(dst []byte, p *place, i int) (_ []byte, end int) {
	switch d.text[i] {
	case '{':
		base := len(d.open)
		shape, end := d.members(p, i, 0, nil, true)
		dst = d.appendMembers(append(dst, '{'), d.slots(shape), d.open[base:])
		d.open = d.open[:base]
		return closed(dst, '}'), end
	case '[':
		dst = append(dst, '[')
		end = d.elements(i, 0, func(i int) (end int) {
			dst, end = d.rewrite(dst, p.inArray(), i)
			dst = append(dst, ',')
			return end
		})
		return closed(dst, ']'), end
	}
	end, isFinal := d.skip(p, i, 0)
	if isFinal {
		return append(dst, d.text[i:end]...), end
	}
	return appendString(dst, jsonscan.Unquote(d.text[i:end])), end
}

func hasSeparators(text string) bool {
	return strings.IndexByte(text, "\u2028"[0]) >= 0 && (strings.Contains(text, "\u2028") || strings.Contains(text, "\u2029"))
}

// appendUsual fails for text that encoding/json writes in a way of its own.
func appendUsual(dst []byte, text string) (quoted []byte, ok bool) {
	quoted, ok = jsonwrite.AppendUTF8(dst, unsafe.Slice(unsafe.StringData(text), len(text)))
	return quoted, ok && !hasSeparators(text)
}

func appendString(dst []byte, text string) []byte {
	quoted, ok := appendUsual(dst, text)
	if !ok {
		quoted, _ = appendSlowly(dst, text)
	}
	return quoted
}

func appendSlowly(dst []byte, value any) (_ []byte, ok bool) {
	buffer := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(value) != nil {
		return dst, false
	}
	return buffer.Bytes()[:buffer.Len()-len("\n")], true
}

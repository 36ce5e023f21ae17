// Package point is the model of a time-series point, and reads it from JSON and
// from line protocol. Numbers stay text, so no digit is lost on the way.
package point

import (
	"strconv"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// The metadata that says what a point's JSON cannot.
const (
	MetaCategory = "category"
	// MetaIntegers and MetaUnsigned are JSON arrays of field names.
	MetaIntegers = "integer_fields"
	MetaUnsigned = "unsigned_fields"
	// MetaTimeUnit is set when the size of the time would suggest another unit.
	MetaTimeUnit = "time_unit"
)

// Kind is the type of a value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	// Number is a float unless something declares otherwise.
	Number
	Integer
	Unsigned
	Bool
	String
	// Escaped is a string whose Text still has JSON's escapes. Long strings pass
	// through much faster that way.
	Escaped
	// Nested is an array or an object.
	Nested
)

// Value is a string's own text, or the JSON text of any other kind.
type Value struct {
	Kind Kind
	Text string
}

// Field is a named value.
type Field struct {
	Key string
	Value
}

// Tag is a named text. An empty one is the same as none.
type Tag struct{ Key, Value string }

// Point is one point. Its strings are UTF-8, and share the memory of what it
// was read from.
type Point struct {
	Measurement string
	Tags        []Tag
	Fields      []Field
	// Time is in nanoseconds. Zero means none, which is what a struct whose
	// time was never set gives.
	Time int64
}

// Reset empties the point and keeps its memory.
func (p *Point) Reset() { *p = Point{Tags: p.Tags[:0], Fields: p.Fields[:0]} }

// AppendJSON appends {measurement,tags,fields,time}.
func (p *Point) AppendJSON(dst []byte) []byte {
	dst = jsonwrite.AppendString(append(dst, `{"measurement":`...), p.Measurement)
	dst = append(dst, `,"tags":{`...)
	for _, tag := range p.Tags {
		dst = jsonwrite.AppendString(appendKey(dst, tag.Key), tag.Value)
	}
	dst = append(dst, `},"fields":{`...)
	for _, field := range p.Fields {
		dst = field.appendJSON(appendKey(dst, field.Key))
	}
	dst = append(dst, '}')
	if p.Time != 0 {
		dst = strconv.AppendInt(append(dst, `,"time":`...), p.Time, 10)
	}
	return append(dst, '}')
}

// AppendNames appends the names of the fields of one kind as a JSON array, or
// nothing if there are none.
func (p *Point) AppendNames(dst []byte, kind Kind) []byte {
	separator := byte('[')
	for _, field := range p.Fields {
		if field.Kind == kind {
			dst, separator = jsonwrite.AppendString(append(dst, separator), field.Key), ','
		}
	}
	if separator == ',' {
		dst = append(dst, ']')
	}
	return dst
}

func appendKey(dst []byte, key string) []byte {
	if dst[len(dst)-1] != '{' {
		dst = append(dst, ',')
	}
	return append(jsonwrite.AppendString(dst, key), ':')
}

func (v Value) appendJSON(dst []byte) []byte {
	switch v.Kind {
	case Null:
		return append(dst, "null"...)
	case String:
		return jsonwrite.AppendString(dst, v.Text)
	case Escaped:
		return append(append(append(dst, '"'), v.Text...), '"')
	}
	return append(dst, v.Text...)
}

// Quote shortens text for an error.
func Quote(text string) string {
	const longest = 60
	if len(text) > longest {
		return strconv.Quote(text[:longest]) + "..."
	}
	return strconv.Quote(text)
}

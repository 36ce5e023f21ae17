package point

import (
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

// ParseJSON reads one point, plain or typed, into p.
func (p *Point) ParseJSON(text string, times TimeFormat) error {
	s := scanner{cursor: newCursor(text)}
	s.point(p, times)
	return s.end()
}

// EachJSON reads an array of points. visit may not keep its argument.
func EachJSON(text string, times TimeFormat, visit func(*Point) error) error {
	s := scanner{cursor: newCursor(text)}
	if s.atEnd() {
		return s.err
	}
	var p Point
	for more, n := s.open('[', ']', "an array of points"), 1; more; more, n = s.more(']'), n+1 {
		s.point(&p, times)
		if s.err != nil {
			return fmt.Errorf("point %d: %w", n, s.err)
		}
		s.fail(visit(&p))
	}
	return s.end()
}

// AppendMembers appends the members of a JSON object.
func AppendMembers(dst []Field, object string) ([]Field, error) {
	s := scanner{cursor: newCursor(object)}
	dst = s.members(dst, "an object")
	return dst, s.end()
}

func (s *scanner) members(dst []Field, what string) []Field {
	for more := s.open('{', '}', what); more; more = s.more('}') {
		dst = append(dst, Field{s.key(), s.value()})
	}
	return dst
}

func (s *scanner) point(p *Point, times TimeFormat) {
	p.Reset()
	s.require(s.peek() == '{', "a point, which is a JSON object,")
	var name string
	for more := s.open('{', '}', ""); more; more = s.more('}') {
		// Go's decoder, which handles were written against, ignores letter case.
		switch strings.ToLower(s.key()) {
		case "measurement":
			p.Measurement = s.scalar("measurement")
		case "name":
			if v := s.value().Unescaped(); v.Kind == String {
				name = v.Text
			}
		case "tags":
			for more := s.open('{', '}', "an object of tags"); more; more = s.more('}') {
				key := s.key()
				p.Tags = append(p.Tags, Tag{key, s.scalar(key)})
			}
		case "fields":
			if s.peek() == '[' {
				s.typedFields(p)
			} else {
				p.Fields = s.members(p.Fields, "an object of fields")
			}
		case "time":
			var err error
			p.Time, err = times.Nanoseconds(s.value().Unescaped())
			s.fail(err)
		default:
			s.value()
		}
	}
	if p.Measurement == "" {
		p.Measurement = name
	}
}

func (s *scanner) scalar(name string) string {
	v := s.value().Unescaped()
	if v.Kind == Nested {
		s.fail(fmt.Errorf("%s must be text, not an array or object", Quote(name)))
	}
	return v.Text
}

// typedFields reads DataKit's form, in which a value's key gives its type.
func (s *scanner) typedFields(p *Point) {
	for more := s.open('[', ']', ""); more; more = s.more(']') {
		var field Field
		var isTag bool
		for more := s.open('{', '}', "a typed field"); more; more = s.more('}') {
			switch key, v := s.key(), s.value().Unescaped(); key {
			case "key":
				field.Key = v.Text
			case "is_tag", "isTag":
				isTag = v.Text == "true"
			case "i", "u", "f", "b", "s", "d", "a":
				if v.Kind != Null {
					field.Value = s.typed(key, v)
				}
			}
		}
		if isTag {
			p.Tags = append(p.Tags, Tag{field.Key, field.Text})
		} else {
			p.Fields = append(p.Fields, field)
		}
	}
}

func (s *scanner) typed(key string, v Value) Value {
	result, ok := v, true
	switch key {
	case "i":
		result.Kind = Integer
		result.Text, ok = Whole(v.Text, Integer)
	case "u":
		result.Kind = Unsigned
		result.Text, ok = Whole(v.Text, Unsigned)
	case "f":
		result.Kind, ok = Number, jsonscan.IsNumber(v.Text)
	case "b":
		ok = v.Kind == Bool
	case "s", "d":
		ok = v.Kind == String
	}
	if !ok {
		s.fail(fmt.Errorf("%s is not a value of the type %q", Quote(v.Text), key))
	}
	return result
}

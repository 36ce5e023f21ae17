// Package jsonscan checks JSON and finds an object's members in one pass,
// without decoding or copying their values.
package jsonscan

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"unsafe"
)

// MaxDepth is the deepest nesting accepted, the same as Benthos's.
const MaxDepth = 10000

// The faults of a text that is not a JSON object.
var (
	ErrArray   = errors.New("it is an array, not an object")
	errScalar  = errors.New("it is a single value, not an object")
	errEmpty   = errors.New("it is empty")
	errBOM     = errors.New("it starts with a byte-order mark")
	errTooDeep = fmt.Errorf("it is nested more than %d deep", MaxDepth)
)

// Member is one member of an object. Its strings share the text's memory.
type Member struct {
	// Name is unescaped.
	Name string
	// Text is `"name":value`, and Value is the end of it.
	Text, Value string
}

// String views bytes that will not change as a string.
func String(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// Members appends the members of the object that is all of text.
func Members(members []Member, text string) ([]Member, error) {
	s := scanner{text: text, members: members}
	start := s.skipSpace(0)
	end := s.value(start, 0)
	switch {
	case start == len(text):
		return members, errEmpty
	case strings.HasPrefix(text, "\ufeff"):
		return members, errBOM
	case s.tooDeep:
		return members, errTooDeep
	case end < 0:
		return members, fmt.Errorf("it is not valid JSON at byte %d", s.faultAt)
	case s.skipSpace(end) < len(text):
		return members, fmt.Errorf("more text follows the JSON value, at byte %d", end)
	case text[start] == '[':
		return members, ErrArray
	case text[start] != '{':
		return members, errScalar
	}
	return s.members, nil
}

// scanner's methods take the index where something starts, and return the index
// after it, or -1.
type scanner struct {
	text    string
	members []Member
	faultAt int
	tooDeep bool
}

func (s *scanner) fault(i int) int {
	s.faultAt = i
	return -1
}

func (s *scanner) at(i int) byte {
	if uint(i) < uint(len(s.text)) {
		return s.text[i]
	}
	return 0
}

func (s *scanner) skipSpace(i int) int {
	for ; i < len(s.text); i++ {
		if c := s.text[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
	}
	return i
}

func (s *scanner) value(i, depth int) int {
	switch s.at(i) {
	case '"':
		end, _ := s.string(i)
		return end
	case '{':
		return s.container(i, depth+1, '}')
	case '[':
		return s.container(i, depth+1, ']')
	case 't':
		return s.word(i, "true")
	case 'f':
		return s.word(i, "false")
	case 'n':
		return s.word(i, "null")
	}
	return s.number(i)
}

func (s *scanner) word(i int, word string) int {
	if !strings.HasPrefix(s.text[i:], word) {
		return s.fault(i)
	}
	return i + len(word)
}

func (s *scanner) container(i, depth int, closer byte) int {
	if s.tooDeep = depth > MaxDepth; s.tooDeep {
		return s.fault(i)
	}
	if i = s.skipSpace(i + 1); s.at(i) == closer {
		return i + 1
	}
	for {
		if closer == '}' {
			i = s.member(i, depth)
		} else {
			i = s.value(i, depth)
		}
		if i < 0 {
			return i
		}
		switch i = s.skipSpace(i); s.at(i) {
		case ',':
			i = s.skipSpace(i + 1)
		case closer:
			return i + 1
		default:
			return s.fault(i)
		}
	}
}

func (s *scanner) member(start, depth int) int {
	if s.at(start) != '"' {
		return s.fault(start)
	}
	nameEnd, escaped := s.string(start)
	if nameEnd < 0 {
		return nameEnd
	}
	colon := s.skipSpace(nameEnd)
	if s.at(colon) != ':' {
		return s.fault(colon)
	}
	valueStart := s.skipSpace(colon + 1)
	end := s.value(valueStart, depth)
	if end >= 0 && depth == 1 {
		name := s.text[start+1 : nameEnd-1]
		if escaped {
			name = Unquote(s.text[start:nameEnd])
		}
		s.members = append(s.members, Member{Name: name, Text: s.text[start:end], Value: s.text[valueStart:end]})
	}
	return end
}

// plainRun skips to the first quote, backslash or control byte, eight at a time.
func plainRun(text string, i int) int {
	const low, high = 0x0101010101010101, 0x8080808080808080
	data := unsafe.Slice(unsafe.StringData(text), len(text))
	for ; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i:])
		if found := ((word - low*0x20) | (word ^ low*'"' - low) | (word ^ low*'\\' - low)) &^ word & high; found != 0 {
			return i + bits.TrailingZeros64(found)/8
		}
	}
	for i < len(data) && data[i] >= 0x20 && data[i] != '"' && data[i] != '\\' {
		i++
	}
	return i
}

func (s *scanner) string(i int) (end int, escaped bool) {
	for i++; ; escaped = true {
		if i = plainRun(s.text, i); s.at(i) == '"' {
			return i + 1, escaped
		}
		if s.at(i) != '\\' {
			return s.fault(i), false
		}
		switch s.at(i + 1) {
		case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
			i += 2
		case 'u':
			if i+6 > len(s.text) || strings.Trim(s.text[i+2:i+6], "0123456789abcdefABCDEF") != "" {
				return s.fault(i), false
			}
			i += 6
		default:
			return s.fault(i), false
		}
	}
}

func (s *scanner) digits(start int) int {
	i := start
	for s.at(i)-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fault(i)
	}
	return i
}

func (s *scanner) number(i int) int {
	if s.at(i) == '-' {
		i++
	}
	if s.at(i) == '0' {
		i++
	} else {
		i = s.digits(i)
	}
	if s.at(i) == '.' {
		i = s.digits(i + 1)
	}
	if s.at(i)|0x20 == 'e' {
		if i++; s.at(i) == '+' || s.at(i) == '-' {
			i++
		}
		i = s.digits(i)
	}
	return i
}

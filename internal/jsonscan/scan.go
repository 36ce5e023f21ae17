// Package jsonscan checks JSON in one pass, without decoding it. On the way it
// can find an object's members, or drop the white space.
//
// Which reader of JSON to use:
//
//   - This package, for each message or row, where the text must be checked and
//     every digit kept. It does not allocate.
//   - gjson, to pick values by path from text that is known to be JSON, or from a
//     server's reply. It checks nothing, so it is no judge of a user's data.
//   - Package jsontree, for the value that Bloblang is given.
//   - encoding/json, to fill any other Go value, such as stored state and settings.
//     It is several times slower, so it stays off the path of every row.
//
// Package point has a cursor of its own, which reads a nested point in one pass and
// names the part at fault. It takes its numbers from here.
package jsonscan

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/segmentio/asm/utf8"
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
	return Choice{}.Members(members, text)
}

// Choice spares the work for members that nobody wants. The zero Choice takes all.
type Choice struct {
	// Names, if set, leaves out most members that it does not hold.
	Names *Names
	// First, if set, ends the scan after so many members. The rest is not checked.
	First int
}

// Names is a set that can err by holding too many.
type Names [64]uint64

// Add puts a name in the set.
func (n *Names) Add(name string) {
	word, bit := placeOf(name + `"`)
	n[word] |= bit
}

func placeOf(name string) (word byte, bit uint64) {
	return (name[0] + 5*name[max(len(name)-2, 0)]) % 64, 1 << (len(name) % 64)
}

// mayHold takes a name with its closing quote.
func (n *Names) mayHold(name string) bool {
	word, bit := placeOf(name)
	return n[word]&bit != 0
}

// Members is the function of that name, for the chosen members.
func (c Choice) Members(members []Member, text string) ([]Member, error) {
	s := scanner{text: text}
	i := s.next(0)
	if at(text, i) != '{' || at(text, s.next(i+1)) == '}' {
		return members, s.memberless()
	}
	for found := members; ; {
		start := s.next(i + 1)
		if at(text, start) != '"' {
			return members, invalidAt(start)
		}
		nameEnd, isEscaped := plainEnd(text, start), false
		if at(text, nameEnd-1) != '"' {
			nameEnd, isEscaped = StringEnd(text, nameEnd-2)
			if nameEnd < 0 {
				return members, invalidAt(^nameEnd)
			}
		}
		i = s.next(nameEnd)
		if at(text, i) != ':' {
			return members, invalidAt(i)
		}
		value := s.next(i + 1)
		switch at(text, value) {
		case '"':
			i = plainEnd(text, value)
			if at(text, i-1) != '"' {
				i, _ = StringEnd(text, i-2)
			}
		case '{', '[':
			var err error
			i, err = s.value(value, MaxDepth-1)
			if err != nil {
				return members, err
			}
		default:
			i = ScalarEnd(text, value)
		}
		if i < 0 {
			return members, invalidAt(^i)
		}
		if c.Names == nil || isEscaped || c.Names.mayHold(text[start+1:nameEnd]) {
			name := text[start+1 : nameEnd-1]
			if isEscaped {
				name = Unquote(text[start:nameEnd])
			}
			found = append(found, Member{name, text[start:i], text[value:i]})
			if len(found)-len(members) == c.First {
				return found, nil
			}
		}
		i = s.next(i)
		if at(text, i) == '}' {
			return found, s.end(i + 1)
		}
		if at(text, i) != ',' {
			return members, invalidAt(i)
		}
	}
}

// memberless says why a text has no members. That is nil for an empty object.
func (s *scanner) memberless() error {
	switch first, err := s.document(); {
	case err != nil || first == '{':
		return err
	case first == '[':
		return ErrArray
	}
	return errScalar
}

// AppendCompact appends a document without its white space, and all else byte
// for byte. It refuses what is not JSON in UTF-8. It is json.Compact at several
// times the speed, which matters because JSON columns can be most of a stream.
func AppendCompact(dst, document []byte) ([]byte, error) {
	if !utf8.Valid(document) {
		return dst, errors.New("the JSON is not valid UTF-8")
	}
	room := len(document) + shortRun
	s := scanner{text: String(document), out: slices.Grow(dst, room)[:len(dst)+room], written: len(dst)}
	if _, err := s.document(); err != nil {
		return dst, fmt.Errorf("the value is not JSON: %w", err)
	}
	return append(s.out[:s.written], document[s.copied:]...), nil
}

// scanner checks a text, and compacts it if it has an out.
type scanner struct {
	text string

	// out holds, up to written, what is kept of text up to copied.
	out             []byte
	written, copied int
}

// document checks all of the text, and returns the first byte of its value.
func (s *scanner) document() (first byte, err error) {
	start := s.dropSpace(0)
	if start == len(s.text) {
		return 0, errEmpty
	}
	if strings.HasPrefix(s.text, "\ufeff") {
		return 0, errBOM
	}
	end, err := s.value(start, MaxDepth)
	if err == nil {
		err = s.end(end)
	}
	return s.text[start], err
}

// end checks that only white space follows i.
func (s *scanner) end(i int) error {
	if i < len(s.text) && s.dropSpace(i) < len(s.text) {
		return fmt.Errorf("more text follows the JSON value, at byte %d", i)
	}
	return nil
}

func invalidAt(i int) error { return fmt.Errorf("it is not valid JSON at byte %d", i) }

// value returns the end of the value at i. It is one loop, since calls would
// take most of its time.
func (s *scanner) value(i, maxDepth int) (end int, err error) {
	text := s.text
	// closer is the bracket that the innermost container waits for, and outer has the others'.
	closer, outer := byte(0), make([]byte, 0, 64)
	for {
		if closer == '}' {
			if at(text, i) != '"' {
				return 0, invalidAt(i)
			}
			nameEnd := plainEnd(text, i)
			if at(text, nameEnd-1) != '"' {
				nameEnd, _ = StringEnd(text, nameEnd-2)
				if nameEnd < 0 {
					return 0, invalidAt(^nameEnd)
				}
			}
			i = s.next(nameEnd)
			if at(text, i) != ':' {
				return 0, invalidAt(i)
			}
			i = s.next(i + 1)
		}

		switch first := at(text, i); first {
		case '"':
			i = plainEnd(text, i)
			if at(text, i-1) != '"' {
				i, _ = StringEnd(text, i-2)
			}
		case '{', '[':
			if len(outer) == maxDepth {
				return 0, errTooDeep
			}
			i = s.next(i + 1)
			if at(text, i) != first+2 { // for both kinds of bracket
				closer, outer = first+2, append(outer, closer)
				continue
			}
			i++
		case 't':
			i = wordEnd(text, i, "true")
		case 'f':
			i = wordEnd(text, i, "false")
		case 'n':
			i = wordEnd(text, i, "null")
		default:
			i = numberEnd(text, i)
		}
		if i < 0 {
			return 0, invalidAt(^i)
		}

		for ; len(outer) > 0; i++ {
			i = s.next(i)
			if at(text, i) != closer {
				break
			}
			closer, outer = outer[len(outer)-1], outer[:len(outer)-1]
		}
		if len(outer) == 0 {
			return i, nil
		}
		if at(text, i) != ',' {
			return 0, invalidAt(i)
		}
		i = s.next(i + 1)
	}
}

// next is dropSpace with a shortcut for no space, and is small enough to be inlined.
func (s *scanner) next(i int) int {
	if i < len(s.text) && s.text[i] > ' ' {
		return i
	}
	return s.dropSpace(i)
}

// shortRun is copied whole, whatever part of it is wanted, which saves a call.
const shortRun = 16

// dropSpace returns the end of any white space at i.
func (s *scanner) dropSpace(i int) int {
	text, end := bytesOf(s.text), i
	for end < len(text) && isSpace[text[end]] {
		end++
	}
	if s.out != nil {
		if kept := text[s.copied:]; i-s.copied <= shortRun && len(kept) >= shortRun {
			*(*[shortRun]byte)(s.out[s.written:]) = [shortRun]byte(kept)
		} else {
			copy(s.out[s.written:], text[s.copied:i])
		}
		s.written, s.copied = s.written+i-s.copied, end
	}
	return end
}

var isSpace = [256]bool{' ': true, '\n': true, '\r': true, '\t': true}

package point

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/jsonscan"
)

// MaxDepth is how deep a field's own arrays and objects may nest.
const MaxDepth = 200

// cursor is an offset in a text, with the first fault. A fault moves it to the
// end, which ends every loop.
type cursor struct {
	text string
	at   int
	err  error
}

func newCursor(text string) cursor {
	c := cursor{text: strings.TrimPrefix(text, "\uFEFF")}
	if !utf8.ValidString(text) {
		c.fail(errors.New("it is not UTF-8"))
	}
	return c
}

func (c *cursor) fail(err error) {
	if c.err == nil && err != nil {
		c.err, c.at = err, len(c.text)
	}
}

func (c *cursor) expected(what string) {
	switch {
	case c.err != nil:
	case c.at == len(c.text):
		c.fail(fmt.Errorf("expected %s, but the text ends", what))
	default:
		c.fail(fmt.Errorf("expected %s at byte %d, before %s", what, c.at, Quote(c.text[c.at:])))
	}
}

// scanner checks and reads JSON in one pass, which no library at hand does
// without allocating for each value.
type scanner struct {
	cursor
	depth int
}

// peek skips white space, and returns 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

func (s *scanner) atEnd() bool { return s.peek() == 0 && s.at == len(s.text) }

func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) end() error {
	if !s.atEnd() {
		s.expected("the end of the JSON")
	}
	return s.err
}

// open enters an array or object, and reports whether it holds anything. It
// takes null for an empty one.
func (s *scanner) open(opener, closer byte, what string) bool {
	if s.take(opener) {
		return !s.take(closer)
	}
	if !s.word("null") {
		s.expected(what)
	}
	return false
}

// more reports whether another element or member follows.
func (s *scanner) more(closer byte) bool {
	if s.take(',') {
		return true
	}
	if !s.take(closer) {
		s.expected("a comma or " + string(closer))
	}
	return false
}

func (s *scanner) key() string {
	key := s.string().Unescaped().Text
	if !s.take(':') {
		s.expected("a colon")
	}
	return key
}

func (s *scanner) word(word string) bool {
	found := strings.HasPrefix(s.text[s.at:], word)
	if found {
		s.at += len(word)
	}
	return found
}

func (s *scanner) value() Value {
	c := s.peek()
	start, kind := s.at, Bool
	switch {
	case c == '"':
		return s.string()
	case c == '{' || c == '[':
		kind = Nested
		s.skipNested(c)
	case c == 'n' && s.word("null"):
		return Value{}
	case c == 't' && s.word("true"), c == 'f' && s.word("false"):
	default:
		kind = Number
		s.at += jsonscan.NumberLength(s.text[s.at:])
		if s.at == start {
			s.expected("a JSON value")
		}
	}
	return Value{kind, s.text[start:s.at]}
}

func (s *scanner) skipNested(opener byte) {
	s.depth++
	if s.depth > MaxDepth {
		s.fail(fmt.Errorf("it nests deeper than the limit of %d", MaxDepth))
	}
	closer := opener + 2 // for both kinds of bracket
	for more := s.open(opener, closer, ""); more; more = s.more(closer) {
		if opener == '{' {
			s.key()
		}
		s.value()
	}
	s.depth--
}

package point

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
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

// require fails unless what the text must have was found.
func (c *cursor) require(found bool, what string) {
	if !found {
		c.expected(what)
	}
}

// word passes the word if it comes next.
func (c *cursor) word(word string) bool {
	found := strings.HasPrefix(c.text[c.at:], word)
	if found {
		c.at += len(word)
	}
	return found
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
	s.require(s.atEnd(), "the end of the JSON")
	return s.err
}

// open enters an array or object, and reports whether it holds anything. It
// takes null for an empty one.
func (s *scanner) open(opener, closer byte, what string) bool {
	if s.take(opener) {
		return !s.take(closer)
	}
	s.require(s.word("null"), what)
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

var endsPlainText = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || c == '"' || c == '\\'
	}
	return table
}()

// shortEscapes maps the letter after a backslash to the byte that it stands for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) string() Value {
	if !s.take('"') {
		s.expected("a string")
		return Value{}
	}
	text, start, kind := s.text, s.at, String
	for i := start; ; kind = Escaped {
		for i < len(text) && !endsPlainText[text[i]] {
			i++
		}
		if i < len(text) && text[i] == '"' {
			s.at = i + 1
			return Value{kind, text[start:i]}
		}
		if i+1 < len(text) && text[i] == '\\' && shortEscapes[text[i+1]] != 0 {
			i += 2
		} else if _, length := unicodeEscape(text[i:]); length > 0 {
			i += length
		} else {
			s.at = i
			s.expected("a character, a valid escape or a closing quote")
			return Value{}
		}
	}
}

// unicodeEscape has no length for half a surrogate pair, which UTF-8 cannot hold.
func unicodeEscape(text string) (r rune, length int) {
	first := codeUnit(text)
	if first < 0 {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	if pair := utf16.DecodeRune(first, codeUnit(text[6:])); pair != utf8.RuneError {
		return pair, 12
	}
	return 0, 0
}

func codeUnit(text string) rune {
	if len(text) >= 6 && text[:2] == `\u` {
		if r, err := strconv.ParseUint(text[2:6], 16, 16); err == nil {
			return rune(r)
		}
	}
	return -1
}

// Unescaped turns an Escaped value into a String, and leaves any other alone.
func (v Value) Unescaped() Value {
	if v.Kind != Escaped {
		return v
	}
	return Value{String, string(v.AppendUnescaped(nil, false))}
}

// AppendUnescaped appends the text of an Escaped value. With forQuoting, each
// quote and backslash in it keeps a backslash before it.
func (v Value) AppendUnescaped(dst []byte, forQuoting bool) []byte {
	text, copied := v.Text, 0
	for i := 0; ; {
		// Escapes often come close together, where a call would cost more.
		for near := min(i+16, len(text)); i < near && text[i] != '\\'; {
			i++
		}
		if i == len(text) || text[i] != '\\' {
			ahead := strings.IndexByte(text[i:], '\\')
			if ahead < 0 {
				return append(dst, text[copied:]...)
			}
			i += ahead
		}
		r, length := rune(shortEscapes[text[i+1]]), 2
		if r == 0 {
			r, length = unicodeEscape(text[i:])
		}
		keepsBackslash := forQuoting && (r == '"' || r == '\\')
		if !keepsBackslash || length > 2 {
			dst = append(dst, text[copied:i]...)
			if keepsBackslash {
				dst = append(dst, '\\')
			}
			dst, copied = utf8.AppendRune(dst, r), i+length
		}
		i += length
	}
}

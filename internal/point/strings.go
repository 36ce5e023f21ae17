package point

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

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

package jsontext

import (
	"encoding/binary"
	"errors"
	"fmt"
	"unicode/utf8"
)

// MaxDepth is how deeply a document may nest, as in encoding/json.
const MaxDepth = 10_000

// AppendCompact appends a document without its white space, and all else byte
// for byte. It refuses what is not JSON in UTF-8. It is json.Compact at several
// times the speed, which matters because JSON columns can be most of a stream.
func AppendCompact(dst, document []byte) ([]byte, error) {
	if !utf8.Valid(document) {
		return dst, errors.New("the JSON is not valid UTF-8")
	}
	c := compactor{out: dst, text: document}
	// closers holds the bracket that each open object or array waits for.
	closers := make([]byte, 0, 64)
	for {
		if n := len(closers); n > 0 && closers[n-1] == '}' && (!c.take('"') || !c.restOfString() || !c.take(':')) {
			return dst, c.fault()
		}
		if first := c.peek(); first == '{' || first == '[' {
			if len(closers) == MaxDepth {
				return dst, fmt.Errorf("the JSON nests more than %d deep", MaxDepth)
			}
			c.at++
			if closer := first + 2; !c.take(closer) {
				closers = append(closers, closer)
				continue
			}
		} else if !c.scalar(first) {
			return dst, c.fault()
		}
		for len(closers) > 0 && c.take(closers[len(closers)-1]) {
			closers = closers[:len(closers)-1]
		}
		if c.peek(); len(closers) == 0 && c.at == len(document) {
			return append(c.out, document[c.copied:]...), nil
		}
		if len(closers) == 0 || !c.take(',') {
			return dst, c.fault()
		}
	}
}

type compactor struct {
	out, text []byte
	// text up to copied is in out, and up to at is known to be good.
	copied, at int
}

func (c *compactor) fault() error {
	return fmt.Errorf("the value is not JSON, at byte %d of %d", c.at, len(c.text))
}

// peek drops white space and returns the next byte, or 0 at the end.
func (c *compactor) peek() byte {
	for ; c.at < len(c.text); c.at++ {
		b := c.text[c.at]
		if b > ' ' || b != ' ' && b != '\n' && b != '\t' && b != '\r' {
			return b
		}
		c.out, c.copied = append(c.out, c.text[c.copied:c.at]...), c.at+1
	}
	return 0
}

func (c *compactor) take(b byte) bool { return c.skip(b) || c.peek() == b && c.skip(b) }

// skip is take with no white space allowed.
func (c *compactor) skip(b byte) bool {
	if c.at < len(c.text) && c.text[c.at] == b {
		c.at++
		return true
	}
	return false
}

func (c *compactor) scalar(first byte) bool {
	switch first {
	case '"':
		c.at++
		return c.restOfString()
	case 't':
		return c.word("true")
	case 'f':
		return c.word("false")
	case 'n':
		return c.word("null")
	}
	c.skip('-')
	if !c.skip('0') && !c.digits() || c.skip('.') && !c.digits() {
		return false
	}
	if c.skip('e') || c.skip('E') {
		_ = c.skip('+') || c.skip('-')
		return c.digits()
	}
	return true
}

func (c *compactor) word(word string) bool {
	if end := c.at + len(word); end <= len(c.text) && string(c.text[c.at:end]) == word {
		c.at = end
		return true
	}
	return false
}

func (c *compactor) digits() bool {
	start := c.at
	for c.at < len(c.text) && c.text[c.at]-'0' <= 9 {
		c.at++
	}
	return c.at > start
}

func (c *compactor) restOfString() bool {
	for {
		text, at := c.text, c.at
		for at+8 <= len(text) && !needsEscape(binary.LittleEndian.Uint64(text[at:])) {
			at += 8
		}
		for at < len(text) && text[at] >= ' ' && text[at] != '"' && text[at] != '\\' {
			at++
		}
		if c.at = at; c.skip('"') {
			return true
		}
		if !c.skip('\\') || !c.restOfEscape() {
			return false
		}
	}
}

func (c *compactor) restOfEscape() bool {
	if !c.skip('u') {
		return c.skip('"') || c.skip('\\') || c.skip('n') || c.skip('/') || c.skip('t') || c.skip('r') || c.skip('b') || c.skip('f')
	}
	for range 4 {
		if c.at == len(c.text) || c.text[c.at]-'0' > 9 && (c.text[c.at]|0x20)-'a' > 5 {
			return false
		}
		c.at++
	}
	return true
}

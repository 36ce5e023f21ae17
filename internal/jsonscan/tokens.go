package jsonscan

import (
	"encoding/binary"
	"math/bits"
	"strings"
	"unsafe"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// Each function here takes the index where a token starts. It returns the index
// after the token, or the complement (^i) of that of a fault.

func at(text string, i int) byte {
	if uint(i) < uint(len(text)) {
		return text[i]
	}
	return 0
}

func bytesOf(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

func wordEnd(text string, i int, word string) int {
	if !strings.HasPrefix(text[i:], word) {
		return ^i
	}
	return i + len(word)
}

// plainEnd is small enough to be inlined. It gives the end of most strings. Where the byte
// before its result is no quote, StringEnd can go on from two bytes before the result.
func plainEnd(text string, i int) int {
	for i++; i+8 <= len(text); i += 8 {
		word := (*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), i))
		if special := jsonwrite.Special(binary.LittleEndian.Uint64(word[:])); special != 0 {
			return i + 1 + bits.TrailingZeros64(special)/8
		}
	}
	return i + 1
}

// StringEnd also reports whether the string has an escape. It does not check UTF-8.
func StringEnd(text string, i int) (end int, isEscaped bool) {
	for i++; i < len(text); {
		if i+8 <= len(text) {
			special := jsonwrite.Special(binary.LittleEndian.Uint64(bytesOf(text)[i:]))
			if special == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(special) / 8
		}
		switch c := text[i]; {
		case c == '"':
			return i + 1, isEscaped
		case c == '\\':
			i, isEscaped = escapeEnd(text, i), true
			if i < 0 {
				return i, true
			}
		case c < ' ':
			return ^i, isEscaped
		default:
			i++
		}
	}
	return ^i, isEscaped
}

func escapeEnd(text string, i int) int {
	switch at(text, i+1) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 2
	case 'u':
		if i+6 <= len(text) && strings.Trim(text[i+2:i+6], "0123456789abcdefABCDEF") == "" {
			return i + 6
		}
	}
	return ^i
}

// ScalarEnd is for a number, true, false or null.
func ScalarEnd(text string, i int) int {
	switch at(text, i) {
	case 't':
		return wordEnd(text, i, "true")
	case 'f':
		return wordEnd(text, i, "false")
	case 'n':
		return wordEnd(text, i, "null")
	}
	return numberEnd(text, i)
}

func digitsEnd(text string, start int) int {
	i := start
	for uint(i) < uint(len(text)) && text[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// numberEnd tests the bounds itself, since going through at is a fifth slower on many numbers.
func numberEnd(text string, i int) int {
	if uint(i) < uint(len(text)) && text[i] == '-' {
		i++
	}
	if uint(i) < uint(len(text)) && text[i] == '0' {
		i++
	} else {
		i = digitsEnd(text, i)
	}
	if uint(i) < uint(len(text)) && text[i] == '.' {
		i = digitsEnd(text, i+1)
	}
	if uint(i) < uint(len(text)) && text[i]|0x20 == 'e' {
		i++
		if at(text, i) == '+' || at(text, i) == '-' {
			i++
		}
		i = digitsEnd(text, i)
	}
	return i
}

// Package jsontext appends JSON scalars to a buffer without allocating.
package jsontext

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"
	"unicode/utf8"
	"unsafe"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// needsEscape tests eight bytes at once for a control byte, quote or backslash.
func needsEscape(word uint64) bool {
	quotes, backslashes := word^(lowBits*'"'), word^(lowBits*'\\')
	return ((word-lowBits*0x20)|(quotes-lowBits)|(backslashes-lowBits))&^word&highBits != 0
}

// AppendString appends s, which must be UTF-8, as a JSON string.
func AppendString(dst []byte, s string) []byte {
	dst, _ = appendQuoted(dst, unsafe.Slice(unsafe.StringData(s), len(s)))
	return dst
}

// AppendUTF8 appends text as a JSON string, and reports whether it was valid.
func AppendUTF8(dst, text []byte) ([]byte, bool) {
	dst, ascii := appendQuoted(dst, text)
	return dst, ascii || utf8.Valid(text)
}

// AppendConverted is AppendString for bytes that are known to be UTF-8.
func AppendConverted(dst, text []byte) []byte {
	dst, _ = appendQuoted(dst, text)
	return dst
}

func appendQuoted(dst, text []byte) (quoted []byte, ascii bool) {
	dst = append(dst, '"')
	var seen uint64
	copied, i := 0, 0
	for i < len(text) {
		if i+8 <= len(text) {
			if word := binary.LittleEndian.Uint64(text[i:]); !needsEscape(word) {
				seen |= word
				i += 8
				continue
			}
		}
		for end := min(i+8, len(text)); i < end; i++ {
			c := text[i]
			seen |= uint64(c)
			if c < 0x20 || c == '"' || c == '\\' {
				dst = appendEscape(append(dst, text[copied:i]...), c)
				copied = i + 1
			}
		}
	}
	return append(append(dst, text[copied:]...), '"'), seen&highBits == 0
}

func appendEscape(dst []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	switch c {
	case '"', '\\':
		return append(dst, '\\', c)
	case '\n':
		return append(dst, '\\', 'n')
	case '\r':
		return append(dst, '\\', 'r')
	case '\t':
		return append(dst, '\\', 't')
	case '\b':
		return append(dst, '\\', 'b')
	case '\f':
		return append(dst, '\\', 'f')
	}
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
}

// AppendBase64 appends data as a string of padded standard base64.
func AppendBase64(dst, data []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, '"'), data), '"')
}

// AppendFloat appends the shortest number that reads back as f at a width of
// 32 or 64 bits. What JSON has no number for becomes a string, such as "NaN".
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

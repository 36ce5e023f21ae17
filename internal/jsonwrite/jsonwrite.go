// Package jsonwrite appends JSON scalars to a buffer without allocating.
package jsonwrite

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"unsafe"

	"github.com/segmentio/asm/base64"
	"github.com/segmentio/asm/utf8"
)

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// Special tests eight bytes at once for a control byte, quote or backslash. The
// lowest bit that it sets is in the first of them.
func Special(word uint64) uint64 {
	quotes, backslashes := word^(lowBits*'"'), word^(lowBits*'\\')
	return ((word - lowBits*0x20) | (quotes - lowBits) | (backslashes - lowBits)) &^ word & highBits
}

// AppendString appends s, which must be UTF-8, as a JSON string.
func AppendString(dst []byte, s string) []byte {
	dst, _ = appendQuoted(dst, unsafe.Slice(unsafe.StringData(s), len(s)))
	return dst
}

// AppendUTF8 appends text as a JSON string, and reports whether it was valid.
func AppendUTF8(dst, text []byte) ([]byte, bool) {
	// Most text is short and has nothing to escape, so it is copied as it is tested. Its last words overlap.
	const short = 128
	le, size := binary.LittleEndian, len(text)
	if room := dst[len(dst):cap(dst)]; size >= 4 && size <= short && size+2 <= len(room) {
		var seen uint64
		if size < 8 {
			head, tail := le.Uint32(text), le.Uint32(text[size-4:])
			le.PutUint32(room[1:], head)
			le.PutUint32(room[1+size-4:], tail)
			seen = uint64(head) | uint64(tail)<<32
		} else {
			seen = le.Uint64(text[size-8:])
			le.PutUint64(room[1+size-8:], seen)
		}
		special := Special(seen)
		for i := 0; i+8 < size; i += 8 {
			word := le.Uint64(text[i : i+8])
			le.PutUint64(room[1+i:9+i], word)
			seen, special = seen|word, special|Special(word)
		}
		if special == 0 {
			room[0], room[size+1] = '"', '"'
			return dst[:len(dst)+size+2], seen&highBits == 0 || utf8.Valid(text)
		}
	}
	dst, ascii := appendQuoted(dst, text)
	return dst, ascii || utf8.Valid(text)
}

func appendQuoted(dst, text []byte) (quoted []byte, ascii bool) {
	dst = append(dst, '"')
	var seen uint64
	copied := 0
	for i := 0; i < len(text); {
		var word uint64
		if i+8 <= len(text) {
			word = binary.LittleEndian.Uint64(text[i:])
		} else {
			word = lastWord(text, i)
		}
		seen |= word
		special := Special(word)
		if special == 0 {
			i += 8
			continue
		}
		i += bits.TrailingZeros64(special) / 8
		dst = appendEscape(append(dst, text[copied:i]...), text[i])
		i++
		copied = i
	}
	return append(append(dst, text[copied:]...), '"'), seen&highBits == 0
}

// lastWord pads with spaces the bytes from i on, which are fewer than eight.
func lastWord(text []byte, i int) (word uint64) {
	size := uint(8 * (len(text) - i))
	if len(text) >= 8 {
		word = binary.LittleEndian.Uint64(text[len(text)-8:]) >> (64 - size)
	} else {
		for n, c := range text[i:] {
			word |= uint64(c) << (8 * n & 63)
		}
	}
	return word | lowBits*' '<<size
}

// escapeLetters has what follows the backslash, for a byte that has a short escape.
var escapeLetters = [256]byte{'"': '"', '\\': '\\', '\n': 'n', '\r': 'r', '\t': 't', '\b': 'b', '\f': 'f'}

func appendEscape(dst []byte, c byte) []byte {
	const hex = "0123456789abcdef"
	if letter := escapeLetters[c]; letter != 0 {
		return append(dst, '\\', letter)
	}
	return append(dst, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
}

// EscapeControls mends JSON that has raw control characters, all of them inside strings.
func EscapeControls(document []byte) []byte {
	mended := make([]byte, 0, len(document))
	for _, c := range document {
		if c < ' ' {
			mended = appendEscape(mended, c)
		} else {
			mended = append(mended, c)
		}
	}
	return mended
}

// AppendBase64 appends data as a string of padded standard base64.
func AppendBase64(dst, data []byte) []byte {
	start, size := len(dst)+1, base64.StdEncoding.EncodedLen(len(data))
	dst = append(slices.Grow(dst, size+2), '"')[:start+size]
	base64.StdEncoding.Encode(dst[start:], data)
	return append(dst, '"')
}

// AppendFloat appends the shortest number that reads back as f at a width of
// 32 or 64 bits. What JSON has no number for becomes a string, such as "NaN".
func AppendFloat(dst []byte, f float64, width int) []byte {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, f, 'e', -1, width)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, width)
}

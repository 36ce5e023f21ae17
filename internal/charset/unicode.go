package charset

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"
)

// Each decoder stops at the first invalid character and returns the rest of
// src. Those of x/text would put U+FFFD in its place, and so hide the damage.

func appendValid(dst, src []byte) (out, rest []byte) {
	if utf8.Valid(src) {
		return append(dst, src...), nil
	}
	for {
		r, size := utf8.DecodeRune(src)
		if r == utf8.RuneError && size == 1 {
			return dst, src
		}
		src = src[size:]
	}
}

func (c *Charset) appendUTF16(dst, src []byte, littleEndian bool) (out, rest []byte) {
	high, low := 0, 1
	if littleEndian {
		high, low = 1, 0
	}
	for len(src) >= 2 {
		r, size := rune(src[high])<<8|rune(src[low]), 2
		if utf16.IsSurrogate(r) {
			if c.form == formUCS2 || len(src) < 4 {
				break
			}
			r, size = utf16.DecodeRune(r, rune(src[2+high])<<8|rune(src[2+low])), 4
			if r == utf8.RuneError {
				break
			}
		}
		dst, src = utf8.AppendRune(dst, r), src[size:]
	}
	return dst, src
}

func appendUTF32(dst, src []byte, littleEndian bool) (out, rest []byte) {
	for len(src) >= 4 {
		r := rune(binary.BigEndian.Uint32(src))
		if littleEndian {
			r = rune(binary.LittleEndian.Uint32(src))
		}
		if !utf8.ValidRune(r) {
			break
		}
		dst, src = utf8.AppendRune(dst, r), src[4:]
	}
	return dst, src
}

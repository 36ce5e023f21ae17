package charset

import (
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// A table gives the code point of each byte sequence, or 0 for none. One byte
// is its own slot and two are theirs as a big-endian number. Longer sequences
// follow: EUC-JP's 8F xx xx, or GB18030's four bytes for code points below
// U+10000.
const (
	firstLongSlot = 1 << 16
	eucPrefix     = 0x8F
	eucSlots      = 128 * 128
	gbSlots       = 39420
	// gbSupplementary is the ordinal of U+10000, from which GB18030 is linear.
	gbSupplementary = 189000
)

// correction gives count slots the characters of text, and then the code points that
// follow its last. With no text it empties them.
type correction struct {
	slot, count int
	text        string
}

func (c *Charset) appendFromTable(dst, src []byte) (out, rest []byte) {
	c.build.Do(c.buildTable)
	table, plainASCII := c.table, c.ASCIICompatible()
	for len(src) > 0 {
		if c.maxBytes > 1 {
			dst, src = appendPairs(dst, src, (*[firstLongSlot]uint16)(table))
			if len(src) == 0 {
				break
			}
		}
		if src[0] < utf8.RuneSelf && plainASCII {
			n := asciiPrefix(src)
			dst, src = append(dst, src[:n]...), src[n:]
			continue
		}
		r, size := rune(table[src[0]]), 1
		if r == 0 && c.maxBytes > 1 && len(src) > 1 {
			r, size = rune(table[int(src[0])<<8|int(src[1])]), 2
			if r == 0 {
				r, size = c.decodeLong(src), c.maxBytes
			}
		}
		if r == 0 && src[0] != 0 {
			break
		}
		dst, src = utf8.AppendRune(dst, r), src[size:]
	}
	return dst, src
}

// appendPairs takes a run of two-byte characters that are three bytes in UTF-8,
// as nearly all of a Chinese, Japanese or Korean text is.
func appendPairs(dst, src []byte, table *[firstLongSlot]uint16) (out, rest []byte) {
	i := 0
	for ; i+1 < len(src) && src[i] >= utf8.RuneSelf; i += 2 {
		r := table[binary.BigEndian.Uint16(src[i:])]
		if r < 0x800 {
			break
		}
		dst = append(dst, 0xE0|byte(r>>12), 0x80|byte(r>>6)&0x3F, 0x80|byte(r)&0x3F)
	}
	return dst, src[i:]
}

// decodeLong reads a character of three or four bytes, or returns 0.
func (c *Charset) decodeLong(src []byte) rune {
	if len(src) < c.maxBytes {
		return 0
	}
	if c.maxBytes == 3 && src[0] == eucPrefix && src[1] >= 0x80 && src[2] >= 0x80 {
		return rune(c.table[firstLongSlot+int(src[1]-0x80)*128+int(src[2]-0x80)])
	}
	if c.maxBytes != 4 {
		return 0
	}
	b0, b1, b2, b3 := src[0]-0x81, src[1]-'0', src[2]-0x81, src[3]-'0'
	if b0 >= 126 || b1 >= 10 || b2 >= 126 || b3 >= 10 {
		return 0
	}
	ordinal := ((rune(b0)*10+rune(b1))*126+rune(b2))*10 + rune(b3)
	if ordinal < gbSlots {
		return rune(c.table[firstLongSlot+ordinal])
	}
	if r := 0x10000 + ordinal - gbSupplementary; ordinal >= gbSupplementary && r <= utf8.MaxRune {
		return r
	}
	return 0
}

func (c *Charset) buildTable() {
	c.table = c.baseTable()
	for _, fix := range slices.Concat(corrections[c.name], c.own) {
		slots := c.table[fix.slot:][:fix.count]
		clear(slots)
		for i := copy(slots, utf16.Encode([]rune(fix.text))); i > 0 && i < len(slots); i++ {
			slots[i] = slots[i-1] + 1
		}
	}
}

func (c *Charset) baseTable() []uint16 {
	slots := []int{1: 256, 2: firstLongSlot, 3: firstLongSlot + eucSlots, 4: firstLongSlot + gbSlots}
	table := make([]uint16, slots[c.maxBytes])
	decoder := c.base.NewDecoder()
	var buffer [16]byte
	for slot := range table {
		n, _, err := decoder.Transform(buffer[:], c.sequence(slot), true)
		r, size := utf8.DecodeRune(buffer[:n])
		if err == nil && size == n && r != utf8.RuneError && r <= 0xFFFF {
			table[slot] = uint16(r)
		}
	}
	return table
}

// sequence gives the bytes that a slot stands for.
func (c *Charset) sequence(slot int) []byte {
	n := slot - firstLongSlot
	switch {
	case slot < 256:
		return []byte{byte(slot)}
	case slot < firstLongSlot:
		return []byte{byte(slot >> 8), byte(slot)}
	case c.maxBytes == 3:
		return []byte{eucPrefix, byte(0x80 + n/128), byte(0x80 + n%128)}
	default:
		return []byte{byte(0x81 + n/12600), byte('0' + n/1260%10), byte(0x81 + n/10%126), byte('0' + n%10)}
	}
}

package charset

import (
	"encoding/binary"
	"math/bits"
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
		dst, src = c.AppendPlain(dst, src)
		if len(src) == 0 {
			break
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

// tripleTable has the UTF-8 of each two-byte character that takes three bytes there, with the
// first in the lowest byte, and 0 for any other. Its index is the pair as a little-endian number.
type tripleTable [1 << 16]uint32

// AppendPlain converts the start of a text in a Chinese, Japanese or Korean charset, for as
// long as it has only the commonest characters. None of those needs an escape in JSON.
func (c *Charset) AppendPlain(dst, src []byte) (out, rest []byte) {
	if c.form != formTable || c.maxBytes == 1 {
		return dst, src
	}
	c.build.Do(c.buildTable)
	le, triples, n := binary.LittleEndian, c.triples, len(dst)
	out = slices.Grow(dst, len(src)*3/2+16)
	out = out[:cap(out)]
	for len(src) > 0 {
		for len(src) >= 8 {
			word := le.Uint64(src)
			a, b, c, d := triples[uint16(word)], triples[uint16(word>>16)], triples[uint16(word>>32)], triples[word>>48]
			if a&b&c&d == 0 { // all triples share their top bits
				break
			}
			room := out[n : n+12]
			le.PutUint64(room, uint64(a)|uint64(b)<<24|uint64(c)<<48)
			le.PutUint32(room[8:], c>>16|d<<8)
			n, src = n+12, src[8:]
		}
		for len(src) >= 2 && triples[le.Uint16(src)] != 0 {
			le.PutUint32(out[n:], triples[le.Uint16(src)])
			n, src = n+3, src[2:]
		}
		before := n
		for len(src) > 0 && src[0]-' ' < utf8.RuneSelf-' ' && src[0] != '"' && src[0] != '\\' {
			out[n] = src[0]
			n, src = n+1, src[1:]
		}
		if n == before {
			break
		}
	}
	return out[:n], src
}

func (c *Charset) buildTriples() {
	c.triples = new(tripleTable)
	for pair := utf8.RuneSelf << 8; pair < firstLongSlot; pair++ {
		var text [4]byte
		if r := rune(c.table[pair]); c.table[pair>>8] == 0 && utf8.EncodeRune(text[:], r) == 3 {
			c.triples[bits.ReverseBytes16(uint16(pair))] = binary.LittleEndian.Uint32(text[:])
		}
	}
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
	if c.maxBytes > 1 {
		c.buildTriples()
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

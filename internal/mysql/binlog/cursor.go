package binlog

import "encoding/binary"

// Cursor reads little-endian fields. Past the end it gives zeros and sets Short,
// so a parser checks once.
type Cursor struct {
	Rest  []byte
	Short bool
}

// Take returns the next n bytes, or nil if there are fewer.
func (c *Cursor) Take(n uint64) []byte {
	if n > uint64(len(c.Rest)) {
		c.Rest, c.Short = nil, true
		return nil
	}
	taken := c.Rest[:n:n]
	c.Rest = c.Rest[n:]
	return taken
}

// Uint reads an integer of up to 8 bytes.
func (c *Cursor) Uint(size uint64) uint64 { return LittleEndian(c.Take(size)) }

// Packed reads MySQL's length-encoded integer.
func (c *Cursor) Packed() uint64 {
	switch first := c.Uint(1); first {
	case 0xfc:
		return c.Uint(2)
	case 0xfd:
		return c.Uint(3)
	case 0xfe:
		return c.Uint(8)
	default:
		return first
	}
}

// More reports whether bytes are left.
func (c *Cursor) More() bool { return len(c.Rest) > 0 }

// LittleEndian reads all of data, at most 8 bytes, as one integer.
func LittleEndian(data []byte) (n uint64) {
	switch len(data) {
	case 4:
		return uint64(binary.LittleEndian.Uint32(data))
	case 8:
		return binary.LittleEndian.Uint64(data)
	}
	for i, b := range data {
		n |= uint64(b) << (8 * i)
	}
	return n
}

// Signed is LittleEndian for two's complement.
func Signed(data []byte) int64 {
	spare := 64 - 8*len(data)
	return int64(LittleEndian(data)<<spare) >> spare
}

// BigEndian reads all of data as one integer.
func BigEndian(data []byte) (n uint64) {
	for _, b := range data {
		n = n<<8 | uint64(b)
	}
	return n
}

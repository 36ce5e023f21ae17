package change

import (
	"encoding/binary"
	"math/bits"
	"strconv"
)

// IsDigits reports whether text is one or more decimal digits.
func IsDigits[T string | []byte](text T) bool {
	for i := range len(text) {
		if text[i]-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

// AppendUnsigned appends digits without the leading zeros, which JSON does not allow.
func AppendUnsigned(dst, digits []byte) (_ []byte, ok bool) {
	for len(digits) > 1 && digits[0] == '0' {
		digits = digits[1:]
	}
	return append(dst, digits...), IsDigits(digits)
}

var twoDigits = func() (all [100][2]byte) {
	for n := range all {
		all[n] = [2]byte{byte('0' + n/10), byte('0' + n%10)}
	}
	return all
}()

const eightZeros = 0x3030303030303030

// eightDigits has the digits of n, which is below 1e8, one in each byte and the first in the lowest.
// Each step divides all the parts of the word at once, by multiplying.
func eightDigits(n uint64) uint64 {
	fours := n/1e4 | n%1e4<<32
	hundreds := fours * 10486 >> 20 & 0x0000007f0000007f
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000f000f000f000f
	return tens | (twos-10*tens)<<8
}

// appendLast appends the last count, at most eight, of some eightDigits.
func appendLast(dst []byte, digits uint64, count int) []byte {
	return binary.LittleEndian.AppendUint64(dst, (digits|eightZeros)>>(64-8*uint(count)))[:len(dst)+count]
}

// smallNumbers has the text of each in its low bytes, and the length of that in the highest.
var smallNumbers = func() (all [1000]uint32) {
	for n := range all {
		var text [4]byte
		text[3] = byte(copy(text[:], strconv.Itoa(n)))
		all[n] = binary.LittleEndian.Uint32(text[:])
	}
	return all
}()

// AppendUint is strconv's in base 10, but faster. It may overwrite dst's spare capacity.
func AppendUint(dst []byte, n uint64) []byte {
	if n < uint64(len(smallNumbers)) {
		small := smallNumbers[n]
		return binary.LittleEndian.AppendUint32(dst, small)[:len(dst)+int(small>>24)]
	}
	if n >= 1e8 {
		return appendLast(AppendUint(dst, n/1e8), eightDigits(n%1e8), 8)
	}
	digits := eightDigits(n)
	return appendLast(dst, digits, 8-bits.TrailingZeros64(digits|1<<56)/8)
}

// AppendInt is AppendUint with a sign.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return AppendUint(append(dst, '-'), -uint64(n))
	}
	return AppendUint(dst, uint64(n))
}

// AppendDigits appends the last width digits of n, with leading zeros. width is
// at most 9.
func AppendDigits(dst []byte, n uint32, width int) []byte {
	switch width {
	case 2: // the scale of money
		return append(dst, twoDigits[n%100][0], twoDigits[n%100][1])
	case 9:
		dst, width = append(dst, byte('0'+n/1e8%10)), 8
	}
	return appendLast(dst, eightDigits(uint64(n%1e8)), width)
}

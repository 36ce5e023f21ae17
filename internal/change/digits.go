package change

import (
	"encoding/binary"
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

var twoDigits = func() (all [100]uint16) {
	for n := range all {
		all[n] = binary.LittleEndian.Uint16([]byte{byte('0' + n/10), byte('0' + n%10)})
	}
	return all
}()

// thousand has the three digits of each number in its low bytes, and in the highest how
// many of them are leading zeros.
var thousand = func() (all [1000]uint32) {
	for n := range all {
		zeros := 3 - len(strconv.Itoa(n))
		all[n] = binary.LittleEndian.Uint32([]byte{byte('0' + n/100), byte('0' + n/10%10), byte('0' + n%10), byte(zeros)})
	}
	return all
}()

func appendThree(dst []byte, n uint64) []byte {
	return binary.LittleEndian.AppendUint32(dst, thousand[n])[:len(dst)+3]
}

func appendLeading(dst []byte, n uint64) []byte {
	digits := thousand[n]
	zeros := digits >> 24
	return binary.LittleEndian.AppendUint32(dst, digits>>(8*zeros&31))[:len(dst)+3-int(zeros)]
}

// AppendUint is strconv's in base 10, but faster. It may overwrite dst's spare capacity.
func AppendUint(dst []byte, n uint64) []byte {
	switch {
	case n < 1e3:
		return appendLeading(dst, n)
	case n < 1e6:
		return appendThree(appendLeading(dst, n/1e3), n%1e3)
	case n < 1e9:
		dst = appendLeading(dst, n/1e6)
	default:
		dst = AppendUint(dst, n/1e6)
	}
	return appendThree(appendThree(dst, n/1e3%1e3), n%1e3)
}

// AppendInt is AppendUint with a sign.
func AppendInt(dst []byte, n int64) []byte {
	if n < 0 {
		return AppendUint(append(dst, '-'), -uint64(n))
	}
	return AppendUint(dst, uint64(n))
}

// AppendDigits appends the last width digits of n, with leading zeros. width is
// from 1 to 9.
func AppendDigits(dst []byte, n uint32, width int) []byte {
	count := uint32(width-1)%3 + 1 // of the first group
	if width > 6 {
		dst, count = appendLast(dst, n/1e6, count), 3
	}
	if width > 3 {
		dst, count = appendLast(dst, n/1e3, count), 3
	}
	return appendLast(dst, n, count)
}

// appendLast appends the last one, two or three digits of n.
func appendLast(dst []byte, n, count uint32) []byte {
	return binary.LittleEndian.AppendUint32(dst, thousand[n%1e3]>>(8*(3-count)&31))[:len(dst)+int(count)]
}

package rows

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/change"
)

// A DECIMAL is stored in groups of nine digits, counted outwards from the
// point, with a shorter group at each end.
const groupDigits = 9

var (
	groupBytes  = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powersOfTen = [groupDigits + 1]uint64{1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}

	errBadDecimal = errors.New("a DECIMAL has a group of digits out of range")
)

func decimalWidth(digits, scale int) (int, error) {
	if digits < 1 || scale > digits {
		return 0, fmt.Errorf("DECIMAL(%d,%d) is not a type", digits, scale)
	}
	bytesOf := func(digits int) int { return digits/groupDigits*4 + groupBytes[digits%groupDigits] }
	return bytesOf(digits-scale) + bytesOf(scale), nil
}

// appendDecimal writes the number without quotes. value has decimalWidth bytes.
func appendDecimal(dst, value []byte, digits, scale int) ([]byte, error) {
	// The top bit is set for a positive number, and a negative one is inverted.
	var invert byte
	if value[0]&0x80 == 0 {
		invert, dst = 0xff, append(dst, '-')
	}
	flip, valid := byte(0x80), true
	group := func(count int) (n uint64) {
		for _, b := range value[:groupBytes[count]] {
			n, flip = n<<8|uint64(b^invert^flip), 0
		}
		value, valid = value[groupBytes[count]:], valid && n < powersOfTen[count]
		return n
	}

	start := len(dst)
	for left := digits - scale; left > 0; {
		count := (left-1)%groupDigits + 1
		n := group(count)
		if len(dst) > start {
			dst = change.AppendDigits(dst, uint32(n), count)
		} else if n > 0 {
			dst = strconv.AppendUint(dst, n, 10)
		}
		left -= count
	}
	if len(dst) == start {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		count := min(left, groupDigits)
		dst = change.AppendDigits(dst, uint32(group(count)), count)
	}
	if !valid {
		return nil, errBadDecimal
	}
	return dst, nil
}

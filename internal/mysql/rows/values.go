package rows

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"net/netip"
	"strings"

	"github.com/google/uuid"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

func (d *Decoder) appendValue(dst []byte, c *column, value []byte) (_ []byte, err error) {
	if c.compressed && len(value) > 0 {
		value, err = inflateColumn(value)
		if err != nil {
			return nil, err
		}
	}
	if len(value) < c.padTo {
		d.scratch = append(append(d.scratch[:0], value...), make([]byte, c.padTo-len(value))...)
		value = d.scratch
	}
	switch c.form {
	case unsignedForm:
		return change.AppendUint(dst, binlog.LittleEndian(value)), nil
	case textForm:
		return d.text.Append(dst, value, c.charset)
	case decimalForm:
		dst, err = appendDecimal(append(dst, '"'), value, c.digits, c.scale)
		return append(dst, '"'), err
	case floatForm:
		return AppendFloat(dst, value), nil
	case bitForm:
		return change.AppendUint(dst, binlog.BigEndian(value)), nil
	case yearForm:
		if value[0] == 0 {
			return append(dst, '0'), nil
		}
		return change.AppendUint(dst, 1900+uint64(value[0])), nil
	case binaryForm:
		return jsonwrite.AppendBase64(dst, value), nil
	case enumForm:
		return c.appendEnum(dst, binlog.LittleEndian(value))
	case setForm:
		return c.appendSet(dst, binlog.LittleEndian(value))
	case jsonForm:
		return appendJSON(dst, &node{jsonValue: storedJSON(value)}, len(value), d.plan.bareJSONDoubles)
	case vectorForm:
		return AppendVector(dst, value)
	case uuidForm:
		id, err := uuid.FromBytes(value)
		return jsonwrite.AppendString(dst, id.String()), err
	case inetForm:
		return appendAddress(dst, value)
	default:
		return c.appendTemporal(dst, value), nil
	}
}

// AppendFloat appends a FLOAT's four stored bytes, or a DOUBLE's eight.
func AppendFloat(dst, value []byte) []byte {
	if len(value) == 8 {
		return jsonwrite.AppendFloat(dst, math.Float64frombits(binary.LittleEndian.Uint64(value)), 64)
	}
	return jsonwrite.AppendFloat(dst, float64(math.Float32frombits(binary.LittleEndian.Uint32(value))), 32)
}

// AppendVector appends a VECTOR's stored bytes as an array of numbers.
func AppendVector(dst, value []byte) ([]byte, error) {
	if len(value)%4 != 0 {
		return nil, ErrDamaged
	}
	dst = append(dst, '[')
	for i := 0; i < len(value); i += 4 {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = AppendFloat(dst, value[i:i+4])
	}
	return append(dst, ']'), nil
}

func (c *column) appendLabel(dst []byte, index uint64) ([]byte, error) {
	if index >= uint64(len(c.labels)) || c.labels[index] == nil {
		return nil, ErrUnsureLabel
	}
	return append(dst, c.labels[index]...), nil
}

// appendEnum counts from 1; 0 is what an invalid value was stored as.
func (c *column) appendEnum(dst []byte, number uint64) (_ []byte, err error) {
	dst = append(dst, '"')
	if number > 0 {
		dst, err = c.appendLabel(dst, number-1)
	}
	return append(dst, '"'), err
}

func (c *column) appendSet(dst []byte, mask uint64) (_ []byte, err error) {
	dst = append(dst, '"')
	for start := len(dst); mask != 0 && err == nil; mask &= mask - 1 {
		// As in SELECT, an empty first label gets no comma after it.
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst, err = c.appendLabel(dst, uint64(bits.TrailingZeros64(mask)))
	}
	return append(dst, '"'), err
}

func appendAddress(dst, value []byte) ([]byte, error) {
	address, ok := netip.AddrFromSlice(value)
	if !ok {
		return nil, ErrDamaged
	}
	dst = append(dst, '"')
	start := len(dst)
	switch {
	case address.Is6() && binlog.BigEndian(value[:8])|binlog.BigEndian(value[8:12]) == 0 && value[12]|value[13] != 0:
		// MariaDB keeps the dotted form for IPv4-compatible addresses...
		dst = netip.AddrFrom4([4]byte(value[12:])).AppendTo(append(dst, "::"...))
	default:
		dst = address.AppendTo(dst)
		// ...and shortens even a single zero group.
		if text := ":" + string(dst[start:]) + ":"; address.Is6() && !strings.Contains(text, "::") {
			if left, right, found := strings.Cut(text, ":0:"); found {
				dst = append(dst[:start], strings.TrimPrefix(left, ":")+"::"+strings.TrimSuffix(right, ":")...)
			}
		}
	}
	return append(dst, '"'), nil
}

// inflateColumn reads a value of one of MariaDB's COMPRESSED columns.
func inflateColumn(value []byte) ([]byte, error) {
	const zlibMethod, unwrapped, lengthBytes = 0x80, 0x08, 0x07
	c := binlog.Cursor{Rest: value}
	header := c.Uint(1)
	if header == 0 {
		return c.Rest, nil
	}
	size := binlog.BigEndian(c.Take(header & lengthBytes))
	if header&0xf0 != zlibMethod || c.Short {
		return nil, fmt.Errorf("its compression header, %#x, is unknown", header)
	}
	var err error
	reader := flate.NewReader(bytes.NewReader(c.Rest))
	if header&unwrapped == 0 {
		reader, err = zlib.NewReader(bytes.NewReader(c.Rest))
	}
	if err != nil {
		return nil, err
	}
	plain, err := io.ReadAll(io.LimitReader(reader, int64(size)))
	if err == nil && uint64(len(plain)) != size {
		err = errors.New("it inflates to another size than it states")
	}
	return plain, err
}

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
			dst = change.AppendUint(dst, n)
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

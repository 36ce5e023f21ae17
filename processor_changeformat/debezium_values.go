package changeformat

import (
	"encoding/binary"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

type debeziumModes struct{ decimal, unsigned, time string }

// appendValue writes each type as Debezium's JSON converter does.
func (d *debezium) appendValue(dst []byte, c *column, value string) ([]byte, bool) {
	switch c.Kind {
	case change.KindInteger:
		if c.Size == 8 && c.Unsigned && d.modes.unsigned != modeExact {
			return d.appendUint64(dst, value)
		}
	case change.KindDecimal:
		return d.appendDecimal(dst, value, d.modes.decimal)
	case change.KindFloat:
		return appendDebeziumFloat(dst, c, value)
	case change.KindBits:
		return appendBits(dst, value, c.Length)
	case change.KindJSON:
		return appendDocument(dst, value, false), true
	case change.KindDate, change.KindTime, change.KindDateTime:
		count, isZero, ok := d.countOf(c, textOf(value))
		if isZero {
			return appendZeroDate(dst, c, "0"), ok
		}
		return strconv.AppendInt(dst, count, 10), ok
	case change.KindTimestamp:
		if strings.HasPrefix(value, zeroDate) {
			return appendZeroDate(dst, c, `"1970-01-01T00:00:00Z"`), true
		}
	case change.KindPoint, change.KindGeometry:
		return d.appendGeometry(dst, value, c.Kind == change.KindPoint)
	}
	return append(dst, value...), true
}

func (d *debezium) appendUint64(dst []byte, value string) ([]byte, bool) {
	if d.modes.unsigned == modePrecise {
		return d.appendDecimal(dst, value, modePrecise)
	}
	n, err := strconv.ParseUint(value, 10, 64)
	return strconv.AppendInt(dst, int64(n), 10), err == nil
}

func (d *debezium) appendDecimal(dst []byte, value, mode string) ([]byte, bool) {
	text := textOf(value)
	number, ok := parseDecimal(text)
	switch {
	case !ok:
		return append(dst, value...), isNotFinite(value)
	case mode == modeExact:
		return number.appendTo(dst), true
	case mode == modeString:
		return append(number.appendTo(append(dst, '"')), '"'), true
	case mode == modeDouble:
		f, _ := strconv.ParseFloat(text, 64)
		return appendJavaDouble(dst, f)
	}
	d.unscaled.SetString(number.sign+number.whole+number.fraction, 10)
	return jsonwrite.AppendBase64(dst, d.twosComplement(&d.unscaled)), true
}

// twosComplement is Java's BigInteger.toByteArray. It overwrites n.
func (d *debezium) twosComplement(n *big.Int) []byte {
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	d.scratch.bytes = append(d.scratch.bytes[:0], make([]byte, n.BitLen()/8+1)...)
	data := n.FillBytes(d.scratch.bytes)
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return data
}

func appendDebeziumFloat(dst []byte, c *column, value string) ([]byte, bool) {
	switch {
	case c.Size == 4 && c.Length > 0: // Debezium takes FLOAT(M,D) for a 64-bit float
		f, err := strconv.ParseFloat(value, 32)
		dst, ok := appendJavaDouble(dst, f)
		return dst, ok && err == nil
	case isNotFinite(value):
		return append(dst, value...), true
	}
	return appendJavaNumber(dst, textOf(value))
}

func appendBits(dst []byte, value string, length int) ([]byte, bool) {
	n, err := strconv.ParseUint(value, 10, 64)
	if length <= 1 {
		return strconv.AppendBool(dst, n != 0), err == nil
	}
	var data [8]byte
	binary.LittleEndian.PutUint64(data[:], n)
	return jsonwrite.AppendBase64(dst, data[:min((length+7)/8, len(data))]), err == nil
}

// countOf gives a DATE in days, and a TIME or DATETIME in microseconds or milliseconds.
func (d *debezium) countOf(c *column, text string) (count int64, isZero, ok bool) {
	const secondsPerDay = 24 * 60 * 60
	switch c.Kind {
	case change.KindDate:
		count, isZero, ok = parseDate(text)
		count /= secondsPerDay
	case change.KindTime:
		count, ok = parseClock(text)
		if d.modes.time == modeConnect {
			count /= 1000
		}
	default:
		count, isZero, ok = parseDateTime(text)
		if c.Scale <= 3 || d.modes.time == modeConnect {
			count = time.UnixMicro(count).UnixMilli() // rounds down before 1970 too
		}
	}
	return count, isZero, ok
}

func appendZeroDate(dst []byte, c *column, epoch string) []byte {
	if c.NotNull {
		return append(dst, epoch...)
	}
	return append(dst, null...)
}

// appendGeometry splits MySQL's form: four bytes of SRID, then WKB.
func (d *debezium) appendGeometry(dst []byte, value string, isPoint bool) ([]byte, bool) {
	const sridSize, wkbHeader = 4, 5
	data, ok := d.scratch.decodeBase64(value)
	if !ok || len(data) < sridSize+wkbHeader {
		return dst, false
	}
	srid, wkb := binary.LittleEndian.Uint32(data), data[sridSize:]
	dst = append(dst, '{')
	if isPoint {
		if len(wkb) != wkbHeader+16 || wkb[0] != 1 { // MySQL stores little-endian only
			return dst, false
		}
		for i, name := range [...]string{`"x":`, `"y":`} {
			dst, ok = appendJavaDouble(append(dst, name...), math.Float64frombits(binary.LittleEndian.Uint64(wkb[wkbHeader+8*i:])))
			if !ok {
				return dst, false
			}
			dst = append(dst, ',')
		}
	}
	dst = append(jsonwrite.AppendBase64(append(dst, `"wkb":`...), wkb), `,"srid":`...)
	return append(appendNullIfZero(dst, srid), '}'), true
}

func appendNullIfZero(dst []byte, n uint32) []byte {
	if n == 0 {
		return append(dst, null...)
	}
	return strconv.AppendUint(dst, uint64(n), 10)
}

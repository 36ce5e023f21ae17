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

// debeziumValues writes each type as Debezium's JSON converter does.
type debeziumValues struct {
	modes   debeziumModes
	scratch *scratch
}

func (v debeziumValues) converterFor(c *change.Column) converter {
	// What a zero date becomes.
	zeroCount, zeroText := null, null
	if c.NotNull {
		zeroCount, zeroText = "0", `"1970-01-01T00:00:00Z"`
	}
	isUint64 := c.Kind == change.KindInteger && c.Size == 8 && c.Unsigned
	switch {
	case c.Kind == change.KindDecimal:
		return v.decimal(v.modes.decimal)
	case isUint64 && v.modes.unsigned == modePrecise:
		return v.decimal(modePrecise)
	case isUint64 && v.modes.unsigned == modeLong:
		return wrapUnsigned
	case c.Kind == change.KindFloat && c.Size == 4 && c.Length > 0:
		return widenFloat
	case c.Kind == change.KindFloat:
		return debeziumFloat
	case c.Kind == change.KindBits:
		return debeziumBits(c.Length)
	case c.Kind == change.KindJSON:
		return documentAsString(false)
	case c.Kind == change.KindDate:
		return debeziumDate(zeroCount)
	case c.Kind == change.KindTime:
		return debeziumTime(v.modes.time == modeConnect)
	case c.Kind == change.KindDateTime:
		return debeziumDateTime(zeroCount, v.modes.time == modeConnect || c.Scale <= 3)
	case c.Kind == change.KindTimestamp:
		return debeziumTimestamp(zeroText)
	case c.Kind == change.KindPoint, c.Kind == change.KindGeometry:
		return v.geometry(c.Kind == change.KindPoint)
	}
	return unchanged
}

func (v debeziumValues) decimal(mode string) converter {
	var unscaled big.Int
	return func(dst []byte, value string) ([]byte, bool) {
		text := textOf(value)
		d, ok := parseDecimal(text)
		switch {
		case !ok:
			return append(dst, value...), isNotFinite(value)
		case mode == modeExact:
			return d.appendTo(dst), true
		case mode == modeString:
			return append(d.appendTo(append(dst, '"')), '"'), true
		case mode == modeDouble:
			f, _ := strconv.ParseFloat(text, 64)
			return appendJavaDouble(dst, f)
		}
		unscaled.SetString(d.sign+d.whole+d.fraction, 10)
		return jsonwrite.AppendBase64(dst, v.twosComplement(&unscaled)), true
	}
}

// twosComplement is Java's BigInteger.toByteArray. It overwrites n.
func (v debeziumValues) twosComplement(n *big.Int) []byte {
	negative := n.Sign() < 0
	if negative {
		n.Not(n)
	}
	v.scratch.bytes = append(v.scratch.bytes[:0], make([]byte, n.BitLen()/8+1)...)
	data := n.FillBytes(v.scratch.bytes)
	if negative {
		for i := range data {
			data[i] = ^data[i]
		}
	}
	return data
}

func wrapUnsigned(dst []byte, value string) ([]byte, bool) {
	n, err := strconv.ParseUint(value, 10, 64)
	return strconv.AppendInt(dst, int64(n), 10), err == nil
}

func debeziumFloat(dst []byte, value string) ([]byte, bool) {
	if isNotFinite(value) {
		return append(dst, value...), true
	}
	return appendJavaNumber(dst, textOf(value))
}

// widenFloat is for FLOAT(M,D), which Debezium takes for a 64-bit float.
func widenFloat(dst []byte, value string) ([]byte, bool) {
	f, err := strconv.ParseFloat(value, 32)
	if err != nil {
		return dst, false
	}
	return appendJavaDouble(dst, f)
}

func debeziumBits(length int) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		n, err := strconv.ParseUint(value, 10, 64)
		if length <= 1 {
			return strconv.AppendBool(dst, n != 0), err == nil
		}
		var data [8]byte
		binary.LittleEndian.PutUint64(data[:], n)
		return jsonwrite.AppendBase64(dst, data[:min((length+7)/8, len(data))]), err == nil
	}
}

func debeziumDate(zero string) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		const secondsPerDay = 24 * 60 * 60
		d, ok := parseDate(textOf(value))
		if !ok || d.isZero() {
			return append(dst, zero...), ok
		}
		seconds, ok := d.unix()
		return strconv.AppendInt(dst, seconds/secondsPerDay, 10), ok
	}
}

func debeziumTime(inMilliseconds bool) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		count, ok := parseClock(textOf(value))
		if inMilliseconds {
			count /= 1000
		}
		return strconv.AppendInt(dst, count, 10), ok
	}
}

func debeziumDateTime(zero string, inMilliseconds bool) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		count, isZero, ok := parseDateTime(textOf(value))
		if isZero {
			return append(dst, zero...), ok
		}
		if inMilliseconds {
			count = time.UnixMicro(count).UnixMilli() // rounds down before 1970 too
		}
		return strconv.AppendInt(dst, count, 10), ok
	}
}

func debeziumTimestamp(zero string) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		if strings.HasPrefix(value, zeroDate) {
			value = zero
		}
		return append(dst, value...), true
	}
}

// geometry splits MySQL's form: four bytes of SRID, then WKB.
func (v debeziumValues) geometry(isPoint bool) converter {
	const sridSize, wkbHeader = 4, 5
	return func(dst []byte, value string) ([]byte, bool) {
		data, ok := v.scratch.decodeBase64(value)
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
		if srid == 0 {
			return append(dst, `null}`...), true
		}
		return append(strconv.AppendUint(dst, uint64(srid), 10), '}'), true
	}
}

package rows

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/mysql/binlog"
)

// nanosPerUnit is by the bytes of a stored fraction, each of which holds two digits.
var nanosPerUnit = [...]int{0, 1e7, 1e5, 1e3}

func (c *column) appendTemporal(dst, value []byte) []byte {
	m := change.Moment{Digits: c.scale}
	switch c.form {
	case dateForm:
		n := int(binlog.LittleEndian(value))
		m.Year, m.Month, m.Day = n>>9, n>>5&15, n&31
		return m.AppendDate(dst)
	case dateTimeForm:
		setDateTime(&m, binlog.BigEndian(value[:5])&^(1<<39))
		m.Nanosecond = int(binlog.BigEndian(value[5:])) * nanosPerUnit[len(value)-5]
		return m.AppendDateTime(dst, 'T')
	case timeForm:
		// Whole and fraction together are one number, offset so that it sorts.
		fractionBits := 8 * (len(value) - 3)
		n := takeSign(&m, int64(binlog.BigEndian(value))-1<<(23+fractionBits))
		setClock(&m, n>>fractionBits)
		m.Nanosecond = int(n&(1<<fractionBits-1)) * nanosPerUnit[len(value)-3]
		return m.AppendTime(dst)
	case timestampForm:
		return appendTimestamp(dst, binlog.BigEndian(value[:4]), int(binlog.BigEndian(value[4:]))*nanosPerUnit[len(value)-4], c.scale)
	}
	return c.appendOldTemporal(dst, value)
}

func takeSign(m *change.Moment, n int64) uint64 {
	m.Negative = n < 0
	return uint64(max(n, -n))
}

func setClock(m *change.Moment, n uint64) {
	m.Hour, m.Minute, m.Second = int(n>>12), int(n>>6&63), int(n&63)
}

func setDateTime(m *change.Moment, n uint64) {
	setClock(m, n&(1<<17-1))
	months := int(n >> 22)
	m.Year, m.Month, m.Day = months/13, months%13, int(n>>17&31)
}

func appendTimestamp(dst []byte, seconds uint64, nanoseconds, digits int) []byte {
	m := change.Moment{Digits: digits}
	if seconds != 0 || nanoseconds != 0 {
		m = change.MomentOf(time.Unix(int64(seconds), int64(nanoseconds)), digits)
	}
	return m.AppendTimestamp(dst)
}

// appendOldTemporal reads the formats from before MySQL 5.6, and MariaDB 5.3's
// with a fraction. Tables keep them until they are rebuilt.
func (c *column) appendOldTemporal(dst, value []byte) []byte {
	m := change.Moment{Digits: c.scale}
	var n uint64
	digit := func(base uint64) (d int) {
		d, n = int(n%base), n/base
		return d
	}
	unit, nanos := powersOfTen[c.scale], int(powersOfTen[9-c.scale])
	switch {
	case c.form == oldTimestampForm && c.scale == 0:
		return appendTimestamp(dst, binlog.LittleEndian(value), 0, 0)
	case c.form == oldTimestampForm:
		return appendTimestamp(dst, binlog.BigEndian(value[:4]), int(binlog.BigEndian(value[4:]))*nanos, c.scale)
	case c.form == oldTimeForm && c.scale == 0:
		n = takeSign(&m, binlog.Signed(value))
		m.Second, m.Minute, m.Hour = digit(100), digit(100), digit(1000)
		return m.AppendTime(dst)
	case c.form == oldTimeForm:
		const zero = 839 * 3600
		n = takeSign(&m, int64(binlog.BigEndian(value))-int64(zero*unit))
		m.Nanosecond, m.Second, m.Minute, m.Hour = digit(unit)*nanos, digit(60), digit(60), digit(1000)
		return m.AppendTime(dst)
	case c.scale == 0:
		n = binlog.LittleEndian(value)
		m.Second, m.Minute, m.Hour, m.Day, m.Month, m.Year = digit(100), digit(100), digit(100), digit(100), digit(100), digit(1e4)
	default:
		n = binlog.BigEndian(value)
		m.Nanosecond, m.Second, m.Minute, m.Hour = digit(unit)*nanos, digit(60), digit(60), digit(24)
		m.Day, m.Month, m.Year = digit(32), digit(13), digit(1e4)
	}
	return m.AppendDateTime(dst, 'T')
}

// endsNever reports whether a versioned table's row end is the largest value,
// which marks a current row. For a timestamp that is in 2038, or from
// MariaDB 11.5 in 2106.
func (c *column) endsNever(value []byte) bool {
	if len(value) == 7 {
		return binlog.BigEndian(value[:4])&math.MaxInt32 == math.MaxInt32 && binlog.BigEndian(value[4:]) == 999999
	}
	return binlog.BigEndian(value) == math.MaxUint64
}

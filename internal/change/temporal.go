package change

import (
	"encoding/binary"
	"fmt"
	"time"
)

// Moment holds the parts of a date or time. They are not checked, because
// MySQL has zero dates and times of more than 24 hours.
type Moment struct {
	Year, Month, Day     int
	Hour, Minute, Second int
	Nanosecond           int
	Negative             bool // of a TIME
	// Digits is how many fraction digits to write, from 0 to 9.
	Digits int
}

// MomentOf takes the parts of t in UTC.
func MomentOf(t time.Time, digits int) Moment {
	t = t.UTC()
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	return Moment{
		Year: year, Month: int(month), Day: day, Hour: hour, Minute: minute, Second: second,
		Nanosecond: t.Nanosecond(), Digits: digits,
	}
}

// AppendDate appends "2024-02-29", quotes included, as the rest do.
func (m *Moment) AppendDate(dst []byte) []byte { return append(m.date(append(dst, '"')), '"') }

// AppendTime appends "-838:59:59.50".
func (m *Moment) AppendTime(dst []byte) []byte {
	dst = append(dst, '"')
	if m.Negative {
		dst = append(dst, '-')
	}
	return append(m.clock(dst), '"')
}

// AppendDateTime appends "2024-02-29T12:00:01.500", with separator for the T.
func (m *Moment) AppendDateTime(dst []byte, separator byte) []byte {
	return append(m.clock(append(m.date(append(dst, '"')), separator)), '"')
}

// AppendTimestamp appends "2024-02-29T12:00:01.500Z".
func (m *Moment) AppendTimestamp(dst []byte) []byte {
	return append(m.clock(append(m.date(append(dst, '"')), 'T')), 'Z', '"')
}

func (m *Moment) date(dst []byte) []byte {
	if uint(m.Year) > 9999 || uint(m.Month) > 99 || uint(m.Day) > 99 {
		return fmt.Appendf(dst, "%.4d-%02d-%02d", m.Year, m.Month, m.Day)
	}
	year := uint(m.Year)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint16(dst, twoDigits[year/100]), threeParts(int(year%100), m.Month, m.Day, '-'))
}

// threeParts is the eight bytes of a text such as 12:00:01.
func threeParts(first, second, third int, separator uint64) uint64 {
	return uint64(twoDigits[first]) | uint64(twoDigits[second])<<24 | uint64(twoDigits[third])<<48 | separator<<16 | separator<<40
}

func (m *Moment) clock(dst []byte) []byte {
	if uint(m.Hour) > 99 || uint(m.Minute) > 99 || uint(m.Second) > 99 {
		dst = fmt.Appendf(dst, "%02d:%02d:%02d", m.Hour, m.Minute, m.Second)
	} else {
		dst = binary.LittleEndian.AppendUint64(dst, threeParts(m.Hour, m.Minute, m.Second, ':'))
	}
	if m.Digits == 0 {
		return dst
	}
	dst = AppendDigits(append(dst, '.'), uint32(m.Nanosecond), 9)
	return dst[:len(dst)-9+m.Digits]
}

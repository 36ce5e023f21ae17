package record

import (
	"fmt"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/change"
)

// appendTimestamp writes Unix seconds and microseconds.
func appendTimestamp(dst []byte, seconds int64, micros int, source sourceType) ([]byte, error) {
	const limit = 1e13 // past PostgreSQL's last year
	if seconds < -limit || seconds > limit || micros < 0 || micros >= 1e6 {
		return dst, fmt.Errorf("%d seconds and %d microseconds are no timestamp", seconds, micros)
	}
	var m change.Moment // MySQL's 0 is its zero date
	if seconds != 0 || micros != 0 || !source.isMySQL() {
		m = change.MomentOf(time.Unix(seconds, int64(micros)*1000), fractionDigits(micros*1000))
	}
	return m.AppendTimestamp(dst), nil
}

// fractionDigits leaves out trailing zeros: the record lacks the column's own count.
func fractionDigits(nanoseconds int) int {
	if nanoseconds == 0 {
		return 0
	}
	digits := 9
	for ; nanoseconds%10 == 0; nanoseconds /= 10 {
		digits--
	}
	return digits
}

// The parts that a DateTime may have, as bits in the schema's order.
const (
	hasYear = 1 << iota
	hasMonth
	hasDay
	hasHour
	hasMinute
	hasSecond

	hasDate  = hasYear | hasMonth | hasDay
	hasClock = hasHour | hasMinute | hasSecond
)

// dateTime is the schema's DateTime, which is a date, a time, both, a year or
// an interval according to the parts that it has.
type dateTime struct {
	change.Moment
	has int
}

func (t *dateTime) read(r *reader, fractionUnit int) error {
	var parts [7]int
	for i := range parts {
		if r.present() {
			parts[i] = r.int()
			t.has |= 1 << i
		}
	}
	t.has &= hasDate | hasClock
	// A negative time or interval negates its parts, and the first may be 0.
	first, isDate := 0, t.has&hasDate == hasDate
	if isDate || t.has == hasYear {
		first = 1 // a year before the era keeps its sign
	}
	for i := first; i < len(parts); i++ {
		if parts[i] < 0 {
			parts[i], t.Negative = -parts[i], true
		}
	}
	t.Year, t.Month, t.Day, t.Hour, t.Minute, t.Second = parts[0], parts[1], parts[2], parts[3], parts[4], parts[5]
	t.Nanosecond = parts[6] * fractionUnit
	if t.Nanosecond != 0 {
		t.Digits = fractionDigits(t.Nanosecond)
		t.has |= hasSecond
	}
	if t.Nanosecond >= 1e9 || t.Minute > 59 || t.Second > 60 || isDate && (t.Negative || t.Month > 12 || t.Day > 31 || t.Hour > 24) {
		return fmt.Errorf("a part of the date or time %v is out of range", parts)
	}
	return nil
}

func (t *dateTime) appendTo(dst []byte) ([]byte, error) {
	interval := `"P` // as in ISO 8601
	if t.Negative {
		interval = `"-P`
	}
	switch date, clock := t.has&hasDate, t.has&hasClock != 0; {
	case date == hasDate && clock:
		return t.AppendDateTime(dst, 'T'), nil
	case date == hasDate:
		return t.AppendDate(dst), nil
	case date == 0 && clock:
		return t.AppendTime(dst), nil
	case t.has == hasYear:
		return strconv.AppendInt(dst, int64(t.Year), 10), nil
	case t.has == hasYear|hasMonth:
		return fmt.Appendf(append(dst, interval...), `%dY%dM"`, t.Year, t.Month), nil
	case date == hasDay:
		dst = fmt.Appendf(append(dst, interval...), "%dDT%dH%dM%d", t.Day, t.Hour, t.Minute, t.Second)
		if t.Digits > 0 {
			dst = change.AppendDigits(append(dst, '.'), uint32(t.Nanosecond), 9)
			dst = dst[:len(dst)-9+t.Digits]
		}
		return append(dst, `S"`...), nil
	}
	return dst, errPartsMissing
}

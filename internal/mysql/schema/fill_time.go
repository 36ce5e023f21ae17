package schema

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/timetext"
)

var (
	// Each gives the year, month, day, hour, minute, second and fraction.
	dateTimeForm        = regexp.MustCompile(`^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d{1,6}))?)?)?$`)
	compactDateTimeForm = regexp.MustCompile(`^([1-9]\d{3})(\d\d)(\d\d)(?:(\d\d)(\d\d)(\d\d)(?:\.(\d{1,6}))?)?$`)
	// Each gives the sign, hour, minute, second and fraction.
	timeForm        = regexp.MustCompile(`^(-?)(\d{1,3}):([0-5]?\d)(?::([0-5]?\d)(?:\.(\d{1,6}))?)?$`)
	compactTimeForm = regexp.MustCompile(`^(-?)(?:(\d{1,3}?)??([0-5]\d))??([0-5]\d|0)(?:\.(\d{1,6}))?$`)
)

// temporalParts matches the default with the first form that fits, or returns nil.
func (f *filler) temporalParts(forms ...*regexp.Regexp) []string {
	text := f.plainText()
	if f.value.kind == temporalLiteral {
		text = f.value.text
	}
	for _, form := range forms {
		if parts := form.FindStringSubmatch(text); parts != nil {
			return parts[1:]
		}
	}
	return nil
}

// atoi is 0 for a part that is left out.
func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// fraction is what the column keeps of a fraction of a second.
func (f *filler) fraction(nanoseconds int) (kept time.Duration, ok bool) {
	if f.column.Scale > 6 {
		return 0, false
	}
	given, unit := time.Duration(nanoseconds), time.Duration(math.Pow10(9-f.column.Scale))
	rounds := f.query.SQLMode&modeTruncateFractions == 0
	if f.dialect.MariaDB {
		rounds = f.query.SQLMode&modeRoundFractions != 0
	}
	if rounds {
		return given.Round(unit), true
	}
	return given.Truncate(unit), !f.dialect.isGuess || given.Truncate(unit) == given.Round(unit)
}

func nanosecondsOf(fraction string) int { return atoi((fraction + "000000000")[:9]) }

func (f *filler) time() string {
	parts := f.temporalParts(timeForm)
	if f.value.kind != temporalLiteral && parts == nil {
		parts = f.temporalParts(compactTimeForm)
	}
	if parts == nil {
		return ""
	}
	fraction, ok := f.fraction(nanosecondsOf(parts[4]))
	span := time.Duration(atoi(parts[1])*3600+atoi(parts[2])*60+atoi(parts[3]))*time.Second + fraction
	if !ok || span > 839*time.Hour-time.Second || span == 0 && parts[0] == "-" {
		return ""
	}
	m := change.Moment{
		Negative: parts[0] == "-", Hour: int(span / time.Hour), Minute: int(span / time.Minute % 60), Second: int(span / time.Second % 60),
		Nanosecond: int(span % time.Second), Digits: f.column.Scale,
	}
	return string(m.AppendTime(nil))
}

// dateTime is for DATE, DATETIME and TIMESTAMP.
func (f *filler) dateTime() string {
	if kind := f.value.kind; kind == nowLiteral || kind == utcNowLiteral || kind == todayLiteral {
		return f.present()
	}
	parts := f.temporalParts(dateTimeForm, compactDateTimeForm)
	if parts != nil && strings.Trim(strings.Join(parts, ""), "0") == "" || f.value.kind == numberLiteral && f.value.text == "0" {
		return f.moment(change.Moment{})
	}
	if parts == nil {
		return ""
	}
	given := change.Moment{Year: atoi(parts[0]), Month: atoi(parts[1]), Day: atoi(parts[2]), Hour: atoi(parts[3]), Minute: atoi(parts[4]), Second: atoi(parts[5])}
	wall := time.Date(given.Year, time.Month(given.Month), given.Day, given.Hour, given.Minute, given.Second, 0, time.UTC)
	fraction, ok := f.fraction(nanosecondsOf(parts[6]))
	if !ok || given.Year == 0 || change.MomentOf(wall, 0) != given || f.column.Type == "date" && atoi(parts[6]) != 0 {
		return ""
	}
	if f.column.Type == "timestamp" {
		wall, ok = f.instantOf(wall)
		// An expression is worked out in the zone of each session that inserts a row.
		ok = ok && !f.value.isExpression && wall.Unix() > 0 && wall.Unix() <= math.MaxInt32
	}
	if !ok || wall.Add(fraction).Year() > 9999 {
		return ""
	}
	return f.moment(change.MomentOf(wall.Add(fraction), 0))
}

// present is for a default that reads the clock, which stands still during a statement.
func (f *filler) present() string {
	session, l, c := f.query.Session, f.value, f.column
	if session == nil || f.isCopied || (l.kind == todayLiteral) != (c.Type == "date") || l.kind == utcNowLiteral && c.Type == "timestamp" {
		return ""
	}
	digits := l.digits
	if digits == 0 && l.kind == nowLiteral && f.dialect.MariaDB {
		digits = c.Scale
	}
	if digits > 0 && !session.HasMicroseconds || digits > c.Scale {
		return ""
	}
	now, ok := session.Time.Truncate(time.Second), true
	fraction := session.Time.Sub(now).Truncate(time.Duration(math.Pow10(9 - digits)))
	// An expression goes to a TIMESTAMP by way of the zone, which can have an hour twice.
	if l.kind != utcNowLiteral && (c.Type != "timestamp" || l.isExpression) {
		now, ok = f.wallOf(now)
		if ok && c.Type == "timestamp" {
			now, ok = f.instantOf(now)
			ok = ok && now.Unix() == session.Time.Unix()
		}
	}
	if !ok || c.Scale > 6 {
		return ""
	}
	return f.moment(change.MomentOf(now.Add(fraction), 0))
}

func (f *filler) moment(m change.Moment) string {
	m.Digits = f.column.Scale
	switch {
	case m.Digits > 6:
		return ""
	case f.column.Type == "date":
		return string(m.AppendDate(nil))
	case f.column.Type == "timestamp":
		return string(m.AppendTimestamp(nil))
	}
	return string(m.AppendDateTime(nil, 'T'))
}

// wallOf gives, as if in UTC, what the session's clock shows at an instant.
func (f *filler) wallOf(instant time.Time) (_ time.Time, ok bool) {
	return f.query.Session.convert(instant, false)
}

// instantOf is the opposite of wallOf.
func (f *filler) instantOf(wall time.Time) (_ time.Time, ok bool) {
	return f.query.Session.convert(wall, true)
}

func (s *Session) convert(t time.Time, toUTC bool) (_ time.Time, ok bool) {
	if s == nil || s.Zone == "" {
		return t, false
	}
	// A name means what the server's own tables say, however old those are.
	if zone, err := timetext.ParseZone(s.Zone); err == nil && (s.Zone[0] == '+' || s.Zone[0] == '-') {
		_, offset := t.In(zone).Zone()
		if toUTC {
			offset = -offset
		}
		return t.Add(time.Duration(offset) * time.Second), true
	}
	if s.Ask == nil {
		return t, false
	}
	from, to := "'+00:00'", fmt.Sprintf("_utf8mb4 X'%x'", s.Zone)
	if toUTC {
		from, to = to, from
	}
	rows, err := s.Ask(fmt.Sprintf("SELECT CONVERT_TZ('%s', %s, %s)", t.UTC().Format(time.DateTime), from, to))
	if err != nil || len(rows) != 1 {
		return t, false
	}
	converted, err := time.Parse(time.DateTime, rows[0][0])
	return converted, err == nil
}

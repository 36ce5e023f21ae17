package record

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/timetext"
)

// maxZones bounds the zones that a decoder remembers.
const maxZones = 1000

var errPartsMissing = errors.New("the parts that the value has make no date, time or interval")

func (d *Decoder) appendZonedTime(dst []byte) ([]byte, error) {
	var t dateTime
	err := t.read(&d.reader, d.header.fractionUnit())
	if err != nil {
		return dst, err
	}
	name := d.reader.bytes()
	z, known := d.zones[string(name)]
	if !known {
		meaning := d.catalog.Zones[strings.ToUpper(strings.TrimSpace(string(name)))]
		z, err = parseZone(cmp.Or(meaning, string(name)))
		if err != nil {
			return dst, fmt.Errorf("%w; fix: say what it means in time_zones", err)
		}
		if len(d.zones) == maxZones {
			clear(d.zones)
		}
		d.zones[string(name)] = z
	}
	switch {
	case z.location == nil:
		return t.appendTo(dst)
	case t.has&hasDate == hasDate:
		instant, err := t.in(z.location)
		m := change.MomentOf(instant, t.Digits)
		return m.AppendTimestamp(dst), err
	case t.has&hasDate != 0 || t.has == 0:
		return dst, errPartsMissing
	case z.offset == "":
		return dst, fmt.Errorf("a time with no date has no one offset in %s", name)
	}
	dst = t.AppendTime(dst)
	return append(append(dst[:len(dst)-1], z.offset...), '"'), nil
}

// in finds the one instant at which the zone's clocks showed t.
func (t *dateTime) in(location *time.Location) (time.Time, error) {
	wall := time.Date(t.Year, time.Month(t.Month), t.Day, t.Hour, t.Minute, t.Second, t.Nanosecond, time.UTC)
	if int(wall.Month()) != t.Month && t.Hour < 24 && t.Second < 60 {
		return wall, fmt.Errorf("%d-%02d-%02d is no date", t.Year, t.Month, t.Day)
	}
	found, count := timetext.InstantOf(wall, location)
	if count != 1 {
		return wall, fmt.Errorf("clocks in %s showed %s %d times, so its instant is unknown", location, wall.Format(time.DateTime), count)
	}
	return found, nil
}

// offsetPatterns take an offset with colons or without. With no sign it is east
// of Greenwich, as to the SDK.
var offsetPatterns = []*regexp.Regexp{
	regexp.MustCompile(`^(?:GMT|UTC)? *([+-]?)(\d\d?)(?::([0-5]?\d)(?::([0-5]?\d))?)?$`),
	regexp.MustCompile(`^(?:GMT|UTC)? *([+-]?)(\d\d?)([0-5]\d)([0-5]\d)?$`),
	regexp.MustCompile(`^(?:GMT|UTC|Z)()()()()$`),
}

// javaZones are those of Java's short names that mean nothing else. Its CST is
// Chicago and its BST is Dhaka, which a database's need not be.
var javaZones = map[string]string{
	"AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires", "BET": "America/Sao_Paulo", "CAT": "Africa/Harare",
	"CNT": "America/St_Johns", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa", "IET": "America/Indiana/Indianapolis",
	"JST": "Asia/Tokyo", "NET": "Asia/Yerevan", "PLT": "Asia/Karachi", "PNT": "America/Phoenix", "PRT": "America/Puerto_Rico",
}

var (
	zoneWord = regexp.MustCompile(`[A-Z]+`)
	// oddWords are those in the zones' paths that are not spelt with one capital.
	oddWords = strings.Fields("ACT au BajaNorte BajaSur ComodRivadavia DeNoronha DumontDUrville EasterIsland es GB GMT IN LHI McMurdo NSW of UCT US UTC")
)

// zone is the `timezone` of a TimestampWithTimeZone.
type zone struct {
	// location is nil where the record names no zone.
	location *time.Location
	// offset is as in "+08:00", and empty for a zone that goes by name.
	offset string
}

// CheckZone tells whether a name or an offset can stand for a record's zone.
func CheckZone(name string) error {
	_, err := parseZone(name)
	return err
}

func parseZone(name string) (zone, error) {
	upper := strings.ToUpper(strings.TrimSpace(name))
	if upper == "" {
		return zone{}, nil
	}
	for _, pattern := range offsetPatterns {
		if match := pattern.FindStringSubmatch(upper); match != nil {
			return fixedZone(name, match[1], match[2:])
		}
	}
	for _, spelling := range []string{cmp.Or(javaZones[upper], zoneWord.ReplaceAllStringFunc(upper, spell)), upper} {
		if location, err := time.LoadLocation(spelling); err == nil && location != time.Local {
			return zone{location: location}, nil
		}
	}
	return zone{}, fmt.Errorf("unknown time zone %.60q", name)
}

// spell gives a word the letter case that it has in the zone database.
func spell(word string) string {
	for _, odd := range oddWords {
		if strings.EqualFold(odd, word) {
			return odd
		}
	}
	return word[:1] + strings.ToLower(word[1:])
}

func fixedZone(name, sign string, parts []string) (zone, error) {
	seconds := 0
	for _, part := range parts {
		n, _ := strconv.Atoi(part) // an absent part is 0
		seconds = seconds*60 + n
	}
	if seconds >= 24*60*60 {
		return zone{}, fmt.Errorf("the time zone %q is a day or more from UTC", name)
	}
	if sign == "-" {
		seconds = -seconds
	}
	location := time.FixedZone(name, seconds)
	return zone{location: location, offset: strings.TrimSuffix(time.Time{}.In(location).Format("-07:00:00"), ":00")}, nil
}

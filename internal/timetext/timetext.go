// Package timetext reads a time or a time zone as users write it in a config or a command.
package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a bare image has no zone files
)

// Forms lists what Parse accepts, for docs and errors.
const Forms = "RFC 3339, `2026-01-02 15:04:05`, or Unix seconds or milliseconds"

// Time is a parsed time.
type Time struct {
	time.Time
	// AssumedUTC is set when the text had no zone, which the log should say.
	AssumedUTC bool
}

func (t Time) String() string {
	if t.AssumedUTC {
		return t.Format(time.RFC3339Nano) + " (no zone was given, so it is read as UTC)"
	}
	return t.Format(time.RFC3339Nano)
}

// Unix times are taken from 2001 to 2286. A shorter number is more likely a
// date such as 20260102, and a guess would move the start by decades.
const leastSeconds, mostSeconds = 1_000_000_000, 9_999_999_999

// Parse refuses forms that can be read two ways, such as 01/02/2026.
func Parse(text string) (Time, error) {
	text = strings.TrimSpace(text)
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		switch {
		case n >= leastSeconds && n <= mostSeconds:
			return Time{Time: time.Unix(n, 0).UTC()}, nil
		case n/1000 >= leastSeconds && n/1000 <= mostSeconds:
			return Time{Time: time.UnixMilli(n).UTC()}, nil
		}
		return Time{}, fmt.Errorf("%s is not Unix seconds (10 digits) or milliseconds (13 digits)", text)
	}
	normal := strings.NewReplacer(" UTC", "Z", " Z", "Z", " +", "+", " -", "-", "T", " ", "/", "-").Replace(strings.ToUpper(text))
	for _, layout := range []string{"2006-1-2 15:04:05", "2006-1-2 15:04", "2006-1-2"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(layout+zone, normal); err == nil {
				return Time{Time: t, AssumedUTC: zone == ""}, nil
			}
		}
	}
	return Time{}, fmt.Errorf("%q is not a time in a form that has one meaning: use %s", text, Forms)
}

var zoneOffset = regexp.MustCompile(`^(?i:GMT|UTC)?(?:([+-])(0?\d|1[0-4])(?::?([0-5]\d))?)?$`)

// ParseZone reads a zone's name, or an offset as MySQL or Java writes it.
func ParseZone(text string) (*time.Location, error) {
	text = strings.TrimSpace(text)
	if match := zoneOffset.FindStringSubmatch(text); match != nil && text != "" {
		hours, _ := strconv.Atoi(match[1] + match[2])
		minutes, _ := strconv.Atoi(match[1] + match[3])
		return time.FixedZone(text, hours*3600+minutes*60), nil
	}
	// An abbreviation such as CST or EST means different things to different systems.
	if zone, err := time.LoadLocation(text); err == nil && (strings.Contains(text, "/") || text == "PRC") {
		return zone, nil
	}
	return nil, fmt.Errorf("%q is not a time zone: write a name such as Asia/Shanghai, in that letter case, or UTC, or an offset such as +08:00", text)
}

// InstantOf finds when zone's clocks show what wall shows in UTC. count is 1, or
// else 0 in an hour that the clocks skip and 2 in one that they repeat.
func InstantOf(wall time.Time, zone *time.Location) (instant time.Time, count int) {
	offsetAt := func(shift time.Duration) time.Duration {
		_, seconds := wall.Add(shift).In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	// The offsets of the day before and the day after cover any change of clocks.
	offsets := [...]time.Duration{offsetAt(-24 * time.Hour), offsetAt(24 * time.Hour)}
	if offsets[0] == offsets[1] {
		return wall.Add(-offsets[0]), 1
	}
	for _, offset := range offsets {
		if offsetAt(-offset) == offset {
			instant, count = wall.Add(-offset), count+1
		}
	}
	return instant, count
}

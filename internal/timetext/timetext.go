// Package timetext reads a time as users write it in a config or a command.
package timetext

import (
	"fmt"
	"strconv"
	"strings"
	"time"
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

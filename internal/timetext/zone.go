package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // a bare image has no zone files
)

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

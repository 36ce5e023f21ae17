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

package record

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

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

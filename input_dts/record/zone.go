package record

import (
	"cmp"
	"errors"
	"fmt"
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

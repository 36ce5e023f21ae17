package point

import (
	"fmt"
	"math"
	"math/big"
	"strconv"
	"time"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/sluice/sluice/internal/fields"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/timetext"
)

const (
	fieldTimeUnit = "time_unit"
	fieldTimeZone = "time_zone"

	// The range that InfluxDB takes.
	latest, earliest = math.MaxInt64 - 1, math.MinInt64 + 2
)

var (
	unitNames = []string{"auto", "s", "ms", "us", "ns"}
	units     = map[string]time.Duration{"s": time.Second, "ms": time.Millisecond, "us": time.Microsecond, "ns": time.Nanosecond}
)

// TimeFormat says how to read a time. The zero value reads the unit from the
// size of the number, and a date with no zone as UTC.
type TimeFormat struct {
	Unit time.Duration
	Zone *time.Location
}

// TimeFields are the settings that ReadTimeFormat reads.
func TimeFields() []*service.ConfigField {
	return []*service.ConfigField{
		fields.NewEnum(fieldTimeUnit, unitNames...).
			Description("The unit of a time that is a number. `auto` reads it from the size: seconds below 1e10, milliseconds below 1e13, microseconds below 1e16, otherwise nanoseconds.").
			Default("auto").Advanced(),
		service.NewStringField(fieldTimeZone).
			Description("The zone of a time that is a date with no zone of its own, such as a DATETIME column.").
			Default("UTC").Advanced(),
	}
}

// ReadTimeFormat reads TimeFields.
func ReadTimeFormat(f fields.Reader) TimeFormat {
	zone, err := timetext.ParseZone(f.String(fieldTimeZone))
	f.Check(fieldTimeZone, err)
	return TimeFormat{Unit: units[f.Enum(fieldTimeUnit, unitNames...)], Zone: zone}
}

// For returns the format of one message, whose MetaTimeUnit, if it has one, has the last word.
func (f TimeFormat) For(unit string) TimeFormat {
	if units[unit] != 0 {
		f.Unit = units[unit]
	}
	return f
}

// SizeMisleads reports whether a time in nanoseconds would be read in another
// unit, as any near 1970 would.
func SizeMisleads(nanoseconds int64) bool {
	return nanoseconds != 0 && unitBySize(nanoseconds) != time.Nanosecond
}

func unitBySize(n int64) time.Duration {
	switch {
	case -1e10 < n && n < 1e10:
		return time.Second
	case -1e13 < n && n < 1e13:
		return time.Millisecond
	case -1e16 < n && n < 1e16:
		return time.Microsecond
	}
	return time.Nanosecond
}

// Nanoseconds reads a number or a date. Null and "" are no time.
func (f TimeFormat) Nanoseconds(v Value) (int64, error) {
	if v.Text == "" {
		return 0, nil
	}
	if n, err := strconv.ParseInt(v.Text, 10, 64); err == nil {
		unit := int64(f.unitOf(n))
		if n > latest/unit || n < earliest/unit {
			return 0, outOfRange(v.Text)
		}
		return n * unit, nil
	}
	if jsonscan.IsNumber(v.Text) {
		return f.fromFraction(v.Text)
	}
	t, err := f.parseDate(v.Text)
	if err != nil {
		return 0, fmt.Errorf("the time %s is neither a number nor a date such as 2026-01-02T15:04:05Z", Quote(v.Text))
	}
	if t.After(time.Unix(0, latest)) || t.Before(time.Unix(0, earliest)) {
		return 0, outOfRange(v.Text)
	}
	return t.UnixNano(), nil
}

func (f TimeFormat) unitOf(n int64) time.Duration {
	if f.Unit != 0 {
		return f.Unit
	}
	return unitBySize(n)
}

func (f TimeFormat) fromFraction(number string) (int64, error) {
	value := exact(number)
	if value == nil {
		return 0, outOfRange(number)
	}
	n := new(big.Int).Quo(value.Num(), value.Denom())
	if n.IsInt64() {
		n.Quo(n.Mul(value.Num(), big.NewInt(int64(f.unitOf(n.Int64())))), value.Denom())
	}
	if !n.IsInt64() || n.Int64() > latest || n.Int64() < earliest {
		return 0, outOfRange(number)
	}
	return n.Int64(), nil
}

func (f TimeFormat) parseDate(text string) (time.Time, error) {
	// The two forms of a change event come first, for speed.
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	}
	t, err := time.Parse("2006-01-02T15:04:05", text)
	if err != nil {
		other, err := timetext.Parse(text)
		if err != nil || !other.AssumedUTC {
			return other.Time, err
		}
		t = other.Time
	}
	if f.Zone != nil {
		t = time.Date(t.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), f.Zone)
	}
	return t, nil
}

func outOfRange(text string) error {
	return fmt.Errorf("the time %s is not within the years 1678 to 2261 (see %s)", Quote(text), fieldTimeUnit)
}

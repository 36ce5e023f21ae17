package canalserver

import (
	"bytes"
	"time"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/timetext"
)

// In a form, 0 stands for any digit.
const (
	dateForm     = "0000-00-00"
	dateTimeForm = "0000-00-00 00:00:00"
)

var (
	errNoZone = failure.Stopf("canal writes a TIMESTAMP in the time zone of its JVM, and does not say which that is").
			WithFix("set %s to that zone, such as Asia/Shanghai or UTC", fieldTimeZone)
	errRepeatedHour = failure.Rejectf("the time falls in an hour that the canal server's zone has twice, so it is one of two instants").
			WithFix("start canal with -Duser.timezone=UTC and set %s: UTC", fieldTimeZone)
	errSkippedHour = failure.Rejectf("the time does not exist in the configured zone").
			WithFix("set %s to the zone of the canal server's JVM", fieldTimeZone)
)

func hasForm(text []byte, form string) bool {
	if len(text) != len(form) {
		return false
	}
	for i, c := range text {
		if c != form[i] && (form[i] != '0' || c-'0' > 9) {
			return false
		}
	}
	return true
}

func (*values) date(dst []byte, c *cell, _ *change.Column) ([]byte, error) {
	if !hasForm(c.value, dateForm) {
		return nil, errWrongForm
	}
	return append(append(append(dst, '"'), c.value...), '"'), nil
}

func (*values) time(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	clock, fraction, _ := bytes.Cut(c.value, []byte("."))
	if unsigned := bytes.TrimPrefix(clock, []byte("-")); !hasForm(unsigned, "00:00:00") && !hasForm(unsigned, "000:00:00") {
		return nil, errWrongForm
	}
	return endWithFraction(append(append(dst, '"'), clock...), fraction, column.Scale, `"`)
}

func (*values) dateTime(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	wall, fraction, _ := bytes.Cut(c.value, []byte("."))
	if !hasForm(wall, dateTimeForm) {
		return nil, errWrongForm
	}
	return endWithFraction(appendWithT(dst, wall), fraction, column.Scale, `"`)
}

func (v *values) timestamp(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	wall, fraction, _ := bytes.Cut(c.value, []byte("."))
	switch {
	case string(wall) == dateTimeForm: // the zero date has no zone
		return endWithFraction(appendWithT(dst, wall), fraction, column.Scale, `Z"`)
	case v.zone == nil:
		return nil, errNoZone
	case !hasForm(wall, dateTimeForm):
		return nil, errWrongForm
	}
	pair := func(at int) int { return int(wall[at]-'0')*10 + int(wall[at+1]-'0') }
	asUTC := time.Date(pair(0)*100+pair(2), time.Month(pair(5)), pair(8), pair(11), pair(14), pair(17), 0, time.UTC)
	instant, count := timetext.InstantOf(asUTC, v.zone)
	switch count {
	case 0:
		return nil, errSkippedHour
	case 2:
		return nil, errRepeatedHour
	}
	moment := change.MomentOf(instant, 0)
	dst = moment.AppendDateTime(dst, 'T')
	return endWithFraction(dst[:len(dst)-1], fraction, column.Scale, `Z"`)
}

func appendWithT(dst, wall []byte) []byte {
	return append(append(append(append(dst, '"'), wall[:len(dateForm)]...), 'T'), wall[len(dateForm)+1:]...)
}

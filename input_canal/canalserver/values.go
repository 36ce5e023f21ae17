package canalserver

import (
	"bytes"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/segmentio/asm/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/timetext"
)

// values turns canal's strings into JSON values. Errors never quote a value,
// since they are logged.
type values struct {
	server            versions
	zone              *time.Location
	acceptReplacement bool
	scratch           []byte
}

type encoder func(v *values, dst []byte, c *cell, column *change.Column) ([]byte, error)

var (
	errWrongForm = failure.Rejectf("the value is not of that type, so canal's definition of the table is out of date").
			WithFix("set canal.instance.tsdb.enable = true on the canal server")
	errDamagedText = failure.Rejectf("the text holds U+FFFD, which is what canal leaves of text in another charset than its own").
			WithFix("set canal.instance.connectionCharset to the column's charset, or read the table with mysql_binlog; if the database itself holds U+FFFD, set %s: true", fieldAcceptReplacement)
	errNotCarried = failure.Rejectf("canal does not carry this type intact").WithFix("read the table with mysql_binlog")
)

// encoders has each kind that a MySQL type can have.
var encoders = map[change.Kind]encoder{
	change.KindInteger: (*values).integer, change.KindYear: (*values).integer, change.KindBits: (*values).bit,
	change.KindDecimal: (*values).decimal, change.KindFloat: (*values).float,
	change.KindChar: (*values).text, change.KindVarChar: (*values).text, change.KindText: (*values).text,
	change.KindBinary: (*values).binary, change.KindVarBinary: (*values).binary, change.KindBlob: (*values).binary,
	change.KindPoint: (*values).binary, change.KindGeometry: (*values).binary,
	change.KindEnum: (*values).enum, change.KindSet: (*values).set, change.KindJSON: (*values).json,
	change.KindDate: (*values).date, change.KindTime: (*values).time,
	change.KindDateTime: (*values).dateTime, change.KindTimestamp: (*values).timestamp,
	change.KindVector: notCarried, change.KindUUID: notCarried, change.KindAddress: notCarried,
}

func notCarried(*values, []byte, *cell, *change.Column) ([]byte, error) { return nil, errNotCarried }

func (*values) integer(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	digits := c.value
	if len(digits) > 0 && digits[0] == '-' && !column.Unsigned {
		dst, digits = append(dst, '-'), digits[1:]
	}
	dst, ok := change.AppendUnsigned(dst, digits)
	if !ok {
		return nil, errWrongForm
	}
	return dst, nil
}

// bit reads a BIT(8) that is signed, as it is up to 1.1.0.
func (v *values) bit(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	if !bytes.HasPrefix(c.value, []byte("-")) {
		return v.integer(dst, c, column)
	}
	n, err := strconv.ParseInt(string(c.value), 10, 8)
	if err != nil || column.Length != 8 {
		return nil, errWrongForm
	}
	return strconv.AppendUint(dst, uint64(uint8(n)), 10), nil
}

func (*values) decimal(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	whole, fraction, _ := bytes.Cut(c.value, []byte("."))
	if !change.IsDigits(bytes.TrimPrefix(whole, []byte("-"))) {
		return nil, errWrongForm
	}
	return endWithFraction(append(append(dst, '"'), whole...), fraction, column.Scale, `"`)
}

// endWithFraction writes a point and exactly scale digits, if that drops only zeros, and then suffix.
func endWithFraction(dst, digits []byte, scale int, suffix string) ([]byte, error) {
	const maxScale = 38
	for len(digits) > scale && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	if len(digits) > scale || scale > maxScale || len(digits) > 0 && !change.IsDigits(digits) {
		return nil, errWrongForm
	}
	if scale > 0 {
		dst = append(append(dst, '.'), digits...)
	}
	for range scale - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, suffix...), nil
}

func (*values) float(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	const sqlReal = 7 // REAL is a FLOAT under the sql_mode REAL_AS_FLOAT
	width, sureDigits := 64, 15
	if column.Size == 4 || c.sqlType == sqlReal {
		width, sureDigits = 32, 6
	}
	if isShortest(c.value, sureDigits) {
		return append(dst, bytes.TrimSuffix(c.value, []byte(".0"))...), nil
	}
	f, err := strconv.ParseFloat(string(c.value), width)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return nil, errWrongForm
	}
	return jsonwrite.AppendFloat(dst, f, width), nil
}

// isShortest spots Java's plain form with so few digits that no other text of
// its length reads as the same number, which saves parsing and printing it.
func isShortest(text []byte, sureDigits int) bool {
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	return change.IsDigits(whole) && change.IsDigits(fraction) && len(whole)+len(fraction) <= sureDigits &&
		(whole[0] != '0' || len(whole) == 1 && !bytes.HasPrefix(fraction, []byte("000"))) &&
		(fraction[len(fraction)-1] != '0' || len(fraction) == 1)
}

// isBlob reports whether canal takes the column for bytes. Up to 1.1.4 a NULL has other codes.
func (c *cell) isBlob() bool {
	const sqlBlob, sqlVarbinary, sqlLongVarbinary = 2004, -3, -4
	return c.sqlType == sqlBlob || c.sqlType == sqlVarbinary || c.sqlType == sqlLongVarbinary
}

func (v *values) text(dst []byte, c *cell, _ *change.Column) ([]byte, error) {
	if !c.isBlob() {
		return v.appendText(dst, c.value)
	}
	// Canal takes a type such as VARCHAR(9) BINARY, or MariaDB's JSON, for bytes.
	if !v.readBytes(c.value) {
		return nil, errWrongForm
	}
	return v.appendText(dst, v.scratch)
}

func (v *values) appendText(dst, text []byte) ([]byte, error) {
	quoted, valid := jsonwrite.AppendUTF8(dst, text)
	if !valid || v.damaged(text) {
		return nil, errDamagedText
	}
	return quoted, nil
}

func (v *values) damaged(text []byte) bool {
	return !v.acceptReplacement && bytes.Contains(text, []byte("\uFFFD"))
}

// readBytes puts in scratch the bytes that canal sent as one character each.
func (v *values) readBytes(text []byte) (ok bool) {
	// Binary data leaves a branch no pattern to learn, so this loop has none.
	data, size := slices.Grow(v.scratch[:0], len(text)+1)[:len(text)+1], 0
	var lead, leads byte
	for _, c := range text {
		data[size] = c&0x7F | lead
		isLead := c >> 7 & (c >> 6)
		lead, leads = -isLead&(0x80|c<<6), leads|-isLead&c
		size += int(1 - isLead)
	}
	v.scratch = data[:size]
	return leads <= 0xC3 && utf8.Valid(text)
}

func (v *values) binary(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	if !v.readBytes(c.value) {
		return nil, errNotCarried
	}
	for column.Kind == change.KindBinary && len(v.scratch) < min(column.Length, math.MaxUint8) {
		v.scratch = append(v.scratch, 0)
	}
	return jsonwrite.AppendBase64(dst, v.scratch), nil
}

func (v *values) enum(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	index, err := strconv.ParseUint(string(c.value), 10, 16)
	if err != nil || int(index) > len(column.Labels) {
		return nil, errWrongForm
	}
	if index == 0 { // what MySQL stores for an invalid value
		return append(dst, `""`...), nil
	}
	v.scratch = append(v.scratch[:0], column.Labels[index-1]...)
	return v.appendText(dst, v.scratch)
}

func (v *values) set(dst []byte, c *cell, column *change.Column) ([]byte, error) {
	mask, err := strconv.ParseUint(string(c.value), 10, 64)
	if err != nil { // Java's long is negative with the 64th label, and up to 1.1.0 a byte with the 8th
		var signed int64
		signed, err = strconv.ParseInt(string(c.value), 10, 64)
		mask = uint64(signed)
		if len(column.Labels) == 8 && signed >= math.MinInt8 {
			mask &= math.MaxUint8
		}
	}
	if err != nil || bits.Len64(mask) > len(column.Labels) {
		return nil, errWrongForm
	}
	for v.scratch = v.scratch[:0]; mask != 0; mask &= mask - 1 {
		v.scratch = append(append(v.scratch, column.Labels[bits.TrailingZeros64(mask)]...), ',')
	}
	return v.appendText(dst, bytes.TrimSuffix(v.scratch, []byte(",")))
}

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

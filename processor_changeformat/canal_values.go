package changeformat

import (
	"bytes"
	"cmp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// appendValue writes the string that canal makes of each type.
func (c *canal) appendValue(dst []byte, of *column, value string) ([]byte, bool) {
	switch kind := of.Kind; {
	case (kind == change.KindDecimal || kind == change.KindFloat) && isNotFinite(value):
	case kind == change.KindDecimal:
		return appendCanalDecimal(dst, value)
	case kind == change.KindFloat:
		dst, ok := appendJavaNumber(append(dst, '"'), textOf(value))
		return append(dst, '"'), ok
	case kind == change.KindYear && value == "0":
		value = "0000"
	case kind == change.KindDateTime:
		return appendCanalDateTime(dst, value)
	case kind == change.KindTimestamp:
		return appendWallClock(dst, value, cmp.Or(c.zone, c.event.Zone, time.UTC))
	case kind == change.KindJSON:
		return appendDocument(dst, value, true), true
	case (kind == change.KindEnum || kind == change.KindSet) && of.Labels != nil:
		number, ok := of.numberOf(textOf(value))
		return append(strconv.AppendUint(append(dst, '"'), number, 10), '"'), ok
	case kind.IsBytes():
		return c.appendBytes(dst, value, kind == change.KindBinary)
	}
	return appendAsString(dst, value), true
}

// appendCanalDecimal drops the last digits, those that do not fill a group of nine,
// when they are all zero.
func appendCanalDecimal(dst []byte, value string) ([]byte, bool) {
	d, ok := parseDecimal(textOf(value))
	if !ok {
		return dst, false
	}
	if groups := len(d.fraction) / 9 * 9; d.fraction != "" && strings.TrimLeft(d.fraction[groups:], "0") == "" {
		d.fraction = d.fraction[:max(groups, 1)]
	}
	return append(d.appendTo(append(dst, '"')), '"'), true
}

func appendCanalDateTime(dst []byte, value string) ([]byte, bool) {
	day, clock, found := strings.Cut(value, "T")
	dst = append(append(append(dst, day...), ' '), clock...)
	return dst, found && day != "" && day[0] == '"' && day[len(day)-1]-'0' <= 9
}

func appendWallClock(dst []byte, value string, zone *time.Location) ([]byte, bool) {
	if wall, inUTC := strings.CutSuffix(value, `Z"`); inUTC && (zone == time.UTC || strings.HasPrefix(wall, zeroDate)) {
		dst, ok := appendCanalDateTime(dst, wall)
		return append(dst, '"'), ok
	}
	text := textOf(value)
	microseconds, isZero, ok := parseDateTime(text)
	if !ok || isZero {
		return dst, false
	}
	instant := time.UnixMicro(microseconds)
	_, offset := instant.In(zone).Zone()
	_, fraction, _ := strings.Cut(strings.TrimSuffix(text, "Z"), ".")
	wall := change.MomentOf(instant.Add(time.Duration(offset)*time.Second), min(len(fraction), 6))
	return wall.AppendDateTime(dst, ' '), true
}

// latin1 is the JSON text of the character that stands for each byte.
var latin1 = func() (table [256]struct {
	text [8]byte
	size int
}) {
	for b := range table {
		quoted := jsonwrite.AppendString(nil, string(utf8.AppendRune(nil, rune(b))))
		table[b].size = copy(table[b].text[:], quoted[1:len(quoted)-1])
	}
	return table
}()

// appendBytes writes a character for each byte. The binlog has a BINARY(n) without its padding.
func (c *canal) appendBytes(dst []byte, value string, padded bool) ([]byte, bool) {
	data, ok := c.scratch.decodeBase64(value)
	if padded {
		data = bytes.TrimRight(data, "\x00")
	}
	dst = append(dst, '"')
	for _, b := range data {
		// A copy of fixed size needs no branch and no call.
		dst = append(dst, latin1[b].text[:]...)[:len(dst)+latin1[b].size]
	}
	return append(dst, '"'), ok
}

// numberOf is the number that MySQL stores for the text of an ENUM or SET.
func (c *column) numberOf(text string) (number uint64, ok bool) {
	if c.Kind == change.KindEnum {
		number = uint64(c.numbers[text])
		return number, number != 0 || text == ""
	}
	if text == "" {
		return 0, true
	}
	for label := range strings.SplitSeq(text, ",") {
		if c.numbers[label] == 0 {
			return 0, false
		}
		number |= 1 << (c.numbers[label] - 1)
	}
	return number, true
}

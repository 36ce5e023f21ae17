package changeformat

import (
	"bytes"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// canalValues writes the strings that canal makes of each type.
type canalValues struct {
	zone    *time.Location
	scratch *scratch
}

func (v canalValues) converterFor(c *change.Column) converter {
	switch {
	case c.Kind == change.KindDecimal:
		return canalDecimal
	case c.Kind == change.KindFloat:
		return canalFloat
	case c.Kind == change.KindYear:
		return canalYear
	case c.Kind == change.KindDateTime:
		return canalDateTime
	case c.Kind == change.KindTimestamp:
		return v.timestamp
	case c.Kind == change.KindJSON:
		return documentAsString(true)
	case c.Kind == change.KindEnum && c.Labels != nil:
		return indexLabels(c.Labels).enum
	case c.Kind == change.KindSet && c.Labels != nil:
		return indexLabels(c.Labels).set
	case c.Kind.IsBytes():
		return v.bytes(c.Kind == change.KindBinary)
	}
	return asString
}

// canalDecimal drops the last digits, those that do not fill a group of nine,
// when they are all zero.
func canalDecimal(dst []byte, value string) ([]byte, bool) {
	d, ok := parseDecimal(textOf(value))
	if !ok {
		return append(dst, value...), isNotFinite(value)
	}
	if groups := len(d.fraction) / 9 * 9; d.fraction != "" && strings.TrimLeft(d.fraction[groups:], "0") == "" {
		d.fraction = d.fraction[:max(groups, 1)]
	}
	return append(d.appendTo(append(dst, '"')), '"'), true
}

func canalFloat(dst []byte, value string) ([]byte, bool) {
	if isNotFinite(value) {
		return append(dst, value...), true
	}
	dst, ok := appendJavaNumber(append(dst, '"'), textOf(value))
	return append(dst, '"'), ok
}

func canalYear(dst []byte, value string) ([]byte, bool) {
	if value == "0" {
		value = "0000"
	}
	return asString(dst, value)
}

func canalDateTime(dst []byte, value string) ([]byte, bool) {
	day, clock, found := strings.Cut(value, "T")
	dst = append(append(append(dst, day...), ' '), clock...)
	return dst, found && day != "" && day[0] == '"' && day[len(day)-1]-'0' <= 9
}

func (v canalValues) timestamp(dst []byte, value string) ([]byte, bool) {
	if wall, inUTC := strings.CutSuffix(value, `Z"`); inUTC && (v.zone == time.UTC || strings.HasPrefix(wall, zeroDate)) {
		dst, ok := canalDateTime(dst, wall)
		return append(dst, '"'), ok
	}
	text := textOf(value)
	microseconds, isZero, ok := parseDateTime(text)
	if !ok || isZero {
		return dst, false
	}
	instant := time.UnixMicro(microseconds)
	_, offset := instant.In(v.zone).Zone()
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

// bytes writes a character for each byte. The binlog has a BINARY(n) without its padding.
func (v canalValues) bytes(padded bool) converter {
	return func(dst []byte, value string) ([]byte, bool) {
		data, ok := v.scratch.decodeBase64(value)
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
}

// labels gives each label's number, from 1.
type labels map[string]int

func indexLabels(list []string) labels {
	numbers := make(labels, len(list))
	for i, label := range list {
		if numbers[label] == 0 {
			numbers[label] = i + 1
		}
	}
	return numbers
}

func appendQuotedNumber(dst []byte, n uint64) []byte {
	return append(strconv.AppendUint(append(dst, '"'), n, 10), '"')
}

func (l labels) enum(dst []byte, value string) ([]byte, bool) {
	label := textOf(value)
	number := l[label]
	return appendQuotedNumber(dst, uint64(number)), number != 0 || label == ""
}

func (l labels) set(dst []byte, value string) ([]byte, bool) {
	var mask uint64
	if text := textOf(value); text != "" {
		for label := range strings.SplitSeq(text, ",") {
			if l[label] == 0 {
				return dst, false
			}
			mask |= 1 << (l[label] - 1)
		}
	}
	return appendQuotedNumber(dst, mask), true
}

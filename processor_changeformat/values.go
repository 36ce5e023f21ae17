package changeformat

import (
	"bytes"
	"encoding/base64"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// textOf is the content of a JSON string, or any other value's JSON.
func textOf(value string) string { return jsonscan.ValueOf(value).Text }

func appendAsString(dst []byte, value string) []byte {
	switch value[0] {
	case '"':
		return append(dst, value...)
	case '{', '[':
		return jsonwrite.AppendString(dst, value)
	}
	return append(append(append(dst, '"'), value...), '"')
}

// appendDocument writes a JSON column's document inside a string, compact or
// with canal's space after each colon and comma. A document is so full of quotes
// that one plain pass is faster than jsonwrite's.
func appendDocument(dst []byte, value string, spaced bool) []byte {
	room := slices.Grow(dst, 2*len(value)+2)[:len(dst)+2*len(value)+2]
	room[len(dst)] = '"'
	end, inString, escaped := len(dst)+1, false, false
	for i := range len(value) {
		c := value[i]
		if c == '"' || c == '\\' {
			room[end] = '\\'
			end++
			inString = inString != (c == '"' && !escaped)
		}
		escaped = c == '\\' && !escaped
		room[end] = c
		if inString || c > ' ' {
			end++
		}
		if spaced && !inString && (c == ':' || c == ',') {
			room[end] = ' '
			end++
		}
	}
	return append(room[:end], '"')
}

// scratch is memory that a format reuses from value to value.
type scratch struct{ bytes []byte }

func (s *scratch) decodeBase64(value string) (_ []byte, ok bool) {
	text := textOf(value)
	var err error
	s.bytes, err = base64.StdEncoding.AppendDecode(emptied(s.bytes), unsafe.Slice(unsafe.StringData(text), len(text)))
	return s.bytes, err == nil && value[0] == '"'
}

// decimal is a number with no exponent. whole has no leading zero but a lone one.
type decimal struct{ sign, whole, fraction string }

func parseDecimal(text string) (d decimal, ok bool) {
	if strings.HasPrefix(text, "-") {
		d.sign, text = "-", text[1:]
	}
	d.whole, d.fraction, _ = strings.Cut(text, ".")
	for len(d.whole) > 1 && d.whole[0] == '0' {
		d.whole = d.whole[1:]
	}
	return d, change.IsDigits(d.whole) && (d.fraction == "" || change.IsDigits(d.fraction))
}

func (d decimal) appendTo(dst []byte) []byte {
	dst = append(append(dst, d.sign...), d.whole...)
	if d.fraction != "" {
		dst = append(append(dst, '.'), d.fraction...)
	}
	return dst
}

// appendJavaNumber rewrites a number's shortest text as Java prints a double.
func appendJavaNumber(dst []byte, text string) ([]byte, bool) {
	if d, ok := parseDecimal(text); ok && len(d.whole) <= 7 && (d.whole != "0" || !strings.HasPrefix(d.fraction, "000")) {
		if d.fraction == "" {
			d.fraction = "0"
		}
		return d.appendTo(dst), true
	}
	f, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return dst, false
	}
	return appendJavaDouble(dst, f)
}

// appendJavaDouble writes 1.0, 0.001, 1.0E-4 or 1.0E7. It fails on what JSON has
// no number for.
func appendJavaDouble(dst []byte, f float64) ([]byte, bool) {
	size := math.Abs(f)
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return dst, false
	}
	if size == 0 || size >= 1e-3 && size < 1e7 {
		dst = strconv.AppendFloat(dst, f, 'f', -1, 64)
		if f == math.Trunc(f) {
			dst = append(dst, ".0"...)
		}
		return dst, true
	}
	var buffer [32]byte
	digits, exponentText, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], f, 'e', -1, 64), []byte("e"))
	dst = append(dst, digits...)
	if bytes.IndexByte(digits, '.') < 0 {
		dst = append(dst, ".0"...)
	}
	exponent, _ := strconv.Atoi(string(exponentText))
	return strconv.AppendInt(append(dst, 'E'), int64(exponent), 10), true
}

// isNotFinite recognises the strings that stand for PostgreSQL's special numbers.
func isNotFinite(value string) bool {
	return value == `"NaN"` || value == `"Infinity"` || value == `"-Infinity"`
}

// zeroDate is how the JSON of a zero TIMESTAMP starts.
const zeroDate = `"0000-00-00`

func pair(text string) (n int, ok bool) {
	tens, ones := text[0]-'0', text[1]-'0'
	return int(tens)*10 + int(ones), tens <= 9 && ones <= 9
}

// parseDate counts from 1970. A date with a part that is zero is valid, as in MySQL, and has
// no count. It fails on a day that the calendar lacks, which ALLOW_INVALID_DATES lets in.
func parseDate(text string) (seconds int64, isZero, ok bool) {
	yearEnd := len(text) - len("-01-01")
	if yearEnd < 4 || yearEnd > 6 || text[yearEnd] != '-' || text[yearEnd+3] != '-' {
		return 0, false, false
	}
	year, err := strconv.Atoi(text[:yearEnd])
	month, monthOK := pair(text[yearEnd+1:])
	day, dayOK := pair(text[yearEnd+4:])
	t := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	isZero = year == 0 || month == 0 || day == 0
	return t.Unix(), isZero, err == nil && monthOK && dayOK && (isZero || month <= 12 && (day <= 28 || t.Day() == day))
}

// parseClock reads "-838:59:59.5". Digits past the sixth are dropped.
func parseClock(text string) (microseconds int64, ok bool) {
	text, negative := strings.CutPrefix(text, "-")
	text, fraction, _ := strings.Cut(text, ".")
	hourEnd := len(text) - len(":00:00")
	if hourEnd < 1 || hourEnd > 4 || text[hourEnd] != ':' || text[hourEnd+3] != ':' || !change.IsDigits(text[:hourEnd]) || fraction != "" && !change.IsDigits(fraction) {
		return 0, false
	}
	hours, _ := strconv.Atoi(text[:hourEnd])
	minutes, minutesOK := pair(text[hourEnd+1:])
	seconds, secondsOK := pair(text[hourEnd+4:])
	microseconds = int64(hours*3600 + minutes*60 + seconds)
	for i := range 6 {
		microseconds *= 10
		if i < len(fraction) {
			microseconds += int64(fraction[i] - '0')
		}
	}
	if negative {
		microseconds = -microseconds
	}
	return microseconds, minutesOK && secondsOK
}

// parseDateTime counts from 1970 in UTC. A zero date is valid and has no count.
func parseDateTime(text string) (microseconds int64, isZero, ok bool) {
	dateText, clockText, _ := strings.Cut(strings.TrimSuffix(text, "Z"), "T")
	midnight, isZero, dateOK := parseDate(dateText)
	clock, clockOK := parseClock(clockText)
	return midnight*1e6 + clock, isZero, dateOK && clockOK
}

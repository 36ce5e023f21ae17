package jsonscan

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Kind is the type of a JSON value.
type Kind uint8

// The kinds of value. An absent one is Null.
const (
	Null Kind = iota
	Bool
	Number
	Text
	Compound
)

func (k Kind) String() string {
	return [...]string{"null", "a boolean", "a number", "a string", "an object or array"}[k]
}

// Value is a JSON value with no digit lost.
type Value struct {
	Kind Kind
	// Text is a string's content, and any other value's JSON.
	Text string
}

// ValueOf reads valid JSON text, or an empty text as null.
func ValueOf(raw string) Value {
	if raw == "" {
		return Value{}
	}
	switch raw[0] {
	case 'n':
		return Value{}
	case 't', 'f':
		return Value{Bool, raw}
	case '"':
		return Value{Text, Unquote(raw)}
	case '{', '[':
		return Value{Compound, raw}
	}
	return Value{Number, raw}
}

// Unquote returns the content of a valid JSON string.
func Unquote(quoted string) string {
	rest := quoted[1 : len(quoted)-1]
	if strings.IndexByte(rest, '\\') < 0 {
		return rest
	}
	if strings.Contains(rest, `\u`) || !utf8.ValidString(rest) {
		var content string
		_ = json.Unmarshal([]byte(quoted), &content)
		return content
	}
	content := make([]byte, 0, len(rest))
	for {
		before, after, found := strings.Cut(rest, `\`)
		content = append(content, before...)
		if !found || after == "" {
			return String(content)
		}
		content, rest = append(content, unescaped[after[0]]), after[1:]
	}
}

var unescaped = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// Equal never converts between kinds, and compares numbers by value. An object
// or array equals only the same text.
func (v Value) Equal(other Value) bool {
	return v == other || v.Kind == Number && other.Kind == Number && CompareNumbers(v.Text, other.Text) == 0
}

// NumberLength measures the JSON number that text starts with. It is 0 if there is none.
func NumberLength(text string) int { return max(numberEnd(text, 0), 0) }

// IsNumber reports whether text is a JSON number.
func IsNumber(text string) bool { return numberEnd(text, 0) == len(text) }

// CompareNumbers orders two JSON numbers exactly, whatever their length.
func CompareNumbers(left, right string) int {
	if a, b := plainDigits(left), plainDigits(right); a > 0 && b > 0 {
		if a != b {
			return cmp.Compare(a, b)
		}
		for i := range min(len(left), len(right)) {
			if left[i] != right[i] {
				return cmp.Compare(left[i], right[i])
			}
		}
	}
	if left == right {
		return 0
	}
	a, b := splitNumber(left), splitNumber(right)
	if a.sign != b.sign || a.sign == 0 {
		return cmp.Compare(a.sign, b.sign)
	}
	if a.magnitude != b.magnitude {
		return a.sign * cmp.Compare(a.magnitude, b.magnitude)
	}
	for i := range max(len(a.whole)+len(a.fraction), len(b.whole)+len(b.fraction)) {
		if order := cmp.Compare(a.digit(i), b.digit(i)); order != 0 {
			return a.sign * order
		}
	}
	return 0
}

// plainDigits counts those before the point. It is 0 for a number with a sign or an exponent.
func plainDigits(text string) int {
	count := len(text)
	for i := range len(text) {
		if text[i] == '.' {
			count = i
		} else if text[i]-'0' > 9 {
			return 0
		}
	}
	return count
}

// decimal is sign × 0.DIGITS × 10^magnitude, where the digits are whole and then
// fraction, and the first is not zero.
type decimal struct {
	sign            int
	whole, fraction string
	magnitude       int64
}

func splitNumber(text string) decimal {
	d := decimal{sign: 1}
	if text[0] == '-' {
		d.sign, text = -1, text[1:]
	}
	d.whole = text
	for i := len(text) - 1; i > 0; i-- {
		if text[i] == '.' {
			d.whole, d.fraction = text[:i], d.whole[i+1:]
		} else if text[i] > '9' {
			d.magnitude, _ = strconv.ParseInt(text[i+1:], 10, 62) // saturates, and leaves room to add
			d.whole = text[:i]
		}
	}
	if d.whole != "0" {
		d.magnitude += int64(len(d.whole))
		return d
	}
	significant := strings.TrimLeft(d.fraction, "0")
	d.whole, d.fraction, d.magnitude = "", significant, d.magnitude-int64(len(d.fraction)-len(significant))
	if significant == "" {
		d.sign = 0
	}
	return d
}

func (d *decimal) digit(i int) byte {
	if i < len(d.whole) {
		return d.whole[i]
	}
	if rest := i - len(d.whole); rest < len(d.fraction) {
		return d.fraction[rest]
	}
	return '0'
}

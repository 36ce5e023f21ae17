package schema

import (
	"cmp"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/charset"
	"github.com/sluice/sluice/internal/jsonwrite"
)

func quote(text string) string { return string(jsonwrite.AppendString(nil, text)) }

func isASCII(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf })
}

// holds reports whether a charset has every character of a text.
func holds(charsetName, text string) bool {
	c, err := charset.Lookup(charsetName)
	return err == nil && !strings.ContainsFunc(text, func(r rune) bool { return !c.Has(r) })
}

func decode(charsetName, raw string) (_ string, ok bool) {
	c, err := charset.Lookup(charsetName)
	if err != nil {
		return "", false
	}
	text, err := c.AppendUTF8(nil, []byte(raw))
	return string(text), err == nil
}

// sessionCharsets takes a source that does not tell them to use UTF-8, as its statements then
// read right. The bytes of a string remain in doubt.
func (f *filler) sessionCharsets() (client, connection string) {
	if s := f.query.Session; s != nil {
		return s.ClientCharset, s.ConnectionCharset
	}
	return "utf8mb4", "utf8mb4"
}

// bytes is the default as a column of bytes takes it.
func (f *filler) bytes() (_ string, ok bool) {
	l := f.value
	client, connection := f.sessionCharsets()
	switch {
	case l.kind == numberLiteral:
		return numberAsText(l)
	case l.charset != "" && l.charset != binaryCharset && !storesAsUTF8(l.charset, "a"):
		return "", false // the server may pad it to whole characters
	case l.kind == bytesLiteral:
		return l.text, true
	case l.kind != textLiteral || strings.ContainsRune(l.text, utf8.RuneError):
		return "", false
	case !isASCII(l.text) && (f.query.Session == nil || client == "" || connection == ""):
		return "", false
	}
	return l.text, storesAsUTF8(client, l.text) && (l.charset != "" || storesAsUTF8(connection, l.text))
}

// text is the default as a column of text takes it.
func (f *filler) text() (_ string, ok bool) {
	l := f.value
	client, connection := f.sessionCharsets()
	switch {
	case l.kind == numberLiteral:
		return numberAsText(l)
	case l.kind == bytesLiteral && l.text == "":
		return "", true
	case l.kind == textLiteral && l.charset == "" && connection != binaryCharset:
		isRead := !strings.ContainsRune(l.text, utf8.RuneError) && (client != "" || isASCII(l.text))
		return l.text, isRead && holds(connection, l.text)
	case l.kind == textLiteral && f.query.Session == nil && strings.HasPrefix(l.charset, "utf8"):
		return l.text, !strings.ContainsRune(l.text, utf8.RuneError) && holds(l.charset, l.text)
	}
	raw, ok := f.bytes()
	from := l.charset
	if from == "" || from == binaryCharset {
		from = f.column.Charset
	}
	if !ok || !storesAsUTF8(from, "a") {
		return "", false
	}
	return decode(from, raw)
}

// plainText is the default for a type that is parsed from text. It is empty if there is none.
func (f *filler) plainText() string {
	if f.value.kind == numberLiteral {
		return f.value.text
	}
	if text, ok := f.text(); ok && f.value.kind == textLiteral {
		return text
	}
	return ""
}

// numberAsText keeps a number's fraction digits, and drops its leading zeros.
func numberAsText(l literal) (_ string, ok bool) {
	if l.isDouble() || !plainNumber.MatchString(l.text) {
		return "", false
	}
	digits, isNegative := strings.CutPrefix(l.text, "-")
	whole, fraction, _ := strings.Cut(digits, ".")
	text := strings.TrimSuffix(cmp.Or(strings.TrimLeft(whole, "0"), "0")+"."+fraction, ".")
	if whole != "" && whole != "0" && whole[0] == '0' && strings.Contains(digits, ".") {
		return "", false // some servers keep a zero
	}
	if isNegative {
		return "-" + text, strings.Trim(text, "0.") != ""
	}
	return text, true
}

// capacity is in characters or bytes.
func (c *Column) capacity() int64 {
	if c.family() == sizedString {
		return int64(c.Length)
	}
	return c.characters()
}

func (f *filler) characters() string {
	text, ok := f.text()
	c := f.column
	if c.Type == "char" {
		text = strings.TrimRight(text, " ")
	}
	// Outside parentheses, the server has refused what the charset lacks.
	fits := holds(c.Charset, text) || c.Charset == "" && (isASCII(text) || !f.value.isExpression && c.family() == sizedString)
	if !ok || !fits || int64(utf8.RuneCountInString(text)) > c.capacity() {
		return ""
	}
	return quote(text)
}

func (f *filler) binary() string {
	raw, ok := f.bytes()
	c := f.column
	if !ok || int64(len(raw)) > c.capacity() || c.Type == "binary" && c.Length > 255 {
		return ""
	}
	if c.Type == "binary" {
		raw += strings.Repeat("\x00", c.Length-len(raw))
	}
	return string(jsonwrite.AppendBase64(nil, []byte(raw)))
}

var (
	zeroIdentifiers = map[string]string{"uuid": "00000000-0000-0000-0000-000000000000", "inet4": "0.0.0.0", "inet6": "::"}
	isUUID          = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString
)

// identifier takes a UUID or an address only as MariaDB would print it.
func (f *filler) identifier() string {
	text := strings.ToLower(f.plainText())
	address, err := netip.ParseAddr(text)
	isPlain := err == nil && address.String() == text && address.Zone() == ""
	switch f.column.Type {
	case "uuid":
		isPlain = isUUID(text)
	case "inet4":
		isPlain = isPlain && address.Is4()
	default:
		// MariaDB also shortens a lone zero, and has dots in an address that starts with six.
		_, lastErr := strconv.ParseUint(strings.TrimPrefix(text, "::"), 16, 16)
		isPlain = isPlain && address.Is6() && !slices.Contains(strings.Split(text, ":"), "0") &&
			(!strings.HasPrefix(text, "::") || text == "::" || lastErr == nil)
	}
	if !isPlain || f.value.charset == binaryCharset {
		return ""
	}
	return quote(text)
}

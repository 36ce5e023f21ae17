package schema

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/jsonwrite"
)

// maxDocument bounds the depth of a default, too.
const maxDocument = 1 << 14

// document is the default of a JSON column. To MariaDB that is text.
func (f *filler) document() string {
	text := f.plainText()
	if f.dialect.isGuess || f.value.kind != textLiteral || len(text) > maxDocument || !json.Valid([]byte(text)) {
		return ""
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	var value any
	if decoder.Decode(&value) != nil {
		return ""
	}
	stored, ok := appendStored(nil, value)
	if !ok || strings.ContainsRune(string(stored), utf8.RuneError) {
		return ""
	}
	return string(stored)
}

// isShortNumber holds for those that MySQL reads exactly, and prints as they are but for zeros.
var isShortNumber = regexp.MustCompile(`^-?(\d{1,18}|\d{1,7}\.\d{1,7})$`).MatchString

// appendStored writes a value as it reads once MySQL has stored it.
func appendStored(dst []byte, value any) (_ []byte, ok bool) {
	ok = true
	switch value := value.(type) {
	case map[string]any:
		dst = append(dst, '{')
		keys := slices.SortedFunc(maps.Keys(value), func(a, b string) int { return cmp.Or(len(a)-len(b), strings.Compare(a, b)) })
		for i := 0; ok && i < len(keys); i++ {
			dst = append(jsonwrite.AppendString(append(dst, ","[:min(i, 1)]...), keys[i]), ':')
			dst, ok = appendStored(dst, value[keys[i]])
		}
		return append(dst, '}'), ok
	case []any:
		dst = append(dst, '[')
		for i := 0; ok && i < len(value); i++ {
			dst, ok = appendStored(append(dst, ","[:min(i, 1)]...), value[i])
		}
		return append(dst, ']'), ok
	case json.Number:
		text := value.String()
		if whole, fraction, isDouble := strings.Cut(text, "."); isDouble {
			text = whole + "." + cmp.Or(strings.TrimRight(fraction, "0"), "0")
		}
		return append(dst, text...), isShortNumber(value.String()) && text != "-0" && text != "-0.0"
	case string:
		return jsonwrite.AppendString(dst, value), true
	case bool:
		return strconv.AppendBool(dst, value), true
	}
	return append(dst, "null"...), true
}

package canalserver

import (
	"bytes"
	"fmt"
	"strings"
)

// escaping is what canal escapes in a string of a JSON document.
type escaping uint8

const (
	noEscapes escaping = iota
	quotesOnly
	allEscapes
)

// jsonForm is how some releases write a document.
type jsonForm struct{ keys, values escaping }

func (s versions) jsonForms() (forms []jsonForm) {
	for _, era := range [...]struct {
		from, before version
		form         jsonForm
	}{
		{oldestVersion, escapesQuotes, jsonForm{noEscapes, noEscapes}},
		{escapesQuotes, escapesControls, jsonForm{noEscapes, quotesOnly}},
		{escapesControls, escapesKeys, jsonForm{noEscapes, allEscapes}},
		{escapesKeys, anyFutureVersions + 1, jsonForm{allEscapes, allEscapes}},
	} {
		if s.oldest < era.before && s.newest >= era.from {
			forms = append(forms, era.form)
		}
	}
	return forms
}

// writesAsJSON reports whether a valid document means what it says, from all these releases.
func (s versions) writesAsJSON(document []byte) bool {
	for s.oldest < escapesKeys {
		at := bytes.IndexByte(document, '\\')
		if at < 0 {
			return true
		}
		if s.oldest < escapesQuotes {
			return false
		}
		for ; document[at] != '"'; at++ {
			if document[at] == '\\' {
				at++
			}
		}
		document = document[at+1:]
		if bytes.HasPrefix(document, []byte(":")) {
			return false // the backslash is in a key
		}
	}
	return true
}

// repair appends text with its strings escaped in full. It checks nothing but
// those, and is false if one cannot be in this form.
func (f jsonForm) repair(dst, text []byte) (_ []byte, ok bool) {
	var open []byte // the brackets around this point
	isKey := false
	for len(text) > 0 {
		c := text[0]
		text = text[1:]
		switch c {
		case '"':
			dst, text, ok = f.repairString(dst, text, isKey, open)
			if !ok {
				return dst, false
			}
			isKey = false
			continue
		case 'N': // NULL, up to 1.1.3
			if rest, isNull := bytes.CutPrefix(text, []byte("ULL")); isNull {
				dst, text = append(dst, "null"...), rest
				continue
			}
		case '{', '[':
			open, isKey = append(open, c), c == '{'
		case '}', ']':
			open = open[:max(len(open)-1, 0)]
		case ',':
			isKey = bytes.HasSuffix(open, []byte("{"))
		}
		dst = append(dst, c)
	}
	return dst, true
}

// repairString takes the string whose opening quote came before text.
func (f jsonForm) repairString(dst, text []byte, isKey bool, open []byte) (_, rest []byte, ok bool) {
	escapes := f.values
	if isKey {
		escapes = f.keys
	}
	dst = append(dst, '"')
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"' && (escapes != noEscapes || followsString(text[i+1:], isKey, open)):
			return append(dst, '"'), text[i+1:], true
		case c == '\\' && escapes != noEscapes:
			i++
			if i == len(text) || !escapes.writes(text[i]) {
				return dst, nil, false
			}
			dst = append(dst, c, text[i])
		case c == '"', c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case escapes == allEscapes:
			return dst, nil, false
		default:
			dst = appendControl(dst, c)
		}
	}
	return dst, nil, false
}

// writes reports whether canal would put c after a backslash.
func (e escaping) writes(c byte) bool {
	return c == '"' || c == '\\' || e == allEscapes && strings.IndexByte("nrtu", c) >= 0
}

// appendControl spells the escape as the newest canal does.
func appendControl(dst []byte, c byte) []byte {
	if short := strings.IndexByte("\n\r\t", c); short >= 0 {
		return append(dst, '\\', "nrt"[short])
	}
	return fmt.Appendf(dst, `\u%04x`, c)
}

// followsString tells a closing quote from one in the text, by what canal writes next.
func followsString(rest []byte, isKey bool, open []byte) bool {
	switch {
	case isKey:
		return bytes.HasPrefix(rest, []byte(": "))
	case len(open) == 0:
		return len(rest) == 0
	case open[len(open)-1] == '{':
		return bytes.HasPrefix(rest, []byte(`, "`)) || bytes.HasPrefix(rest, []byte("}"))
	}
	return bytes.HasPrefix(rest, []byte(", ")) || bytes.HasPrefix(rest, []byte("]"))
}

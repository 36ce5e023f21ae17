package canalserver

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
)

var errTwoReadings = failure.Rejectf("the document has a backslash that is an escape from some releases of canal, and plain text from others").
	WithFix("set %s to the server's release, such as 1.1.8", fieldServerVersion)

func (v *values) json(dst []byte, c *cell, _ *change.Column) ([]byte, error) {
	if len(c.value) == 0 {
		return append(dst, "null"...), nil
	}
	if v.damaged(c.value) {
		return nil, errDamagedText
	}
	compact, err := jsonscan.AppendCompact(dst, c.value)
	switch {
	case err == nil && v.server.writesAsJSON(c.value):
		return compact, nil
	case !utf8.Valid(c.value):
		return nil, errDamagedText
	}
	return v.repairedJSON(dst, c.value, err)
}

// repairedJSON reads text as each possible release would have meant it. Those
// that could have written it must agree. syntax is why it is not JSON, if it is not.
func (v *values) repairedJSON(dst, text []byte, syntax error) ([]byte, error) {
	var document []byte
	for _, form := range v.server.jsonForms() {
		var ok bool
		v.scratch, ok = form.repair(v.scratch[:0], text)
		if !ok {
			continue
		}
		reading, err := jsonscan.AppendCompact(nil, v.scratch)
		switch {
		case err != nil:
		case document != nil && !bytes.Equal(document, reading):
			return nil, errTwoReadings
		default:
			document = reading
		}
	}
	switch {
	case document != nil:
		return append(dst, document...), nil
	case syntax != nil && bytes.IndexByte([]byte(`{["`), text[0]) < 0:
		return nil, failure.Rejectf("%w; canal sends an SQL expression for a partial update", syntax).
			WithFix("SET PERSIST binlog_row_value_options = '' on MySQL, or read the table with mysql_binlog")
	}
	return nil, failure.Rejectf("%w; before 1.1.8, canal leaves some quotes in a document unescaped", cmp.Or(syntax, errNotCarried.Err)).
		WithFix("upgrade canal, correct %s if it is set, or read the table with mysql_binlog", fieldServerVersion)
}

// jsonForms has one of these releases for each way in which they write a document.
func (s versions) jsonForms() []version {
	forms := []version{s.oldest}
	for _, from := range [...]version{escapesQuotes, escapesControls, escapesKeys} {
		if s.oldest < from && from <= s.newest {
			forms = append(forms, from)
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
// those, and is false if this release cannot have written one.
func (v version) repair(dst, text []byte) (_ []byte, ok bool) {
	var open []byte // the brackets around this point
	isKey := false
	for len(text) > 0 {
		c := text[0]
		text = text[1:]
		switch c {
		case '"':
			dst, text, ok = v.repairString(dst, text, isKey, open)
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
func (v version) repairString(dst, text []byte, isKey bool, open []byte) (_, rest []byte, ok bool) {
	// quotes is set if quotes and backslashes come escaped, and controls if control characters do too.
	quotes, controls := v >= escapesQuotes, v >= escapesControls
	if isKey && v < escapesKeys {
		quotes, controls = false, false
	}
	dst = append(dst, '"')
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"' && (quotes || followsString(text[i+1:], isKey, open)):
			return append(dst, '"'), text[i+1:], true
		case c == '\\' && quotes:
			i++
			if i == len(text) || !isEscape(text[i], controls) {
				return dst, nil, false
			}
			dst = append(dst, c, text[i])
		case c == '"', c == '\\':
			dst = append(dst, '\\', c)
		case c >= ' ':
			dst = append(dst, c)
		case controls:
			return dst, nil, false
		default:
			dst = appendControl(dst, c)
		}
	}
	return dst, nil, false
}

// isEscape reports whether canal would put c after a backslash.
func isEscape(c byte, controls bool) bool {
	return c == '"' || c == '\\' || controls && strings.IndexByte("nrtu", c) >= 0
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

package lineproto

import (
	"strings"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/point"
)

// role is what a name stands for in a line, as errors word it.
type role string

const (
	asMeasurement role = "the measurement"
	asTagKey      role = "the tag key"
	asTagValue    role = "the tag value"
	asFieldKey    role = "the field key"
)

var needsCare = func() (table [256]bool) {
	for c := range table {
		table[c] = c < ' ' || strings.IndexByte(`, =\"#`, byte(c)) >= 0
	}
	return table
}()

func (e *encoder) appendName(dst []byte, name string, as role) []byte {
	plain := name != ""
	for i := 0; plain && i < len(name); i++ {
		plain = !needsCare[name[i]]
	}
	if plain {
		return append(dst, name...)
	}
	if fault := e.target.faultOf(name, as); fault != "" {
		e.fail(failure.Rejectf("%s %s cannot be written in line protocol: it %s", as, point.Quote(name), fault).
			WithFix("change it in a mapping, or put the text in a string field"))
	}
	for i := range len(name) {
		c := name[i]
		if c == ',' || c == ' ' || c == '=' && as != asMeasurement || c == '\\' && e.target.doublesBackslash {
			dst = append(dst, '\\')
		}
		dst = append(dst, c)
	}
	return dst
}

// faultOf says why the server would not read a name back as it is.
func (t *target) faultOf(name string, as role) string {
	switch {
	case name == "":
		return "is empty"
	case strings.Contains(name, "\n"):
		return "holds a line break"
	case as == asMeasurement && name[0] == '#':
		return "starts with #, which makes the line a comment"
	case (as == asMeasurement || as == asFieldKey) && name[0] < ' ':
		return "starts with a control character"
	case t.strictNames && (strings.Contains(name, "\t") || strings.Contains(name, `\\`)):
		return "holds a tab or two backslashes"
	case t.onlyFloats && as == asFieldKey && strings.Contains(name, `"`):
		return "holds a quote, after which the server reads the value as 0"
	case t.doublesBackslash:
		return ""
	case strings.Contains(name, "\x00"):
		return "holds a NUL, which queries take for the end of a name"
	case strings.HasSuffix(name, `\`):
		return "ends in a backslash"
	}
	for _, pair := range []string{`\,`, `\ `, `\=`, `\"`} {
		if strings.Contains(name, pair) {
			return "holds a backslash before a comma, space, = or quote"
		}
	}
	return ""
}

// appendString leaves a line break as it is: servers store \n as two characters.
func appendString(dst []byte, text string) []byte {
	dst = append(dst, '"')
	if strings.IndexByte(text, '"') < 0 && strings.IndexByte(text, '\\') < 0 {
		return append(append(dst, text...), '"')
	}
	for i := range len(text) {
		if text[i] == '"' || text[i] == '\\' {
			dst = append(dst, '\\')
		}
		dst = append(dst, text[i])
	}
	return append(dst, '"')
}

// reserves reports whether the server would drop or misread a key.
func (t *target) reserves(key string, as role) bool {
	if t.onlyFloats {
		return as == asTagKey && key == "__name__"
	}
	return key == "time" && !t.byCategory
}

package point

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/jsonwrite"
)

// EachLine reads line protocol as InfluxDB 1 does, with CRLF and DataKit's
// unsigned, array and binary values besides. visit may not keep its argument.
func EachLine(text string, times TimeFormat, visit func(*Point) error) error {
	r := lineReader{newCursor(text)}
	var p Point
	for r.skip(" \t\r\n"); r.at < len(r.text); r.skip(" \t\r\n") {
		start := r.at
		if r.word("#") {
			r.until("\n")
			continue
		}
		r.point(&p, times)
		if r.err != nil {
			return fmt.Errorf("line %d: %w", strings.Count(r.text[:start], "\n")+1, r.err)
		}
		r.fail(visit(&p))
	}
	return r.err
}

type lineReader struct{ cursor }

func (r *lineReader) skip(set string) {
	r.at = len(r.text) - len(strings.TrimLeft(r.text[r.at:], set))
}

func (r *lineReader) until(set string) string {
	rest := r.text[r.at:]
	if end := strings.IndexAny(rest, set); end >= 0 {
		rest = rest[:end]
	}
	r.at += len(rest)
	return rest
}

func (r *lineReader) point(p *Point, times TimeFormat) {
	p.Reset()
	p.Measurement = r.name("a measurement", false)
	for r.word(",") {
		p.Tags = append(p.Tags, Tag{r.key("a tag"), r.name("a tag's value", false)})
	}
	r.require(r.word(" "), "a space and fields")
	r.skip(" ")
	for more := true; more; more = r.word(",") {
		p.Fields = append(p.Fields, Field{r.key("a field"), r.value()})
	}
	if r.word(" ") {
		r.skip(" \t")
		var err error
		p.Time, err = times.Nanoseconds(Value{Number, r.until(" \t\r\n")})
		r.fail(err)
	}
	r.skip(" \t\r")
	r.require(r.word("\n") || r.at == len(r.text), "the end of the line")
}

func (r *lineReader) key(what string) string {
	key := r.name(what, true)
	r.require(r.word("="), "=")
	return key
}

var (
	unescapeName   = strings.NewReplacer(`\,`, ",", `\ `, " ", `\=`, "=")
	unescapeString = strings.NewReplacer(`\"`, `"`, `\\`, `\`)
)

func (r *lineReader) name(what string, endsAtEquals bool) string {
	start, escaped := r.at, false
	for ; r.at < len(r.text); r.at++ {
		c := r.text[r.at]
		if c == ',' || c == ' ' || c == '=' && endsAtEquals {
			if r.at == start || r.text[r.at-1] != '\\' {
				break
			}
		} else if c == '\n' {
			break
		}
		escaped = escaped || c == '\\'
	}
	name := r.text[start:r.at]
	r.require(name != "", what)
	if escaped {
		return unescapeName.Replace(name)
	}
	return name
}

func (r *lineReader) value() Value {
	if !r.word("[") {
		return r.scalar()
	}
	array := []byte{'['}
	for more := !r.word("]"); more; {
		array = r.scalar().appendJSON(array)
		more = r.word(",")
		if more {
			array = append(array, ',')
		} else if !r.word("]") {
			r.expected("a comma or ]")
		}
	}
	return Value{Nested, string(append(array, ']'))}
}

func (r *lineReader) scalar() Value {
	if r.word(`"`) {
		text := r.quoted()
		r.word("b") // binary, which stays base64
		return Value{String, text}
	}
	start := r.at
	v, ok := bareValue(r.until(", ]\r\n"))
	if !ok && r.err == nil {
		r.at = start
		r.expected("a number that fits 64 bits, a boolean or a quoted string")
	}
	return v
}

func (r *lineReader) quoted() string {
	for start := r.at; r.at < len(r.text); r.at++ {
		switch r.text[r.at] {
		case '\\':
			r.at = min(r.at+1, len(r.text)-1)
		case '"':
			text := r.text[start:r.at]
			r.at++
			if strings.IndexByte(text, '\\') >= 0 {
				return unescapeString.Replace(text)
			}
			return text
		}
	}
	r.expected("a closing quote")
	return ""
}

func bareValue(text string) (v Value, ok bool) {
	switch text {
	case "":
		return v, false
	case "t", "T", "true", "True", "TRUE":
		return Value{Bool, "true"}, true
	case "f", "F", "false", "False", "FALSE":
		return Value{Bool, "false"}, true
	}
	switch digits, suffix := text[:len(text)-1], text[len(text)-1]; {
	case suffix == 'i' && jsonscan.IsNumber(digits):
		return Value{Integer, digits}, fits(digits, Integer)
	case suffix == 'i': // with leading zeros, which JSON forbids
		n, err := strconv.ParseInt(digits, 10, 64)
		return Value{Integer, strconv.FormatInt(n, 10)}, err == nil
	case suffix == 'u':
		n, err := strconv.ParseUint(digits, 10, 64)
		return Value{Unsigned, strconv.FormatUint(n, 10)}, err == nil
	case jsonscan.IsNumber(text):
		return Value{Number, text}, true
	}
	f, err := strconv.ParseFloat(text, 64)
	return Value{Number, string(jsonwrite.AppendFloat(nil, f, 64))}, err == nil && strings.Trim(text, "0123456789.eE+-") == ""
}

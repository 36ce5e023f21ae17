package lineproto

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/failure"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/internal/point"
)

// hints are the integer fields that a message's metadata names.
type hints map[string]point.Kind

// hintsOf parses each distinct metadata once.
func (e *encoder) hintsOf(item *message.Item) hints {
	lists := [2]string{item.Extra(point.MetaIntegers), item.Extra(point.MetaUnsigned)}
	if known, ok := e.hints[lists]; ok || lists == [2]string{} {
		return known
	}
	parsed := hints{}
	for i, kind := range []point.Kind{point.Integer, point.Unsigned} {
		var names []string
		if lists[i] != "" && json.Unmarshal([]byte(lists[i]), &names) != nil {
			e.fail(failure.Rejectf("the metadata %s or %s is not a JSON array of field names", point.MetaIntegers, point.MetaUnsigned))
		}
		for _, name := range names {
			parsed[name] = kind
		}
	}
	e.hints[lists] = parsed
	return parsed
}

// settle gives a field the kind and text that it is written with. The kind comes
// from a declaration or from JSON's own types, never from a number's value.
func (o *output) settle(field *point.Field, hints hints) error {
	kind, declared := o.declared[field.Key]
	mayRound := declared && kind == point.Number
	if declared || o.target.onlyFloats {
		field.Value = field.Unescaped()
	}
	if !declared {
		kind = field.Kind
		if hinted, ok := hints[field.Key]; ok && kind == point.Number {
			kind = hinted
		}
	}
	switch {
	case o.target.onlyFloats && kind != point.Number && jsonscan.IsNumber(field.Text):
		kind = point.Number
	case o.target.onlyFloats && (kind == point.String || kind == point.Nested):
		kind = point.Null // the server would store 0
	case o.target.noUnsigned && kind == point.Unsigned:
		kind = point.Integer
	}
	field.Kind = kind
	switch kind {
	case point.Number:
		return o.checkFloat(field, mayRound)
	case point.Integer, point.Unsigned:
		return settleInteger(field)
	}
	return nil
}

func settleInteger(field *point.Field) error {
	if digits, ok := point.Whole(field.Text, field.Kind); ok {
		field.Text = digits
		return nil
	}
	return failure.Rejectf("the field %s is an integer field, but %s is not a whole number in its range", point.Quote(field.Key), point.Quote(field.Text)).
		WithFix("correct it in a mapping, or list the field in %s or %s instead", fieldFloatFields, fieldStringFields)
}

func (o *output) checkFloat(field *point.Field, mayRound bool) error {
	const alwaysFinite = 300 // digits
	valid := jsonscan.IsNumber(field.Text)
	if valid && (len(field.Text) > alwaysFinite || strings.IndexByte(field.Text, 'e') >= 0 || strings.IndexByte(field.Text, 'E') >= 0) {
		_, err := strconv.ParseFloat(field.Text, 64)
		valid = err == nil
	}
	if !valid {
		return failure.Rejectf("the field %s is %s, which is not a finite number", point.Quote(field.Key), point.Quote(field.Text)).
			WithFix("correct it in a mapping, or list the field in %s", fieldStringFields)
	}
	if mayRound || !point.FloatRounds(field.Text) {
		return nil
	}
	fault := failure.Rejectf("the field %s is %s, which a float would round", point.Quote(field.Key), point.Quote(field.Text))
	if o.target.onlyFloats {
		return fault.WithFix("%s has only floats: make it a tag, or list it in %s to accept the rounding", o.target.product, fieldFloatFields)
	}
	return fault.WithFix("list it in %s or %s, or in %s to accept the rounding", fieldIntegerFields, fieldStringFields, fieldFloatFields)
}

func appendValue(dst []byte, v point.Value) []byte {
	switch v.Kind {
	case point.String, point.Nested:
		return appendString(dst, v.Text)
	case point.Escaped:
		return append(v.AppendUnescaped(append(dst, '"'), true), '"')
	case point.Integer:
		return append(append(dst, v.Text...), 'i')
	case point.Unsigned:
		return append(append(dst, v.Text...), 'u')
	}
	return append(dst, v.Text...)
}

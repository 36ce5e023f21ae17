package condition

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/jsonscan"
)

// Dialect says how values of different kinds compare.
type Dialect uint8

const (
	// Events never converts: "4" is not 4.
	Events Dialect = iota
	// Rows follows MySQL: beside a number, a numeral in a string or a boolean is
	// a number, and NULL is neither less nor greater than anything.
	Rows
	// UntypedRows is Rows where DECIMAL columns are not known, so that two
	// strings that hold numerals are ordered by value.
	UntypedRows
)

// operator is the set of orders for which a comparison holds.
type operator uint8

const (
	less operator = 1 << iota
	equal
	greater
	notEqual = less | greater
)

var operators = map[string]operator{"==": equal, "!=": notEqual, "<": less, "<=": less | equal, ">": greater, ">=": greater | equal}

var (
	yes = jsonscan.Value{Kind: jsonscan.Bool, Text: "true"}
	no  = jsonscan.Value{Kind: jsonscan.Bool, Text: "false"}
)

func boolean(holds bool) jsonscan.Value {
	if holds {
		return yes
	}
	return no
}

func asNumber(v jsonscan.Value) jsonscan.Value {
	switch {
	case v == yes:
		return jsonscan.Value{Kind: jsonscan.Number, Text: "1"}
	case v == no:
		return jsonscan.Value{Kind: jsonscan.Number, Text: "0"}
	case v.Kind == jsonscan.Text && jsonscan.IsNumber(v.Text):
		v.Kind = jsonscan.Number
	}
	return v
}

func (d Dialect) compare(a jsonscan.Value, op operator, b jsonscan.Value) (bool, error) {
	ordering := op != equal && op != notEqual
	if d != Events && (a.Kind != b.Kind || d == UntypedRows && ordering) {
		if x, y := asNumber(a), asNumber(b); x.Kind == jsonscan.Number && y.Kind == jsonscan.Number {
			a, b = x, y
		}
	}
	var order int
	switch {
	case a.Kind == jsonscan.Number && b.Kind == jsonscan.Number:
		order = jsonscan.CompareNumbers(a.Text, b.Text)
	case a.Kind == jsonscan.Text && b.Kind == jsonscan.Text:
		order = strings.Compare(a.Text, b.Text)
	case !ordering && a.Kind == jsonscan.Compound && b.Kind == jsonscan.Compound:
		return deepEqual(decode(a), decode(b)) == (op == equal), nil
	case !ordering:
		return (a == b) == (op == equal), nil
	case a.Kind == jsonscan.Null || b.Kind == jsonscan.Null:
		return false, nil
	default:
		return false, fmt.Errorf("cannot order %v and %v", a.Kind, b.Kind)
	}
	return op&[...]operator{less, equal, greater}[order+1] != 0, nil
}

func (d Dialect) contains(list []jsonscan.Value, v jsonscan.Value) bool {
	return slices.ContainsFunc(list, func(item jsonscan.Value) bool {
		same, _ := d.compare(item, equal, v) // only an ordering can fail
		return same
	})
}

// truth reads a value as Bloblang's && does, except that null is false.
func truth(v jsonscan.Value) (bool, error) {
	switch v.Kind {
	case jsonscan.Bool, jsonscan.Null:
		return v == yes, nil
	case jsonscan.Number:
		return jsonscan.CompareNumbers(v.Text, "0") != 0, nil
	}
	return false, fmt.Errorf("expected true or false, and got %v", v.Kind)
}

func deepEqual(a, b any) bool {
	switch a := a.(type) {
	case map[string]any:
		b, ok := b.(map[string]any)
		return ok && maps.EqualFunc(a, b, deepEqual)
	case []any:
		b, ok := b.([]any)
		return ok && slices.EqualFunc(a, b, deepEqual)
	}
	x, _ := valueOf(a) // both were decoded from JSON
	y, _ := valueOf(b)
	return x.Equal(y)
}

// decode gives a value as Bloblang holds it.
func decode(v jsonscan.Value) (decoded any) {
	switch v.Kind {
	case jsonscan.Bool:
		return v == yes
	case jsonscan.Number:
		return json.Number(v.Text)
	case jsonscan.Text:
		return v.Text
	case jsonscan.Compound:
		decoder := json.NewDecoder(strings.NewReader(v.Text))
		decoder.UseNumber()
		_ = decoder.Decode(&decoded) // it has been scanned
	}
	return decoded
}

// valueOf is the reverse of decode.
func valueOf(v any) (jsonscan.Value, error) {
	switch v := v.(type) {
	case bool:
		return boolean(v), nil
	case string:
		return jsonscan.Value{Kind: jsonscan.Text, Text: v}, nil
	case []byte:
		return jsonscan.Value{Kind: jsonscan.Text, Text: string(v)}, nil
	case int64:
		return jsonscan.Value{Kind: jsonscan.Number, Text: strconv.FormatInt(v, 10)}, nil
	case json.Number:
		if jsonscan.IsNumber(string(v)) {
			return jsonscan.Value{Kind: jsonscan.Number, Text: string(v)}, nil
		}
	}
	text, err := json.Marshal(v)
	return jsonscan.ValueOf(string(text)), err
}

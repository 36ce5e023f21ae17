package condition

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/mapping"
)

// environment is made on first use, when every plugin has been registered.
var environment = sync.OnceValue(func() *bloblang.Environment {
	env := bloblang.NewEnvironment()
	pair := bloblang.NewPluginSpec().Param(bloblang.NewStringParam("operator")).Param(bloblang.NewInt64Param("dialect"))
	if err := errors.Join(
		env.RegisterMethodV2("compare_exactly", pair, compareExactly),
		env.RegisterMethodV2("exact_number", bloblang.NewPluginSpec(), func(*bloblang.ParsedParams) (bloblang.Method, error) {
			return bloblang.StringMethod(func(text string) (any, error) { return json.Number(text), nil }), nil
		}),
	); err != nil {
		panic(err)
	}
	return env
})

// compareExactly is a method of the pair [left, right]. The operator "in" asks
// whether the array on the left holds the right.
func compareExactly(params *bloblang.ParsedParams) (bloblang.Method, error) {
	symbol, _ := params.GetString("operator")
	code, _ := params.GetInt64("dialect")
	dialect, op := Dialect(code), operators[symbol]
	return bloblang.ArrayMethod(func(pair []any) (any, error) {
		if len(pair) != 2 {
			return nil, errors.New("one side of a comparison has no value")
		}
		right, err := valueOf(pair[1])
		if err != nil {
			return nil, err
		}
		candidates := pair[:1]
		op := op
		if list, ok := pair[0].([]any); ok && symbol == "in" {
			candidates, op = list, equal
		}
		for _, candidate := range candidates {
			left, err := valueOf(candidate)
			if err != nil {
				return nil, err
			}
			if holds, err := dialect.compare(left, op, right); holds || err != nil {
				return holds, err
			}
		}
		return false, nil
	}), nil
}

// writer turns tokens back into Bloblang, with a call of compare_exactly for each
// comparison. Bloblang's own operators go through float64, and read a DECIMAL as text.
type writer struct {
	strings.Builder
	dialect Dialect
}

// separators end an operand.
var separators = append([]string{",", ":", "=", "=>", "->", "\n", "if", "else", "match"}, mapping.Logic...)

func (w *writer) sequence(list mapping.Tokens) {
	start, write := 0, w.expression
	for i, t := range list {
		previous := list.At(i - 1)
		isBlock := t.Is("{") && i > start && !previous.Continues() || t.Is("{") && previous.Is("else", "match")
		if isBlock || t.Is(separators...) && !previous.Is(".", "$", "@") {
			write(list[start:i])
			w.plain(list[i : i+1])
			start, write = i+1, w.expression
			if isBlock {
				write = w.plain // what follows is the rest of an operand
			}
		}
	}
	write(list[start:])
}

// sides splits a list that is one whole comparison. It is not whole when an if
// or match is part of an operand.
func sides(list mapping.Tokens) (left mapping.Tokens, symbol string, right mapping.Tokens, ok bool) {
	found := list.Find(mapping.Comparisons...)
	if len(found) != 1 {
		return nil, "", nil, false
	}
	left, right = list[:found[0]], list[found[0]+1:]
	whole := len(left) > 0 && len(right) > 0 && !right[len(right)-1].Continues()
	return left, list[found[0]].Text, right, whole
}

func (w *writer) expression(list mapping.Tokens) {
	if left, symbol, right, ok := sides(list); ok {
		w.pair(left, symbol, right)
	} else if text, ok := number(list); ok && jsonscan.IsNumber(text) && len(text) > 15 {
		fmt.Fprintf(w, " %q.exact_number()", text) // a shorter one survives float64
	} else {
		w.plain(list)
	}
}

func (w *writer) pair(left mapping.Tokens, symbol string, right mapping.Tokens) {
	if left[0].Spaced {
		w.WriteByte(' ')
	}
	w.WriteByte('[')
	w.sequence(left)
	w.WriteByte(',')
	w.sequence(right)
	fmt.Fprintf(w, "].compare_exactly(%q, %d)", symbol, w.dialect)
}

// isMembership reports whether the list starts with `[...].contains(value)`.
func isMembership(list mapping.Tokens) bool {
	return list.At(0).Is("[") && list.At(1).Is(".") && list.At(2).Is("contains") && list.IsCall(2) &&
		len(list[3].Inside) > 0 && len(list[3].Inside.Find(":", ",")) == 0
}

func (w *writer) plain(list mapping.Tokens) {
	for i := 0; i < len(list); i++ {
		if isMembership(list[i:]) {
			w.pair(list[i:i+1], "in", list[i+3].Inside)
			i += 3
			continue
		}
		t := list[i]
		if t.Spaced {
			w.WriteByte(' ')
		}
		w.WriteString(t.Text)
		if closer := t.Closer(); closer != "" {
			w.sequence(t.Inside)
			w.WriteString(closer)
		}
	}
}

package condition

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/redpanda-data/benthos/v4/public/bloblang"

	"github.com/sluice/sluice/internal/jsonscan"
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
	number, _ := params.GetInt64("dialect")
	dialect, op := Dialect(number), operators[symbol]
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

// writer turns tokens back into Bloblang, in which every comparison is ours.
// Bloblang's own go through float64, and read a DECIMAL as text.
type writer struct {
	strings.Builder
	dialect Dialect
}

// separators end an operand.
var separators = append([]string{",", ":", "=", "=>", "->", "\n", "if", "else", "match"}, logic...)

func (w *writer) sequence(list tokens) {
	start, write := 0, w.expression
	for i, t := range list {
		previous := list.at(i - 1)
		isBlock := t.is("{") && i > start && !previous.continues() || t.is("{") && previous.is("else", "match")
		if isBlock || t.is(separators...) && !previous.is(".", "$", "@") {
			write(list[start:i])
			w.plain(list[i : i+1])
			if start, write = i+1, w.expression; isBlock {
				write = w.plain // what follows is the rest of an operand
			}
		}
	}
	write(list[start:])
}

// sides splits a list that is one whole comparison. It is not whole when an if
// or match is part of an operand.
func (list tokens) sides() (left tokens, symbol string, right tokens, ok bool) {
	found := list.find(comparisons...)
	if len(found) != 1 {
		return nil, "", nil, false
	}
	left, right = list[:found[0]], list[found[0]+1:]
	whole := len(left) > 0 && len(right) > 0 && !right[len(right)-1].continues()
	return left, list[found[0]].text, right, whole
}

func (w *writer) expression(list tokens) {
	if left, symbol, right, ok := list.sides(); ok {
		w.pair(left, symbol, right)
	} else if text, ok := list.number(); ok && jsonscan.IsNumber(text) && len(text) > 15 {
		fmt.Fprintf(w, " %q.exact_number()", text) // a shorter one survives float64
	} else {
		w.plain(list)
	}
}

func (w *writer) pair(left tokens, symbol string, right tokens) {
	if left[0].spaced {
		w.WriteByte(' ')
	}
	w.WriteByte('[')
	w.sequence(left)
	w.WriteByte(',')
	w.sequence(right)
	fmt.Fprintf(w, "].compare_exactly(%q, %d)", symbol, w.dialect)
}

// isMembership reports whether the list starts with `[...].contains(value)`.
func (list tokens) isMembership() bool {
	return list.at(0).is("[") && list.at(1).is(".") && list.at(2).is("contains") && list.isCall(2) &&
		len(list[3].inside) > 0 && !slices.ContainsFunc(list[3].inside, func(t token) bool { return t.is(":", ",") })
}

func (w *writer) plain(list tokens) {
	for i := 0; i < len(list); i++ {
		if list[i:].isMembership() {
			w.pair(list[i:i+1], "in", list[i+3].inside)
			i += 3
			continue
		}
		t := list[i]
		if t.spaced {
			w.WriteByte(' ')
		}
		w.WriteString(t.text)
		if closer := closers[t.text]; closer != "" {
			w.sequence(t.inside)
			w.WriteString(closer)
		}
	}
}

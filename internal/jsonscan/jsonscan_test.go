package jsonscan_test

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/jsonscan"
)

func FuzzMembersAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{}`, ` { "a" : 1 , "b" : [ {"c":null}, true, -0.5e+3 ] } `, `{"a":1,"a":"x"}`, `{"\u0061\n":"long enough \" to take words\\"}`,
		`{"a":01}`, `{"a":1.}`, `{"a":-}`, `{"a":1,}`, `{"a":NaN}`, `{"a":"\u12"}`, "{\"a\":\"x\ty\"}", `{"a":1}x`, `[1]`, `"a"`, ``, `{"a":tru`,
		`{"":"","né":{"b":"x"}}`, `{"a":"1234567`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var want map[string]json.RawMessage
		isObject := json.Unmarshal([]byte(text), &want) == nil && want != nil
		members, err := jsonscan.Members(nil, text)
		require.Equal(t, isObject, err == nil, "%v", err)
		if !isObject || !utf8.ValidString(text) {
			return
		}
		got := map[string]json.RawMessage{}
		for _, m := range members {
			got[m.Name] = json.RawMessage(m.Value)
			require.True(t, json.Valid([]byte("{"+m.Text+"}")))
		}
		require.Equal(t, want, got)
		for i, m := range members {
			first, err := jsonscan.Choice{First: i + 1}.Members(nil, text)
			require.NoError(t, err)
			require.Equal(t, members[:i+1], first)
			var names jsonscan.Names
			names.Add(m.Name)
			named, _ := jsonscan.Choice{Names: &names}.Members(nil, text)
			require.Contains(t, named, m)
		}
	})
}

func TestFaultsNameTheirCause(t *testing.T) {
	nested := func(depth int) string {
		return `{"a":` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	for text, cause := range map[string]string{
		" ": "empty", "\ufeff{}": "byte-order mark", `{"a":x}`: "byte 5", "{} {}": "more text", "[]": "array", "7": "single value",
		nested(jsonscan.MaxDepth + 1): "nested more than",
	} {
		_, err := jsonscan.Members(nil, text)
		require.ErrorContains(t, err, cause)
	}
	_, err := jsonscan.Members(nil, nested(jsonscan.MaxDepth))
	require.NoError(t, err)
}

func FuzzCompareNumbersAgreesWithBigRat(f *testing.F) {
	numbers := []string{
		"0", "-0.0", "0e5", "4", "4.0", "40e-1", "0.04E+2", "-4", "0.001", "10", "9.99", "10.25", "10.3", "10.250",
		"9007199254740992", "9007199254740993", "18446744073709551615", "0.1000000000000000000000000001", "0.1",
	}
	for _, a := range numbers {
		for _, b := range numbers {
			f.Add(a, b)
		}
	}
	f.Fuzz(func(t *testing.T, a, b string) {
		if !jsonscan.IsNumber(a) || !jsonscan.IsNumber(b) {
			return
		}
		got := jsonscan.CompareNumbers(a, b)
		x, xFits := new(big.Rat).SetString(a)
		y, yFits := new(big.Rat).SetString(b)
		if xFits && yFits {
			require.Equal(t, x.Cmp(y), got)
		}
	})
}

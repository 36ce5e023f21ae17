package jsonscan

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzCompactAgreesWithTheStandardLibrary(f *testing.F) {
	const document = ` {"a": [1, -0.50, 2E+3, true, false, null, {}, [ ]],` + "\r\n\t" + `"b c" : {"d": "a long text \" \\ \/ \b\f\n\r\t \u00eF 上海"}} `
	for i := range len(document) {
		f.Add([]byte(document[:i+1]))
		f.Add([]byte(document[:i] + document[i+1:]))
	}
	for _, seed := range []string{"", "01", "1 2", "1,2", "- 1", "[1,]", `{"a":1,}`, "[1}", "1\x00", "\"\n\"", `"\u12G4"`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, document []byte) {
		want := bytes.NewBufferString("x")
		isValid := json.Compact(want, document) == nil && utf8.Valid(document)
		got, err := AppendCompact([]byte("x"), document)
		require.Equal(t, isValid, err == nil, "%q: %v", document, err)
		if isValid {
			require.Equal(t, want.String(), string(got))
		}
	})
}

func TestCompactLimitsNesting(t *testing.T) {
	nested := func(depth int) []byte { return []byte(strings.Repeat("[", depth) + strings.Repeat("]", depth)) }
	_, err := AppendCompact(nil, nested(MaxDepth))
	require.NoError(t, err)
	_, err = AppendCompact(nil, nested(MaxDepth+1))
	require.ErrorContains(t, err, "nested more than")
}

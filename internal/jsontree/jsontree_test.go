package jsontree

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzAgreesWithEncodingJSON(f *testing.F) {
	for _, seed := range []string{
		`{"b":"\u2028<\/","a":{"z":[1.0,{"y":null,"x":true}],"a":-0e+1},"b":""}`, ` [ "\ud800", {"a" : {}, "\u0061":[]} ] `,
		"{\"\u2029\":\"\u2028\\t\"}", `{"a":1,}`, `{"a":01}`, `{"a" 1}`, `[1]]`, "\"\xff\"", strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		var want any
		reader := json.NewDecoder(bytes.NewReader(body))
		reader.UseNumber()
		_ = reader.Decode(&want)
		wantText, _ := appendSlowly(nil, want)
		for _, wanted := range []*Want{whole, {Carried: true}, {Carried: true, Members: map[string]*Want{"a": {}}}} {
			decoder, encoder := NewDecoder(wanted), Encoder{}
			for range 2 { // the second time, by the shapes of the first
				value, ok := decoder.Decode(body)
				if !ok {
					require.True(t, !json.Valid(body) || !utf8.Valid(body) || bytes.Count(body, []byte("{"))+bytes.Count(body, []byte("[")) > maxDepth)
					continue
				}
				require.True(t, json.Valid(body))
				text, _ := encoder.Append(nil, value)
				require.Equal(t, string(wantText), string(text))
				require.Equal(t, want, decoder.Complete(value))
			}
		}
	})
}

func TestNamesThatNeverRepeatAreForgotten(t *testing.T) {
	decoder, encoder := NewDecoder(whole), Encoder{}
	for n := range 20_000 {
		body := fmt.Sprintf(`{"a":{"%d":1,"x%[1]d":2}}`, n)
		value, _ := decoder.Decode([]byte(body))
		text, _ := encoder.Append(nil, value)
		require.Equal(t, body, string(text))
		require.Less(t, max(decoder.remembered, encoder.remembered), 2*maxShapeBytes)
	}
}

func TestValuesOutliveTheMemoryOfTheirDocument(t *testing.T) {
	body := []byte(`{"name":"text","number":12,"long":"` + strings.Repeat("x", 200) + `"}`)
	decoder := NewDecoder(&Want{Carried: true})
	value, _ := decoder.Decode(body)
	value = decoder.Complete(value)
	clear(body)
	decoder.Decode([]byte(`{"name":"other"}`))
	require.Equal(t, map[string]any{"name": "text", "number": json.Number("12"), "long": strings.Repeat("x", 200)}, value)
}

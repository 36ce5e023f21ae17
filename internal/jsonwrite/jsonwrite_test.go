package jsonwrite

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

func FuzzStringsReadBack(f *testing.F) {
	for _, seed := range []string{"", "plain", "12345678\"", "a\\b\x00\x1f\x7f\n", "订单已发货\t😀", "1234567\xff", strings.Repeat("é\"", 9)} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		quoted, valid := AppendUTF8([]byte(" "), text)
		require.Equal(t, utf8.Valid(text), valid)
		if valid {
			var back string
			require.NoError(t, json.Unmarshal(quoted, &back))
			require.Equal(t, string(text), back)
		}
	})
}

func TestEveryByteIsEscapedAtEveryOffset(t *testing.T) {
	for c := range 128 {
		for offset := range 17 {
			text := strings.Repeat("é", offset/2) + strings.Repeat("a", offset%2) + string(rune(c)) + "0123456789"
			var back string
			require.NoError(t, json.Unmarshal(AppendString(nil, text), &back))
			require.Equal(t, text, back)
		}
	}
}

func TestShortTextIsTheSameWithAnyRoom(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 50_000 {
		text := make([]byte, 1+random.IntN(1+random.IntN(140)))
		for i := range text {
			text[i] = byte('a' + random.IntN(26))
		}
		copy(text[random.IntN(len(text)):], []string{"", `"`, `\`, "\x1f", "é", "\xff"}[random.IntN(6)])
		quoted, valid := AppendUTF8(append(make([]byte, 0, len(text)+random.IntN(6)), ' '), text)
		require.Equal(t, utf8.Valid(text), valid, "%q", text)
		require.Equal(t, " "+string(AppendString(nil, string(text))), string(quoted))
	}
}

func TestFloatsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 10000 {
		f := math.Float64frombits(random.Uint64())
		text := AppendFloat(nil, f, 64)
		require.True(t, json.Valid(text), "%s", text)
		if back, err := strconv.ParseFloat(string(text), 64); !math.IsNaN(f) {
			require.NoError(t, err)
			require.Equal(t, f, back)
		}
	}
	require.Equal(t, "0.1", string(AppendFloat(nil, float64(float32(0.1)), 32)))
	require.Equal(t, `"-Infinity"`, string(AppendFloat(nil, math.Inf(-1), 64)))
}

func TestPieces(t *testing.T) {
	object := Pieces{[]byte("{}")}.With("b", List(nil)).With("a", List([][]byte{[]byte("1"), []byte("{}")}))
	require.Equal(t, `{"a":[1,{}],"b":[]}`, string(slices.Concat(object...)))
}

package canalserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/change"
	"github.com/sluice/sluice/internal/jsontext"
	pb "github.com/sluice/sluice/tests/canal/canalpb"
)

func TestShortFloatsNeedNoParsing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	digits := func() int { return random.IntN(1 << random.IntN(30)) }
	for i := range 20_000 {
		text := fmt.Sprintf("%s%0*d.%0*d", "-"[:i/2%2], random.IntN(3), digits(), random.IntN(9), digits())
		width, name := 32<<(i%2), []string{"float", "double"}[i%2]
		f, err := strconv.ParseFloat(text, width)
		require.NoError(t, err)
		got, err := new(values).float(nil, &cell{value: []byte(text)}, &change.Column{Type: name})
		require.NoError(t, err)
		require.Equal(t, string(jsontext.AppendFloat(nil, f, width)), string(got), "%s %s", name, text)
	}
}

func FuzzBytesAreOneCharacterEach(f *testing.F) {
	var all []rune
	for r := range rune(256) {
		all = append(all, r)
	}
	for _, seed := range []string{string(all), "", "a\u0100", "\xc3", "\x80", "\xc1\x80", "é中"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		want, err := charmap.ISO8859_1.NewEncoder().String(text)
		var v values
		require.Equal(t, err == nil, v.readBytes([]byte(text)))
		if err == nil {
			require.Equal(t, want, string(v.scratch))
		}
	})
}

func TestDeepJSONIsRejected(t *testing.T) {
	_, err := new(values).json(nil, &cell{value: []byte(strings.Repeat("[", 1<<20))}, nil)
	require.ErrorContains(t, err, "nested more than")
}

func FuzzJSONValue(f *testing.F) {
	for _, seed := range []string{`{"a b": [1.0E3, "\\", "\" ", {}]}`, `1 2`, `"a`, "JSON_REPLACE(j, '$.a', 10)"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		got, err := (&values{acceptReplacement: true}).json(nil, &cell{value: text}, nil)
		if len(text) == 0 {
			return
		}
		var want bytes.Buffer
		require.Equal(t, json.Compact(&want, text) == nil && utf8.Valid(text), err == nil)
		if err == nil {
			require.Equal(t, want.String(), string(got))
		}
	})
}

func FuzzColumn(f *testing.F) {
	for _, c := range []*pb.Column{
		{Index: 200, SqlType: 2005, Name: "a", IsKey: true, Updated: true, Value: "x", MysqlType: "text"},
		{SqlType: -6, Name: "b", IsNull: true, MysqlType: "tinyint"},
		{Index: 1, SqlType: 12, Name: "c", Value: strings.Repeat("x", 200), MysqlType: "text"},
	} {
		seed, err := proto.Marshal(c)
		require.NoError(f, err)
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		var got cell
		var want pb.Column
		if err := got.parse(data); proto.Unmarshal(data, &want) == nil {
			require.NoError(t, err)
			require.Equal(t,
				[]any{want.Index, want.SqlType, want.Name, want.IsKey, want.IsNull, want.Value, want.MysqlType},
				[]any{int32(got.index), got.sqlType, string(got.name), got.isKey, got.isNull, string(got.value), string(got.mysqlType)})
		}
	})
}

package canalserver

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice/internal/jsonwrite"
	"github.com/sluice/sluice/internal/mysql/schema"
	pb "github.com/sluice/sluice/internal/testkit/canalpb"
	"github.com/sluice/sluice/internal/testkit/testcanal"
)

func TestShortFloatsNeedNoParsing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	digits := func() int { return random.IntN(1 << random.IntN(30)) }
	for i := range 20_000 {
		text := fmt.Sprintf("%s%0*d.%0*d", "-"[:i/2%2], random.IntN(3), digits(), random.IntN(9), digits())
		width, name := 32<<(i%2), []string{"float", "double"}[i%2]
		f, err := strconv.ParseFloat(text, width)
		require.NoError(t, err)
		got, err := new(values).float(nil, &cell{value: []byte(text)}, new((&schema.Column{Type: name}).Neutral()))
		require.NoError(t, err)
		require.Equal(t, string(jsonwrite.AppendFloat(nil, f, width)), string(got), "%s %s", name, text)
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
	for _, seed := range []string{`{"a b": [1.0E3, "\\", "\" ", {}]}`, `1 2`, `{"a"\b": [NULL]}`, `"a`, "JSON_REPLACE(j, '$.a', 10)"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		for _, server := range []versions{possibleVersions(0, false), possibleVersions(0, true), possibleVersions(escapesKeys, true)} {
			got, err := (&values{server: server, acceptReplacement: true}).json(nil, &cell{value: text}, nil)
			require.True(t, err != nil || json.Valid(got) && utf8.Valid(got), "%q", got)
			var want bytes.Buffer
			if json.Compact(&want, text) == nil && utf8.Valid(text) && (server.oldest == escapesKeys || !bytes.Contains(text, []byte(`\`))) {
				require.NoError(t, err)
				require.Equal(t, want.String(), string(got))
			}
		}
	})
}

// A document comes back exact or is rejected, whether or not the release is named.
func TestJSONOfEachRelease(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	text := func() (s string) {
		for range random.IntN(5) {
			s += []string{`"`, `\`, "\n", "\x01", "n", "u0041", "NULL", "杭", "{", " "}[random.IntN(10)]
		}
		return s
	}
	for range 2000 {
		want := map[string]any{text(): []any{text(), nil, map[string]any{text(): text()}}}
		document, err := json.Marshal(want)
		require.NoError(t, err)
		for _, v := range []testcanal.Version{testcanal.V1_0_22, testcanal.V1_0_25, testcanal.V1_1_4, testcanal.V1_1_5, testcanal.Newest} {
			sent := v.JSON(string(document))
			for _, named := range []version{0, version(v)} {
				decoded, err := (&values{server: possibleVersions(named, v >= testcanal.V1_1_4)}).json(nil, &cell{value: []byte(sent)}, nil)
				if named == 0 && errors.Is(err, errTwoReadings) {
					continue
				}
				require.NoError(t, err, "%v sent %s", v, sent)
				var got map[string]any
				require.NoError(t, json.Unmarshal(decoded, &got))
				require.Equal(t, want, got, "%v sent %s", v, sent)
			}
		}
	}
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

package point

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

type reader func(string, TimeFormat, func(*Point) error) error

// show gives each point as its JSON, then its integer and unsigned fields.
func show(each reader, text string) (string, error) {
	var shown []byte
	err := each(text, TimeFormat{}, func(p *Point) error {
		shown = append(p.AppendNames(p.AppendNames(p.AppendJSON(shown), Integer), Unsigned), '\n')
		return nil
	})
	return strings.TrimSpace(string(shown)), err
}

var jsonCases = map[string]string{
	``: ``, " \r\n": ``, `null`: ``, `[]`: ``,
	"\uFEFF" + `[ {"Measurement":"m", "Tags":null, "Fields":{"n":9007199254740993}, "Time":1624550216, "other":[{}]} ]`:                                                                                                   `{"measurement":"m","tags":{},"fields":{"n":9007199254740993},"time":1624550216000000000}`,
	`[{"tags":{"a":1.50,"b":null,"c":true},"fields":{"s":"\u00e9\ud83d\ude00\n","x":null,"o":{"a":[1]}}}]`:                                                                                                                `{"measurement":"","tags":{"a":"1.50","b":"","c":"true"},"fields":{"s":"\u00e9\ud83d\ude00\n","x":null,"o":{"a":[1]}}}`,
	`[{"name":"m","fields":[{"key":"n","i":"-42"},{"key":"u","u":"18446744073709551615"},{"key":"t","s":"v","is_tag":true},{"key":"f","f":2},{"key":"b","b":true},{"key":"d","d":"aGk="}],"time":"1700000000000000000"}]`: `{"measurement":"m","tags":{"t":"v"},"fields":{"n":-42,"u":18446744073709551615,"f":2,"b":true,"d":"aGk="},"time":1700000000000000000}["n"]["u"]`,
}

var lineCases = map[string]string{
	"": ``, "\n# only a comment\r\n": ``,
	`m\ 1,a\,=b\=\ c,p=x\y n=1i,u=2u,f=3,g=.5,b=T,z=007i 1624550216`: `{"measurement":"m 1","tags":{"a,":"b= c","p":"x\\y"},"fields":{"n":1,"u":2,"f":3,"g":0.5,"b":true,"z":7},"time":1624550216000000000}["n","z"]["u"]`,
	"m s=\"a\nb\\n\\\"C:\\\\\"\r\nm  f=1e3  1624550216000 \r\n":      `{"measurement":"m","tags":{},"fields":{"s":"a\nb\\n\"C:\\"}}` + "\n" + `{"measurement":"m","tags":{},"fields":{"f":1e3},"time":1624550216000000000}`,
	`m a=[1i,2i],s=["x,]"],e=[],d="aGk="b`:                           `{"measurement":"m","tags":{},"fields":{"a":[1,2],"s":["x,]"],"e":[],"d":"aGk="}}`,
}

func TestPointsAreRead(t *testing.T) {
	for i, cases := range []map[string]string{jsonCases, lineCases} {
		for text, want := range cases {
			got, err := show([]reader{EachJSON, EachLine}[i], text)
			require.NoError(t, err, text)
			require.Equal(t, want, got)
		}
	}
}

func TestBadJSONIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"ok":true}`: "an array of points", `[{},null]`: "point 2: expected a point", `[{}] x`: "the end of the JSON",
		`[{"fields":{"a":NaN}}]`: `before "NaN`, `[{"tags":{"a":[]}}]`: "must be text", `[{"fields":{"a":"\ud800"}}]`: "valid escape",
		"[{\"name\":\"\xff\"}]": "not UTF-8", `[{"fields":[{"key":"n","i":"1.5"}]}]`: `type "i"`, `[{"time":"soon"}]`: "neither a number",
		`[{"fields":{"a":1}`: "the text ends", `[{"x":` + strings.Repeat("[", 1<<20): "limit of 200",
	} {
		_, err := show(EachJSON, text)
		require.ErrorContains(t, err, want)
	}
}

func TestBadLinesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"ok": "line 1: expected a space", "m f=1\n\nm f=NaN": "line 3: expected a number", `m f="open`: "closing quote", "m,t= f=1": "a tag's value",
		"m f=9223372036854775808i": "fits 64 bits", "m f=0x10": "a number", "m f=1 2 3": "end of the line", "m f=[1": "a comma or ]", "m,t=a\nb f=1": "line 1",
	} {
		_, err := show(EachLine, text)
		require.ErrorContains(t, err, want, text)
	}
}

func TestTimes(t *testing.T) {
	const want = 1624550216_500_000_000
	for _, text := range []string{
		"1624550216.5", "1624550216500", "1624550216500000", "1624550216500000000", "1.6245502165e18",
		"2021-06-24T15:56:56.5Z", "2021-06-24T23:56:56.500", "2021-06-24 23:56:56.5", "2021/06/24 17:56:56.5 +02:00",
	} {
		got, err := TimeFormat{Zone: time.FixedZone("", 8*3600)}.Nanoseconds(Value{String, text})
		require.NoError(t, err)
		require.EqualValues(t, want, got, text)
	}
	got, err := TimeFormat{Unit: time.Millisecond}.Nanoseconds(Value{Number, "-5"})
	require.NoError(t, err)
	require.EqualValues(t, -5e6, got)
	for _, text := range []string{"9999999999", "9223372036854775807", "1e30", "1e999999999", "9999-01-01T00:00:00Z", "0000-00-00", "true"} {
		_, err := TimeFormat{}.Nanoseconds(Value{String, text})
		require.Error(t, err, text)
	}
}

func TestFloatRounds(t *testing.T) {
	for number, want := range map[string]bool{
		"9007199254740992": false, "9007199254740993": true, "-9007199254740993": true, "9223372036854775808": false,
		"1234567890123456800": false, "1234567890123456789": true, "0.12345678901234567890": false, "1e300": false,
	} {
		require.Equal(t, want, FloatRounds(number), number)
	}
}

// requireStable checks that what a reader accepts is written as JSON that reads
// back the same.
func requireStable(t *testing.T, each reader, text string) error {
	return each(text, TimeFormat{}, func(p *Point) error {
		written := p.AppendJSON(nil)
		require.True(t, json.Valid(written) && utf8.Valid(written), "%s", written)
		var again Point
		require.NoError(t, again.ParseJSON(string(written), TimeFormat{Unit: time.Nanosecond}))
		require.Equal(t, string(written), string(again.AppendJSON(nil)))
		return nil
	})
}

func FuzzJSONPoints(f *testing.F) {
	for text := range jsonCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if bare := bytes.TrimSpace([]byte(strings.TrimPrefix(text, "\uFEFF"))); requireStable(t, EachJSON, text) == nil && len(bare) > 0 {
			require.True(t, json.Valid(bare))
		}
	})
}

func FuzzJSONValuesAgreeWithTheStandardLibrary(f *testing.F) {
	for _, text := range []string{`"a\u00e9\ud83d\ude00\/"`, `-0.5e+3`, `[{"a":null},true]`, `01`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s := scanner{cursor: cursor{text: text}}
		v := s.value().Unescaped()
		if err := s.end(); err != nil {
			stricter := strings.Contains(strings.ToLower(text), `\ud`) || len(text) > MaxDepth
			require.True(t, stricter || !json.Valid([]byte(text)), err)
			return
		}
		require.True(t, json.Valid([]byte(text)))
		if v.Kind == String && utf8.ValidString(text) {
			var want string
			require.NoError(t, json.Unmarshal([]byte(text), &want))
			require.Equal(t, want, v.Text)
		}
	})
}

func FuzzLines(f *testing.F) {
	for text := range lineCases {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) { _ = requireStable(t, EachLine, text) })
}

package charset

import (
	"bytes"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func mustLookup(tb testing.TB, name string) *Charset {
	c, err := Lookup(name)
	require.NoError(tb, err)
	return c
}

func TestLookup(t *testing.T) {
	for name, want := range map[string]string{
		"UTF8": "utf8mb3", "UTF-8": "utf8mb4", "Utf8Mb4": "utf8mb4", "UTF-16BE": "utf16", "UTF-16LE": "utf16le",
		"GBK": "gbk", "Shift_JIS": "sjis", "windows-1252": "latin1", "ISO8859_1": "iso-8859-1", "US-ASCII": "ascii",
	} {
		c, err := LookupJava(name)
		require.NoError(t, err)
		assert.Equal(t, want, c.Name(), name)
	}
	assert.Equal(t, "utf8mb3", mustLookup(t, "UTF8").Name())
	for _, name := range []string{"binary", "", "klingon"} {
		_, err := Lookup(name)
		assert.ErrorContains(t, err, `"`+name+`"`)
	}
}

// The texts are what OpenJDK 17 makes of the bytes, except under MySQL's names latin1 and utf16.
func TestLookupJava(t *testing.T) {
	for _, test := range []struct{ name, bytes, want string }{
		{"ISO8859_15_FDIS", "\xA4\x85", "€\u0085"}, {"8859_5", "\xBC", "М"}, {"ISO_8859-1:1987", "\x80", "\u0080"},
		{"latin1", "\x80", "€"}, {"cp1254", "\xDD", "İ"}, {"MS936", "\xD6\xD0", "中"}, {"ms949", "\x81\x41", "갂"},
		{"MS950", "\xA4\xA4\xF9\xFE", "中▓"}, {"ks_c_5601-1987", "\xC7\xD1", "한"},
		{"UTF-16", "\xFF\xFE\x2D\x4E", "中"}, {"UnicodeBig", "\xFE\xFF\x4E\x2D", "中"}, {"utf_16", "\x4E\x2D", "中"},
		{"UnicodeLittle", "\x2D\x4E", "中"}, {"UTF-32LE", "\x00\xF6\x01\x00", "😀"}, {"UTF-32", "\xFF\xFE\x00\x00a\x00\x00\x00", "a"},
		{"UTF-16BE", "\xFE\xFF", "\uFEFF"}, {"utf16", "\xFE\xFF", "\uFEFF"},
	} {
		c, err := LookupJava(test.name)
		require.NoError(t, err)
		out, err := c.AppendUTF8(nil, []byte(test.bytes))
		require.NoError(t, err, test.name)
		assert.Equal(t, test.want, string(out), test.name)
	}
	for _, c := range charsets {
		found, _ := LookupJava(c.name)
		assert.Same(t, c, found)
	}
	for alias, c := range byJavaName() {
		assert.NotNil(t, c, alias)
	}
	_, err := Lookup("8859_5")
	assert.Error(t, err, "MySQL has no such name")
}

func TestUnknownCollations(t *testing.T) {
	for _, id := range []int{-1, 0, 17, 100, 1 << 20} {
		_, ok := ByCollation(id, false)
		assert.False(t, ok, id)
	}
}

func TestInvalidTextLeavesTheBufferAlone(t *testing.T) {
	for _, test := range []struct{ charset, text, where string }{
		{"utf8mb4", "a\xED\xA0\x80", "offset 1"},
		{"utf16", "\x00a\xD8\x00\x00a", "offset 2"},
		{"utf16le", "a\x00\x00\xD8", "offset 2"},
		{"utf16", "\x00a\x00", "offset 2"},
		{"ucs2", "\xD8\x3D\xDE\x00", "offset 0"},
		{"utf32", "\x00\x11\x00\x00", "offset 0"},
		{"ascii", "0123456789\x80", "offset 10"},
		{"gbk", "a\xD6", "offset 1"},
		{"gb18030", "\x84\x31\xA5\x30", "offset 0"},
		{"gb18030", "\xE3\x32\x9A\x36", "offset 0"},
		{"ujis", "\x8F\xB0", "offset 0"},
	} {
		out, err := mustLookup(t, test.charset).AppendUTF8([]byte("kept"), []byte(test.text))
		assert.ErrorContains(t, err, test.where, test.charset)
		assert.Equal(t, "kept", string(out))
	}
}

func FuzzAppendUTF8(f *testing.F) {
	f.Add([]byte("plain text, then \x81\x30\x81\x30\x8F\xB0\xA1"))
	f.Fuzz(func(t *testing.T, src []byte) {
		for _, c := range slices.Concat(charsets, javaCharsets) {
			out, _ := c.AppendUTF8(nil, src)
			require.True(t, utf8.Valid(out), c.name)
		}
	})
}

func BenchmarkAppendUTF8(b *testing.B) {
	for name, text := range map[string]string{
		"latin1": "Le caf\xE9 est ouvert toute la journ\xE9e. ", "gbk": "\xD6\xD0\xCE\xC4\xB2\xE2\xCA\xD4 12", "utf16": "\x00a\x4E\x2D",
	} {
		b.Run(name, func(b *testing.B) {
			c, src := mustLookup(b, name), bytes.Repeat([]byte(text), 20)
			dst := make([]byte, 0, 4*len(src))
			b.SetBytes(int64(len(src)))
			b.ReportAllocs()
			for b.Loop() {
				if _, err := c.AppendUTF8(dst, src); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

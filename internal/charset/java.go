package charset

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/traditionalchinese"
)

var (
	c1Controls = []correction{{0x80, 32, "\u0080"}}
	// Where its base has Hong Kong's characters, Windows has each user's own.
	windows950 = []correction{
		{0x8140, 0xA100 - 0x8140, ""}, {0xA3C0, 33, ""}, {0xC6A1, 0xC900 - 0xC6A1, ""}, {0xF9FE, 1, "▓"}, {0xFA40, 0xFF00 - 0xFA40, ""},
	}
)

// javaCharsets are those that other databases have and MySQL lacks, under Java's names.
var javaCharsets = []*Charset{
	{name: "utf-16", maxBytes: 4, form: formUTF16, readsBOM: true, aliases: "unicodebig unicode"},
	{name: "x-utf-16le-bom", maxBytes: 4, form: formUTF16, littleEndian: true, readsBOM: true, aliases: "unicodelittle"},
	{name: "utf-32", maxBytes: 4, form: formUTF32, readsBOM: true, aliases: "xutf32bebom utf32bebom"},
	{name: "x-utf-32le-bom", maxBytes: 4, form: formUTF32, littleEndian: true, readsBOM: true, aliases: "utf32lebom"},
	{name: "utf-32le", maxBytes: 4, form: formUTF32, littleEndian: true, aliases: "xutf32le"},

	{name: "ibm437", maxBytes: 1, base: charmap.CodePage437, aliases: "437 cp437 cspc8codepage437 windows437"},
	{name: "ibm855", maxBytes: 1, base: charmap.CodePage855, aliases: "855 cp855 cspcp855"},
	{name: "ibm00858", maxBytes: 1, base: charmap.CodePage858, aliases: "858 pcmultilingual850+euro ccsid00858 cp00858 cp858 ibm858"},
	{name: "ibm860", maxBytes: 1, base: charmap.CodePage860, aliases: "860 cp860 csibm860"},
	{name: "ibm862", maxBytes: 1, base: charmap.CodePage862, aliases: "862 cp862 csibm862 cspc862latinhebrew"},
	{name: "ibm863", maxBytes: 1, base: charmap.CodePage863, aliases: "863 cp863 csibm863"},
	{name: "ibm865", maxBytes: 1, base: charmap.CodePage865, aliases: "865 cp865 csibm865"},
	{name: "iso-8859-1", maxBytes: 1, base: charmap.ISO8859_1, aliases: "819 88591 ibm819 iso88591:1987 cp819 csisolatin1 isoir100 l1"}, // MySQL's latin1 is Windows-1252
	{name: "iso-8859-3", maxBytes: 1, base: charmap.ISO8859_3, own: c1Controls, aliases: "88593 913 iso88593:1988 cp913 csisolatin3 ibm913 isoir109 l3 latin3"},
	{name: "iso-8859-4", maxBytes: 1, base: charmap.ISO8859_4, own: c1Controls, aliases: "88594 914 iso88594:1988 cp914 csisolatin4 ibm914 isoir110 l4 latin4"},
	{name: "iso-8859-5", maxBytes: 1, base: charmap.ISO8859_5, own: c1Controls, aliases: "88595 915 iso88595:1988 cp915 csisolatincyrillic cyrillic ibm915 isoir144"},
	{name: "iso-8859-6", maxBytes: 1, base: charmap.ISO8859_6, own: c1Controls, aliases: "1089 88596 asmo708 ecma114 iso88596:1987 arabic cp1089 csisolatinarabic ibm1089 isoir127"},
	{name: "iso-8859-15", maxBytes: 1, base: charmap.ISO8859_15, own: c1Controls, aliases: "885915 923 ibm923 iso885915fdis l9 latin0 latin9 cp923 csiso885915 csisolatin0 csisolatin9"},
	{name: "iso-8859-16", maxBytes: 1, base: charmap.ISO8859_16, own: c1Controls, aliases: "iso885916:2001 csiso885916 isoir226 l10 latin10"},
	{name: "windows-1253", maxBytes: 1, base: charmap.Windows1253, aliases: "cp1253 cp5349"},
	{name: "windows-1254", maxBytes: 1, base: charmap.Windows1254, aliases: "cp1254 cp5350"},
	{name: "windows-1255", maxBytes: 1, base: charmap.Windows1255, aliases: "cp1255"},
	{name: "windows-1258", maxBytes: 1, base: charmap.Windows1258, aliases: "cp1258"},
	{name: "x-windows-874", maxBytes: 1, base: charmap.Windows874, aliases: "ms874 windows874"},

	{name: "x-windows-949", maxBytes: 2, base: korean.EUCKR, aliases: "ms949 windows949"},
	{name: "x-windows-950", maxBytes: 2, base: traditionalchinese.Big5, own: windows950, aliases: "ms950 windows950"},
}

var fold = strings.NewReplacer("-", "", "_", "").Replace

var byJavaName = sync.OnceValue(func() map[string]*Charset {
	index := maps.Clone(byName)
	index["utf-8"] = index["utf8mb4"] // unlike MySQL's utf8, it has all of Unicode
	for _, c := range slices.Concat(charsets, javaCharsets) {
		// Without its hyphen, utf-16 is MySQL's name, and that has no byte order mark.
		index[c.name], index[fold(c.name)] = c, cmp.Or(index[fold(c.name)], c)
		for alias := range strings.FieldsSeq(c.aliases) {
			index[alias] = c
		}
	}
	return index
})

// LookupJava is Lookup for a source that is not always MySQL. It knows more
// charsets, and all the names that Java has for each.
func LookupJava(name string) (*Charset, error) {
	lower := strings.ToLower(name)
	if c := cmp.Or(byJavaName()[strings.ReplaceAll(lower, "_", "-")], byJavaName()[fold(lower)]); c != nil {
		return c, nil
	}
	return Lookup(name)
}

// cutBOM returns whether a byte order mark, or else the charset, is little-endian, and the text after the mark.
func (c *Charset) cutBOM(src []byte) (littleEndian bool, text []byte) {
	big, little := "\xFE\xFF", "\xFF\xFE"
	if c.form == formUTF32 {
		big, little = "\x00\x00\xFE\xFF", "\xFF\xFE\x00\x00"
	}
	if text, found := bytes.CutPrefix(src, []byte(little)); found {
		return true, text
	}
	text, found := bytes.CutPrefix(src, []byte(big))
	return c.littleEndian && !found, text
}

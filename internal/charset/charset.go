// Package charset turns text in any MySQL or MariaDB character set into UTF-8,
// character for character as the server would.
package charset

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
)

// form is the way in which a charset lays characters out in bytes.
type form int

const (
	formTable form = iota // looked up; see table.go
	formUTF8
	formUCS2
	formUTF16
	formUTF32
)

// Charset decodes one character set. It is safe for concurrent use.
type Charset struct {
	name string
	// aliases are the JDK's names for it, as fold leaves them. The JDK's `default`, which
	// is ASCII, is left out: from a database that would mean any charset.
	aliases  string
	maxBytes int
	form     form
	// readsBOM lets a byte order mark overrule littleEndian.
	littleEndian, readsBOM bool
	// base is the nearest standard encoding, to which corrections apply.
	base encoding.Encoding
	// own holds the corrections of a charset that no server has.
	own []correction

	build   sync.Once
	table   []uint16
	triples *tripleTable
}

// charsets are those that MySQL or MariaDB has.
var charsets = []*Charset{
	{name: "utf8mb4", maxBytes: 4, form: formUTF8, aliases: "unicode11utf8"},
	{name: "utf8mb3", maxBytes: 3, form: formUTF8},
	{name: "ucs2", maxBytes: 2, form: formUCS2},
	{name: "utf16", maxBytes: 4, form: formUTF16, aliases: "utf16be unicodebigunmarked iso10646ucs2 xutf16be"},
	{name: "utf16le", maxBytes: 4, form: formUTF16, littleEndian: true, aliases: "unicodelittleunmarked xutf16le"},
	{name: "utf32", maxBytes: 4, form: formUTF32, aliases: "utf32be xutf32be"},

	{name: "armscii8", maxBytes: 1, base: charmap.ISO8859_1},
	{name: "ascii", maxBytes: 1, base: charmap.ISO8859_1, aliases: "usascii 646 ansix3.41968 ansix3.41986 ibm367 iso646us iso646.irv:1991 ascii7 cp367 csascii isoir6 iso646.irv:1983 us"},
	{name: "cp1250", maxBytes: 1, base: charmap.Windows1250, aliases: "windows1250 cp5346"},
	{name: "cp1251", maxBytes: 1, base: charmap.Windows1251, aliases: "windows1251 ansi1251 cp5347"},
	{name: "cp1256", maxBytes: 1, base: charmap.Windows1256, aliases: "windows1256"},
	{name: "cp1257", maxBytes: 1, base: charmap.Windows1257, aliases: "windows1257 cp5353"},
	{name: "cp850", maxBytes: 1, base: charmap.CodePage850, aliases: "ibm850 850 cspc850multilingual"},
	{name: "cp852", maxBytes: 1, base: charmap.CodePage852, aliases: "ibm852 852 cspcp852"},
	{name: "cp866", maxBytes: 1, base: charmap.CodePage866, aliases: "ibm866 866 csibm866"},
	{name: "dec8", maxBytes: 1, base: charmap.ISO8859_1},
	{name: "geostd8", maxBytes: 1, base: charmap.Windows1252},
	{name: "greek", maxBytes: 1, base: charmap.ISO8859_7, aliases: "iso88597 813 88597 ecma118 elot928 iso88597:1987 cp813 csisolatingreek greek8 ibm813 isoir126 suneugreek"},
	{name: "hebrew", maxBytes: 1, base: charmap.ISO8859_8, aliases: "iso88598 88598 916 iso88598:1988 cp916 csisolatinhebrew ibm916 isoir138"},
	{name: "hp8", maxBytes: 1, base: charmap.ISO8859_1},
	{name: "keybcs2", maxBytes: 1, base: charmap.CodePage437},
	{name: "koi8r", maxBytes: 1, base: charmap.KOI8R, aliases: "cskoi8r koi8"},
	{name: "koi8u", maxBytes: 1, base: charmap.KOI8U},
	{name: "latin1", maxBytes: 1, base: charmap.Windows1252, aliases: "cp1252 windows1252 cp5348 ibm1252"},
	{name: "latin2", maxBytes: 1, base: charmap.ISO8859_2, aliases: "iso88592 88592 912 iso88592:1987 cp912 csisolatin2 ibm912 isoir101 l2"},
	{name: "latin5", maxBytes: 1, base: charmap.ISO8859_9, aliases: "iso88599 88599 920 iso88599:1989 cp920 csisolatin5 ibm920 isoir148 l5"},
	{name: "latin7", maxBytes: 1, base: charmap.ISO8859_13, aliases: "iso885913 885913"},
	{name: "macce", maxBytes: 1, base: charmap.Macintosh, aliases: "maccentraleurope xmaccentraleurope"},
	{name: "macroman", maxBytes: 1, base: charmap.Macintosh, aliases: "xmacroman"},
	{name: "swe7", maxBytes: 1, base: charmap.ISO8859_1},
	{name: "tis620", maxBytes: 1, base: charmap.Windows874, aliases: "tis620.2533"},

	{name: "big5", maxBytes: 2, base: traditionalchinese.Big5, aliases: "csbig5"},
	{name: "cp932", maxBytes: 2, base: japanese.ShiftJIS, aliases: "ms932 windows31j cswindows31j windows932"},
	{name: "eucjpms", maxBytes: 3, base: japanese.EUCJP, aliases: "eucjpsolaris xeucjpopen eucjpopen"},
	{name: "euckr", maxBytes: 2, base: korean.EUCKR, aliases: "5601 cseuckr ksc56011987 ksc5601"},
	{name: "gb18030", maxBytes: 4, base: simplifiedchinese.GB18030, aliases: "gb180302022"},
	{name: "gb2312", maxBytes: 2, base: simplifiedchinese.GBK, aliases: "euccn gb23121980 gb231280 xeuccn"},
	{name: "gbk", maxBytes: 2, base: simplifiedchinese.GBK, aliases: "cp936 windows936 xmswin936 ms936"},
	{name: "sjis", maxBytes: 2, base: japanese.ShiftJIS, aliases: "shiftjis csshiftjis mskanji xsjis"},
	{name: "ujis", maxBytes: 3, base: japanese.EUCJP, aliases: "eucjp extendedunixcodepackedformatforjapanese cseucpkdfmtjapanese eucjis xeucjp"},
}

var byName = func() map[string]*Charset {
	index := map[string]*Charset{}
	for _, c := range charsets {
		index[c.name] = c
	}
	index["utf8"] = index["utf8mb3"]
	return index
}()

// Lookup finds a charset by its MySQL name, in any letter case.
func Lookup(name string) (*Charset, error) {
	if c := byName[strings.ToLower(name)]; c != nil {
		return c, nil
	}
	if strings.EqualFold(name, "binary") {
		return nil, fmt.Errorf("character set %q holds bytes, not text", name)
	}
	return nil, fmt.Errorf("unknown character set %q", name)
}

// Name is the server's name for the charset.
func (c *Charset) Name() string { return c.name }

// MaxBytes is the size of the longest character, the server's MAXLEN.
func (c *Charset) MaxBytes() int { return c.maxBytes }

// IsUTF8 reports whether valid text needs no conversion.
func (c *Charset) IsUTF8() bool { return c.form == formUTF8 }

// ASCIICompatible reports whether a string of only bytes below 0x80 means the
// same in UTF-8.
func (c *Charset) ASCIICompatible() bool {
	return c.form == formUTF8 || c.form == formTable && c.name != "swe7"
}

// IsASCII reports whether text is all ASCII, and so needs no conversion.
func (c *Charset) IsASCII(text []byte) bool {
	return asciiPrefix(text) == len(text) && c.ASCIICompatible()
}

// Has reports whether the charset can store r. It is too slow for row values.
func (c *Charset) Has(r rune) bool {
	if r > 0xFFFF {
		return c.maxBytes == 4
	}
	if c.form != formTable || r < 0x80 && c.ASCIICompatible() {
		return true
	}
	c.build.Do(c.buildTable)
	return slices.Contains(c.table, uint16(r))
}

// AppendUTF8 appends src to dst as UTF-8. If src has bytes that are no
// character, or one that the server would show as "?", it returns dst as it
// was and an error.
func (c *Charset) AppendUTF8(dst, src []byte) ([]byte, error) {
	var out, rest []byte
	littleEndian, text := c.littleEndian, src
	if c.readsBOM {
		littleEndian, text = c.cutBOM(src)
	}
	switch c.form {
	case formTable:
		out, rest = c.appendFromTable(dst, src)
	case formUTF8:
		out, rest = appendValid(dst, src)
	case formUCS2, formUTF16:
		out, rest = c.appendUTF16(dst, text, littleEndian)
	case formUTF32:
		out, rest = appendUTF32(dst, text, littleEndian)
	}
	if len(rest) > 0 {
		return dst, fmt.Errorf("byte 0x%02X at offset %d starts no %s character that Unicode has",
			rest[0], len(src)-len(rest), c.name)
	}
	return out, nil
}

// asciiPrefix counts the leading bytes below 0x80.
func asciiPrefix(src []byte) int {
	n := 0
	for len(src)-n >= 8 && binary.LittleEndian.Uint64(src[n:])&0x8080808080808080 == 0 {
		n += 8
	}
	for n < len(src) && src[n] < 0x80 {
		n++
	}
	return n
}

// collationRange says that the ids from first to last belong to one charset.
type collationRange struct {
	first, last int
	charset     string
}

// ByCollation names the charset of a collation id, which may be "binary".
func ByCollation(id int, mariadb bool) (name string, ok bool) {
	own := mysqlCollations
	if mariadb {
		own = mariadbCollations
	}
	for _, ranges := range [...][]collationRange{sharedCollations, own} {
		i, _ := slices.BinarySearchFunc(ranges, id, func(r collationRange, id int) int { return r.last - id })
		if i < len(ranges) && id >= ranges[i].first {
			return ranges[i].charset, true
		}
	}
	return "", false
}

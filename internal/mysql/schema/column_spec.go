package schema

import (
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/charset"
)

// columnSpec is a column as a statement declares it: what depends on the
// table's charset is still open.
type columnSpec struct {
	Column
	// size is the n of TEXT(n) or BLOB(n).
	size      int64
	labels    []label
	collation collationSpec
	// onMySQL57 is kept here, since a stored catalog's dialect has no version.
	onMySQL57 bool

	// replaces names the old column for CHANGE and MODIFY.
	replaces string
	first    bool
	after    string
	// conditional is IF EXISTS for CHANGE and MODIFY, and IF NOT EXISTS for ADD.
	conditional bool

	// initial is the DEFAULT.
	initial literal
	// saysNull is set by an explicit NULL, and updatesItself by ON UPDATE.
	saysNull, updatesItself, isGenerated bool

	primary, unique, references bool
	// constraint names the foreign key.
	constraint string
}

// label is UTF-8 text or, if raw, bytes in the column's charset.
type label struct {
	text     string
	raw      bool
	doubtful bool
}

// resolve gives a newly declared column what follows from the table's charset.
func (r *rebuild) resolve(c *Column, spec *columnSpec, size int64) {
	name := c.Charset
	if !c.hasCharset() {
		c.Charset = ""
		if c.isString() {
			c.setCharset(binaryCharset, size, r.dialect)
		}
		return
	}
	if name == "" || name == inherited {
		name = r.table.Charset
	}
	if r.convertTo != "" && name != binaryCharset {
		name = r.convertTo
	}
	if name == "" {
		r.giveUpIf(!r.needsNoCharset, "the table's character set is unknown")
		size *= 4 // enough in any
	}
	c.setCharset(name, size, r.dialect)
	c.Collation = r.collationFor(c, spec.collation)
	for i, label := range spec.labels {
		text, ok := label.stored(name)
		r.giveUpIf(!ok, "a label is not text")
		c.Labels = append(c.Labels, text)
		if label.doubtful && (strings.Contains(text, `\`) || mayHideCharacters(name)) {
			c.DoubtfulLabels = append(c.DoubtfulLabels, i)
		}
	}
}

// stored is the label as SELECT gives it from a column of that charset.
func (l label) stored(charsetName string) (_ string, ok bool) {
	if charsetName == "" {
		return strings.TrimRight(l.text, " "), !l.raw
	}
	c, err := charset.Lookup(charsetName)
	if err != nil {
		return l.text, charsetName == binaryCharset && utf8.ValidString(l.text)
	}
	if l.raw {
		text, err := c.AppendUTF8(nil, []byte(l.text))
		return strings.TrimRight(string(text), " "), err == nil
	}
	return strings.Map(func(r rune) rune {
		if c.Has(r) {
			return r
		}
		return '?'
	}, strings.TrimRight(l.text, " ")), utf8.ValidString(l.text)
}

// convert applies CONVERT TO CHARACTER SET to a column that exists already.
func (r *rebuild) convert(c *Column) {
	if r.convertTo == "" || c.Charset == "" || c.Charset == binaryCharset {
		return
	}
	c.Collation = r.converted
	if c.Charset == r.convertTo {
		return
	}
	// The server keeps the labels' bytes, and reads them in the new charset.
	labels := strings.Join(c.Labels, "")
	r.giveUpIf(!storesAsUTF8(c.Charset, labels) || !storesAsUTF8(r.convertTo, labels), "the new character set garbles a label")
	c.setCharset(r.convertTo, c.characters(), r.dialect)
}

// storesAsUTF8 reports whether text is sure to have the same bytes in a charset.
func storesAsUTF8(charsetName, text string) bool {
	c, err := charset.Lookup(charsetName)
	if err != nil {
		return true // binary, whose labels count as UTF-8
	}
	return !strings.ContainsFunc(text, func(r rune) bool {
		return !c.ASCIICompatible() || r >= utf8.RuneSelf && (!c.IsUTF8() || !c.Has(r))
	})
}

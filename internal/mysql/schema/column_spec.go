package schema

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/charset"
)

// columnSpec is a column as a statement declares it: what depends on the
// table's charset is still open.
type columnSpec struct {
	Column
	// size is the n of TEXT(n) or BLOB(n).
	size   int64
	labels []label
	// onMySQL57 is kept here, since a stored catalog's dialect has no version.
	onMySQL57 bool

	// replaces names the old column for CHANGE and MODIFY.
	replaces string
	first    bool
	after    string
	// conditional is IF EXISTS for CHANGE and MODIFY, and IF NOT EXISTS for ADD.
	conditional bool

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

// resolve makes the column that the spec declares in a table.
func (c *columnSpec) resolve(tableCharset, convertTo string, d Dialect) (Column, error) {
	column := c.Column
	if !column.hasCharset() {
		column.Charset = ""
		if family := c.family(); family == sizedString || family == largeString {
			column.setCharset(binaryCharset, c.size, d)
		}
		return column, nil
	}
	name := c.Charset
	if name == "" || name == inherited {
		name = tableCharset
	}
	if convertTo != "" && name != binaryCharset {
		name = convertTo
	}
	if name == "" {
		return column, errUnknownCharset
	}
	column.setCharset(name, c.size, d)
	for i, label := range c.labels {
		text, err := label.stored(name)
		if err != nil {
			return column, fmt.Errorf("a label of column %s: %w", c.Name, err)
		}
		column.Labels = append(column.Labels, text)
		if label.doubtful && (strings.Contains(text, `\`) || mayHideCharacters(name)) {
			column.DoubtfulLabels = append(column.DoubtfulLabels, i)
		}
	}
	return column, nil
}

// stored is the label as SELECT gives it from a column of that charset.
func (l label) stored(charsetName string) (string, error) {
	if !utf8.ValidString(l.text) && (!l.raw || charsetName == binaryCharset) {
		return "", errors.New("it is not text")
	}
	if charsetName == binaryCharset {
		return l.text, nil
	}
	c, err := charset.Lookup(charsetName)
	if err != nil {
		return "", err
	}
	if l.raw {
		text, err := c.AppendUTF8(nil, []byte(l.text))
		return strings.TrimRight(string(text), " "), err
	}
	return strings.Map(func(r rune) rune {
		if c.Has(r) {
			return r
		}
		return '?'
	}, strings.TrimRight(l.text, " ")), nil
}

package schema

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/change"
)

// Session is what the value of a default may depend on, besides the sql_mode.
type Session struct {
	// Time is when the statement began.
	Time time.Time
	// HasMicroseconds and Zone are logged only if the statement used them.
	HasMicroseconds bool
	Zone            string
	// ClientCharset is what the text was converted from, and ConnectionCharset is
	// that of its strings. Each is empty if unknown.
	ClientCharset, ConnectionCharset string
	// Ask reaches the server, which alone knows its zones. It is nil if there is none.
	Ask Querier
}

// filler works out the value that existing rows get in an added column. Its methods
// give that as JSON, or "" wherever a server could do something else.
type filler struct {
	column *Column
	spec   *columnSpec
	// value is the default.
	value   literal
	rebuild *rebuild
	query   *Query
	dialect Dialect
	// isCopied says that the rows are inserted later, so that the clock gives no one value.
	isCopied bool
}

func (s *Statement) filler(r *rebuild, column *Column, spec *columnSpec) *filler {
	return &filler{column: column, spec: spec, value: spec.initial, rebuild: r, query: &s.query, dialect: s.dialect}
}

func (f *filler) fill() string {
	c := f.column
	isEmptyText := (f.value.kind == textLiteral || f.value.kind == bytesLiteral) && f.value.text == ""
	// Only strict mode refuses this default.
	isIgnoredByMySQL := isEmptyText && c.family() == largeString && !f.value.isExpression && !c.NotNull
	switch {
	case f.spec.isGenerated || c.AutoIncrement || containsName(f.rebuild.newDefaults, c.Name):
		return ""
	case isEmptyText && f.value.kind == textLiteral && f.dialect.MariaDB && f.query.SQLMode&modeEmptyStringIsNull != 0:
		return ""
	case f.value.hasEscapes && f.dialect.isGuess, f.mayBeGarbled():
		return ""
	case f.value.kind == noLiteral:
		return f.implicit()
	case f.value.kind == nullLiteral && !c.NotNull:
		return "null"
	case isIgnoredByMySQL && f.dialect.isGuess:
		return ""
	case isIgnoredByMySQL && !f.dialect.MariaDB:
		return "null"
	}
	switch KindOf(c.Type) {
	case change.KindInteger:
		return f.integer()
	case change.KindDecimal:
		return f.decimal()
	case change.KindFloat:
		return f.float()
	case change.KindBits:
		return f.bits()
	case change.KindYear:
		return f.year()
	case change.KindChar, change.KindVarChar, change.KindText:
		return f.characters()
	case change.KindBinary, change.KindVarBinary, change.KindBlob:
		return f.binary()
	case change.KindEnum:
		return f.enum()
	case change.KindSet:
		return f.set()
	case change.KindDate, change.KindDateTime, change.KindTimestamp:
		return f.dateTime()
	case change.KindTime:
		return f.time()
	case change.KindJSON:
		return f.document()
	case change.KindUUID, change.KindAddress:
		return f.identifier()
	}
	return ""
}

// mayBeGarbled reports whether the server keeps the default as SQL that it writes anew,
// and may then read as something else.
func (f *filler) mayBeGarbled() bool {
	l := f.value
	if !l.isExpression && f.column.family() != largeString {
		return false
	}
	needsEscapes := strings.ContainsFunc(l.text, func(r rune) bool { return r < ' ' || r == 0x7f || r == '\\' || r == '\'' })
	client, connection := f.sessionCharsets()
	switch {
	case f.dialect.MariaDB && l.charset != "":
		return needsEscapes || !isASCII(l.text)
	case l.kind != textLiteral:
		return false
	case needsEscapes && f.query.SQLMode&modeNoBackslashEscapes != 0:
		return true
	}
	return !isASCII(l.text) && (!storesAsUTF8(client, l.text) || !storesAsUTF8(cmp.Or(l.charset, connection), l.text))
}

// implicit is for a column with no DEFAULT.
func (f *filler) implicit() string {
	c := f.column
	switch kind := KindOf(c.Type); {
	case kind == change.KindTimestamp && f.dialect.isGuess && !f.spec.saysNull:
		return "" // it depends on explicit_defaults_for_timestamp
	case !c.NotNull:
		return "null"
	case kind == change.KindTimestamp && !f.query.ExplicitDefaultsForTimestamp && !f.spec.updatesItself:
		return f.oldTimestamp()
	case kind == change.KindJSON && !f.dialect.isGuess:
		return "null"
	case kind == change.KindEnum:
		return f.label(0)
	case kind == change.KindUUID || kind == change.KindAddress:
		return quote(zeroIdentifiers[c.Type])
	case c.isString() || kind == change.KindSet:
		return f.as(literal{kind: bytesLiteral})
	case kind == change.KindJSON:
		return ""
	}
	return f.as(literal{kind: numberLiteral, text: "0"})
}

// oldTimestamp follows the rule that a table's first TIMESTAMP defaults to the present.
func (f *filler) oldTimestamp() string {
	columns := f.rebuild.table.Columns
	switch first := slices.IndexFunc(columns, func(c Column) bool { return c.Type == "timestamp" }); {
	case first < 0 || f.spec.saysNull: // the table is unknown, or a key has made it NOT NULL
		return ""
	case columns[first].Name == f.column.Name:
		return f.as(literal{kind: nowLiteral, digits: f.column.Scale})
	}
	return f.as(literal{kind: numberLiteral, text: "0"})
}

func (f *filler) as(value literal) string {
	f.value = value
	return f.fill()
}

package schema

import (
	"regexp"
	"strings"
)

// The bits of sql_mode that change what DDL means.
const (
	modeRealAsFloat        = 1 << 0
	modeANSIQuotes         = 1 << 2
	modeOracle             = 1 << 9
	modeMaxDB              = 1 << 12
	modeNoBackslashEscapes = 1 << 20
	modeStrict             = 1<<21 | 1<<22
	modeTruncateFractions  = 1 << 32 // on MySQL
	modeEmptyStringIsNull  = 1 << 32 // on MariaDB
	modeRoundFractions     = 1 << 34 // on MariaDB
	// modeStandard reads quotes and comments as databases other than MySQL do.
	modeStandard      = modeANSIQuotes | modeNoBackslashEscapes | modeTightComments
	modeTightComments = 1 << 63 // -- needs no space after it; no server has this bit
	// modesWithoutOptions make the server leave the charset out of a CREATE TABLE that it
	// writes: POSTGRESQL, ORACLE, MSSQL, DB2, MAXDB, NO_TABLE_OPTIONS, MYSQL323, MYSQL40 and ANSI.
	modesWithoutOptions = 0b11111<<8 | 1<<14 | 0b111<<16
)

type tokenKind int

const (
	endToken    tokenKind = iota
	brokenToken           // an unclosed quote or comment
	wordToken             // a keyword or a bare name
	nameToken             // a quoted name
	stringToken
	numberToken
	symbolToken
)

type token struct {
	kind tokenKind
	// text has no quotes or escapes.
	text   string
	offset int
}

// lexer is a value, so that a copy can look ahead or go back.
type lexer struct {
	sql     string
	offset  int
	mode    uint64
	mariadb bool
	// inVersionComment is set inside /*! */, whose content counts.
	inVersionComment bool
	// nameEnd is where the last name ended. A dot there qualifies the name,
	// and what follows it is a name even if it looks like a number.
	nameEnd int
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func isWordByte(c byte) bool {
	return 'a' <= c|0x20 && c|0x20 <= 'z' || isDigit(c) || c == '_' || c == '$' || c >= 0x80
}

func (l *lexer) byteAt(i int) byte {
	if i < len(l.sql) {
		return l.sql[i]
	}
	return 0
}

// span returns the offset of the first byte from i on that fails the test.
func (l *lexer) span(i int, test func(byte) bool) int {
	for i < len(l.sql) && test(l.sql[i]) {
		i++
	}
	return i
}

func (l *lexer) next() token {
	if !l.skipBlanks() {
		return token{kind: brokenToken, offset: l.offset}
	}
	start, c := l.offset, l.byteAt(l.offset)
	kind := symbolToken
	switch number := l.numberEnd(); {
	case start == len(l.sql):
		kind = endToken
	case c == '`' || c == '"' && l.mode&modeANSIQuotes != 0:
		t := l.quoted(nameToken, false)
		l.nameEnd = l.offset
		return t
	case c == '\'' || c == '"':
		return l.quoted(stringToken, l.mode&modeNoBackslashEscapes == 0)
	case number > start:
		kind, l.offset = numberToken, number
	case isWordByte(c):
		kind, l.offset = wordToken, l.span(start, isWordByte)
		l.nameEnd = l.offset
	default:
		l.offset++
	}
	return token{kind, l.sql[start:l.offset], start}
}

var numberForm = regexp.MustCompile(`^(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?`)

// numberEnd returns the end of a number at the offset, or else the offset.
func (l *lexer) numberEnd() int {
	start, first := l.offset, l.byteAt(l.offset)
	if !isDigit(first) && first != '.' || l.nameEnd > 0 && l.byteAt(l.nameEnd) == '.' && start <= l.nameEnd+1 {
		return start
	}
	end := start + len(numberForm.FindString(l.sql[start:]))
	if end == l.span(start, isDigit) && isWordByte(l.byteAt(end)) {
		return start // a name may start with digits
	}
	return end
}

// skipBlanks passes spaces and comments. It returns false at an unclosed one.
func (l *lexer) skipBlanks() bool {
	for l.offset < len(l.sql) {
		rest := l.sql[l.offset:]
		switch {
		case rest[0] <= ' ':
			l.offset++
		case rest[0] == '#' || strings.HasPrefix(rest, "--") && (l.byteAt(l.offset+2) <= ' ' || l.mode&modeTightComments != 0):
			l.offset = l.span(l.offset, func(c byte) bool { return c != '\n' })
		case strings.HasPrefix(rest, "/*!") || l.mariadb && strings.HasPrefix(rest, "/*M!"):
			// The version needs no check: a server logs the comments that it
			// skipped with a space for the "!".
			l.offset += strings.IndexByte(rest, '!') + 1
			if digits := l.span(l.offset, isDigit) - l.offset; digits >= 5 {
				l.offset += min(digits, 6)
			}
			l.inVersionComment = true
		case l.inVersionComment && strings.HasPrefix(rest, "*/"):
			l.offset += 2
			l.inVersionComment = false
		case strings.HasPrefix(rest, "/*"):
			length := strings.Index(rest[2:], "*/")
			if length < 0 {
				return false
			}
			l.offset += length + 4
		default:
			return true
		}
	}
	return true
}

var escapes = map[byte]string{'0': "\x00", 'b': "\b", 'n': "\n", 'r': "\r", 't': "\t", 'Z': "\x1a", '%': `\%`, '_': `\_`}

func (l *lexer) quoted(kind tokenKind, backslashes bool) token {
	start, quote := l.offset, l.sql[l.offset]
	var text strings.Builder
	for i := start + 1; i < len(l.sql); i++ {
		c := l.sql[i]
		switch {
		case c == quote && l.byteAt(i+1) != quote:
			l.offset = i + 1
			return token{kind, text.String(), start}
		case c == quote:
			i++
		case c == '\\' && backslashes:
			i++
			c = l.byteAt(i)
			if escaped, ok := escapes[c]; ok {
				text.WriteString(escaped)
				continue
			}
		}
		text.WriteByte(c)
	}
	return token{kind: brokenToken, offset: start}
}

package schema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/sluice/sluice/internal/charset"
)

// maxItems bounds the clauses of a table statement.
// A table has at most 4,096 columns.
const maxItems = 10000

// parser never recurses. After the first error it sees only the end of the
// text, so that callers need not check each step.
type parser struct {
	lexer   lexer
	token   token
	err     error
	query   Query
	dialect Dialect
	// serverWritten is set if the text looks like SHOW CREATE TABLE's, which the
	// server logs in place of CREATE TABLE ... SELECT and some others.
	serverWritten bool
	// mayDoNothing is set once the statement has shown that it could be a no-op.
	mayDoNothing bool
}

func newParser(q Query, d Dialect) *parser {
	p := &parser{lexer: lexer{sql: q.SQL, mode: q.SQLMode, mariadb: d.MariaDB}, query: q, dialect: d}
	p.advance()
	return p
}

func (p *parser) advance() token {
	current := p.token
	if p.err == nil {
		p.token = p.lexer.next()
	}
	if p.token.kind == brokenToken {
		p.fail("a closing quote or comment")
	}
	return current
}

// fail quotes a keyword or symbol, but never a string, which could be a secret.
func (p *parser) fail(expected string) {
	if p.err == nil {
		found := ""
		if p.token.kind == wordToken || p.token.kind == symbolToken {
			found = fmt.Sprintf(", found %.64q", p.token.text)
		}
		p.err = fmt.Errorf("expected %s at offset %d%s", expected, p.token.offset, found)
	}
	p.token = token{kind: endToken}
}

func (p *parser) atEnd() bool { return p.token.kind == endToken || p.token.is(";") }

func (p *parser) expectEnd() {
	if !p.atEnd() {
		p.fail("the end of the statement")
	}
}

func (t token) is(text string) bool {
	return (t.kind == wordToken || t.kind == symbolToken) && len(t.text) == len(text) && strings.EqualFold(t.text, text)
}

func (t token) isName() bool { return t.kind == wordToken || t.kind == nameToken }

// secondIs reports whether one of the phrases comes after the next token.
func (p *parser) secondIs(phrases ...string) bool {
	ahead := *p
	ahead.advance()
	return ahead.accept(phrases...)
}

// at reports whether one of the phrases comes next. A phrase is keywords and
// symbols with spaces between them.
func (p *parser) at(phrases ...string) bool {
	ahead := *p
	return ahead.accept(phrases...)
}

// accept passes the first of the phrases that comes next.
func (p *parser) accept(phrases ...string) bool {
	for _, phrase := range phrases {
		word, rest, _ := strings.Cut(phrase, " ")
		if !p.token.is(word) {
			continue
		}
		before := *p
		for p.token.is(word) {
			p.advance()
			if rest == "" {
				return true
			}
			word, rest, _ = strings.Cut(rest, " ")
		}
		*p = before
	}
	return false
}

// acceptMariaDB is accept for words that are ordinary names on MySQL.
func (p *parser) acceptMariaDB(phrases ...string) bool {
	return p.dialect.MariaDB && p.accept(phrases...)
}

func (p *parser) expect(phrases ...string) {
	if !p.accept(phrases...) {
		p.fail(strings.Join(phrases, " or "))
	}
}

// condition passes IF EXISTS or IF NOT EXISTS; a statement allows only one of them.
func (p *parser) condition() bool {
	found := p.accept("IF EXISTS", "IF NOT EXISTS")
	p.mayDoNothing = p.mayDoNothing || found
	return found
}

func (p *parser) name() string {
	if !p.token.isName() || p.token.text == "" {
		p.fail("a name")
	}
	// A copy, lest a catalog keep the whole statement alive.
	return strings.Clone(p.advance().text)
}

// setting reads an option's value in lower case.
func (p *parser) setting() string {
	p.accept("=")
	if !p.token.isName() && p.token.kind != stringToken && p.token.kind != numberToken {
		p.fail("a value")
	}
	return strings.Clone(strings.ToLower(p.advance().text))
}

func (p *parser) number() int64 {
	n, err := strconv.ParseUint(p.token.text, 10, 32)
	if err != nil || p.token.kind != numberToken {
		p.fail("a whole number")
	}
	p.advance()
	return int64(n)
}

func (p *parser) tableName() Name {
	if p.query.Foreign != nil {
		return p.foreignTableName()
	}
	name := Name{Database: p.query.Database}
	p.accept(".")
	name.Table = p.name()
	if p.accept(".") {
		name = Name{Database: name.Table, Table: p.name()}
	}
	if name.Database == "" {
		p.fail("a table with a database")
	}
	return p.dialect.Fold(name)
}

// skip passes one token, or everything from "(" to its ")".
func (p *parser) skip() {
	for depth := 0; ; {
		switch t := p.advance(); {
		case t.is("("):
			depth++
		case t.is(")"):
			depth--
		case t.kind == endToken && depth > 0:
			p.fail(")")
			return
		}
		if depth <= 0 {
			return
		}
	}
}

// acceptParentheses passes everything from "(" to its ")", if that comes next.
func (p *parser) acceptParentheses() bool {
	found := p.token.is("(")
	if found {
		p.skip()
	}
	return found
}

func (p *parser) skipParentheses() {
	if !p.acceptParentheses() {
		p.fail("(")
	}
}

// skipAll passes any number of the phrases, in any order.
func (p *parser) skipAll(phrases ...string) {
	for p.accept(phrases...) {
		continue
	}
}

// skipTo stops before one of the phrases outside parentheses, or at the end.
func (p *parser) skipTo(phrases ...string) {
	for !p.atEnd() && !p.at(phrases...) {
		p.skip()
	}
}

// skipWait passes MariaDB's limit on waiting for a lock.
func (p *parser) skipWait() {
	if p.acceptMariaDB("WAIT") {
		p.advance()
	}
	p.acceptMariaDB("NOWAIT")
}

// inherited stands for CHARACTER SET DEFAULT.
const inherited = "default"

// charsetClause reads CHARACTER SET or COLLATE, and stores the collation and
// the charset that it implies, if any.
func (p *parser) charsetClause(into *string, collation *collationSpec) bool {
	var name string
	isCollate := p.at("COLLATE")
	switch {
	case p.accept("CHARACTER SET", "CHAR SET", "CHARSET"):
		name = p.setting()
	case p.accept("COLLATE"):
		// MariaDB's uca1400 collations fit whichever charset is in force.
		whole := p.setting()
		name, _, _ = strings.Cut(whole, "_")
		if name == "uca1400" || name == inherited {
			collation.name(whole) // servers differ on DEFAULT, which is no suffix and so stays unsure
			return true
		}
		collation.name(suffixOf(whole))
	default:
		return false
	}
	if name == "utf8" && p.dialect.UTF8IsUTF8MB4 {
		name = "utf8mb4"
	}
	if name != inherited && name != binaryCharset {
		c, err := charset.Lookup(name)
		if err != nil {
			p.fail("a known character set")
			return true
		}
		name = c.Name()
	}
	if !isCollate {
		collation.imply(p.defaultCollation(name))
	}
	*into = name
	return true
}

package schema

import (
	"strings"

	"github.com/sluice/sluice/internal/charset"
)

type literalKind int

const (
	noLiteral      literalKind = iota
	unknownLiteral             // an expression whose value is not worked out
	nullLiteral
	numberLiteral
	textLiteral
	bytesLiteral    // in hex or bits
	temporalLiteral // DATE '...' and the like
	nowLiteral
	utcNowLiteral
	todayLiteral
)

// literal is a column's default.
type literal struct {
	kind literalKind
	// text has a number with its sign, text as the statement has it, or bytes.
	text string
	// charset is the introducer's.
	charset string
	// digits is the n of NOW(n).
	digits int
	// isExpression is set in parentheses, where the server does not refuse a value that does not fit.
	isExpression bool
	// isNumeric is set for bytes that are a number where one is wanted.
	isNumeric bool
	// hasEscapes is set if the text means something else under NO_BACKSLASH_ESCAPES.
	hasEscapes bool
}

// defaultValue reads what follows DEFAULT.
func (p *parser) defaultValue() literal {
	ahead, depth := *p, 0
	for ahead.accept("(") {
		depth++
	}
	l := ahead.literal()
	l.isExpression = depth > 0
	for ; depth > 0 && ahead.err == nil; depth-- {
		ahead.expect(")")
	}
	if l.kind == unknownLiteral || ahead.err != nil {
		p.skipValue()
		return literal{kind: unknownLiteral}
	}
	*p = ahead
	return l
}

func (p *parser) literal() literal {
	switch {
	case p.accept("NULL"):
		return literal{kind: nullLiteral}
	case p.accept("TRUE"):
		return literal{kind: numberLiteral, text: "1"}
	case p.accept("FALSE"):
		return literal{kind: numberLiteral, text: "0"}
	case p.at("-", "+") || p.token.kind == numberToken:
		return p.signedNumber()
	case p.accept("CURRENT_TIMESTAMP", "LOCALTIMESTAMP"), p.at("NOW (") && p.accept("NOW"), !p.dialect.MariaDB && p.accept("LOCALTIME"):
		return p.clockCall(nowLiteral)
	case p.accept("UTC_TIMESTAMP"):
		return p.clockCall(utcNowLiteral)
	case p.accept("CURRENT_DATE ( )", "CURRENT_DATE", "CURDATE ( )"):
		return literal{kind: todayLiteral}
	case p.accept("JSON_ARRAY ( )"):
		return literal{kind: textLiteral, text: "[]", charset: "utf8mb4"}
	case p.accept("JSON_OBJECT ( )"):
		return literal{kind: textLiteral, text: "{}", charset: "utf8mb4"}
	case p.accept("DATE", "TIME", "TIMESTAMP"):
		if p.token.kind != stringToken {
			return literal{kind: unknownLiteral}
		}
		return literal{kind: temporalLiteral, text: p.advance().text}
	}
	return p.stringLiteral()
}

func (p *parser) signedNumber() literal {
	sign := ""
	if p.accept("-") {
		sign = "-"
	} else {
		p.accept("+")
	}
	if p.token.kind != numberToken {
		return literal{kind: unknownLiteral}
	}
	return literal{kind: numberLiteral, text: sign + p.advance().text}
}

func (p *parser) clockCall(kind literalKind) literal {
	l := literal{kind: kind}
	if !p.accept("( )") && p.accept("(") {
		l.digits = int(min(p.number(), 6))
		p.expect(")")
	}
	return l
}

func (p *parser) stringLiteral() literal {
	l := literal{kind: textLiteral, charset: p.introducer()}
	if p.token.kind != stringToken {
		// To MariaDB, X'41' is only a string.
		l.isNumeric = l.charset == "" && (!p.dialect.MariaDB || !p.token.is("X"))
		raw, ok := p.bytesLiteral()
		l.kind, l.text = bytesLiteral, raw
		if !ok {
			l.kind = unknownLiteral
		}
		return l
	}
	var text strings.Builder
	for p.token.kind == stringToken {
		l.hasEscapes = l.hasEscapes || strings.Contains(p.query.SQL[p.token.offset:p.lexer.offset], `\`)
		text.WriteString(p.advance().text)
	}
	l.text = text.String()
	return l
}

// introducer reads the charset before a string, if there is one.
func (p *parser) introducer() string {
	if p.accept("N") {
		return "utf8mb3"
	}
	if p.accept("_binary") {
		return binaryCharset
	}
	if name, has := strings.CutPrefix(p.token.text, "_"); has && p.token.kind == wordToken {
		if c, err := charset.Lookup(strings.ToLower(name)); err == nil {
			p.advance()
			return c.Name()
		}
	}
	return ""
}

package canalserver

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/sluice/sluice/internal/tablefilter"
)

// notPortable finds what canal's Perl 5 matcher reads otherwise than Go's. Old
// servers also split a filter at every comma, and all ignore case, so that a
// negated class takes less.
var notPortable = regexp.MustCompile(`,|\(\?[^:]|\[[:^]|\\[^dDwWsS[:punct:]]`)

// serverFilter is a canal filter that passes the included tables, and few others.
// The exact choice is made here, since buffered entries went through an older one.
// With no tables it is empty, which leaves the server's own.
func serverFilter(include []tablefilter.Pattern) string {
	var expressions []string
	for _, pattern := range include {
		if !strings.HasPrefix(pattern.Text, "/") || !strings.HasSuffix(pattern.Text, "/") {
			expressions = append(expressions, strings.ReplaceAll(regexp.QuoteMeta(strings.ReplaceAll(pattern.Text, "`", "")), `\*`, ".*"))
			continue
		}
		expression := pattern.Regexp.String()
		if notPortable.MatchString(expression) {
			parsed, _ := syntax.Parse(expression, syntax.Perl) // it has compiled
			expression = portable(parsed)
		}
		expressions = append(expressions, ".*("+expression+").*") // canal matches the whole name
	}
	return strings.Join(expressions, ",")
}

// portable writes an expression that matches at least what re does, in the plainest syntax.
func portable(re *syntax.Regexp) string {
	parts := make([]string, len(re.Sub))
	for i, sub := range re.Sub {
		parts[i] = portable(sub)
	}
	switch re.Op {
	case syntax.OpLiteral:
		return strings.ReplaceAll(regexp.QuoteMeta(strings.ToLower(string(re.Rune))), ",", ".")
	case syntax.OpCharClass, syntax.OpAnyChar, syntax.OpAnyCharNotNL:
		if len(re.Rune) > 0 && re.Rune[0] >= '0' && re.Rune[len(re.Rune)-1] <= '9' {
			return `\d`
		}
		return "."
	case syntax.OpBeginText, syntax.OpBeginLine:
		return "^"
	case syntax.OpEndText, syntax.OpEndLine:
		return "$"
	case syntax.OpConcat, syntax.OpCapture:
		return strings.Join(parts, "")
	case syntax.OpAlternate:
		return "(" + strings.Join(parts, "|") + ")"
	case syntax.OpStar, syntax.OpPlus, syntax.OpQuest, syntax.OpRepeat:
		switch {
		case parts[0] == "":
			return ""
		case re.Op == syntax.OpQuest:
			return "(" + parts[0] + ")?"
		case re.Op == syntax.OpPlus || re.Min > 0:
			return "(" + parts[0] + ")+"
		}
		return "(" + parts[0] + ")*"
	}
	return "" // a word boundary
}

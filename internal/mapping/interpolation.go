package mapping

import (
	"errors"
	"regexp"
	"strings"
)

// Part is a stretch of interpolated text.
type Part struct {
	// Text is literal text with its escapes undone, or what stands between `${!` and `}`.
	Text         string
	IsExpression bool
}

// opening matches the start of an expression, or all of one that is escaped as ${{!...}}.
var opening = regexp.MustCompile(`(?s)\$\{\{!(.*?)\}\}|\$\{!`)

// Split cuts interpolated text into parts. Literal text, which may be empty, comes
// first, last and between expressions. An error comes with the parts before it.
func Split(text string) ([]Part, error) {
	parts := []Part{{}}
	for {
		literal := &parts[len(parts)-1].Text
		at := opening.FindStringSubmatchIndex(text)
		if at == nil {
			*literal += text
			return parts, nil
		}
		*literal += text[:at[0]]
		l := lexer{rest: text[at[1]:]}
		switch {
		case at[2] >= 0:
			*literal += "${!" + text[at[2]:at[3]] + "}"
		case !strings.Contains(l.rest, "}"):
			return parts, errors.New("a ${! is not closed with }")
		default:
			if _, err := l.until("}", 0); err != nil {
				return parts, err
			}
			source := text[at[1] : len(text)-len(l.rest)-len("}")]
			parts = append(parts, Part{Text: strings.TrimSpace(source), IsExpression: true}, Part{})
		}
		text = l.rest
	}
}

// Prefix returns the text before the first expression, and whether there is one.
func Prefix(text string) (fixed string, varies bool) {
	parts, err := Split(text)
	return parts[0].Text, len(parts) > 1 || err != nil
}

// Package mapping reads Bloblang without running it. It has the one tokeniser, the
// one splitter of interpolated text, and the one analysis of what an expression
// reads, so that strings, comments, bare names and lambdas mean the same to every
// caller. Benthos's parser stays the judge of what is valid.
package mapping

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const maxDepth = 32

var errTooDeep = fmt.Errorf("its brackets are nested more than %d deep", maxDepth)

// Token is a word, number, string, operator or line break, or a whole bracket.
type Token struct {
	// Text is as written. For a bracket it is the opener.
	Text string
	// Spaced is set if blanks come before the token.
	Spaced bool
	// Inside is the content of a bracket.
	Inside Tokens
}

// Tokens are neighbours at one depth of brackets. They hold no comment, and no
// line break that follows an operator.
type Tokens []Token

// The binary operators.
var (
	Comparisons = []string{"==", "!=", "<", "<=", ">", ">="}
	Arithmetic  = []string{"+", "-", "*", "/", "%", "|"}
	Logic       = []string{"&&", "||"}
)

var (
	tokenPattern = regexp.MustCompile(`^(?s:""".*?"""|"(?:[^"\\\n]|\\.)*"|\d+\.\d+|\w+|[=!<>]=|&&|\|\||[=-]>|#[^\n]*|.)`)
	wordPattern  = regexp.MustCompile(`^\w+`)
	closers      = map[string]string{"(": ")", "[": "]", "{": "}"}
)

// Tokenize fails only on unbalanced quotes or brackets, and on very deep brackets.
func Tokenize(source string) (Tokens, error) {
	l := lexer{rest: source}
	return l.until("", 0)
}

type lexer struct{ rest string }

// until reads up to and including closer, or to the end if closer is empty.
func (l *lexer) until(closer string, depth int) (list Tokens, err error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	for spaced := false; l.rest != ""; {
		text := tokenPattern.FindString(l.rest)
		previous := list.last()
		if word := wordPattern.FindString(text); previous.Is(".", "@", "$") && word != "" {
			text = word // this.list.0.1 holds no fraction
		}
		l.rest = l.rest[len(text):]
		t := Token{Text: text, Spaced: spaced}
		switch {
		case t.Is(closer):
			return list.trimmed(), nil
		case t.Is(" ", "\t", "\r") || text[0] == '#', t.Is("\n") && (len(list) == 0 || previous.Continues()):
			spaced = true
			continue
		case t.Is(")", "]", "}", `"`, "'"):
			return nil, fmt.Errorf("it has a stray %s (strings go in double quotes)", text)
		case t.Closer() != "":
			t.Inside, err = l.until(t.Closer(), depth+1)
			if err != nil {
				return nil, err
			}
		case t.Is(".", "&&", "||"):
			list = list.trimmed()
		}
		list, spaced = append(list, t), false
	}
	if closer != "" {
		return nil, errors.New("it lacks a closing " + closer)
	}
	return list.trimmed(), nil
}

// IsName reports whether text can stand in a path without quotes.
func IsName(text string) bool { return text != "" && wordPattern.FindString(text) == text }

// Is reports whether the token is one of texts.
func (t Token) Is(texts ...string) bool { return slices.Contains(texts, t.Text) }

// IsNumber reports whether the token starts with a digit.
func (t Token) IsNumber() bool { return t.Text != "" && t.Text[0]-'0' <= 9 }

// Closer is what ends a bracket, and is empty for any other token.
func (t Token) Closer() string { return closers[t.Text] }

// Continues reports whether an expression goes on after this token and a line break.
func (t Token) Continues() bool {
	return t.Is(Comparisons...) || t.Is(Arithmetic...) || t.Is(Logic...) || t.Is(".", "\n")
}

// Quoted returns the content of a string.
func (t Token) Quoted() (string, bool) {
	if strings.HasPrefix(t.Text, `"""`) {
		return t.Text[3 : len(t.Text)-3], true
	}
	content, err := strconv.Unquote(t.Text)
	return content, err == nil
}

// name returns a word, or the content of a string.
func (t Token) name() (string, bool) {
	if IsName(t.Text) {
		return t.Text, true
	}
	return t.Quoted()
}

// At returns token i, or the empty token if i is outside the list.
func (list Tokens) At(i int) Token {
	if i < 0 || i >= len(list) {
		return Token{}
	}
	return list[i]
}

func (list Tokens) last() Token { return list.At(len(list) - 1) }

// trimmed drops a final line break.
func (list Tokens) trimmed() Tokens {
	if list.last().Is("\n") {
		return list[:len(list)-1]
	}
	return list
}

// Find returns the indexes of these tokens. It does not look inside brackets.
func (list Tokens) Find(texts ...string) (found []int) {
	for i, t := range list {
		if t.Is(texts...) {
			found = append(found, i)
		}
	}
	return found
}

// Items cuts the content of a bracket at its commas, and drops the line breaks
// around each item.
func (list Tokens) Items() (items []Tokens) {
	start := 0
	for _, end := range append(list.Find(","), len(list)) {
		item := list[start:end].trimmed()
		if item.At(0).Is("\n") {
			item = item[1:]
		}
		items, start = append(items, item), end+1
	}
	return items
}

// IsCall reports whether token i names a function or a method that is called.
func (list Tokens) IsCall(i int) bool {
	return IsName(list.At(i).Text) && list.At(i+1).Is("(") && !list.At(i+1).Spaced && !list.At(i).Is("if", "match")
}

// Path reads the steps `.name` and `."name"` that the list starts with. It stops
// at a method, and returns what is left.
func (list Tokens) Path() (path []string, rest Tokens) {
	for list.At(0).Is(".") && !list.IsCall(1) {
		name, ok := list.At(1).name()
		if !ok {
			break
		}
		path, list = append(path, name), list[2:]
	}
	return path, list
}

package condition

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// The limits on a condition's text.
const (
	maxLength = 1 << 20
	maxDepth  = 32
)

// token is a word, number, string or operator of Bloblang, or a whole bracket.
type token struct {
	// text is a bracket's opener.
	text string
	// spaced is set if blanks come before the token.
	spaced bool
	inside tokens
}

type tokens []token

var (
	tokenPattern = regexp.MustCompile(`^(?s:""".*?"""|"(?:[^"\\\n]|\\.)*"|\d+\.\d+|\w+|[=!<>]=|&&|\|\||[=-]>|#[^\n]*|.)`)
	wordPattern  = regexp.MustCompile(`^\w+`)
	closers      = map[string]string{"(": ")", "[": "]", "{": "}"}
	comparisons  = []string{"==", "!=", "<", "<=", ">", ">="}
	arithmetic   = []string{"+", "-", "*", "/", "%", "|"}
	logic        = []string{"&&", "||"}
	keywords     = []string{"if", "else", "match", "let", "map", "meta", "import", "from", "root", "true", "false", "null", "_"}
)

func tokenize(source string) (tokens, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLength)
	}
	l := lexer{rest: source}
	return l.until("", 0)
}

type lexer struct{ rest string }

func (l *lexer) until(closer string, depth int) (list tokens, err error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("its brackets are nested more than %d deep", maxDepth)
	}
	for spaced := false; l.rest != ""; {
		text := tokenPattern.FindString(l.rest)
		previous := list.at(len(list) - 1)
		if word := wordPattern.FindString(text); previous.is(".") && word != "" {
			text = word // this.list.0.1 holds no fraction
		}
		l.rest = l.rest[len(text):]
		t := token{text: text, spaced: spaced}
		switch {
		case t.is(closer):
			return list.trimmed(), nil
		case t.is(" ", "\t", "\r") || text[0] == '#', t.is("\n") && (len(list) == 0 || previous.continues()):
			spaced = true
			continue
		case t.is(")", "]", "}", `"`, "'"):
			return nil, fmt.Errorf("it has a stray %s (strings go in double quotes)", text)
		case closers[text] != "":
			if t.inside, err = l.until(closers[text], depth+1); err != nil {
				return nil, err
			}
		case t.is(".", "&&", "||") && previous.is("\n"):
			list = list[:len(list)-1]
		}
		list, spaced = append(list, t), false
	}
	if closer != "" {
		return nil, errors.New("it lacks a closing " + closer)
	}
	return list.trimmed(), nil
}

func (t token) is(texts ...string) bool { return slices.Contains(texts, t.text) }
func (t token) isWord() bool            { return wordPattern.MatchString(t.text) }
func (t token) isNumber() bool          { return t.text != "" && t.text[0]-'0' <= 9 }

// continues reports whether the expression goes on after a line break.
func (t token) continues() bool {
	return t.is(comparisons...) || t.is(arithmetic...) || t.is(logic...) || t.is(".", "\n")
}

// quoted returns the content of a string.
func (t token) quoted() (string, bool) {
	if strings.HasPrefix(t.text, `"""`) {
		return t.text[3 : len(t.text)-3], true
	}
	content, err := strconv.Unquote(t.text)
	return content, err == nil
}

// at is the empty token outside the list.
func (list tokens) at(i int) token {
	if i < 0 || i >= len(list) {
		return token{}
	}
	return list[i]
}

func (list tokens) trimmed() tokens {
	if list.at(len(list) - 1).is("\n") {
		return list[:len(list)-1]
	}
	return list
}

// find returns the indexes of these tokens, outside any bracket.
func (list tokens) find(texts ...string) (found []int) {
	for i, t := range list {
		if t.is(texts...) {
			found = append(found, i)
		}
	}
	return found
}

// isCall reports whether token i names a function or method.
func (list tokens) isCall(i int) bool {
	return list.at(i).isWord() && list.at(i+1).is("(") && !list.at(i+1).spaced && !list.at(i).is("if", "match")
}

// segment returns the name in `.name` or `."name"` at i, unless it is a method's.
func (list tokens) segment(i int) (string, bool) {
	if !list.at(i).is(".") || list.isCall(i+1) {
		return "", false
	}
	if name := list.at(i + 1); name.isWord() {
		return name.text, true
	}
	return list.at(i + 1).quoted()
}

// number returns the text of a list that is one number, signed or not.
func (list tokens) number() (text string, ok bool) {
	if len(list) == 2 && list[0].is("-") {
		text, list = "-", list[1:]
	}
	if len(list) != 1 || !list[0].isNumber() {
		return "", false
	}
	return text + list[0].text, true
}

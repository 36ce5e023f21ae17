package configtext

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// edit replaces a range of the marked text.
type edit struct {
	start, end int
	text       string
}

const (
	lineBreaks = "\n\r\u0085\u2028\u2029"
	spaces     = " \t" + lineBreaks
)

var blockIndicator = regexp.MustCompile(`(?:^|[ \t])([|>][-+\d]{0,2}[ \t]*(?:#.*)?)$`)

// rewrite puts a replacement in the place of a scalar, and keeps its line breaks.
// The parser does not tell where a scalar ends, so it is measured from a mark.
func rewrite(marked string, node *yaml.Node, vars *references, r replacement) edit {
	firstMark := strings.Index(node.Value, vars.prefix)
	before, after := node.Value[:firstMark], node.Value[firstMark:]
	at := strings.Index(marked, after[:len(vars.prefix)+markDigits])
	e := edit{text: r.yaml}
	switch {
	case node.Style&yaml.DoubleQuotedStyle != 0:
		e.start, e.end = doubleQuotedAround(marked, at)
	case node.Style&yaml.SingleQuotedStyle != 0:
		escape := strings.NewReplacer("'", "''").Replace
		e.start, e.end = extend(marked, at, "'"+escape(before), escape(after)+"'")
	case node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		e.start, e.end = extend(marked, at, before, after)
		if block, ok := fillBlock(marked[e.start:e.end], vars, r.inserts); ok {
			e.text = block
			return e
		}
		e = unblock(marked, e)
	default:
		e.start, e.end = extend(marked, at, before, after)
	}
	e.text += strings.Repeat("\n", max(strings.Count(marked[e.start:e.end], "\n")-strings.Count(e.text, "\n"), 0))
	return e
}

// extend finds the text that reads as before and after around an offset. Folding
// changes only the white space of a scalar.
func extend(text string, at int, before, after string) (start, end int) {
	start, end = at, at
	for _, r := range before {
		if !strings.ContainsRune(spaces, r) {
			start = len(strings.TrimRight(text[:start], spaces))
			_, size := utf8.DecodeLastRuneInString(text[:start])
			start -= size
		}
	}
	for _, r := range after {
		if !strings.ContainsRune(spaces, r) {
			end = len(text) - len(strings.TrimLeft(text[end:], spaces)) + utf8.RuneLen(r)
		}
	}
	return start, end
}

func doubleQuotedAround(text string, at int) (start, end int) {
	isQuote := func(i int) bool {
		return text[i] == '"' && (i-len(strings.TrimRight(text[:i], `\`)))%2 == 0
	}
	for start = at; !isQuote(start); {
		start--
	}
	for end = at; !isQuote(end); {
		end++
	}
	return start, end + 1
}

// fillBlock keeps a block scalar a block, if no value could change its layout.
func fillBlock(block string, vars *references, inserts []string) (filled string, ok bool) {
	isUnsafe := func(value string) bool {
		return value == "" || value != strings.TrimSpace(value) || strings.ContainsFunc(value, func(r rune) bool { return !strconv.IsPrint(r) })
	}
	if len(inserts) == 0 || slices.ContainsFunc(inserts, isUnsafe) {
		return "", false
	}
	filled = vars.replace(block, func(string, variable) (value string) {
		value, inserts = inserts[0], inserts[1:]
		return value
	})
	return filled, !reference.MatchString(filled)
}

// unblock widens the edit of a block's content to remove its | or >.
func unblock(text string, content edit) edit {
	lineOf := func(offset int) string {
		return text[len(strings.TrimRightFunc(text[:offset], func(r rune) bool { return !strings.ContainsRune(lineBreaks, r) })):offset]
	}
	headerEnd := len(strings.TrimRight(text[:content.start], spaces))
	indicator := blockIndicator.FindStringSubmatch(lineOf(headerEnd))[1]
	indent := lineOf(content.start)
	indent = indent[:len(indent)-len(strings.TrimLeft(indent, " "))]
	breaks := strings.Repeat("\n", max(strings.Count(text[headerEnd:content.start], "\n"), 1))
	return edit{start: headerEnd - len(indicator), end: content.end, text: breaks + indent + content.text}
}

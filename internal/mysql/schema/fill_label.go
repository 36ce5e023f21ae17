package schema

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

func (f *filler) label(i int) string {
	if i < 0 || i >= len(f.column.Labels) || slices.Contains(f.column.DoubtfulLabels, i) {
		return ""
	}
	return quote(f.column.Labels[i])
}

// findLabel returns -1 unless every collation under which the statement succeeds finds the same.
func (f *filler) findLabel(text string) int {
	labels := f.column.Labels
	i := slices.Index(labels, text)
	isLike := func(label string) bool { return strings.EqualFold(label, text) }
	first := slices.IndexFunc(labels, isLike)
	if i < 0 && first >= 0 && !f.value.isExpression && !slices.ContainsFunc(labels[first+1:], isLike) {
		i = first
	}
	// Outside strict mode two labels may differ only in case or accents, and then the first wins.
	mayHaveAccent := func(text string) bool {
		return strings.ContainsFunc(text, func(r rune) bool { return r >= utf8.RuneSelf && r < 0x2000 })
	}
	isLax := f.query.SQLMode&modeStrict == 0
	if i < 0 || i != first || isLax && i > 0 && slices.ContainsFunc(labels[:i+1], mayHaveAccent) {
		return -1
	}
	return i
}

func (f *filler) labelText() (_ string, ok bool) {
	text, ok := f.text()
	if f.column.Charset == binaryCharset {
		return text, ok && isASCII(text) && !strings.HasSuffix(text, " ")
	}
	return text, ok
}

// position reads a number as most servers do. It fails if a label reads the same, since MySQL 9 takes that.
func (f *filler) position() (_ uint64, ok bool) {
	n, err := strconv.ParseUint(f.value.text, 10, 64)
	return n, err == nil && !slices.Contains(f.column.Labels, strconv.FormatUint(n, 10))
}

func (f *filler) enum() string {
	if f.value.kind == numberLiteral {
		if n, ok := f.position(); ok && n <= uint64(len(f.column.Labels)) {
			return f.label(int(n) - 1)
		}
		return ""
	}
	text, ok := f.labelText()
	if !ok {
		return ""
	}
	return f.label(f.findLabel(strings.TrimRight(text, " ")))
}

func (f *filler) set() string {
	members, ok := f.members()
	var labels []string
	for i := 0; members>>i != 0; i++ {
		if members>>i&1 == 0 {
			continue
		}
		if f.label(i) == "" || f.column.Labels[i] == "" {
			return ""
		}
		labels = append(labels, f.column.Labels[i])
	}
	if !ok {
		return ""
	}
	return quote(strings.Join(labels, ","))
}

// members has a bit for each label in the default of a SET.
func (f *filler) members() (members uint64, ok bool) {
	if f.value.kind == numberLiteral {
		return f.position()
	}
	text, ok := f.labelText()
	if !ok || text == "" {
		return 0, ok
	}
	for member := range strings.SplitSeq(text, ",") {
		i := f.findLabel(member)
		if i < 0 || i >= 64 {
			return 0, false
		}
		members |= 1 << i
	}
	return members, true
}

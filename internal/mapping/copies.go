package mapping

import "slices"

// The first step of a path in Copies.
const (
	Body     = "this"
	Metadata = "@"
)

// Copies says which parts of a message surely stand for parts of the source's message.
// It can list too little, and never lists too much. Later entries override earlier ones.
// A row's `before` counts as its `after`.
type Copies []copied

// copied says that what is at a path came from another, or with nil from anywhere.
type copied struct{ at, from []string }

// Unchanged is a message as its source made it.
func Unchanged() Copies {
	return Copies{
		{[]string{Body}, []string{Body}}, {[]string{Body, "before"}, []string{Body, "after"}},
		{[]string{Metadata}, []string{Metadata}},
	}
}

// Verbatim is Unchanged for a row by itself.
func Verbatim() Copies { return Copies{{[]string{Body}, []string{Body}}} }

// Forget is for a path that may have been given any value.
func (c Copies) Forget(path ...string) Copies { return c.set(path, nil) }

// Or is for a message that may also have gone a way which ended in later.
func (c Copies) Or(start, later Copies) Copies {
	for _, entry := range later[len(start):] {
		c = c.Forget(entry.at...)
	}
	return c
}

// Origin is the path in the source's message that an expression stands for, or nil.
func (c Copies) Origin(expression string) []string {
	list, _ := Tokenize(expression)
	return c.value(list).origin()
}

// After follows a message through a mapping.
func (c Copies) After(source string, mutates bool) Copies {
	list, err := Tokenize(source)
	if err != nil {
		return c.Forget()
	}
	input, hasRoot := c, mutates
	for _, line := range list.lines() {
		path, value := line.statement()
		if slices.Equal(path, []string{Body}) && value.onlyDeletes() || line[0].Is("let") {
			continue
		}
		if !hasRoot && len(path) > 0 && path[0] == Body {
			c, hasRoot = c.Forget(Body), true
		}
		c = c.set(path, input.value(value))
		// Whether a later statement sees this one depends on how it reads.
		if mutates || len(path) == 0 || path[0] == Metadata {
			input = input.Forget(path...)
		}
	}
	return c
}

// statement returns what a line assigns to. The empty path stands for anything.
func (list Tokens) statement() (path []string, value Tokens) {
	length := list.targetLength()
	if length < 2 {
		if list.mentions("meta", "import", "from") {
			return nil, nil
		}
		return []string{Body}, list
	}
	target, value := list[:length-1], list[length:]
	name, isNamed := target.At(1).name()
	path, rest := target[1:].Path()
	switch {
	case target[0].Is("meta") && len(target) == 2 && isNamed:
		return []string{Metadata, name}, value
	case target[0].Is("meta"):
		return []string{Metadata}, nil
	case len(rest) > 0 || slices.ContainsFunc(path, mayBeIndex) || !target[0].Is("root"):
		return []string{Body}, nil
	}
	return append([]string{Body}, path...), value
}

// onlyDeletes reports whether the list is `if ... { deleted() }`.
func (list Tokens) onlyDeletes() bool {
	block := list.last().Inside
	return list.At(0).Is("if") && len(list.Find("{")) == 1 && list.last().Is("{") && len(block) == 2 && block[0].Is("deleted")
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

func (c Copies) set(path []string, value Copies) Copies {
	c = append(slices.Clip(c), copied{at: path})
	for _, entry := range value {
		c = append(c, copied{slices.Concat(path, entry.at), entry.from})
	}
	return c
}

func (c Copies) get(path ...string) (inner Copies) {
	for _, entry := range c {
		switch {
		case hasPrefix(path, entry.at) && entry.from == nil:
			inner = nil
		case hasPrefix(path, entry.at):
			inner = Copies{{from: slices.Concat(entry.from, path[len(entry.at):])}}
		case hasPrefix(entry.at, path):
			inner = append(inner, copied{entry.at[len(path):], entry.from})
		}
	}
	if len(inner) > maxParts {
		return nil
	}
	return inner
}

func (c Copies) origin() []string {
	if len(c) != 1 || len(c[0].at) > 0 {
		return nil
	}
	return c[0].from
}

// value is relative to the expression's result.
func (c Copies) value(list Tokens) Copies {
	if bars := list.Find("|"); len(bars) > 0 {
		return c.either(c.value(list[:bars[0]]), list[bars[0]+1:])
	}
	value, rest := c.operand(list)
	for len(rest) > 0 {
		path, after := rest.Path()
		switch {
		case len(path) > 0:
			value, rest = value.get(path...), after
		case rest[0].Is(".") && rest.IsCall(1):
			value, rest = c.call(value, rest[1], rest[2].Inside), rest[3:]
		default:
			return nil
		}
	}
	return value
}

func (c Copies) operand(list Tokens) (value Copies, rest Tokens) {
	switch first, next := list.At(0), list.At(1); {
	case first.Is("this"):
		return c.get(Body), list[1:]
	case first.Is("@") && IsName(next.Text):
		return c.get(Metadata, next.Text), list[2:]
	case first.Is("meta", "metadata") && list.IsCall(0):
		return c.get(Metadata, next.Inside.soleString()), list[2:]
	case first.Is("json") && list.IsCall(0) && next.Inside.soleString() != "":
		return c.get(Body).get(splitPath(next.Inside.soleString())...), list[2:]
	case first.Is("if"):
		return c.branches(list), nil
	case first.Is("("):
		return c.value(first.Inside), list[1:]
	case first.namesItsMembers():
		for _, member := range first.Inside.Items() {
			name, _ := member[0].Quoted()
			value = value.set([]string{name}, c.value(member[2:]))
		}
		return value, list[1:]
	}
	return nil, nil
}

// branches knows an if with an else, of which one deletes the message.
func (c Copies) branches(list Tokens) Copies {
	blocks := list.Find("{")
	if len(blocks) != 2 || blocks[1] != len(list)-1 || blocks[1] != blocks[0]+2 || !list[blocks[0]+1].Is("else") {
		return nil
	}
	for i, at := range blocks {
		if block := list[at].Inside; len(block) == 2 && block[0].Is("deleted") {
			return c.value(list[blocks[1-i]].Inside)
		}
	}
	return nil
}

// call knows the methods that keep distinct values distinct.
func (c Copies) call(value Copies, method Token, arguments Tokens) Copies {
	switch {
	case method.Is("string", "escape_url_query", "escape_url_path", "encode", "hash"):
		return value
	case method.Is("or", "catch"):
		return c.either(value, arguments)
	case method.Is("parse_json") && slices.Equal(value.origin(), []string{Metadata, "key"}):
		return Copies{{from: []string{Body, "key"}}}
	case method.Is("without"):
		for _, argument := range arguments.Items() {
			value = value.Forget(splitPath(argument.soleString())...)
		}
		return value
	}
	return nil
}

// either is for a value with another that stands in where it is missing.
func (c Copies) either(value Copies, other Tokens) Copies {
	_, isText := other.At(0).Quoted()
	isConstant := len(other) == 1 && (isText || other[0].IsNumber())
	if isConstant || value.origin() != nil && slices.Equal(value.origin(), c.value(other).origin()) {
		return value
	}
	return nil
}

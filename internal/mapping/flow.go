package mapping

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/internal/jsontree"
)

// Needs is how much of a document must be built for a mapping to give its usual result.
type Needs struct {
	// Want carries what the mapping moves to its result and never looks into, as most of a
	// row is in `root = this.after.without("a")`.
	Want *jsontree.Want
	// SetsMetadata may also be set for a mapping that sets none.
	SetsMetadata bool
	// TakesEmptyRoot is set if the result may start as an empty object, in place of nothing.
	// One that is still empty at the end has then not been assigned to.
	TakesEmptyRoot bool
}

// NeedsOf follows the parts of the document through a valid mapping. One that mutates
// starts with the document as its result.
func NeedsOf(source string, mutates bool) Needs {
	f := follow(source, mutates, &jsontree.Want{})
	if f.isLost {
		return Needs{Want: &jsontree.Want{Whole: true}, SetsMetadata: true}
	}
	for _, p := range f.root {
		f.want.At(p.from).Carried = true
	}
	return Needs{f.want, f.setsMetadata, !mutates && !f.seesEmptyRoot}
}

// WantOfChecks is what some valid mappings read of a document, with nothing carried.
func WantOfChecks(sources []string) *jsontree.Want {
	want := &jsontree.Want{}
	for _, source := range sources {
		f := follow(source, false, want)
		f.inspect(f.root)
		want.Whole = want.Whole || f.isLost
	}
	return want
}

func follow(source string, mutates bool, want *jsontree.Want) *flow {
	f := &flow{want: want, mutates: mutates, variables: map[string]parts{}}
	if mutates {
		f.root = parts{{}}
	}
	list, err := Tokenize(source)
	if lines := list.lines(); len(lines) == 1 && list.targetLength() == 0 && !list.At(0).Is("if", "map") {
		f.assign(nil, f.expression(list))
		f.seesEmptyRoot = true
	} else {
		f.statements(list)
	}
	f.opaque(f.maps)
	f.isLost = f.isLost || err != nil || list.Reads().UsesBatch()
	return f
}

// WantOfText is what the expressions of interpolated text read of a document.
func WantOfText(text string) *jsontree.Want {
	parts, err := Split(text)
	f := flow{want: &jsontree.Want{}, isLost: err != nil}
	for _, part := range parts {
		if part.IsExpression {
			list, _ := Tokenize(part.Text) // Split has read it already
			f.inspect(f.expression(list))
		}
	}
	if f.isLost {
		return &jsontree.Want{Whole: true}
	}
	return f.want
}

// part says that a value may have, at one path, what the document has at another.
type part struct{ at, from []string }

// parts are all that a value may have of the document, other than what is built whole.
type parts []part

// maxParts stops a mapping that copies its result into itself from taking for ever.
const maxParts = 256

type flow struct {
	want    *jsontree.Want
	mutates bool
	// root and variables have the parts of all that has been assigned to them so far.
	root         parts
	variables    map[string]parts
	setsMetadata bool
	// maps are the named ones, which may be applied at any point.
	maps Tokens
	// isAliased is set once a variable may hold an object of the result, and so see what is put in it later.
	isAliased bool
	// seesEmptyRoot is set by what reads the result, or may delete a member of it.
	seesEmptyRoot bool
	// isLost is set by Bloblang that could not be followed.
	isLost bool
}

// lines cuts a list at its line breaks, other than those before an `else`.
func (list Tokens) lines() (lines []Tokens) {
	var line Tokens
	for i, t := range list {
		if !t.Is("\n") {
			line = append(line, t)
		}
		if len(line) > 0 && (i == len(list)-1 || t.Is("\n") && !list[i+1].Is("else")) {
			lines, line = append(lines, line), nil
		}
	}
	return lines
}

func (list Tokens) mentions(words ...string) bool {
	return slices.ContainsFunc(list, func(t Token) bool { return t.Is(words...) || t.Inside.mentions(words...) })
}

func (f *flow) statements(list Tokens) {
	for _, line := range list.lines() {
		length := line.targetLength()
		switch {
		case length > 1:
			f.assignment(line[:length-1], f.expression(line[length:]))
			f.seesEmptyRoot = f.seesEmptyRoot || line[length:].mentions("root") || line.mentions("deleted") && (length > 2 || !line[0].Is("root"))
			f.isAliased = f.isAliased || line[0].Is("let") && (f.mutates || line.mentions("root"))
		case len(line) == 3 && line.rebinds(2):
			f.maps = append(append(f.maps, line...), Token{Text: "\n"})
		case line[0].Is("if"):
			rest, ok := f.branches(line, f.statements)
			f.seesEmptyRoot = f.seesEmptyRoot || slices.ContainsFunc(line, func(t Token) bool { return !t.Is("{") && Tokens{t}.mentions("root") })
			f.isLost = f.isLost || !ok || len(rest) > 0
		default:
			f.isLost = true
		}
	}
}

func (f *flow) assignment(target Tokens, value parts) {
	name, isNamed := target.At(1).name()
	path, rest := target[1:].Path()
	switch {
	case target[0].Is("meta") && (len(target) == 1 || len(target) == 2 && isNamed):
		f.setsMetadata = true
		f.inspect(value)
	case target[0].Is("let") && len(target) == 2 && isNamed:
		f.variables[name] = f.join(f.variables[name], value)
	case len(rest) > 0 || !IsName(target[0].Text) || target[0].Is("this"):
		f.isLost = true
	case target[0].Is("root"):
		f.assign(path, value)
	default:
		f.assign(append([]string{target[0].Text}, path...), value)
	}
}

func (f *flow) assign(path []string, value parts) {
	if slices.ContainsFunc(path, mayBeIndex) { // in an array, the value may come to be under another name
		f.inspect(f.root)
		f.inspect(value)
	}
	if f.isAliased {
		f.inspect(value)
	}
	f.get(f.root, path) // what is replaced or deleted must be there to be so
	f.root = f.join(f.root, value.under(path...))
}

func mayBeIndex(name string) bool {
	_, err := strconv.Atoi(name)
	return err == nil || name == "-" || name == "*"
}

func (value parts) under(path ...string) (moved parts) {
	for _, p := range value {
		moved = append(moved, part{slices.Concat(path, p.at), p.from})
	}
	return moved
}

func (f *flow) join(a, b parts) parts {
	if len(a)+len(b) > maxParts {
		f.isLost = true
		return nil
	}
	return slices.Concat(a, b)
}

// get returns the parts of what a value has at path, and has the way there built.
func (f *flow) get(value parts, path []string) parts {
	for _, name := range path {
		f.isLost = f.isLost || name == "" || !utf8.ValidString(name)
		var inner parts
		for _, p := range value {
			switch {
			case len(p.at) == 0:
				inner = append(inner, part{from: append(slices.Clip(p.from), name)})
				f.want.At(inner[len(inner)-1].from)
			case p.at[0] == name:
				inner = append(inner, part{p.at[1:], p.from})
			}
		}
		value = inner
	}
	return value
}

// inspect is for a value that may be used in any way.
func (f *flow) inspect(value parts) {
	for _, p := range value {
		f.want.At(p.from).Whole = true
	}
}

// this is the document. A mutation assigns to that very value.
func (f *flow) this() parts {
	if f.mutates {
		return f.root
	}
	return parts{{}}
}

// opaque inspects all that some Bloblang may read.
func (f *flow) opaque(list Tokens) {
	for _, field := range list.Reads().Fields {
		f.inspect(f.get(f.this(), field.Path))
	}
	f.inspectAssigned(list)
}

// inspectAssigned covers what Reads leaves out.
func (f *flow) inspectAssigned(list Tokens) {
	for i, t := range list {
		switch {
		case t.Is("root"):
			path, _ := list[i+1:].Path()
			f.inspect(f.get(f.root, path))
		case list.At(i - 1).Is("$"):
			name, _ := t.name()
			path, _ := list[i+1:].Path()
			f.inspect(f.get(f.variables[name], path))
		case t.Is("=>"):
			// A case that is a constant is compared with `this`, and may be an object.
			start := i
			for start > 0 && !list[start-1].Is(",", "\n") {
				start--
			}
			if first := list[start]; first.Is("{") || first.Is("(") && len(list[start:i].Reads().Fields) == 0 {
				f.inspect(f.this())
			}
		}
		f.inspectAssigned(t.Inside)
	}
}

// expression returns the parts of its value. It follows the few operations that pass
// an object on without looking at the members that they do not name.
func (f *flow) expression(list Tokens) (value parts) {
	isComputed := false
	for rest := list; ; rest = rest[1:] {
		for rest.At(0).Is("!", "-") {
			rest, isComputed = rest[1:], true
		}
		operand, after, ok := f.operand(rest)
		if !ok || len(after) > 0 && (!after[0].Continues() || after[0].Is(".", "\n")) {
			f.opaque(list)
			return nil
		}
		value, rest = f.join(value, operand), after
		if len(rest) == 0 {
			break
		}
		isComputed = isComputed || !rest[0].Is("|")
	}
	if isComputed {
		f.inspect(value)
		return nil
	}
	return value
}

// operand reads a value with the fields and methods that follow it.
func (f *flow) operand(list Tokens) (value parts, rest Tokens, ok bool) {
	value, rest, ok = f.primary(list)
	for ok {
		var path []string
		path, rest = rest.Path()
		value = f.get(value, path)
		if !rest.At(0).Is(".") || !rest.IsCall(1) {
			break
		}
		value, rest = f.method(value, rest[:3]), rest[3:]
	}
	return value, rest, ok
}

// method is given the dot, the name and the arguments.
func (f *flow) method(value parts, call Tokens) parts {
	name, arguments := call[1], call[2].Inside.Items()
	isPlain := len(call[2].Inside.Find("->", ":")) == 0
	isText := func(argument Tokens) bool { return argument.soleString() != "" }
	switch {
	case isPlain && name.Is("or", "catch") && len(arguments) == 1:
		return f.join(value, f.expression(arguments[0]))
	case isPlain && name.Is("without", "exists") && !slices.ContainsFunc(arguments, func(a Tokens) bool { return !isText(a) }):
		for _, argument := range arguments {
			f.get(value, splitPath(argument.soleString()))
		}
		if name.Is("exists") {
			return nil
		}
		return value
	case isPlain && name.Is("with") && !slices.ContainsFunc(arguments, func(a Tokens) bool { return !isText(a) }):
		for _, argument := range arguments {
			f.inspect(f.get(value, splitPath(argument.soleString())[:1]))
		}
		return nil
	case isPlain && name.Is("merge", "assign") && len(arguments) == 1 && len(arguments[0]) == 1 && arguments[0][0].namesItsMembers():
		// Members of one name may be merged in turn, and an array gets the object as an element.
		for _, member := range arguments[0][0].Inside.Items() {
			name, _ := member[0].Quoted()
			f.inspect(f.get(value, []string{name}))
		}
		f.inspect(f.expression(arguments[0]))
		return value
	}
	f.inspect(value)
	f.opaque(call)
	return nil
}

// namesItsMembers reports whether the token is an object with no computed key.
func (t Token) namesItsMembers() bool {
	return t.Is("{") && !slices.ContainsFunc(t.Inside.Items(), func(member Tokens) bool {
		_, isQuoted := member.At(0).Quoted()
		return !isQuoted || !member.At(1).Is(":")
	})
}

func (f *flow) primary(list Tokens) (value parts, rest Tokens, ok bool) {
	first := list.At(0)
	switch {
	case list.IsCall(0):
		f.opaque(list[:2])
		return nil, list[2:], true
	case first.Is("this"):
		return f.this(), list[1:], true
	case first.Is("root"):
		return f.root, list[1:], true
	case first.Is("$", "@") && IsName(list.At(1).Text) && !list[1].Spaced:
		if first.Is("$") {
			value = f.variables[list[1].Text]
		}
		return value, list[2:], true
	case first.Is("true", "false", "null") || strings.HasPrefix(first.Text, `"`) || first.IsNumber() && strings.Trim(first.Text, "0123456789.") == "":
		return nil, list[1:], true
	case first.Is("(") && len(first.Inside.Items()) == 1:
		return f.expression(first.Inside.Items()[0]), list[1:], true
	case first.Is("{"):
		return f.object(first.Inside), list[1:], true
	case first.Is("if") && list.At(1).Spaced:
		rest, ok = f.branches(list, func(block Tokens) { value = f.join(value, f.expression(block)) })
		return value, rest, ok
	case first.Is("match") && list.At(1).Is("{") && list[1].Spaced:
		value, ok = f.cases(list[1].Inside)
		return value, list[2:], ok
	}
	return nil, nil, false
}

// cases reads those of a `match` that leaves `this` as it is.
func (f *flow) cases(block Tokens) (value parts, ok bool) {
	for _, item := range block.Items() {
		for _, line := range item.lines() {
			arrows := line.Find("=>")
			if len(arrows) != 1 || arrows[0] == 0 {
				return nil, false
			}
			f.opaque(line[:arrows[0]+1])
			value = f.join(value, f.expression(line[arrows[0]+1:]))
		}
	}
	return value, len(block.Find("=>")) > 0
}

func (f *flow) object(members Tokens) (value parts) {
	for _, member := range members.Items() {
		if name, isQuoted := member.At(0).Quoted(); isQuoted && member.At(1).Is(":") {
			value = f.join(value, f.expression(member[2:]).under(name))
		} else {
			f.opaque(member)
		}
	}
	return value
}

// branches reads `if a {...} else if b {...} else {...}`, and hands on each block.
func (f *flow) branches(list Tokens, each func(block Tokens)) (rest Tokens, ok bool) {
	for {
		blocks := list.Find("{")
		if len(blocks) == 0 {
			return nil, false
		}
		// In these conditions, the first brace may not be that of the block.
		condition := list[1:blocks[0]]
		if len(condition.Find("if", "match", "->")) > 0 || condition.last().Continues() || condition.last().Is("!") || list[0].Is("if") == (len(condition) == 0) {
			return nil, false
		}
		f.inspect(f.expression(condition))
		each(list[blocks[0]].Inside)
		rest = list[blocks[0]+1:]
		switch {
		case list[0].Is("else") || !rest.At(0).Is("else"):
			return rest, true
		case rest.At(1).Is("if"):
			list = rest[1:]
		default:
			list = rest
		}
	}
}

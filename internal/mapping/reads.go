package mapping

import (
	"errors"
	"slices"
	"strings"
)

// Reads is what some Bloblang may read of a message. It can list too much, and
// never lists too little. `root` is taken to be the result, and so is not listed.
type Reads struct {
	// Fields are in the order of the text, and may repeat.
	Fields []Field
	// Metadata holds names. The empty name stands for all metadata.
	Metadata           []string
	Functions, Methods []string
	// Opaque is set if some of the Bloblang could not be followed, such as an
	// import. It then counts as reading the whole message, and may call anything.
	Opaque bool
	// nestsObjects is set if an object is written inside another, other than as what is merged in.
	nestsObjects bool
}

// Field is a value that is read, with everything inside it.
type Field struct {
	// Path is empty for the whole document.
	Path []string
	// InArgument is set if the path starts in a string, as in json("a") or this.get("a").
	InArgument bool
}

// Analyze reads a mapping or an expression.
func Analyze(source string) (r Reads) {
	list, err := Tokenize(source)
	if err != nil {
		r.giveUp()
	}
	r.walk(list, scope{})
	return r
}

// Reads is Analyze for tokens.
func (list Tokens) Reads() (r Reads) {
	r.walk(list, scope{})
	return r
}

// AnalyzeAny reads a config's string that may be a mapping, interpolated text, or
// neither. Text with unbalanced quotes or brackets cannot be Bloblang that runs.
func AnalyzeAny(text string) (r Reads) {
	list, mappingErr := Tokenize(text)
	parts, splitErr := Split(text)
	if errors.Is(mappingErr, errTooDeep) || errors.Is(splitErr, errTooDeep) {
		r.giveUp()
	}
	r.walk(list, scope{})
	for _, part := range parts {
		if part.IsExpression {
			list, _ := Tokenize(part.Text) // Split has read it already
			r.walk(list, scope{})
		}
	}
	return r
}

// PlainField reports whether the list is nothing but one field with no wildcard, as
// this.a.b and json("a.b") are. Such a field can be read without running Bloblang.
func (list Tokens) PlainField() (field Field, ok bool) {
	if list.At(0).Is("this") {
		path, rest := list[1:].Path()
		field, ok = Field{Path: path}, len(rest) == 0
	} else if len(list) == 2 && list[0].Is("json") && list.IsCall(0) {
		field, ok = Field{splitPath(list[1].Inside.soleString()), true}, true
	}
	return field, ok && len(field.Path) > 0 && !slices.Contains(field.Path, "") && !slices.Contains(field.Path, "*")
}

// UsesBatch reports whether the result may depend on the other messages of the batch.
func (r Reads) UsesBatch() bool {
	return r.Opaque || slices.ContainsFunc(slices.Concat(r.Functions, r.Methods), func(name string) bool {
		return slices.Contains([]string{"batch_index", "batch_size", "from", "from_all"}, name)
	})
}

// unorderedFunctions give a message the same kind of result whenever they are called.
var unorderedFunctions = []string{
	"batch_index", "batch_size", "bytes", "content", "deleted", "env", "error", "error_source_label", "error_source_name",
	"error_source_path", "errored", "file", "file_rel", "hostname", "json", "meta", "metadata", "nanoid", "nothing", "pi",
	"range", "root_meta", "throw", "tracing_id", "tracing_span", "uuid_v4", "var",
}

// mergeMethods change the inner objects of their target. All messages share one that is a constant.
var mergeMethods = []string{"merge", "assign", "squash"}

// DependsOnOrder reports whether messages must be mapped in their order. That holds for
// a counter, for a clock, which users make versions of, for a plugin's function, and for
// what may merge into a constant.
func (r Reads) DependsOnOrder() bool {
	merges := slices.ContainsFunc(r.Methods, func(name string) bool { return slices.Contains(mergeMethods, name) })
	return r.Opaque || merges && r.nestsObjects || slices.ContainsFunc(r.Functions, func(name string) bool { return !slices.Contains(unorderedFunctions, name) })
}

func (r *Reads) giveUp() {
	r.Opaque, r.Fields, r.Metadata = true, append(r.Fields, Field{}), append(r.Metadata, "")
}

// scope tells what names mean at some point of an expression.
type scope struct {
	// rebound is set where `this` is not the document, but a value that was read from it.
	rebound bool
	// isMergedIn is set in an object that is the argument of merge or assign, which copy it.
	isMergedIn bool
	// parameters are the names that the enclosing lambdas have bound.
	parameters []string
}

func (s scope) with(parameter string) scope {
	s.parameters = append(slices.Clip(s.parameters), parameter)
	return s
}

func (r *Reads) walk(list Tokens, in scope) {
	for i := 0; i < len(list); i++ {
		t, previous, next := list[i], list.At(i-1), list.At(i+1)
		if i == 0 || previous.Is("\n") {
			if length := list[i:].targetLength(); length > 0 {
				i += length - 1
				continue
			}
			if t.Is("import", "from") && next.Spaced && strings.HasPrefix(next.Text, `"`) {
				r.giveUp()
			}
		}
		switch {
		case t.Is("(") && previous.Is("."):
			r.query(t.Inside, in, true)
		case t.Closer() != "":
			r.nestsObjects = r.nestsObjects || t.Is("{") && previous.Is(":") && !in.isMergedIn
			r.walk(t.Inside, scope{in.rebound || list.rebinds(i), in.isMergedIn, in.parameters})
		case t.Is("@") && next.Spaced:
			r.Metadata = append(r.Metadata, "")
		case t.Is("@"):
			name, _ := next.name()
			r.Metadata = append(r.Metadata, name)
		case list.IsCall(i) && previous.Is("."):
			r.method(t, next.Inside, in)
			i++
		case list.IsCall(i):
			r.function(t, next.Inside, in)
			i++
		case next.Is("->"):
			// A lambda that is no method's query names the document, or uncovers it.
			r.Fields, in = append(r.Fields, Field{}), in.with(t.Text)
		case in.rebound || t.Is(in.parameters...) || !list.startsPath(i):
		case t.Is("this"):
			r.field(nil, list[i+1:])
		default: // Bloblang reads a bare name as a field of `this`
			r.field([]string{t.Text}, list[i+1:])
		}
	}
}

// targetLength counts the tokens up to and including the = of an assignment that
// the list starts with. It is 0 for any other line.
func (list Tokens) targetLength() int {
	end := slices.IndexFunc(list, func(t Token) bool { return t.Is("=", "\n") })
	if !list.At(end).Is("=") {
		return 0
	}
	return end + 1
}

// startsPath reports whether token i is `this` or a bare name. Bloblang reserves few
// words: `from` is a field in `from == "a"`, and so is `match` in `match.id`.
func (list Tokens) startsPath(i int) bool {
	t, previous, next := list[i], list.At(i-1), list.At(i+1)
	_, beforeName := next.name()
	switch {
	case !IsName(t.Text), t.IsNumber(), t.Is("root", "true", "false", "null"):
		return false
	case previous.Is(".", "$"), previous.Is("@") && !t.Spaced, list.rebinds(i+1) && previous.Is("map"):
		return false
	case t.Is("if", "match"):
		return !next.Spaced
	case t.Is("else"):
		return !list[:i].trimmed().last().Is("{")
	}
	return !beforeName && (!t.Is("_") || !next.Is("=>"))
}

// rebinds reports whether token i is a block with its own `this`: the cases of
// `match value {...}`, or the body of `map name {...}`.
func (list Tokens) rebinds(i int) bool {
	if !list.At(i).Is("{") {
		return false
	}
	if before := list[:i].trimmed(); len(list[i].Inside.Find("=>")) > 0 {
		return !before.last().Is("match") || before.At(len(before)-2).Is(".", "$", "@")
	}
	_, isNamed := list.At(i - 1).name()
	return isNamed && list.At(i-2).Is("map")
}

// queryMethods evaluate their argument with `this` bound to an element of their target.
var queryMethods = []string{
	"all", "any", "filter", "find_all_by", "find_by", "fold", "map", "map_each", "map_each_key", "sort", "sort_by", "unique",
}

func (r *Reads) method(name Token, arguments Tokens, in scope) {
	r.Methods = append(r.Methods, name.Text)
	for i, item := range arguments.Items() {
		label, value := item.labelled()
		isInitial := name.Is("fold") && (label == "initial" || label == "" && i == 0)
		if name.Is(queryMethods...) && !isInitial || name.Is("catch") {
			r.query(value, in, !name.Is("catch"))
		} else {
			in.isMergedIn = name.Is(mergeMethods...) && len(value) == 1 && !value.mentions(mergeMethods...)
			r.walk(value, in)
		}
	}
}

// query reads an expression that is given a value. A lambda takes that value under
// its own name, and leaves `this` as it is outside.
func (r *Reads) query(list Tokens, in scope, rebinds bool) {
	if list.At(1).Is("->") {
		r.walk(list[2:], in.with(list[0].Text))
	} else {
		r.walk(list, scope{in.rebound || rebinds, false, in.parameters})
	}
}

func (r *Reads) function(name Token, arguments Tokens, in scope) {
	r.Functions = append(r.Functions, name.Text)
	switch text := arguments.soleString(); name.Text {
	case "json":
		r.addField(splitPath(text), true)
	case "content":
		r.addField(nil, false)
	case "meta", "metadata", "root_meta":
		r.Metadata = append(r.Metadata, text)
	}
	for _, item := range arguments.Items() {
		_, value := item.labelled()
		r.walk(value, in)
	}
}

// field follows a path that begins with start and goes on in list.
func (r *Reads) field(start []string, list Tokens) {
	steps, rest := list.Path()
	path := append(start, steps...)
	inArgument := len(path) == 0
	if rest.At(0).Is(".") && rest.At(1).Is("get") {
		path = append(path, splitPath(rest.At(2).Inside.soleString())...)
	}
	r.addField(path, inArgument)
}

func (r *Reads) addField(path []string, inArgument bool) {
	if wildcard := slices.Index(path, "*"); wildcard >= 0 {
		path = path[:wildcard]
	}
	r.Fields = append(r.Fields, Field{path, inArgument && len(path) > 0})
}

var pathUnescaper = strings.NewReplacer("~1", ".", "~0", "~")

// splitPath reads the argument of json() or get().
func splitPath(text string) (path []string) {
	if text == "" {
		return nil
	}
	for step := range strings.SplitSeq(text, ".") {
		path = append(path, pathUnescaper.Replace(step))
	}
	return path
}

// labelled takes apart an argument that may be written as `label: value`.
func (list Tokens) labelled() (label string, value Tokens) {
	if list.At(1).Is(":") {
		return list[0].Text, list[2:]
	}
	return "", list
}

// soleString returns the only argument if it is a string, and otherwise "".
func (list Tokens) soleString() (text string) {
	if _, value := list.labelled(); len(value) == 1 {
		text, _ = value[0].Quoted()
	}
	return text
}

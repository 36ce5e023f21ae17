// Package condition evaluates the Bloblang of a `where` or a `filter` on just the
// fields that it names, and compares numbers exactly.
//
// Logic, comparisons, paths and literals are evaluated here, on JSON text. Any
// other part of the expression goes to Bloblang.
package condition

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/redpanda-data/benthos/v4/public/bloblang"
	"github.com/redpanda-data/benthos/v4/public/service"
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/jsonscan"
)

// Condition is safe for concurrent use.
type Condition struct {
	// Fields are the top-level names that it reads, as written.
	Fields []string
	// Whole is set if it may read any other field too.
	Whole bool

	dialect Dialect
	root    node
}

// Input is the object that a condition is about.
type Input struct {
	// Values are those of Fields.
	Values []jsonscan.Value
	// Members is all of the object. Only a Whole condition needs it.
	Members []jsonscan.Member
	// Message gives the metadata.
	Message *service.Message
}

type node func(*Input) (jsonscan.Value, error)

// Compile parses an expression, or a mapping whose root is the answer.
func Compile(source string, dialect Dialect) (*Condition, error) {
	list, err := tokenize(source)
	if err != nil {
		return nil, fmt.Errorf("the condition cannot be read: %w", err)
	}
	c := &Condition{dialect: dialect}
	if len(list.find("=", "\n")) == 1 && list.at(0).is("root") && list.at(1).is("=") {
		list = list[2:]
	}
	switch {
	case len(list.find("=")) == 0:
		c.root, err = c.compile(list)
	case !slices.ContainsFunc(list.find("root"), func(i int) bool { return list.at(i + 1).is("=") }):
		err = errors.New("the condition assigns with =: compare with ==")
	default:
		c.root, err = c.delegate("", list)
	}
	if failed, ok := errors.AsType[*bloblang.ParseError](err); ok {
		// Its positions are in the rewritten text.
		if _, err := environment().Parse(source); err != nil {
			return nil, err
		}
		return nil, failed
	}
	return c, err
}

// Holds evaluates the condition. Null counts as false.
func (c *Condition) Holds(in *Input) (bool, error) { return c.root.holds(in) }

func (n node) holds(in *Input) (bool, error) {
	v, err := n(in)
	if err != nil {
		return false, err
	}
	return truth(v)
}

func (c *Condition) compile(list tokens) (node, error) {
	if v, ok := list.literal(); ok {
		return func(*Input) (jsonscan.Value, error) { return v, nil }, nil
	}
	if field, path, ok := list.path(); ok {
		return c.field(field, path), nil
	}
	if len(list.find("if", "match", "\n", "->")) > 0 {
		return c.delegate("root = ", list)
	}
	if joints := list.find(logic...); len(joints) > 0 {
		return c.logic(list, joints)
	}
	if left, symbol, right, ok := list.sides(); ok {
		return c.comparison(left, operators[symbol], right)
	}
	if list.at(0).is("!") && len(list.find(arithmetic...))+len(list.find(comparisons...)) == 0 && !list.at(1).is("!") {
		return c.negation(list[1:])
	}
	if len(list) == 1 && list[0].is("(") {
		return c.compile(list[0].inside)
	}
	if items, ok := list.at(0).inside.literals(); ok && len(list) == 4 && list.isMembership() {
		return c.membership(items, list[3].inside)
	}
	return c.delegate("root = ", list)
}

func (list tokens) literal() (jsonscan.Value, bool) {
	if text, ok := list.number(); ok {
		return jsonscan.Value{Kind: jsonscan.Number, Text: text}, jsonscan.IsNumber(text)
	}
	if len(list) != 1 {
		return jsonscan.Value{}, false
	}
	if list[0].is("true", "false", "null") {
		return jsonscan.ValueOf(list[0].text), true
	}
	content, ok := list[0].quoted()
	return jsonscan.Value{Kind: jsonscan.Text, Text: content}, ok
}

func (list tokens) literals() (values []jsonscan.Value, ok bool) {
	start := 0
	for _, end := range append(list.find(","), len(list)) {
		item := slices.DeleteFunc(slices.Clone(list[start:end]), func(t token) bool { return t.is("\n") })
		v, ok := item.literal()
		if !ok {
			return nil, false
		}
		values, start = append(values, v), end+1
	}
	return values, true
}

// path reads `this.field.a.b`.
func (list tokens) path() (field string, rest []string, ok bool) {
	if len(list) < 3 || !list[0].is("this") {
		return "", nil, false
	}
	for i := 1; i < len(list); i += 2 {
		name, ok := list.segment(i)
		if !ok || name == "" || name == "*" {
			return "", nil, false
		}
		rest = append(rest, name)
	}
	return rest[0], rest[1:], true
}

func (c *Condition) slot(field string) int {
	if !slices.Contains(c.Fields, field) {
		c.Fields = append(c.Fields, field)
	}
	return slices.Index(c.Fields, field)
}

func (c *Condition) field(name string, path []string) node {
	slot := c.slot(name)
	return func(in *Input) (jsonscan.Value, error) {
		v := in.Values[slot]
		for _, step := range path {
			v = child(v, step)
		}
		return v, nil
	}
}

func child(parent jsonscan.Value, name string) jsonscan.Value {
	if parent.Kind != jsonscan.Compound {
		return jsonscan.Value{}
	}
	if parent.Text[0] == '[' {
		return jsonscan.ValueOf(gjson.Get(parent.Text, gjson.Escape(name)).Raw)
	}
	var last string // of a repeated name
	gjson.Parse(parent.Text).ForEach(func(key, value gjson.Result) bool {
		if key.Str == name {
			last = value.Raw
		}
		return true
	})
	return jsonscan.ValueOf(last)
}

// logic goes from left to right: in Bloblang, && binds no tighter than ||.
func (c *Condition) logic(list tokens, joints []int) (node, error) {
	terms, decidedBy := make([]node, len(joints)+1), make([]bool, len(joints)+1)
	start := 0
	for i, end := range append(joints, len(list)) {
		var err error
		if terms[i], err = c.compile(list[start:end]); err != nil {
			return nil, err
		}
		decidedBy[i], start = list.at(start-1).is("||"), end+1
	}
	return func(in *Input) (_ jsonscan.Value, err error) {
		holds := true
		for i := 0; i < len(terms) && err == nil; i++ {
			if holds != decidedBy[i] {
				holds, err = terms[i].holds(in)
			}
		}
		return boolean(holds), err
	}, nil
}

func (c *Condition) comparison(leftSide tokens, op operator, rightSide tokens) (node, error) {
	left, leftErr := c.compile(leftSide)
	right, rightErr := c.compile(rightSide)
	return func(in *Input) (jsonscan.Value, error) {
		a, err := left(in)
		if err != nil {
			return a, err
		}
		b, err := right(in)
		if err != nil {
			return b, err
		}
		holds, err := c.dialect.compare(a, op, b)
		return boolean(holds), err
	}, errors.Join(leftErr, rightErr)
}

func (c *Condition) negation(list tokens) (node, error) {
	operand, err := c.compile(list)
	return func(in *Input) (jsonscan.Value, error) {
		holds, err := operand.holds(in)
		return boolean(!holds), err
	}, err
}

func (c *Condition) membership(items []jsonscan.Value, list tokens) (node, error) {
	operand, err := c.compile(list)
	return func(in *Input) (jsonscan.Value, error) {
		v, err := operand(in)
		return boolean(c.dialect.contains(items, v)), err
	}, err
}

// delegate leaves a part to Bloblang, which gets only the fields that it names.
func (c *Condition) delegate(prefix string, list tokens) (node, error) {
	w := writer{dialect: c.dialect}
	w.sequence(list)
	executor, err := environment().Parse(prefix + strings.TrimSpace(w.String()))
	var reads references
	reads.collect(list, scope{})
	c.Whole = c.Whole || reads.whole
	slots := make([]int, len(reads.fields))
	for i, field := range reads.fields {
		slots[i] = c.slot(field)
	}
	return func(in *Input) (jsonscan.Value, error) {
		object := make(map[string]any, len(slots))
		for i := 0; reads.whole && i < len(in.Members); i++ {
			object[in.Members[i].Name] = decode(jsonscan.ValueOf(in.Members[i].Value))
		}
		for i, slot := range slots {
			if v := in.Values[slot]; v.Kind != jsonscan.Null {
				object[reads.fields[i]] = decode(v)
			}
		}
		result, err := run(executor, object, in.Message, reads.message)
		if err != nil {
			return jsonscan.Value{}, err
		}
		return valueOf(result)
	}, err
}

func run(executor *bloblang.Executor, object map[string]any, msg *service.Message, needsMessage bool) (any, error) {
	if !needsMessage {
		return executor.Query(object)
	}
	msg = msg.Copy()
	msg.SetStructured(object)
	result, err := msg.BloblangQuery(executor)
	if err != nil {
		return nil, err
	}
	if result == nil {
		return nil, bloblang.ErrRootDeleted
	}
	if result.HasStructured() {
		return result.AsStructured()
	}
	// Benthos holds a string as its bytes, and null as those four letters.
	text, err := result.AsBytes()
	if string(text) == "null" {
		return nil, err
	}
	return text, err
}

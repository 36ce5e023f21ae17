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
	"github.com/tidwall/gjson"

	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/mapping"
	"github.com/sluice/sluice/internal/message"
)

const maxLength = 1 << 20

// Condition is a compiled condition. It is safe for concurrent use.
type Condition struct {
	// Fields are the top-level names that it reads, as written.
	Fields []string
	// Whole is set if it may read any other field too.
	Whole bool
	// DependsOnOrder is set if it must see one message after another, as a counter must.
	DependsOnOrder bool

	dialect Dialect
	root    node
}

// Input is the object that a condition is about.
type Input struct {
	// Values are those of Fields.
	Values []jsonscan.Value
	// Members is all of the object. Only a Whole condition needs it.
	Members []jsonscan.Member
	// Item gives the metadata.
	Item message.Item

	// These are used again for each evaluation.
	object map[string]any
	inner  []jsonscan.Member
}

type node func(*Input) (jsonscan.Value, error)

// Compile parses an expression, or a mapping whose root is the answer.
func Compile(source string, dialect Dialect) (*Condition, error) {
	if len(source) > maxLength {
		return nil, fmt.Errorf("the condition cannot be read: it is longer than %d bytes", maxLength)
	}
	list, err := mapping.Tokenize(source)
	if err != nil {
		return nil, fmt.Errorf("the condition cannot be read: %w", err)
	}
	c := &Condition{dialect: dialect}
	if len(list.Find("=", "\n")) == 1 && list.At(0).Is("root") && list.At(1).Is("=") {
		list = list[2:]
	}
	switch {
	case len(list.Find("=")) == 0:
		c.root, err = c.compile(list)
	case !slices.ContainsFunc(list.Find("root"), func(i int) bool { return list.At(i + 1).Is("=") }):
		err = errors.New("the condition assigns with =: compare with ==")
	default:
		c.root, err = c.delegate("", list)
	}
	if failed, ok := errors.AsType[*bloblang.ParseError](err); ok {
		// The error points into the rewritten text, so one about the user's own is better.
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

func (c *Condition) compile(list mapping.Tokens) (node, error) {
	if v, ok := literal(list); ok {
		return func(*Input) (jsonscan.Value, error) { return v, nil }, nil
	}
	if field, ok := list.PlainField(); ok && !field.InArgument {
		return c.field(field.Path[0], field.Path[1:]), nil
	}
	if len(list.Find("if", "match", "\n", "->")) > 0 {
		return c.delegate("root = ", list)
	}
	if joints := list.Find(mapping.Logic...); len(joints) > 0 {
		return c.logic(list, joints)
	}
	if left, symbol, right, ok := sides(list); ok {
		return c.comparison(left, operators[symbol], right)
	}
	if list.At(0).Is("!") && len(list.Find(mapping.Arithmetic...))+len(list.Find(mapping.Comparisons...)) == 0 && !list.At(1).Is("!") {
		return c.negation(list[1:])
	}
	if len(list) == 1 && list[0].Is("(") {
		return c.compile(list[0].Inside)
	}
	if items, ok := literals(list.At(0).Inside); ok && len(list) == 4 && isMembership(list) {
		return c.membership(items, list[3].Inside)
	}
	return c.delegate("root = ", list)
}

func literal(list mapping.Tokens) (jsonscan.Value, bool) {
	if text, ok := number(list); ok {
		return jsonscan.Value{Kind: jsonscan.Number, Text: text}, jsonscan.IsNumber(text)
	}
	if len(list) != 1 {
		return jsonscan.Value{}, false
	}
	if list[0].Is("true", "false", "null") {
		return jsonscan.ValueOf(list[0].Text), true
	}
	content, ok := list[0].Quoted()
	return jsonscan.Value{Kind: jsonscan.Text, Text: content}, ok
}

// number returns the text of a list that is one number, signed or not.
func number(list mapping.Tokens) (text string, ok bool) {
	if len(list) == 2 && list[0].Is("-") {
		text, list = "-", list[1:]
	}
	return text + list.At(0).Text, len(list) == 1 && list[0].IsNumber()
}

func literals(list mapping.Tokens) (values []jsonscan.Value, ok bool) {
	for _, item := range list.Items() {
		v, ok := literal(item)
		if !ok {
			return nil, false
		}
		values = append(values, v)
	}
	return values, true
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
			v = in.child(v, step)
		}
		return v, nil
	}
}

func (in *Input) child(parent jsonscan.Value, name string) jsonscan.Value {
	if parent.Kind != jsonscan.Compound {
		return jsonscan.Value{}
	}
	if parent.Text[0] == '[' {
		return jsonscan.ValueOf(gjson.Get(parent.Text, gjson.Escape(name)).Raw)
	}
	in.inner, _ = jsonscan.Members(in.inner[:0], parent.Text) // it has been scanned
	for _, member := range slices.Backward(in.inner) {        // of a repeated name, the last wins
		if member.Name == name {
			return jsonscan.ValueOf(member.Value)
		}
	}
	return jsonscan.Value{}
}

// logic goes from left to right: in Bloblang, && binds no tighter than ||.
func (c *Condition) logic(list mapping.Tokens, joints []int) (node, error) {
	terms, decidedBy := make([]node, len(joints)+1), make([]bool, len(joints)+1)
	start := 0
	for i, end := range append(joints, len(list)) {
		var err error
		terms[i], err = c.compile(list[start:end])
		if err != nil {
			return nil, err
		}
		decidedBy[i], start = list.At(start-1).Is("||"), end+1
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

func (c *Condition) comparison(leftSide mapping.Tokens, op operator, rightSide mapping.Tokens) (node, error) {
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

func (c *Condition) negation(list mapping.Tokens) (node, error) {
	operand, err := c.compile(list)
	return func(in *Input) (jsonscan.Value, error) {
		holds, err := operand.holds(in)
		return boolean(!holds), err
	}, err
}

func (c *Condition) membership(items []jsonscan.Value, list mapping.Tokens) (node, error) {
	operand, err := c.compile(list)
	return func(in *Input) (jsonscan.Value, error) {
		v, err := operand(in)
		return boolean(c.dialect.contains(items, v)), err
	}, err
}

// delegate leaves a part to Bloblang, which gets only the fields that it names.
func (c *Condition) delegate(prefix string, list mapping.Tokens) (node, error) {
	w := writer{dialect: c.dialect}
	w.sequence(list)
	executor, err := environment().Parse(prefix + strings.TrimSpace(w.String()))
	reads, whole := list.Reads(), false
	var slots []int
	for _, field := range reads.Fields {
		// Fields has only what is written as a path, since a subscription keeps those.
		if len(field.Path) == 0 || field.InArgument {
			whole, c.Whole = true, true
		} else if slot := c.slot(field.Path[0]); !slices.Contains(slots, slot) {
			slots = append(slots, slot)
		}
	}
	c.DependsOnOrder = c.DependsOnOrder || reads.DependsOnOrder()
	needsMessage := len(reads.Metadata)+len(reads.Functions) > 0
	return func(in *Input) (jsonscan.Value, error) {
		if in.object == nil {
			in.object = map[string]any{}
		}
		object := in.object
		defer clear(object)
		for i := 0; whole && i < len(in.Members); i++ {
			object[in.Members[i].Name] = decode(jsonscan.ValueOf(in.Members[i].Value))
		}
		for _, slot := range slots {
			if v := in.Values[slot]; v.Kind != jsonscan.Null {
				object[c.Fields[slot]] = decode(v)
			}
		}
		result, err := run(executor, object, &in.Item, needsMessage)
		if err != nil {
			return jsonscan.Value{}, err
		}
		return valueOf(result)
	}, err
}

func run(executor *bloblang.Executor, object map[string]any, item *message.Item, needsMessage bool) (any, error) {
	if !needsMessage {
		return executor.Query(object)
	}
	msg := item.Message().Copy()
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

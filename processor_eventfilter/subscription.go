package eventfilter

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/handler"
	"github.com/sluice/sluice/internal/jsonscan"
	"github.com/sluice/sluice/internal/message"
	"github.com/sluice/sluice/processor_eventfilter/condition"
)

// subscription refers to each field by its slot in an event.
type subscription struct {
	name        string
	events      []string
	required    []int
	valueRules  []valueRule
	filter      *condition.Condition
	filterSlots []int
	kept        []keptField
	handler     *handler.Handler
}

type keptField struct {
	slot int
	head string // `"name":`
}

type valueRule struct {
	slot    int
	allowed bool // or else rejected
	exact   map[jsonscan.Value]bool
	// numbers are sorted, and found by value since one has many spellings.
	numbers []string
}

func newValueRule(slot int, values []jsonscan.Value, allowed bool) valueRule {
	r := valueRule{slot: slot, allowed: allowed, exact: map[jsonscan.Value]bool{}}
	for _, v := range values {
		if v.Kind == jsonscan.Number {
			r.numbers = append(r.numbers, v.Text)
		} else {
			r.exact[v] = true
		}
	}
	slices.SortFunc(r.numbers, jsonscan.CompareNumbers)
	return r
}

func (r *valueRule) lists(v jsonscan.Value) bool {
	if v.Kind != jsonscan.Number {
		return r.exact[v]
	}
	_, found := slices.BinarySearchFunc(r.numbers, v.Text, jsonscan.CompareNumbers)
	return found
}

// event is the message at hand, in memory that is used again for the next.
type event struct {
	// Input.Members are all of its fields, if a filter needs them.
	condition.Input
	// fields has the JSON of each field that the config mentions, or "".
	fields []string
	filled []int
	// editor has the copies of the shard at hand.
	editor message.Editor
}

func (e *event) read(body []byte, needed jsonscan.Choice, slots map[string]int) (err error) {
	for _, slot := range e.filled {
		e.fields[slot] = ""
	}
	e.filled = e.filled[:0]
	e.Members, err = needed.Members(e.Members[:0], jsonscan.String(body))
	if err != nil {
		return err
	}
	for i := range e.Members {
		if slot, mentioned := slots[e.Members[i].Name]; mentioned {
			e.fields[slot], e.filled = e.Members[i].Value, append(e.filled, slot)
		}
	}
	return nil
}

func (e *event) has(slot int) bool { return e.fields[slot] != "" && e.fields[slot] != "null" }

// name does not fall through a field that is present and not a string.
func (e *event) name(slots []int) (string, bool) {
	for _, slot := range slots {
		if e.fields[slot] != "" {
			v := jsonscan.ValueOf(e.fields[slot])
			return v.Text, v.Kind == jsonscan.Text
		}
	}
	return "", false
}

func (s *subscription) matches(e *event) (bool, error) {
	for _, slot := range s.required {
		if !e.has(slot) {
			return false, nil
		}
	}
	for i := range s.valueRules {
		if r := &s.valueRules[i]; r.lists(jsonscan.ValueOf(e.fields[r.slot])) != r.allowed {
			return false, nil
		}
	}
	if s.filter == nil {
		return true, nil
	}
	e.Values = e.Values[:0]
	for _, slot := range s.filterSlots {
		e.Values = append(e.Values, jsonscan.ValueOf(e.fields[slot]))
	}
	return s.filter.Holds(&e.Input)
}

func (s *subscription) labelFor(event string) *message.Label {
	return &message.Label{Meta: []message.Meta{{Name: MetaSubscription, Value: s.name}, {Name: MetaEventName, Value: event}}}
}

// appendKept appends an object with the fields that the subscription mentions.
func (s *subscription) appendKept(text []byte, e *event) []byte {
	text = append(text, '{')
	start := len(text)
	for _, field := range s.kept {
		if !e.has(field.slot) {
			continue
		}
		if len(text) > start {
			text = append(text, ',')
		}
		text = appendOnOneLine(append(text, field.head...), e.fields[field.slot])
	}
	return append(text, '}')
}

// appendOnOneLine keeps an indented value from breaking an output of JSON lines.
func appendOnOneLine(dst []byte, value string) []byte {
	if value[0] != '{' && value[0] != '[' || strings.IndexByte(value, '\n') < 0 {
		return append(dst, value...)
	}
	compact := bytes.NewBuffer(dst)
	_ = json.Compact(compact, []byte(value)) // it has been scanned
	return compact.Bytes()
}
